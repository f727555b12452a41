"""The journal's files go missing, a writer freezes, or sagactl fails in one run."""

import fcntl
import json
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

from sagactl.errors import JournalError
from sagactl.journal import write_lock
from sagactl.journal.writer import Writer
from tests.support.cli import wait_until
from tests.support.processes import kill, read_until

HOLD_LOCK = """import fcntl, os, signal, sys
lock = open(sys.argv[1]); fcntl.flock(lock, fcntl.LOCK_EX); print(flush=True)
os.kill(os.getpid(), signal.SIGSTOP)"""


def held_at_first_request(cli, server, *steps):
    gate = threading.Event()
    server.on("POST /a", lambda handler: gate.wait(60) and 200)
    steps = steps or [
        {"id": name, "http": {"method": "POST", "url": f"{server.url}/{name}"}} for name in "ab"
    ]
    runner = cli.start("run", cli.write(json.dumps({"steps": steps})))
    wait_until(lambda: server.requests)
    return runner, gate


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["work folder removed", "renamed", "removed", "log removed"])
def test_a_runner_whose_journal_goes_missing_stops_and_is_not_taken_over(cli, server, mishap):
    runner, gate = held_at_first_request(cli, server)
    if mishap == "work folder removed":
        shutil.rmtree(f"{cli.journal}-work")
        cli("resume", "last", code=6)
    elif mishap == "renamed":
        for suffix in ("", "-wal", "-shm"):
            shutil.move(f"{cli.journal}{suffix}", cli.folder / f"moved.db{suffix}")
        cli("resume", "last", "--journal", "moved.db", code=6)
    else:
        (cli.folder / ("journal.db" if mishap == "removed" else "journal.db-wal")).unlink()
    gate.set()
    assert "was removed or replaced" in cli.finish(runner, code=1).stderr
    assert server.calls == ["POST /a"]


@pytest.mark.slow
def test_a_log_that_is_made_anew_in_a_folder_long_unchanged_is_noticed(tmp_path):
    with Writer(str(tmp_path / "journal.db")) as writer:
        time.sleep(1.2)
        writer.store_definition("first", "{}")
        (tmp_path / "journal.db-wal").unlink()
        (tmp_path / "journal.db-wal").touch()
        for _ in range(2):
            with pytest.raises(JournalError, match="wal was removed or replaced"):
                writer.store_definition("second", "{}")


@pytest.fixture
def frozen_writer(cli):
    cli.run("steps: [{id: a, sleep: 0}]", code=0)
    lock = f"{cli.journal}-work/write.lock"
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_LOCK, lock], stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        yield holder.pid, lock
        holder.kill()


@pytest.mark.slow
def test_a_writer_names_the_frozen_one_that_it_waits_for_and_obeys_a_signal(cli, frozen_writer):
    waiter = cli.start("run", "saga.yaml")
    read_until(waiter, f"waiting for stopped process {frozen_writer[0]}")
    waiter.terminate()
    cli.finish(waiter, code=128 + signal.SIGTERM)


@pytest.mark.slow
def test_a_writer_gives_up_on_a_frozen_one(frozen_writer, monkeypatch):
    monkeypatch.setattr(write_lock, "LONGEST_WAIT_FOR_STOPPED_S", 0.1)
    pid, lock = frozen_writer
    with (
        pytest.raises(JournalError, match=f"gave up waiting for stopped process {pid}"),
        write_lock.WriteLock(lock),
    ):
        pass


def test_an_error_of_sagactls_own_pauses_one_run_and_the_others_go_on(cli):
    cli.write(
        """
        from sagactl.core.rules import wait as wait_rules
        begin = wait_rules.begin_sleep
        wait_rules.begin_sleep = lambda l, s: begin(l, s) if s.scope.inputs["n"] != 1 else 1 / 0
        """,
        "sabotage/sitecustomize.py",
    )
    file = cli.write("{inputs: {n: {type: integer}}, steps: [{id: a, sleep: 0}]}")
    cli("run", file, "--batch", cli.write("n\n0\n1\n2\n", "rows.csv"), "--detach", code=0)
    sweep = cli("resume", "--due", env={"PYTHONPATH": str(cli.folder / "sabotage")}, code=4)
    assert "ZeroDivisionError" in sweep.stderr
    runs = cli("history", "--json").json
    assert [run["status"] for run in runs] == ["completed", "paused", "completed"]
    cli("resume", runs[1]["id"], code=0)


def test_a_polled_request_that_was_in_flight_at_a_crash_keeps_its_key(cli, server):
    poll = {"until": "result.status == 200", "every": "1ms"}
    step = {"id": "a", "http": {"method": "POST", "url": f"{server.url}/a"}, "poll": poll}
    runner, gate = held_at_first_request(cli, server, step)
    kill(runner)
    gate.set()
    server.on("POST /a", 429, 202, 200)
    cli("resume", "last", code=0)
    keys = [seen.headers["Idempotency-Key"] for seen in server.requests]
    assert keys[:3] == [keys[0]] * 3 != keys[1:]
    assert "each round of this poll" in cli("validate", "saga.yaml").stderr


def test_a_command_that_failed_its_expect_runs_again_only_when_told(cli):
    cli.run("steps: [{id: a, shell: echo x >> paid, expect: false, on_failure: pause}]", code=4)
    cli("resume", "last", code=4)
    assert cli.lines("paid") == ["x"]
    cli("resume", "last", "--retry", code=4)
    assert cli.lines("paid") == ["x", "x"]


@pytest.mark.slow
def test_an_orphaned_undo_is_never_credited_to_the_one_that_an_amendment_puts_there(cli):
    old = {"shell": "echo A >> undone; flock gate true"}
    new = {"shell": "echo B >> undone"}

    def saga(*undos):
        steps = [{"id": "a", "shell": "true", "compensate": undos}, {"id": "b", "shell": "false"}]
        return cli.write(json.dumps({"steps": steps}))

    with open(cli.folder / "gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        runner = cli.start("run", saga(old))
        wait_until(lambda: cli.lines("undone"))
        kill(runner)
    assert "keeps its place" in cli("resume", "last", "--amend", saga(new, old), code=2).stderr
    cli("resume", "last", "--amend", saga(new), code=3)
    assert cli.lines("undone") == ["A", "B"]
