"""Shows what compensating a run would do, before it is done."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from sagactl.core.effects import effects_of
from sagactl.core.events import Event, EventType
from sagactl.core.notices import Compensate
from sagactl.core.outcomes import Effect
from sagactl.core.plan import Action, Closing, ExpressionError, Kind, T, UnknownYetError
from sagactl.core.rules.consent import undo_needs_consent
from sagactl.core.rules.repair import question_about
from sagactl.core.steps import StepState
from sagactl.core.values.comparing import Compared, named
from sagactl.core.values.json_types import Fields
from sagactl.core.values.names import RunNames
from sagactl.engine.run import Run
from sagactl.errors import some_of
from sagactl.rehearsal.outline import Masks
from sagactl.rehearsal.preview import as_lines, rendered
from sagactl.reports.lines import Line
from sagactl.reports.report import label_of
from sagactl.reports.words import counted
from sagactl.secrets.masking.tokens import map_leaves, shown
from sagactl.secrets.masking.vault import Vault

# A run that is only inspected has placeholders for its secrets. In a URL they are percent-encoded,
# and must be decoded again to be shown as masked.
_ENCODED_TOKEN = re.compile("%EE%80%8[02].*?%EE%80%8[13]")
_CLOSINGS = {Closing.ON_CHANGE: "runs again", Closing.FINALLY: "its group's `finally`"}


class UndoView:
    def __init__(self, run: Run, request: Compensate) -> None:
        self._run, state = run, run.state
        actions = [step for step in state.root.descendants() if step.plan.kind is Kind.ACTION]
        self.steps = _undone_in(state.root, request)
        unasked = (step for step in self.steps if step.path not in request.undo)
        self._undecided = list(filter(undo_needs_consent, unasked))
        groups = effects_of(state)
        headings = ("no_undo", "in_doubt", "not_undone", "halfway")
        left = [step for name in headings for step in groups[name]]
        undone = set(self.steps)
        self._staying = [step.path for step in left if step not in undone]
        # An undo may use a sensitive result. The vault masks those whose events it has seen.
        self._vault = Vault({})
        self._readings = {
            id(step.readings.before.result)
            for step in run.state.steps.values()
            if step.readings and step.plan.look and step.plan.look.sensitive
        }
        for seq, step in enumerate(actions):
            if step.result and step.plan.action and step.plan.action.sensitive:
                data = {"result": shown(step.result), "sensitive": True}
                self._vault.seal_event(Event(seq, 0.0, EventType.ATTEMPT_SUCCEEDED, None, data))

    def as_json(self) -> dict[str, object]:
        undo = [{"step": step.path, "actions": list(self._actions(step))} for step in self.steps]
        undecided = [step.path for step in self._undecided]
        run_id = self._run.record.id
        return {"id": run_id, "undo": undo, "undecided": undecided, "stays": self._staying}

    def lines(self, most: int | None = None) -> list[Line]:
        record, folder = self._run.record, os.path.dirname(self._run.definition.file)
        count = f"{counted(len(self.steps), 'step')}, in this order" if self.steps else "nothing"
        lines: list[Line] = [[f"{record.saga} ", (record.id, "bold"), f" would undo {count}"]]
        for step in self.steps[:most]:
            remark = " (in doubt)" if step.possible_effect.is_unsure else ""
            if step.plan.closes:
                remark = f" ({_CLOSINGS[step.plan.closes]})"
            if step in self._undecided:
                remark = f" ({shown(question_about(step))}: give --step or --keep)"
            lines.append(["  ", (label_of(self._run, step), "bold"), (remark, "yellow")])
            for action in self._actions(step):
                lines += [[f"    {text}"] for text in as_lines(action, folder)]
                lines += [[f"      restores: {action['restores']}"]] if "restores" in action else []
        if most is not None and len(self.steps) > most:
            lines.append([(f"  and {len(self.steps) - most:,} more; --dry-run lists all", "dim")])
        if self._staying:
            lines.append([("not undone: ", "yellow"), some_of(self._staying)])
        return lines

    def _actions(self, step: StepState) -> Iterator[Fields]:
        names = RunNames(self._run.state, Masks(), step)
        attempts = step.current
        first = attempts.index if attempts and attempts.action in step.plan.compensations else 0
        unread = names.with_secrets(Masks(), self._unless_a_reading)
        for action in step.plan.compensations[first:]:
            if step.plan.snapshot and step.plan.snapshot.sent:
                yield self._masked(_restoring(step, names, unread))
            elif _applies(action, names):
                yield self._masked(rendered(action, unread))

    def _masked(self, action: Fields) -> Fields:
        masked: Fields = self._vault.mask(shown(map_leaves(action, _decoded)))
        return masked

    def _unless_a_reading(self, value: T, is_as_received: bool) -> T:
        """An expression that uses a reading is shown as it is written."""
        if id(value) in self._readings:
            raise UnknownYetError("a reading")
        return value


def _restoring(step: StepState, names: RunNames, unread: RunNames) -> Fields:
    """Its body depends on how the thing reads then, and is a reading, so only fields are named."""
    assert step.plan.action is not None
    sent = rendered(step.plan.action, unread)
    if "error" in sent:
        return sent
    method, what = "PATCH" if sent["method"] == "PATCH" else "PUT", "what was there before"
    if step.readings and not step.readings.before.exists:
        method, what = "DELETE", "its absence, since the step made it"
    else:
        with suppress(ExpressionError):
            places = [place for place in Compared(names).to_restore() if place]
            what = f"{named(places)}, as before the step" if places else what
    return {"kind": sent["kind"], "method": method, "url": sent["url"], "restores": what}


def _decoded(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _ENCODED_TOKEN.sub(lambda token: unquote(token[0]), value)


def _undone_in(block: StepState, request: Compensate) -> list[StepState]:
    """Newest first, but a group's closers come last."""
    steps: list[StepState] = []
    for step in reversed(block.children):
        if step.plan.kind is not Kind.ACTION:
            steps += _undone_in(step, request)
        elif step.plan.closes is None and step.path not in request.keep:
            steps += [step] * (step.path in request.undo or _is_owed(step))
    has_change = any(step.plan.closes is None for step in steps)
    return steps + [
        closer
        for closer in block.closers
        if closer.owed or (has_change and closer.plan.closes is Closing.ON_CHANGE)
        if closer.path not in request.keep
    ]


def _is_owed(step: StepState) -> bool:
    return bool(step.plan.compensations) and step.possible_effect is not Effect.NONE


def _applies(undo: Action, names: RunNames) -> bool:
    try:
        return undo.when is None or undo.when(names)
    except ExpressionError:
        return True
