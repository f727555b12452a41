"""The commands that drive and show runs, when the runs are on Temporal."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn, TypeVar, cast

from sagactl.cli.session import Session
from sagactl.core.calls import EFFECTS, Call
from sagactl.core.events import Event, EventType
from sagactl.core.news import Compensate, Request, Resolve, Resume
from sagactl.core.repair_rules import objection_to
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.vault import shown
from sagactl.errors import BusyError, JournalError, UsageError
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, inputs_digest, to_json
from sagactl.journal.search import Filters
from sagactl.journal.writer import Writer
from sagactl.runtime.operations import RefusedError, is_moot
from sagactl.runtime.run import Run, inherited_trace
from sagactl.runtime.transfer import take_in
from sagactl.spec.definition import Definition
from sagactl.temporal import wire
from sagactl.temporal.client import (
    Listed,
    Remote,
    Server,
    connect,
    failures_of,
    refuse_unless_it_fits,
    task_queue,
)

T = TypeVar("T")
_LOOK_EVERY_S = 0.1
# A filter that Temporal cannot apply is applied to so many of the latest runs.
_MOST_SEARCHED = 200
_NO_FILTERS = Filters()


class _Speaker(NamedTuple):
    """As much of a call as a display needs."""

    step: str
    key: str


class TemporalRuns:
    def __init__(self, session: Session) -> None:
        self._session, self.location, self.progress = session, session.location, session.progress

    def _on_server(self, operation: Callable[[Server], Awaitable[T]]) -> T:
        address = self.location.temporal or ""

        async def main() -> T:
            return await operation(Server(await connect(address)))

        with failures_of(address), self._session.advice():
            return asyncio.run(main())

    def _no_worker(self) -> NoReturn:
        raise JournalError(
            f"no worker answers on task queue {task_queue()}; start one with "
            f"`sagactl worker{self.location.option}`"
        )

    async def _read(self, server: Server, reference: str) -> Remote:
        remote = await server.find(reference)
        await remote.read(self._no_worker)
        return remote

    def inspect(self, reference: str) -> Run:
        return self._on_server(lambda server: self._read(server, reference)).run

    def start(
        self, definition: Definition, record: RunRecord, wait_lock_s: float, detach: bool
    ) -> Run | str:
        """The run once it is at rest; or, to `detach`, its id at once."""
        refuse_unless_it_fits(definition, record)
        start = wire.Start(
            record,
            definition.to_json(),
            self._session.max_wait_s,
            wait_lock_s,
            inherited_trace()[1],
        )

        async def operation(server: Server) -> Run | str:
            if record.lock is not None and record.key is None and not detach:
                holder, is_held = await server.last_to_lock(record.lock)
                if holder and is_held and _stands_for(await server.listed(holder), record):
                    self.progress.note(f"run {holder} holds the lock for this same job")
                    return (await self._read(server, holder)).run
            remote, is_new = await server.start(start)
            if detach:
                return remote.id
            if is_new:
                return await self._follow(server, remote)
            self.progress.note(f"key '{record.key}' belongs to run {remote.id}")
            await remote.read(self._no_worker)
            return await self._ask(server, remote, Resume())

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
            raise RefusedError(record, request, objection)
        if isinstance(request, Resolve) and not remote.is_resting:
            raise BusyError(f"run {remote.id} is under way; wait until it is at rest")
        is_retaking = (
            isinstance(request, Compensate) and not request.force and record.status in FINISHED
        )
        if is_retaking and record.lock:
            last, is_held = await server.last_to_lock(record.lock)
            if last != remote.id and not is_held:
                raise RefusedError(
                    record, request, f"a later run has held lock '{record.lock}' since"
                )
        if remote.is_resting or not isinstance(request, Resume):
            await server.send(remote, request)
        await self._follow(server, remote)
        for event in remote.events[known:]:
            if event.type is EventType.REQUEST_REFUSED and not is_moot(run, request):
                raise RefusedError(record, request, event.data["error"])
        return run

    def abandon(self, reference: str, by: str, note: str) -> Run:
        async def operation(server: Server) -> Run:
            remote = await self._read(server, reference)
            if remote.run.state.status in FINISHED:
                raise UsageError(f"run {remote.id} is already {remote.run.state.status}")
            if not remote.is_resting:
                raise BusyError(f"run {remote.id} is under way; wait until it is at rest")
            await remote.handle.signal("abandon", to_json({"by": by, "note": note}))
            return await self._follow(server, remote)

        return self._on_server(operation)

    def watch(self, reference: str) -> Run:
        async def operation(server: Server) -> Run:
            return await self._follow(server, await server.find(reference))

        return self._on_server(operation)

    async def _follow(self, server: Server, remote: Remote) -> Run:
        """Shows the run until it is at rest. Stopping this stops only the showing."""
        said: list[bool] = []

        def on_silence() -> None:
            if not said:
                self.progress.note(
                    f"run {remote.id} waits for a worker on task queue {task_queue()}"
                )
                said.append(True)

        keys: dict[str | None, str] = {}
        try:
            events = await remote.read(on_silence)
            self.progress.began(remote.run)
            try:
                while True:
                    self._show(remote.run, events, keys)
                    if remote.is_resting:
                        break
                    await asyncio.sleep(_LOOK_EVERY_S)
                    events = await remote.read(on_silence)
            finally:
                self.progress.rested(remote.run)
        except asyncio.CancelledError:
            option = self.location.option
            self.progress.warn(
                f"run {remote.id} goes on; to undo it: sagactl compensate {remote.id}{option}"
            )
            raise
        if remote.is_locked_out:
            lock = remote.run.record.lock or ""
            raise BusyError(f"lock '{lock}' is held by run {(await server.last_to_lock(lock))[0]}")
        return remote.run

    def _show(self, run: Run, events: list[Event], keys: dict[str | None, str]) -> None:
        """A command's output comes with its outcome: as it is written, only the worker has it."""
        shown_to = 0
        for number, event in enumerate(events):
            keys[event.step] = event.data.get("key", keys.get(event.step, ""))
            result = event.data.get("result", {}) if event.type in EFFECTS else {}
            for stream in ("stdout", "stderr"):
                if (
                    result.get(stream)
                    and self.progress.wants_output
                    and not event.data.get("sensitive")
                ):
                    self.progress.committed(run, events[shown_to:number])
                    shown_to = number
                    speaker = cast(Call, _Speaker(event.step or "", keys[event.step]))
                    self.progress.printed(run, speaker, stream, shown(result[stream]).split("\n"))
        self.progress.committed(run, events[shown_to:])

    @contextmanager
    def mirror(
        self, reference: str | None, filters: Filters = _NO_FILTERS, limit: int = 0
    ) -> Iterator[Reader]:
        """The runs copied into a journal that lasts for one command, so that every view works."""

        async def fetch(server: Server) -> list[Remote]:
            if reference is not None:
                return [await self._read(server, reference)]
            is_exact = filters._replace(statuses=frozenset(), saga=None) == _NO_FILTERS
            most = limit if is_exact and limit else max(limit, _MOST_SEARCHED)
            listed = []
            async for run in server.runs():
                if run.status in (filters.statuses or {run.status}) and filters.saga in (
                    None,
                    run.saga,
                ):
                    listed.append(run)
                if len(listed) >= max(most, _MOST_SEARCHED):
                    break
            newest = sorted(listed, key=lambda run: run.created_at)[-most:]
            remotes = [Remote(server.client, run.id) for run in newest]
            for start in range(0, len(remotes), 16):
                await asyncio.gather(
                    *(r.read(self._no_worker) for r in remotes[start : start + 16])
                )
            return remotes

        remotes = self._on_server(fetch)
        with (
            tempfile.TemporaryDirectory() as folder,
            Writer(os.path.join(folder, "mirror")) as copy,
        ):
            with copy.store.transaction():
                for remote in remotes:
                    # Keys and locks are Temporal's business, and must not clash in here.
                    remote.run.record = remote.run.record._replace(lock=None)
                    take_in(copy, remote.run, remote.events, None)
                copy.store.execute("UPDATE runs SET owner = ?", [copy.owner])
            copy.path = f"Temporal at {self.location.temporal}"
            yield copy


def _stands_for(holder: Listed, new: RunRecord) -> bool:
    return (holder.status, holder.saga, holder.inputs) == (
        RunStatus.WAITING,
        new.saga,
        inputs_digest(new),
    )
