"""Draws one run's story."""

import shlex
import time

from sagactl.cli.options import Location
from sagactl.cli.terminal import OUT
from sagactl.cli.views.logs import write_json_list
from sagactl.core.calls import Effect
from sagactl.core.events import Event
from sagactl.core.stored_text import Losses
from sagactl.core.tokens import shown_data
from sagactl.core.values import to_printed_json, to_readable_json
from sagactl.engine.run import Run
from sagactl.reports.cascade import correlation_in
from sagactl.reports.lines import Line, Span, columns
from sagactl.reports.report import Report, attempts_of, label_of
from sagactl.reports.timeline import intervals_of, place
from sagactl.reports.words import counted, describe, duration, status_span, timestamp

_BAR_WIDTH = 24
_MOST_INTERVALS = 200
_OUTCOME_STYLES = {"ok": "green", "failed": "red", "in doubt": "yellow"}


def show_run(run: Run, location: Location, as_json: bool) -> None:
    report, events = Report(run, location.option), run.events
    if as_json:
        losses, head = Losses(), to_printed_json(report.as_json())[:-1]
        write_json_list(f'{head}, "events": ', (_event_json(e, losses) for e in events), "}\n")
        losses.report()
    else:
        story = columns([row for event in events for row in _event_rows(event)], "  ")
        OUT.show([*_heading(report, location), [], [("steps", "dim")], *_steps(report)])
        for title, lines in (("events", story), ("timeline", _timeline(events))):
            if lines:
                OUT.show([[], [(title, "dim")], *lines], fit=title == "timeline")
        OUT.show([[], *report.summary(in_full=True)])


def show_events(events: list[Event], as_json: bool) -> None:
    losses = Losses()
    for event in events:
        if as_json:
            OUT.write(to_printed_json(_event_json(event, losses)) + "\n")
        else:
            OUT.show(columns(_event_rows(event)))
    losses.report()


def show_ending(run: Run, location: Location, as_json: bool) -> None:
    """After the events of a run that was followed."""
    report = Report(run, location.option)
    if as_json:
        OUT.write(to_printed_json(report.as_json()) + "\n")
    else:
        OUT.show([[], *report.summary()])


def _event_json(event: Event, losses: Losses) -> dict[str, object]:
    at, data = timestamp(event.at, with_ms=True), shown_data(losses.loaded(event))
    return {"seq": event.seq, "at": at, "type": event.type, "step": event.step} | data


def _heading(report: Report, location: Location) -> list[Line]:
    run, record = report.run, report.run.record
    inputs = run.mask(run.state.root.scope.inputs)
    correlation = correlation_in(run)
    find = correlation and shlex.quote(run.mask(correlation))
    facts = {
        "run": record.id,
        "file": run.definition.file,
        "started by": record.started_by,
        "chosen": record.choice,
        "rerun of": record.rerun_of,
        "rerun as": record.rerun_as,
        "trace": record.trace_id,
        "key": run.mask(record.key),
        "lock": run.mask(record.lock),
        "inputs": inputs and to_readable_json(inputs)[:1000],
        "cascade": find and f"sagactl history --find {find}{location.option}",
    }
    return columns([[(name, "dim"), value] for name, value in facts.items() if value])


def _steps(report: Report) -> list[Line]:
    rows: list[list[Span]] = []
    for step in report.steps:
        doubt = "in doubt" if step.possible_effect is Effect.IN_DOUBT else ""
        attempts = counted(attempts_of(step), "attempt") if attempts_of(step) else ""
        name = label_of(report.run, step)
        rows.append([name, status_span(step.status), (attempts, "dim"), status_span(doubt)])
    return columns(rows, "  ")


def _timeline(events: list[Event]) -> list[Line]:
    intervals, now = intervals_of(events), time.time()
    placed = list(zip(intervals, place(intervals, now), strict=True))
    if len(placed) > _MOST_INTERVALS:
        troubled = [pair for pair in placed if pair[0].is_attempt and pair[0].outcome != "ok"]
        kept = {*placed[:20], *troubled[-(_MOST_INTERVALS // 2) :], *placed[-20:]}
        placed = [pair for pair in placed if pair in kept]
    rows: list[list[Span]] = []
    for interval, (start, end) in placed:
        left = min(int(start * _BAR_WIDTH), _BAR_WIDTH - 1)
        bar = ("█" if interval.is_attempt else "░") * max(round(end * _BAR_WIDTH) - left, 1)
        style = _OUTCOME_STYLES.get(interval.outcome, "dim")
        took = "no end" if interval.end is None else duration(interval.end - interval.start)
        ending = ": ".join(filter(None, [interval.outcome, interval.detail]))
        rows.append(
            [interval.step, interval.label, (" " * left + bar, style), took, (ending, style)]
        )
    left_out = len(intervals) - len(placed)
    return [*columns(rows, "  "), *([[(f"  and {left_out:,} more", "dim")]] if left_out else [])]


def _event_rows(event: Event) -> list[list[Span]]:
    data = shown_data(event, without_result=True)
    text = describe(event, data)
    key = f" (key {event.data['key']})" if event.data.get("attempt") == 1 else ""
    row: list[Span] = [(timestamp(event.at, with_ms=True), "dim"), event.step or "", text + key]
    diff: list[list[Span]] = [["", "", f"| {line}"] for line in data.get("diff", "").splitlines()]
    return [row, *diff]
