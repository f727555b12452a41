"""A plan as a graph, with an edge for each way that a step or its undo can end.

A block that is more than a list of steps is one node, with flows of its own. A failure does not
jump out of such a flow: the flow ends with an `Exit`, and the block's node has an edge for that.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from sagactl.core.plan import Kind, Policy, Step


class Exit(Enum):
    """How a node or a flow ends. Where branches differ, the first of these wins."""

    # A failure, by the policy that applies to it. One in doubt is a failure too.
    COMPENSATE = "compensate"
    PAUSE = "pause"
    CONTINUE = "continue"
    # An undo gave up, or a step of `finally` failed.
    STUCK = "stuck"
    # It succeeded or was skipped. For an undo: nothing is owed any more.
    DONE = "done"


@dataclass(eq=False)
class Node:
    """A step, or its undo.

    A step is passed over if its `when` is false. An undo is passed over unless its step took
    effect or may have, and takes a loop's items last first.
    """

    step: Step
    # As in a run, with no index between the brackets: `hosts[].drain`.
    path: str
    is_undo: bool
    # The nearest `on_failure`.
    policy: Policy
    # To another node, or out of the flow that it is in.
    edges: "dict[Exit, Node | Exit]"
    # One for each branch of a parallel block; one for any other block; none for a leaf.
    flows: "tuple[Flow, ...]" = ()

    @property
    def name(self) -> str:
        """A name that no other node of the graph has."""
        return node_name(self.path, self.is_undo)

    @property
    def is_concurrent(self) -> bool:
        return self.step.concurrency > 1


@dataclass(eq=False)
class Flow:
    # In the order in which they run. The DONE edge of each leads to the next.
    nodes: list[Node]
    # For a branch of a parallel block: its place among the block's steps.
    position: int = 0

    @property
    def exits(self) -> list[Exit]:
        targets = {to for node in self.nodes for to in node.edges.values()} or {Exit.DONE}
        return [exit for exit in Exit if exit in targets]

    def walk(self) -> Iterator[Node]:
        """Each node, followed by those inside it."""
        for node in self.nodes:
            yield node
            for flow in node.flows:
                yield from flow.walk()


class Graph(NamedTuple):
    name: str
    # DONE completes the run, and PAUSE pauses it. Its COMPENSATE edges lead to nodes of `undo`,
    # or to Exit.COMPENSATE where there is nothing to undo.
    forward: Flow
    # DONE leaves the run compensated, unless a stuck undo has been stepped over on the way.
    undo: Flow
    # `finally`, after a run has completed or been compensated: the child sagas' first.
    cleanup: Flow
    # `escalate`, after it has paused or got stuck.
    escalation: Flow

    def walk(self) -> Iterator[Node]:
        for flow in (self.forward, self.undo, self.cleanup, self.escalation):
            yield from flow.walk()


LEAVES = (Kind.ACTION, Kind.SLEEP, Kind.APPROVAL, Kind.ASSERT)


def node_name(path: str, is_undo: bool) -> str:
    """The name of a step's node or its undo's, which is the same for each item of a loop."""
    return ("undo " if is_undo else "") + re.sub(r"(?<=\[)\d+|#\d+", "", path)
