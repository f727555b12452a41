"""`sagactl compile --to step-functions`."""

import json

import pytest

from tests.support.cli import ROOT

pytestmark = pytest.mark.slow


def test_it_prints_the_state_machine_alone_and_notes_a_lock(cli):
    done = cli("compile", ROOT / "sagas/tenant.yaml", "--to", "step-functions", code=0)
    states = json.loads(done.stdout)["States"]
    assert states["resources"]["Type"] == "Parallel"
    assert states["customer"]["Resource"] == "${SagactlActivityArn}"
    assert "`lock`" in done.stderr


def test_a_refusal_names_its_line_and_prints_no_state_machine(cli):
    done = cli("compile", ROOT / "sagas/fleet.yaml", "--to", "step-functions", code=2)
    lines = (ROOT / "sagas/fleet.yaml").read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if line.strip().startswith("max_failures"))
    assert f"fleet.yaml:{number}:" in done.stderr
    assert not done.stdout
