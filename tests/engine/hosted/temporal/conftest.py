import pytest

from tests.engine.hosted.temporal.fleet import Fleet, PatientCli


@pytest.fixture
def cli(tmp_path):
    cli = PatientCli(tmp_path)
    yield cli
    cli.stop()


@pytest.fixture
def fleet(cli, temporal):
    fleet = Fleet(cli, temporal.address)
    yield fleet
    (cli.folder / "go").touch()  # Ends any command that has outlived its worker.
    fleet.stop()


@pytest.fixture
def worker(fleet):
    return fleet.worker()
