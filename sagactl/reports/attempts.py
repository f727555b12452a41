"""What each attempt printed or answered, with secrets masked."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sagactl.core.event_data import AttemptStart, Result
from sagactl.core.events import Event, EventOf, EventType, is_a
from sagactl.core.outcomes import EFFECTS, Effect, Ending
from sagactl.core.values.stored_text import Losses
from sagactl.reports.words import direction_of, timestamp
from sagactl.secrets.masking.tokens import shown, shown_data

NOT_YET, NOT_THERE = "not yet", "not there"


class Attempt(NamedTuple):
    start: EventOf[AttemptStart]
    end: Event
    # Why its answer was not accepted, although the attempt succeeded.
    shortfall: str | None = None


class AttemptLog(Result):
    step: str
    direction: str
    # Which of a snapshot's readings.
    moment: str | None
    attempt: int
    key: str
    at: str
    effect: Effect
    error: str | None
    # Why its answer was not accepted.
    unmet: str | None


def shortfalls(events: Iterable[Event]) -> dict[int, str]:
    """Why attempts that succeeded were not accepted, by the `seq` of their ends.

    An `expect` or a poll's `until` is judged after the answer is recorded, so the reason is in
    the step's next event.
    """
    found, answered = {}, dict[str | None, int]()
    for event in events:
        if event.type is EventType.ATTEMPT_SUCCEEDED:
            answered[event.step] = event.seq
        elif event.type is not EventType.STEP_DOOMED and (seq := answered.pop(event.step, None)):
            if event.type in (EventType.STEP_FAILED, EventType.STEP_STUCK):
                found[seq] = shown(event.data.get("error") or "failed")
            elif event.data.get("reason") == "poll":
                found[seq] = NOT_YET
    return found


def attempts_in(events: list[Event]) -> Iterator[Attempt]:
    started, unmet = {}, shortfalls(events)
    for event in events:
        if is_a(event, EventType.ATTEMPT_STARTED):
            started[event.step] = event
        elif event.type in EFFECTS and event.step:
            yield Attempt(started[event.step], event, unmet.get(event.seq))


def found_nothing(start: Event | EventOf[AttemptStart], end: Event) -> bool:
    """Whether a snapshot read that its thing is not there, which is stored as a failure."""
    return "moment" in start.data and end.data.get("ending") == Ending.REFUSED


def log_of(attempt: Attempt, losses: Losses) -> AttemptLog:
    """Loads the attempt's long texts, so many logs are best made one at a time."""
    start, end, shortfall = attempt
    data = shown_data(losses.loaded(end))
    result: Result = data.get("result", {}).copy()
    result.pop("ending", None)
    log: AttemptLog = {
        "step": end.step or "",
        "direction": direction_of(start.data),
        "moment": start.data.get("moment"),
        "attempt": start.data["attempt"],
        "key": start.data["key"],
        "at": timestamp(start.at, with_ms=True),
        "effect": EFFECTS[end.type],
        "error": data.get("error") or (None if shortfall == NOT_YET else shortfall),
        "unmet": shortfall,
        **result,
    }
    if found_nothing(start, end):
        log["error"] = None
    return log


def ending_of(attempt: AttemptLog) -> str:
    answer, unmet = _answer_of(attempt), attempt["unmet"]
    if attempt["moment"] and attempt["effect"] is Effect.NONE and not attempt["error"]:
        return f"{answer}, {NOT_THERE}"
    return f"{answer}, but {unmet}" if unmet and unmet != answer else answer


def _answer_of(attempt: AttemptLog) -> str:
    if "status" in attempt:
        return f"HTTP {attempt['status']}"
    if attempt.get("exit_code") is not None:
        return f"exit {attempt['exit_code']}"
    if "event" in attempt:
        return f"published {attempt['event']}"
    return attempt["error"] or "done"
