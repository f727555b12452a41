"""The client. Each method hands its work to an engine's thread, and waits without blocking."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from sagactl.api.results import Event, RunResult, Verdict, events_of, result_of
from sagactl.api.serving import Worker
from sagactl.api.starting import Starting, as_json, resolved
from sagactl.api.threads import LONGEST_CLOSING_S, MAX_WAIT_S, EngineThread, Path, Place
from sagactl.core import notices
from sagactl.core.identity import ID_LENGTH
from sagactl.core.notices import Answer, Compensate, Request, Resolve, Resume
from sagactl.engine import choosing, operations
from sagactl.engine.protocol import USUAL_CONCURRENCY, Engine, Feature
from sagactl.engine.run import Run
from sagactl.errors import NoSuchRunError, UsageError
from sagactl.journal.records import storable
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import parse_statuses, parse_step
from sagactl.spec.choice import Choice
from sagactl.spec.inputs.approvals import inputs_asked_by


class Client:
    """The runs of one journal or one service. `open_engine` gives one."""

    def __init__(self, place: Place) -> None:
        self._place, self._workers = place, set[Worker]()
        self._threads = [EngineThread(place)]
        self._acting = self._threads[0]

    @cached_property
    def _reading(self) -> EngineThread:
        """Reads have a thread of their own, so that a commit that waits does not hold them up."""
        self._acting.refuse_if_closed()
        self._threads.append(EngineThread(self._place, only_reads=True))
        return self._threads[-1]

    async def start(
        self,
        path: Path,
        inputs: Mapping[str, object] | None = None,
        *,
        key: str | None = None,
        from_step: str | None = None,
        only: Sequence[str] = (),
        skip: Sequence[str] = (),
        wait_lock_s: float = 0.0,
        detach: bool = False,
    ) -> RunResult:
        """Starts a run, and returns it once it is at rest, or with `detach` once it is queued."""
        starting = Starting(inputs, key, Choice.of(from_step, only, skip), wait_lock_s, detach)
        return await self._acting.call(lambda engine: starting.new(engine, path))

    async def rerun(
        self,
        run: str,
        inputs: Mapping[str, object] | None = None,
        *,
        path: Path | None = None,
        key: str | None = None,
        from_step: str | None = None,
        only: Sequence[str] = (),
        skip: Sequence[str] = (),
        all_steps: bool = False,
        wait_lock_s: float = 0.0,
        detach: bool = False,
    ) -> RunResult:
        """Starts a new run with a finished one's inputs, except for those given here."""
        starting = Starting(inputs, key, Choice.of(from_step, only, skip), wait_lock_s, detach)

        async def work(engine: Engine) -> RunResult:
            return await starting.again(engine, await _to_change(engine, run), path, all_steps)

        return await self._acting.call(work)

    async def get(self, run: str) -> RunResult:
        return await self._reading.call(lambda engine: _get(engine, run))

    async def get_by_key(self, saga: str, key: str) -> RunResult:
        """`saga` is the saga's name."""

        async def work(engine: Engine) -> RunResult:
            if run := await engine.id_with_key(storable(saga), storable(str(key))):
                return await _get(engine, run)
            raise NoSuchRunError(f"no run of {saga} has the key '{key}'")

        return await self._reading.call(work)

    async def events(self, run: str) -> list[Event]:
        async def work(engine: Engine) -> list[Event]:
            with closing(await engine.read([run])) as source:
                return list(events_of(source.inspect(source.find(run))))

        return await self._reading.call(work)

    async def wait(self, run: str) -> RunResult:
        """Waits until the run is at rest, whichever process drives it."""

        async def work(engine: Engine) -> RunResult:
            record = await operations.find(engine, run)
            return result_of(await engine.follow(record, lambda _: None), engine)

        return await self._acting.call(work)

    async def history(
        self,
        *,
        status: Iterable[str] = (),
        saga: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        step: str | None = None,
        inputs: Mapping[str, object] | None = None,
        find: str | None = None,
        limit: int = 20,
        before: str | None = None,
    ) -> list[RunResult]:
        """Newest first. A limit of zero is none. `before` is the last run of the page before."""
        if limit < 0:
            raise UsageError("the limit cannot be below 0, which means no limit")
        texts = (
            (name, value if isinstance(value, str) else as_json(f"input {name}", value))
            for name, value in (inputs or {}).items()
        )
        wanted = Filters(
            parse_statuses([status] if isinstance(status, str) else status),
            saga,
            since.timestamp() if since else None,
            tuple(texts),
            find,
            until=until.timestamp() if until else None,
            step=parse_step(step) if step else None,
        )

        async def work(engine: Engine) -> list[RunResult]:
            last = None if before is None else await operations.find(engine, before)
            filters = replace(wanted, before=last)
            with closing(await engine.read((), filters, limit)) as source:
                found = source.search(filters, limit)
                return [result_of(source.inspect(record), engine) for record, _ in found]

        return await self._reading.call(work)

    async def resume(self, run: str, *, retry: bool = False) -> RunResult:
        _require_bool("retry", retry)

        async def work(engine: Engine) -> RunResult:
            engine.require(Feature.RESUME)
            found = await _to_change(engine, run)
            return await _ask(engine, found, Resume(engine.settings.by, retry))

        return await self._acting.call(work)

    async def compensate(
        self,
        run: str,
        *,
        force: bool = False,
        note: str = "",
        undo: Sequence[str] = (),
        keep: Sequence[str] = (),
    ) -> RunResult:
        _require_bool("force", force)

        async def work(engine: Engine) -> RunResult:
            found = await _to_change(engine, run)
            paths = choosing.undos_meant(found, undo), choosing.undos_meant(found, keep)
            return await _ask(engine, found, Compensate(engine.settings.by, force, note, *paths))

        return await self._acting.call(work)

    async def answer(
        self,
        run: str,
        approved: bool,
        *,
        step: str | None = None,
        inputs: Mapping[str, object] | None = None,
        note: str = "",
        by: str | None = None,
        detach: bool = False,
    ) -> RunResult:
        """Approves or rejects. Once the approval has expired, it only carries the run on."""
        _require_bool("approved", approved)
        if not isinstance(by, str | None):
            raise TypeError(f"by must be a name, not {type(by).__name__}")

        async def work(engine: Engine) -> RunResult:
            found = await choosing.when_asking(engine, _whole(run), step)
            waiter, now = choosing.approval_meant(found, step), time.time()
            who = storable(by) if by else engine.settings.by
            if waiter.wake_at is not None and waiter.wake_at <= now:
                return (
                    result_of(found, engine) if detach else await _ask(engine, found, Resume(who))
                )
            values = resolved(inputs_asked_by(waiter.plan), inputs) if approved else None
            answer = Answer(waiter.path, approved, who, now, note, values)
            return await _ask(engine, found, answer, detach)

        return await self._acting.call(work)

    async def resolve(
        self, run: str, step: str, verdict: Verdict, *, note: str, result: object = None
    ) -> RunResult:
        if verdict not in list(notices.Verdict) or (result is not None and verdict != "done"):
            raise UsageError(
                "the verdict is done, not-done, undone, undo or keep; a result goes with done"
            )
        text = None if result is None else as_json("the result", result)

        async def work(engine: Engine) -> RunResult:
            found, by = await _to_change(engine, run), engine.settings.by
            target = choosing.step_meant(found, step, verdict == "undone")
            fields = None if text is None else choosing.result_fields(text, target)
            request = Resolve(target.path, notices.Verdict(verdict), by, _why(note), fields)
            return await _ask(engine, found, request)

        return await self._acting.call(work)

    async def abandon(self, run: str, *, note: str) -> RunResult:
        async def work(engine: Engine) -> RunResult:
            record = await operations.find(engine, _whole(run))
            await engine.abandon(record, _why(note))
            return await _get(engine, record.id)

        return await self._acting.call(work)

    async def serve(self, *, concurrency: int = USUAL_CONCURRENCY, drain_s: float = 20.0) -> None:
        """Does what `sagactl worker` does, until it is cancelled or the client is closed."""
        if concurrency < 1 or drain_s < 0:
            raise UsageError("concurrency must be 1 or more, and drain_s 0 or more")
        self._acting.refuse_if_closed()
        self._workers.add(worker := Worker(self._place, concurrency, drain_s))
        try:
            await worker.until_stopped()
        finally:
            self._workers.discard(worker)

    async def _close(self) -> None:
        jobs = [thread.close() for thread in self._threads]
        await asyncio.gather(
            *(job.wait(LONGEST_CLOSING_S) for job in jobs),
            *(worker.stop() for worker in self._workers),
        )


