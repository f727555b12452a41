import pytest

from tests.engine.hosted.step_functions.account import Account


@pytest.fixture
def account(cli, localstack):
    account = Account(cli, localstack)
    yield account
    (cli.folder / "go").touch()  # Ends any command that has outlived its worker.
    account.stop()


@pytest.fixture
def worker(account):
    return account.worker("--concurrency", "4")
