"""What the real machine does when one step fails and all else succeeds.

Running the whole saga for each step would take time that grows with the square of its length. But
with no other fault, the neighbours on one side of a step all meet one fate. So the machine is given
a saga in which each side, at each level, is a single step, and its answer is spread over them.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sagactl.actions.script import changes as shell_reader
from sagactl.core.calls import Call, Role
from sagactl.core.drive import drive
from sagactl.core.events import Event, EventType
from sagactl.core.identity import Identity
from sagactl.core.machine import Conditions, Machine
from sagactl.core.notices import Ended, Notice, Resume
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.plan import ORDERED, Action, ExpressionError, Kind, Names, Plan, Retry, Step
from sagactl.core.state import RunState
from sagactl.rehearsal.outline import Outline, OutlineStep

REFUSED, IN_DOUBT, HALFWAY, REJECTED = "refused", "in doubt", "stopped halfway", "rejected"
PAST_THRESHOLD = "past max_failures"
_ACTION = Action("shell", lambda names: None, 1.0, Retry(1), idempotent=False, is_command=True)
_TARGET = "target"
_ENDINGS = {IN_DOUBT: Ending.UNCLEAR, HALFWAY: Ending.HALFWAY}
_FAULTS = {Kind.ACTION: (REFUSED, IN_DOUBT), Kind.APPROVAL: (REJECTED,), Kind.ASSERT: ("false",)}


class PaperHost:
    """Nothing is sent and nothing is stored: each call ends at once, as `answer` says."""

    def __init__(self, answer: Callable[[Call], Outcome]) -> None:
        self._answer = answer
        self._notices: list[Notice] = []
        self._now = 0.0
        self.events: list[Event] = []

    def now(self) -> float:
        return self._now

    def admit(self, step: str, origin: str, role: Role) -> bool:
        return True

    async def commit(self, events: Sequence[Event]) -> None:
        self.events += events

    def launch(self, call: Call) -> None:
        self._notices.append(Ended(call.step, self._answer(call)))

    async def wait(self, until: float | None) -> Sequence[Notice]:
        notices, self._notices = self._notices, []
        self._now = self._now if notices or until is None else until
        return notices


def play(plan: Plan, target: str, fault: str) -> tuple[RunState, list[str]]:
    """The run's last state, and the steps that were undone, in order."""

    def answer(call: Call) -> Outcome:
        is_undo = call.role is Role.COMPENSATION
        if call.action.is_look:
            return Outcome(Ending.REFUSED, error="not there")
        if call.step != target or (is_undo and not call.action.needs_own_result):
            return Outcome(Ending.DONE, {})
        if is_undo:
            return Outcome(Ending.UNBUILT, error="no result")
        return Outcome(_ENDINGS.get(fault, Ending.REJECTED), error=fault)

    state, host = RunState(plan, Identity("0" * 12, "0" * 32), {}), PaperHost(answer)
    with suppress(StopIteration):
        drive(Machine(state, {}, Conditions()), host, [Resume()]).send(None)
    ended = [e.step for e in host.events if e.type is EventType.STEP_COMPENSATED and e.step]
    steps = (state.steps[path] for path in ended)
    return state, [step.path for step in steps if step.plan.kind is Kind.ACTION and not step.kept]


class _Side(NamedTuple):
    """The leaves that one step of the small saga stands for."""

    first: int
    end: int
    # If given, they are those of the loop's items other than this one.
    item: str = ""


class _Stretch(NamedTuple):
    paths: list[str]
    indexes: range
    item: str

    def names(self, part: slice) -> list[str]:
        other = self.item and self.item.removesuffix("[*]") + "[other]"
        return [self.paths[index].replace(self.item, other) for index in self.indexes[part]]


