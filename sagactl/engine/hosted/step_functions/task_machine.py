"""The usual machine, restricted to the one step that a task is for.

Step Functions sends a task for each node of the saga's graph. The task's machine makes every move
that the usual one would, but begins only that node's step, and no branch of a concurrent block but
its own. What it would have begun besides is `wanted`, and tells the state machine where to go next.
So a state that is visited out of turn does nothing, and no rule has to be written in JSONata.
"""

from collections.abc import Callable, Mapping

from sagactl.compile.graph import node_name
from sagactl.core.event_data import Epilogue
from sagactl.core.events import EventType, Holding, Keys
from sagactl.core.machine import Conditions, Machine
from sagactl.core.plan import ORDERED, Kind
from sagactl.core.rules.decisions import Decisions, saga_policy
from sagactl.core.rules.turns import Turns
from sagactl.core.state import Phase, RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import RunStatus

_BLOCKS = (*ORDERED, Kind.PARALLEL, Kind.LOOP)
# The events that hold what an expression gave, and whose rules take an ExpressionError for it.
_COMPUTED = (
    EventType.STEP_STARTED,
    EventType.STEP_COMPLETED,
    EventType.APPROVAL_REQUESTED,
    EventType.RUN_FINALIZING,
    EventType.RUN_COMPLETED,
)


class _InOrder(Turns):
    def stand_aside(self, step: StepState) -> None:
        """Keeps the step's turn, as the execution stays at its node while it backs off."""


class _TaskDecisions(Decisions):
    node: str | None
    branch: StepState | None
    step: StepState | None
    wanted: list[StepState]
    check_size: Callable[[object], None]

    def lets_begin(self, step: StepState) -> bool:
        assert step.parent is not None
        if step.parent.plan.concurrency == 1 or step is self.branch:
            if step.plan.kind in _BLOCKS:
                return True
            name = node_name(step.path, self.state.phase is Phase.COMPENSATION)
            if self.step is None and name == self.node:
                self.step = step
                return True
        if self.branch is None or self.branch in step.outwards():
            self.wanted.append(step)
        # The step counts as busy in its block, so that the block cannot end without it.
        step.parent.busy_children += 1
        return False

    def record(
        self,
        type: Holding[Keys, object],
        step: StepState | None = None,
        /,
        *_: Keys.args,
        **data: Keys.kwargs,
    ) -> None:
        # After `finally`, a run's outputs are only repeated.
        if data and type in _COMPUTED and (step or self.state.ending is None):
            self.check_size(data)
        super().record(type, step, *_, **data)


class TaskMachine(Machine):
    """It changes the counters of the blocks in its state, which no other machine may then use."""

    def __init__(
        self,
        state: RunState,
        secrets: Mapping[str, str],
        conditions: Conditions,
        node: str | None,
        branch: str | None,
        check_size: Callable[[object], None],
    ) -> None:
        """The state must hold no events of the branches beside its own."""
        decisions = _TaskDecisions(state, secrets, conditions.boot_id, conditions.most_steps)
        self._restricted = decisions
        decisions.turns = _InOrder(decisions.ready)
        decisions.node, decisions.wanted, decisions.check_size = node, [], check_size
        decisions.step = next(iter([*state.in_flight, *state.waiting]), None)
        decisions.branch = state.steps[branch] if branch else None
        if decisions.branch and (block := decisions.branch.parent):
            # Only a task that has heard from all of the block's branches may end it.
            block.busy_children += 1
            is_undo = state.phase is Phase.COMPENSATION
            block.cursor = list(block.children)[:: -1 if is_undo else 1].index(decisions.branch)
        # Set to False to work out what a lost task did, since that task may have met the deadline.
        self.minds_deadline = True
        super().__init__(state, secrets, conditions, decisions)

    @property
    def step(self) -> StepState | None:
        """The step that this task has begun or carried on."""
        return self._restricted.step

    @property
    def wanted(self) -> list[StepState]:
        """What is to begin next: one step, or some children of a concurrent block."""
        return self._restricted.wanted

    def end_wait(self) -> None:
        """Ends an action's backoff or interval, which the state machine has already waited out."""
        step = self._restricted.step
        if step and step.plan.kind is Kind.ACTION and step.wake_at is not None:
            step.wake_at = 0.0
            self._restricted.ready.append(step)

    def halt(self, error: str, now: float) -> None:
        """Stops the forward work, as a deadline does."""
        if self.state.phase is Phase.FORWARD and self.state.halt is None and not self.at_rest:
            self._restricted.now = now
            self._restricted.halt(saga_policy(self.state), error)

    def _deadline(self) -> float | None:
        return super()._deadline() if self.minds_deadline else None

    def _for_epilogue(self, status: RunStatus) -> Epilogue:
        """Suggests `history`, which says what to do, since Step Functions takes no repairs."""
        option = self._conditions.whereabouts.option
        command = f"sagactl history {self.state.identity.run_id}{option}"
        return super()._for_epilogue(status) | {"next": command}

    def _park_if_idle(self) -> None:
        """Never parks the run, since the state machine does the waiting."""
