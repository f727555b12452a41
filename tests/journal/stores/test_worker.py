"""`worker` and `run --detach`."""

import asyncio
from contextlib import suppress
from unittest.mock import Mock

import pytest

from sagactl.core.notices import Resume
from sagactl.engine.local.runner import Runner
from sagactl.engine.local.worker import Worker
from sagactl.engine.observer import Observer
from sagactl.errors import JournalError
from sagactl.journal.writer import Writer
from tests.journal.stores.journals import on_both, runs_in, wait_for_statuses
from tests.support.cli import wait_until
from tests.support.processes import HELD, held_pid, kill, let_go, read_until

pytestmark = on_both
HOLDING = f"""
    inputs:
      n: {{type: integer, default: 0}}
    steps:
      - id: held
        shell: {HELD}
      - id: last
        shell: echo $INPUT_N >> effects
"""


def queue_rows(cli, saga, number):
    rows = cli.write("\n".join(["n", *map(str, range(number))]), "rows.csv")
    return cli.run(saga, "--detach", "--batch", rows, code=0).json


@pytest.mark.slow
def test_on_sigterm_a_worker_ends_what_is_under_way_and_starts_no_more(cli, other, address):
    queue_rows(cli, HOLDING, 3)
    worker = other.start("worker", "--concurrency", "1", "--drain", "5m")
    held_pid(cli)
    worker.terminate()
    read_until(worker, "stopping")
    let_go(cli)
    other.finish(worker, code=0)
    left = [(run.status, run.owner) for run in runs_in(address)]
    assert left == [("completed", None), ("queued", None), ("queued", None)]


@pytest.mark.slow
def test_a_run_that_outlasts_the_drain_is_left_for_the_next_worker(cli, address):
    cli.run(HOLDING.replace("held\n", "held\n        idempotent: true\n"), "--detach", code=0)
    worker = cli.start("worker", "--drain", "100ms")
    held_pid(cli)
    worker.terminate()
    cli.finish(worker, code=0)
    assert cli("history", "last", "--json", code=0).json["status"] == "interrupted"
    let_go(cli)
    cli.start("worker")
    wait_for_statuses(address, "completed")


@pytest.mark.slow
def test_a_worker_takes_up_what_is_interrupted_or_falls_due(cli, address):
    process = cli.start("run", cli.write(HOLDING))
    held_pid(cli)
    kill(process)
    cli.start("worker", "--max-wait", "0s")
    cli.run("steps: [{id: nap, sleep: 1s}]", "--detach", code=0)
    let_go(cli)
    wait_for_statuses(address, "completed", "completed")
    assert len(cli.lines("pids")) == 1


@pytest.mark.slow
def test_a_busy_worker_keeps_no_queued_run_from_an_idle_one(cli, other, address):
    queue_rows(cli, HOLDING, 4)
    cli.start("worker", "--concurrency", "1")
    held_pid(cli)
    other.start("worker", "--concurrency", "3")
    wait_for_statuses(address, *["running"] * 4)
    let_go(cli)
    wait_for_statuses(address, *["completed"] * 4)
    assert sorted(cli.lines("effects")) == ["0", "1", "2", "3"]


@pytest.mark.slow
def test_a_busy_worker_keeps_the_queue_in_order(cli, address):
    queue_rows(cli, HOLDING, 4)
    cli.start("worker", "--concurrency", "1")
    held_pid(cli)
    wait_until(lambda: runs_in(address)[1].owner is None)
    let_go(cli)
    wait_for_statuses(address, *["completed"] * 4)
    assert cli.lines("effects") == ["0", "1", "2", "3"]


@pytest.mark.slow
def test_a_detached_run_waits_for_its_lock_without_being_claimed(cli, other, address):
    holder = cli.run("{name: holder, lock: L, steps: [{id: go, approval: {}}]}", code=5).json
    cli.run("{lock: L, steps: [{id: a, shell: 'true'}]}", "--detach", code=0)
    worker = other.start("worker")
    read_until(worker, f"is held by run {holder['id']}")
    assert runs_in(address)[1].epoch == 0
    cli("approve", holder["id"], code=0)
    wait_for_statuses(address, "completed", "completed")


@pytest.mark.slow
def test_detaching_a_key_again_queues_nothing_and_reports_a_run_that_has_ended(cli, address):
    arguments = ["steps: [{id: a, shell: exit 1}]", "--detach", "--key", "k"]
    queued = cli.run(*arguments, code=0).json
    assert queued["status"] == "queued"
    assert cli("run", "saga.yaml", *arguments[1:], code=0).stdout == f"{queued['id']}\n"
    cli.start("worker")
    wait_for_statuses(address, "compensated")
    ended = cli.run(*arguments, code=3).json
    assert (ended["id"], ended["error"]) == (queued["id"], "a: exit 1")


@pytest.mark.slow
@pytest.mark.parametrize("lacks", ["TOKEN", "folder"])
def test_a_worker_that_lacks_something_leaves_the_run_alone_and_says_why(
    cli, other, address, lacks
):
    folder, secret = cli.folder / "folder", {"TOKEN": "hunter2"}
    saga = cli.write("{secrets: [TOKEN], steps: [{id: a, shell: 'true'}]}", folder / "saga.yaml")
    cli("run", saga, "--detach", code=0)
    before = runs_in(address)
    hidden = folder.rename(cli.folder / "hidden") if lacks == "folder" else folder
    worker = other.start("worker", "--quiet", env=secret if lacks == "folder" else {})
    said = worker.stderr.readline()
    assert f"skipped run {before[0].id}" in said and lacks in said
    assert runs_in(address) == before
    hidden.rename(folder)
    cli.start("worker", env=secret)
    wait_for_statuses(address, "completed")
    worker.terminate()
    assert other.finish(worker, code=0).stderr == ""


def test_a_failing_journal_also_ends_a_listener_that_swallows_its_cancellation(address):
    async def listen(runner, scheduler):
        runner.journal.due = Mock(side_effect=JournalError("the disk is full"))
        for _ in range(3000):
            if runner.is_stopping:
                stopped.append(True)
                return
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)

    async def serve(journal):
        await Worker(Runner(journal, Observer(), 0), Resume(), 1, print, print).serve(listen)

    stopped = []
    with Writer(address) as journal, pytest.raises(JournalError, match="the disk is full"):
        asyncio.run(serve(journal))
    assert stopped