class StepList(NamedTuple):
    """Some steps, in order, as stretches of one list; there may be too many to write out."""

    stretches: list[_Stretch]

    @property
    def total(self) -> int:
        return sum(len(stretch.indexes) for stretch in self.stretches)

    def first(self, most: int) -> list[str]:
        names: list[str] = []
        for stretch in self.stretches:
            names += stretch.names(slice(most - len(names)))
        return names

    def last(self) -> str:
        return [name for stretch in self.stretches for name in stretch.names(slice(-1, None))][-1]


class _Subset:
    def __init__(self, leaves: list[OutlineStep], has: Callable[[OutlineStep], bool]) -> None:
        self._places = [place for place, leaf in enumerate(leaves) if has(leaf)]
        self._paths = [leaves[place].path for place in self._places]

    def within(self, side: _Side) -> range:
        return range(bisect_left(self._places, side.first), bisect_left(self._places, side.end))

    def stretch(self, side: _Side, backwards: bool = False) -> _Stretch:
        return _Stretch(self._paths, self.within(side)[:: -1 if backwards else 1], side.item)


class _Fate(NamedTuple):
    """How a small saga ends: the steps of its lists, each with the leaves that count for it."""

    status: str
    undone: list[tuple[str, _Subset]]
    in_place: list[tuple[str, _Subset]]


class WhatIf(NamedTuple):
    """Its lists are made on request, since a long saga shows few of them."""

    step: OutlineStep
    fault: str
    fate: _Fate
    sides: dict[str, _Side]

    @property
    def status(self) -> str:
        return self.fate.status

    @property
    def undone(self) -> StepList:
        return StepList([of.stretch(self.sides[name], True) for name, of in self.fate.undone])

    @property
    def in_place(self) -> StepList:
        """All that is, or may be, still there afterwards."""
        return StepList([of.stretch(self.sides[name]) for name, of in self.fate.in_place])


class WhatIfs:
    def __init__(self, outline: Outline) -> None:
        leaves = outline.leaves
        self._undoable = _Subset(leaves, lambda leaf: bool(_undos_of(leaf)))
        self._lasting = _Subset(leaves, lambda leaf: leaves_a_mark(leaf.plan))
        self._permanent = _Subset(
            leaves, lambda leaf: leaves_a_mark(leaf.plan) and not _undos_of(leaf)
        )
        self._pivots = _Subset(leaves, lambda leaf: leaf.plan.pivot)
        self._played: dict[tuple[object, ...], dict[str, _Fate]] = {}
        self.cases: list[WhatIf] = []
        # A child saga's steps are the same objects wherever it is used.
        faults_of = cache(_faults_of)
        for leaf in leaves:
            self._add(leaf, faults_of(leaf.plan))
        for loop, _ in outline.root.walk():
            if _can_pass_threshold(loop):
                self._add(loop, (PAST_THRESHOLD,))

    def _add(self, leaf: OutlineStep, faults: Sequence[str]) -> None:
        root, sides = self._small_saga(leaf)
        fates = self._played.setdefault(_shape(root), {})
        for fault in faults:
            if fault not in fates:
                fates[fault] = self._fate(root, fault)
            self.cases.append(WhatIf(leaf, fault, fates[fault], sides))

    def _fate(self, root: Step, fault: str) -> _Fate:
        state, undone = play(Plan("", root), _TARGET, fault)
        in_place = [
            (step.path, self._permanent if step.path in undone else self._lasting)
            for step in state.root.descendants()
            if step.path in undone or step.effect is not Effect.NONE
        ]
        return _Fate(state.status, [(path, self._undoable) for path in undone], in_place)

    def _small_saga(self, leaf: OutlineStep) -> tuple[Step, dict[str, _Side]]:
        sides = {_TARGET: _Side(leaf.first, leaf.end)}
        plan = leaf.plan
        needs_result = any(undo.needs_own_result for undo in _undos_of(leaf))
        step = _bare(plan, _TARGET, Kind.ACTION)
        # A look is taken to find nothing in the way.
        step.action, step.deletes_by_name = _ACTION, plan.deletes_by_name and not plan.looks_first
        if plan.compensations:
            step.compensations = (_ACTION._replace(needs_own_result=needs_result),)

        def stand_in(side: _Side) -> tuple[Step, ...]:
            if side.first == side.end:
                return ()
            sides[name := f"side{len(sides)}"] = side
            undo = (_ACTION,) if self._undoable.within(side) else ()
            pivot = bool(self._pivots.within(side))
            return (Step(name, Kind.ACTION, action=_ACTION, compensations=undo, pivot=pivot),)

        if plan.kind is Kind.LOOP:
            # Its threshold is taken to be passed by its last item: the most to undo.
            last = Step(_TARGET, Kind.ACTION, action=_ACTION)
            step = _bare(plan, "loop", Kind.SEQUENCE)
            step.children = (*stand_in(sides[_TARGET]), last)

        node, depth = leaf, 0
        while (block := _block_around(node)) is not None:
            if node.is_any_item:
                before = stand_in(_Side(node.first, node.end, node.path))
                children = (*before, step)
            else:
                before = stand_in(_Side(block.first, node.first))
                after = stand_in(_Side(node.end, block.end))
                # What runs beside the step is taken to have finished first: the most to undo.
                is_beside = block.plan.concurrency > 1
                children = (*before, *after, step) if is_beside else (*before, step, *after)
            kind = Kind.SEQUENCE if block.plan.kind in ORDERED else Kind.PARALLEL
            step, node, depth = _bare(block.plan, f"block{depth}", kind), block, depth + 1
            step.children = children
            if block.max_failures == 0:
                step.max_failures = _none_may_fail
        return step, sides


