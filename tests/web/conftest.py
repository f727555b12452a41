import pytest

from tests.support.dashboard import Dashboard


@pytest.fixture
def dashboard(cli):
    with Dashboard(cli) as dashboard:
        yield dashboard
