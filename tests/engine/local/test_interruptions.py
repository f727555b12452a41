"""Runs whose process is killed or signalled, or loses its output."""

import asyncio
import os
import pty
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from sagactl.core.events import EventType
from sagactl.core.notices import Resume
from sagactl.engine.local.engine import LocalEngine
from sagactl.engine.observer import Observer
from sagactl.engine.operations import ask
from sagactl.engine.protocol import Settings
from sagactl.journal.reader import Reader
from tests.support.cli import wait_until
from tests.support.processes import (
    HELD,
    held_pid,
    is_alive,
    kill,
    kill_with_supervisor,
    let_go,
    parent_of,
    read_until,
)


def start_held(cli, before="", after="echo real output", **options):
    saga = f"""
        steps:
          - id: first
            shell: "true"
            compensate: {{shell: echo first >> undone}}
          - id: held
            shell: |
              {before}
              {HELD}
              {after}
            atomic: true
            compensate: {{shell: echo held >> undone}}
        outputs:
          said: ${{{{ steps.held.stdout }}}}
    """
    process = cli.start("run", cli.write(saga), "--json", **options)
    return process, held_pid(cli)


def status_of(cli):
    with Reader.open(str(cli.journal)) as reader:
        return reader.status(reader.find("last"))


def test_a_command_that_outlives_its_runner_runs_once_and_gives_its_real_output(cli):
    process, _ = start_held(cli)
    kill(process)
    assert status_of(cli) == "interrupted"
    resumer = cli.start("resume", "last", "--json")
    read_until(resumer, "resumed")
    let_go(cli)
    assert cli.finish(resumer, code=0).json["outputs"] == {"said": "real output"}
    assert len(cli.lines("pids")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "error", "undone"),
    [("exit 7", "exit 7", ["first"]), ("kill -9 $$", "exit 137", ["held", "first"])],
)
def test_a_command_that_ended_unwatched_gives_its_real_exit_code(cli, ending, error, undone):
    process, pid = start_held(cli, after=ending)
    kill(process)
    let_go(cli)
    wait_until(lambda: not is_alive(pid))
    assert error in cli("resume", "last", "--json", code=3).json["error"]
    assert cli.lines("undone") == undone


def test_compensate_waits_for_an_orphaned_command_before_undoing_it(cli):
    process, _ = start_held(cli, after="echo effect >> undone")
    kill(process)
    undoer = cli.start("compensate", "last")
    undoer.stderr.readline()
    let_go(cli)
    cli.finish(undoer, code=0)
    assert cli.lines("undone") == ["effect", "held", "first"]


@pytest.mark.slow
def test_a_run_is_neither_abandoned_nor_exported_while_its_orphan_may_still_act(cli):
    process, pid = start_held(cli)
    supervisor = parent_of(pid)
    kill(process)
    commands = [("export", "last"), ("abandon", "last", "--note", "gone")]
    for command in commands:
        refused = cli(*command, code=6)
        assert "still running" in refused.stderr and not refused.stdout
    let_go(cli)
    wait_until(lambda: not is_alive(supervisor))
    for command in commands:
        cli(*command, code=0)


@pytest.mark.slow
def test_output_left_by_a_finished_run_is_removed_and_that_of_an_open_one_is_kept(cli):
    finished = cli.run("steps: [{id: a, shell: echo}]", code=0).json["id"]
    process, _ = start_held(cli)
    kill(process)
    attempts = cli.folder / "journal.db-work/attempts"
    kept = set(attempts.iterdir())
    (attempts / f"{finished}-2.out").write_text("unmasked")
    cli.run("steps: [{id: b, shell: echo}]", code=0)
    let_go(cli)
    assert set(attempts.iterdir()) == kept
    assert any(path.suffix == ".out" for path in kept)


@pytest.mark.slow
def test_a_command_that_died_with_its_runner_is_repeated_only_when_told_to(cli):
    process, pid = start_held(cli)
    kill(process)
    kill_with_supervisor(pid)
    let_go(cli)
    for _ in range(2):
        paused = cli("resume", "last", "--json", code=4)
        assert paused.json["status"] == "paused"
        assert "--retry" in paused.stderr and "sagactl compensate" in paused.stderr
    assert (len(cli.lines("pids")), cli.lines("undone")) == (1, [])

    cli("resume", "last", "--retry", code=0)
    assert len(cli.lines("pids")) == 2


