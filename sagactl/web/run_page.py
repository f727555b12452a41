"""What a run's page shows."""

from collections.abc import Mapping

from sagactl.core.json_types import Value
from sagactl.core.stored_text import TEXT_FIELDS, Losses
from sagactl.core.tokens import shown_data
from sagactl.core.transitions import RunStatus
from sagactl.core.values import to_readable_json
from sagactl.engine.run import Replayer
from sagactl.errors import JournalError
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, unreadable_event
from sagactl.reports.attempts import Attempt, AttemptLog, attempts_in, ending_of, log_of
from sagactl.reports.cascade import cascade_of, correlation_in
from sagactl.reports.lines import unstyled
from sagactl.reports.report import Report, label_of
from sagactl.reports.step_words import attempts_of
from sagactl.reports.timeline import intervals_of, place
from sagactl.reports.words import describe
from sagactl.web.query import Query
from sagactl.web.rendering import shortened

_ROWS_PER_PAGE = 100
_ATTEMPTS_PER_PAGE = 40


def run_page(
    reader: Reader, record: RunRecord, query: Query, journal_option: str, now: float
) -> dict[str, object]:
    status = reader.status(record)
    known = {"record": record, "status": status, "damage": None}
    try:
        return known | _story(reader, record, status, query, journal_option, now)
    except JournalError as error:
        return known | {"damage": str(error)}
    except (LookupError, TypeError, AttributeError) as error:
        # A replay checks only the fields that the machine needs.
        return known | {"damage": str(unreadable_event(record, repr(error)))}


def _story(
    reader: Reader, record: RunRecord, status: RunStatus, query: Query, option: str, now: float
) -> dict[str, object]:
    events = reader.events(record)
    run = Replayer(reader).to_inspect(record, events)
    report = Report(run, option, status)
    steps, commands = report.steps, report.next_commands()
    troubled = {event.step for event in events if event.step and event.data.get("error")}
    if query.text("only") == "trouble":
        events = [event for event in events if event.step in troubled]
        steps = [step for step in steps if step.path in troubled]
    intervals = intervals_of(events)
    timeline = list(zip(intervals, place(intervals, now), strict=True))
    step_page = query.page("steps", steps, _ROWS_PER_PAGE)
    event_page = query.page("events", events, _ROWS_PER_PAGE)
    attempt_page = query.page("attempts", list(attempts_in(events)), _ATTEMPTS_PER_PAGE)
    event_data = [(event, shown_data(event, without_result=True)) for event in event_page.rows]
    correlation = correlation_in(run)
    return {
        "correlation": correlation,
        "cascade": cascade_of(reader, correlation) if correlation else [],
        "file": run.definition.file,
        "findings": _findings(report),
        "commands": commands,
        "logs_command": f"sagactl logs {record.id}{option}",
        "has_trouble": bool(troubled),
        "inputs": _as_texts(run.mask(run.state.root.scope.inputs)),
        "outputs": _as_texts(run.mask(run.state.outputs)),
        "timeline": query.page("timeline", timeline, _ROWS_PER_PAGE),
        "steps": step_page,
        "step_rows": [(step, label_of(run, step), attempts_of(step)) for step in step_page.rows],
        "attempts": attempt_page,
        "attempt_rows": list(map(_attempt_row, attempt_page.rows)),
        "events": event_page,
        "event_rows": [(e, describe(e, data), data.get("diff")) for e, data in event_data],
    }


def _attempt_row(attempt: Attempt) -> tuple[AttemptLog, str]:
    losses = Losses()
    log = log_of(attempt, losses)
    for name in TEXT_FIELDS:
        if name in log:
            log[name] = shortened(log[name])  # Now, so that only one is ever held whole.
    if losses.errors:
        log["error"] = "\n".join(filter(None, [log["error"], *losses.errors]))
    return log, ending_of(log)


def _findings(report: Report) -> list[tuple[str, str]]:
    """The facts between the outputs and the commands, which have places of their own."""
    facts = report.facts(in_full=True)
    rows = facts[len(report.run.state.outputs) : len(facts) - len(report.next_commands())]
    return [(unstyled(row[:-1]).strip(" :"), str(row[-1])) for row in rows]


def _as_texts(values: Mapping[str, Value]) -> dict[str, str]:
    return {
        name: value if value and isinstance(value, str) else to_readable_json(value)
        for name, value in values.items()
    }
