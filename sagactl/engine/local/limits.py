"""A bulkhead and a circuit breaker for each HTTP origin.

The machine asks its host to admit each request, so a call that is held back is not yet an attempt.
"""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Collection

from sagactl.actions.descriptors import most_connections
from sagactl.core.calls import Role
from sagactl.core.outcomes import Again, Outcome
from sagactl.core.plan import Limits
from sagactl.core.steps import StepState

USUAL_CONCURRENCY = 64


class Permit:
    """One call's place in a limiter's queue, and then its permit."""

    __slots__ = ("holder", "is_granted", "is_test", "is_withdrawn", "limiter", "rank", "step")

    def __init__(self, limiter: "OriginLimiter", holder: "RunPermits", step: str) -> None:
        self.limiter = limiter
        self.holder = holder
        self.step = step
        self.is_granted = self.is_withdrawn = self.is_test = False
        # Its place among the calls that wait in several processes: the lowest goes first.
        self.rank = 0.0


class OriginLimiter:
    def __init__(self, origin: str, limits: Limits, usual_concurrency: int) -> None:
        self.origin = origin
        # A call that waits here for a descriptor is not yet an attempt, and so is never in doubt.
        self._free = min(limits.concurrency or usual_concurrency, most_connections())
        self._breaker = limits.breaker
        # Compensations go before forward calls.
        self._queues: tuple[deque[Permit], deque[Permit]] = (deque(), deque())
        self._failures = 0
        self._first_to_fail = 0
        self._cooldown_s = 0.0
        self._is_testing = self._is_tested_elsewhere = False
        # Set while the breaker is open.
        self.open_since: float | None = None
        self.test_at = 0.0

    @property
    def is_shut(self) -> bool:
        """Whether the breaker would hold back a call that came now."""
        return self.open_since is not None and (
            self._is_testing or self._is_tested_elsewhere or time.time() < self.test_at
        )

    def enter(self, permit: Permit, role: Role) -> None:
        if self._free > 0 and not self.is_shut and not any(self._queues):
            self._grant(permit)
        else:
            self._queues[role is not Role.COMPENSATION].append(permit)
            self._let_through()

    def leave(self, permit: Permit, outcome: Outcome | None) -> None:
        """With no outcome, the call was never made."""
        permit.is_withdrawn = True
        if not permit.is_granted:
            return
        self._free += 1
        self._is_testing &= not permit.is_test
        if self._breaker is not None and outcome is not None:
            if (again := outcome.again) is Again.ON_RETRY:
                self._note_failure(permit)
            elif self._failures and again is not Again.NEVER:
                # Even a refusal shows that the service is there.
                self._failures, self._first_to_fail, self.open_since = 0, 0, None
        self._let_through()

    def _note_failure(self, permit: Permit) -> None:
        breaker = self._breaker
        assert breaker is not None
        self._failures += 1
        self._first_to_fail = self._first_to_fail or permit.holder.mark
        if self.open_since is not None:
            if permit.is_test:
                self._shut(min(self._cooldown_s * 2, breaker.longest_cooldown_s))
        elif self._failures >= breaker.failures and permit.holder.mark != self._first_to_fail:
            # One run's failures never open it: that run has its own backoff.
            self.open_since = time.time()
            self._shut(breaker.cooldown_s)
            self._tell_those_waiting()

    def _tell_those_waiting(self) -> None:
        for waiting in (*self._queues[0], *self._queues[1]):
            if not waiting.is_withdrawn:
                waiting.holder.on_change(waiting.step)

    def _shut(self, cooldown_s: float) -> None:
        self._cooldown_s, self.test_at = cooldown_s, time.time() + cooldown_s
        asyncio.get_running_loop().call_later(cooldown_s, self._end_cooldown, self.test_at)

    def _end_cooldown(self, test_at: float) -> None:
        if self.test_at == test_at:
            # The cooldown is over when the loop's timer says so, whatever the wall clock says.
            self.test_at = min(test_at, time.time())
            self._let_through()

    def _let_through(self) -> None:
        for queue in self._queues:
            while queue and (queue[0].is_withdrawn or (self._free > 0 and not self.is_shut)):
                permit = queue.popleft()
                if not permit.is_withdrawn:
                    self._grant(permit)
                    permit.holder.on_change(permit.step)

    def _grant(self, permit: Permit) -> None:
        self._free -= 1
        permit.is_granted = True
        if self.open_since is not None:
            permit.is_test = self._is_testing = True


class OriginLimiters:
    def __init__(self, max_wait_s: float) -> None:
        self.max_wait_s = max_wait_s
        # Raised for a batch, so that a limit nobody set does not cap the concurrency asked for.
        self.usual_concurrency = USUAL_CONCURRENCY
        self.make: Callable[[str, Limits, int], OriginLimiter] = OriginLimiter
        self._limiters: dict[tuple[str, Limits], OriginLimiter] = {}

    def of(self, origin: str, limits: Limits) -> OriginLimiter:
        limiter = self._limiters.get((origin, limits))
        if limiter is None:
            limiter = self.make(origin, limits, self.usual_concurrency)
            self._limiters[origin, limits] = limiter
        return limiter

    def with_open_breaker(self) -> list[OriginLimiter]:
        return [limiter for limiter in self._limiters.values() if limiter.open_since is not None]


class RunPermits:
    """The permits of one run."""

    __slots__ = ("_in_use", "_limiters", "_limits", "_unused", "mark", "on_change")

    def __init__(
        self, limiters: OriginLimiters, limits: Limits, on_change: Callable[[str], None]
    ) -> None:
        self._limiters = limiters
        self._limits = limits
        # Identifies this run among those of all the batch's processes.
        self.mark = int.from_bytes(os.urandom(8)) >> 1
        # Called with a step that should ask again.
        self.on_change = on_change
        self._unused: dict[str, Permit] = {}
        self._in_use: dict[str, Permit] = {}

    def admit(self, step: str, origin: str, role: Role) -> bool:
        permit = self._unused.get(step)
        if permit is not None and permit.limiter.origin != origin:
            self._unused.pop(step).limiter.leave(permit, None)
            permit = None
        if permit is None:
            limiter = self._limiters.of(origin, self._limits)
            permit = self._unused[step] = Permit(limiter, self, step)
            limiter.enter(permit, role)
        if not permit.is_granted:
            return False
        self._in_use[step] = self._unused.pop(step)
        return True

    def hand_back(self, step: str, outcome: Outcome) -> None:
        if permit := self._in_use.pop(step, None):
            permit.limiter.leave(permit, outcome)

    def drop_unwanted(self, held_back: Collection[StepState]) -> None:
        """Gives up the permits of steps that no longer want them, as after a failure elsewhere."""
        if len(self._unused) > len(held_back):
            for path in self._unused.keys() - {step.path for step in held_back}:
                permit = self._unused.pop(path)
                permit.limiter.leave(permit, None)

    def park_at(self) -> float | None:
        """When the run will have waited too long, if it waits only for open breakers."""
        latest = None
        for permit in self._unused.values():
            if permit.is_granted or permit.limiter.open_since is None:
                return None
            latest = max(latest or 0.0, permit.limiter.open_since + self._limiters.max_wait_s)
        return latest

    def parked_until(self) -> float | None:
        """When to try again, if the run has already waited too long for open breakers."""
        park_at = self.park_at()
        if park_at is None or time.time() < park_at:
            return None
        return min(permit.limiter.test_at for permit in self._unused.values())

    def close(self) -> None:
        for permits in (self._unused, self._in_use):
            while permits:
                permit = permits.popitem()[1]
                permit.limiter.leave(permit, None)
