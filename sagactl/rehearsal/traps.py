"""What in a saga is likely to spoil a rollback."""

from typing import NamedTuple

from sagactl.rehearsal.outline import Outline
from sagactl.rehearsal.what_if import WhatIf, leaves_a_mark


class Trap(NamedTuple):
    kind: str
    steps: list[str]
    problem: str
    advice: str


def find_traps(outline: Outline, what_ifs: list[WhatIf]) -> list[Trap]:
    actions = [(leaf, leaf.plan.action) for leaf in outline.leaves if leaf.plan.action]
    last_to_unwind = max(
        (case.step.first for case in what_ifs if case.status in ("compensated", "stuck")),
        default=-1,
    )
    traps = [
        Trap(
            "needs_result",
            [
                leaf.path
                for leaf, _ in actions
                if not leaf.plan.probe and any(u.needs_own_result for u in leaf.plan.compensations)
            ],
            "the compensation needs a result that may never arrive",
            "undo by ${{ step.key }}, or add a probe",
        ),
        Trap(
            "no_compensation",
            [
                leaf.path
                for leaf, _ in actions
                if leaves_a_mark(leaf.plan)
                and not (leaf.plan.compensations or leaf.plan.pivot)
                and leaf.first < last_to_unwind
            ],
            "has no compensation, and a later step can fail",
            "add one, move the step last, or say `compensate: none`",
        ),
        Trap(
            "no_probe",
            [leaf.path for leaf, action in actions if not (action.idempotent or leaf.plan.probe)],
            "is not idempotent and has no probe, so after a crash only a person can tell if it ran",
            "add a probe, or say `idempotent: true` if it is",
        ),
        Trap(
            "fails",
            [f"{node.path} ({node.fault})" for node, _ in outline.root.walk() if node.fault],
            "would fail with these inputs",
            "mend the expression",
        ),
    ]
    return [trap for trap in traps if trap.steps]
