"""All that can reach a run from outside."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import asdict

from sagactl.core.events import Event, EventType
from sagactl.core.outcomes import Outcome
from sagactl.core.values.json_types import Fields

# How `by` starts in a request that an event made.
BY_EVENT = "event "
# The fields of a request that may hold a secret.
FREELY_TYPED = ("note", "result", "inputs")


class Ended(Struct, frozen=True):
    step: str
    outcome: Outcome


class Admitted(Struct, frozen=True):
    """A call that was held back may now go."""

    step: str


class Park(Struct, frozen=True):
    """The run's calls have been held back for too long: leave it for later."""

    until: float


class Interrupt(Struct, frozen=True):
    signal: int
    # A person stopped it, so no sweep may carry it on.
    pause: bool


class Resume(Struct, frozen=True):
    """Start the run, or carry it on."""

    by: str = ""
    # Also repeat what is in doubt and not idempotent.
    retry: bool = False


class Compensate(Struct, frozen=True):
    by: str = ""
    force: bool = False
    note: str = ""
    # Of the steps whose undo does not run unasked: those to undo, and those to leave as they are.
    undo: Sequence[str] = ()
    keep: Sequence[str] = ()


class Answer(Struct, frozen=True):
    step: str
    approved: bool
    by: str
    at: float
    note: str = ""
    # What the approval asked for, checked and with its defaults.
    inputs: Fields | None = None


class Verdict(StrEnum):
    DONE = "done"
    NOT_DONE = "not-done"
    UNDONE = "undone"
    # These two come with a request to compensate, or have only the step's unit undone.
    UNDO = "undo"
    KEEP = "keep"


class Resolve(Struct, frozen=True):
    """What a person has found to be true of a step."""

    step: str
    verdict: Verdict
    by: str
    note: str
    result: Mapping[str, object] | None = None


class Abandon(Struct, frozen=True):
    """Give the run up as it is. Only for a run that no process is driving."""

    by: str
    note: str

    def as_event(self, seq: int, now: float) -> Event:
        """For a run whose history is damaged, and which therefore can have no machine."""
        return Event(seq, now, EventType.RUN_ABANDONED, None, asdict(self))


Request = Resume | Compensate | Answer | Resolve | Abandon
Notice = Ended | Admitted | Park | Interrupt | Request
