"""The commands that drive and show runs, when the runs are on Temporal."""

import asyncio
import math
import os
import signal
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn, TypeVar, cast

from sagactl.cli.options import who
from sagactl.cli.session import Session
from sagactl.core.calls import EFFECTS, Call
from sagactl.core.events import Event, EventType
from sagactl.core.notices import Compensate, Request, Resolve, Resume
from sagactl.core.repair_rules import objection_to
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.vault import shown
from sagactl.engine.local.operations import RefusedError, is_moot
from sagactl.engine.local.transfer import take_in
from sagactl.engine.run import Run, inherited_trace
from sagactl.engine.temporal import wire
from sagactl.engine.temporal.client import connect, failures_of
from sagactl.engine.temporal.limits import refuse_unless_it_fits
from sagactl.engine.temporal.remote import Remote
from sagactl.engine.temporal.server import Listed, Server
from sagactl.errors import BusyError, JournalError, UsageError
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, inputs_digest
from sagactl.journal.search import Filters
from sagactl.journal.writer import Writer
from sagactl.spec.definition import Definition

T = TypeVar("T")
# Each look is a call to the server, so they thin out while nothing happens.
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 1.0
# A filter that Temporal cannot apply is applied to so many of the latest runs.
_MOST_SEARCHED = 200
_READ_AT_ONCE = 16
_NO_FILTERS = Filters()


class _Speaker(NamedTuple):
    """As much of a call as a display needs."""

    step: str
    key: str


