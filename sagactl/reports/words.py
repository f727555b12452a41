"""How times, states and events are put into words."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.outcomes import Ending
from sagactl.core.values.model import to_readable_json
from sagactl.reports.lines import Span
from sagactl.secrets.masking.tokens import shown

STYLES = {
    "completed": "green",
    **dict.fromkeys(["running", "waiting", "queued"], "cyan"),
    **dict.fromkeys(["compensating", "compensated"], "magenta"),
    **dict.fromkeys(["paused", "interrupted", "in doubt", "cancelled", "expired"], "yellow"),
    **dict.fromkeys(["failed", "stuck"], "bold red"),
    **dict.fromkeys(["pending", "skipped", "abandoned"], "dim"),
}
_SIGNALS = {1: "SIGHUP", 2: "SIGINT", 15: "SIGTERM"}
_WAITS = {"backoff": "retrying in", "poll": "not yet; asking again in"}
_HAPPENED = {True: "it took effect", False: "it did not take effect", None: "no answer"}
_EXISTS = {True: "it exists already", False: "it does not exist yet", None: "no answer"}
_MOMENTS = {"before": "before", "after": "after", "now": "before undo", "undone": "after undo"}
_READ = {True: "it exists", False: "it does not exist", None: "no answer"}
_CHANGED = {True: "changed", False: "no change", None: "cannot tell what the step changed"}
_VERDICTS = {"undo": "undo asked for", "keep": "kept, as asked"}


def status_span(status: str) -> tuple[str, str]:
    return str(status), STYLES.get(status, "")


def tally(counts: Counter[str]) -> list[Span]:
    spans: list[Span] = []
    for status, count in counts.most_common():
        if count:
            spans += [", " if spans else "", (f"{count:,} {status}", STYLES.get(status, "yellow"))]
    return spans


def timestamp(at: float, with_ms: bool = False) -> str:
    fraction = f".{int(at % 1 * 1000):03d}" if with_ms else ""
    return time.strftime(f"%Y-%m-%dT%H:%M:%S{fraction}Z", time.gmtime(at))


def duration(seconds: float) -> str:
    seconds = max(seconds, 0.0)
    if seconds < 59.95:
        return f"{seconds * 1000:.0f}ms" if seconds < 0.9995 else f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (seconds, "s")]
    largest = parts[0 if days else 1 if hours else 2 :][:2]
    return "".join(f"{number}{unit}" for number, unit in largest if number)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def direction_of(start: Mapping[str, Any]) -> str:
    """Of an attempt: forward, probe, snapshot or compensation."""
    return "snapshot" if "moment" in start else str(start["direction"])


def attempt_name(start: Mapping[str, Any]) -> str:
    """Such as `forward attempt 1`, `snapshot before` or `snapshot after, attempt 2`."""
    number = start["attempt"]
    if not start.get("moment"):
        return f"{start['direction']} attempt {number}"
    return f"snapshot {_MOMENTS[start['moment']]}" + (f", attempt {number}" if number > 1 else "")


def describe(event: Event, data: dict[str, Any]) -> str:
    """What happened, in a few words. `data` is the event's own, with its secrets masked."""
    error = f": {data['error']}" if data.get("error") else ""
    by = f" by {data['by']}" if data.get("by") else ""
    note = f": {data['note']}" if data.get("note") else ""
    name = event.type.partition("_")[2].replace("_", " ")
    return (
        _about_attempt(event, data, error)
        or _about_step(event, data, error)
        or _about_person(event, data, by, note)
        or _about_run(event, data, error)
        or f"{'' if event.step else 'run '}{name}{by}{error}{note}"
    )