def test_a_terminal_is_asked_about_a_command_that_died_with_its_runner(cli):
    process, pid = start_held(cli)
    kill(process)
    kill_with_supervisor(pid)
    keyboard, terminal = pty.openpty()
    resumer = cli.start("resume", "last", stdin=terminal, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    os.write(keyboard, b"compensate\n")
    screen = b""
    # Linux reports the end of a terminal as an error.
    with suppress(OSError):
        while chunk := os.read(keyboard, 4096):
            screen += chunk
    cli.finish(resumer)
    os.close(keyboard)
    assert b"retry, compensate or later?" in screen
    assert cli.lines("undone") == ["held", "first"]


@pytest.mark.parametrize(
    ("number", "before", "status"),
    [(signal.SIGINT, "", "paused"), (signal.SIGTERM, "trap '' TERM", "interrupted")],
)
@pytest.mark.slow
def test_a_signal_stops_the_command_and_starts_no_rollback(cli, number, before, status):
    process, pid = start_held(cli, before)
    began = time.monotonic()
    process.send_signal(number)
    result = cli.finish(process, code=128 + number)
    assert time.monotonic() - began < 15
    assert not is_alive(pid)
    assert result.json["status"] == status_of(cli) == status
    assert cli.lines("undone") == []

    let_go(cli)
    # A sweep leaves alone what a person stopped, and repeats no command in doubt.
    cli("resume", "--due", code=0 if status == "paused" else 4)
    assert len(cli.lines("pids")) == 1
    cli("resume", "last", "--retry", code=0)


def test_a_signal_during_a_commit_leaves_the_next_command_unstarted_and_in_no_doubt(cli):
    saga = "steps: [{id: nap, sleep: 1ms}, {id: once, shell: sleep 0.2; echo ran >> effects}]"
    cli.run(saga, "--max-wait", "0s", code=5)

    class Saboteur(Observer):
        def committed(self, run, events):
            if events[-1].type is EventType.ATTEMPT_STARTED:
                engine.stop(signal.SIGTERM)

    async def main():
        async with engine:
            return await ask(engine, engine.journal.find("last"), Resume("ada"))

    engine = LocalEngine(str(cli.journal), Settings(Saboteur(), "ada", 60))
    assert asyncio.run(main()).state.signal == signal.SIGTERM
    journal = engine.journal
    # Only where the machine's boot has a name does a trace prove anything.
    cli("resume", "last", code=0 if journal.site else 4)
    assert cli.lines("effects") == ["ran"] * bool(journal.site)


def test_a_hangup_leaves_the_command_to_be_adopted(cli):
    process, pid = start_held(cli)
    process.send_signal(signal.SIGHUP)
    cli.finish(process, code=129)
    assert is_alive(pid)
    let_go(cli)
    assert cli("resume", "--due", "--json", code=0).json["outputs"] == {"said": "real output"}
    assert len(cli.lines("pids")) == 1


def test_a_resume_uses_the_stored_definition_inputs_and_folder(cli):
    saga = f"""
        inputs: {{name: {{type: string, env: NAME}}}}
        steps:
          - id: held
            shell: {HELD}
          - id: greet
            shell: echo "hello $INPUT_NAME" > greeting
    """
    path = cli.write(saga)
    process = cli.start("run", path.name, env={"NAME": "Ada"})
    held_pid(cli)
    kill(process)
    elsewhere = cli.write(saga.replace("hello", "goodbye")).parent / "elsewhere"
    elsewhere.mkdir()
    let_go(cli)
    resumed = cli("resume", "last", code=0, cwd=elsewhere, env={"NAME": "Bob"})
    assert cli.lines("greeting") == ["hello Ada"]
    assert "saga.yaml has changed" in resumed.stderr

    path.unlink()
    assert "saga.yaml has changed or gone" in cli("compensate", "last", code=0).stderr


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["no reader", "closed", "full"])
def test_losing_its_output_does_not_stop_a_run(cli, fault):
    saga = "steps: [{id: a, shell: seq 30000}, {id: b, shell: echo b > done}]"
    if fault == "full" and not os.path.exists("/dev/full"):
        pytest.skip("this system has no device that is always full")
    read_end, pipe = os.pipe()
    os.close(read_end)
    output = os.open("/dev/full", os.O_WRONLY) if fault == "full" else os.dup(pipe)
    close = (lambda: os.closerange(0, 3)) if fault == "closed" else None
    cli.run(saga, code=0, stdout=output, stderr=subprocess.STDOUT, preexec_fn=close)
    os.close(output)
    os.close(pipe)
    assert cli.lines("done") == ["b"]
    assert status_of(cli) == "completed"
