"""Where a run stands, as data: its steps, its effects, its questions and what to type next."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from sagactl.core import advice
from sagactl.core.effects import effects_of
from sagactl.core.outcomes import Effect
from sagactl.core.plan import Kind
from sagactl.core.rules.units import cause_of
from sagactl.core.steps import StepState
from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.core.values.json_types import Value
from sagactl.engine.protocol import RunSource
from sagactl.engine.run import Run, undone_in
from sagactl.errors import JournalError
from sagactl.journal.records import RunRecord, urgency
from sagactl.reports.current import Present, Question
from sagactl.reports.headings import HEADINGS
from sagactl.reports.words import clipped, timestamp
from sagactl.reports.wrappers import is_wrapper, unwrapped

# An item that is a mapping goes by the first of these that it has.
_NAMING_KEYS = ("name", "host", "id")
# The fields of a run's record that its JSON has only when they are set.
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
    """The report of a stored run. If its events are damaged, as much as its record tells."""
    try:
        return Report(runs.inspect(record), option, status).as_json()
    except JournalError as damage:
        return bare_json(record.id, record.saga, status or record.status, str(damage), **if_damaged)


def attempts_of(step: StepState) -> int:
    return step.forward.count if step.forward else 0


def _any_item_of(step: StepState) -> Value:
    while step.parent is not None:
        if step.parent.plan.kind is Kind.LOOP and step.scope.loop:
            return step.scope.loop["item"]
        step = step.parent
    return None


def item_of(step: StepState) -> Value:
    """The item of the nearest loop around the step, if it is a single value."""
    return None if isinstance(item := _any_item_of(step), dict | list) else item


def label_of(run: Run, step: StepState) -> str:
    return with_item(step.path, _any_item_of(step), run.mask)


def with_item(path: str, item: object, mask: Callable[[object], object]) -> str:
    """A step's path and its item, since `hosts[16]` is easily taken for the host web16."""
    if isinstance(item, dict):
        item = next((item[key] for key in _NAMING_KEYS if key in item), None)
    if item is None or isinstance(item, dict | list):
        return unwrapped(path)
    return f"{unwrapped(path)} ({clipped(str(mask(item)), 40)})"


class Report:
    def __init__(self, run: Run, journal_option: str, status: RunStatus | None = None) -> None:
        """`journal_option` is what a command needs added to find the same journal."""
        self.run = run
        self._state = state = run.state
        self._journal_option = journal_option
        was_signalled = state.signal is not None and state.status in ACTIVE
        self.status = status or (RunStatus.INTERRUPTED if was_signalled else run.status)
        self.present = Present(state, self.status, time.time())

    @cached_property
    def steps(self) -> list[StepState]:
        return [step for step in self._state.in_file_order() if not is_wrapper(step.path)]

    @cached_property
    def error(self) -> str | None:
        stuck = (f"{s.path}: {s.compensation_error}" for s in self.steps if s.compensation_error)
        error: str | None = self.run.mask(self._state.error or next(stuck, None))
        return error

    def questions(self) -> list[Question]:
        """The approvals that nobody has answered, the most urgent first."""
        run, present = self.run, self.present
        asking = (step for step in self._state.waiting if step.prompt is not None)
        return [
            Question(s, label_of(run, s), run.mask(s.prompt), s.wake_at, present.has_expired(s))
            for s in sorted(asking, key=lambda step: urgency(step.wake_at, present.now))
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
            "rolled_back": [self._unit_json(unit) for unit in self.rolled_back],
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
            if self.present.is_under_way(step):
                fields["effect"] = "under_way"
            if step.undo_attempts:
                fields["undo_attempts"] = step.undo_attempts
            if self.present.is_live and step.current and (start := step.current.open_attempt):
                fields["running_since"] = timestamp(start.at, with_ms=True)
        if step.plan.id in self.descriptions:
            fields["description"] = self.run.mask(step.plan.spec.get("description"))
        errors = {"error": step.error, "compensation_error": step.compensation_error}
        return fields | {name: self.run.mask(text) for name, text in errors.items() if text}

    @cached_property
    def rolled_back(self) -> list[StepState]:
        """The steps that failed under `on_failure: undo`, and have nothing left to undo."""
        steps = self._state.in_file_order()
        return [step for step in steps if step.turned_back_at is not None and not step.owed]

    def _unit_json(self, unit: StepState) -> dict[str, object]:
        cause, mask = cause_of(unit), self.run.mask
        item = {"item": mask(unit.scope.loop["item"])} if unit.scope.loop else {}
        return {"id": unwrapped(unit.path), **item, "step": cause.path, "error": mask(cause.error)}

    @cached_property
    def descriptions(self) -> dict[str, str]:
        """What the saga's file says of the steps that a stuck or paused run is held up by."""
        return advice.descriptions(self._state) if self.status in advice.IN_TROUBLE else {}

    @cached_property
    def groups(self) -> dict[str, list[StepState]]:
        """The steps under each of `HEADINGS`."""
        groups = effects_of(self._state)
        groups["in_doubt"] = list(filter(self.present.is_in_doubt, groups["in_doubt"]))
        turns = {path: n for n, path in enumerate(self.run.undone or undone_in(self.run.events))}
        for name in ("undone", "verified"):
            groups[name].sort(key=lambda step: turns.get(step.path, 0))
        return {name: groups[name] for name in HEADINGS}

    def needs_consent(self) -> list[StepState]:
        return advice.needing_consent(self._state)

    def next_commands(self) -> list[tuple[str, str]]:
        """Each command, and what it would do."""
        if self.run.repairs_need_journal:
            from sagactl.reports.moving import by_way_of_export

            return by_way_of_export(self._advice, self.run, self._journal_option)
        return list(map(self._spelled, self._advice))

    def answers(self) -> dict[str, list[tuple[str, str]]]:
        """The `approve` and `reject` commands for each open question, by the path of its step."""
        yes, no = (
            [self._spelled(way) for way in self._advice if way[0] == verb]
            for verb in ("approve", "reject")
        )
        # The advice has them in the same order as the questions, the nearest deadline first.
        paths = (each.step.path for each in self.questions() if not each.is_expired)
        return {path: both for path, *both in zip(paths, yes, no, strict=False)}

    def diff_command(self) -> str:
        return self._spelled(("history", "--diff", ""))[0]

    def _spelled(self, way: advice.Advice) -> tuple[str, str]:
        return advice.command(way, self.run.record.id, self._journal_option), way[2]

    @cached_property
    def _advice(self) -> list[advice.Advice]:
        run, record = self.run, self.run.record
        needs_rerun = bool(record.key or record.batch) and not (record.rerun_as or record.is_drill)
        given = advice.Circumstances(
            self.present.now,
            bool(record.is_drill),
            run.goes_on_by_itself,
            needs_rerun,
            record.rerun_as,
        )
        return list(advice.advice_for(self._state, self.status, bool(self.error), given))


def _question_json(question: Question) -> dict[str, object]:
    return {
        "step": question.step.path,
        "prompt": question.prompt,
        "until": question.until and timestamp(question.until),
        "expired": question.is_expired,
    }
