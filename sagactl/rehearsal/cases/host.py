"""Plays one test case on the real machine, answering each call as the case says."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import heappush
from typing import NamedTuple, cast

from msgspec.structs import replace

from sagactl.actions.results import not_started
from sagactl.core import notices
from sagactl.core.calls import Call, Role
from sagactl.core.drive import drive
from sagactl.core.event_data import Result
from sagactl.core.events import Event, EventType
from sagactl.core.identity import Identity
from sagactl.core.machine import Conditions, Machine
from sagactl.core.notices import Compensate, Notice, Resume
from sagactl.core.outcomes import Ending, Outcome
from sagactl.core.plan import ExpressionError, Kind
from sagactl.core.rules.repair import objection_to
from sagactl.core.state import RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.values.json_types import Fields
from sagactl.rehearsal.cases.answers import outcome_of
from sagactl.rehearsal.cases.case import Answer, Case, Given, Suite
from sagactl.rehearsal.cases.names import Name, by_last_id, last_id
from sagactl.rehearsal.cases.schema import Word
from sagactl.rehearsal.cases.things import Thing, taking_invented_readings
from sagactl.rehearsal.paper_host import CannotPlayError, PaperHost
from sagactl.spec.inputs.approvals import inputs_asked_by
from sagactl.spec.kinds.table import KINDS

RUN_ID, BY = "test00000000", "test"
MOST_ATTEMPTS = 10_000


@dataclass(eq=False)
class MadeCall:
    """A step's action, probe or undo, with all its attempts; or its sleep or its question."""

    role: Role
    step: StepState
    # Goes up when the run turns back, starts `finally`, or is asked to go on.
    stage: int
    requests: list[Fields] = field(default_factory=list)

    @property
    def name(self) -> Name:
        return Name.of(self.role, self.step.plan, self.step.path)


class RunError(NamedTuple):
    """An error of the run's, and the call that it is about."""

    error: str
    call: MadeCall | None
    is_unrendered: bool


class _EmptyResult(dict[str, object]):
    """The result of a call that was given no answer. It notes whether its output is read."""

    was_read = False

    def __getitem__(self, key: str) -> object:
        self.was_read |= key in ("text", "stdout")
        return super().__getitem__(key)


