"""The steps of one run: the part of its state that events about steps change."""

from sagactl.core.event_data import BlockStart
from sagactl.core.outcomes import Effect
from sagactl.core.plan import Closing, Kind, Plan, Step
from sagactl.core.steps import Scope, StepState
from sagactl.core.values.json_types import Fields


class StepTree:
    def __init__(self, plan: Plan, inputs: Fields) -> None:
        self.plan = plan
        # The first failure. Nothing that happens while unwinding replaces it.
        self.error: str | None = None
        self.steps: dict[str, StepState] = {}
        # Dictionaries stand for ordered sets, which keep every run reproducible.
        self.in_flight: dict[StepState, None] = {}
        self.waiting: dict[StepState, None] = {}
        # The steps whose next call is held back, and the origin that it is for.
        self.held: dict[StepState, str] = {}
        self.pivots: dict[StepState, None] = {}
        # The units that have turned back, in that order.
        self.turned_back: dict[StepState, None] = {}
        # The steps whose first reading has named each `thing`, as that of a file does.
        self.things: dict[object, dict[StepState, None]] = {}
        # The sagas that have started and have `finally` steps, outermost first.
        self.to_clean_up: list[StepState] = []
        self.root = StepState(plan.root, "", Scope(inputs), None)
        self.open_block(self.root, {"inputs": inputs})

    @property
    def possible_pivot(self) -> StepState | None:
        """A pivot that has or may have taken effect, or is being tried."""
        in_flight = (step for step in self.in_flight if step.plan.pivot)
        return next(iter(self.pivots), None) or next(in_flight, None)

    def _add(self, plan: Step, scope: Scope, parent: StepState, path: str = "") -> StepState:
        step = StepState(plan, path or scope.prefix + plan.id + scope.suffix, scope, parent)
        scope.steps[plan.id] = self.steps[step.path] = step
        return step

    def open_block(self, block: StepState, data: BlockStart) -> None:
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
            if plan.children and plan.children[-1].closes:
                block.closers = tuple(child for child in block.children if child.plan.closes)
                self.owe_closers(block, Closing.FINALLY)
        block.inner = scope

    def set_effect(self, step: StepState, effect: Effect) -> None:
        step.effect = effect
        if step.plan.pivot and effect is Effect.NONE:
            self.pivots.pop(step, None)
        elif step.plan.pivot:
            self.pivots[step] = None
        if step.plan.closes is None:
            self.set_owed(step, effect is not Effect.NONE and bool(step.plan.compensations))

    def owe_closers(self, block: StepState, why: Closing) -> None:
        """What such a step owes follows from its group, and not from its own effect."""
        for closer in block.closers:
            if closer.plan.closes is not why:
                continue
            self.set_owed(closer, True)
            if undo := closer.undo:
                # An earlier call came too soon, and its key would have this one ignored.
                undo.round, undo.is_replaced = undo.count, undo.open_attempt is not None
                undo.effect = Effect.NONE if undo.effect is Effect.APPLIED else undo.effect

    def set_owed(self, step: StepState, is_owed: bool) -> None:
        change = is_owed - step.owed
        block: StepState | None = step
        while change and block is not None:
            block.owed += change
            block = block.parent
