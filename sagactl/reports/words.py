"""How times, states and events are put into words."""

import time
from collections import Counter
from typing import Any

from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.values.model import to_readable_json
from sagactl.reports.lines import Span
from sagactl.secrets.masking.tokens import shown

STYLES = {
    **dict.fromkeys(["completed"], "green"),
    **dict.fromkeys(["running", "waiting", "queued"], "cyan"),
    **dict.fromkeys(["compensating", "compensated"], "magenta"),
    **dict.fromkeys(["paused", "interrupted", "in doubt", "cancelled", "expired"], "yellow"),
    **dict.fromkeys(["failed", "stuck"], "bold red"),
    **dict.fromkeys(["pending", "skipped", "abandoned"], "dim"),
}
_SIGNALS = {1: "SIGHUP", 2: "SIGINT", 15: "SIGTERM"}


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


def describe(event: Event, data: dict[str, Any]) -> str:
    """`data` is the event's, made fit to show."""
    name = event.type.partition("_")[2].replace("_", " ")
    error = f": {data['error']}" if data.get("error") else ""
    by = f" by {data['by']}" if data.get("by") else ""
    note = f": {data['note']}" if data.get("note") else ""
    until = data.get("until")
    match event.type:
        case E.ATTEMPT_STARTED:
            what = "" if data["direction"] == "forward" else f"{data['direction']} "
            if data["direction"] == "compensation" and "index" in data:
                what += f"{data['index'] + 1}, "
            return f"{what}attempt {data['attempt']} started"
        case E.ATTEMPT_SUCCEEDED if "error" in data:
            return f"attempt answered late{error}"
        case E.ATTEMPT_SUCCEEDED:
            result = data.get("result", {})
            answer = f": HTTP {result['status']}" if "status" in result else ""
            if published := event.data.get("result", {}).get("event"):
                answer = f": published {shown(published)}"
            return f"attempt succeeded{answer}"
        case E.ATTEMPT_FAILED | E.ATTEMPT_IN_DOUBT:
            return f"attempt {name}{error}"
        case E.STEP_STARTED if "items" in data:
            return f"started, with {counted(len(data['items']), 'item')}"
        case E.STEP_WAITING:
            verb = {"backoff": "retrying in", "poll": "not yet; asking again in"}
            return (
                f"{verb.get(data['reason'], 'sleeping for')} {duration(data['until'] - event.at)}"
            )
        case E.STEP_HELD:
            return f"waiting for its turn at {data['origin']}"
        case E.STEP_PROBED:
            finding = {True: "it took effect", False: "it did not take effect", None: "no answer"}
            return f"probed: {finding[data['happened']]}"
        case E.STEP_CHECKED:
            finding = {True: "it exists already", False: "it does not exist yet", None: "no answer"}
            return f"probed: {finding[data['exists']]}"
        case E.STEP_COMPENSATED if data.get("skipped"):
            return "left as it is: the `when` of its undo is false"
        case E.STEP_RESOLVED if data["verdict"] in ("undo", "keep"):
            return (
                f"{'undo asked for' if data['verdict'] == 'undo' else 'kept, as asked'}{by}{note}"
            )
        case E.STEP_DOOMED:
            return "stops going forward"
        case E.STEP_FAILED if data.get("owes"):
            return f"failed, and is to be undone{error}"
        case E.STEP_FAILED if data["tolerated"]:
            return f"failed, and the run goes on{error}"
        case E.APPROVAL_REQUESTED:
            return f"asks: {data['prompt']}" + (f" (until {timestamp(until)})" if until else "")
        case E.APPROVAL_ANSWERED:
            given = f" with {to_readable_json(data['inputs'])}" if "inputs" in data else ""
            return f"{'approved' if data['approved'] else 'rejected'}{by}{given}{note}"
        case E.COMPENSATION_REQUESTED:
            return f"compensation requested{by}{', with --force' if data['force'] else ''}{note}"
        case E.STEP_RESOLVED:
            return f"resolved as {data['verdict']}{by}{note}"
        case E.REQUEST_REFUSED:
            return f"request refused{error}"
        case E.RUN_HALTED:
            return f"run stops going forward{error}"
        case E.RUN_FINALIZING:
            return "run starts its finally steps"
        case E.RUN_WAITING if until:
            return f"run waiting until {timestamp(until)}"
        case E.RUN_INTERRUPTED:
            return f"run interrupted by {_SIGNALS.get(data['signal'], 'a signal')}"
    return f"{'' if event.step else 'run '}{name}{by}{error}{note}"
