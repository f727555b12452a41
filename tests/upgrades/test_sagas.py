"""The releases' sample sagas, unchanged, still complete, roll back and pass their cases."""

import shutil
from pathlib import Path

import pytest

from tests.support.standins import SAGAS
from tests.upgrades.record import SECOND_RELEASE, check_out

pytestmark = pytest.mark.slow
QUICK = {
    "deploy": ["soak=0s", "bake=0s"],
    "certificates": ["overlap=0s"],
    "offboarding": ["grace=0s"],
}


@pytest.fixture
def run(cli, standins):
    """Runs one beside the stand-ins, approving whatever it asks."""
    shutil.copytree(Path(__file__).with_name("sagas"), cli.folder / "sagas")
    (cli.folder / "sagas/standins").symlink_to(SAGAS / "standins")

    def run(name, *inputs):
        options = [f"--input={text}" for text in (*QUICK.get(name, []), *inputs)]
        result = cli("run", f"sagas/{name}.yaml", "--json", *options, timeout=120)
        while result.returncode == 5:
            result = cli("approve", "last", "--json")
            assert result.returncode != 2, result.output
        return result

    return run


@pytest.mark.parametrize(
    "name", ["trip", "release", "certificates", "deploy", "migration", "offboarding", "tenant"]
)
def test_it_completes(run, standins, name):
    before = standins.state()
    result = run(name)
    assert (result.returncode, result.json["status"]) == (0, "completed"), result.output
    assert standins.state() != before


@pytest.mark.parametrize(("name", "text"), [("trip", "sold_out=car"), ("release", "text=")])
def test_a_bad_input_rolls_it_back(run, standins, name, text):
    before = standins.state()
    result = run(name, text)
    assert result.returncode == 3, result.output
    assert "compensated" in result.statuses.values()
    assert standins.state() == before


@pytest.mark.parametrize(
    ("name", "fault", "status"),
    [
        ("deploy", "green-errors", "compensated"),
        ("certificates", "web17-vanishes", "stuck"),
        ("tenant", "billing-crash", "stuck"),
        ("migration", "lost-rows", "paused"),
        ("offboarding", "code-down", "paused"),
    ],
)
def test_a_broken_service_rolls_it_back(cli, run, standins, name, fault, status):
    before = standins.state()
    standins("break", fault)
    result = run(name)
    assert result.json["status"] == status, result.output
    standins("mend")
    standins("start")
    if status == "stuck":
        cli("resume", "last", code=3)
    elif status == "paused":
        cli("compensate", "last", code=0)
    assert standins.state() == before


def test_the_second_releases_cases_pass(cli):
    check_out(SECOND_RELEASE, "sagas", cli.folder)
    files = sorted(cli.folder.glob("sagas/tests/*.test.yaml"))
    assert len(files) == 15
    cli("test", *files, code=0)
