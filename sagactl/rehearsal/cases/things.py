"""What a snapshot reads in a test case: a thing that its step changes and its undo puts back.

The case's answers say, reading by reading, what state the thing is in. Where it gives none, a
reading is invented. That has no fields for the snapshot's own expressions to read, so it carries
its value, and the case plays a copy of the plan that takes such a reading at its word.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, cast

from msgspec.structs import replace

from sagactl.core.calls import Call, Role
from sagactl.core.event_data import Result
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.plan import Action, Condition, IfExists, Moment, Names, Plan, Snapshot, Step
from sagactl.core.values.changes import ABSENT
from sagactl.core.values.comparing import Compared
from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import to_readable_json
from sagactl.core.values.names import RunNames
from sagactl.rehearsal.cases.answers import file_reading, outcome_of
from sagactl.rehearsal.cases.case import Answer, Given
from sagactl.rehearsal.cases.schema import Word
from sagactl.rehearsal.writes import is_patch, merged
from sagactl.spec.undoing import written

_INVENTED = "invented value"
_BY_THE_STEP, _BY_ANOTHER = "changed by the step", "changed by someone else"
# The failures that come after a call has done its work.
_TOO_LATE = (Word.LOST_REPLY, Word.TIMEOUT, Word.HALFWAY)
# These answers wait for a reading at which they mean something.
_WAITS_OUT = {
    Word.UNCHANGED: (Moment.BEFORE,),
    Word.CHANGED_LATER: (Moment.BEFORE, Moment.AFTER),
}


class Thing:
    def __init__(self, step: Step, given: Given | None) -> None:
        assert step.snapshot is not None
        self._step, self._given, self._sent = step, given, step.snapshot.sent
        self._used = 0
        # The answer to the latest reading.
        self.answer: Answer = Word.OK
        # A failure that the answers end with, which is then repeated.
        self._last_failure: Answer | None = None
        is_text = self._sent is None or written(step)["http"].keys() & {"body", "body_file"}
        is_new = step.if_exists in (IfExists.KEEP, IfExists.FAIL)
        self._before = self._now = self._invent(ABSENT if is_new else "" if is_text else {})

    async def read(self, call: Call, request: object) -> Outcome:
        answer = self.answer = self._next_answer(call.action.moment)
        if answer is Word.OK:
            outcome = self._now
        elif answer is Word.UNCHANGED:
            outcome = self._before
        elif answer is Word.ABSENT:
            outcome = self._invent(ABSENT)
        elif answer is Word.CHANGED_LATER:
            outcome = self._invent(_overwritten(_compared(call).now))
        elif answer is Word.UNREADABLE:
            outcome = Outcome(Ending.REJECTED, error="the case says that it is unreadable")
        else:
            pages = iter([answer])
            outcome = await outcome_of(call, request, lambda: next(pages, Word.OK))
        if outcome.effect is Effect.APPLIED or outcome.ending is Ending.REFUSED:
            self._now = outcome
            self._before = outcome if call.action.is_look else self._before
        elif self._given and self._used == len(self._given.answers):
            self._last_failure = answer
        return outcome

    def _next_answer(self, moment: Moment | None) -> Answer:
        if self._given is None or self._used == len(self._given.answers):
            return self._last_failure or Word.OK
        answer = self._given.answers[self._used]
        if isinstance(answer, Word) and moment in _WAITS_OUT.get(answer, ()):
            return Word.OK
        self._used += 1
        return self._given.answer(self._used)

    def follow(self, call: Call, answer: Answer, outcome: Outcome) -> None:
        """Takes in an attempt at the step or at its undo."""
        if outcome.effect is not Effect.APPLIED and answer not in _TOO_LATE:
            return
        if call.role is Role.COMPENSATION:
            self._now = self._before
            return
        new = self._sent(call.names) if self._sent else None
        if self._sent and is_patch(self._step):
            new = merged(_compared(call).before, new)
        self._now = self._invent(_BY_THE_STEP if new is None else new)

    def _invent(self, value: object) -> Outcome:
        look = self._step.look
        assert look is not None
        code = min(look.refused, default=1) if value is ABSENT else 0
        fields: dict[str, object] = {"exit_code": code, "stdout": "", "stderr": ""}
        if look.kind == "file":
            fields = {**file_reading("absent" if value is ABSENT else "file")}
        elif not look.is_command:
            text = "" if value is ABSENT else value
            text = text if isinstance(text, str) else to_readable_json(cast(Fields, text))
            fields = {"status": code or 200, "headers": {}, "text": text}
        if value is ABSENT:
            return Outcome(Ending.REFUSED, cast(Result, fields))
        return Outcome(Ending.DONE, cast(Result, fields | {_INVENTED: value}))


def _compared(call: Call) -> Compared:
    return Compared(cast(RunNames, call.names))


def _overwritten(value: object) -> object:
    if isinstance(value, dict) and value:
        return {key: _overwritten(part) for key, part in value.items()}
    return _BY_ANOTHER


def _result_in(names: Names) -> Mapping[str, object]:
    return cast("Mapping[str, object]", names["result"])


class _UnlessInvented(NamedTuple):
    """A condition on a reading, with the verdict that an invented one gets."""

    condition: Condition
    verdict: bool

    @property
    def source(self) -> str:
        return self.condition.source

    def __call__(self, names: Names) -> bool:
        return self.verdict if _INVENTED in _result_in(names) else self.condition(names)

    def is_known(self, names: Names) -> bool:
        return self.condition.is_known(names)

    def evidence(self, names: Names, *roots: str) -> Sequence[tuple[str, object]]:
        return self.condition.evidence(names, *roots)


def taking_invented_readings(plan: Plan) -> Plan:
    # A child saga's steps are the same objects wherever it is used.
    @cache
    def copy(step: Step) -> Step:
        if step.snapshot:
            snapshot = _lenient(step.snapshot)
            look, probe = snapshot.readings[Moment.BEFORE], snapshot.readings[Moment.AFTER]
            return replace(step, snapshot=snapshot, look=look, probe=probe)
        if not step.children:
            return step
        children, cleanup = (tuple(map(copy, steps)) for steps in (step.children, step.cleanup))
        return replace(step, children=children, cleanup=cleanup)

    return replace(plan, root=copy(plan.root), escalation=tuple(map(copy, plan.escalation)))


def _lenient(snapshot: Snapshot) -> Snapshot:
    def value(names: Names) -> object:
        result = _result_in(names)
        return result[_INVENTED] if _INVENTED in result else snapshot.value(names)

    def reading(action: Action) -> Action:
        absent, expect, poll = action.absent, action.expect, action.poll
        return replace(
            action,
            absent=absent and _UnlessInvented(absent, False),
            expect=expect and _UnlessInvented(expect, True),
            poll=poll and replace(poll, until=_UnlessInvented(poll.until, True)),
        )

    readings = {moment: reading(action) for moment, action in snapshot.readings.items()}
    return replace(snapshot, readings=readings, value=value)