class CaseHost(PaperHost):
    def __init__(self, suite: Suite, case: Case) -> None:
        super().__init__()
        self._case = case
        # The case's own answers, and then those that it shares with the suite.
        self._layers = [by_last_id(of.given, lambda g: g.name.step) for of in (case, suite)]
        plan = taking_invented_readings(suite.definition.plan)
        self.state = RunState(plan, Identity(RUN_ID, "0" * 31 + "1"), case.inputs)
        self.made: list[MadeCall] = []
        self.errors: list[RunError] = []
        self.most_at_once = 0
        self._stage = 0
        self._latest: dict[str, MadeCall] = {}
        # Readings come between the attempts of these, which are still one call.
        self._latest_but_readings: dict[str, MadeCall] = {}
        self._things: dict[str, Thing] = {}
        self._asked = Counter[tuple[Role, str]]()
        self._empty_results: list[tuple[MadeCall, _EmptyResult]] = []

    async def play(self) -> None:
        await self._carry_on(Resume(BY))
        for word in self._case.then:
            request = Resume(BY) if word == "resume" else Compensate(BY)
            is_over = word == "resume" and self.state.status in FINISHED
            why = f"it is {self.state.status}" if is_over else objection_to(self.state, request)
            if why:
                raise CannotPlayError(f"then: cannot {word} the run: {why}")
            self._stage += 1
            await self._carry_on(request)

    async def _carry_on(self, request: Notice) -> None:
        state, news = self.state, [request]
        while news:
            await drive(Machine(state, self._case.secrets, Conditions(math.inf)), self, news)
            news = []
            if state.status is RunStatus.WAITING and (self._due or state.due_at is not None):
                news = [*await self.wait(state.due_at)] or [Resume(BY)]

    def unanswered_but_read(self) -> list[MadeCall]:
        """The calls that were given no answer, and whose output the saga read."""
        return list(dict.fromkeys(made for made, result in self._empty_results if result.was_read))

    async def commit(self, events: Sequence[Event]) -> None:
        for event in events:
            data, step = cast(Fields, event.data), self.state.steps.get(event.step or "")
            if event.type in (EventType.RUN_COMPENSATING, EventType.RUN_FINALIZING):
                self._stage += 1
            if error := data.get("error"):
                call = self._latest.get(event.step or "")
                self.errors.append(RunError(str(error), call, data.get("ending") == Ending.UNBUILT))
            if step is None:
                continue
            if event.type is EventType.ATTEMPT_STARTED and "moment" in data:
                self._note_reading(step, is_new=data["attempt"] == 1)
            elif event.type is EventType.ATTEMPT_STARTED:
                self._note(Role(str(data["direction"])), step)
            elif event.type is EventType.APPROVAL_REQUESTED:
                self._note(Role.FORWARD, step).requests.append({"prompt": data["prompt"]})
                self._decide(step, event.seq)
            elif event.type is EventType.STEP_WAITING and step.plan.kind is Kind.SLEEP:
                seconds = round(cast(float, data["until"]) - event.at)
                self._note(Role.FORWARD, step).requests.append({"seconds": seconds})

    def _note(self, role: Role, step: StepState) -> MadeCall:
        made = self._latest_but_readings.get(step.path)
        if made is None or (made.role, made.stage) != (role, self._stage):
            made = self._latest_but_readings[step.path] = MadeCall(role, step, self._stage)
            # The look that sagactl adds before a PUT counts as a call only if the case names it.
            if not (step.current and step.current.action.drops_reply) or self._names_look(made):
                self.made.append(made)
        self._latest[step.path] = made
        return made

    def _note_reading(self, step: StepState, is_new: bool) -> None:
        if is_new:
            made = self._latest[step.path] = MadeCall(Role.PROBE, step, self._stage)
            if self._is_named(made):
                self.made.append(made)

    def _names_look(self, made: MadeCall) -> bool:
        """A case calls that look `probe STEP`, provided that the step has no real probe."""
        return made.step.plan.probe is None and self._is_named(made)

    def _is_named(self, made: MadeCall) -> bool:
        names = [*(self._case.expect.calls or ()), *self._case.expect.sent]
        return any(name.covers(made.role, made.step) for name in names)

    def _given(self, role: Role, step: StepState) -> Given | None:
        for layer in self._layers:
            near = layer.get(last_id(step.path), ())
            if covering := [given for given in near if given.name.covers(role, step)]:
                return max(covering, key=lambda given: given.name.precision)
        return None

    def _count(self, role: Role, step: StepState) -> int:
        self._asked[role, step.path] += 1
        if (attempt := self._asked[role, step.path]) > MOST_ATTEMPTS:
            name = Name.of(role, step.plan, step.path)
            raise CannotPlayError(f"{name} is still being tried after {MOST_ATTEMPTS:,} answers")
        return attempt

    def _next_answer(self, role: Role, step: StepState, usual: Word) -> Answer:
        attempt, given = self._count(role, step), self._given(role, step)
        return given.answer(attempt) if given else usual

    def _decide(self, step: StepState, seq: int) -> None:
        answer = self._next_answer(Role.FORWARD, step, Word.APPROVE)
        if answer is Word.EXPIRE:
            return
        notice = notices.Answer(step.path, answer is not Word.REJECT, BY, self._now)
        if notice.approved:
            notice = replace(notice, inputs=_inputs_for(step, answer))
        heappush(self._due, (self._now, seq, notice))

    def launch(self, call: Call) -> None:
        super().launch(call)
        self.most_at_once = max(self.most_at_once, len(self.state.in_flight))

    async def _attempt(self, call: Call) -> tuple[float, Outcome]:
        made, took_s = self._latest[call.step], 0.0
        try:
            request = call.action.render(call.names)
        except ExpressionError as error:
            return took_s, not_started(str(error))
        made.requests.append(KINDS[call.action.kind].preview(request))
        if call.action.moment:
            return await self._read(call, request, made)
        is_answered = self._given(call.role, made.step) is not None
        is_answered &= not (call.action.drops_reply and made.step.plan.probe)
        if not is_answered and call.action.is_look:
            # With no answer given, a look finds that the thing does not exist yet.
            return took_s, Outcome(Ending.REFUSED)

        answer: Answer = Word.OK

        def next_answer() -> Answer:
            nonlocal took_s, answer
            answer = self._next_answer(call.role, made.step, Word.OK)
            if answer is Word.TIMEOUT:
                took_s = call.timeout_s + call.action.settle_s
            return answer

        outcome = await outcome_of(call, request, next_answer)
        if thing := self._things.get(call.step):
            thing.follow(call, answer, outcome)
        return took_s, outcome if is_answered else self._watched(made, outcome)

    async def _read(self, call: Call, request: object, made: MadeCall) -> tuple[float, Outcome]:
        self._count(call.role, made.step)
        if call.step not in self._things:
            self._things[call.step] = Thing(made.step.plan, self._given(call.role, made.step))
        thing = self._things[call.step]
        outcome = await thing.read(call, request)
        took_s = call.timeout_s if thing.answer is Word.TIMEOUT else 0.0
        is_made_up = call.action.is_look and thing.answer is Word.OK
        return took_s, self._watched(made, outcome) if is_made_up else outcome

    def _watched(self, made: MadeCall, outcome: Outcome) -> Outcome:
        if outcome.result is None:
            return outcome
        self._empty_results.append((made, result := _EmptyResult(outcome.result)))
        return replace(outcome, result=cast(Result, result))


def _inputs_for(approval: StepState, answer: Answer) -> Fields:
    given = cast(Fields, answer.get("inputs", {})) if isinstance(answer, dict) else {}
    inputs, faults = inputs_asked_by(approval.plan).resolve(given, {}, environ={})
    for name, why in faults:
        raise CannotPlayError(
            f"{approval.path}: input {name}: {why}; "
            f"give it as in `{approval.plan.id}: {{inputs: {{{name}: …}}}}`"
        )
    return inputs
