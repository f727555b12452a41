"""Turns a plan into the graph that the Step Functions, BPMN and Mermaid printers all read."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sagactl.compile.graph import LEAVES, Exit, Flow, Graph, Node
from sagactl.core.plan import Kind, Plan, Policy, Step
from sagactl.errors import UsageError

# Child sagas that each use the next several times multiply.
MAX_STEPS = 200_000


class _Placed(NamedTuple):
    """A step, with the path and the failure policy that it has at one place in the saga."""

    step: Step
    path: str
    # What goes before the ids of the steps beside it.
    prefix: str
    # The nearest `on_failure`. Undoing a unit alone has no edges yet, and counts as going on.
    policy: Policy

    def children(self) -> "list[_Placed]":
        step, path = self.step, self.path
        if step.kind is Kind.LOOP:
            body = step.children[0]
            return [_Placed(body, f"{path}[]", f"{path}[].", body.on_failure or self.policy)]
        return self.holding(step.children, self.policy)

    def holding(self, steps: Sequence[Step], policy: Policy) -> "list[_Placed]":
        is_saga = self.step.kind is Kind.SAGA
        prefix = (self.path and f"{self.path}.") if is_saga else self.prefix
        return [_Placed(s, prefix + s.id, prefix, s.on_failure or policy) for s in steps]

    def walk(self) -> "Iterator[_Placed]":
        yield self
        for child in self.children():
            yield from child.walk()


def lower(plan: Plan) -> Graph:
    root = _Placed(plan.root, "", "", plan.root.on_failure or Policy.COMPENSATE)
    last = _last_steps(root)
    undo = _undo_flow(root.children())
    forward = _forward_flow(root.children(), is_past_pivot=False)
    _join(forward, undo)
    cleanup = _forward_flow(last, is_past_pivot=False)
    alerts = _forward_flow(root.holding(plan.escalation, Policy.CONTINUE), is_past_pivot=False)
    for node in cleanup.nodes:
        node.edges = {exit: _or_stuck(to) for exit, to in node.edges.items()}
    for node in alerts.nodes:
        node.edges = dict.fromkeys(node.edges, node.edges[Exit.DONE])
    return Graph(plan.name, forward, undo, cleanup, alerts)


def _or_stuck(target: Node | Exit) -> Node | Exit:
    return target if isinstance(target, Node) or target is Exit.DONE else Exit.STUCK


def _last_steps(root: _Placed) -> list[_Placed]:
    """The `finally` steps of every saga, those of the last to start first."""
    last: list[_Placed] = []
    unseen, count = [root], 0
    while unseen:
        for placed in unseen.pop().walk():
            if (count := count + 1) > MAX_STEPS:
                raise UsageError(f"with its child sagas, it has over {MAX_STEPS:,} steps")
            own = placed.holding(placed.step.cleanup, Policy.PAUSE)
            last[:0] = own
            unseen += own
    return last


def _flattened(steps: Sequence[_Placed], is_backwards: bool = False) -> Iterator[_Placed]:
    """Replaces each group that only gives its steps a name, and so needs no node, by its steps."""
    if is_backwards:
        closers = [placed for placed in steps if placed.step.closes]
        steps = [*reversed(steps[: len(steps) - len(closers)]), *closers]
    for placed in steps:
        step = placed.step
        is_plain = not (step.when or _steps_over(step) or step.continue_when_stuck)
        if step.kind is Kind.SEQUENCE and is_plain:
            yield from _flattened(placed.children(), is_backwards)
        else:
            yield placed


def _steps_over(step: Step) -> bool:
    return step.on_failure in (Policy.CONTINUE, Policy.UNDO)


def _branches(block: _Placed) -> list[list[_Placed]]:
    children = block.children()
    if block.step.kind is Kind.PARALLEL:
        return [[child] for child in children]
    return [children] if children else []


def _chained(nodes: list[Node], position: int) -> Flow:
    """Leads each edge that ends in DONE to the next node."""
    for node, following in pairwise(nodes):
        node.edges = {e: following if to is Exit.DONE else to for e, to in node.edges.items()}
    return Flow(nodes, position)


def _forward_flow(steps: Sequence[_Placed], is_past_pivot: bool, position: int = 0) -> Flow:
    nodes = []
    for placed in _flattened(steps):
        step, before = placed.step, is_past_pivot
        is_past_pivot = is_past_pivot or any(inner.step.pivot for inner in placed.walk())
        # Another item or branch may have come to its pivot.
        inside = is_past_pivot if step.kind in (Kind.LOOP, Kind.PARALLEL) else before
        flows = tuple(
            _forward_flow(branch, inside, n) for n, branch in enumerate(_branches(placed))
        )
        own = Exit.CONTINUE if placed.policy is Policy.UNDO else Exit(placed.policy.value)
        exits = {Exit.DONE, own, *(exit for flow in flows for exit in flow.exits)}
        if Exit.COMPENSATE in exits and is_past_pivot:
            exits.add(Exit.PAUSE)
        edges: dict[Exit, Node | Exit] = {exit: exit for exit in Exit if exit in exits}
        if _steps_over(step):
            edges[Exit.CONTINUE] = Exit.DONE
        nodes.append(Node(step, placed.path, False, placed.policy, edges, flows))
    return _chained(nodes, position)


def _undo_flow(steps: Sequence[_Placed], position: int = 0) -> Flow:
    nodes = []
    for placed in _flattened(steps, is_backwards=True):
        step, branches = placed.step, enumerate(_branches(placed))
        flows = [flow for n, branch in branches if (flow := _undo_flow(branch, n)).nodes]
        if step.compensations or flows:
            stuck = Exit.DONE if step.continue_when_stuck else Exit.STUCK
            edges: dict[Exit, Node | Exit] = {Exit.STUCK: stuck, Exit.DONE: Exit.DONE}
            nodes.append(Node(step, placed.path, True, placed.policy, edges, tuple(flows)))
    return _chained(nodes, position)


def _join(forward: Flow, undo: Flow) -> None:
    """Leads each failure to the failed step's own undo, since the step may be in doubt."""
    undos = {node.path: node for node in undo.nodes}
    entry: Node | Exit = Exit.COMPENSATE
    is_past_pivot = False
    for node in forward.nodes:
        entry = undos.get(node.path, entry)
        if Exit.COMPENSATE in node.edges:
            node.edges[Exit.COMPENSATE] = Exit.PAUSE if is_past_pivot else entry
        step = node.step
        is_certain = step.kind in LEAVES and not (step.when or _steps_over(step))
        is_past_pivot = is_past_pivot or (step.pivot and is_certain)
