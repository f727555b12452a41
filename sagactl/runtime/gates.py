"""A bulkhead and a circuit breaker for each HTTP origin."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection

from sagactl.actions.descriptors import most_connections
from sagactl.core.calls import Effect, Outcome, Role
from sagactl.core.plan import Limits
from sagactl.core.steps import StepState

USUAL_CONCURRENCY = 64


class Ticket:
    """One call's place in a gate's queue, and then its permit."""

    __slots__ = ("gate", "holder", "is_granted", "is_test", "is_withdrawn", "step")

    def __init__(self, gate: "Gate", holder: "Passes", step: str) -> None:
        self.gate = gate
        self.holder = holder
        self.step = step
        self.is_granted = self.is_withdrawn = self.is_test = False


class Gate:
    def __init__(self, origin: str, limits: Limits, usual_concurrency: int) -> None:
        self.origin = origin
        # A call that waits here for a descriptor is not yet an attempt, and so is never in doubt.
        self._free = min(limits.concurrency or usual_concurrency, most_connections())
        self._breaker = limits.breaker
        # Compensations go before forward calls.
        self._queues: tuple[deque[Ticket], deque[Ticket]] = (deque(), deque())
        self._failures = 0
        self._first_to_fail: Passes | None = None
        self._cooldown_s = 0.0
        self._is_testing = False
        # Set while the breaker is open.
        self.open_since: float | None = None
        self.test_at = 0.0

    @property
    def is_shut(self) -> bool:
        """Whether the breaker would hold back a call that came now."""
        return self.open_since is not None and (self._is_testing or time.time() < self.test_at)

    def enter(self, ticket: Ticket, role: Role) -> None:
        if self._free and not self.is_shut and not any(self._queues):
            self._grant(ticket)
        else:
            self._queues[role is not Role.COMPENSATION].append(ticket)
            self._let_through()

    def leave(self, ticket: Ticket, outcome: Outcome | None) -> None:
        """With no outcome, the call was never made."""
        ticket.is_withdrawn = True
        if not ticket.is_granted:
            return
        self._free += 1
        self._is_testing &= not ticket.is_test
        if outcome is not None and not outcome.unrendered and self._breaker is not None:
            if outcome.effect is not Effect.APPLIED and outcome.retryable:
                self._note_failure(ticket)
            else:
                # Even a refusal shows that the service is there.
                self._failures, self._first_to_fail, self.open_since = 0, None, None
        self._let_through()

    def _note_failure(self, ticket: Ticket) -> None:
        breaker = self._breaker
        assert breaker is not None
        self._failures += 1
        self._first_to_fail = self._first_to_fail or ticket.holder
        if self.open_since is not None:
            if ticket.is_test:
                self._shut(min(self._cooldown_s * 2, breaker.longest_cooldown_s))
        elif self._failures >= breaker.failures and ticket.holder is not self._first_to_fail:
            # One run's failures never open it: that run has its own backoff.
            self.open_since = time.time()
            self._shut(breaker.cooldown_s)
            for waiting in (*self._queues[0], *self._queues[1]):
                if not waiting.is_withdrawn:
                    waiting.holder.on_change(waiting.step)

    def _shut(self, cooldown_s: float) -> None:
        self._cooldown_s, self.test_at = cooldown_s, time.time() + cooldown_s
        asyncio.get_running_loop().call_later(cooldown_s, self._end_cooldown, self.test_at)

    def _end_cooldown(self, test_at: float) -> None:
        if self.test_at == test_at:
            # The loop's timer, not the wall clock, has the last word on when that is.
            self.test_at = min(test_at, time.time())
            self._let_through()

    def _let_through(self) -> None:
        for queue in self._queues:
            while queue and (queue[0].is_withdrawn or (self._free and not self.is_shut)):
                ticket = queue.popleft()
                if not ticket.is_withdrawn:
                    self._grant(ticket)
                    ticket.holder.on_change(ticket.step)

    def _grant(self, ticket: Ticket) -> None:
        self._free -= 1
        ticket.is_granted = True
        if self.open_since is not None:
            ticket.is_test = self._is_testing = True


class Gates:
    def __init__(self, max_wait_s: float) -> None:
        self.max_wait_s = max_wait_s
        # Raised for a batch, so that a limit nobody set does not cap the concurrency asked for.
        self.usual_concurrency = USUAL_CONCURRENCY
        self._gates: dict[tuple[str, Limits], Gate] = {}

    def of(self, origin: str, limits: Limits) -> Gate:
        gate = self._gates.get((origin, limits))
        if gate is None:
            gate = self._gates[origin, limits] = Gate(origin, limits, self.usual_concurrency)
        return gate

    def with_open_breaker(self) -> list[Gate]:
        return [gate for gate in self._gates.values() if gate.open_since is not None]


class Passes:
    """The tickets of one run."""

    __slots__ = ("_gates", "_in_use", "_limits", "_unused", "on_change")

    def __init__(self, gates: Gates, limits: Limits, on_change: Callable[[str], None]) -> None:
        self._gates = gates
        self._limits = limits
        # Called with a step that should ask again.
        self.on_change = on_change
        self._unused: dict[str, Ticket] = {}
        self._in_use: dict[str, Ticket] = {}

    def admit(self, step: str, origin: str, role: Role) -> bool:
        ticket = self._unused.get(step)
        if ticket is not None and ticket.gate.origin != origin:
            self._unused.pop(step).gate.leave(ticket, None)
        if step not in self._unused:
            gate = self._gates.of(origin, self._limits)
            self._unused[step] = Ticket(gate, self, step)
            gate.enter(self._unused[step], role)
        if not self._unused[step].is_granted:
            return False
        self._in_use[step] = self._unused.pop(step)
        return True

    def hand_back(self, step: str, outcome: Outcome) -> None:
        if ticket := self._in_use.pop(step, None):
            ticket.gate.leave(ticket, outcome)

    def settle(self, held: Collection[StepState]) -> None:
        """Gives up the tickets of steps that no longer want them, as after a failure elsewhere."""
        if len(self._unused) > len(held):
            for path in self._unused.keys() - {step.path for step in held}:
                ticket = self._unused.pop(path)
                ticket.gate.leave(ticket, None)

    def park_at(self) -> float | None:
        """When the run will have been held too long, if only open breakers hold it."""
        latest = None
        for ticket in self._unused.values():
            if ticket.is_granted or ticket.gate.open_since is None:
                return None
            latest = max(latest or 0.0, ticket.gate.open_since + self._gates.max_wait_s)
        return latest

    def parking(self) -> float | None:
        """If it has been, when to try again."""
        park_at = self.park_at()
        if park_at is None or time.time() < park_at:
            return None
        return min(ticket.gate.test_at for ticket in self._unused.values())

    def close(self) -> None:
        for tickets in (self._unused, self._in_use):
            while tickets:
                ticket = tickets.popitem()[1]
                ticket.gate.leave(ticket, None)
