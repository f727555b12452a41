"""What the rules work with: the state, the time, and the decisions made since the last commit."""

import math
from collections.abc import Mapping
from heapq import heappop, heappush

from sagactl.core.calls import Admit, Call
from sagactl.core.event_data import Failure, Halt, StuckStep
from sagactl.core.events import Event, EventType, Holding, Keys
from sagactl.core.plan import Kind, Policy
from sagactl.core.rules import units
from sagactl.core.rules.turns import Turns
from sagactl.core.state import Phase, RunState
from sagactl.core.steps import Scope, StepState
from sagactl.core.transitions import BUSY
from sagactl.core.values.names import RunNames


class Timers:
    """Steps by wake time. An entry that its step has outlived is dropped when it surfaces."""

    __slots__ = ("_heap",)

    def __init__(self) -> None:
        self._heap: list[tuple[float, str, int, StepState]] = []

    def add(self, step: StepState, seq: int) -> None:
        assert step.wake_at is not None
        heappush(self._heap, (step.wake_at, step.path, seq, step))

    def earliest(self) -> float | None:
        heap = self._heap
        while heap and heap[0][3].wake_at != heap[0][0]:
            heappop(heap)
        return heap[0][0] if heap else None

    def pop_due(self, now: float) -> list[StepState]:
        due = []
        while (wake_at := self.earliest()) is not None and wake_at <= now:
            due.append(heappop(self._heap)[3])
        return due


