"""How an attempt can end, and what each ending says of the world."""

from collections.abc import Mapping
from enum import Enum, StrEnum, auto
from typing import Any

from msgspec import Struct

from sagactl.core.event_data import AttemptEnd, Result
from sagactl.core.events import Event, EventOf, EventType


class Effect(StrEnum):
    """Did it happen? The graver answer comes later."""

    NONE = auto()
    IN_DOUBT = auto()
    PARTIAL = auto()
    APPLIED = auto()

    @property
    def is_unsure(self) -> bool:
        return self in (Effect.IN_DOUBT, Effect.PARTIAL)


class Owner(StrEnum):
    """Whose is the thing that the step's undo would act on?"""

    UNKNOWN = auto()
    OURS = auto()
    # There is a sign that it was there before.
    THEIRS = auto()


class Activity(StrEnum):
    """Can anything of it still act? The graver answer comes later."""

    ENDED = auto()
    MAY_LAND = auto()
    RUNNING = auto()


class Again(Enum):
    """When another try could end otherwise. `rules/consent.py` says whether one is safe."""

    NEVER = auto()
    IN_A_POLL = auto()
    ON_RETRY = auto()
    # The trouble was sagactl's own, so it uses up none of the step's attempts.
    FOR_FREE = auto()


class Meaning(Struct, frozen=True):
    effect: Effect
    again: Again
    activity: Activity = Activity.ENDED
    owner: Owner = Owner.UNKNOWN


class Ending(StrEnum):
    DONE = auto()
    LATE = auto()  # It succeeded after its timeout.
    UNBUILT = auto()  # It could not be built or started.
    PUT_OFF = auto()  # sagactl could not send it yet.
    UNAVAILABLE = auto()  # No connection, or "not now".
    REFUSED = auto()  # A code in the action's `refused`.
    REJECTED = auto()  # Any other no.
    TAKEN = auto()  # "It exists already."
    FAILED = auto()  # One program's own failure.
    HALFWAY = auto()  # A script failed, and may have changed something first.
    UNCLEAR = auto()  # A 5xx, a signal, or a command's timeout.
    UNFINISHED = auto()  # The same, of a script that was seen to get past a change.
    UNUSABLE = auto()  # An answer that is neither yes nor no, such as a redirect.
    MAYBE_TAKEN = auto()  # It may have acted, or have met a thing that exists.
    UNANSWERED = auto()
    LOST = auto()  # sagactl did not see the end.
    ELSEWHERE = auto()  # Lost, and started on another machine.
    UNSTOPPED = auto()  # A process of it is, or may be, alive.


MEANINGS = {
    Ending.DONE: Meaning(Effect.APPLIED, Again.IN_A_POLL, owner=Owner.OURS),
    Ending.LATE: Meaning(Effect.APPLIED, Again.IN_A_POLL, owner=Owner.OURS),
    Ending.UNBUILT: Meaning(Effect.NONE, Again.NEVER),
    Ending.PUT_OFF: Meaning(Effect.NONE, Again.FOR_FREE),
    Ending.UNAVAILABLE: Meaning(Effect.NONE, Again.ON_RETRY),
    Ending.REFUSED: Meaning(Effect.NONE, Again.IN_A_POLL),
    Ending.REJECTED: Meaning(Effect.NONE, Again.IN_A_POLL),
    Ending.TAKEN: Meaning(Effect.NONE, Again.IN_A_POLL, owner=Owner.THEIRS),
    Ending.FAILED: Meaning(Effect.NONE, Again.ON_RETRY),
    Ending.HALFWAY: Meaning(Effect.PARTIAL, Again.ON_RETRY, owner=Owner.THEIRS),
    Ending.UNCLEAR: Meaning(Effect.IN_DOUBT, Again.ON_RETRY),
    Ending.UNFINISHED: Meaning(Effect.IN_DOUBT, Again.ON_RETRY),
    Ending.UNUSABLE: Meaning(Effect.IN_DOUBT, Again.IN_A_POLL),
    Ending.MAYBE_TAKEN: Meaning(Effect.IN_DOUBT, Again.ON_RETRY, owner=Owner.THEIRS),
    Ending.UNANSWERED: Meaning(Effect.IN_DOUBT, Again.ON_RETRY, Activity.MAY_LAND),
    Ending.LOST: Meaning(Effect.IN_DOUBT, Again.FOR_FREE),
    Ending.ELSEWHERE: Meaning(Effect.IN_DOUBT, Again.FOR_FREE, Activity.RUNNING),
    Ending.UNSTOPPED: Meaning(Effect.IN_DOUBT, Again.NEVER, Activity.RUNNING),
}
# The events that end an attempt, and the effect of each unless its data says otherwise.
EFFECTS: dict[EventType, Effect] = {
    EventType.ATTEMPT_SUCCEEDED: Effect.APPLIED,
    EventType.ATTEMPT_FAILED: Effect.NONE,
    EventType.ATTEMPT_IN_DOUBT: Effect.IN_DOUBT,
}


class Outcome(Struct, frozen=True):
    ending: Ending
    result: Result | None = None
    error: str | None = None
    retry_after_s: float | None = None
    # A drill's fault is not to be tried again, whatever its ending.
    is_final: bool = False

    @property
    def effect(self) -> Effect:
        return MEANINGS[self.ending].effect

    @property
    def again(self) -> Again:
        return Again.NEVER if self.is_final else MEANINGS[self.ending].again

    @property
    def retryable(self) -> bool:
        return self.again is Again.ON_RETRY

    @classmethod
    def from_event(cls, event: Event | EventOf[AttemptEnd]) -> "Outcome":
        data: Mapping[str, Any] = event.data
        ending = Ending(data.get("ending", Ending.DONE))
        more = data.get("result"), data.get("error"), data.get("retry_after_s"), "is_final" in data
        return cls(ending, *more)


LOST = Outcome(Ending.LOST, error="the runner stopped before it saw the outcome")
ELSEWHERE = Outcome(
    Ending.ELSEWHERE, error="it was started on another machine, and may still be running there"
)
