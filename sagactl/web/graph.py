"""What the picture of a run shows. It stays small however many steps the run has."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from sagactl.core.events import EventType as E
from sagactl.core.plan import Closing, Kind
from sagactl.core.rules.units import turned_back_around
from sagactl.core.steps import Kept, StepState
from sagactl.core.transitions import ACTIVE, BUSY, RunStatus, Status
from sagactl.reports.headings import HEADINGS
from sagactl.reports.report import Report, item_of
from sagactl.reports.step_words import tries_of
from sagactl.reports.words import counted, duration
from sagactl.reports.wrappers import unwrapped

# A "look" is how a step is drawn: its word, colour and sign. Where one must stand for several, the
# earliest in this list wins.
LOOKS = (
    *("stuck", "in doubt", "interrupted", "expired", "failed", "undoing", "running", "waiting"),
    *("abandoned", "in place", "rolled back", "cancelled", "undone", "completed", "skipped"),
    "pending",
)
_RENAMED = {"compensating": "undoing", "compensated": "undone"}
_UNDO_MOVES = (E.STEP_COMPENSATING, E.STEP_COMPENSATED, E.STEP_STUCK)
_MOST_ITEMS, _MOST_KINDS_OF_ITEM, _MOST_UNFOLDED = 3, 6, 24
# Past this many parts, a block is drawn closed.
_MOST_PARTS = 120
_STRIP_CELLS = 60


@dataclass(slots=True, eq=False)
class Part:
    """One box of the picture: a step, a block, or a row of like steps."""

    name: str
    look: str
    notes: list[str] = field(default_factory=list)
    # Empty unless the part is one step that the run already has.
    path: str = ""
    # It or a step in it is, or may be, still in the world, although the run is off course.
    is_left: bool = False
    # Its place in the order of the undos, from 1.
    turn: int = 0
    kind: Kind = Kind.SEQUENCE
    parts: list["Part"] = field(default_factory=list)
    # The indexes of the parts that the rollback went through, in that order.
    rollback: list[int] = field(default_factory=list)
    # For a long loop: the looks along it, and how many items have each.
    strip: list[str] = field(default_factory=list)
    counts: list[tuple[str, int]] = field(default_factory=list)


class Picture:
    def __init__(self, report: Report, chosen: StepState | None = None) -> None:
        """The `chosen` step is drawn, however many others are like it."""
        self._report, self._state = report, report.run.state
        self._chosen = set(chosen.outwards()) if chosen else set()
        self._room = _MOST_PARTS
        is_on_course = report.status in (*ACTIVE, RunStatus.WAITING, RunStatus.COMPLETED)
        self._is_off_course = self._state.unwinding or not is_on_course
        self._headings: dict[StepState, list[str]] = {}
        for name, steps in report.groups.items():
            for step in steps if name != "undone" else ():
                self._headings.setdefault(step, []).append(name)
        # For each step that has any, the actions in it that are or may be still in the world.
        self._left: dict[StepState, list[StepState]] = {}
        for step in filter(self._is_left, self._headings):
            for around in step.outwards():
                self._left.setdefault(around, []).append(step)
        self._existed = Counter(s for step in report.groups["existed"] for s in step.outwards())
        # The `seq` at which each step's undo began, and last moved. The run's own is under "".
        self._undo_began: dict[str, int] = {}
        moved: dict[str, int] = {}
        for event in report.run.events:
            if event.type in (E.STEP_COMPENSATING, E.RUN_COMPENSATING):
                self._undo_began.setdefault(event.step or "", event.seq)
            if event.type in _UNDO_MOVES and event.step:
                moved[event.step] = event.seq
        undone = (self._state.steps[path] for path in sorted(moved, key=moved.__getitem__))
        actions = (s for s in undone if s.plan.kind is Kind.ACTION and s.kept is not Kept.CONDITION)
        self._turns = {step: turn for turn, step in enumerate(actions, 1)}

    def whole(self) -> Part:
        root = Part("", "")
        self._fill(root, self._state.root)
        # Only the latest pass of each.
        for name, top in {top.plan.id: top for top in self._state.epilogues}.items():
            parts = list(map(self._part, top.children))
            look = min((part.look for part in parts), key=LOOKS.index, default="skipped")
            root.parts.append(Part(name, look, [look], parts=parts))
        return root

    def _is_left(self, step: StepState) -> bool:
        headings = self._headings.get(step, ())
        if {"in_doubt", "halfway", "may_land", "not_undone", "kept"}.intersection(headings):
            return True
        remains = {"in_place", "no_undo", "undo_skipped"}.intersection(headings)
        return bool(remains) and self._has_gone_wrong(step)

    def _has_gone_wrong(self, step: StepState) -> bool:
        """Whether the run is off course, or a unit around the step has been rolled back."""
        return self._is_off_course or turned_back_around(step) is not None

    def _look(self, step: StepState) -> str:
        """An idle block takes the worst look among its own and those of the steps left in it."""
        own = self._own_look(step)
        if not step.children or step.status in BUSY:
            return own
        inside = {self._own_look(each) for each in self._left.get(step, ())}
        remains = (look if look in ("stuck", "in doubt") else "in place" for look in inside)
        return min([own, *remains], key=LOOKS.index)

    def _own_look(self, step: StepState) -> str:
        present = self._report.present
        state = present.state_of(step)
        if step.children and step.turned_back_at is not None and not step.owed:
            return "rolled back"
        if state in ("completed", "compensated"):
            owes_undos = step.children and step.owed and self._has_gone_wrong(step)
            if owes_undos or self._is_left(step):
                return "in place"
        if state in ("failed", "cancelled", "interrupted") and present.is_in_doubt(step):
            return "in doubt"
        return _RENAMED.get(state, state)

    def _part(self, step: StepState) -> Part:
        self._room -= 1
        plan, look = step.plan, self._look(step)
        is_real = self._state.steps.get(step.path) is step
        part = Part(self._name(step), look, path=step.path if is_real else "", kind=plan.kind)
        part.notes = list(dict.fromkeys(filter(None, [look, *self._notes(step, look)])))
        part.is_left, part.turn = step in self._left, self._turns.get(step, 0)
        if self._room > 0 or step in self._chosen:
            (self._fill_loop if plan.kind is Kind.LOOP else self._fill)(part, step)
        return part

    def _name(self, step: StepState) -> str:
        if step.parent is None or step.parent.plan.kind is not Kind.LOOP:
            return unwrapped(step.plan.id)
        name, item = step.path.rpartition(".")[2], item_of(step)
        return name if item is None else f"{name} ({self._report.run.mask(item)})"

    def _notes(self, step: StepState, look: str) -> list[str]:
        present = self._report.present
        notes = [present.state_of(step)] if look == "in doubt" and not step.children else []
        if step.children:
            notes += self._why_left(step)
        elif self._is_left(step):
            notes += [HEADINGS[name].label for name in self._headings[step]]
        elif step.kept:
            notes.append("kept")
        elif "verified" in self._headings.get(step, ()):
            notes.append("verified")
        if present.is_live and step.current and (start := step.current.open_attempt):
            notes.append(duration(present.now - start.at))
        return notes + _kind_and_tries(step)

    def _why_left(self, block: StepState) -> list[str]:
        """Why steps in it are still there, which a closed block shows in no other way."""
        left = (self._headings[step] for step in self._left.get(block, ()))
        labels = Counter(HEADINGS[name].label for names in left for name in names)
        labels["kept"] += self._existed[block] if self._has_gone_wrong(block) else 0
        return [f"{count:,} {label}" for label, count in labels.items() if count]

    def _fill(self, part: Part, block: StepState) -> None:
        children = _children_of(block)
        # Among parallel branches, a wrapper is what keeps its two steps in order.
        if block.plan.kind is not Kind.PARALLEL:
            children = [
                each
                for child in children
                for each in (child.plan.is_wrapper and _children_of(child)) or [child]
            ]
        stretches = self._stretches(children)
        for first, *others in stretches:
            if others:
                name = f"{len(others) + 1:,} steps from {first.plan.id}"
                look = self._look(first)
                part.parts.append(Part(name, look, [look], is_left=first in self._left))
            else:
                part.parts.append(self._part(first))
        if block.plan.kind is not Kind.PARALLEL:
            part.rollback = self._rollback(block, [stretch[0] for stretch in stretches])

    def _stretches(self, steps: Sequence[StepState]) -> list[list[StepState]]:
        """Each step by itself, but for the middle of a long row of like ones."""
        if len(steps) <= _MOST_UNFOLDED:
            return [[step] for step in steps]
        stretches = []
        for _, group in groupby(steps, self._likeness):
            alike = list(group)
            is_long = len(alike) > 4
            stretches += [alike[:1], alike[1:-1], alike[-1:]] if is_long else [[s] for s in alike]
        return stretches

    def _likeness(self, step: StepState) -> object:
        if step in self._chosen:
            return step
        # A set, so that inner loops of different lengths do not tell items apart.
        inside = (step, *step.descendants())
        return frozenset((s is step or s.plan, self._look(s), self._is_left(s)) for s in inside)

    def _rollback(self, block: StepState, steps: list[StepState]) -> list[int]:
        """The way back from the step that failed, without steps that were undone alone earlier."""
        if (since := self._undo_began.get(block.path)) is None:
            return []
        began = [(self._undo_began.get(step.path, 0), index) for index, step in enumerate(steps)]
        way = [index for seq, index in sorted(began) if seq > since]
        stopped = [
            index
            for index, step in enumerate(steps)
            if step.status in (Status.FAILED, Status.CANCELLED) and not step.tolerated
        ]
        return [*stopped[-1:], *way] if way and stopped and stopped[-1] > way[0] else way

    def _fill_loop(self, part: Part, loop: StepState) -> None:
        items = loop.children
        if len(items) <= _MOST_ITEMS:
            part.parts = list(map(self._part, items))
            return
        looks = list(map(self._look, items))
        part.counts = sorted(Counter(looks).items(), key=lambda pair: LOOKS.index(pair[0]))
        cells = min(len(items), _STRIP_CELLS)
        ends = [len(items) * cell // cells for cell in range(cells + 1)]
        part.strip = [min(looks[ends[n] : ends[n + 1]], key=LOOKS.index) for n in range(cells)]
        kinds: dict[object, list[StepState]] = {}
        for item in items:
            kinds.setdefault(self._likeness(item), []).append(item)
        worst_first = sorted(kinds.values(), key=lambda alike: self._severity(alike[0]))
        shown = {alike[0]: len(alike) - 1 for alike in worst_first[:_MOST_KINDS_OF_ITEM]}
        for item in filter(shown.__contains__, items):
            part.parts.append(drawn := self._part(item))
            if shown[item]:
                drawn.notes.insert(1, f"{shown[item]:,} more like it")
        if others := sum(map(len, worst_first[_MOST_KINDS_OF_ITEM:])):
            part.notes.append(f"{others:,} not drawn")

    def _severity(self, item: StepState) -> int:
        if item in self._chosen:
            return -1
        return min(LOOKS.index(self._look(step)) for step in (item, *item.descendants()))


def _children_of(block: StepState) -> Sequence[StepState]:
    if block.children or block.status is not Status.PENDING:
        return block.children
    return [StepState(plan, "", block.scope, None) for plan in block.plan.children]


def _kind_and_tries(step: StepState) -> list[str]:
    plan, notes = step.plan, []
    if plan.kind is Kind.LOOP and step.inner:
        notes.append(counted(len(step.children), "item"))
        notes.append(f"{step.concurrency:,} at a time" if step.concurrency > 1 else "")
    elif plan.kind not in (Kind.ACTION, Kind.SEQUENCE):
        names = {Kind.PARALLEL: "in parallel", Kind.SAGA: "child saga", Kind.LOOP: "loop"}
        notes.append(names.get(plan.kind, plan.kind.value))
    notes.append("finally" if plan.closes is Closing.FINALLY else "")
    notes.append("pivot" if plan.pivot else "")
    if step.undo_attempts > 1:
        notes.append(counted(step.undo_attempts, "undo attempt"))
    elif step.forward and step.forward.count > 1 and not step.undo_attempts:
        notes.append(tries_of(step))
    return notes
