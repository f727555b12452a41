"""A worker: it keeps looking for due runs, and feeds them to one scheduler until it is stopped."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import cache

from sagactl.core.notices import Resume
from sagactl.engine.local.runner import Runner
from sagactl.engine.local.scheduler import Scheduler
from sagactl.engine.operations import is_due
from sagactl.engine.run import Run
from sagactl.errors import BusyError, SagactlError
from sagactl.journal.records import RunRecord
from sagactl.journal.writer import LockHeldError

_LOOK_EVERY_S = 0.25
# How long a run that cannot be carried on here is left to other workers.
_LEAVE_ALONE_S = 60.0
_HOUR_S = 3600.0
# A further task of a worker, such as a listener, which may feed runs to its scheduler.
Beside = Callable[[Runner, Scheduler], Coroutine[None, None, None]]


class Worker:
    def __init__(
        self,
        runner: Runner,
        request: Resume,
        concurrency: int,
        on_rest: Callable[[Run], None],
        on_skip: Callable[[RunRecord, SagactlError], None],
    ) -> None:
        self._runner, self._on_rest, self._on_skip = runner, on_rest, on_skip
        runner.environments.is_shared = True
        # For each run that was skipped: why, and until when.
        self._skipped: dict[int, tuple[str, float]] = {}
        self._holder_of = cache(self._find_holder)
        hooks = self._is_wanted, self._rested, self._skip
        self._scheduler = Scheduler(runner, request, concurrency, *hooks, is_sweep=True)

    async def serve(self, beside: Beside | None) -> None:
        """Returns once it has drained. A failure of any part ends them all."""
        chores = [self._scheduler.run(until_stopped=True), self._keep_looking()]
        if beside is not None:
            chores.append(beside(self._runner, self._scheduler))
        tasks = list(map(asyncio.create_task, chores))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            await tasks[0]
        finally:
            # The broker's client may swallow a cancellation, so its callers are told this way too.
            self._runner.is_stopping = True
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _keep_looking(self) -> None:
        journal = self._runner.journal
        while True:
            started_at = time.monotonic()
            self._runner.runs.forget_secrets()
            self._runner.environments.forget()
            self._holder_of.cache_clear()
            self._skipped = {n: s for n, s in self._skipped.items() if s[1] > started_at - _HOUR_S}
            self._scheduler.release_unstarted()
            self._scheduler.feed(filter(self._is_wanted, journal.due(time.time())))
            # However much there is to look through, looking takes a tenth of the time at most.
            await asyncio.sleep(max(_LOOK_EVERY_S, 10 * (time.monotonic() - started_at)))

    def _is_wanted(self, record: RunRecord) -> bool:
        is_left_alone = time.monotonic() < self._skipped.get(record.number, ("", 0.0))[1]
        if is_left_alone:
            return False
        # The lock is read here, since finding out by a claim would cost commits at every look.
        conflict = self._holder_of(record.lock) if record.lock else None
        if conflict and conflict.holder.number != record.number:
            self._skip(record, conflict)
            return False
        return is_due(record) or self._runner.journal.has_message(record)

    def _find_holder(self, lock: str) -> LockHeldError | None:
        """A holder in this process does not count: the scheduler passes its lock on."""
        journal = self._runner.journal
        last = journal.last_to_lock(lock)
        if last is None or last.owner == journal.owner or not journal.holds_lock(last):
            return None
        return LockHeldError(last, journal.status(last))

    def _rested(self, run: Run) -> None:
        self._skipped.pop(run.record.number, None)
        self._on_rest(run)

    def _skip(self, record: RunRecord, error: SagactlError) -> None:
        """Leaves the run alone for a while, and reports each reason once."""
        reason = "its lock" if isinstance(error, LockHeldError) else str(error)
        if self._skipped.get(record.number, ("", 0.0))[0] != reason:
            self._on_skip(record, error)
        pause_s = _LOOK_EVERY_S if isinstance(error, BusyError) else _LEAVE_ALONE_S
        self._skipped[record.number] = reason, time.monotonic() + pause_s
