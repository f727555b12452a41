import pytest

from tests.journal.stores.proxy import Proxy
from tests.support.cli import Cli


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def address(request, tmp_path):
    """A journal that does not exist yet: in PostgreSQL, unless the test is marked otherwise."""
    if getattr(request, "param", None) == "sqlite":
        return str(tmp_path / "journal.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def cli(tmp_path, address):
    cli = Cli(tmp_path, address)
    yield cli
    cli.stop()


@pytest.fixture
def other(tmp_path, address):
    """The command on a second machine that has the same folder. For SQLite, a second process."""
    cli = Cli(tmp_path, address)
    cli.env["XDG_STATE_HOME"] = str(tmp_path / "other-state")
    yield cli
    cli.stop()


@pytest.fixture
def proxy(postgres, address):
    proxy = Proxy(address, postgres.port)
    yield proxy
    proxy.stop()
