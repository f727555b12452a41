"""What in a saga is likely to spoil a rollback."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sagactl.core.plan import Step
from sagactl.engine.tally import pattern_of
from sagactl.rehearsal.outline import Outline, OutlineStep
from sagactl.rehearsal.preview import labelled_actions, preview
from sagactl.rehearsal.scenarios import needs_result
from sagactl.rehearsal.undos import Undos
from sagactl.rehearsal.what_if import WhatIfs, can_stop_halfway, leaves_a_mark
from sagactl.spec.kinds.table import KINDS


class Trap(NamedTuple):
    kind: str
    steps: list[str]
    problem: str
    advice: str


def find_traps(outline: Outline, what_ifs: WhatIfs, undos: Undos) -> list[Trap]:
    def steps(is_trap: Callable[[OutlineStep], bool]) -> list[str]:
        return list(dict.fromkeys(pattern_of(n.path) for n in outline.leaves if is_trap(n)))

    traps = [
        Trap(
            "needs_result",
            steps(lambda leaf: needs_result(leaf.plan)),
            "the compensation needs a result that may never arrive",
            "undo by ${{ step.key }}, or add a probe",
        ),
        Trap(
            "no_compensation",
            steps(lambda leaf: _lacks_undo(leaf.plan) and what_ifs.is_unwound_past(leaf)),
            "no compensation, and a later step can fail",
            "add one, move the step last, or say `compensate: none`",
        ),
        Trap(
            "no_probe",
            steps(lambda leaf: _needs_probe(leaf.plan)),
            "not idempotent and no probe, so after a crash only a person can tell if it ran",
            "add a probe, or say `idempotent: true` if doing it twice has the effect of once",
        ),
        Trap(
            "undo_by_name",
            steps(lambda leaf: undos.removes_by_name_unasked(leaf.plan)),
            "the undo removes by name, so it can remove what was there before the run",
            "add `if_exists: keep` or `fail` (a command also needs a probe), "
            "or give the undo a `when`",
        ),
        Trap(
            "undeclared_script",
            steps(lambda leaf: can_stop_halfway(leaf.plan)),
            "a script of several commands, so the run pauses if it stops halfway",
            "say `atomic: false` if its undo is safe after any part of it, "
            "or `atomic: true` if a failure leaves nothing",
        ),
        Trap(
            "undo_uses_login",
            steps(lambda leaf: undos.uses_login(leaf.plan)),
            "the undo uses a credential from an earlier step, which may have expired by then",
            "make it a secret that comes from an action, as in `secrets: {TOKEN: {http: …}}`",
        ),
    ]
    failing: dict[str, list[str]] = {}
    for node, _ in outline.root.walk():
        for fault in dict.fromkeys(_faults_of(node)):
            failing.setdefault(fault, []).append(node.path)
    traps += [
        Trap("bad_expression", paths, fault, "mend the expression, or give other inputs")
        for fault, paths in failing.items()
    ]
    return [trap for trap in traps if trap.steps]


def _lacks_undo(step: Step) -> bool:
    return leaves_a_mark(step) and not (step.compensations or step.pivot)


def _needs_probe(step: Step) -> bool:
    if step.action is None or step.action.idempotent or step.probe is not None:
        return False
    return not KINDS[step.action.kind].is_remote  # Its host keeps the result.


def _faults_of(node: OutlineStep) -> Iterator[str]:
    errors = (preview(action, node).get("error") for _, action in labelled_actions(node))
    return (str(fault) for fault in (node.fault, *errors) if fault)
