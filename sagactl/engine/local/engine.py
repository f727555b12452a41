"""The engine that keeps runs in a journal, and drives them in this process.

What only driving needs is imported on first use, so that reading starts fast, and so that a
supervisor for commands can get ready meanwhile.
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sagactl.core.events import Event
from sagactl.core.notices import Answer, Compensate, Request, Resolve, Resume
from sagactl.core.transitions import RunStatus
from sagactl.engine.errors import (
    OtherEnvironmentError,
    RefusedError,
    RerunStandsError,
    UnderWayError,
)
from sagactl.engine.local.source import JournalSource
from sagactl.engine.operations import LOOK_EVERY_S, ask, sealed
from sagactl.engine.protocol import (
    NO_FILTERS,
    BatchResult,
    Engine,
    OnSignal,
    RunSource,
    Settings,
    Watcher,
)
from sagactl.engine.run import ReadySaga, Run
from sagactl.engine.waiting import sleep
from sagactl.journal.environments import create_stamped
from sagactl.journal.reader import Reader
from sagactl.journal.records import BatchRecord, RunRecord
from sagactl.journal.search.filters import Filters
from sagactl.journal.writer import RunBusyError, Writer
from sagactl.spec.definition import Definition, absolute, digest_of, fingerprint, read_source
from sagactl.upgrades.definitions import read_definition

if TYPE_CHECKING:
    from sagactl.engine.batch import CheckedRows
    from sagactl.engine.local.batch_processes import BatchProcesses, Share
    from sagactl.engine.local.queues import BatchDriver
    from sagactl.engine.local.runner import Runner
    from sagactl.engine.local.worker import Beside

_FOLLOW_EVERY_S = 0.1
# How long to wait for a live run's process to act on a request.
_PATIENCE_S = 10.0
_MOST_LOADED = 16


class LocalEngine(Engine):
    # These two are there inside `async with`.
    journal: Writer
    runner: "Runner"

    def __init__(self, address: str, settings: Settings) -> None:
        self._address, self.settings, self.lacks = address, settings, {}
        # The definition that was loaded last, and its number, if the journal had it.
        self._loaded: tuple[Definition, int] | None = None
        self._is_open = False
        # A program starts the same few sagas again and again, and need compile each only once.
        self._read_definition = lru_cache(_MOST_LOADED)(read_definition)
        # Set by the command, if it has forked other processes for a batch.
        self.batch_processes: BatchProcesses | None = None

    async def __aenter__(self) -> Self:
        from sagactl.engine.local.runner import Runner

        given = self.settings
        self.journal = Writer(self._address)
        try:
            runner = Runner(
                self.journal, given.observer, given.max_wait_s, given.accept_env, given.broker
            )
            self.runner = await runner.__aenter__()
        except BaseException:
            self.journal.close()
            raise
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        with self.journal:
            await self.runner.__aexit__()

    def stop(self, signal: int) -> OnSignal:
        self.runner.stop(signal)
        for child in self.batch_processes.children if self.batch_processes else ():
            child.signal(signal)
        return OnSignal.WAIT

    @property
    def stopped_by(self) -> int | None:
        return self.runner.interrupt.signal if self.runner.interrupt else None

    async def read(
        self, references: Sequence[str] = (), filters: Filters = NO_FILTERS, limit: int = 0
    ) -> RunSource:
        return self.read_now(references, filters, limit)

    def read_now(self, references: Sequence[str], filters: Filters, limit: int) -> RunSource:
        """Opens the journal only to read, so that a mistyped path creates none."""
        return JournalSource(Reader.open(self._address))

    def _reader(self) -> AbstractContextManager[Reader]:
        return nullcontext(self.journal) if self._is_open else Reader.open(self._address)

    async def id_with_key(self, saga: str, key: str) -> str | None:
        with self._reader() as reader:
            found = reader.with_key(key, saga) or reader.used_key(key, saga)
        return (found.id or None) if found else None

    async def follow(self, record: RunRecord, show: Callable[[list[Event]], None]) -> Run:
        seq = 0
        with self._reader() as reader:
            while True:
                # Asked first, since a worker claims the run before it takes the message.
                has_message = reader.has_message(record)
                record = reader.run(record.number)
                goes_on = record.status == RunStatus.QUEUED or reader.is_driven(record)
                goes_on |= has_message and record.status == RunStatus.WAITING
                if events := reader.events(record, after=seq):
                    seq = events[-1].seq
                    show(events)
                if not goes_on or (self._is_open and self.stopped_by):
                    return JournalSource(reader).inspect(reader.run(record.number))
                await sleep(_FOLLOW_EVERY_S)

    async def has_moved_on(self, run: Run) -> bool:
        with self._reader() as reader:
            has_events = bool(reader.events(run.record, after=run.state.seq))
            return has_events and not reader.is_driven(reader.run(run.record.number))

    def load(self, file: str) -> Definition:
        """A file that the journal holds unchanged needs no second check."""
        with self._reader() as reader:
            source = read_source(file)
            known = reader.definitions_like(fingerprint(absolute(file), digest_of(source)))
        for number, body in known:
            definition = self._read_definition(body)
            if not definition.changed_files(but=definition.file):
                self._loaded = definition, number
                return definition
        from sagactl.spec.loader import load_saga

        return load_saga(file, source)[0]

    def prepare(self, definition: Definition, detach: bool) -> ReadySaga:
        if not detach and definition.commands:
            from sagactl.actions.command import launcher

            launcher.prepare()
        return ReadySaga(definition, is_for_elsewhere=detach, broker=self.settings.broker)

    def _store(self, definition: Definition) -> int:
        if self._loaded is None or self._loaded[0] is not definition:
            # A saga with steps left out must not be taken for its file by the next `load`.
            name = definition.fingerprint + ("-part" if "choice" in definition.root else "")
            number = self.journal.store_definition(name, definition.to_json())
            self._loaded = definition, number
        return self._loaded[1]

    def _store_to_drive(self, saga: ReadySaga) -> int:
        number = self._store(saga.definition)
        self.runner.runs.remember(number, saga.definition, saga.secrets)
        return number

    def _store_for_worker(self, saga: ReadySaga) -> int:
        """Whoever types `PGPORT=5433 sagactl run --detach` may expect the run to have it."""
        from sagactl.secrets.environment.kept import needs_of, targets_in

        needs = needs_of(saga.definition)
        if needs and (names := targets_in(os.environ, needs)):
            self.settings.observer.note(
                f"commands get the worker's environment, without this one's {', '.join(names)}"
            )
        return self._store(saga.definition)

    async def add(
        self, saga: ReadySaga, new: RunRecord, wait_lock_s: float
    ) -> tuple[RunRecord, bool]:
        new = replace(new, definition=self._store_to_drive(saga), created_at=time.time())
        record = create_stamped(self.journal, new, self.runner.environments.stamp_for(new))
        return record, record.id == new.id

    async def drive(self, new: RunRecord) -> Run:
        return await self.runner.drive_claimed(new, [Resume(self.settings.by)])

    async def queue(self, saga: ReadySaga, new: RunRecord) -> tuple[Run, bool]:
        new = replace(new, definition=self._store_for_worker(saga))
        record = self.journal.create(new, queue=True)
        return self.runner.runs.inspect(record), record.id == new.id

    async def current(self, record: RunRecord) -> Run:
        return self.runner.runs.to_inspect(self.journal.run(record.number))

    def is_driven(self, record: RunRecord) -> bool:
        return self.journal.is_driven(record)

    async def deliver(self, run: Run, request: Request) -> Run | None:
        """Claims the run and drives it, or passes the request on to the process that has it."""
        record = run.record
        if isinstance(request, Answer):
            self._refuse_second_answer(record, request)
        if not self.journal.is_driven(record):
            claimed = self._claim(run, request)
            return None if claimed is None else await self.runner.resume_claimed(claimed, request)
        if isinstance(request, Resume | Resolve) or self.settings.accept_env:
            raise RunBusyError(record)
        if (message := self.journal.post(record, sealed(run, request))) is None:
            return None
        if await self._wait_until_taken(
            record, message, until_rest=isinstance(request, Compensate)
        ):
            return await self.current(record)
        # Its process died first. The message is still there for whoever drives the run next.
        # A request to compensate is made again, as a resume would leave a completed run alone.
        return await ask(self, record, Resume(request.by)) if isinstance(request, Answer) else None

    async def post(self, run: Run, answer: Answer) -> Run:
        self._refuse_second_answer(run.record, answer)
        self.journal.leave_message(run.record, sealed(run, answer))
        return run

    def _refuse_second_answer(self, record: RunRecord, answer: Answer) -> None:
        for earlier in self.journal.answers_for(record):
            if earlier.step == answer.step:
                error = RefusedError(record, answer, f"{earlier.by} has already answered")
                error.ways_out = [f"resume {record.id}"]
                raise error

    def _claim(self, run: Run, request: Request) -> RunRecord | None:
        """The claimed run, or None if another process has had it since it was read."""
        record = run.record
        self.runner.runs.secrets(record)
        try:
            self.runner.environments.check(record)
        except OtherEnvironmentError as error:
            error.is_resume = isinstance(request, Resume) and not request.retry
            raise
        if isinstance(request, Resolve):
            self._refuse_to_overrule_orphan(run, request)
        try:
            claimed = self.journal.claim(record, isinstance(request, Compensate) and request.force)
        except RunBusyError:
            return None
        # Looked for after the claim, since no rerun can start from then on.
        rerun = self._rerun_at_risk(claimed, request)
        is_same = (claimed.epoch - 1, claimed.updated_at) == (record.epoch, record.updated_at)
        if is_same and not rerun:
            return claimed
        self.journal.release(claimed)
        if rerun:
            raise RerunStandsError(record, request, rerun)
        return None

    def _rerun_at_risk(self, record: RunRecord, request: Request) -> str | None:
        is_undoing = isinstance(request, Compensate) and not request.force
        if is_undoing and record.status == RunStatus.COMPLETED:
            from sagactl.journal.reruns import standing_rerun

            return standing_rerun(self.journal, record)
        return None

    def _refuse_to_overrule_orphan(self, run: Run, request: Resolve) -> None:
        """A command that outlived its runner knows better than a person what it has done."""
        orphan = self.runner.orphan_of(run, request.step)
        if orphan and ((is_running := orphan.is_running()) or orphan.status().exit_code == 0):
            fate = "is still running" if is_running else "has since succeeded"
            error = RefusedError(run.record, request, f"the command of {request.step} {fate}")
            error.ways_out = [f"resume {run.record.id}"]
            raise error

    async def _wait_until_taken(self, record: RunRecord, message: int, until_rest: bool) -> bool:
        """Whether the run's process took the message. False if it died first."""
        journal = self.journal
        self.settings.observer.note(f"run {record.id} is live; its process has been told")
        give_up_at = time.monotonic() + _PATIENCE_S
        while True:
            record = journal.run(record.number)
            is_taken = all(waiting.number != message for waiting in journal.inbox())
            if not journal.is_driven(record):
                return is_taken and journal.status(record) is not RunStatus.INTERRUPTED
            if is_taken and not until_rest:
                return True
            if time.monotonic() >= give_up_at or self.stopped_by:
                raise UnderWayError(
                    record,
                    "is still held by its process, which has the request and acts on it as soon "
                    "as the calls in flight have ended",
                )
            await sleep(LOOK_EVERY_S)

    async def abandon(self, record: RunRecord, note: str) -> None:
        from sagactl.engine.local.repairs import abandon

        abandon(self.journal, record, self.settings.by, note)
        self.journal.workspace.forget([record.id])

    async def amend(self, record: RunRecord, corrected: Definition, note: str) -> list[str]:
        from sagactl.engine.local.repairs import amend

        return amend(self.journal, record, corrected, self.settings.by, note)

    async def run_batch(
        self, rows: "CheckedRows", concurrency: int, wait_lock_s: float, watcher: Watcher
    ) -> BatchResult:
        driver = self._batch_driver(Resume(self.settings.by), watcher, wait_lock_s)
        return await driver.start(rows, self._store_to_drive(rows.saga), concurrency)

    async def run_share(self, share: "Share", watcher: Watcher) -> None:
        await self._batch_driver(share.request, watcher, share.wait_lock_s).drive_share(share)

    def _batch_driver(self, request: Resume, watcher: Watcher, wait_lock_s: float) -> "BatchDriver":
        from sagactl.engine.local.queues import BatchDriver

        return BatchDriver(self.runner, request, watcher, wait_lock_s, self.batch_processes)

    async def queue_batch(self, rows: "CheckedRows", concurrency: int) -> list[str]:
        from sagactl.journal.batches import enqueue

        new, number = rows.batch(concurrency), self._store_for_worker(rows.saga)
        return [enqueue(self.journal, new, lambda: rows.runs(number), owner=None)[0].id]

    async def resume_batch(self, batch: BatchRecord, retry: bool, watcher: Watcher) -> BatchResult:
        return await self._batch_driver(Resume(self.settings.by, retry), watcher, 0.0).resume(batch)

    def has_due_runs(self) -> bool:
        with Reader.open(self._address) as reader:
            return next(reader.due(time.time()), None) is not None

    async def sweep(self, concurrency: int, watcher: Watcher) -> None:
        from sagactl.engine.local.queues import sweep

        await sweep(self.runner, Resume(self.settings.by), concurrency, watcher)

    async def serve(
        self, concurrency: int, drain_s: float, watcher: Watcher, beside: "Beside | None" = None
    ) -> None:
        from sagactl.engine.local.worker import Worker

        self.runner.drain_s = drain_s
        resume = Resume(self.settings.by)
        worker = Worker(self.runner, resume, concurrency, watcher.on_rest, watcher.on_skip)
        self.settings.observer.note(f"working on {self.journal.path}, {concurrency} runs at a time")
        await worker.serve(beside)
        watcher.on_stop()
