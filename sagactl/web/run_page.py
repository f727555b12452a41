"""What a run's page shows."""

from collections.abc import Mapping

from sagactl.core.event_data import STREAMS
from sagactl.core.steps import StepState
from sagactl.core.transitions import RunStatus
from sagactl.core.values.json_types import Value
from sagactl.core.values.model import to_readable_json
from sagactl.core.values.stored_text import TEXT_FIELDS, Losses
from sagactl.engine.run import Replayer, Run
from sagactl.errors import JournalError
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, unreadable_event
from sagactl.reports.attempts import (
    Attempt,
    AttemptLog,
    attempts_in,
    ending_of,
    found_nothing,
    log_of,
)
from sagactl.reports.cascade import cascade_of, correlation_in
from sagactl.reports.lines import unstyled
from sagactl.reports.live import live_output
from sagactl.reports.needed import needed_by
from sagactl.reports.report import Report, label_of
from sagactl.reports.step_words import inputs_wanted_by, tries_of
from sagactl.reports.summary import Summary
from sagactl.reports.timeline import timeline_of
from sagactl.reports.words import attempt_name, describe
from sagactl.reports.wrappers import is_shown
from sagactl.secrets.masking.screen import without_colours
from sagactl.secrets.masking.tokens import shown_data
from sagactl.web.graph import Picture
from sagactl.web.graph_layout import lay_out
from sagactl.web.query import Query
from sagactl.web.rendering import shortened, shortened_output

_ROWS_PER_PAGE = 100
_ATTEMPTS_PER_PAGE = 40
_MOST_CURRENT, _MOST_QUESTIONS = 12, 20
# The commands that run steps, and so need the run's variables.
_DRIVING = ("resume", "resolve", "compensate", "rerun")
_PICTURE_WIDTHS = {"wide": 736, "narrow": 344}


def run_page(
    reader: Reader, record: RunRecord, query: Query, journal_option: str, now: float
) -> dict[str, object]:
    status = reader.status(record)
    batch = reader.batch(record.batch) if record.batch else None
    took = record.took_s(status, now)
    known = {"record": record, "status": status, "batch": batch, "took": took, "damage": None}
    try:
        return known | _replayed(reader, record, status, query, journal_option)
    except JournalError as error:
        return known | {"damage": str(error)}
    except (LookupError, TypeError, AttributeError) as error:
        # A replay checks only the fields that the machine needs.
        return known | {"damage": str(unreadable_event(record, repr(error)))}


def _replayed(
    reader: Reader, record: RunRecord, status: RunStatus, query: Query, option: str
) -> dict[str, object]:
    run = Replayer(reader).to_inspect(record)
    report = Report(run, option, status)
    chosen = run.state.steps.get(query.text("step"))
    picture = Picture(report, chosen).whole()
    correlation = correlation_in(run)
    activities = list(report.present.activities())
    questions, answers = report.questions(), report.answers()
    shown = [q for n, q in enumerate(questions) if n < _MOST_QUESTIONS or q.step is chosen]
    beside_questions = {command for both in answers.values() for command in both}
    commands = [each for each in report.next_commands() if each not in beside_questions]
    is_driving = any(command.split()[1] in _DRIVING for command, _ in commands)
    return _details(report, query, chosen) | {
        "correlation": correlation,
        "cascade": cascade_of(reader, correlation) if correlation else [],
        "file": run.definition.file,
        "questions": [(q, inputs_wanted_by(q.step.plan), answers.get(q.step.path)) for q in shown],
        "more_questions": len(questions) - len(shown),
        "activities": [
            (each, label_of(run, each.step), _live_output_of(reader, run, each.step))
            for each in activities[:_MOST_CURRENT]
        ],
        "more_activities": len(activities[_MOST_CURRENT:]),
        "findings": [
            (unstyled([label]).strip(":"), text)
            for label, text in Summary(report).findings(in_full=True)
        ],
        "commands": commands,
        "is_driving": is_driving,
        "needs": needed_by(reader, record, run.definition) if is_driving or answers else None,
        "option": option,
        "pictures": {size: lay_out(picture, width) for size, width in _PICTURE_WIDTHS.items()},
        "inputs": _as_texts(run.mask(run.state.root.scope.inputs)),
        "outputs": _as_texts(run.mask(run.state.outputs)),
    }


def _details(report: Report, query: Query, chosen: StepState | None) -> dict[str, object]:
    """The long lists, of all steps or of those that are asked for."""
    run, present = report.run, report.present
    events, steps = run.events, report.steps
    harmless = {end.seq for start, end, _ in attempts_in(events) if found_nothing(start, end)}
    troubled = {e.step for e in events if e.step and e.data.get("error") and e.seq not in harmless}
    if chosen or query.text("only") == "trouble":
        paths = {step.path for step in (chosen, *chosen.descendants())} if chosen else troubled
        events = [event for event in events if event.step in paths]
        steps = [step for step in steps if step.path in paths]
    step_page = query.page("steps", steps, _ROWS_PER_PAGE)
    event_page = query.page("events", list(filter(is_shown, events)), _ROWS_PER_PAGE)
    attempt_page = query.page("attempts", list(attempts_in(events)), _ATTEMPTS_PER_PAGE)
    event_data = [(event, shown_data(event, without_result=True)) for event in event_page.rows]
    timeline = timeline_of(events, report.status, present.now)
    return {
        "chosen": chosen and chosen.path,
        "has_trouble": bool(troubled),
        "present": present,
        "timeline": query.page("timeline", timeline, _ROWS_PER_PAGE),
        "steps": step_page,
        "step_rows": [(step, label_of(run, step), tries_of(step)) for step in step_page.rows],
        "attempts": attempt_page,
        "attempt_rows": list(map(_attempt_row, attempt_page.rows)),
        "events": event_page,
        "event_rows": [(e, describe(e, data), data.get("diff")) for e, data in event_data],
    }


def _live_output_of(reader: Reader, run: Run, step: StepState) -> str:
    start = step.current and step.current.open_attempt
    return live_output(reader, run.record, run.events[start.seq - 1]) if start else ""


def _attempt_row(attempt: Attempt) -> tuple[AttemptLog, str, str]:
    losses = Losses()
    log = log_of(attempt, losses)
    if "text" in log and log["error"] and not log["unmet"]:
        # Removing colours could join up a secret. Only failed replies were masked against that.
        log["text"] = without_colours(log["text"])
    for name in TEXT_FIELDS:
        if name in log:
            # Shortened here and not in the template, so that only one text is ever held whole.
            log[name] = (shortened_output if name in STREAMS else shortened)(log[name])
    if losses.errors:
        log["error"] = "\n".join(filter(None, [log["error"], *losses.errors]))
    return log, attempt_name(log), ending_of(log)


def _as_texts(values: Mapping[str, Value]) -> dict[str, str]:
    return {
        name: value if value and isinstance(value, str) else to_readable_json(value)
        for name, value in values.items()
    }
