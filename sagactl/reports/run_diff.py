"""What a run's steps changed, by their snapshots. It is for a reader who has no secrets."""

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, NotRequired, TypedDict

from sagactl.actions.file.functions import old_copy
from sagactl.core.calls import Role
from sagactl.core.events import Event
from sagactl.core.outcomes import Effect
from sagactl.core.plan import ExpressionError
from sagactl.core.steps import StepState
from sagactl.core.values.changes import ABSENT
from sagactl.core.values.comparing import Compared
from sagactl.core.values.model import is_number
from sagactl.core.values.names import RunNames
from sagactl.core.values.stored_text import loaded
from sagactl.engine.run import Run, replay
from sagactl.reports.differences import Change, changes_between
from sagactl.secrets.masking.tokens import MASK, map_leaves, token_for
from sagactl.secrets.masking.vault import Vault

# Digits are JSON both inside a text and where a number stood.
_STAND_IN, _STAND_IN_DIGITS = "9071358246", 12
_ANY_STAND_IN = re.compile(rf"{_STAND_IN}\d{{{_STAND_IN_DIGITS}}}")


class StepDiff(TypedDict):
    step: str
    status: str
    # created, changed, deleted, unchanged or unknown.
    change: str
    changes: list[Change]
    # Whether the latest reading shows none of the step's change.
    put_back: bool
    # From how the step left it to the latest reading; or, once put back, from before the step.
    since: list[Change]
    error: NotRequired[str]
    # For a `file` step, both on its host. The copy is of the content that the undo would put back.
    path: NotRequired[str]
    old_copy: NotRequired[str]


class _Opener(Vault):
    """Opens what the events themselves tell. Any other token gets a stand-in of its own."""

    def _add_spellings(self, name: str, value: str, is_derived: bool) -> None:
        """It masks nothing."""

    def _add_read(self, name: str, value: str) -> None:
        self._values[name] = value

    def _spelling(self, token: re.Match[str]) -> str:
        try:
            return super()._spelling(token)
        except LookupError:
            # A secret stands in for itself wherever it is, and another value of it differs.
            digest = int.from_bytes(sha256(token[0].encode(errors="replace")).digest())
            return _STAND_IN + str(digest)[-_STAND_IN_DIGITS:]


class RunDiff:
    def __init__(self, run: Run, events: list[Event]) -> None:
        """`events` are the run's own, with their sensitive results."""
        opener, self._sensitive = _Opener({}), Vault({})
        reading = {s.path for s in run.state.steps.values() if s.plan.snapshot}
        opened = [opener.unseal_event(loaded(e) if e.step in reading else e) for e in events]
        for event in opened:
            if event.data.get("sensitive") is True:
                self._sensitive.seal_event(event)
        self.run = replay(run.record, run.definition, opened, opener)
        self._secrets = {name: opener.unseal(token_for(name)) for name in run.definition.secrets}

    def steps(self) -> Iterator[tuple[StepState, StepDiff]]:
        for step in self.run.state.in_file_order():
            if step.readings:
                yield step, self._of(step)

    def _of(self, step: StepState) -> StepDiff:
        diff = StepDiff(
            step=step.path,
            status=step.status,
            change="unknown",
            changes=[],
            put_back=False,
            since=[],
        )
        try:
            compared = Compared(RunNames(self.run.state, self._secrets, step))
        except ExpressionError as error:
            diff["error"] = self.mask(f"its readings cannot be compared: {error}")
            return diff
        before, after, now = compared.before, compared.after, compared.now
        assert step.readings is not None
        if "file" in step.plan.spec:
            first: Mapping[str, object] = step.readings.before.result
            diff["path"] = self.mask(first["path"])
            if first["type"] == "file" and step.owed and step.readings.has_changed:
                key = self.run.state.identity.key(step.path, Role.FORWARD)
                diff["old_copy"] = self.mask(old_copy(first["store"], key))
        if step.readings.after is None:
            diff["since"] = changes_between(before, now, self.mask)
            if step.forward is None or step.possible_effect is Effect.NONE:
                return diff | {"change": "unchanged"}
            return diff | {"error": "no reading has shown how it left its thing"}
        diff["changes"] = changes_between(before, after, self.mask)
        diff["change"] = _kind(before, after) if diff["changes"] else "unchanged"
        is_read_again = step.readings.now is not step.readings.after
        diff["put_back"] = is_read_again and bool(diff["changes"]) and not compared.left()
        diff["since"] = changes_between(before if diff["put_back"] else after, now, self.mask)
        return diff

    def mask(self, value: object) -> Any:
        return map_leaves(self._sensitive.mask(value), _without_stand_ins)


def _kind(before: object, after: object) -> str:
    return "created" if before is ABSENT else "deleted" if after is ABSENT else "changed"


def _without_stand_ins(leaf: object) -> object:
    if (isinstance(leaf, str) or is_number(leaf)) and _STAND_IN in str(leaf):
        return _ANY_STAND_IN.sub(MASK, str(leaf))
    return leaf
