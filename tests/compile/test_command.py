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


@pytest.mark.parametrize("target", ["step-functions", "bpmn"])
def test_files_and_what_closes_a_group_are_refused_by_name(cli, target):
    saga = """\
        steps:
          - id: site
            foreach: [a, b]
            concurrency: 50%
            steps:
              - id: conf
                file: {path: "${{ item }}", content: new}
                on_change: {shell: ./reload}
            on_change: {shell: ./reload}
            finally: [{id: tidy, shell: ./tidy}]
        expect: steps.site.failed == []
    """
    refusal = cli("compile", cli.write(saga), "--to", target, code=2).stderr
    assert re.findall(r"saga.yaml:(\d+):.* `(\w+)`", refusal) == [
        ("4", "concurrency"),
        ("7", "file"),
        ("8", "on_change"),
        ("9", "on_change"),
        ("10", "finally"),
        ("11", "expect"),
    ]


@pytest.mark.parametrize("target", ["step-functions", "bpmn"])
def test_where_and_as_whom_a_step_runs_is_left_to_the_worker(cli, target):
    saga = """\
        defaults: {auth: {username: ada, password: "${{ secrets.TOKEN }}"}}
        steps:
          - id: site
            host: web1.example.com
            sudo: deploy
            env: {COLOUR: blue}
            steps: [{id: install, shell: ./install, compensate: {shell: ./remove}}]
          - {id: health, http: {url: "https://example.com/health"}}
    """
    compiled = cli("compile", cli.write(saga), "--to", target, code=0).stdout
    assert "install" in compiled and "health" in compiled
