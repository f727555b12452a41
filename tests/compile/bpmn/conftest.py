from pathlib import Path

import pytest

from tests.support.node import node_script


@pytest.fixture(scope="session")
def tools():
    with node_script(Path(__file__).with_name("tools.cjs")) as ask:
        yield ask
