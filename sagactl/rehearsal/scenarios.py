"""Which faults a drill injects, at which steps, and in what order."""

from enum import StrEnum
from typing import NamedTuple

from sagactl.core.plan import Closing, Kind, Step
from sagactl.rehearsal.outline import Outline, OutlineStep
from sagactl.rehearsal.undos import Undos
from sagactl.spec.kinds.http import is_download
from sagactl.spec.undoing import written


class Fault(StrEnum):
    REFUSED = "refused"
    LOST = "lost"
    DOUBT = "doubt"
    TWICE = "twice"
    UNDO_TWICE = "undo-twice"
    CRASH = "crash"
    EXISTING = "existing"
    LATE = "late"


MEANINGS = {
    Fault.REFUSED: "it is refused before it acts",
    Fault.LOST: "it acts, but its reply is lost",
    Fault.DOUBT: "it never acts, but is in doubt",
    Fault.TWICE: "it is delivered twice",
    Fault.UNDO_TWICE: "its compensation is delivered twice",
    Fault.CRASH: "the runner dies after it, and resumes",
    Fault.EXISTING: "what it makes is there beforehand",
    Fault.LATE: "its request lands after its undo",
    None: "the saga runs with no fault, and is undone",
}
# Each run of the first round gets one step further, so the first run to fail has one suspect. Later
# rounds run the whole saga. Repeats come before crashes, as they show the same faults more plainly.
_ROUNDS = (
    (Fault.REFUSED, Fault.LOST, Fault.DOUBT),
    (Fault.TWICE, Fault.UNDO_TWICE),
    (Fault.CRASH,),
)
# A saga may be open to these and still be sound for its purpose. They come last, as the drill
# clears up after them with compensations that the other rounds have proved.
EXPOSURES = (Fault.EXISTING, Fault.LATE)


class Scenario(NamedTuple):
    """With no step, the saga runs with no fault and is then undone."""

    step: str = ""
    fault: Fault | None = None

    def __str__(self) -> str:
        return f"{self.step}:{self.fault}" if self.fault else "none"


def scenarios_of(outline: Outline, undos: Undos, past_pivot: bool) -> list[Scenario]:
    leaves = []
    for leaf in outline.leaves:
        if past_pivot or not leaf.plan.pivot:
            leaves.append(leaf)
        elif _is_certain(leaf):
            break

    def of_rounds(*rounds: tuple[Fault, ...]) -> list[Scenario]:
        return [
            Scenario(leaf.path, fault)
            for faults in rounds
            for leaf in leaves
            for fault in faults
            if _applies(fault, leaf.plan, undos)
        ]

    return [*of_rounds(*_ROUNDS), Scenario(), *of_rounds(EXPOSURES)]


def left_out(outline: Outline, scenarios: list[Scenario]) -> dict[str, list[str]]:
    """The steps that get no scenario, by the reason."""
    drilled = {scenario.step for scenario in scenarios}
    unreached = [leaf for leaf in outline.leaves if leaf.plan.action and leaf.path not in drilled]
    reasons = {
        "skipped with these inputs": [node for node, _ in outline.root.walk() if node.is_skipped],
        "needs --past-pivot": unreached,
    }
    return {why: [node.path for node in nodes] for why, nodes in reasons.items() if nodes}


def _applies(fault: Fault, step: Step, undos: Undos) -> bool:
    if fault in EXPOSURES:
        return _can_expose(fault, step, undos)
    if fault is Fault.UNDO_TWICE:
        if step.closes is Closing.FINALLY:
            return False  # It has run before the drill undoes the saga, and runs only once.
        return any(undo.idempotent for undo in step.compensations)
    return step.action is not None and (step.action.idempotent or fault is not Fault.TWICE)


def _can_expose(fault: Fault, step: Step, undos: Undos) -> bool:
    # The drill sends its own calls once, and cannot wait for work that goes on after them.
    if step.action is None or any(a.poll for a in (step.action, *step.compensations)):
        return False
    if fault is Fault.EXISTING:
        if step.snapshot:
            return bool(step.compensations)  # The drill reads the original, and so can put it back.
        # An undo that restores could lose the original, if its step were done twice.
        return undos.can_remove_what_was_there(step)
    if is_download(written(step)):
        return False  # Nothing is saved once its attempt has ended.
    # A command is stopped before it is undone, and an undo with no result is never sent.
    return step.action.kind == "http" and bool(step.compensations) and not needs_result(step)


def needs_result(step: Step) -> bool:
    """Whether the step cannot be undone once its reply is lost."""
    has_stand_in = step.probe is not None and step.snapshot is None
    return not has_stand_in and any(undo.needs_own_result for undo in step.compensations)


def _is_certain(node: OutlineStep) -> bool:
    """Whether every run that gets so far comes to this pivot, so a drill stops there."""
    return not any(
        each.is_conditional or each.plan.kind is Kind.PARALLEL or each.is_any_item
        for each in node.outwards()
    )
