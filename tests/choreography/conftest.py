import pytest

from tests.choreography.stage import HOTEL, Stage


@pytest.fixture
def stage(cli, nats):
    return Stage(cli, nats)


@pytest.fixture
def stream(stage):
    return stage.stream


@pytest.fixture
def hotel(cli):
    return cli.write(HOTEL, "hotel.yaml")
