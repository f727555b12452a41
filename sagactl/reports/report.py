"""Where a run stands: what failed, what was undone, what is in place, and what to type next."""

import time
from functools import cached_property
from typing import Any

from sagactl.core import advice
from sagactl.core.calls import Role
from sagactl.core.effects import DOUBTS, effects_of, may_leave_doubt
from sagactl.core.outcomes import Effect
from sagactl.core.plan import Kind
from sagactl.core.rules.consent import (
    awaiting_consent,
)
from sagactl.core.rules.repair import question_about
from sagactl.core.rules.units import cause_of, turned_back_around
from sagactl.core.steps import StepState
from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.core.values.json_types import Value
from sagactl.core.values.model import to_readable_json
from sagactl.engine.operations import exit_code_of
from sagactl.engine.protocol import RunSource
from sagactl.engine.run import Run, undone_in
from sagactl.engine.tally import pattern_of
from sagactl.errors import JournalError, some_of
from sagactl.journal.records import RunRecord, urgency
from sagactl.reports.current import Moment, Question
from sagactl.reports.headings import HEADINGS
from sagactl.reports.lines import Line, Span, columns
from sagactl.reports.moving import by_way_of_export
from sagactl.reports.step_words import (
    attempts_of,
    inputs_wanted_by,
    why_not_repeated,
)
from sagactl.reports.words import clipped, status_span, timestamp

_MOST_DETAILED = 8
_MOST_ITEMS_NAMED = 3
_ANSWERS = ("approve", "reject")
_IF_KNOWN = ("started_by", "choice", "rerun_of", "rerun_as")


def bare_json(
    run_id: str, saga: str, status: str, error: str | None = None, **more: object
) -> dict[str, object]:
    """A report's fields for a run that has no history to read: queued, pruned or damaged."""
    known: dict[str, object] = {"id": run_id, "saga": saga, "status": status, **more}
    return known | {"outputs": {}, "error": error, "steps": []}


def stored_json(
    runs: RunSource,
    record: RunRecord,
    option: str,
    status: RunStatus | None = None,
    **if_damaged: object,
) -> dict[str, object]:
    """The report of a run in the journal, or as much as its row tells."""
    try:
        return Report(runs.inspect(record), option, status).as_json()
    except JournalError as damage:
        return bare_json(record.id, record.saga, status or record.status, str(damage), **if_damaged)


def item_of(step: StepState) -> Value:
    """The item of the nearest loop around the step, if it is a single value."""
    while step.parent is not None:
        if step.parent.plan.kind is Kind.LOOP and step.scope.loop:
            item = step.scope.loop["item"]
            return None if isinstance(item, dict | list) else item
        step = step.parent
    return None


def label_of(run: Run, step: StepState) -> str:
    """Its path and its item, since `hosts[16]` is easily taken for the host web16."""
    item = item_of(step)
    return step.path if item is None else f"{step.path} ({clipped(str(run.mask(item)), 40)})"


