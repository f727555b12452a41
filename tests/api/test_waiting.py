"""A client's calls wait, and are cancelled, without holding up the program."""

import asyncio
import fcntl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import sagactl

GATED = """
steps:
  - id: work
    shell: echo began >> effects; until [ -e go ]; do sleep 0.02; done; echo ended >> effects
    idempotent: true
"""


@contextmanager
def write_lock(cli):
    with open(f"{cli.journal}-work/write.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def engine_threads():
    return [thread for thread in threading.enumerate() if thread.name == "sagactl"]


def test_a_locked_journal_holds_up_only_the_calls_that_write(cli):
    saga = cli.write("steps: [{id: a, assert: 'true'}]")

    async def main():
        async with sagactl.open_engine(cli.journal) as engine:
            first = await engine.start(saga)
            with write_lock(cli):
                waiting = asyncio.create_task(engine.start(saga))
                await asyncio.sleep(0.2)
                assert await engine.history() == [first]
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(engine.start(saga, key="never"), 0.1)
                assert not waiting.done()
            assert (await waiting).status == "completed"
            assert len(await engine.history()) == 2

    asyncio.run(main())


@pytest.mark.slow
def test_closing_gives_up_a_wait_for_the_journal_and_leaves_no_thread(cli):
    saga = cli.write("steps: [{id: a, assert: 'true'}]")

    async def main():
        holder = write_lock(cli)
        async with asyncio.timeout(20), sagactl.open_engine(cli.journal) as engine:
            holder.__enter__()
            waiting = asyncio.create_task(engine.start(saga))
            serving = asyncio.create_task(engine.serve())
            await asyncio.sleep(0.2)
        with pytest.raises(sagactl.JournalError, match="stopped while waiting"):
            await waiting
        await serving
        for call in (engine.start(saga), engine.history(), engine.serve()):
            with pytest.raises(sagactl.UsageError, match="has been closed"):
                await call
        await until(lambda: not engine_threads())

    asyncio.run(main())


def test_a_cancelled_start_is_carried_on_by_the_one_that_joined_it(cli):
    saga = cli.write(GATED)

    async def main():
        async with sagactl.open_engine(cli.journal) as engine:
            first, second = (asyncio.create_task(engine.start(saga, key="k")) for _ in range(2))
            await until(lambda: cli.lines("effects"))
            first.cancel()
            await asyncio.wait([first])
            (cli.folder / "go").touch()
            assert (await second).status == "completed"
            assert first.cancelled()

    asyncio.run(main())
    assert cli.lines("effects") == ["began", "ended"]


@pytest.mark.slow
@pytest.mark.parametrize(("drain_s", "status"), [(30, "completed"), (0, "interrupted")])
def test_a_worker_that_is_cancelled_lets_its_runs_end_if_they_can(cli, drain_s, status):
    async def main():
        async with sagactl.open_engine(cli.journal) as engine:
            run = await engine.start(cli.write(GATED), detach=True)
            serving = asyncio.create_task(engine.serve(drain_s=drain_s))
            await until(lambda: cli.lines("effects"))
            serving.cancel()
            await asyncio.wait([serving], timeout=0.3 if drain_s else None)
            (cli.folder / "go").touch()
            await asyncio.wait([serving])
            assert serving.cancelled()
            assert (await engine.get(run.id)).status == status

    asyncio.run(main())


def test_a_worker_logs_what_needs_a_person(cli, caplog):
    saga = cli.write("steps: [{id: a, assert: 'false', on_failure: pause}]")

    async def main():
        async with sagactl.open_engine(cli.journal) as engine:
            run = await engine.start(saga, detach=True)
            serving = asyncio.create_task(engine.serve())
            await until(lambda: f"run {run.id} is paused" in caplog.text)
        assert await serving is None

    asyncio.run(main())


def test_a_call_in_a_thread_gets_the_environment_of_its_own_time(cli, monkeypatch):
    say = "steps: [{id: say, shell: 'echo $WORD'}]"
    with ThreadPoolExecutor(2) as threads:
        monkeypatch.setenv("WORD", "old")
        held = threads.submit(sagactl.run, cli.write(GATED), journal=cli.journal)
        asyncio.run(until(lambda: cli.lines("effects")))
        monkeypatch.setenv("WORD", "new")
        said = threads.submit(sagactl.run, cli.write(say, "say.yaml"), journal=cli.journal)
        try:
            assert said.result().step("say").result["stdout"] == "new"
        finally:
            (cli.folder / "go").touch()
    assert held.result().status == "completed"


def test_an_edit_of_the_saga_counts_from_the_next_start(cli):
    async def main():
        async with sagactl.open_engine(cli.journal) as engine:
            for word in ("one", "one", "two", "one"):
                saga = cli.write(f"{{steps: [{{id: a, assert: 'true'}}], outputs: {{w: {word}}}}}")
                assert (await engine.start(saga)).outputs == {"w": word}

    asyncio.run(main())
