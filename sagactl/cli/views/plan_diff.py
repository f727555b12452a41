"""Shows what `plan --diff` has found."""

from collections import Counter

from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import to_readable_json
from sagactl.errors import some_of
from sagactl.rehearsal.forecast import Forecast, Prospect, StepForecast
from sagactl.reports.differences import change_lines
from sagactl.reports.lines import Line

# For each prospect: its words after a step's name, those after a count, and its colour.
_WORDS = {
    Prospect.CREATE: ("would create", "to create", "green"),
    Prospect.UPDATE: ("would update", "to update", "yellow"),
    Prospect.DELETE: ("would delete", "to delete", "red"),
    Prospect.NO_CHANGE: ("no change", "with no change", "dim"),
    Prospect.FAIL: ("would fail", "to fail", "bold red"),
    Prospect.UNKNOWN: ("new value unknown", "with an unknown new value", "cyan"),
    Prospect.NOT_READ: ("not read", "not read", "yellow"),
    Prospect.UNREADABLE: ("error", "unreadable", "bold red"),
}
_LEFT_OUT = "It does not send these. The server may drop them, or keep them as its own:"
_INDENT = "    "


def forecast_json(saga: str, forecast: Forecast) -> Fields:
    steps: list[Fields] = [
        {
            "id": step.path,
            "prospect": step.prospect,
            "reason": step.reason or None,
            "only_if": list(step.only_if),
            "exists": step.exists,
            "now": step.now,
            "changes": list(step.changes),
            "left_out": list(step.left_out),
        }
        for step in forecast.steps
    ]
    return {"saga": saga, "steps": steps, "without_snapshot": forecast.unseen}


def forecast_lines(saga: str, forecast: Forecast) -> list[Line]:
    lines = [line for step in forecast.steps for line in _step(step)]
    if forecast.unseen:
        lines.append([(f"no snapshot, so not shown: {some_of(forecast.unseen)}", "dim")])
    counts = Counter(step.prospect for step in forecast.steps)
    summary = ", ".join(f"{counts[p]:,} {words[1]}" for p, words in _WORDS.items() if counts[p])
    summary = summary or "no step has a `snapshot` or `compensate: restore`"
    return [*lines, *[[]] * bool(lines), [(saga, "bold"), f": {summary}. Nothing was changed."]]


def _step(step: StepForecast) -> list[Line]:
    words, _, style = _WORDS[step.prospect]
    if step.prospect is Prospect.NO_CHANGE and step.left_out:
        words += " in what it sends"
    reason, shows_now = step.reason, step.prospect is Prospect.UNKNOWN and not step.changes
    if shows_now:
        reason = "it now reads" if step.exists else "it is not there now"
    remarks = "; ".join(f"only if {when}" for when in step.only_if)
    heading: Line = [(step.label, "bold"), remarks and f" ({remarks})", "  ", (words, style)]
    lines = [[*heading, reason and f": {reason}"], *change_lines(list(step.changes), _INDENT)]
    if shows_now and step.exists:
        text = step.now if isinstance(step.now, str) and step.now else to_readable_json(step.now)
        lines += [[_INDENT, ("| ", "dim"), line] for line in text.removesuffix("\n").split("\n")]
    if step.left_out:
        lines.append([_INDENT, (_LEFT_OUT, "dim")])
    for field in step.left_out:
        text = f"? {field['field']}: {to_readable_json(field['before'])}"
        lines.append([_INDENT, (text, "dim")])
    return lines
