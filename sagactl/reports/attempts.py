"""What each attempt printed or answered, fit to show."""

from collections.abc import Iterator
from typing import Any

from sagactl.core.calls import EFFECTS
from sagactl.core.events import Event, EventType
from sagactl.core.vault import shown_data
from sagactl.reports.words import timestamp


def attempts_in(events: list[Event]) -> Iterator[dict[str, Any]]:
    started = {}
    for event in events:
        if event.type is EventType.ATTEMPT_STARTED:
            started[event.step] = event
        elif event.type in EFFECTS:
            start, data = started[event.step], shown_data(event)
            yield {
                "step": event.step,
                **{name: start.data[name] for name in ("direction", "attempt", "key")},
                "at": timestamp(start.at, with_ms=True),
                "effect": EFFECTS[event.type],
                "error": data.get("error"),
                **{k: v for k, v in data.get("result", {}).items() if k != "ending"},
            }


def ending_of(attempt: dict[str, Any]) -> str:
    if "status" in attempt:
        return f"HTTP {attempt['status']}"
    if attempt.get("exit_code") is not None:
        return f"exit {attempt['exit_code']}"
    if "event" in attempt:
        return f"published {attempt['event']}"
    return attempt["error"] or "done"
