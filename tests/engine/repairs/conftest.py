import pytest

from tests.engine.repairs.shop import Shop


@pytest.fixture
def shop(cli, server):
    return Shop(cli, server)
