"""All that can reach a run from outside."""

from typing import NamedTuple

from sagactl.core.calls import Outcome


class Ended(NamedTuple):
    step: str
    outcome: Outcome


class Admitted(NamedTuple):
    """A call that was held back may now go."""

    step: str


class Park(NamedTuple):
    """The run's calls have been held back for too long: leave it for later."""

    until: float


class Interrupt(NamedTuple):
    signal: int
    # A person stopped it, so no sweep may carry it on.
    pause: bool


class Resume(NamedTuple):
    """Start the run, or carry it on."""

    by: str = ""
    # Also repeat what is in doubt and not idempotent.
    retry: bool = False


class Compensate(NamedTuple):
    by: str = ""
    force: bool = False


class Answer(NamedTuple):
    step: str
    approved: bool
    by: str
    at: float
    note: str = ""


Request = Resume | Compensate | Answer
News = Ended | Admitted | Park | Interrupt | Request
