"""What each attempt printed or answered, fit to show."""

from collections.abc import Iterator

from sagactl.core.calls import EFFECTS, Effect
from sagactl.core.event_data import Result
from sagactl.core.events import Event, EventType, is_a
from sagactl.core.tokens import shown_data
from sagactl.reports.words import timestamp


class AttemptLog(Result):
    step: str
    direction: str
    attempt: int
    key: str
    at: str
    effect: Effect
    error: str | None


def attempts_in(events: list[Event]) -> Iterator[AttemptLog]:
    started = {}
    for event in events:
        if is_a(event, EventType.ATTEMPT_STARTED):
            started[event.step] = event
        elif event.type in EFFECTS and event.step:
            start, data = started[event.step], shown_data(event)
            result: Result = data.get("result", {}).copy()
            result.pop("ending", None)
            yield {
                "step": event.step,
                "direction": start.data["direction"],
                "attempt": start.data["attempt"],
                "key": start.data["key"],
                "at": timestamp(start.at, with_ms=True),
                "effect": EFFECTS[event.type],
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
