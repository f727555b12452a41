"""Events: the facts that make up a run. Their names and data are the journal's format."""

from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple


class EventType(StrEnum):
    """The comments give each event's data; `?` marks what may be absent.

    An event about the whole run may also hold `environment`, which no rule reads.
    """

    RUN_STARTED = "run_started"  # deadline?, parent_span?, trace_flags?, trace_state?
    RUN_RESUMED = "run_resumed"  # by, retry?, deadline?, note?
    RUN_HALTED = "run_halted"  # then, error?: no more forward work starts
    RUN_COMPENSATING = "run_compensating"
    RUN_FINALIZING = "run_finalizing"  # status, outputs?
    RUN_WAITING = "run_waiting"  # until?
    RUN_INTERRUPTED = "run_interrupted"  # signal, paused
    RUN_PAUSED = "run_paused"  # error?
    RUN_STUCK = "run_stuck"  # retry_at
    RUN_COMPLETED = "run_completed"  # outputs
    RUN_COMPENSATED = "run_compensated"
    RUN_ABANDONED = "run_abandoned"  # by, note
    RUN_AMENDED = "run_amended"  # by, note, diff, replaced?: undos in flight that changed
    RUN_ESCALATING = "run_escalating"
    RUN_ESCALATED = "run_escalated"

    COMPENSATION_REQUESTED = "compensation_requested"  # by, force, note
    REQUEST_REFUSED = "request_refused"  # error, request

    STEP_STARTED = "step_started"  # items? or inputs?
    STEP_SKIPPED = "step_skipped"
    STEP_WAITING = "step_waiting"  # until, reason: backoff, poll or sleep
    STEP_HELD = "step_held"  # direction, index?, origin: by its bulkhead or its breaker
    STEP_CHECKED = "step_checked"  # exists: true, false or null; asked before the action
    STEP_PROBED = "step_probed"  # happened: true, false or null
    STEP_RESOLVED = "step_resolved"  # verdict, by, note, result?, sensitive?
    STEP_COMPLETED = "step_completed"  # outputs?
    STEP_FAILED = "step_failed"  # error, then, tolerated
    STEP_CANCELLED = "step_cancelled"
    STEP_COMPENSATING = "step_compensating"
    STEP_COMPENSATED = "step_compensated"  # skipped?: no compensation's `when` held
    STEP_STUCK = "step_stuck"  # error?, holds: whether earlier steps stay in place

    APPROVAL_REQUESTED = "approval_requested"  # prompt, until?
    APPROVAL_ANSWERED = "approval_answered"  # approved, by, answered_at, note

    ATTEMPT_STARTED = "attempt_started"  # direction, attempt, key, index?, round?, site?
    # These three hold the fields of an Outcome that differ from their defaults, and sensitive?.
    ATTEMPT_SUCCEEDED = "attempt_succeeded"
    ATTEMPT_FAILED = "attempt_failed"
    ATTEMPT_IN_DOUBT = "attempt_in_doubt"


# Each ends a stretch of a run: the unit in which it is counted and traced.
RESTS = frozenset(
    EventType(f"run_{name}")
    for name in "waiting interrupted paused stuck completed compensated abandoned escalated".split()
)


class Event(NamedTuple):
    # Order comes from `seq` alone: a clock may step back.
    seq: int
    at: float
    type: EventType
    step: str | None
    data: dict[str, Any]


def stored_event(seq: int, at: Any, type: str, step: str | None, data: dict[str, Any]) -> Event:
    """From JSON that was read with exact numbers. An event's own numbers are times."""
    for name, value in data.items():
        if isinstance(value, Decimal):
            data[name] = float(value)
    return Event(seq, float(at), EventType(type), step, data)
