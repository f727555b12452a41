"""The state of a run, which changes only by applying events.

Nothing here decides anything, so a later change of policy cannot change what a journal means.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

from sagactl.core.calls import Effect
from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.identity import SAMPLED, Identity
from sagactl.core.plan import Kind, Plan, Policy, Step
from sagactl.core.step_effects import STEP_EFFECTS
from sagactl.core.steps import Scope, StepState
from sagactl.core.transitions import BUSY, STEP_TRANSITIONS, RunStatus, Status
from sagactl.errors import JournalError


class Phase(Enum):
    FORWARD = "forward"
    COMPENSATION = "compensation"
    FINALLY = "finally"
    # Laid over any of the others, while the run is stuck or paused.
    ESCALATION = "escalate"


class RunState:
    def __init__(self, plan: Plan, identity: Identity, inputs: dict[str, Any]) -> None:
        self.plan = plan
        self.identity = identity
        self.seq = 0
        self.status = RunStatus.QUEUED
        self.phase = Phase.FORWARD
        self.started = False
        self.started_at: float | None = None
        # The first failure. Nothing that happens while unwinding replaces it.
        self.error: str | None = None
        self.outputs: dict[str, Any] = {}
        # Why forward work has stopped: to compensate, or to pause.
        self.halt: Policy | None = None
        self.undo_request: dict[str, Any] | None = None
        self.unwinding = False
        self.unwinding_since: float | None = None
        # The status that the run will have once `finally` is through.
        self.ending: RunStatus | None = None
        self.signal: int | None = None
        self.deadline_at: float | None = None
        # When a sweep should next pick the run up.
        self.due_at: float | None = None
        self.times_stuck = 0

        self.steps: dict[str, StepState] = {}
        # Dictionaries stand for ordered sets, which keep every run reproducible.
        self.in_flight: dict[StepState, None] = {}
        self.waiting: dict[StepState, None] = {}
        # The steps whose next call is held back, and the origin that it is for.
        self.held: dict[StepState, str] = {}
        self.pivots: dict[StepState, None] = {}
        # The steps that have had a dispute, settled or not.
        self.disputed: dict[StepState, None] = {}
        # The sagas that have started and have `finally` steps, outermost first.
        self.to_clean_up: list[StepState] = []
        # A block for each pass of `finally` or `escalate`, in order.
        self.epilogues: list[StepState] = []
        self.abandonment: dict[str, Any] | None = None

        self.root = StepState(plan.root, "", Scope(inputs), None)
        self.open_block(self.root, {"inputs": inputs})
        # The block whose end is the end of the phase.
        self.top = self.root
        self._under_escalation: tuple[Phase, StepState, float | None] = self.phase, self.top, None

    def replay(self, events: Iterable[Event]) -> "RunState":
        for event in events:
            try:
                if event.seq != self.seq + 1:
                    raise ValueError(f"event {self.seq + 1} is missing")
                self.apply(event)
            except (LookupError, TypeError, ValueError, AttributeError, AssertionError) as error:
                raise JournalError(
                    f"run {self.identity.run_id} is damaged: event {event.seq} ({event.type}) "
                    f"does not follow from those before it ({error!r})"
                ) from error
        return self

    def apply(self, event: Event) -> StepState | None:
        """Returns the step that the event is about."""
        self.seq = event.seq
        if event.step is None:
            _RUN_EFFECTS[event.type](self, event)
            return None
        step = self.steps[event.step]
        before = step.status
        step.status = after = STEP_TRANSITIONS[event.type][before]
        step.reopened = False
        if step.wake_at is not None or step.prompt is not None:
            step.wake_at = step.prompt = None
            self.waiting.pop(step, None)
        if self.held:
            self.held.pop(step, None)
        if after is not before:
            assert step.parent is not None
            step.parent.busy_children += (after in BUSY) - (before in BUSY)
            if step.started_at is None and after is Status.RUNNING:
                step.started_at = event.at
        STEP_EFFECTS[event.type](self, step, event)
        return step

    @property
    def needs_fresh_go(self) -> bool:
        """Whether it came to rest by failing, as opposed to being stopped or parked."""
        return self.status in (RunStatus.STUCK, RunStatus.PAUSED) and self.signal is None

    @property
    def possible_pivot(self) -> StepState | None:
        """A pivot that has or may have taken effect, or is being tried."""
        in_flight = (step for step in self.in_flight if step.plan.pivot)
        return next(iter(self.pivots), None) or next(in_flight, None)

    def trouble(self) -> str:
        """The first failure, and the compensations that have given up since."""
        stuck = [
            f"{s.path}: {s.compensation_error}" for s in self.steps.values() if s.compensation_error
        ]
        return "; stuck at ".join(filter(None, [self.error, *stuck[:5]]))

    def dismantle(self) -> None:
        """Frees the results now. Steps refer to each other, so the collector would be a while."""
        for step in (self.root, *self.epilogues, *self.steps.values()):
            step.scope.steps.clear()
            step.children = ()
        for steps in (self.steps, self.in_flight, self.waiting, self.held, self.pivots):
            steps.clear()
        self.disputed.clear()

    # The tree of steps

    def _add(self, plan: Step, scope: Scope, parent: StepState, path: str = "") -> StepState:
        step = StepState(plan, path or scope.prefix + plan.id + scope.suffix, scope, parent)
        scope.steps[plan.id] = self.steps[step.path] = step
        return step

    def open_block(self, block: StepState, data: dict[str, Any]) -> None:
        plan, scope = block.plan, block.scope
        if plan.kind is Kind.LOOP:
            block.children = children = []
            for index, item in enumerate(data["items"]):
                path = f"{block.path}[{index}]"
                own = Scope(scope.inputs, scope, f"{path}.", loop={"item": item, "index": index})
                children.append(self._add(plan.children[0], own, block, path))
        else:
            if plan.kind is Kind.SAGA:
                scope = Scope(data["inputs"], prefix=block.path and f"{block.path}.")
                if plan.cleanup:
                    self.to_clean_up.append(block)
            block.children = [self._add(child, scope, block) for child in plan.children]
        block.inner = scope

    def _open_epilogue(self, plan: Step, parts: list[tuple[StepState, tuple[Step, ...]]]) -> None:
        """Each pass has paths of its own, and so keys of its own."""
        self.top = StepState(plan, "", self.root.scope, None)
        self.top.children = children = []
        self.epilogues.append(self.top)
        passes = sum(epilogue.plan is plan for epilogue in self.epilogues)
        for saga, steps in parts:
            assert saga.inner is not None
            scope = Scope(
                saga.inner.inputs, saga.inner, saga.inner.prefix, f"#{passes}" * (passes > 1)
            )
            children += [self._add(step, scope, self.top) for step in steps]

    def set_effect(self, step: StepState, effect: Effect) -> None:
        step.effect = effect
        if step.plan.pivot and effect is Effect.NONE:
            self.pivots.pop(step, None)
        elif step.plan.pivot:
            self.pivots[step] = None
        change = (effect is not Effect.NONE and bool(step.plan.compensations)) - step.owed
        block: StepState | None = step
        while change and block is not None:
            block.owed += change
            block = block.parent

    def _reopen(self, retry: bool) -> None:
        """Gives another go, and a fresh retry budget, to all that keeps the phase from its end."""
        undoing = self.phase is Phase.COMPENSATION
        failed = (Status.STUCK,) if undoing else (Status.FAILED, Status.CANCELLED)
        stack = [self.top]
        while stack:
            step = stack.pop()
            step.policies, step.held, step.cursor, step.probed = frozenset(), False, 0, False
            if step.current is not None:
                step.current.failures, step.current.first_at, step.current.may_repeat = (
                    0,
                    None,
                    retry,
                )
            for child in step.children:
                if child.status in failed and (undoing or not child.tolerated):
                    child.reopened = True
                    stack.append(child)

    # Events about the run

    def _activate(self) -> None:
        self.status = RunStatus.COMPENSATING if self.unwinding else RunStatus.RUNNING
        self.signal = self.due_at = None

    def _run_started(self, event: Event) -> None:
        self.started, self.started_at = True, event.at
        self.identity.trace_flags = event.data.get("trace_flags", SAMPLED)
        self.identity.trace_state = event.data.get("trace_state", "")
        self.deadline_at = event.data.get("deadline")
        self._activate()

    def _run_resumed(self, event: Event) -> None:
        retry = event.data.get("retry", False)
        if self.needs_fresh_go:
            self._reopen(retry)
            if not self.unwinding and self.undo_request is None:
                self.halt = self.error = None
        for step in (*self.in_flight, *self.waiting):
            if step.current is not None:
                step.current.may_repeat |= retry
                if self.status is RunStatus.PAUSED:
                    step.current.failures = 0
        self.deadline_at = event.data.get("deadline", self.deadline_at)
        self._activate()

    def _run_halted(self, event: Event) -> None:
        self.halt = Policy(event.data["then"])
        self.error = self.error or event.data.get("error")

    def _compensation_requested(self, event: Event) -> None:
        self.undo_request = event.data
        self.halt = Policy.COMPENSATE
        self._activate()

    def _run_compensating(self, event: Event) -> None:
        self.phase, self.top, self.unwinding = Phase.COMPENSATION, self.root, True
        self.ending, self.outputs = None, {}
        self.unwinding_since = self.unwinding_since or event.at
        self.root.cursor = 0
        for step in self.steps.values():
            step.reopened = False
        self._activate()

    def _run_finalizing(self, event: Event) -> None:
        self.phase = Phase.FINALLY
        self.ending = RunStatus(event.data["status"])
        self.outputs = event.data.get("outputs", {})
        sagas = reversed(self.to_clean_up)
        self._open_epilogue(_CLEANUP, [(saga, saga.plan.cleanup) for saga in sagas])

    def _run_escalating(self, event: Event) -> None:
        self._under_escalation = self.phase, self.top, self.due_at
        # Due at once, so that a sweep finishes the escalation if this process does not.
        self.phase, self.due_at = Phase.ESCALATION, event.at
        self._open_epilogue(_ESCALATION, [(self.root, self.plan.escalation)])

    def _run_escalated(self, event: Event) -> None:
        self.phase, self.top, self.due_at = self._under_escalation

    def _run_abandoned(self, event: Event) -> None:
        if self.phase is Phase.ESCALATION:
            self._run_escalated(event)
        self.status, self.due_at, self.abandonment = RunStatus.ABANDONED, None, event.data

    def _run_waiting(self, event: Event) -> None:
        self.status, self.due_at = RunStatus.WAITING, event.data.get("until")

    def _run_interrupted(self, event: Event) -> None:
        self.signal = event.data["signal"]
        if event.data["paused"]:
            self.status = RunStatus.PAUSED

    def _run_paused(self, event: Event) -> None:
        self.status = RunStatus.PAUSED
        self.error = self.error or event.data.get("error")

    def _run_stuck(self, event: Event) -> None:
        self.status, self.due_at = RunStatus.STUCK, event.data["retry_at"]
        self.times_stuck += 1

    def _run_completed(self, event: Event) -> None:
        self.status, self.outputs = RunStatus.COMPLETED, event.data["outputs"]

    def _run_compensated(self, event: Event) -> None:
        self.status = RunStatus.COMPENSATED

    def _run_amended(self, event: Event) -> None:
        for path in event.data.get("replaced", ()):
            attempts = self.steps[path].current
            assert attempts is not None
            attempts.is_replaced = True

    def _noted(self, event: Event) -> None:
        """Kept for people to read; it changes nothing."""


_CLEANUP = Step("finally", Kind.SEQUENCE, on_failure=Policy.PAUSE)
_ESCALATION = Step("escalate", Kind.SEQUENCE, on_failure=Policy.CONTINUE)

_RUN_EFFECTS: dict[E, Callable[[RunState, Event], None]] = {
    E.RUN_STARTED: RunState._run_started,
    E.RUN_RESUMED: RunState._run_resumed,
    E.RUN_HALTED: RunState._run_halted,
    E.RUN_COMPENSATING: RunState._run_compensating,
    E.RUN_FINALIZING: RunState._run_finalizing,
    E.RUN_WAITING: RunState._run_waiting,
    E.RUN_INTERRUPTED: RunState._run_interrupted,
    E.RUN_PAUSED: RunState._run_paused,
    E.RUN_STUCK: RunState._run_stuck,
    E.RUN_COMPLETED: RunState._run_completed,
    E.RUN_COMPENSATED: RunState._run_compensated,
    E.COMPENSATION_REQUESTED: RunState._compensation_requested,
    E.RUN_ESCALATING: RunState._run_escalating,
    E.RUN_ESCALATED: RunState._run_escalated,
    E.RUN_ABANDONED: RunState._run_abandoned,
    E.RUN_AMENDED: RunState._run_amended,
    E.REQUEST_REFUSED: RunState._noted,
}
