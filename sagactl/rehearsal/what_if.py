"""The table of `plan`: what the real machine does when one step fails and all others succeed.

Playing the whole saga for each step would take time that grows with the square of its length. But
with no other fault, all the neighbours on one side of a step end alike. So the machine plays a
folded saga: copies of the step and of the blocks around it, with one stand-in for the neighbours on
each side at each level. What happens to a stand-in is then reported for all the steps behind it.

A copy keeps every field except the few that `_folded` removes, so the machine's rules apply to it
as they do to the real step. Steps whose folded sagas are equal share one play.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from sagactl.actions.script import changes
from sagactl.core.calls import Call, Role
from sagactl.core.drive import drive
from sagactl.core.events import Event, EventType
from sagactl.core.identity import Identity
from sagactl.core.machine import Conditions, Machine
from sagactl.core.notices import Resume
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.plan import (
    ORDERED,
    Action,
    ExpressionError,
    Kind,
    Moment,
    Names,
    Plan,
    Retry,
    Snapshot,
    Step,
)
from sagactl.core.state import RunState
from sagactl.rehearsal.outline import Outline, OutlineStep
from sagactl.rehearsal.paper_host import PaperHost
from sagactl.rehearsal.step_lists import Span, StepList, Subset
from sagactl.spec.language.templates import Truth

REFUSED, IN_DOUBT, HALFWAY, REJECTED = "refused", "in doubt", "stopped halfway", "rejected"
PAST_THRESHOLD = "past max_failures"
_ENDINGS = {IN_DOUBT: Ending.UNCLEAR, HALFWAY: Ending.HALFWAY}
_FAULTS = {Kind.ACTION: (REFUSED, IN_DOUBT), Kind.APPROVAL: (REJECTED,), Kind.ASSERT: ("false",)}

_ACTION = Action("shell", lambda names: None, 1.0, Retry(1), idempotent=False)
_STAND_IN = Step("", Kind.ACTION, action=_ACTION, compensations=(_ACTION,))
# On paper, all that a snapshot reads is whether the step's effect is there.
_SNAPSHOT = Snapshot(
    {m: replace(_ACTION, moment=m, is_look=m is Moment.BEFORE, idempotent=True) for m in Moment},
    lambda names: True,
)
# The fields that a copy leaves out: they read a run's values, or are the text of a program.
_LEFT_OUT_OF_STEP: dict[str, Any] = dict.fromkeys(
    "when width closes start_values sleep prompt condition outputs".split()
)
_LEFT_OUT_OF_ACTION: dict[str, Any] = dict.fromkeys(
    "expect poll absent origin sources when_reads_code program watched_script".split()
)
# A copy's `look` tells whether it has a snapshot.
_values_of = attrgetter(
    *(name for name in Step.__struct_fields__ if name not in ("spec", "snapshot"))
)


class _OneFault(PaperHost):
    def __init__(self, target: str, fault: str) -> None:
        super().__init__()
        self._target, self._fault = target, fault
        self.events: list[Event] = []

    async def commit(self, events: Sequence[Event]) -> None:
        self.events += events

    async def _attempt(self, call: Call) -> tuple[float, Outcome]:
        is_undo = call.role is Role.COMPENSATION
        if call.action.is_look or call.action.moment:
            has_acted = call.step != self._target or self._fault != REFUSED
            is_there = has_acted and call.action.moment in (Moment.AFTER, Moment.NOW)
            return 0, Outcome(Ending.DONE, {}) if is_there else Outcome(Ending.REFUSED, error="no")
        if call.step != self._target or (is_undo and not call.action.needs_own_result):
            return 0, Outcome(Ending.DONE, {})
        if is_undo:
            return 0, Outcome(Ending.UNBUILT, error="no result")
        return 0, Outcome(_ENDINGS.get(self._fault, Ending.REJECTED), error=self._fault)


def play(plan: Plan, target: str, fault: str) -> tuple[RunState, list[str]]:
    """The run's last state, and the steps that were undone, in order."""
    state, host = RunState(plan, Identity("0" * 12, "0" * 32), {}), _OneFault(target, fault)
    # The host never suspends, so no event loop is needed.
    with suppress(StopIteration):
        drive(Machine(state, {}, Conditions()), host, [Resume()]).send(None)
    ended = [e.step for e in host.events if e.type is EventType.STEP_COMPENSATED and e.step]
    steps = (state.steps[path] for path in ended)
    return state, [step.path for step in steps if step.plan.kind is Kind.ACTION and not step.kept]


