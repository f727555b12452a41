import pytest

from tests.choreography.stage import HOTEL, Stage
from tests.support.standins import Standins


@pytest.fixture
def stage(cli, nats):
    return Stage(cli, nats)


@pytest.fixture
def stream(stage):
    return stage.stream


@pytest.fixture
def hotel(cli):
    return cli.write(HOTEL, "hotel.yaml")


@pytest.fixture
def standins(cli):
    standins = Standins(cli)
    yield standins
    cli.stop()
    standins.stop()
