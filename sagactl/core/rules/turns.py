"""Lets the other items of a loop be undone while one item's undo waits to be tried again.

A step that is backing off stands aside: it does not count against its block's `concurrency`, and
it needs a free place before it goes on. A block stands aside when all its busy children do. None
of this is stored, since it follows from which steps are waiting.
"""

from collections import deque
from collections.abc import Iterable

from sagactl.core.outcomes import Effect
from sagactl.core.plan import ORDERED
from sagactl.core.steps import StepState
from sagactl.core.transitions import Status


class Turns:
    def __init__(self, ready: list[StepState]) -> None:
        self._ready = ready
        # For each block: the children that stand aside, and the steps that wait for a place.
        self._aside: dict[StepState, set[StepState]] = {}
        self._queues: dict[StepState, deque[StepState]] = {}

    def restore(self, steps: Iterable[StepState]) -> None:
        """The steps must come after the blocks that they are in."""
        for step in reversed([step for step in steps if step.status is Status.COMPENSATING]):
            if _is_backing_off(step) or (step.children and not self._working(step)):
                self.stand_aside(step)

    def has_room(self, block: StepState) -> bool:
        busy = block.busy_children if block.plan.kind in ORDERED else self._working(block)
        return busy < block.concurrency

    def stand_aside(self, step: StepState) -> None:
        if step.parent is not None and step not in self._aside.get(step.parent, ()):
            self._aside.setdefault(step.parent, set()).add(step)
            self._ready.append(step.parent)

    def come_back(self, step: StepState) -> bool:
        """Whether it may go on now. If not, it is looked at again once there is room."""
        chain, child = [], step
        while (block := child.parent) is not None and child in self._aside.get(block, ()):
            if self._working(block) >= block.concurrency:
                self._queues.setdefault(block, deque()).append(step)
                return False
            chain.append(child)
            child = block
        for child in chain:
            self.forget(child)
        return True

    def forget(self, step: StepState) -> None:
        if step.parent in self._aside:
            self._aside[step.parent].discard(step)

    def pass_on(self, block: StepState) -> None:
        """Gives a block's free places to the undos that wait for one."""
        queue = self._queues.get(block)
        while queue and self._working(block) < block.concurrency:
            step = queue.popleft()
            if step.status is Status.COMPENSATING and self.come_back(step):
                self._ready.append(step)
        if block.status is Status.COMPENSATING and block.busy_children and not self._working(block):
            self.stand_aside(block)

    def _working(self, block: StepState) -> int:
        return block.busy_children - len(self._aside.get(block, ()))


def _is_backing_off(step: StepState) -> bool:
    attempts = step.current
    if step.wake_at is None or attempts is None or attempts.outcome is None:
        return False
    return attempts.action.poll is None and attempts.outcome.effect is not Effect.APPLIED
