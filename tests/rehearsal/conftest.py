import pytest


@pytest.fixture
def world(cli):
    """The folder that the drilled sagas change."""
    folder = cli.folder / "world"
    folder.mkdir()
    return folder


@pytest.fixture
def drill(cli, world):
    """Writes a saga and drills it, with each file of `world` and its lines as the state."""

    def drill(saga, *arguments, only=(), verify="grep -r '' world | sort", **options):
        chosen = [f"--only={name}" for name in only]
        command = ["drill", cli.write(saga).name, "--verify", verify, "--yes", *chosen]
        return cli(*command, *arguments, **options)

    return drill
