"""Gives a scheduler the runs of a sweep, or those of a batch, which child processes may share."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, starmap

from sagactl.core.notices import Resume
from sagactl.core.transitions import RunStatus
from sagactl.engine.batch import CheckedRows
from sagactl.engine.local.batch_processes import BatchProcesses, Share
from sagactl.engine.local.runner import Runner
from sagactl.engine.local.scheduler import Scheduler
from sagactl.engine.operations import is_due
from sagactl.engine.protocol import BatchResult, Watcher
from sagactl.engine.waiting import together
from sagactl.errors import SagactlError
from sagactl.journal import batches
from sagactl.journal.records import BatchRecord, RunRecord
from sagactl.secrets.environment.reading import read_secrets
from sagactl.spec.walking import remote_of, sources_of

# A child process that a signal has stopped exits with this plus the signal's number.
_SIGNALLED = 128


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


def _divide(slots: int, sizes: list[int]) -> list[int]:
    """Divides the slots in proportion to the sizes. Each process that has a run gets one."""
    spare, total = slots - sum(map(bool, sizes)), sum(sizes) or 1
    marks = [spare * so_far // total for so_far in accumulate(sizes, initial=0)]
    return [bool(size) + marks[n + 1] - marks[n] for n, size in enumerate(sizes)]


class BatchDriver:
    def __init__(
        self,
        runner: Runner,
        request: Resume,
        watcher: Watcher,
        wait_lock_s: float,
        processes: BatchProcesses | None = None,
    ) -> None:
        self._runner, self._journal = runner, runner.journal
        self._request, self._watcher, self._wait_lock_s = request, watcher, wait_lock_s
        self._batch_processes, self._children = processes, processes.children if processes else ()
        self._started_at = time.time()
        # By definition: the secrets, if its runs can be left to another process.
        self._secrets: dict[int, dict[str, str] | None] = {}
        if processes is not None:
            runner.limiters.make = processes.table.limiter

    async def start(self, rows: CheckedRows, definition: int, concurrency: int) -> BatchResult:
        journal, new, runs = self._journal, rows.batch(concurrency), partial(rows.runs, definition)
        stamp = self._runner.environments.stamp_for(next(runs()))
        batch, known, pruned = batches.enqueue(journal, new, runs, journal.owner, stamp)
        self._watcher.on_queued(batch, rows.count, len(known) + pruned.total())
        return await self._drive(batch, known, pruned)

    async def resume(self, batch: BatchRecord) -> BatchResult:
        batches.refuse_if_driven(self._journal, batch)
        if batch.paused:
            batches.set_paused(self._journal, batch.number, False)
        return await self._drive(batch, [], Counter())

    async def _drive(
        self, batch: BatchRecord, known: list[int], pruned: Counter[str]
    ) -> BatchResult:
        """`known` and `pruned` are the earlier runs that some rows' keys stand for."""
        runner, journal, watcher = self._runner, self._journal, self._watcher
        scheduler = self._scheduler(self._request, batch.concurrency, _can_resume)
        dealt: list[list[int]] = [[] for _ in self._children]
        scheduler.add(self._deal(self._to_drive(batch, known), dealt))
        sizes = [scheduler.count, *map(len, dealt)]
        own_slots, *slots = _divide(batch.concurrency, sizes)
        scheduler.limit_to(own_slots)
        secrets = {number: dict(values) for number, values in self._secrets.items() if values}
        common = batch.concurrency, self._request, self._wait_lock_s, journal.owner, secrets
        shares = [Share(hand, slots[index], *common) for index, hand in enumerate(dealt)]
        async with watcher.showing(batch, sum(sizes), runner.limiters):
            await self._run_with_children(scheduler, shares)
        if runner.interrupt is not None and runner.interrupt.pause:
            batches.set_paused(journal, batch.number, True)

        counts, abandoned = journal.count_by_status(batch) + pruned, []
        for record in map(journal.run, known):
            counts[record.status] += 1
            if record.status == RunStatus.ABANDONED:
                abandoned.append(record.id)
        return BatchResult(batch, counts, abandoned)

    async def drive_share(self, share: Share) -> None:
        """Called in a child process."""
        journal, runs = self._journal, self._runner.runs
        batches.take_over(journal, share.numbers, share.parent)
        scheduler = self._scheduler(share.request, share.concurrency, _can_resume)
        scheduler.limit_to(share.slots)
        for record in batches.in_order(journal, share.numbers):
            if record.definition not in self._secrets:
                secrets = self._secrets[record.definition] = read_secrets([])
                secrets.update(share.secrets.get(record.definition, {}))
                runs.remember(record.definition, runs.definition(record), secrets)
                runs.newly_noticed_drift(record)  # Only the parent reports a changed file.
            scheduler.add([record])
        await scheduler.run()

    def _scheduler(
        self, request: Resume, concurrency: int, is_wanted: Callable[[RunRecord], bool]
    ) -> Scheduler:
        hooks = is_wanted, self._watcher.on_rest, self._skip
        return Scheduler(self._runner, request, concurrency, *hooks, self._wait_lock_s)

    def _deal(self, records: Iterable[RunRecord], dealt: list[list[int]]) -> Iterator[RunRecord]:
        """Yields this process's runs. Those that want one lock stay together, to take turns."""
        for record in records:
            # Not by turns: in a file that alternates, one process would get all the slow rows.
            hand = hash(record.lock or record.id) % (len(dealt) + 1)
            if hand and self._can_hand_on(record):
                dealt[hand - 1].append(record.number)
            else:
                yield record

    def _can_hand_on(self, record: RunRecord) -> bool:
        """Runs that fetch secrets or use ssh stay in this process.

        A second fetch of a secret may void the first, and a host takes few logins at once.
        """
        if record.definition not in self._secrets:
            self._secrets[record.definition] = None
            with suppress(SagactlError):  # It is reported when the run's turn comes.
                definition = self._runner.runs.definition(record)
                uses_ssh = any(map(remote_of, definition.commands))
                if not uses_ssh and not sources_of(definition.root):
                    self._secrets[record.definition] = self._runner.runs.secrets(record)
        return self._secrets[record.definition] is not None

    async def _run_with_children(self, scheduler: Scheduler, shares: list[Share]) -> None:
        """A failure in this process stops the children too."""
        try:
            await together([scheduler.run(), *starmap(self._supervise_child, enumerate(shares))])
        finally:
            for child in self._children:
                child.dismiss()
            await asyncio.gather(*(child.end() for child in self._children))

    async def _supervise_child(self, index: int, share: Share) -> None:
        """Waits for a child. If it dies, this process takes over its slots and its runs."""
        assert self._batch_processes is not None
        runner, child = self._runner, self._children[index]
        child.give(share)
        code = await child.end()
        self._batch_processes.table.clear(index + 1)
        if code > _SIGNALLED:
            runner.stop(code - _SIGNALLED)
            for other in self._children:
                other.signal(code - _SIGNALLED)
        has_died = code != 0 and code < _SIGNALLED
        if not (has_died and child.unreported):
            return
        if not runner.is_stopping:
            fate = f"was killed by signal {-code}" if code < 0 else "has failed"
            runner.observer.warn(f"process {child.pid} {fate}; this one carries on its runs")

        def is_left(record: RunRecord) -> bool:
            return is_due(record) or (_can_resume(record) and record.updated_at < self._started_at)

        # `--retry` covers the steps that a person saw in doubt, not those that the kill left so.
        scheduler = self._scheduler(Resume(share.request.by), share.slots, is_left)
        for record in batches.in_order(self._journal, sorted(child.unreported)):
            if is_left(record):
                scheduler.add([record])
            else:
                self._watcher.on_rest(runner.runs.to_inspect(record))
        await scheduler.run()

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