class Decisions:
    def __init__(
        self,
        state: RunState,
        secrets: Mapping[str, str],
        boot_id: str | None,
        most_steps: float = math.inf,
    ) -> None:
        self.state = state
        self.secrets = secrets
        self.boot_id = boot_id
        self.most_steps = most_steps
        self.now = 0.0
        self.admit: Admit | None = None
        self.events: list[Event] = []
        self.calls: list[Call] = []
        # The steps that may have a move to make. Looking at one too often does no harm.
        self.ready: list[StepState] = []
        self.turns = Turns(self.ready)
        # For a step, those whose undos wait for its own.
        self.followers: dict[StepState, dict[StepState, None]] = {}
        self.timers = Timers()
        self.expiries = Timers()
        # A resume has left a question unanswered, which is about to stop the run again.
        self.has_open_question = False

    def lets_begin(self, step: StepState) -> bool:
        """Whether the step, or its undo, is for this machine to begin, and not another task's."""
        return True

    def is_halted(self, step: StepState) -> bool:
        """Whether forward work has stopped, in the whole run or in a unit around the step."""
        is_run_halted = self.state.halt is not None and self.state.phase is Phase.FORWARD
        return is_run_halted or units.is_inside_doomed(step)

    def record(
        self,
        type: Holding[Keys, object],
        step: StepState | None = None,
        /,
        *_: Keys.args,
        **data: Keys.kwargs,
    ) -> None:
        state = self.state
        event = Event(state.seq + 1, self.now, type, step.path if step else None, data)
        state.apply(event)
        self.events.append(event)
        if step is None:
            self.ready.append(state.top)
        elif step.status not in BUSY:
            assert step.parent is not None
            self.ready.append(step.parent)
            if state.unwinding or state.turned_back:
                self.turns.forget(step)
                if not step.owed:
                    self.ready += self.followers.pop(step, ())
        elif step.wake_at is not None:
            self.set_timer(step)

    def set_timer(self, step: StepState) -> None:
        timers = self.expiries if step.plan.kind is Kind.APPROVAL else self.timers
        timers.add(step, self.state.seq)

    def names(
        self,
        step: StepState,
        scope: Scope | None = None,
        result: Mapping[str, object] | None = None,
    ) -> RunNames:
        return RunNames(self.state, self.secrets, step, scope, result, self.now)

    def fail(self, step: StepState, error: str | None, then: Policy | None = None) -> None:
        """Ends a step as failed. With `continue` or `undo`, it stops at the step that says so."""
        then = then or policy_for(step)
        if self.state.phase is Phase.ESCALATION:
            then = Policy.CONTINUE  # Whatever a child saga says, an alert cannot fail the run.
        if then is Policy.UNDO and units.is_unit(step):
            self._fail_unit(step, error)
            return
        tolerated = then is Policy.CONTINUE and step.plan.on_failure is Policy.CONTINUE
        self.record(EventType.STEP_FAILED, step, error=error, then=then, tolerated=tolerated)
        self._stop_around(step, then)
        self._count(step)

    def ask(self, step: StepState, error: str | None, then: Policy | None = None) -> None:
        """Fails a step that a person must decide about. Nothing new starts until they have."""
        then = then or policy_for(step)
        self.fail(step, error, Policy.PAUSE if then is Policy.COMPENSATE else then)
        if then is not Policy.CONTINUE and self.state.phase is Phase.FORWARD:
            self.halt(Policy.PAUSE)

    def stop_undo(self, step: StepState, error: str, asks: bool = False) -> None:
        """Gives up on an undo for what a snapshot has shown. If it `asks`, no retry can help."""
        data: StuckStep = {"error": error, "holds": not step.plan.continue_when_stuck}
        if asks:
            data["asks"] = True
        self.record(EventType.STEP_STUCK, step, **data)

    def fail_outputs(self, saga: StepState, error: str) -> None:
        """A slip in a saga's `outputs` is no reason to undo work that has succeeded."""
        if saga is self.state.root:
            self.halt(Policy.PAUSE, error)
        else:
            self.fail(saga, error, Policy.PAUSE)

    def _fail_unit(self, unit: StepState, error: str | None) -> None:
        if obstacle := units.obstacle_to_undoing(self.state, unit):
            self._doom(unit)
            self.ask(unit, error or obstacle, Policy.PAUSE)
            return
        self.turn_back(unit, error)
        if unit.owed and not units.is_overtaken(self.state, unit):
            self.record(EventType.STEP_COMPENSATING, unit)
            self.ready.append(unit)

    def turn_back(self, unit: StepState, error: str | None) -> None:
        data: Failure = {"error": error, "then": Policy.UNDO, "tolerated": True}
        if unit.owed:
            data["owes"] = True
        self.record(EventType.STEP_FAILED, unit, **data)
        self._count(unit)

    def _stop_around(self, step: StepState, then: Policy, error: str | None = None) -> None:
        """Stops the forward work that the step's failure is going to undo."""
        if then is Policy.COMPENSATE:
            self.halt(then, error)
        elif then is Policy.UNDO:
            self._doom(units.unit_around(step))

    def _doom(self, unit: StepState) -> None:
        if not unit.is_doomed:
            self.record(EventType.STEP_DOOMED, unit)
            self.ready += [step for step in unit.descendants() if step.status in BUSY]
            self._count(unit)

    def _count(self, item: StepState) -> None:
        """A loop's threshold acts at once, and not when its other items have ended."""
        loop = item.parent
        assert loop is not None
        is_live = loop.status in BUSY and self.state.phase is not Phase.ESCALATION
        if is_live and (error := units.too_many_failed(loop)):
            self._stop_around(loop, policy_for(loop), f"{loop.path}: {error}")

    def halt(self, then: Policy, error: str | None = None) -> None:
        if self.state.halt not in (then, Policy.COMPENSATE):
            data: Halt = {"then": then, "error": error} if error else {"then": then}
            self.record(EventType.RUN_HALTED, None, **data)
            self.wake_idle_steps()

    def wake_idle_steps(self) -> None:
        self.ready += [*self.state.waiting, *self.state.held]


def policy_for(step: StepState) -> Policy:
    """The nearest `on_failure`, looking outwards."""
    return next(filter(None, (s.plan.on_failure for s in step.outwards())), Policy.COMPENSATE)


def saga_policy(state: RunState) -> Policy:
    """What follows a failure that is no step's, and so cannot be stepped over."""
    return Policy.PAUSE if state.plan.root.on_failure is Policy.PAUSE else Policy.COMPENSATE