class _Level(NamedTuple):
    """One of the blocks around the step that fails."""

    block: Step
    has_pivot_before: bool
    has_pivot_after: bool
    is_concurrent: bool


class _Fate(NamedTuple):
    """How a folded saga ends. Each entry is a span's number, and which of its leaves count."""

    status: str
    undone: list[tuple[int, Subset]]
    in_place: list[tuple[int, Subset]]


class WhatIf(NamedTuple):
    """One row of the table. Its lists are made on request, since a long saga shows few of them."""

    step: OutlineStep
    fault: str
    fate: _Fate
    spans: tuple[Span, ...]

    @property
    def status(self) -> str:
        return self.fate.status

    @property
    def undone(self) -> StepList:
        return StepList([of.stretch(self.spans[number], True) for number, of in self.fate.undone])

    @property
    def in_place(self) -> StepList:
        """All that is, or may be, still there afterwards."""
        return StepList([of.stretch(self.spans[number]) for number, of in self.fate.in_place])


class WhatIfs:
    def __init__(self, outline: Outline) -> None:
        leaves = outline.leaves
        self._undoable = Subset(leaves, _is_undoable)
        self._lasting = Subset(leaves, lambda leaf: leaves_a_mark(leaf.plan))
        self._permanent = Subset(
            leaves, lambda leaf: leaves_a_mark(leaf.plan) and not _is_undoable(leaf)
        )
        self._pivots = Subset(leaves, lambda leaf: leaf.plan.pivot)
        self._copies: dict[object, Step] = {}
        # A child saga's steps are the same objects wherever it is used.
        faults_of, self._copy = cache(_faults_of), cache(self._shared_copy)
        self._fate, self._around_block = cache(self._play), cache(self._around)
        self.cases: list[WhatIf] = []
        for leaf in leaves:
            may_run = tuple(_may_run(undo, leaf) for undo in leaf.plan.compensations)
            copy, (levels, spans) = self._copy(leaf.plan, may_run), self._around(leaf)
            spans += (Span(leaf.first, leaf.end),)
            for fault in faults_of(leaf.plan):
                self.cases.append(WhatIf(leaf, fault, self._fate(levels, copy, fault), spans))
        for loop, _ in outline.root.walk():
            if _can_pass_threshold(loop):
                self._add_threshold(loop)

    def _add_threshold(self, loop: OutlineStep) -> None:
        """The threshold is taken to be passed by a last item, which leaves the most to undo."""
        levels, spans = self._around(loop)
        items, nothing = Span(loop.first, loop.end), Span(0, 0)
        level = _Level(self._copy(loop.plan), bool(self._pivots.within(items)), False, True)
        fate = self._fate((*levels, level), _STAND_IN, PAST_THRESHOLD)
        self.cases.append(WhatIf(loop, PAST_THRESHOLD, fate, (*spans, items, nothing, nothing)))

    def _shared_copy(
        self, step: Step, may_run: Sequence[bool] = (), is_strict: bool = False
    ) -> Step:
        """Equal copies are one object, so that plays can be looked up by identity.

        `may_run` has an entry for each undo. A loop `is_strict` if none of its items may fail.
        """
        copy = _folded(step, may_run)
        copy.max_failures = _none_may_fail if is_strict else None
        return self._copies.setdefault(_values_of(copy), copy)

    def _around(self, node: OutlineStep) -> tuple[tuple[_Level, ...], tuple[Span, ...]]:
        """The blocks around a step, from the root inwards, and the two spans beside it in each."""
        if (block := node.parent) is None:
            return (), ()
        before, after = Span(block.first, node.first), Span(node.end, block.end)
        if node.is_any_item:
            before = Span(node.first, node.end, node.path)
        level = _Level(
            self._copy(block.plan, (), block.max_failures == 0),
            bool(self._pivots.within(before)),
            bool(self._pivots.within(after)),
            block.concurrency != 1,
        )
        levels, spans = self._around_block(block)
        return (*levels, level), (*spans, before, after)

    def _play(self, levels: tuple[_Level, ...], step: Step, fault: str) -> _Fate:
        """The id of each action in the folded saga is the number of its span."""
        target = str(2 * len(levels))
        step = replace(step, id=target)
        for depth, level in reversed(list(enumerate(levels))):
            before = replace(_STAND_IN, id=str(2 * depth), pivot=level.has_pivot_before)
            after = replace(_STAND_IN, id=str(2 * depth + 1), pivot=level.has_pivot_after)
            # What runs beside the step is taken to finish first, which leaves the most to undo.
            children = (before, after, step) if level.is_concurrent else (before, step, after)
            step = replace(level.block, id=f"block{depth}", children=children)
        state, undone = play(Plan("", step), target, fault)
        in_place = [
            (int(each.path), self._permanent if each.path in undone else self._lasting)
            for each in state.root.descendants()
            if each.path in undone or each.effect is not Effect.NONE or each.kept
        ]
        return _Fate(state.status, [(int(path), self._undoable) for path in undone], in_place)


