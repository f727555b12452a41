"""A saga's own `expect`: the run completes and keeps its work, and the command exits with 7."""

import pytest

import sagactl

pytestmark = pytest.mark.slow

SAGA = """
inputs: {bad: {type: integer, default: 2}}
lock: hosts
steps:
  - id: host
    foreach: [1, 2]
    max_failures: 1
    exec: [test, "${{ item }}", "!=", "${{ inputs.bad }}"]
    compensate: {shell: echo undone >> log}
finally: [{id: end, shell: echo end >> log}]
expect: steps.host.failed == []
"""
WHY = "expect: `steps.host.failed == []` is false"


def test_the_run_completes_says_why_and_lets_go_of_its_lock(cli):
    assert WHY in cli("run", cli.write(SAGA), "--quiet", code=7).stderr
    report = cli("resume", "last", "--json", code=7).json
    assert (report["status"], report["error"], cli.lines("log")) == ("completed", WHY, ["end"])
    assert cli.run(SAGA, "-i", "bad=0", code=0).json["error"] is None


def test_it_can_still_be_compensated(cli):
    result = sagactl.run(cli.write(SAGA), journal=cli.journal)
    assert (result.status, result.exit_code, result.error) == ("completed", 7, WHY)
    assert cli("compensate", result.id, "--json", code=0).json["status"] == "compensated"
    assert cli.lines("log") == ["end", "undone", "end"]


def test_an_expect_with_no_value_does_not_hold(cli):
    saga = "steps: [{id: a, shell: 'echo {}'}]\nexpect: steps.a.json.count > 1"
    assert cli.run(saga, code=7).json["error"].startswith("expect: ")


def test_a_run_that_fails_is_not_judged(cli):
    assert cli.run("steps: [{id: a, shell: exit 1}]\nexpect: steps.a.stdout == 'x'", code=3)


def test_one_row_that_falls_short_is_enough_for_a_batch(cli):
    saga = cli.write(SAGA.replace("lock: hosts", ""))
    done = cli("run", saga, "--batch", cli.write("bad\n0\n2\n", "rows.csv"), code=7)
    assert WHY in done.stderr
    cli("run", saga, "--batch", cli.write("bad\n0\n", "rows.csv"), code=0)


def test_a_sweep_says_so_too(cli):
    cli("run", cli.write(SAGA), "--detach", code=0)
    assert WHY in cli("resume", "--due", code=7).stderr
    cli("resume", "--due", code=0)
