"""Events: the facts that make up a run. Their names and data are the journal's format."""

from collections.abc import Callable
from decimal import Decimal
from enum import StrEnum, auto
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    ParamSpec,
    TypeGuard,
    TypeVar,
    cast,
)

from msgspec import Struct

from sagactl.core import event_data as d
from sagactl.core.values.json_types import Fields

Keys = ParamSpec("Keys")
Data = TypeVar("Data", covariant=True)

# mypy gives all the members of an enum one type, so it is shown a plain class of strings instead.
# Each member can then carry the type of its data, by which `record` and `is_a` are checked.
if TYPE_CHECKING:

    class _Enum(str):
        value: str

else:
    _Enum = StrEnum


def _holds(data: Callable[Keys, Data]) -> "Holding[Keys, Data]":
    return cast("Holding[Keys, Data]", auto())


class EventType(_Enum):
    """Each is stored as its name in lower case."""

    RUN_STARTED = _holds(d.Start)
    RUN_RESUMED = _holds(d.Resumption)
    RUN_HALTED = _holds(d.Halt)
    RUN_COMPENSATING = _holds(d.Nothing)
    RUN_FINALIZING = _holds(d.Finalizing)
    RUN_WAITING = _holds(d.Parking)
    RUN_INTERRUPTED = _holds(d.Interruption)
    RUN_PAUSED = _holds(d.Trouble)
    RUN_STUCK = _holds(d.Stuck)
    RUN_COMPLETED = _holds(d.Outputs)
    RUN_COMPENSATED = _holds(d.Nothing)
    RUN_ABANDONED = _holds(d.Signed)
    RUN_AMENDED = _holds(d.Amendment)
    RUN_ESCALATING = _holds(d.Epilogue)
    RUN_ESCALATED = _holds(d.Nothing)

    COMPENSATION_REQUESTED = _holds(d.UndoRequest)
    REQUEST_REFUSED = _holds(d.Refusal)

    STEP_STARTED = _holds(d.BlockStart)
    STEP_SKIPPED = _holds(d.Nothing)
    STEP_WAITING = _holds(d.Wait)
    STEP_HELD = _holds(d.Hold)
    STEP_CHECKED = _holds(d.Check)
    STEP_PROBED = _holds(d.Finding)
    STEP_RESOLVED = _holds(d.Resolution)
    STEP_DOOMED = _holds(d.Nothing)
    STEP_COMPLETED = _holds(d.Outputs)
    STEP_FAILED = _holds(d.Failure)
    STEP_CANCELLED = _holds(d.Trouble)
    STEP_COMPENSATING = _holds(d.Nothing)
    STEP_COMPENSATED = _holds(d.Undone)
    STEP_STUCK = _holds(d.StuckStep)

    APPROVAL_REQUESTED = _holds(d.Question)
    APPROVAL_ANSWERED = _holds(d.Reply)

    ATTEMPT_STARTED = _holds(d.AttemptStart)
    ATTEMPT_SUCCEEDED = _holds(d.AttemptEnd)
    ATTEMPT_FAILED = _holds(d.AttemptEnd)
    ATTEMPT_IN_DOUBT = _holds(d.AttemptEnd)


if TYPE_CHECKING:

    class Holding(EventType, Generic[Keys, Data]): ...

else:

    class Holding(Generic[Keys, Data]): ...


# Each ends a stretch of a run: the unit in which it is counted and traced.
RESTS = frozenset(
    EventType(f"run_{name}")
    for name in "waiting interrupted paused stuck completed compensated abandoned escalated".split()
)


class Event(Struct, frozen=True):
    # Order comes from `seq` alone: a clock may step back.
    seq: int
    at: float
    type: EventType
    step: str | None
    data: dict[str, Any]


class EventOf(Struct, Generic[Data], frozen=True):
    """For annotations: an `Event` whose type is known, and so the type of its data."""

    seq: int
    at: float
    type: EventType
    step: str | None
    data: Data


def is_a(event: Event, type: Holding[..., Data]) -> TypeGuard[EventOf[Data]]:
    return event.type is type


def stored_event(seq: int, at: float | Decimal, type: str, step: str | None, data: Fields) -> Event:
    """From JSON that was read with exact numbers. An event's own numbers are times."""
    for name, value in data.items():
        if isinstance(value, Decimal):
            data[name] = float(value)
    return Event(seq, float(at), EventType(type), step, data)