class TemporalRuns:
    def __init__(self, session: Session) -> None:
        self._session, self.location, self.progress = session, session.location, session.progress
        self._server: Server | None = None
        self._remotes: dict[str, Remote] = {}
        self._said: set[str] = set()
        self._keys: dict[str | None, str] = {}

    def _on_server(self, operation: Callable[[Server], Awaitable[T]]) -> T:
        address, signals = self.location.temporal or "", list[int]()

        async def main() -> T:
            task = cast("asyncio.Task[T]", asyncio.current_task())

            def stop(number: int) -> None:
                signals.append(number)
                task.cancel()

            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
            self._server = self._server or Server(await connect(address))
            return await operation(self._server)

        try:
            with failures_of(address), self._session.advice():
                return asyncio.run(main())
        except asyncio.CancelledError:
            self._session.exit(128 + signals[0])

    def _give_up(self, why: str) -> NoReturn:
        raise JournalError(why)

    def _busy(self, why: str, command: str) -> BusyError:
        error = BusyError(why)
        error.add_note(f"next: sagactl {command}{self.location.option}")
        return error

    async def _remote(self, server: Server, reference: str) -> Remote:
        run_id = reference if reference in self._remotes else await server.find(reference)
        if run_id not in self._remotes:
            self._remotes[run_id] = await server.remote(run_id)
        return self._remotes[run_id]

    async def _read(self, server: Server, reference: str) -> Remote:
        remote = await self._remote(server, reference)
        await remote.read(self._give_up)
        return remote

    def inspect(self, reference: str) -> Run:
        return self._on_server(lambda server: self._read(server, reference)).run

    def has_moved_on(self, run: Run) -> bool:
        listed = self._on_server(lambda server: server.listed(run.record.id))
        if listed is None or listed.status is RunStatus.ABANDONED:
            return True
        return listed.rests_at not in (0, run.state.seq)

    def start(
        self, definition: Definition, record: RunRecord, wait_lock_s: float, detach: bool
    ) -> Run | str:
        """The run once it is at rest; or, to `detach`, its id at once."""
        start = wire.Start(
            record,
            definition.to_json(),
            self._session.max_wait_s,
            # Nobody would hear that it had been turned away.
            math.inf if detach else wait_lock_s,
            inherited_trace()[1],
        )
        refuse_unless_it_fits(definition, start)

        async def operation(server: Server) -> Run | str:
            await server.refuse_without_key(definition)
            if record.lock is not None and record.key is None and not detach:
                holder, is_held = await server.last_to_lock(record.lock)
                if holder and is_held and _stands_for(await server.listed(holder), record):
                    self.progress.note(f"run {holder} holds the lock for this same job")
                    return (await self._read(server, holder)).run
            remote, is_new = await server.start(start)
            self._remotes[remote.id] = remote
            if not is_new:
                self.progress.note(f"key '{shown(record.key)}' belongs to run {remote.id}")
            if detach:
                listed = None if is_new else await server.listed(remote.id)
                # Nobody should be left to wait for a run that has got as far as it will.
                if listed and listed.status in (*FINISHED, RunStatus.STUCK, RunStatus.PAUSED):
                    return (await self._read(server, remote.id)).run
                return remote.id
            if is_new:
                return await self._follow(server, remote)
            await remote.read(self._give_up)
            return await self._ask(server, remote, Resume(who()))

        return self._on_server(operation)

    def ask(self, record: RunRecord, request: Request) -> Run:
        async def operation(server: Server) -> Run:
            return await self._ask(server, await self._read(server, record.id), request)

        return self._on_server(operation)

    async def _ask(self, server: Server, remote: Remote, request: Request) -> Run:
        run, known = remote.run, len(remote.events)
        record = run.record._replace(status=run.state.status)
        if is_moot(run, request):
            return run
        if objection := objection_to(run.state, request):
            raise RefusedError(record, request, objection, run.state)
        if isinstance(request, Resolve) and not remote.is_resting:
            raise self._under_way(remote)
        is_retaking = (
            isinstance(request, Compensate) and not request.force and record.status in FINISHED
        )
        if is_retaking and record.lock:
            last, is_held = await server.last_to_lock(record.lock)
            if last != remote.id and not is_held:
                why = f"a later run has held lock '{shown(record.lock)}' since"
                raise RefusedError(record, request, why)
        if accept_env := self._session.accept_env:
            await server.accept_env(remote)
        if isinstance(request, Resume) and not remote.is_resting:
            await server.nudge(remote)
        else:
            await server.send(remote, request, self._session.max_wait_s, accept_env)
        await self._follow(server, remote)
        for event in () if is_moot(run, request) else remote.events[known:]:
            if (
                event.type is EventType.REQUEST_REFUSED
                and event.data["request"]["by"] == request.by
            ):
                raise RefusedError(record, request, event.data["error"])
        return run

    def _under_way(self, remote: Remote) -> BusyError:
        why = f"run {remote.id} is under way; wait until it is at rest"
        return self._busy(why, f"history {remote.id} --follow")

    def abandon(self, reference: str, by: str, note: str) -> Run:
        async def operation(server: Server) -> Run:
            remote = await self._read(server, reference)
            state = remote.run.state
            if state.status in FINISHED:
                raise UsageError(f"run {remote.id} is already {state.status}")
            if remote.is_resting or remote.holdup:
                await server.abandon(remote, by, note)
                await self._until_rest(remote, lambda _: None)
            if state.abandonment is None:
                raise self._under_way(remote)
            return remote.run

        return self._on_server(operation)

    def watch(self, reference: str, show: Callable[[list[Event]], None]) -> Run:
        async def operation(server: Server) -> Run:
            remote = await self._remote(server, reference)
            await self._until_rest(remote, show)
            return remote.run

        return self._on_server(operation)

    async def _until_rest(self, remote: Remote, show: Callable[[list[Event]], None]) -> None:
        def say_why(why: str) -> None:
            if why not in self._said:
                self._said.add(why)
                self.progress.warn(f"run {remote.id} waits: {why}")

        pause_s = _SHORTEST_PAUSE_S
        while True:
            if events := await remote.read(say_why):
                show(events)
            if remote.holdup:
                say_why(remote.holdup)
            if remote.neglect:
                say_why(f"{remote.neglect}\nnext: sagactl worker{self.location.option}")
            if remote.is_resting:
                return
            pause_s = _SHORTEST_PAUSE_S if events else min(pause_s * 1.2, _LONGEST_PAUSE_S)
            await asyncio.sleep(pause_s)

    async def _follow(self, server: Server, remote: Remote) -> Run:
        """Shows the run until it is at rest. Stopping this stops only the showing."""
        run, is_on_show = remote.run, False

        def show(events: list[Event]) -> None:
            nonlocal is_on_show
            if not is_on_show:
                is_on_show = True
                self.progress.began(run)
            self._show(run, events)

        try:
            try:
                await self._until_rest(remote, show)
            finally:
                if is_on_show:
                    self.progress.rested(run)
        except asyncio.CancelledError:
            target = remote.id + self.location.option
            self.progress.warn(
                f"run {remote.id} goes on without this command\n"
                f"next: sagactl history {target} --follow\n  or: sagactl compensate {target}"
            )
            raise
        if remote.is_locked_out:
            lock = run.record.lock or ""
            holder, _ = await server.last_to_lock(lock)
            raise self._busy(f"lock '{shown(lock)}' is held by run {holder}", f"history {holder}")
        return run

    def _show(self, run: Run, events: list[Event]) -> None:
        """A command's output comes with its outcome: as it is written, only the worker has it."""
        shown_to = 0
        for number, event in enumerate(events):
            if event.type is EventType.ATTEMPT_STARTED:
                self._keys[event.step] = event.data["key"]
            has_output = event.type in EFFECTS and not event.data.get("sensitive")
            result = event.data.get("result", {}) if has_output else {}
            for stream in ("stdout", "stderr") if self.progress.wants_output else ():
                if result.get(stream):
                    self.progress.committed(run, events[shown_to:number])
                    shown_to = number
                    speaker = cast(Call, _Speaker(event.step or "", self._keys.get(event.step, "")))
                    self.progress.printed(run, speaker, stream, shown(result[stream]).split("\n"))
        self.progress.committed(run, events[shown_to:])

    @contextmanager
    def mirror(
        self, reference: str | None, filters: Filters = _NO_FILTERS, limit: int = 0
    ) -> Iterator[Reader]:
        """The runs copied into a journal that lasts for one command, so that every view works."""

        async def fetch(server: Server) -> tuple[list[Remote], str]:
            if reference is not None:
                return [await self._read(server, reference)], server.place
            return await self._search(server, filters, limit), server.place

        remotes, place = self._on_server(fetch)
        with (
            tempfile.TemporaryDirectory() as folder,
            Writer(os.path.join(folder, "mirror")) as copy,
        ):
            with copy.store.transaction():
                for remote in remotes:
                    record = remote.run.record
                    # Locks are Temporal's business, and must not clash in here.
                    remote.run.record = record._replace(lock=None, epoch=0)
                    take_in(copy, remote.run, remote.events, None)
                    copy.store.execute(
                        "UPDATE runs SET owner = ?, lock = ?, epoch = ? WHERE id = ?",
                        [copy.owner, record.lock, record.epoch, record.id],
                    )
            copy.path = place
            yield copy

    async def _search(self, server: Server, filters: Filters, limit: int) -> list[Remote]:
        """Oldest first: the runs that may pass the filters."""

        def is_wanted(run: Listed) -> bool:
            is_recent = run.created_at >= (filters.since or 0)
            is_in_state = not filters.statuses or run.status in filters.statuses
            return is_recent and is_in_state and filters.saga in (None, run.saga)

        is_exact = not limit or (not filters.inputs and filters.text is None)
        most = limit if is_exact else max(limit, _MOST_SEARCHED)
        ids = [run.id for run in reversed(await server.newest(most, is_wanted))]
        if not is_exact and len(ids) == most:
            self.progress.warn(f"only the newest {most} runs are searched; --limit 0 searches all")
        turns = asyncio.Semaphore(_READ_AT_ONCE)

        async def read(run_id: str) -> Remote:
            async with turns:
                remote = await server.remote(run_id)
                await remote.read(self._give_up)
                return remote

        return await asyncio.gather(*map(read, ids))


def _stands_for(holder: Listed | None, new: RunRecord) -> bool:
    same_job = (RunStatus.WAITING, new.saga, inputs_digest(new))
    return holder is not None and (holder.status, holder.saga, holder.inputs) == same_job