@asynccontextmanager
async def open_engine(
    journal: Path | None = None, *, temporal: str | None = None, max_wait_s: float = MAX_WAIT_S
) -> AsyncIterator[Client]:
    """With neither a journal nor a server, it finds one as the commands do."""
    client = Client(Place.of(journal, temporal, max_wait_s))
    try:
        await client._acting.opened.wait()
        client._acting.opened.result()
        yield client
    finally:
        await client._close()


async def _get(engine: Engine, run: str) -> RunResult:
    with closing(await engine.read([run])) as source:
        return result_of(source.inspect(source.find(run)), engine)


async def _to_change(engine: Engine, run: str) -> Run:
    return await operations.inspect(engine, _whole(run))


async def _ask(engine: Engine, run: Run, request: Request, detach: bool = False) -> RunResult:
    goal = operations.goal_of(run, request)
    return result_of(await operations.ask(engine, run.record, request, detach), engine, goal)


def _whole(run: str) -> str:
    """An id may come from a stranger's request, where a short one would hit somebody's run."""
    if len(run.strip()) != ID_LENGTH:
        raise NoSuchRunError(f"'{run}' is not a run's whole id, and only that changes a run")
    return run


def _require_bool(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")


def _why(note: str) -> str:
    if not note.strip():
        raise UsageError("the note is empty; say why, for whoever reads the history")
    return note
