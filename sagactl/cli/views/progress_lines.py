"""Progress as lines, for cron and CI."""

import time
from collections.abc import Callable, Mapping, Sequence

from sagactl.cli.terminal import ERR
from sagactl.core.calls import Call
from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.values.model import to_printed_json
from sagactl.engine.observer import Observer
from sagactl.engine.run import Run
from sagactl.reports.lines import Line, safe, unstyled
from sagactl.reports.report import Report, label_of
from sagactl.reports.summary import Summary
from sagactl.reports.words import describe, duration, timestamp
from sagactl.reports.wrappers import is_shown
from sagactl.secrets.masking.tokens import shown_data

# Each of these is followed at once by an event that says more.
_UNREMARKABLE = frozenset({E.ATTEMPT_SUCCEEDED, E.STEP_COMPENSATING, E.RUN_HALTED})
_FINDINGS = (E.STEP_CHECKED, E.STEP_PROBED)


def _worth_a_line(events: Sequence[Event]) -> list[Event]:
    """A probe's "no" is stored as a failed attempt, which is left out: the next event says it."""
    kept: list[Event] = []
    failures: dict[str | None, Event] = {}
    for event in filter(is_shown, events):
        failure = failures.pop(event.step, None)
        if event.type is E.ATTEMPT_FAILED:
            failures[event.step] = event
        elif failure and event.type in _FINDINGS and _is_no(event):
            kept.remove(failure)
        if event.type not in _UNREMARKABLE and not _is_routine_reading(event):
            kept.append(event)
    return kept


def _is_no(finding: Event) -> bool:
    return finding.data.get("exists", finding.data.get("happened")) is False


def _is_routine_reading(event: Event) -> bool:
    """A snapshot is read four times. Only the first is announced, and then only surprises."""
    data = event.data
    if event.type is E.STEP_PROBED:
        return "exists" in data and data["happened"] is True
    if event.type is E.STEP_HELD or "moment" not in data:
        return False
    is_first = data["moment"] == "before"
    if event.type is E.ATTEMPT_STARTED:
        return not is_first and data["attempt"] == 1
    return not (is_first and data["exists"] is False)


class Progress(Observer):
    """Shows only warnings and how runs end, as under `--quiet`."""

    # Set when tracing. It is given a run's events from one rest to the next.
    on_stretch: Callable[[Run, Sequence[Event]], None] | None = None

    def stretch_ended(self, run: Run, events: Sequence[Event]) -> None:
        # A drill's faults would set off the alerts that watch for real ones.
        if self.on_stretch is not None and not run.record.is_drill:
            self.on_stretch(run, events)

    def trouble(self, report: Report) -> None:
        """A run has come to rest without completing."""
        self.summary(Summary(report).lines())

    def trouble_in_brief(self, report: Report) -> None:
        record = report.run.record
        line = f" (line {record.line})" if record.line else ""
        self.warn(
            f"{record.id}{line} {report.status}: {report.run.mask(report.run.state.trouble())}"
        )

    def summary(self, lines: list[Line]) -> None:
        ERR.show(lines)

    def warn(self, text: str) -> None:
        ERR.show([[line] for line in text.splitlines()])


class TextLines(Progress):
    wants_output = True

    def be_brief(self) -> None:
        """Stops showing events and output, which would be too much for many runs at once."""
        self.wants_output = False

    def committed(self, run: Run, events: Sequence[Event]) -> None:
        if not self.wants_output:
            return
        lines, errors = [], set()
        for event in _worth_a_line(events):
            data = shown_data(event, without_result=True)
            # A step that gives up has the error of its last attempt, which was just shown.
            if (error := (event.step, data.get("error"))) in errors:
                data = data | {"error": None}
            errors.add(error)
            text = describe(event, data)
            if event.type is E.RUN_STARTED:
                text += f": {run.record.saga}"
            elif event.type is E.STEP_COMPLETED and event.step:
                text += f" in {duration(event.at - (run.state.steps[event.step].started_at or 0))}"
            step = f"{safe(label_of(run, run.state.steps[event.step]))}: " if event.step else ""
            lines.append(f"{timestamp(event.at, True)} {run.record.id} {step}{safe(text)}\n")
        ERR.write("".join(lines))

    def printed(self, run: Run, call: Call, stream: str, lines: list[str]) -> None:
        start = f"{timestamp(time.time(), True)} {run.record.id} {call.step}| "
        ERR.write("".join([f"{start}{safe(line)}\n" for line in lines]))

    def note(self, text: str) -> None:
        ERR.say(f"{timestamp(time.time(), True)} {text}")


class JsonLines(Progress):
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self.wants_output = not quiet
        # For each run and step, the idempotency key of its latest attempt.
        self._keys: dict[str, dict[str | None, str]] = {}

    def committed(self, run: Run, events: Sequence[Event]) -> None:
        keys = self._keys.setdefault(run.record.id, {})
        for event in () if self._quiet else events:
            if event.type is E.ATTEMPT_STARTED:
                keys[event.step] = event.data["key"]
            data = shown_data(event, without_result=True)
            fields = {"seq": event.seq, "message": describe(event, data)}
            self._write(event.at, event.type, run, event.step, keys.get(event.step), fields)

    def rested(self, run: Run) -> None:
        self._keys.pop(run.record.id, None)

    def printed(self, run: Run, call: Call, stream: str, lines: list[str]) -> None:
        for line in lines:
            fields = {"stream": stream, "message": line}
            self._write(time.time(), "output", run, call.step, call.key, fields)

    def note(self, text: str) -> None:
        if not self._quiet:
            self.warn(text)

    def warn(self, text: str) -> None:
        self._write(time.time(), "note", None, None, None, {"message": text})

    def trouble(self, report: Report) -> None:
        whole = report.as_json()
        fields = {key: whole[key] for key in ("status", "error", "next")}
        message = {"message": f"run {report.status}"}
        self._write(time.time(), "summary", report.run, None, None, message | fields)

    trouble_in_brief = trouble

    def summary(self, lines: list[Line]) -> None:
        self.warn("\n".join(map(unstyled, lines)))

    def _write(
        self,
        at: float,
        type: str,
        run: Run | None,
        step: str | None,
        key: str | None,
        fields: Mapping[str, object],
    ) -> None:
        line = {
            "at": timestamp(at, with_ms=True),
            "type": type,
            "saga": run and run.record.saga,
            "saga_id": run and run.record.id,
            "trace_id": run and run.record.trace_id,
            "step": step,
            "key": key,
        }
        ERR.write(to_printed_json({**line, **fields}) + "\n")
