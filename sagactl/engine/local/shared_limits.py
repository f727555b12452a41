"""Shares each origin's bulkhead and breaker among all the processes of a batch.

The rules stay in `limits.py`. Here a limiter reads its state from a table in memory before it
applies them, and writes it back afterwards, under a lock that dies with its holder.
"""

import asyncio
import fcntl
import math
import os
import time
from collections.abc import Callable
from hashlib import blake2b
from struct import Struct
from tempfile import TemporaryFile

from sagactl.core.calls import Role
from sagactl.core.outcomes import Outcome
from sagactl.core.plan import Limits
from sagactl.engine.local.limits import OriginLimiter, Permit

_KEY_BYTES = 16
# Failures in a row, the first run to fail, the cooldown, open since, and the time of the next test.
_BREAKER = Struct("=qqddd")
# For each process: calls in flight, whether one is the test, and the rank of its next in line.
_COLUMN = Struct("=q?d")
_IDLE = _COLUMN.pack(0, False, math.inf)
# Taken from a compensation's rank, which is otherwise the time at which it began to wait.
_HEAD_START_S = 1e9
# No process wakes another, so one that waits has to look.
_LOOK_EVERY_S, _LOOK_WHILE_OPEN_S = 0.002, 0.02


class LimitsTable:
    """A row for each origin. It is made before the processes are forked."""

    def __init__(self, processes: int) -> None:
        # Many builds of Python lack `memfd_create`.
        self._file = TemporaryFile(dir="/dev/shm")  # noqa: SIM115
        self.fd = self._file.fileno()
        self._new_row = bytes(_BREAKER.size) + _IDLE * processes
        self.row_bytes = len(self._new_row)
        # Which column is this process's.
        self.column = 0
        self._places: dict[bytes, int] = {}

    def __enter__(self) -> None:
        fcntl.lockf(self.fd, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.lockf(self.fd, fcntl.LOCK_UN)

    def limiter(self, origin: str, limits: Limits, usual_concurrency: int) -> OriginLimiter:
        return SharedLimiter(self, origin, limits, usual_concurrency)

    def place_of(self, origin: str, limits: Limits) -> int:
        key = blake2b(ascii((origin, limits)).encode(), digest_size=_KEY_BYTES).digest()
        with self:
            end = self._read_new_keys()
            if key not in self._places:
                os.pwrite(self.fd, key + self._new_row, end)
                self._places[key] = end + _KEY_BYTES
        return self._places[key]

    def _read_new_keys(self) -> int:
        """Returns where the table ends."""
        end = len(self._places) * (_KEY_BYTES + self.row_bytes)
        while key := os.pread(self.fd, _KEY_BYTES, end):
            self._places[key] = end + _KEY_BYTES
            end += _KEY_BYTES + self.row_bytes
        return end

    def clear(self, column: int) -> None:
        """Takes back the permits of a process that has ended."""
        with self:
            self._read_new_keys()
            for place in self._places.values():
                os.pwrite(self.fd, _IDLE, place + _BREAKER.size + column * _COLUMN.size)


class SharedLimiter(OriginLimiter):
    def __init__(self, table: LimitsTable, origin: str, limits: Limits, usual: int) -> None:
        super().__init__(origin, limits, usual)
        self._table, self._place, self._size = table, table.place_of(origin, limits), self._free
        self._own = _BREAKER.size + table.column * _COLUMN.size
        self._will_look = False
        self._leaving: list[tuple[Permit, Outcome | None]] = []

    def enter(self, permit: Permit, role: Role) -> None:
        permit.rank = time.monotonic() - _HEAD_START_S * (role is Role.COMPENSATION)
        self._apply(lambda: OriginLimiter.enter(self, permit, role), permit.rank)

    def leave(self, permit: Permit, outcome: Outcome | None) -> None:
        """Replies come in bursts, so those of one turn of the loop share a visit to the table."""
        permit.is_withdrawn = True
        if not self._leaving:
            asyncio.get_running_loop().call_soon(self._apply, self._let_through)
        self._leaving.append((permit, outcome))

    def _end_cooldown(self, test_at: float) -> None:
        self._apply(lambda: OriginLimiter._end_cooldown(self, test_at))

    def _look(self) -> None:
        self._will_look = False
        self._apply(self._let_through)

    def _rank(self) -> float:
        queue = self._queues[0] or self._queues[1]
        return queue[0].rank if queue else math.inf

    def _apply(self, rule: Callable[[], None], rank: float = math.inf) -> None:
        table, was_open = self._table, self.open_since is not None
        with table:
            row = bytearray(os.pread(table.fd, table.row_bytes, self._place))
            self._failures, self._first_to_fail, self._cooldown_s, open_since, self.test_at = (
                _BREAKER.unpack_from(row)
            )
            self.open_since = open_since or None
            in_flight, rank = _COLUMN.unpack_from(row, self._own)[0], min(rank, self._rank())
            row[self._own : self._own + _COLUMN.size] = _IDLE
            free, self._is_tested_elsewhere = self._size - in_flight, False
            for calls, is_testing, next_rank in _COLUMN.iter_unpack(row[_BREAKER.size :]):
                # A permit is left for each process that has waited longer.
                free -= calls + (next_rank < rank)
                self._is_tested_elsewhere |= is_testing
            self._free = free
            for permit, outcome in self._leaving:
                super().leave(permit, outcome)
            self._leaving.clear()
            rule()
            breaker = self._failures, self._first_to_fail, self._cooldown_s
            _BREAKER.pack_into(row, 0, *breaker, self.open_since or 0.0, self.test_at)
            in_flight, rank = in_flight + free - self._free, self._rank()
            _COLUMN.pack_into(row, self._own, in_flight, self._is_testing, rank)
            os.pwrite(table.fd, row, self._place)
        is_open = self.open_since is not None
        if is_open and not was_open:
            self._tell_those_waiting()
        if (is_open or rank < math.inf) and not self._will_look:
            self._will_look = True
            delay_s = _LOOK_WHILE_OPEN_S if is_open else _LOOK_EVERY_S
            asyncio.get_running_loop().call_later(delay_s, self._look)