def _block_around(node: OutlineStep) -> OutlineStep | None:
    """Past those that only group steps, each of which would triple the small sagas to play."""
    block = node.parent
    while block is not None and block.parent is not None and block.plan.on_failure is None:
        plans = block.plan, block.parent.plan
        if any(plan.kind not in ORDERED or plan.continue_when_stuck for plan in plans):
            break
        block = block.parent
    return block


def _faults_of(step: Step) -> tuple[str, ...]:
    return _FAULTS.get(step.kind, ()) + (HALFWAY,) * can_stop_halfway(step)


def _can_pass_threshold(loop: OutlineStep) -> bool:
    """Otherwise than by one failure, which the rows of its steps show."""
    if loop.plan.max_failures is None or loop.first == loop.end or loop.max_failures == 0:
        return False
    return loop.items is None or (loop.max_failures or 0) < len(loop.items)


def _none_may_fail(names: Names, items: int) -> int:
    return 0


def leaves_a_mark(step: Step) -> bool:
    return step.kind is Kind.ACTION and not step.is_harmless


def can_stop_halfway(step: Step) -> bool:
    """Whether a failure of its script can leave the run to ask what to do."""
    action = step.action
    if action is None or action.is_halfway_a_doubt or not (step.compensations or step.pivot):
        return False
    return bool(action.watched_script) and shell_reader.can_stop_halfway(action.watched_script)


def _undos_of(leaf: OutlineStep) -> list[Action]:
    """Less those that the inputs rule out."""

    def may_run(undo: Action) -> bool:
        with suppress(ExpressionError):
            return undo.when is None or not undo.when.is_known(leaf.names) or undo.when(leaf.names)
        return True

    return list(filter(may_run, leaf.plan.compensations))


def _bare(plan: Step, name: str, kind: Kind) -> Step:
    """With only what bears on a failure."""
    return Step(name, kind, None, plan.on_failure, plan.continue_when_stuck, plan.pivot)


def _shape(step: Step) -> tuple[object, ...]:
    undo = tuple(action.needs_own_result for action in step.compensations)
    own = (step.id, step.kind, step.on_failure, step.continue_when_stuck, step.pivot, undo)
    return (*own, step.deletes_by_name, step.max_failures, *map(_shape, step.children))
