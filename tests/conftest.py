import pytest

from tests.support.cli import Cli
from tests.support.server import Server


@pytest.fixture
def cli(tmp_path):
    cli = Cli(tmp_path)
    yield cli
    cli.stop()


@pytest.fixture
def server():
    server = Server()
    yield server
    server.stop()
