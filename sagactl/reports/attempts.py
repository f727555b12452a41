"""What each attempt printed or answered, fit to show."""

from collections.abc import Iterator

from sagactl.core.calls import EFFECTS, Effect
from sagactl.core.event_data import AttemptStart, Result
from sagactl.core.events import Event, EventOf, EventType, is_a
from sagactl.core.stored_text import Losses
from sagactl.core.tokens import shown_data
from sagactl.reports.words import timestamp

# The events that start and end it.
Attempt = tuple[EventOf[AttemptStart], Event]


class AttemptLog(Result):
    step: str
    direction: str
    attempt: int
    key: str
    at: str
    effect: Effect
    error: str | None


def attempts_in(events: list[Event]) -> Iterator[Attempt]:
    started = {}
    for event in events:
        if is_a(event, EventType.ATTEMPT_STARTED):
            started[event.step] = event
        elif event.type in EFFECTS and event.step:
            yield started[event.step], event


def log_of(attempt: Attempt, losses: Losses) -> AttemptLog:
    """It loads the attempt's long texts, so many logs are best made one at a time."""
    start, end = attempt
    data = shown_data(losses.loaded(end))
    result: Result = data.get("result", {}).copy()
    result.pop("ending", None)
    return {
        "step": end.step or "",
        "direction": start.data["direction"],
        "attempt": start.data["attempt"],
        "key": start.data["key"],
        "at": timestamp(start.at, with_ms=True),
        "effect": EFFECTS[end.type],
        "error": data.get("error"),
        **result,
    }


def ending_of(attempt: AttemptLog) -> str:
    if "status" in attempt:
        return f"HTTP {attempt['status']}"
    if attempt.get("exit_code") is not None:
        return f"exit {attempt['exit_code']}"
    if "event" in attempt:
        return f"published {attempt['event']}"
    return attempt["error"] or "done"
