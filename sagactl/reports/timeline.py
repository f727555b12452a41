"""A run's events as intervals: each attempt and each wait, from its start to its end."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from sagactl.core.events import Event, is_a
from sagactl.core.events import EventType as E
from sagactl.core.outcomes import EFFECTS, Effect
from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.reports.attempts import NOT_THERE, NOT_YET, found_nothing, shortfalls
from sagactl.reports.words import attempt_name, direction_of, duration
from sagactl.secrets.masking.tokens import shown

_OUTCOMES = {Effect.APPLIED: "ok", Effect.NONE: "failed", Effect.IN_DOUBT: "in doubt"}


@dataclass(slots=True, eq=False, repr=False)
class Interval:
    opening: Event
    # An attempt's direction; or backoff, poll, sleep, approval or held.
    kind: str
    # None while it lasts.
    end: float | None = None
    # For an attempt: ok, not yet, failed or in doubt. See also `timeline_of`.
    outcome: str = ""
    detail: str = ""

    @property
    def step(self) -> str:
        return self.opening.step or ""

    @property
    def start(self) -> float:
        return self.opening.at

    @property
    def is_attempt(self) -> bool:
        return self.opening.type is E.ATTEMPT_STARTED

    @property
    def label(self) -> str:
        data = self.opening.data
        number = data.get("attempt", 1)
        name = attempt_name(data | {"attempt": 1}) if self.kind == "snapshot" else self.kind
        return name + (f" #{number}" if number > 1 else "")

    @property
    def took(self) -> str:
        return "no end" if self.end is None else duration(self.end - self.start)


def intervals_of(events: Sequence[Event]) -> list[Interval]:
    """The events are as stored, with secrets sealed. A step's next event ends its interval."""
    intervals, unmet = [], shortfalls(events)
    lasting: dict[str, Interval] = {}
    for event in events:
        if event.step is None:
            continue
        if interval := lasting.pop(event.step, None):
            _close(interval, event, unmet.get(event.seq))
        if kind := _kind_opened_by(event):
            lasting[event.step] = Interval(event, kind)
            intervals.append(lasting[event.step])
    return intervals


def _close(interval: Interval, event: Event, shortfall: str | None) -> None:
    interval.end = max(event.at, interval.start)
    if event.type in EFFECTS:
        status = event.data.get("result", {}).get("status")
        interval.outcome = _OUTCOMES[EFFECTS[event.type]]
        interval.detail = shown(event.data.get("error") or (f"HTTP {status}" if status else ""))
        if found_nothing(interval.opening, event):
            interval.outcome, interval.detail = "ok", NOT_THERE
        elif shortfall == NOT_YET:
            interval.outcome = NOT_YET
        elif shortfall:
            interval.outcome, interval.detail = "failed", shortfall
    elif interval.kind == "approval" and event.type is E.STEP_FAILED:
        interval.outcome = "expired"
    elif is_a(event, E.APPROVAL_ANSWERED):
        verb = "approved" if event.data["approved"] else "rejected"
        interval.detail = f"{verb} by {event.data['by']}"


def timeline_of(
    events: Sequence[Event], status: RunStatus, now: float
) -> list[tuple[Interval, tuple[float, float]]]:
    """Each interval, and its place on the axis. An interval that is still open lasts until now."""
    intervals = intervals_of(events)
    for interval in intervals:
        if interval.end is not None:
            continue
        until = interval.opening.data.get("until")
        if interval.is_attempt and status not in ACTIVE:
            interval.outcome = "in doubt"
        elif interval.is_attempt:
            interval.end, interval.outcome = max(now, interval.start), "running"
        elif status is RunStatus.ABANDONED:
            continue
        elif until is not None and until <= now:
            interval.end = max(until, interval.start)
            interval.outcome = "expired" if interval.kind == "approval" else "due"
        else:
            interval.end, interval.outcome = max(now, interval.start), "waiting"
    return list(zip(intervals, place(intervals, now), strict=True))


def _kind_opened_by(event: Event) -> str | None:
    if is_a(event, E.ATTEMPT_STARTED):
        return direction_of(event.data)
    if is_a(event, E.STEP_WAITING):
        return event.data["reason"]
    return {E.APPROVAL_REQUESTED: "approval", E.STEP_HELD: "held"}.get(event.type)


def place(intervals: Sequence[Interval], now: float) -> list[tuple[float, float]]:
    """Where each starts and ends on an axis from 0 to 1.

    Time in which nothing is being tried is shortened, or a day's sleep would hide all the rest.
    """
    spans = [(i.start, max(now, i.start) if i.end is None else i.end) for i in intervals]
    changes = dict.fromkeys(sorted({time for span in spans for time in span}), 0)
    for interval, (start, end) in zip(intervals, spans, strict=True):
        is_work = interval.is_attempt and interval.end is not None
        changes[start] += is_work
        changes[end] -= is_work
    pieces, working = [], 0
    for start, end in pairwise(changes):
        working += changes[start]
        pieces.append((end, end - start, working > 0))
    longest_idle = max(sum(length for _, length, is_work in pieces if is_work) / 4, 0.001)
    positions, total = dict.fromkeys(changes, 0.0), 0.0
    for end, length, is_work in pieces:
        total += length if is_work else min(length, longest_idle)
        positions[end] = total
    return [
        (positions[start] / (total or 1), positions[end] / (total or 1)) for start, end in spans
    ]
