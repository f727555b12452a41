"""Each way for a command to end, and the advice that comes with it."""

import re
import shlex

import pytest

from tests.support.cli import wait_until

SOUND = "inputs: {n: {type: integer}}\nsteps: [{id: a, shell: touch ran}]"


def advice(result):
    """The first command that it suggests, as arguments."""
    return shlex.split(re.search(r"next: +sagactl (.*)", result.stderr)[1], comments=True)


def test_compensating_a_completed_run_exits_0(cli):
    saga = "steps: [{id: a, shell: echo 1, compensate: {shell: 'true'}}]\n"
    run = cli.run(saga + "outputs: {n: '${{ steps.a.json }}'}", code=0).json
    assert (run["status"], run["outputs"], run["error"]) == ("completed", {"n": 1}, None)
    assert cli("compensate", "last", "--json", code=0).statuses == {"a": "compensated"}


def test_a_file_that_is_no_journal_exits_1(cli):
    result = cli("history", "--journal", cli.write("some notes\n" * 20, "notes.txt"), code=1)
    assert re.fullmatch("error: .* is not a sagactl journal.*\n", result.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run bad.yaml", "bad.yaml:2:55: error: `steps.b.stdout`: there is no step 'b'"),
        ("run saga.yaml", "error: input n: it is required; add -i n=VALUE"),
        ("run saga.yaml --inputs in.yaml", 'error: in.yaml: input n: "one" is not of type'),
        ("run saga.yaml -i n=1 --max-wait soon", "error: --max-wait: 'soon' is not a duration"),
        ("resume last", "error: no run 'last'"),
        ("history --follow", "error: --follow needs a run's id"),
        ("init", "error: cannot write saga.yaml: File exists"),
    ],
)
def test_bad_usage_exits_2_with_nothing_run_or_written(cli, arguments, message):
    undo = "compensate: {exec: [rm, '${{ steps.b.stdout }}']}"
    cli.write(f"steps:\n  - {{id: a, shell: touch ran, {undo}}}", "bad.yaml")
    cli.write("n: one", "in.yaml")
    cli.write(SOUND)
    result = cli(*arguments.split(), code=2)
    assert result.output.startswith(message)
    assert {path.name for path in cli.folder.iterdir()} == {"bad.yaml", "in.yaml", "saga.yaml"}


def test_a_stuck_run_exits_4_and_its_advice_works_as_printed(cli):
    saga = """
        steps:
          - {id: a, shell: "true", compensate: {shell: cat mended, retry: {attempts: 1}}}
          - {id: b, shell: exit 1}
    """
    stuck = cli.run(saga, "--journal", "other one.db", code=4)
    assert re.search(r"failed: +b: exit 1\n +stuck: +a: exit 1: .*\n +in place: +a\n", stuck.stderr)
    cli.write("", "mended")
    assert cli(*advice(stuck), "--json", code=3).json["error"] == "b: exit 1"


def test_an_approval_with_no_terminal_exits_5_and_each_item_is_answered_by_name(cli):
    waiting = cli.run("steps: [{id: a, foreach: [x, y], concurrency: 2, approval: {}}]", code=5)
    assert "a[0], a[1]" in cli("approve", "last", code=2).stderr
    cli(*advice(waiting), code=5)
    rejected = cli("reject", "last", "--note", "not now", "--json", code=3)
    assert re.fullmatch(r"a\[1\]: rejected by \S+: not now", rejected.json["error"])


def test_a_held_run_exits_6_and_can_be_followed_to_its_end(cli):
    saga = cli.write("steps:\n- id: a\n  shell: echo > began; until [ -e go ]; do sleep 0.02; done")
    holder = cli.start("run", saga)
    try:
        wait_until(lambda: cli.lines("began"))
        follower = cli.start(*advice(cli("resume", "last", code=6)))
        assert "run started" in follower.stdout.readline()
    finally:
        cli.write("", "go")
    cli.finish(holder, 0)
    assert cli.finish(follower, 0).stdout.endswith(" completed\n")


def test_validate_reports_on_every_file(cli):
    cli.write("steps: [{id: a, shell: echo $INPUT_X}]", "risky.yaml")
    cli.write("steps: []", "bad.yaml")
    assert cli("validate", "risky.yaml", code=0).stdout == "risky.yaml: ok, with 1 warning\n"
    verdicts = cli("validate", "bad.yaml", "gone.yaml", "risky.yaml", "--json", code=2).json
    assert [(v["valid"], len(v["problems"])) for v in verdicts] == [(False, 1)] * 2 + [(True, 1)]


def test_a_saga_from_a_pipe_runs_in_the_current_folder(cli):
    cli.write("steps: [{id: a, shell: pwd}]\noutputs: {at: '${{ steps.a.stdout }}'}", "child.yaml")
    saga = cli.write("steps: [{id: a, saga: child.yaml}]\noutputs: {at: '${{ steps.a.at }}'}")
    with saga.open() as stream:
        run = cli("run", "/dev/stdin", "--json", stdin=stream, code=0)
    assert run.json["outputs"] == {"at": str(cli.folder.resolve())}