class Report:
    def __init__(self, run: Run, journal_option: str, status: RunStatus | None = None) -> None:
        """`journal_option` is what a command needs added to find the same journal."""
        self.run = run
        self._state = state = run.state
        self._journal_option = journal_option
        was_signalled = state.signal is not None and state.status in ACTIVE
        self.status = status or (RunStatus.INTERRUPTED if was_signalled else run.status)
        self.moment = Moment(state, self.status, time.time())

    @property
    def exit_code(self) -> int:
        return exit_code_of(self.status)

    @cached_property
    def steps(self) -> list[StepState]:
        return self._state.in_file_order()

    @cached_property
    def error(self) -> str | None:
        stuck = (f"{s.path}: {s.compensation_error}" for s in self.steps if s.compensation_error)
        error: str | None = self.run.mask(self._state.error or next(stuck, None))
        return error

    def questions(self) -> list[Question]:
        """The most urgent first."""
        run, moment = self.run, self.moment
        asking = (step for step in self._state.waiting if step.prompt is not None)
        return [
            Question(s, label_of(run, s), run.mask(s.prompt), s.wake_at, moment.has_expired(s))
            for s in sorted(asking, key=lambda step: urgency(step.wake_at, moment.now))
            if not self._state.abandonment
        ]

    def as_json(self) -> dict[str, Any]:
        record, mask, asked = self.run.record, self.run.mask, self.questions()
        return {
            "id": record.id,
            "saga": record.saga,
            "status": self.status,
            "trace_id": record.trace_id,
            "key": mask(record.key),
            **({"line": record.line} if record.line else {}),
            "created_at": timestamp(record.created_at, with_ms=True),
            **{name: text for name in _IF_KNOWN if (text := getattr(record, name))},
            **({"moved": self.run.moved} if self.run.moved else {}),
            "inputs": mask(self._state.root.scope.inputs),
            "outputs": mask(self._state.outputs),
            "error": self.error,
            "steps": [self._step_json(step) for step in self.steps],
            "effects": {name: [s.path for s in steps] for name, steps in self.groups.items()},
            "rolled_back": [self._unit_json(unit) for unit in self._rolled_back],
            **({"approvals": list(map(_question_json, asked))} if asked else {}),
            **({"holdup": mask(self.run.holdup)} if self.run.holdup else {}),
            "next": [command for command, _ in self.next_commands()],
        }

    def _step_json(self, step: StepState) -> dict[str, object]:
        fields: dict[str, object] = {"id": step.path, "status": step.status}
        if step.current is None and step in self._state.waiting:
            fields["status"] = "waiting"
        if (item := item_of(step)) is not None:
            fields["item"] = self.run.mask(item)
        if step.plan.kind is Kind.ACTION:
            effect = Effect.IN_DOUBT if step.possible_effect.is_unsure else step.possible_effect
            fields |= {"effect": effect, "attempts": attempts_of(step)}
            if self.moment.is_under_way(step):
                fields["effect"] = "under_way"
            if step.undo_attempts:
                fields["undo_attempts"] = step.undo_attempts
            if self.moment.is_live and step.current and (start := step.current.open_attempt):
                fields["running_since"] = timestamp(start.at, with_ms=True)
        if step.plan.id in self._descriptions:
            fields["description"] = self.run.mask(step.plan.spec.get("description"))
        errors = {"error": step.error, "compensation_error": step.compensation_error}
        return fields | {name: self.run.mask(text) for name, text in errors.items() if text}

    @cached_property
    def _rolled_back(self) -> list[StepState]:
        """What has failed under `on_failure: undo`, and has nothing left to undo."""
        return [step for step in self.steps if step.turned_back_at is not None and not step.owed]

    def _unit_json(self, unit: StepState) -> dict[str, object]:
        cause, mask = cause_of(unit), self.run.mask
        item = {"item": mask(unit.scope.loop["item"])} if unit.scope.loop else {}
        return {"id": unit.path, **item, "step": cause.path, "error": mask(cause.error)}

    def summary(self, in_full: bool = False) -> list[Line]:
        return [self._title(), *self.facts(in_full)]

    def doubts(self) -> list[Line]:
        """What must be said even when asked to be quiet. Most runs have no such lines."""
        if not any(map(may_leave_doubt, self._state.steps.values())):
            return []
        rows = [self._effect_row(name, self.groups[name]) for name in DOUBTS if self.groups[name]]
        if self._rolled_back and not self._state.unwinding:
            # "Rolled back" must not stand alone where a part has left something.
            rows = [*self._troubles(), *self._effects(is_done=True, but="undone")]
        return [self._title(), *columns(rows + self._next_rows(), "  ")] if rows else []

    def _title(self) -> Line:
        record = self.run.record
        return [f"{record.saga} ", (record.id, "bold"), " ", status_span(self.status)]

    def facts(self, in_full: bool = False) -> list[Line]:
        rows: list[list[Span]] = []
        for name, value in self.run.mask(self._state.outputs).items():
            text = value if isinstance(value, str) else to_readable_json(value)
            rows.append([(f"{name}:", "cyan"), text])
        rows += [*self.now_rows(), *self.findings(in_full)]
        return columns(rows + self._next_rows(), "  ")

    def now_rows(self) -> list[list[Span]]:
        """What is at work, and what is waited for."""
        state, now = self._state, self.moment.now
        if state.abandonment:
            return []
        asked = self.questions()
        return self._rows(
            {
                ("running:", "cyan"): [
                    f"{label_of(self.run, each.step)}, {each.what}, {each.timing(now)}"
                    for each in self.moment.activities()
                    if each.since is not None
                ],
                ("waiting:", "cyan"): [
                    *(_asking(each) for each in asked if not each.is_expired),
                    *filter(None, [self.run.holdup]),
                    *(_wait_of(step) for step in state.waiting if step.prompt is None),
                    *(
                        f"{step.path} for {origin} to recover"
                        for step, origin in state.held.items()
                    ),
                ],
                ("input:", "cyan"): [
                    text
                    for plan in dict.fromkeys(q.step.plan for q in asked if not q.is_expired)
                    for text in inputs_wanted_by(plan)
                ],
                ("expired:", "yellow"): [
                    f"{each.label} had no answer by {timestamp(each.until or now)}"
                    for each in asked
                    if each.is_expired
                ],
            },
            has_lines=True,
        )

    def findings(self, in_full: bool) -> list[list[Span]]:
        """`in_full` says what is in place even of a completed run."""
        rows: list[list[Span]] = []
        if self.run.moved:
            rows.append([("moved:", "yellow"), f"{self.run.moved}; all else here is as of then"])
        if choice := self.run.record.choice:
            rows.append([("chosen:", "cyan"), choice])
        rows += self._troubles()
        return rows + self._effects(is_done=self.status is RunStatus.COMPLETED and not in_full)

    def _next_rows(self) -> list[list[Span]]:
        answers = self.answers()
        # Only those of the questions that are shown.
        unshown = {each for both in [*answers.values()][_MOST_DETAILED:] for each in both}
        commands = [each for each in self.next_commands() if each not in unshown]
        width = max((len(command) for command, _ in commands), default=0)
        return [
            [("" if number else "next:", "cyan"), f"{command:{width}}  # {why}"]
            for number, (command, why) in enumerate(commands)
        ]

    def _troubles(self) -> list[list[Span]]:
        state = self._state
        passes = [top.descendants() for top in state.epilogues if top.plan.id == "escalate"]
        alerts = {step for steps in passes for step in steps}
        cleanups = [top for top in state.epilogues if top.plan.id == "finally"]
        outdated = {step for top in cleanups[:-1] for step in top.descendants()}
        steps = [step for step in self.steps if step not in alerts and step not in outdated]
        errors = {
            f"{step.path}: {step.error}": f"{label_of(self.run, step)}: {step.error}"
            for step in steps
            if step.error
        }
        first = [errors.pop(state.error, state.error)] if state.error else []
        failed = [*first, *errors.values()]
        kinds = {
            ("failed:", "red"): failed,
            ("note:", "dim"): list(filter(None, map(why_not_repeated, steps)))[:1],
            ("decide:", "yellow"): [
                f"{label_of(self.run, step)} {question_about(step)}"
                + ("; it was not undone" if self.status is RunStatus.COMPLETED else "")
                for step in awaiting_consent(state)
                if self.status is RunStatus.PAUSED
                or (self.status is RunStatus.COMPLETED and step.error)
            ],
            ("stuck:", "bold red"): [
                f"{label_of(self.run, step)}: {step.compensation_error}"
                for step in steps
                if step.compensation_error
            ],
            ("about:", "cyan"): [
                f"{name}: {line}"
                for name, text in self._descriptions.items()
                for line in text.strip().splitlines()
            ],
            ("escalate:", "red"): [
                f"{s.path} failed: {s.error}" for latest in passes[-1:] for s in latest if s.error
            ],
            ("asked:", "cyan"): [f"{state.undo_request['by']} asked for it to be compensated"]
            if state.undo_request
            else [],
            ("gave up:", "cyan"): ["{by}: {note}".format(**state.abandonment)]
            if state.abandonment
            else [],
        }
        return self._rows(kinds)

    def _rows(
        self, kinds: dict[tuple[str, str], list[str]], has_lines: bool = False
    ) -> list[list[Span]]:
        rows: list[list[Span]] = []
        for label, texts in kinds.items():
            for text in map(self.run.mask, texts[:_MOST_DETAILED]):
                first, *rest = text.rstrip("\n").split("\n") if has_lines else [text]
                rows.append([label, first])
                rows += [["", f"| {line}"] for line in rest]
            if len(texts) > _MOST_DETAILED:
                rows.append([label, f"and {len(texts) - _MOST_DETAILED:,} more"])
        return rows

    @cached_property
    def _descriptions(self) -> dict[str, str]:
        return advice.descriptions(self._state) if self.status in advice.IN_TROUBLE else {}

    @cached_property
    def groups(self) -> dict[str, list[StepState]]:
        """The steps under each of `HEADINGS`."""
        groups = effects_of(self._state)
        groups["in_doubt"] = list(filter(self.moment.is_in_doubt, groups["in_doubt"]))
        turns = {path: n for n, path in enumerate(self.run.undone or undone_in(self.run.events))}
        groups["undone"].sort(key=lambda step: turns.get(step.path, 0))
        return {name: groups[name] for name in HEADINGS}

    def _effects(self, is_done: bool, but: str = "") -> list[list[Span]]:
        """Of a run that `is_done`, only what its owner would not expect."""
        state, groups = self._state, dict(self.groups)
        is_clean = not any(steps for name, steps in groups.items() if name != "undone")
        is_clean &= not any(map(self.moment.is_under_way, state.in_flight))
        if self.status is RunStatus.WAITING and not state.unwinding:
            del groups["no_undo"]
        for name in groups.keys() - {*DOUBTS, "existed"} if is_done else ():
            groups[name] = list(filter(turned_back_around, groups[name]))
        groups.pop(but, None)
        rows = [self._effect_row(name, steps) for name, steps in groups.items() if steps]
        if self._rolled_back and not state.unwinding:
            rows.insert(0, self._rolled_back_row())
        if is_done:
            return rows
        if state.pivots:
            pivots = self._names(list(state.pivots))
            rows.append([("pivot:", "yellow"), f"{pivots} (the point of no return)"])
        return [*rows, [("in place:", "dim"), "nothing"]] if is_clean else rows

    def _rolled_back_row(self) -> list[Span]:
        units = some_of([label_of(self.run, unit) for unit in self._rolled_back])
        return [("rolled back:", "magenta"), units]

    def _effect_row(self, name: str, steps: list[StepState]) -> list[Span]:
        label, style, remark = HEADINGS[name]
        return [(f"{label}:", style), self._names(steps) + (remark and f" ({remark})")]

    def _names(self, steps: list[StepState]) -> str:
        """A step that is here for many items of a loop is named once, with their number."""
        alike: dict[str, list[StepState]] = {}
        for step in steps:
            alike.setdefault(pattern_of(step.path), []).append(step)
        many = {
            same[0]: f"{pattern} ({len(same):,} items)"
            for pattern, same in alike.items()
            if len(same) > _MOST_ITEMS_NAMED
        }
        named = {s for same in alike.values() for s in (same[:1] if same[0] in many else same)}
        return some_of([many.get(s) or label_of(self.run, s) for s in steps if s in named])

    def needs_consent(self) -> list[StepState]:
        return advice.needing_consent(self._state)

    def next_commands(self) -> list[tuple[str, str]]:
        """Each command, and what it would do."""
        if self.run.repairs_need_journal:
            return by_way_of_export(self._advice, self.run, self._journal_option)
        return list(map(self._spelled, self._advice))

    def answers(self) -> dict[str, list[tuple[str, str]]]:
        """Those of `next_commands` that answer each question, by the path of its step."""
        found: dict[str, list[tuple[str, str]]] = {}
        for each in self._advice:
            if each[0] in _ANSWERS:
                # The step is named, in quotes, unless it is the only one that asks.
                is_named = each[1].startswith("'")
                path = each[1].split("'")[1] if is_named else self.questions()[0].step.path
                found.setdefault(path, []).append(self._spelled(each))
        return found

    def _spelled(self, way: advice.Advice) -> tuple[str, str]:
        return advice.command(way, self.run.record.id, self._journal_option), way[2]

    @cached_property
    def _advice(self) -> list[advice.Advice]:
        run, record = self.run, self.run.record
        needs_rerun = bool(record.key or record.batch) and not (record.rerun_as or record.is_drill)
        keeping = advice.Keeping(
            self.moment.now,
            bool(record.is_drill),
            run.goes_on_by_itself,
            needs_rerun,
            record.rerun_as,
        )
        return list(advice.advice_for(self._state, self.status, bool(self.error), keeping))


def _question_json(question: Question) -> dict[str, object]:
    step, _, prompt, until, is_expired = question
    deadline = until and timestamp(until)
    return {"step": step.path, "prompt": prompt, "until": deadline, "expired": is_expired}


def _until(step: StepState) -> str:
    return "" if step.wake_at is None else f" until {timestamp(step.wake_at)}"


def _asking(question: Question) -> str:
    return f"{question.label} asks{_until(question.step)}: {question.prompt}"


def _wait_of(step: StepState) -> str:
    is_undoing = step.current is not None and step.current.role is Role.COMPENSATION
    return f"{'the compensation of ' if is_undoing else ''}{step.path}{_until(step)}"