def _folded(step: Step, may_run: Sequence[bool]) -> Step:
    """A copy with no name, no children and no expressions, which would have nothing to read.

    A block runs its children one at a time, and a step that makes no call fails as an action does.
    """
    is_block = bool(step.children)
    block_kind = Kind.SEQUENCE if step.kind in ORDERED else Kind.PARALLEL
    undos = zip(step.compensations, may_run, strict=True)
    return replace(
        step,
        id="",
        kind=block_kind if is_block else Kind.ACTION,
        action=None if is_block else _folded_action(step.action or _ACTION),
        compensations=tuple(_folded_action(undo, runs) for undo, runs in undos),
        probe=step.probe and _folded_action(step.probe),
        look=step.look and _folded_action(step.look),
        snapshot=step.snapshot and _SNAPSHOT,
        children=(),
        cleanup=(),
        concurrency=1,
        **_LEFT_OUT_OF_STEP,
    )


def _folded_action(action: Action, may_run: bool = True) -> Action:
    """It is tried once: the fault stands for how the last of its attempts ends."""
    return replace(
        action,
        render=_ACTION.render,
        timeout_s=_ACTION.timeout_s,
        retry=_ACTION.retry,
        when=None if may_run else _never(),
        **_LEFT_OUT_OF_ACTION,
    )


@cache
def _never() -> Truth:
    """Made on first use, since it loads Jinja."""
    return Truth("false")


def _faults_of(step: Step) -> tuple[str, ...]:
    return _FAULTS.get(step.kind, ()) + (HALFWAY,) * _can_stop_halfway(step)


def _can_pass_threshold(loop: OutlineStep) -> bool:
    """A threshold of 0 is left out: the rows of the loop's steps show what one failure does."""
    if loop.plan.max_failures is None or loop.first == loop.end or loop.max_failures == 0:
        return False
    return loop.items is None or (loop.max_failures or 0) < len(loop.items)


def _none_may_fail(names: Names, items: int) -> int:
    return 0


def leaves_a_mark(step: Step) -> bool:
    return step.kind is Kind.ACTION and not step.is_harmless


def _can_stop_halfway(step: Step) -> bool:
    """Whether a failure of its script can leave the run to ask what to do."""
    action = step.action
    if action is None or action.is_halfway_a_doubt or not (step.compensations or step.pivot):
        return False
    return bool(action.watched_script) and changes.can_stop_halfway(action.watched_script)


def _is_undoable(leaf: OutlineStep) -> bool:
    undos = () if leaf.plan.closes else leaf.plan.compensations
    return any(_may_run(undo, leaf) for undo in undos)


def _may_run(undo: Action, leaf: OutlineStep) -> bool:
    """False only if the inputs are enough to rule the undo out."""
    with suppress(ExpressionError):
        return undo.when is None or not undo.when.is_known(leaf.names) or undo.when(leaf.names)
    return True
