"""What people ask of a run reaches its workflow."""

import signal

import pytest

from tests.support.cli import wait_until
from tests.support.processes import HELD, held_pid, let_go, read_until
from tests.support.terminal import Terminal

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("worker")]

FIRST = """
    steps:
      - id: first
        shell: echo first >> log
        compensate: {shell: echo undo first >> log}
"""
GATED = f"""{FIRST}
      - id: gate
        approval: {{prompt: "Go on?"}}
      - id: last
        shell: echo last >> log
"""
STUCK = f"""{FIRST}
      - id: second
        shell: echo second >> log
        compensate:
          shell: test -e mended; echo undo second >> log
          retry: {{attempts: 1}}
      - id: third
        shell: exit 1
    escalate:
      - id: page
        exec: [sh, -c, 'echo "page: $0" >> log', "${{{{ run.status }}}}"]
"""
LIVE = f"""{FIRST}
      - id: slow
        shell: {HELD}
        compensate: {{shell: echo undo slow >> log}}
      - id: last
        shell: echo last >> log
"""


def test_approval_parks_the_run_until_it_is_approved(cli):
    waiting = cli.run(GATED, code=5).json
    assert waiting["next"][0] == f"sagactl approve {waiting['id']}"

    assert "approved by" in cli("approve", waiting["id"], "--note", "fine", code=0).stderr
    assert cli.lines("log") == ["first", "last"]
    assert "no approval waiting" in cli("approve", waiting["id"], code=2).stderr


def test_rejection_unwinds_the_run(cli):
    run_id = cli.run(GATED, code=5).json["id"]
    assert (
        "not today" in cli("reject", run_id, "--note", "not today", "--json", code=3).json["error"]
    )
    assert cli.lines("log") == ["first", "undo first"]


def test_a_terminal_asks_for_the_approval_and_notices_one_given_elsewhere(cli):
    saga = cli.write(f"{GATED}      - {{id: again, approval: {{prompt: Sure}}}}")
    terminal = Terminal(cli, "run", saga)
    terminal.wait_for(r"Go on\?\s+yes, no or later")
    terminal.type("yes\n")
    terminal.wait_for(r"Sure\s+yes, no or later")
    cli("approve", "last", code=0)
    assert "completed" in terminal.finish(0).splitlines()[-1]


def test_stuck_run_escalates_each_time_and_is_repaired_by_resume(cli):
    stuck = cli.run(STUCK, code=4).json
    assert stuck["status"] == "stuck"
    cli("resume", stuck["id"], code=4)
    assert cli.lines("log") == ["first", "second", "page: stuck", "page: stuck"]

    (cli.folder / "mended").touch()
    assert cli("resume", stuck["id"], "--json", code=3).json["status"] == "compensated"
    assert cli.lines("log")[4:] == ["undo second", "undo first"]


def test_stuck_run_is_repaired_by_resolve(cli):
    run_id = cli.run(STUCK, code=4).json["id"]
    assert "not in doubt" in cli("resolve", run_id, "third", "--done", "--note", "?", code=2).stderr

    cli("resolve", run_id, "second", "--undone", "--note", "by hand", code=3)
    assert cli.lines("log") == ["first", "second", "page: stuck", "undo first"]


def test_abandoned_run_undoes_nothing_and_takes_no_more_requests(cli):
    run_id = cli.run(GATED, code=5).json["id"]
    assert "in place:  first" in cli("abandon", run_id, "--note", "obsolete", code=0).stdout
    assert "abandoned" in cli("compensate", run_id, code=2).stderr
    assert cli.lines("log") == ["first"]


def test_live_run_is_compensated_once_its_call_ends_and_cannot_be_abandoned(cli, fleet):
    follower = cli.start("run", cli.write(LIVE))
    held_pid(cli)
    [run] = fleet.listed("--status", "running", count=1)
    assert "under way" in cli("abandon", run["id"], "--note", "slow", code=6).stderr

    undoing = cli.start("compensate", run["id"])
    read_until(undoing, "compensation requested")
    let_go(cli)
    cli.finish(undoing, code=0)
    cli.finish(follower, code=3)
    assert cli.lines("log") == ["first", "undo slow", "undo first"]


def test_completed_run_is_compensated_once_and_keeps_its_whole_story(cli, fleet):
    run_id = cli.run(FIRST, code=0).json["id"]
    cli("compensate", run_id, code=0)
    cli("compensate", run_id, code=0)
    assert cli.lines("log") == ["first", "undo first"]

    types = [event["type"] for event in fleet.report(run_id)["events"]]
    assert (types[0], types.count("run_completed"), types[-1]) == (
        "run_started",
        1,
        "run_compensated",
    )
    assert fleet.listed("--status", "compensated", count=1) == fleet.listed(count=1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_the_follower_does_not_stop_the_run(cli, number):
    follower = cli.start("run", cli.write(LIVE))
    read_until(follower, "slow: attempt 1 started")
    follower.send_signal(number)
    assert "goes on without" in cli.finish(follower, code=128 + number).stderr

    let_go(cli)
    assert wait_until(lambda: "last" in cli.lines("log"), timeout=60)
