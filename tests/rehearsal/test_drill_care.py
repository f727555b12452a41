"""A drill's effects are real, so it keeps within bounds."""

import signal

import pytest

from tests.support.cli import wait_until
from tests.support.processes import HELD, held_pid, is_alive, kill, let_go

PIVOT = """
steps:
  - {id: before, shell: echo before >> calls, compensate: {shell: echo undo >> calls}}
  - {id: charge, shell: echo charge >> calls, pivot: true}
  - {id: after, shell: echo after >> calls}
"""
HELD_UP = f"""
lock: held
steps:
  - id: a
    shell: echo 1 > world/a
    compensate: {{shell: rm -f world/a}}
  - id: b
    shell: '{HELD}'
  - {{id: c, shell: echo c >> calls}}
"""


def test_drill_stops_short_of_a_pivot(cli, drill):
    result = drill(PIVOT, "--json", code=0)
    assert {scenario["step"] for scenario in result.json["scenarios"]} == {"before", ""}
    assert result.json["not_drilled"] == ["charge", "after"]
    assert set(cli.lines("calls")) == {"before", "undo"}
    assert "add --past-pivot" in drill(PIVOT, only=["after:lost"], code=2).stderr


def test_past_pivot_runs_it_and_still_unwinds(cli, drill):
    result = drill(PIVOT, "--past-pivot", only=["after:lost"], code=0)
    assert "goes past its pivots" in result.stderr
    assert cli.lines("calls") == ["before", "charge", "after", "undo"]


@pytest.mark.slow
def test_steps_behind_a_pivot_that_may_be_skipped_are_reported_as_not_reached(cli, drill):
    saga = PIVOT.replace("pivot: true", "pivot: true, when: steps.before.exit_code == 0")
    result = drill(saga, only=["after"], code=0)
    assert "4 not reached" in result.stdout
    assert cli.lines("calls") == ["before", "undo"]


def test_timers_are_skipped_approvals_answered_and_the_key_ignored(cli, drill):
    saga = """
        key: once
        steps:
          - {id: nap, sleep: 30d}
          - {id: ask, approval: {prompt: "Sure?"}}
          - id: both
            parallel:
              - {id: ask_again, approval: {prompt: "Really?"}}
              - {id: tell, shell: echo told >> calls}
          - {id: end, shell: echo end >> calls}
    """
    drill(saga, only=["end:lost", "none"], code=0)
    assert cli.lines("calls") == ["told", "end"] * 2


@pytest.mark.parametrize(
    ("items", "arguments", "run"),
    [("range(100) | list", [], "0 1 99"), ("[1, 2, 3, 4]", ["--sample=2"], "1 4")],
)
def test_a_long_loop_runs_its_first_items_and_its_last(cli, drill, items, arguments, run):
    saga = f"""
        steps:
          - id: each
            foreach: {items}
            shell: echo "$ITEM" >> calls
            env: {{ITEM: "${{{{ item }}}}"}}
    """
    drill(saga, *arguments, only=["each[7]:crash"], code=0)
    assert cli.lines("calls") == run.split()


def test_sampling_does_not_make_a_list_of_a_text(cli, drill):
    saga = """
        steps:
          - {id: hosts, shell: echo web1}
          - {id: each, foreach: steps.hosts.stdout, shell: echo ran >> calls}
    """
    assert "is not a list" in drill(saga, only=["none"], code=4).stdout
    assert cli.lines("calls") == []


def test_stuck_runs_raise_no_alert_and_stay_out_of_stats_and_traces(cli, drill, server):
    saga = """
        lock: one
        steps:
          - {id: a, shell: "true", compensate: {shell: "false", retry: {attempts: 2, backoff: 1h}}}
        escalate:
          - {id: page, shell: echo paged >> calls}
    """
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url}
    result = drill(saga, only=["a:refused", "a:crash", "none"], env=env, code=4)
    assert result.stdout.count("the undo of a fails: exit 1") == 2
    assert (cli.lines("calls"), server.calls) == ([], [])
    stats = cli("stats", "--json", "--check", code=0).json
    assert (sum(stats["runs"].values()), stats["steps"]) == (0, [])


@pytest.mark.slow
def test_failing_finally_step_is_named_and_the_run_still_unwinds(drill, world):
    saga = """
        steps: [{id: a, shell: echo 1 > world/a, compensate: {shell: rm -f world/a}}]
        finally: [{id: tidy, shell: "false"}]
    """
    assert drill(saga, only=["none"], code=4).stdout.count("the finally step tidy fails") == 1
    assert list(world.iterdir()) == []


def test_drill_does_not_start_while_a_real_run_holds_the_lock(cli, drill):
    cli.run("{lock: held, steps: [{id: nap, sleep: 1d}]}", code=5)
    assert "lock 'held' is held by run" in drill(HELD_UP, code=6).stderr
    assert cli.lines("pids") == []


def start_held_drill(cli):
    saga = cli.write(HELD_UP)
    process = cli.start("drill", saga, "--verify=ls world", "--yes", "--only=none", "--json")
    held_pid(cli)
    return process


@pytest.mark.slow
def test_killed_drill_keeps_its_lock_and_its_run_can_only_be_compensated(cli, world):
    kill(start_held_drill(cli))
    let_go(cli)
    assert cli("resume", "--due", code=0).output == ""
    assert "can only be compensated" in cli("resume", "last", code=2).stderr
    cli("run", "saga.yaml", code=6)
    assert (world / "a").exists()

    cli("compensate", "last", code=0)
    assert (list(world.iterdir()), cli.lines("calls")) == ([], [])


def test_ctrl_c_reports_no_pass_and_says_how_to_undo_the_run(cli, world):
    process = start_held_drill(cli)
    process.send_signal(signal.SIGINT)
    result = cli.finish(process, code=130)
    assert not result.json["passed"]

    command = result.stderr.partition("sagactl compensate ")[2].split()[0]
    cli("compensate", command, code=0)
    assert (list(world.iterdir()), cli.lines("calls")) == ([], [])


@pytest.mark.slow
def test_a_signal_ends_a_drill_whose_verify_hangs(cli):
    process = cli.start("drill", cli.write(PIVOT), "--verify", HELD, "--yes")
    pid = held_pid(cli)
    process.terminate()
    assert "6 not run" in cli.finish(process, code=143).stdout
    assert wait_until(lambda: not is_alive(pid))
