"""The tree of steps that a run would have, worked out from its inputs before it starts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from sagactl.core.event_data import BlockStart
from sagactl.core.plan import (
    Closing,
    ExpressionError,
    Kind,
    Names,
    Placeholder,
    Plan,
    Step,
    UnknownYetError,
    has_placeholder,
)
from sagactl.core.steps import Scope
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.results import View
from sagactl.errors import UsageError
from sagactl.reports.wrappers import is_wrapper
from sagactl.secrets.masking.tokens import MASK

MAX_STEPS = 200_000
# A loop over more items than this, or over unknown ones, is laid out once, as `[*]`.
MOST_ITEMS_LAID_OUT = 5


class _Known(Fields):
    """Fields in which a missing value, or one with a placeholder, counts as not known yet."""

    def __getitem__(self, name: str) -> Value:
        if name not in self or has_placeholder(value := super().__getitem__(name)):
            raise UnknownYetError(name)
        return value


class Masks(View):
    def __getitem__(self, name: str) -> str:
        return Placeholder(MASK)


class KnownNames(View):
    """Whatever is not known yet makes its whole expression a placeholder."""

    def __init__(self, names: dict[str, object]) -> None:
        self._names = names

    @classmethod
    def of_step(cls, path: str, scope: Scope) -> "KnownNames":
        return cls({"inputs": _Known(scope.inputs), "step": _Known(id=path), **(scope.loop or {})})

    def with_masks(self) -> "KnownNames":
        """Only for showing: nothing may be decided by what a mask compares to."""
        return self.with_secrets(Masks())

    def with_secrets(self, secrets: Mapping[str, str]) -> "KnownNames":
        return KnownNames(self._names | {"secrets": secrets})

    def with_reading(self, step_id: str, before: Value) -> "KnownNames":
        """Once the step's snapshot has been read."""
        return KnownNames(self._names | {"steps": _Known({step_id: _Known(before=before)})})

    def __getitem__(self, name: str) -> object:
        if name not in self._names:
            raise UnknownYetError(name)
        return self._names[name]


@dataclass(slots=True, eq=False, repr=False)
class OutlineStep:
    plan: Step
    path: str
    parent: "OutlineStep | None"
    names: KnownNames
    scope: Scope
    children: "list[OutlineStep]" = field(default_factory=list)
    # Its `when` is known to be false; or cannot be known yet.
    is_skipped: bool = False
    is_conditional: bool = False
    # A loop's items, if they are known.
    items: list[Value] | None = None
    # How many of them may fail, if there is a threshold and it is known.
    max_failures: int | None = None
    # How many of its children run at once, if that is known.
    concurrency: int | None = 1
    # The step is laid out once, as `[*]`, for every item of its loop.
    is_any_item: bool = False
    # Why it would fail before it starts.
    fault: str | None = None
    # The leaves that it spans, as a slice of `Outline.leaves`.
    first: int = 0
    end: int = 0

    def outwards(self) -> "Iterator[OutlineStep]":
        """This step, and then each block around it."""
        node: OutlineStep | None = self
        while node is not None:
            yield node
            node = node.parent

    def walk(self, depth: int = 0) -> "Iterator[tuple[OutlineStep, int]]":
        """The steps inside it that a file has, which a wrapper is not."""
        for child in self.children:
            if is_wrapper(child.path):
                yield from child.walk(depth)
            else:
                yield child, depth
                yield from child.walk(depth + 1)


class Outline:
    def __init__(self, plan: Plan, inputs: Fields, most_items: int) -> None:
        self._most_items = most_items
        self._count = 0
        # The actions, sleeps and approvals that may run, in the order of the file.
        self.leaves: list[OutlineStep] = []
        self._cleanups: list[tuple[Step, Scope]] = []
        scope = Scope(inputs)
        self.root = OutlineStep(plan.root, "", None, KnownNames.of_step("", scope), scope)
        self._fill(self.root, scope)
        self.root.end = len(self.leaves)

        escalation = [(step, scope) for step in plan.escalation]
        self.epilogues: dict[str, OutlineStep] = {}
        for name, steps in (("finally", self._cleanups), ("escalate", escalation)):
            if steps:
                top = OutlineStep(Step(name, Kind.SEQUENCE), "", None, self.root.names, scope)
                top.children = [self._node(step, top, its_scope) for step, its_scope in steps]
                self.epilogues[name] = top
        del self.leaves[self.root.end :]  # Those of `finally` and `escalate` do not count.

    def _node(self, plan: Step, parent: OutlineStep, scope: Scope, path: str = "") -> OutlineStep:
        self._count += 1
        if self._count > MAX_STEPS:
            raise UsageError(f"with its child sagas it has over the limit of {MAX_STEPS:,} steps")
        path = path or scope.prefix + plan.id
        names = KnownNames.of_step(path, scope)
        node = OutlineStep(plan, path, parent, names, scope, first=len(self.leaves))
        node.concurrency = plan.concurrency
        # Nothing in its group can run, so nothing can change.
        node.is_skipped = plan.closes is Closing.ON_CHANGE and node.first == parent.first
        try:
            if plan.when is not None:
                node.is_conditional = not plan.when.is_known(node.names)
                node.is_skipped = not node.is_conditional and not plan.when(node.names)
        except ExpressionError as error:
            node.fault = str(error)
        if node.is_skipped:
            pass
        elif plan.kind in (Kind.ACTION, Kind.SLEEP, Kind.APPROVAL, Kind.ASSERT):
            self.leaves.append(node)
        elif plan.kind is Kind.LOOP:
            self._fill_loop(node, scope.inputs)
        elif plan.kind is Kind.SAGA:
            given = self._start_values(node).get("inputs")
            self._fill(node, Scope(given if isinstance(given, dict) else {}, prefix=f"{path}."))
        else:
            self._fill(node, scope)
        node.end = len(self.leaves)
        return node

    def _fill(self, block: OutlineStep, scope: Scope) -> None:
        self._cleanups[:0] = [(step, scope) for step in block.plan.cleanup]
        block.children = [self._node(step, block, scope) for step in block.plan.children]

    def _fill_loop(self, node: OutlineStep, inputs: Fields) -> None:
        items = self._start_values(node).get("items")
        node.items = items if isinstance(items, list) else None
        if node.plan.max_failures:
            node.max_failures = _share(node, node.plan.max_failures)
        if node.plan.width:
            node.concurrency = _share(node, node.plan.width)
        loops: dict[str, Fields] = {"*": {}}
        if node.items is not None and len(node.items) <= self._most_items:
            loops = {
                str(index): {"index": index} | ({} if has_placeholder(item) else {"item": item})
                for index, item in enumerate(node.items)
            }
        for index, loop in loops.items():
            path = f"{node.path}[{index}]"
            scope = Scope(inputs, prefix=f"{path}.", loop=loop)
            node.children.append(self._node(node.plan.children[0], node, scope, path))
            node.children[-1].is_any_item = index == "*"

    def _start_values(self, node: OutlineStep) -> BlockStart:
        try:
            return node.plan.start_values(node.names) if node.plan.start_values else {}
        except ExpressionError as error:
            node.fault = str(error)
            return {}


def _share(loop: OutlineStep, share: Callable[[Names, int], int | None]) -> int | None:
    # With unknown items, it is known only if it is the same for any number of them.
    lengths = (0, MAX_STEPS) if loop.items is None else (len(loop.items),)
    try:
        found = {share(loop.names, length) for length in lengths}
    except ExpressionError as error:
        loop.fault = str(error)
        return None
    return found.pop() if len(found) == 1 else None
