"""What the machine asks a host to try, and what comes of it."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from itertools import compress
from typing import Any, NamedTuple

from sagactl.core.event_data import AttemptEnd, Result
from sagactl.core.events import Event, EventOf, EventType, Holding
from sagactl.core.identity import Identity
from sagactl.core.plan import Action, Names


class Role(StrEnum):
    FORWARD = "forward"
    PROBE = "probe"
    COMPENSATION = "compensation"


class Effect(StrEnum):
    """The answer to "did it happen?"."""

    NONE = "none"
    IN_DOUBT = "in_doubt"
    APPLIED = "applied"


# Asked, with a step's path, an origin and a role, before a request's start is recorded: a call
# that waited for its turn after that would be in doubt, though unsent, if the runner died.
Admit = Callable[[str, str, Role], bool]


class Call(NamedTuple):
    """One attempt at one action."""

    run: Identity
    step: str
    role: Role
    action: Action
    names: Names
    key: str
    forward_key: str
    attempt: int
    # The number of the event that started it, which no other attempt of the run shares.
    seq: int
    timeout_s: float
    # Whether an earlier attempt under this key may have taken effect.
    in_doubt: bool
    # Set if a process that is now gone started it: find out how it ended, and send nothing.
    adopted: bool = False
    # That of the process which started it; see `Conditions`.
    boot_id: str | None = None

    @property
    def direction(self) -> str:
        return "compensation" if self.role is Role.COMPENSATION else "forward"

    @property
    def traceparent(self) -> str:
        return f"00-{self.run.trace_id}-{self.run.span_id(self.seq)}-{self.run.trace_flags}"


class Outcome(NamedTuple):
    effect: Effect
    result: Result | None = None
    error: str | None = None
    # Whether another try could end otherwise. Whether one is safe is for the machine to say.
    retryable: bool = False
    retry_after_s: float | None = None
    # The answer was in the action's `refused` list.
    refused: bool = False
    # The request could not be built, so trying again cannot help.
    unrendered: bool = False
    # The runner died during the attempt, which is no fault of the participant's.
    lost: bool = False
    # It is a command on another machine, and may still be running there.
    elsewhere: bool = False
    # The service said that it did not handle the request.
    unhandled: bool = False
    # The service said that the thing is there already.
    exists: bool = False
    # The service itself never answered, so it may still be working on the request.
    unanswered: bool = False
    # The answer came after the timeout.
    late: bool = False
    # A script failed after a command that can change something.
    halfway: bool = False

    @property
    def is_unstopped(self) -> bool:
        """A process of the command's is, or may be, alive on this very machine."""
        return self.elsewhere and not self.lost

    def as_event(self) -> tuple[Holding[..., AttemptEnd], dict[str, Any]]:
        data = dict(compress(zip(_FIELDS, self[1:], strict=True), self[1:]))
        return _EVENT_TYPES[self.effect], data

    @classmethod
    def from_event(cls, event: Event | EventOf[AttemptEnd]) -> "Outcome":
        data: Mapping[str, Any] = event.data
        if "sensitive" in data:
            data = {name: value for name, value in data.items() if name != "sensitive"}
        return cls(EFFECTS[event.type], **data)


_FIELDS = Outcome._fields[1:]
_EVENT_TYPES = {
    Effect.APPLIED: EventType.ATTEMPT_SUCCEEDED,
    Effect.NONE: EventType.ATTEMPT_FAILED,
    Effect.IN_DOUBT: EventType.ATTEMPT_IN_DOUBT,
}
# The events that end an attempt.
EFFECTS: dict[EventType, Effect] = {
    event_type: effect for effect, event_type in _EVENT_TYPES.items()
}

LOST = Outcome(Effect.IN_DOUBT, error="the runner stopped before it saw the outcome", lost=True)
ELSEWHERE = LOST._replace(
    error="it was started on another machine, and may still be running there", elsewhere=True
)
