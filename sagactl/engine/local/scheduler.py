"""Drives many runs at once, each in a task: a batch, or all that a sweep finds due."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from itertools import islice

from sagactl.core.notices import Park, Resume
from sagactl.core.plan import ExpressionError
from sagactl.core.values.model import from_stored_json
from sagactl.engine.errors import UnrecordedError
from sagactl.engine.local.lanes import Lane, Lanes
from sagactl.engine.local.limits import OriginLimiter
from sagactl.engine.local.runner import DriveOptions, Runner
from sagactl.engine.run import Run
from sagactl.errors import BusyError, SagactlError
from sagactl.journal.records import RunRecord
from sagactl.journal.writer import LockHeldError

_LONGEST_BACKLOG = 1000
_READ_AHEAD = 64
_LOOK_EVERY_S = 0.05


class Scheduler:
    """One run that cannot be carried on does not stop the others; a failing journal does."""

    def __init__(
        self,
        runner: Runner,
        request: Resume,
        concurrency: int,
        is_wanted: Callable[[RunRecord], bool],
        on_rest: Callable[[Run], None],
        on_skip: Callable[[RunRecord, SagactlError], None],
        wait_lock_s: float = 0.0,
        is_sweep: bool = False,
    ) -> None:
        """`is_wanted` is asked again as a run's turn comes: another process may have seen to it."""
        self._runner, self._journal = runner, runner.journal
        self._request, self._free = request, concurrency
        self._is_wanted, self._on_rest, self._on_skip = is_wanted, on_rest, on_skip
        self._wait_lock_s, self._is_sweep = wait_lock_s, is_sweep
        self._lanes = Lanes(runner.limiters.max_wait_s)
        self._tasks: set[asyncio.Task[None]] = set()
        # For each lock, the runs here that want it. Only the first has a slot, or is due one.
        self._wanting: dict[str, deque[tuple[Lane, int]]] = {}
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None
        self._fed: set[int] = set()
        self._ahead: set[int] = set()
        self.count = 0
        limiters = runner.limiters
        limiters.usual_concurrency = max(limiters.usual_concurrency, concurrency)

    def limit_to(self, slots: int) -> None:
        """Call it before `run`. The rest of the concurrency is left to other processes."""
        self._free = slots

    def add(self, records: Iterable[RunRecord]) -> None:
        for record in records:
            self.count += 1
            self._lanes.add(record.number, self._limiters_of(record))

    def _limiters_of(self, record: RunRecord) -> list[OriginLimiter]:
        runs = self._runner.runs
        # What is wrong with such a run is reported when its turn comes.
        with suppress(SagactlError, ExpressionError, ValueError):
            definition = runs.definition(record)
            names = {"inputs": from_stored_json(record.inputs), "secrets": runs.secrets(record)}
            origins = {origin(names) for origin in definition.origins_by_input}
            return [self._runner.limiters.of(origin, definition.plan.limits) for origin in origins]
        return []

    @property
    def backlog(self) -> int:
        """How many of the runs that it was fed are still to come to rest."""
        return len(self._fed)

    def feed(self, records: Iterable[RunRecord]) -> None:
        """Adds those that it does not have already, up to a backlog that is soon worked off."""
        new = (record for record in records if record.number not in self._fed)
        for record in islice(new, _LONGEST_BACKLOG):
            if record.status == "queued" and len(self._fed) >= _LONGEST_BACKLOG:
                break
            self._fed.add(record.number)
            self.add([record])
        self._changed.set()

    def release_unstarted(self) -> None:
        """Gives up the runs that were claimed ahead at the last call and have still not started."""
        if late := self._lanes.unread_again(self._ahead):
            self._journal.release(*filter(self._owns, late))
        self._ahead = {record.number for record in self._lanes.unstarted() if self._owns(record)}

    async def run(self, until_stopped: bool = False) -> None:
        try:
            while True:
                self._fill()
                if self._failure is not None:
                    raise self._failure
                has_more = until_stopped or self._lanes.has_blocked
                if not self._tasks and (self._runner.is_stopping or not has_more):
                    return
                await self._wait_for_change()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            if owned := list(filter(self._owns, self._lanes.unstarted())):
                with suppress(SagactlError):
                    self._journal.release(*owned)

    async def _wait_for_change(self) -> None:
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_EVERY_S):
                await self._changed.wait()
        self._lanes.reconsider_blocked()

    def _fill(self) -> None:
        while self._free and not self._runner.is_stopping and (lane := self._lanes.next()):
            if (record := self._take(lane)) and self._has_turn_at_lock(lane, record):
                self._free -= 1
                lane.active += 1
                task = asyncio.create_task(self._work(lane, record))
                self._tasks.add(task)
                task.add_done_callback(self._forget)
            self._lanes.reconsider(lane)

    def _take(self, lane: Lane) -> RunRecord | None:
        """The lane's next run, claimed; None if another process has it."""
        if not lane.read:
            self._read_ahead(lane)
        if not lane.read:
            return None
        record = lane.read.popleft()[1]
        if self._owns(record):
            return record
        for claimed in self._journal.claim_idle([record]):
            return claimed
        self._fed.discard(record.number)
        return None

    def _read_ahead(self, lane: Lane) -> None:
        """Reads the lane's next runs, and drops those that this process cannot drive."""
        journal, size = self._journal, min(_READ_AHEAD, len(lane.unread))
        places = {number: place for place, number in (lane.unread.popleft() for _ in range(size))}
        found = journal.numbered(list(places))
        is_alive = cache(journal.is_alive)
        idle = (r for r in found if self._owns(r) or not is_alive(r.owner))
        records = {record.number: record for record in idle if self._can_drive(record)}
        # Queued runs are claimed ahead, so that each does not cost a commit of its own.
        if ahead := [r for r in records.values() if r.status == "queued" and not self._owns(r)]:
            for record in ahead:
                del records[record.number]
            records |= {record.number: record for record in journal.claim_idle(ahead)}
        self._fed -= places.keys() - records.keys()
        if dropped := [r for r in found if r.number not in records and self._owns(r)]:
            journal.release(*(r for r in dropped if r.status == "queued"))
        lane.read += [(place, records[n]) for n, place in places.items() if n in records]

    def _can_drive(self, record: RunRecord) -> bool:
        """Asked before a claim, so that a machine that lacks something leaves the run to others."""
        if not self._is_wanted(record):
            return False
        try:
            self._runner.runs.secrets(record)
            self._runner.environments.check(record)
        except SagactlError as error:
            self._on_skip(record, error)
            return False
        return True

    def _has_turn_at_lock(self, lane: Lane, record: RunRecord) -> bool:
        if record.lock is None:
            return True
        wanting, place = self._wanting.setdefault(record.lock, deque()), (lane, record.number)
        if not wanting or wanting[0] != place:
            wanting.append(place)
        return wanting[0] == place

    def _pass_lock_on(self, name: str) -> None:
        wanting = self._wanting[name]
        wanting.popleft()
        if wanting:
            self._lanes.put_back(*wanting[0])
            self._changed.set()
        else:
            del self._wanting[name]

    def _owns(self, record: RunRecord) -> bool:
        return record.owner == self._journal.owner

    async def _work(self, lane: Lane, record: RunRecord) -> None:
        has_slot = True

        def give_up_slot() -> None:
            nonlocal has_slot
            if has_slot:
                has_slot = False
                self._free_slot(lane)

        options = DriveOptions(self._is_sweep, give_up_slot)
        try:
            until = lane.overdue_until(self._runner.limiters.max_wait_s)
            if until is not None and record.status == "queued":
                self._let_go(await self._runner.drive_claimed(record, [Park(until)], options))
            elif record.lock is None:
                self._let_go(await self._runner.resume_claimed(record, self._request, options))
            else:
                await self._work_under_lock(record, options)
        except UnrecordedError as error:
            self._failure = self._failure or error
        except SagactlError as error:
            self._on_skip(record, error)
        except Exception as error:
            self._on_skip(record, SagactlError(f"sagactl itself failed: {type(error).__name__}"))
        if record.lock is not None:
            self._pass_lock_on(record.lock)
        give_up_slot()
        self._fed.discard(record.number)

    def _let_go(self, run: Run) -> None:
        self._on_rest(run)
        run.state.dismantle()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if self._failure is not None or not self._tasks:
            self._changed.set()

    def _free_slot(self, lane: Lane) -> None:
        self._free += 1
        lane.active -= 1
        self._lanes.reconsider(lane)
        if self._failure is None:
            try:
                self._fill()
            except SagactlError as error:
                self._failure = error

    async def _work_under_lock(self, record: RunRecord, options: DriveOptions) -> None:
        """Waits up to `wait_lock_s` for a lock that another process holds."""
        give_up_at = time.monotonic() + self._wait_lock_s
        while not self._runner.is_stopping:
            try:
                claimed = self._journal.claim(record)
            except BusyError as error:
                if isinstance(error, LockHeldError) and time.monotonic() < give_up_at:
                    await asyncio.sleep(_LOOK_EVERY_S)
                    continue
                self._journal.release(record)
                raise
            self._let_go(await self._runner.resume_claimed(claimed, self._request, options))
            return
