import pytest

from tests.support.standins import SAGAS


@pytest.fixture
def run(cli, standins):
    """Runs a sample saga, with keywords for its inputs."""

    def run(name, code, **inputs):
        options = [f"--input={key}={value}" for key, value in inputs.items()]
        return cli("run", SAGAS / f"{name}.yaml", "--json", *options, code=code)

    return run