def _about_attempt(event: Event, data: dict[str, Any], error: str) -> str | None:
    match event.type:
        case E.ATTEMPT_STARTED if "moment" in data:
            return f"{attempt_name(data)}: started"
        case E.ATTEMPT_STARTED:
            what = "" if data["direction"] == "forward" else f"{data['direction']} "
            if data["direction"] == "compensation" and "index" in data:
                what += f"{data['index'] + 1}, "
            return f"{what}attempt {data['attempt']} started"
        case _ if data.get("sensitive") == "reading":
            return f"snapshot {'answered' if _was_answered(data) else 'failed'}{error}"
        case E.ATTEMPT_SUCCEEDED if "error" in data:
            return f"attempt answered late{error}"
        case E.ATTEMPT_SUCCEEDED if published := event.data.get("result", {}).get("event"):
            return f"attempt succeeded: published {shown(published)}"
        case E.ATTEMPT_SUCCEEDED:
            result = data.get("result", {})
            return "attempt succeeded" + (
                f": HTTP {result['status']}" if "status" in result else ""
            )
        case E.ATTEMPT_FAILED:
            return f"attempt failed{error}"
        case E.ATTEMPT_IN_DOUBT:
            return f"attempt in doubt{error}"
    return None


def _was_answered(end: dict[str, Any]) -> bool:
    return end.get("ending") in (None, Ending.REFUSED)


def _about_step(event: Event, data: dict[str, Any], error: str) -> str | None:
    match event.type:
        case E.STEP_STARTED if "items" in data:
            return f"started, with {counted(len(data['items']), 'item')}"
        case E.STEP_WAITING:
            verb = _WAITS.get(data["reason"], "sleeping for")
            return f"{verb} {duration(data['until'] - event.at)}"
        case E.STEP_HELD:
            return f"waiting for its turn at {data['origin']}"
        case E.STEP_PROBED if "exists" in data:
            return f"snapshot: {_CHANGED[data['happened']]}"
        case E.STEP_CHECKED if "moment" in data:
            return f"snapshot: {_READ[data['exists']]}"
        case E.STEP_COMPENSATED if data.get("verified"):
            return "compensated, and reads as it did before"
        case E.STEP_PROBED:
            return f"probed: {_HAPPENED[data['happened']]}"
        case E.STEP_CHECKED:
            return f"probed: {_EXISTS[data['exists']]}"
        case E.STEP_COMPENSATED if data.get("skipped"):
            return "left as it is: the `when` of its undo is false"
        case E.STEP_STUCK if data.get("asks"):
            return f"its undo waits for a decision{error}"
        case E.STEP_DOOMED:
            return "stops going forward"
        case E.STEP_FAILED if data.get("owes"):
            return f"failed, and is to be undone{error}"
        case E.STEP_FAILED if data["tolerated"]:
            return f"failed, and the run goes on{error}"
    return None


def _about_person(event: Event, data: dict[str, Any], by: str, note: str) -> str | None:
    match event.type:
        case E.APPROVAL_REQUESTED:
            until = f" (until {timestamp(data['until'])})" if data.get("until") else ""
            return f"asks: {data['prompt']}{until}"
        case E.APPROVAL_ANSWERED:
            given = f" with {to_readable_json(data['inputs'])}" if "inputs" in data else ""
            return f"{'approved' if data['approved'] else 'rejected'}{by}{given}{note}"
        case E.COMPENSATION_REQUESTED:
            return f"compensation requested{by}{', with --force' if data['force'] else ''}{note}"
        case E.STEP_RESOLVED:
            return _VERDICTS.get(data["verdict"], f"resolved as {data['verdict']}") + by + note
    return None


def _about_run(event: Event, data: dict[str, Any], error: str) -> str | None:
    match event.type:
        case E.REQUEST_REFUSED:
            return f"request refused{error}"
        case E.RUN_HALTED:
            return f"run stops going forward{error}"
        case E.RUN_FINALIZING:
            return "run starts its finally steps"
        case E.RUN_WAITING if data.get("until"):
            return f"run waiting until {timestamp(data['until'])}"
        case E.RUN_INTERRUPTED:
            return f"run interrupted by {_SIGNALS.get(data['signal'], 'a signal')}"
    return None
