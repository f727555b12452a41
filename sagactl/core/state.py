"""The state of a run, which changes only by applying events.

Nothing here decides anything, so a later change of policy cannot change what a journal means.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import Enum

from sagactl.core import event_data as d
from sagactl.core.events import Data, Event, EventOf, Holding
from sagactl.core.events import EventType as E
from sagactl.core.identity import SAMPLED, Identity
from sagactl.core.plan import Closing, Kind, Plan, Policy, Step
from sagactl.core.step_changes import STEP_CHANGES
from sagactl.core.steps import Scope, StepState
from sagactl.core.transitions import BUSY, RUN_TRANSITIONS, STEP_TRANSITIONS, RunStatus, Status
from sagactl.core.tree import StepTree
from sagactl.core.values.json_types import Fields
from sagactl.errors import JournalError


class Phase(Enum):
    FORWARD = "forward"
    COMPENSATION = "compensation"
    FINALLY = "finally"
    # Laid over any of the others, while the run is stuck or paused.
    ESCALATION = "escalate"


_Change = Callable[["RunState", EventOf[Data]], None]
_RUN_CHANGES: dict[E, Callable[..., None]] = {}


def _on(type: Holding[..., Data]) -> Callable[[_Change[Data]], _Change[Data]]:
    return lambda change: _RUN_CHANGES.setdefault(type, change)


class RunState(StepTree):
    def __init__(self, plan: Plan, identity: Identity, inputs: Fields) -> None:
        super().__init__(plan, inputs)
        self.identity = identity
        self.seq = 0
        self.status = RunStatus.QUEUED
        self.phase = Phase.FORWARD
        self.started = False
        self.started_at: float | None = None
        self.outputs: Fields = {}
        # It has completed, but the saga's `expect` does not hold.
        self.falls_short = False
        # Why forward work has stopped: to compensate, or to pause.
        self.halt: Policy | None = None
        self.undo_request: d.UndoRequest | None = None
        self.unwinding = False
        self.unwinding_since: float | None = None
        # The status that the run will have once `finally` is through.
        self.ending: RunStatus | None = None
        self.signal: int | None = None
        self.deadline_at: float | None = None
        # When a sweep should next pick the run up.
        self.due_at: float | None = None
        self.times_stuck = 0
        # Any time may have passed before this event, so no earlier reading is fresh.
        self.resumed_seq = 0

        # A block for each pass of `finally` or `escalate`, in order.
        self.epilogues: list[StepState] = []
        self.epilogue_data: d.Epilogue = {}
        self.abandonment: d.Signed | None = None

        # The block whose end is the end of the phase.
        self.top = self.root
        self._under_escalation: tuple[Phase, StepState, float | None, d.Epilogue]

    def replay(self, events: Iterable[Event]) -> RunState:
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
            allowed = RUN_TRANSITIONS[event.type][self.status]
            _RUN_CHANGES[event.type](self, event)
            assert self.status in allowed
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
        STEP_CHANGES[event.type](self, step, event)
        return step

    @property
    def needs_fresh_go(self) -> bool:
        """Whether it came to rest by failing, as opposed to being stopped or parked."""
        return self.status in (RunStatus.STUCK, RunStatus.PAUSED) and self.signal is None

    def in_file_order(self) -> list[StepState]:
        """Every step, with each pass of `finally` and `escalate` after the others."""
        return [step for top in (self.root, *self.epilogues) for step in top.descendants()]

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
            step.children = step.closers = ()
        for steps in (self.steps, self.in_flight, self.waiting, self.held, self.pivots):
            steps.clear()
        for steps in (self.turned_back, *self.things.values()):
            steps.clear()

    def _open_epilogue(self, plan: Step, parts: list[tuple[StepState, tuple[Step, ...]]]) -> None:
        """Each pass has paths of its own, and so keys of its own."""
        self.top = StepState(plan, "", self.root.scope, None)
        self.top.children = children = []
        self.epilogues.append(self.top)
        passes = sum(epilogue.plan is plan for epilogue in self.epilogues)
        suffix = f"#{passes}" if passes > 1 else ""
        for saga, steps in parts:
            assert saga.inner is not None
            scope = Scope(saga.inner.inputs, saga.inner, saga.inner.prefix, suffix)
            children += [self._add(step, scope, self.top) for step in steps]

    def _reopen(self, retry: bool) -> None:
        """Gives another go, and a fresh retry budget, to all that keeps the phase from its end."""
        undoing = self.phase is Phase.COMPENSATION
        failed = (Status.STUCK,) if undoing else (Status.FAILED, Status.CANCELLED)
        stack = [self.top]
        while stack:
            step = stack.pop()
            # A group that is being stepped over may have begun its `finally`, so that stands.
            has_finally = any(closer.plan.closes is Closing.FINALLY for closer in step.closers)
            step.policies &= {Policy.CONTINUE} if has_finally else set()
            step.is_blocked, step.cursor, step.probed, step.is_doomed = False, 0, False, False
            for tried in (step, *step.descendants()) if step.owes_undo else (step,):
                if tried.current is not None:
                    tried.current.start_afresh()
                    tried.current.may_repeat = retry
            # Nothing goes forward again in a unit that has turned back.
            for child in step.children if undoing or not step.owes_undo else ():
                is_unfinished = child.status in failed and (undoing or not child.tolerated)
                if is_unfinished or (child.owes_undo and not undoing):
                    child.reopened = True
                    stack.append(child)

    # Events about the run

    def _activate(self) -> None:
        self.status = RunStatus.COMPENSATING if self.unwinding else RunStatus.RUNNING
        self.signal = self.due_at = None

    @_on(E.RUN_STARTED)
    def _run_started(self, event: EventOf[d.Start]) -> None:
        self.started, self.started_at = True, event.at
        self.identity.trace_flags = event.data.get("trace_flags", SAMPLED)
        self.identity.trace_state = event.data.get("trace_state", "")
        self.deadline_at = event.data.get("deadline")
        self._activate()

    @_on(E.RUN_RESUMED)
    def _run_resumed(self, event: EventOf[d.Resumption]) -> None:
        retry, self.resumed_seq = event.data.get("retry", False), event.seq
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

    @_on(E.RUN_HALTED)
    def _run_halted(self, event: EventOf[d.Halt]) -> None:
        self.halt = Policy(event.data["then"])
        self.error = self.error or event.data.get("error")

    @_on(E.COMPENSATION_REQUESTED)
    def _compensation_requested(self, event: EventOf[d.UndoRequest]) -> None:
        self.undo_request, self.falls_short = event.data, False
        self.halt = Policy.COMPENSATE
        self._activate()

    @_on(E.RUN_COMPENSATING)
    def _run_compensating(self, event: EventOf[d.Nothing]) -> None:
        self.phase, self.top = Phase.COMPENSATION, self.root
        self.ending, self.outputs = None, {}
        self.unwinding_since = self.unwinding_since or event.at
        self.root.cursor = 0
        for step in self.steps.values():
            step.reopened = False
        if not self.unwinding:
            self.root.start_unwinding()
        self.unwinding = True
        self._activate()

    @_on(E.RUN_FINALIZING)
    def _run_finalizing(self, event: EventOf[d.Finalizing]) -> None:
        self.phase, self.epilogue_data = Phase.FINALLY, event.data
        self.ending = RunStatus(event.data["status"])
        self.outputs = event.data.get("outputs", {})
        self._forget_contained_error()
        sagas = reversed(self.to_clean_up)
        self._open_epilogue(_CLEANUP, [(saga, saga.plan.cleanup) for saga in sagas])

    @_on(E.RUN_ESCALATING)
    def _run_escalating(self, event: EventOf[d.Epilogue]) -> None:
        self._under_escalation = self.phase, self.top, self.due_at, self.epilogue_data
        self.epilogue_data = event.data
        # Due at once, so that a sweep finishes the escalation if this process does not.
        self.phase, self.due_at = Phase.ESCALATION, event.at
        self._open_epilogue(_ESCALATION, [(self.root, self.plan.escalation)])

    @_on(E.RUN_ESCALATED)
    def _run_escalated(self, event: EventOf[d.Nothing]) -> None:
        self.phase, self.top, self.due_at, self.epilogue_data = self._under_escalation

    @_on(E.RUN_ABANDONED)
    def _run_abandoned(self, event: EventOf[d.Signed]) -> None:
        if self.phase is Phase.ESCALATION:
            self._run_escalated(event)
        self.status, self.due_at, self.abandonment = RunStatus.ABANDONED, None, event.data

    @_on(E.RUN_WAITING)
    def _run_waiting(self, event: EventOf[d.Parking]) -> None:
        self.status, self.due_at = RunStatus.WAITING, event.data.get("until")

    @_on(E.RUN_INTERRUPTED)
    def _run_interrupted(self, event: EventOf[d.Interruption]) -> None:
        self.signal = event.data["signal"]
        if event.data["paused"]:
            self.status = RunStatus.PAUSED

    @_on(E.RUN_PAUSED)
    def _run_paused(self, event: EventOf[d.Trouble]) -> None:
        self.status = RunStatus.PAUSED
        self.error = self.error or event.data.get("error")

    @_on(E.RUN_STUCK)
    def _run_stuck(self, event: EventOf[d.Stuck]) -> None:
        self.status, self.due_at = RunStatus.STUCK, event.data["retry_at"]
        self.times_stuck += 1

    @_on(E.RUN_COMPLETED)
    def _run_completed(self, event: EventOf[d.Outputs]) -> None:
        self.status, self.outputs = RunStatus.COMPLETED, event.data["outputs"]
        self._forget_contained_error()
        self.falls_short = "error" in event.data
        self.error = event.data.get("error", self.error)

    def _forget_contained_error(self) -> None:
        """A step that would have paused the run may since have been undone with its unit."""
        if self.turned_back and not self.unwinding:
            self.error = None

    @_on(E.RUN_COMPENSATED)
    def _run_compensated(self, event: EventOf[d.Nothing]) -> None:
        self.status = RunStatus.COMPENSATED

    @_on(E.RUN_AMENDED)
    def _run_amended(self, event: EventOf[d.Amendment]) -> None:
        for path in event.data.get("replaced", ()):
            attempts = self.steps[path].current
            assert attempts is not None
            attempts.is_replaced = True

    @_on(E.REQUEST_REFUSED)
    def _request_refused(self, event: EventOf[d.Refusal]) -> None:
        """Kept for people to read; it changes nothing."""


_CLEANUP = Step("finally", Kind.SEQUENCE, on_failure=Policy.PAUSE)
_ESCALATION = Step("escalate", Kind.SEQUENCE, on_failure=Policy.CONTINUE)
