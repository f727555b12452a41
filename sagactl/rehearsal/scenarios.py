"""Which faults a drill injects, at which steps, and in what order."""

from enum import StrEnum
from typing import NamedTuple

from sagactl.core.plan import Kind, Step
from sagactl.rehearsal.outline import Node, Outline


class Fault(StrEnum):
    REFUSED = "refused"
    LOST = "lost"
    DOUBT = "doubt"
    TWICE = "twice"
    UNDO_TWICE = "undo-twice"
    CRASH = "crash"


MEANINGS = {
    Fault.REFUSED: "it is refused before it acts",
    Fault.LOST: "it acts, but its reply is lost",
    Fault.DOUBT: "it never acts, but is in doubt",
    Fault.TWICE: "it is delivered twice",
    Fault.UNDO_TWICE: "its compensation is delivered twice",
    Fault.CRASH: "the runner dies after it, and resumes",
    None: "the saga runs with no fault, and is undone",
}
# The first round takes in one more step at a time, so the first run to fail has one suspect. The
# later rounds run the whole saga, and a repeat shows plainly what a crash would only hint at.
_ROUNDS = (
    (Fault.REFUSED, Fault.LOST, Fault.DOUBT),
    (Fault.TWICE, Fault.UNDO_TWICE),
    (Fault.CRASH,),
)


class Scenario(NamedTuple):
    """With no step, the saga runs with no fault and is then undone."""

    step: str = ""
    fault: Fault | None = None

    def __str__(self) -> str:
        return f"{self.step}:{self.fault}" if self.fault else "none"


def scenarios_of(outline: Outline, past_pivot: bool) -> list[Scenario]:
    leaves = []
    for leaf in outline.leaves:
        if past_pivot or not leaf.plan.pivot:
            leaves.append(leaf)
        elif _is_certain(leaf):
            break
    scenarios = [
        Scenario(leaf.path, fault)
        for faults in _ROUNDS
        for leaf in leaves
        for fault in faults
        if _applies(fault, leaf.plan)
    ]
    return [*scenarios, Scenario()]


def left_out(outline: Outline, scenarios: list[Scenario]) -> dict[str, list[str]]:
    """The steps that get no scenario, by the reason."""
    drilled = {scenario.step for scenario in scenarios}
    unreached = [leaf for leaf in outline.leaves if leaf.plan.action and leaf.path not in drilled]
    reasons = {
        "skipped with these inputs": [node for node, _ in outline.root.walk() if node.is_skipped],
        "needs --past-pivot": unreached,
    }
    return {why: [node.path for node in nodes] for why, nodes in reasons.items() if nodes}


def _applies(fault: Fault, step: Step) -> bool:
    if fault is Fault.UNDO_TWICE:
        return any(undo.idempotent for undo in step.compensations)
    return step.action is not None and (step.action.idempotent or fault is not Fault.TWICE)


def _is_certain(node: Node | None) -> bool:
    """Whether every run that gets so far comes to it, and goes no further."""
    while node is not None:
        if node.is_conditional or node.plan.kind is Kind.PARALLEL or node.is_any_item:
            return False
        node = node.parent
    return True
