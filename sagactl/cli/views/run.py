"""Shows one run in full: its steps, its events, a timeline and its summary."""

import shlex

from sagactl.cli.options import Location
from sagactl.cli.terminal import OUT
from sagactl.cli.views.logs import write_json_list
from sagactl.core.events import Event
from sagactl.core.values.model import to_printed_json, to_readable_json
from sagactl.core.values.stored_text import Losses
from sagactl.engine.protocol import Engine, RunSource
from sagactl.engine.waiting import wait_for
from sagactl.journal.records import BatchRecord, RunRecord
from sagactl.reports.cascade import correlation_in
from sagactl.reports.lines import Line, Row, Span, columns
from sagactl.reports.report import Report, label_of
from sagactl.reports.step_words import tries_of
from sagactl.reports.summary import Summary
from sagactl.reports.timeline import timeline_of
from sagactl.reports.words import describe, status_span, timestamp
from sagactl.reports.wrappers import is_shown, unwrapped
from sagactl.secrets.masking.tokens import shown_data

_BAR_WIDTH = 24
_MOST_INTERVALS = 200
_OUTCOME_STYLES = {"ok": "green", "failed": "red", "in doubt": "yellow", "running": "cyan"}


def show_run(source: RunSource, record: RunRecord, location: Location, as_json: bool) -> None:
    run, batch = source.inspect(record), source.batch_of(record)
    report, events = Report(run, location.option), run.events
    if as_json:
        of_batch = {"batch": batch.id} if batch else {}
        losses, head = Losses(), to_printed_json(report.as_json() | of_batch)[:-1]
        write_json_list(f'{head}, "events": ', (_event_json(e, losses) for e in events), "}\n")
        losses.report()
        return
    summary = Summary(report)
    parts = {
        "now": columns(summary.now_rows(), "  ") if report.present.is_live else [],
        "steps": _steps(report),
        "events": columns([row for event in events for row in _event_rows(event)], "  "),
        "timeline": _timeline(report),
    }
    OUT.show(_heading(report, location, batch))
    for title, lines in parts.items():
        if lines:
            OUT.show([[], [(title, "dim")], *lines], fit=title == "timeline")
    OUT.show([[], *summary.lines(in_full=True)])


def follow_run(engine: Engine, record: RunRecord, location: Location, as_json: bool) -> None:
    """Shows the run's events as they come, and then how it ended."""

    def show(events: list[Event]) -> None:
        losses = Losses()
        for event in events:
            if as_json:
                OUT.write_json(_event_json(event, losses))
            else:
                OUT.show(columns(_event_rows(event)))
        losses.report()

    report = Report(wait_for(engine.follow(record, show)), location.option)
    if as_json:
        OUT.write_json(report.as_json())
    else:
        OUT.show([[], *Summary(report).lines()])


def _event_json(event: Event, losses: Losses) -> dict[str, object]:
    at, data = timestamp(event.at, with_ms=True), shown_data(losses.loaded(event))
    return {"seq": event.seq, "at": at, "type": event.type, "step": event.step} | data


def _heading(report: Report, location: Location, batch: BatchRecord | None) -> list[Line]:
    run, record = report.run, report.run.record
    inputs = run.mask(run.state.root.scope.inputs)
    correlation = correlation_in(run)
    find = correlation and shlex.quote(run.mask(correlation))
    facts = {
        "run": record.id,
        "file": run.definition.file,
        "batch": batch and f"{batch.id}, line {record.line}",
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
    rows: list[Row] = []
    for step in report.steps:
        doubt = "in doubt" if report.present.is_in_doubt(step) else ""
        name, state = label_of(report.run, step), report.present.state_of(step)
        rows.append([name, status_span(state), (tries_of(step), "dim"), status_span(doubt)])
    return columns(rows, "  ")


def _timeline(report: Report) -> list[Line]:
    placed = whole = timeline_of(report.run.events, report.status, report.present.now)
    if len(placed) > _MOST_INTERVALS:
        troubled = [pair for pair in placed if pair[0].is_attempt and pair[0].outcome != "ok"]
        kept = {*placed[:20], *troubled[-(_MOST_INTERVALS // 2) :], *placed[-20:]}
        placed = [pair for pair in placed if pair in kept]
    rows: list[Row] = []
    for interval, (start, end) in placed:
        left = min(int(start * _BAR_WIDTH), _BAR_WIDTH - 1)
        bar = ("█" if interval.is_attempt else "░") * max(round(end * _BAR_WIDTH) - left, 1)
        style = _OUTCOME_STYLES.get(interval.outcome, "dim")
        ending = ": ".join(filter(None, [interval.outcome, interval.detail]))
        drawn = (" " * left + bar, style)
        rows.append([interval.step, interval.label, drawn, interval.took, (ending, style)])
    left_out = len(whole) - len(placed)
    return [*columns(rows, "  "), *([[(f"  and {left_out:,} more", "dim")]] if left_out else [])]


def _event_rows(event: Event) -> list[Row]:
    if not is_shown(event):
        return []
    data, step = shown_data(event, without_result=True), unwrapped(event.step or "")
    text = describe(event, data)
    key = f" (key {event.data['key']})" if data.get("attempt") == 1 and "moment" not in data else ""
    row: list[Span] = [(timestamp(event.at, with_ms=True), "dim"), step, text + key]
    diff: list[Row] = [["", "", f"| {line}"] for line in data.get("diff", "").splitlines()]
    return [row, *diff]
