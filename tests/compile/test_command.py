"""`sagactl compile --to step-functions`."""

import json
import re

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


@pytest.mark.slow
@pytest.mark.parametrize("target", ["step-functions", "bpmn"])
def test_snapshots_are_refused_by_name(cli, target):
    saga = """\
        steps:
          - id: policy
            http: {method: PUT, url: "https://example.com/policy", json: {}}
            compensate: restore
          - id: memory
            shell: ./set
            snapshot: {shell: ./get}
    """
    refusal = cli("compile", cli.write(saga), "--to", target, code=2).stderr
    assert re.findall(r"saga.yaml:(\d+):.* has no `(\w+)`", refusal) == [
        ("4", "restore"),
        ("7", "snapshot"),
    ]
