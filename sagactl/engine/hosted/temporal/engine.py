"""The engine that commands call for Temporal. It starts, signals and watches the workflows."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from msgspec.structs import asdict, replace

from sagactl.core.events import Event
from sagactl.core.notices import Abandon, Answer, Compensate, Request, Resolve, Resume
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.values.model import to_json
from sagactl.engine import operations
from sagactl.engine.batch import CheckedRows
from sagactl.engine.errors import RefusedError, RerunStandsError, UnderWayError
from sagactl.engine.hosted.engine import UNDER_WAY, HostedEngine, Show, fetch_all
from sagactl.engine.hosted.source import FetchedRuns, is_too_new, is_too_old
from sagactl.engine.hosted.temporal import wire
from sagactl.engine.hosted.temporal.client import connect, failures_of
from sagactl.engine.hosted.temporal.limits import refuse_unless_it_fits
from sagactl.engine.hosted.temporal.remote import Remote
from sagactl.engine.hosted.temporal.server import Listed, Server
from sagactl.engine.local.limits import OriginLimiters
from sagactl.engine.protocol import NO_FILTERS, BatchResult, Feature, RunSource, Settings, Watcher
from sagactl.engine.run import ReadySaga, Run
from sagactl.engine.traces import inherited_trace
from sagactl.engine.waiting import together
from sagactl.errors import BusyError, UsageError
from sagactl.journal.records import RunRecord
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import ASKING, OVERDUE
from sagactl.journal.writer import LockHeldError
from sagactl.secrets.masking.tokens import shown

_LACKS = {
    Feature.SWEEP: "on Temporal a worker carries on what is due",
    Feature.AMEND: "a workflow keeps the saga that it started with",
    Feature.STORED_BATCH: "on Temporal give the saga a `key`, so that no row can start twice",
    Feature.SENSITIVE_EXPORT: "on Temporal only the workers can decrypt sensitive results",
    Feature.OWN_ENVIRONMENT: "on Temporal steps get the secrets and variables of their worker",
}
# A filter that Temporal cannot apply is applied here, to this many of the latest runs.
_MOST_SEARCHED = 200
_READ_AT_ONCE = 16


class TemporalEngine(HostedEngine[Remote]):
    _shortest_pause_s, _longest_pause_s = 0.1, 1.0

    def __init__(self, address: str, settings: Settings) -> None:
        super().__init__(settings, "Temporal", _LACKS)
        self._address = address
        self._connected: Server | None = None

    @asynccontextmanager
    async def _server(self) -> AsyncIterator[Server]:
        """Connects on first use, so that a saga can be refused with no server at hand."""
        with failures_of(self._address):
            self._connected = self._connected or Server(await connect(self._address))
            yield self._connected

    async def read(
        self, references: Sequence[str] = (), filters: Filters = NO_FILTERS, limit: int = 0
    ) -> RunSource:
        async def fetch(run_id: str) -> tuple[Run, list[Event]]:
            remote = await server.remote(run_id)
            remote.is_read_once = True
            await remote.read()
            if remote.run.status in FINISHED and (rerun := await server.rerun_of(run_id)):
                remote.run.record = replace(remote.run.record, rerun_as=rerun.id)
            self._note_holdup(remote)
            return remote.run, remote.sealed

        async with self._server() as server:
            ids = [await server.find(reference) for reference in references]
            ids = ids or await self._candidates(server, filters, limit)
            runs = await fetch_all(fetch, ids, _READ_AT_ONCE)
            return FetchedRuns(server.place, dict(zip(references or ids, runs, strict=True)))

    def _note_holdup(self, remote: Remote) -> None:
        run, option = remote.run, self.settings.option
        neglect = remote.neglect and f"{remote.neglect} (next: sagactl worker{option})"
        run.holdup = neglect or remote.holdup
        # A list of runs shows only records, so the holdup goes there too.
        run.record = replace(run.record, error=run.record.error or run.holdup)

    async def _candidates(self, server: Server, filters: Filters, limit: int) -> list[str]:
        """Newest first: the runs that may pass the filters."""

        def is_wanted(run: Listed) -> bool:
            is_in_state = not filters.statuses or run.status in filters.statuses
            return (
                (is_in_state or (needs_events and run.status not in FINISHED))
                and not is_too_old(run.created_at, filters)
                and not is_too_new(run.created_at, filters)
                and not (filters.before and run.created_at >= filters.before.created_at)
                and filters.saga in (None, run.saga)
            )

        needs_events = bool(filters.statuses & {ASKING, OVERDUE})
        is_exact = not limit or not (filters.inputs or filters.text or filters.step or needs_events)
        most = limit if is_exact else max(limit, _MOST_SEARCHED)
        ids = [run.id for run in await server.newest(most, is_wanted)]
        if not is_exact and len(ids) == most:
            self._warn_of_partial_search(most)
        return ids

    async def id_with_key(self, saga: str, key: str) -> str | None:
        async with self._server() as server:
            holder = await server.with_key(saga, key)
        return holder.id if holder else None

    async def follow(self, record: RunRecord, show: Show) -> Run:
        async with self._server() as server:
            remote = await server.remote(record.id)
            await self._until_rest(remote, show)
            return remote.run

    async def has_moved_on(self, run: Run) -> bool:
        async with self._server() as server:
            listed = await server.listed(run.record.id)
        if listed is None or listed.status is RunStatus.ABANDONED:
            return True
        return listed.rests_at not in (0, run.state.seq)

    def _start_of(self, saga: ReadySaga, new: RunRecord, wait_lock_s: float) -> wire.Start:
        body, parent = saga.definition.to_json(), inherited_trace()[1]
        start = wire.Start(new, body, self.settings.max_wait_s, wait_lock_s, parent)
        start = start._replace(address=self._address)
        refuse_unless_it_fits(saga.definition, start)
        return start

    async def add(
        self, saga: ReadySaga, new: RunRecord, wait_lock_s: float
    ) -> tuple[RunRecord, bool]:
        start = self._start_of(saga, new, wait_lock_s)
        async with self._server() as server:
            await server.refuse_without_key(saga.definition)
            # A workflow waits for its lock by itself, and a detached one waits for any holder.
            if new.lock is not None and new.key is None and wait_lock_s < math.inf:
                holder = await self._holder_of(server, new.lock)
                if holder and operations.stands_for(self, holder, new):
                    raise LockHeldError(holder, holder.status)
            remote, is_new = await server.start(start)
        self._remotes[remote.id] = remote
        return remote.run.record, is_new

    async def _holder_of(self, server: Server, lock: str) -> RunRecord | None:
        last, is_held = await server.last_to_lock(lock)
        if last and is_held and (listed := await server.listed(last)):
            return replace((await server.remote(last)).run.record, status=listed.status)
        return None

    async def drive(self, new: RunRecord) -> Run:
        async with self._server() as server:
            return await self._outcome_of(server, self._remotes[new.id])

    async def queue(self, saga: ReadySaga, new: RunRecord) -> tuple[Run, bool]:
        # Nobody would hear if its lock turned a detached run away, so it waits without limit.
        record, is_new = await self.add(saga, new, math.inf)
        if not is_new:
            await self.current(record)
        return self._remotes.pop(record.id).run, is_new

    async def current(self, record: RunRecord) -> Run:
        async with self._server() as server:
            remote = self._remotes.get(record.id) or await server.remote(record.id)
            self._remotes[record.id] = remote
            await remote.read()
            return remote.run

    async def deliver(self, run: Run, request: Request) -> Run:
        record, remote = run.record, self._remotes[run.record.id]
        if isinstance(request, Resolve) and not remote.is_resting:
            raise UnderWayError(record, UNDER_WAY)
        async with self._server() as server:
            if isinstance(request, Compensate) and not request.force:
                await _refuse_if_superseded(server, record, request)
            if accept_env := self.settings.accept_env:
                await remote.signal("accept_env")
            if isinstance(request, Resume) and not remote.is_resting:
                await remote.signal("nudge")
            else:
                await server.send(remote, request, self.settings.max_wait_s, accept_env)
            return await self._outcome_of(server, remote)

    async def post(self, run: Run, answer: Answer) -> Run:
        async with self._server() as server:
            await server.send(self._remotes[run.record.id], answer, self.settings.max_wait_s, False)
        return run

    async def _abandon_if_idle(self, remote: Remote, note: str) -> None:
        if remote.is_resting or remote.holdup:
            data = asdict(operations.sealed(remote.run, Abandon(self.settings.by, note)))
            with failures_of(self._address):
                if remote.is_resting:
                    await remote.signal("abandon", to_json(data))
                else:
                    await remote.handle.terminate(reason="{note} ({by})".format(**data))
                await self._until_rest(remote, lambda _: None)

    async def run_batch(
        self, rows: CheckedRows, concurrency: int, wait_lock_s: float, watcher: Watcher
    ) -> BatchResult:
        """No batch is stored: starting the same rows again resumes their runs, by their keys."""
        self._refuse_unless_all_fit(rows)
        remaining, counts = rows.runs(), Counter[str]()

        async def take_rows() -> None:
            for new in remaining:
                try:
                    run = await operations.start(self, rows.saga, new, wait_lock_s)
                except (BusyError, UsageError) as error:
                    counts["busy" if isinstance(error, BusyError) else "skipped"] += 1
                    watcher.on_skip(replace(new, id=f"of line {new.line}"), error)
                    continue
                self._remotes.pop(run.record.id, None)
                run.record = replace(run.record, line=new.line)
                counts[run.status] += 1
                watcher.on_rest(run)

        async with self._server(), watcher.showing(None, rows.count, OriginLimiters(0)):
            await together(take_rows() for _ in range(concurrency))
        return BatchResult(None, counts)

    async def queue_batch(self, rows: CheckedRows, concurrency: int) -> list[str]:
        self._refuse_unless_all_fit(rows)
        return [(await operations.queue(self, rows.saga, new)).record.id for new in rows.runs()]

    def _refuse_unless_all_fit(self, rows: CheckedRows) -> None:
        self._start_of(rows.saga, max(rows.runs(), key=lambda new: len(new.inputs)), 0.0)

    async def serve(self, concurrency: int, drain_s: float, watcher: Watcher) -> None:
        from sagactl.engine.hosted.temporal.worker import work

        self._stop_working = asyncio.Event()
        with failures_of(self._address):
            await work(self._address, self.settings, concurrency, drain_s, self._stop_working)

    async def _watch(self, remote: Remote, show: Show) -> AsyncIterator[bool]:
        say_why = partial(self._say_why, remote.id)
        while True:
            if events := await remote.read(say_why):
                show(events)
            if remote.holdup:
                say_why(remote.holdup)
            if remote.neglect:
                say_why(f"{remote.neglect}\nnext: sagactl worker{self.settings.option}")
            if remote.is_resting:
                return
            yield bool(events)

    async def _outcome_of(self, server: Server, remote: Remote) -> Run:
        """The run once it is at rest. It is an error if its lock turned it away."""
        run, option = remote.run, self.settings.option
        await self._show_until_rest(remote)
        if remote.is_locked_out:
            lock = run.record.lock or ""
            holder, _ = await server.last_to_lock(lock)
            error = BusyError(f"lock '{shown(lock)}' is held by run {holder}")
            error.add_note(f"next: sagactl history {holder}{option}")
            raise error
        return run


async def _refuse_if_superseded(server: Server, record: RunRecord, request: Compensate) -> None:
    """Undoing a finished run could remove what its rerun, or a later holder of its lock, made."""
    if record.status == RunStatus.COMPLETED and (rerun := await server.standing_rerun(record.id)):
        raise RerunStandsError(record, request, rerun.id)
    if record.status in FINISHED and record.lock:
        last, is_held = await server.last_to_lock(record.lock)
        if last != record.id and not is_held:
            why = f"a later run has held lock '{shown(record.lock)}' since"
            raise RefusedError(record, request, why)
