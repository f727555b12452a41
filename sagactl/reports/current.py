"""What a run is doing at this moment, which its events alone cannot tell.

The same open attempt is healthy while its process lives, and in doubt once that has died.
"""

from collections.abc import Iterator

from msgspec import Struct

from sagactl.core.calls import Role
from sagactl.core.outcomes import Effect
from sagactl.core.state import Phase, RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import ACTIVE, BUSY, RunStatus
from sagactl.reports.words import duration


class Question(Struct, frozen=True):
    """An approval that nobody has answered. Its prompt is masked."""

    step: StepState
    # The step's path and item.
    label: str
    prompt: str
    until: float | None
    is_expired: bool


class Activity(Struct, frozen=True):
    step: StepState
    # running, compensating or waiting.
    state: str
    what: str
    # When an attempt started, and when a wait will end.
    since: float | None = None
    until: float | None = None

    def timing(self, now: float) -> str:
        if self.since is not None:
            return f"for {duration(now - self.since)}"
        if self.until is None:
            return ""
        return f"{duration(self.until - now)} left" if self.until > now else "due"


class Present:
    """A run's state at the time `now`. It `is_live` if a process is driving it."""

    def __init__(self, state: RunState, status: RunStatus, now: float) -> None:
        self._state, self._status, self.now = state, status, now
        self.is_live = status in ACTIVE

    def is_under_way(self, step: StepState) -> bool:
        """Whether a live process is trying the step, and no earlier attempt left it in doubt."""
        return self.is_live and step.effect is Effect.NONE and step.possible_effect != step.effect

    def is_in_doubt(self, step: StepState) -> bool:
        return step.possible_effect.is_unsure and not self.is_under_way(step)

    def has_expired(self, step: StepState) -> bool:
        return step.prompt is not None and step.wake_at is not None and step.wake_at <= self.now

    def state_of(self, step: StepState) -> str:
        """The step's status, or a truer word if that says it is busy and nothing runs."""
        state = self._state
        if step.status not in BUSY:
            return str(step.status)
        if state.abandonment:
            return "abandoned"
        if self.has_expired(step):
            return "expired"
        if step in state.waiting or step in state.held or self._status is RunStatus.WAITING:
            return "waiting"
        is_driven = self.is_live or state.phase is Phase.ESCALATION
        return str(step.status) if is_driven else "interrupted"

    def activities(self) -> Iterator[Activity]:
        """The attempts, oldest first, and then the waits that need no person."""
        state = self._state
        for step in state.in_flight if self.is_live else ():
            assert step.current and step.current.open_attempt
            start = step.current.open_attempt.at
            yield Activity(step, str(step.status), _attempt(step, step.current.count), start)
        if not self.is_live and self._status is not RunStatus.WAITING:
            return
        for step in state.waiting:
            if step.prompt is None:
                what = f"before {_attempt(step, step.current.count + 1)}" if step.current else ""
                yield Activity(step, "waiting", what or "sleeping", until=step.wake_at)
        for step, origin in state.held.items():
            yield Activity(step, "waiting", f"for its turn at {origin}")


def _attempt(step: StepState, number: int) -> str:
    assert step.current is not None
    role = {Role.PROBE: "probe ", Role.COMPENSATION: "undo "}.get(step.current.role, "")
    if step.current.action.moment:
        role = "snapshot "
    return f"{role}attempt {number}"
