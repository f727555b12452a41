"""Asks the machine for a workflow's next decision, with tokens in place of secrets.

A replay of the workflow reads the recorded decisions, and never gets here.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sagactl.core.calls import Call, Role
from sagactl.core.events import Event
from sagactl.core.machine import Conditions, Machine
from sagactl.core.notices import Abandon, Notice
from sagactl.core.state import Phase, RunState
from sagactl.engine.hosted.temporal import limits, wire
from sagactl.engine.hosted.temporal.log import Attempt, Decision, Standing
from sagactl.engine.hosted.temporal.sensitive import SensitiveCodec
from sagactl.engine.run import replay, whereabouts
from sagactl.secrets.masking.tokens import token_for
from sagactl.spec.definition import Definition
from sagactl.upgrades.definitions import read_definition


class Question(NamedTuple):
    notices: list[Notice]
    now: float
    # None if the run is not being driven, and the machine is to make no move.
    max_wait_s: float | None
    # Whether the run has been at rest until now.
    sets_going: bool
    abandonment: dict[str, str] | None


class Decider:
    machine_type: Callable[[RunState, Mapping[str, str], Conditions], Machine] = Machine

    def __init__(self, start: wire.Start, events: list[Event]) -> None:
        """`events` grows as decisions are recorded."""
        self._start, self._events = start, events
        self._state: RunState | None = None
        self._machine: Machine | None = None
        self._tokens: Mapping[str, str] = {}
        self._codec: SensitiveCodec | None = None

    def definition(self) -> Definition:
        return read_definition(self._start.definition)

    def codec(self, definition: Definition) -> SensitiveCodec | None:
        inputs = self._start.record.inputs
        return SensitiveCodec(definition, inputs) if definition.sensitive_step else None

    def forward_budget(self) -> limits.Budget:
        return limits.FORWARD_BUDGET

    def decide(self, question: Question) -> Decision:
        # The state is kept only if this decision succeeds. It is rebuilt if it is ahead of the
        # events, which means that the last decision was never recorded.
        state, machine, self._state = self._state, self._machine, None
        if state is None or state.seq != len(self._events):
            definition, machine = self.definition(), None
            self._codec = codec = self.codec(definition)
            past = map(codec.decode, self._events) if codec else self._events
            state = replay(self._start.record, definition, past).state
            tokens = {name: token_for(name) for name in definition.secrets}
            self._tokens = codec.tokens if codec else tokens
        events: list[Event] = []
        calls: list[Call] = []
        if question.max_wait_s is None:
            machine = None
            if data := question.abandonment:
                events = [Abandon(**data).as_event(state.seq + 1, question.now)]
                state.replay(events)
        else:
            if machine is None or question.sets_going:
                span, most_steps = self._start.parent_span, limits.MAX_STEPS_WITH_ITEMS
                here = whereabouts("--temporal", self._start.address or "HOST:PORT")
                conditions = Conditions(question.max_wait_s, None, span, most_steps, here)
                machine = self.machine_type(state, self._tokens, conditions)
            for item in question.notices:
                machine.receive(
                    self._codec.decode_notice(item) if self._codec else item, question.now
                )
            events, calls = machine.decide(question.now, _admit)
        if self._codec:
            events = self._codec.encode(events)
        self._state, self._machine = state, machine
        # A new machine would adopt the attempts under way, but the workflow still has them.
        attempts = [_attempt(call) for call in calls if not call.adopted]
        return Decision(events, attempts, self._standing(state, machine))

    def _standing(self, state: RunState, machine: Machine | None) -> Standing:
        goes_forward, forward_budget = state.phase is Phase.FORWARD, self.forward_budget()
        budget = forward_budget if goes_forward else limits.WHOLE_BUDGET
        return Standing(
            str(state.status),
            machine is None or machine.at_rest,
            machine.wake_at() if machine else None,
            state.due_at,
            goes_forward,
            state.halt is not None,
            state.phase is Phase.ESCALATION,
            min(state.plan.limits.concurrency or limits.MOST_IN_FLIGHT, limits.MOST_IN_FLIGHT),
            budget.events + limits.SPARE_EVENTS_FOR_TIMERS,
            list(forward_budget),
            list(limits.WHOLE_BUDGET),
        )


def _admit(step: str, origin: str, role: Role) -> bool:
    """Admits every call: the workflow makes it wait for a slot, after its start is recorded."""
    return True


def _attempt(call: Call) -> Attempt:
    action = call.action
    more_s = action.settle_s
    if action.sources:
        # After a 401 the call's secrets are fetched again, and it is sent a second time.
        fetching_s = sum(source.action.timeout_s for source in action.sources.values())
        more_s += 2 * fetching_s + call.timeout_s + more_s
    return Attempt(call.step, call.seq, call.role, action.is_command, call.timeout_s, more_s)
