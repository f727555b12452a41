"""Which run starts next, so that one slow or dead origin cannot take every slot.

Runs that call the same origins, as far as their inputs tell, form a lane. A free slot goes to the
lane with the fewest runs under way, and a lane starts none while one of its breakers is open: its
runs stay queued, with nothing half done.
"""

import time
from collections import deque
from collections.abc import Hashable
from heapq import heappop, heappush

from sagactl.engine.local.limits import OriginLimiter
from sagactl.journal.records import RunRecord


class Lane:
    __slots__ = ("active", "limiters", "read", "turn", "unread")

    def __init__(self, limiters: list[OriginLimiter]) -> None:
        self.limiters = limiters
        # Each run's place in the order given, and its number; then, once read, its record.
        self.unread: deque[tuple[int, int]] = deque()
        self.read: deque[tuple[int, RunRecord]] = deque()
        self.active = 0
        # Marks the lane's latest entry in the heap. Its earlier entries are stale.
        self.turn = 0

    def is_blocked(self) -> bool:
        """Whether a breaker is open. After its cooldown one run may start, to test the origin."""
        return any(g.open_since is not None and (g.is_shut or self.active) for g in self.limiters)

    def overdue_until(self, max_wait_s: float) -> float | None:
        """When to try again, if a breaker has been open for longer than runs may wait."""
        limit = time.time() - max_wait_s
        late = [
            g.test_at for g in self.limiters if g.open_since is not None and g.open_since <= limit
        ]
        return max(late, default=None)


class Lanes:
    def __init__(self, max_wait_s: float) -> None:
        self._max_wait_s = max_wait_s
        self._lanes: dict[Hashable, Lane] = {}
        self._heap: list[tuple[int, int, int, Lane]] = []
        self._blocked: dict[Lane, None] = {}
        self._places = self._turns = 0

    def add(self, number: int, limiters: list[OriginLimiter]) -> None:
        if (lane := self._lanes.get(key := frozenset(limiters))) is None:
            lane = self._lanes[key] = Lane(limiters)
        self._places += 1
        lane.unread.append((self._places, number))
        if len(lane.unread) == 1:
            self.reconsider(lane)

    def put_back(self, lane: Lane, number: int) -> None:
        """A run that was passed over goes before those that are still to be read."""
        lane.unread.appendleft((0, number))
        self.reconsider(lane)

    def reconsider(self, lane: Lane) -> None:
        """To be called whenever a lane's runs or its count have changed."""
        self._blocked.pop(lane, None)
        self._turns += 1
        lane.turn = self._turns
        if waiting := lane.read or lane.unread:
            heappush(self._heap, (lane.active, waiting[0][0], lane.turn, lane))
        if len(self._heap) > 2 * len(self._lanes) + 64:
            self._heap = sorted(entry for entry in self._heap if entry[2] == entry[3].turn)

    def reconsider_blocked(self) -> None:
        for lane in list(self._blocked):
            self.reconsider(lane)

    @property
    def has_blocked(self) -> bool:
        return bool(self._blocked)

    def next(self) -> Lane | None:
        while self._heap:
            _, _, turn, lane = heappop(self._heap)
            if turn != lane.turn:
                continue
            if not lane.is_blocked() or lane.overdue_until(self._max_wait_s) is not None:
                return lane
            self._blocked[lane] = None
        return None

    def unread_again(self, numbers: set[int]) -> list[RunRecord]:
        """Forgets the records of each lane whose next run is one of these. They keep their turn."""
        records = []
        for lane in self._lanes.values():
            if lane.read and lane.read[0][1].number in numbers:
                records += [record for _, record in lane.read]
                lane.unread.extendleft((place, r.number) for place, r in reversed(lane.read))
                lane.read.clear()
        return records

    def unstarted(self) -> list[RunRecord]:
        return [record for lane in self._lanes.values() for _, record in lane.read]
