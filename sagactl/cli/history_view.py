"""Draws the list of runs, and one run's story."""

import json
import time
from collections.abc import Iterable
from typing import Any

from sagactl.cli.options import Location
from sagactl.cli.report import Report, attempts_of, effect_of, label_of
from sagactl.cli.terminal import ERR, OUT, Line, Span, columns
from sagactl.cli.words import clipped, counted, describe, duration, status_span, timestamp
from sagactl.core.calls import Effect
from sagactl.core.events import Event
from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.core.vault import shown, shown_data
from sagactl.errors import JournalError
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord
from sagactl.runtime.run import Runs

_FOLLOW_EVERY_S = 0.1


def show_list(
    reader: Reader, found: Iterable[tuple[RunRecord, RunStatus]], location: Location, as_json: bool
) -> None:
    if as_json:
        runs = Runs(reader)
        OUT.write("[")
        for number, (record, status) in enumerate(found):
            OUT.write(",\n" * bool(number) + json.dumps(_run_json(runs, record, status, location)))
        OUT.write("]\n")
        return
    rows: list[list[Span]] = [
        [
            (record.id, "bold"),
            record.saga,
            status_span(status),
            timestamp(record.created_at),
            duration((time.time() if status in ACTIVE else record.updated_at) - record.created_at),
            clipped(shown(record.error or ""), 100),
        ]
        for record, status in found
    ]
    heading: list[Span] = [(word, "dim") for word in "ID SAGA STATUS STARTED TOOK ERROR".split()]
    if rows:
        OUT.show(columns([heading, *rows]), fit=True)
    else:
        ERR.say(f"No runs found in {reader.path}")


def _run_json(runs: Runs, record: RunRecord, status: RunStatus, location: Location) -> Any:
    try:
        return Report(runs.to_inspect(record), location.option, status).as_json()
    except JournalError as damage:
        known = {"id": record.id, "saga": record.saga, "status": status}
        return known | {
            "trace_id": record.trace_id,
            "outputs": {},
            "error": str(damage),
            "steps": [],
        }


def show_run(
    reader: Reader, record: RunRecord, location: Location, as_json: bool, follow: bool
) -> None:
    if follow:
        _follow(reader, record, as_json)
        record = reader.run(record.number)
    events = reader.events(record)
    run = Runs(reader).to_inspect(record, events)
    is_interrupted = run.state.status in ACTIVE and reader.status(record) is RunStatus.INTERRUPTED
    report = Report(run, location.option, RunStatus.INTERRUPTED if is_interrupted else None)
    if as_json:
        listed = {} if follow else {"events": [event_json(event) for event in events]}
        OUT.write(json.dumps(report.as_json() | listed) + "\n")
    elif follow:
        OUT.show([[], *report.summary()])
    else:
        story = columns([_event_row(event) for event in events], "  ")
        OUT.show([*_heading(report), [], *_steps(report), [], *story, [], *report.summary()])


def _follow(reader: Reader, record: RunRecord, as_json: bool) -> None:
    """Shows events until no process is driving the run."""
    seq, is_driven = 0, True
    while is_driven:
        is_driven = reader.is_driven(reader.run(record.number))
        for event in reader.events(record, after=seq):
            seq = event.seq
            if as_json:
                OUT.write(json.dumps(event_json(event)) + "\n")
            else:
                OUT.show(columns([_event_row(event)]))
        time.sleep(_FOLLOW_EVERY_S * is_driven)


def event_json(event: Event) -> dict[str, Any]:
    at = timestamp(event.at, with_ms=True)
    return {"seq": event.seq, "at": at, "type": event.type, "step": event.step} | shown_data(event)


def _heading(report: Report) -> list[Line]:
    run, record = report.run, report.run.record
    inputs = run.mask(run.state.root.scope.inputs)
    facts = {
        "run": record.id,
        "file": run.definition.file,
        "trace": record.trace_id,
        "key": run.mask(record.key),
        "lock": run.mask(record.lock),
        "inputs": inputs and json.dumps(inputs, ensure_ascii=False)[:1000],
    }
    return columns([[(name, "dim"), value] for name, value in facts.items() if value])


def _steps(report: Report) -> list[Line]:
    rows: list[list[Span]] = []
    for step in report.steps:
        doubt = "in doubt" if effect_of(step) is Effect.IN_DOUBT else ""
        attempts = counted(attempts_of(step), "attempt") if attempts_of(step) else ""
        name = label_of(report.run, step)
        rows.append([name, status_span(step.status), (attempts, "dim"), status_span(doubt)])
    return columns(rows, "  ")


def _event_row(event: Event) -> list[Span]:
    text = describe(event, shown_data(event, without_result=True))
    key = f" (key {event.data['key']})" if event.data.get("attempt") == 1 else ""
    return [(timestamp(event.at, with_ms=True), "dim"), event.step or "", text + key]
