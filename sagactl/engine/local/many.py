"""Gives a scheduler the runs of a batch, or of a sweep."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from sagactl.core.notices import Resume
from sagactl.core.transitions import RunStatus
from sagactl.engine.batch import CheckedRows
from sagactl.engine.local.runner import Runner
from sagactl.engine.local.scheduler import Scheduler
from sagactl.engine.protocol import BatchResult, Watcher
from sagactl.engine.requests import is_due
from sagactl.errors import SagactlError
from sagactl.journal import batches
from sagactl.journal.records import BatchRecord, RunRecord


async def sweep(runner: Runner, request: Resume, concurrency: int, watcher: Watcher) -> None:
    with_mail = {message.run for message in runner.journal.inbox()}

    def is_wanted(record: RunRecord) -> bool:
        return is_due(record) or record.number in with_mail

    hooks = is_wanted, watcher.on_rest, watcher.on_skip
    scheduler = Scheduler(runner, request, concurrency, *hooks, is_sweep=True)
    scheduler.add(runner.journal.due(time.time()))
    async with watcher.showing(None, scheduler.count, runner.limiters):
        await scheduler.run()


def _can_resume(record: RunRecord) -> bool:
    return is_due(record) or record.status in (RunStatus.STUCK, RunStatus.PAUSED)


class BatchDriver:
    def __init__(
        self, runner: Runner, request: Resume, watcher: Watcher, wait_lock_s: float
    ) -> None:
        self._runner, self._journal = runner, runner.journal
        self._request, self._watcher, self._wait_lock_s = request, watcher, wait_lock_s

    async def start(self, rows: CheckedRows, definition: int, concurrency: int) -> BatchResult:
        journal, new, runs = self._journal, rows.batch(concurrency), partial(rows.runs, definition)
        stamp = self._runner.environments.stamp_for(next(runs()))
        batch, known, pruned = batches.enqueue(journal, new, runs, journal.owner, stamp)
        self._watcher.on_queued(batch, rows.count, len(known) + pruned.total())
        return await self.drive(batch, known, pruned)

    async def drive(
        self, batch: BatchRecord, known: list[int], pruned: Counter[str]
    ) -> BatchResult:
        """`known` and `pruned` are the earlier runs that some rows' keys stand for."""
        runner, journal, watcher = self._runner, self._journal, self._watcher
        hooks = _can_resume, watcher.on_rest, self._skip
        scheduler = Scheduler(runner, self._request, batch.concurrency, *hooks, self._wait_lock_s)
        scheduler.add(self._to_drive(batch, known))
        async with watcher.showing(batch, scheduler.count, runner.limiters):
            await scheduler.run()
        if runner.interrupt is not None and runner.interrupt.pause:
            batches.set_paused(journal, batch.number, True)

        counts, abandoned = batches.count_by_status(journal, batch) + pruned, []
        for record in map(journal.run, known):
            counts[record.status] += 1
            if record.status == RunStatus.ABANDONED:
                abandoned.append(record.id)
        return BatchResult(batch, counts, abandoned)

    def _to_drive(self, batch: BatchRecord, known: list[int]) -> Iterator[RunRecord]:
        for record in chain(self._journal.of_batch(batch.number), map(self._journal.run, known)):
            if _can_resume(record):
                yield record
            else:
                self._watcher.on_left_alone(self._runner.runs, record)

    def _skip(self, record: RunRecord, error: SagactlError) -> None:
        self._watcher.on_skip(record, error)
        with suppress(SagactlError):
            record = self._journal.run(record.number)  # Another process may have moved it on.
        self._watcher.on_left_alone(self._runner.runs, record)
