"""Shows a plan: the steps as they would be sent, what each failure would lead to, the traps."""

import os
from itertools import groupby
from typing import Any

from sagactl.core.plan import Action
from sagactl.rehearsal.outline import MOST_ITEMS_LAID_OUT, Node, Outline
from sagactl.rehearsal.preview import as_lines, preview, remarks
from sagactl.rehearsal.traps import find_traps
from sagactl.rehearsal.what_if import Names, WhatIf, WhatIfs
from sagactl.reports.lines import Line, Span, columns
from sagactl.reports.words import counted, some_of, status_span
from sagactl.spec.definition import Definition

# Past so many steps, the middle of the list is left out and like failures share a row.
_MOST_IN_FULL = 60
_MOST_NAMED = 5
_MOST_IN_JSON = 200


class PlanView:
    def __init__(self, definition: Definition, inputs: dict[str, Any]) -> None:
        self._definition = definition
        self.outline = Outline(definition.plan, inputs, MOST_ITEMS_LAID_OUT)
        self._what_ifs = WhatIfs(self.outline).all()
        self._traps = find_traps(self.outline, self._what_ifs)

    def as_json(self) -> dict[str, Any]:
        tops = {"steps": self.outline.root, **self.outline.epilogues}
        return {
            "saga": self._definition.name,
            **{name: [_step_json(node) for node, _ in top.walk()] for name, top in tops.items()},
            "what_if": [
                {"step": case.step.path, "fault": case.fault, "status": case.status}
                | {"undone": case.undone.first(_MOST_IN_JSON), "undone_count": case.undone.total}
                | {
                    "in_place": case.in_place.first(_MOST_IN_JSON),
                    "in_place_count": case.in_place.total,
                }
                for case in self._what_ifs
            ],
            "traps": [trap._asdict() for trap in self._traps],
        }

    def lines(self, in_full: bool) -> list[Line]:
        most_named = len(self.outline.leaves) * 2 if in_full else _MOST_NAMED
        in_full = in_full or len(self.outline.leaves) <= _MOST_IN_FULL
        size = counted(len(self.outline.leaves), "step")
        lines: list[Line] = [[(self._definition.name, "bold"), f": {size}. Nothing was run."]]
        for name, top in {"steps": self.outline.root, **self.outline.epilogues}.items():
            lines += [[], [(name, "dim")], *self._steps(top, in_full)]
        lines += [[], *self._table(in_full, most_named), []]
        for trap in self._traps:
            lines.append([("trap: ", "yellow"), f"{some_of(trap.steps, 8)}: {trap.problem}"])
            lines.append([(f"      {trap.advice}", "dim")])
        return lines if self._traps else [*lines, [("No traps found.", "green")]]

    def _steps(self, top: Node, in_full: bool) -> list[Line]:
        nodes = list(top.walk())
        if in_full or len(nodes) <= 20:
            return [line for pair in nodes for line in self._step(*pair)]
        gap: Line = [(f"  … {len(nodes) - 15:,} more; --all shows them", "dim")]
        head, tail = (
            [line for pair in part for line in self._step(*pair)]
            for part in (nodes[:10], nodes[-5:])
        )
        return [*head, gap, *tail]

    def _step(self, node: Node, depth: int) -> list[Line]:
        indent, folder = "  " * (depth + 1), os.path.dirname(self._definition.file)
        lines: list[Line] = [
            [indent, (node.path, "bold"), ("  " + "; ".join(remarks(node))).rstrip()]
        ]
        for label, action in () if node.is_skipped else _actions(node):
            style = "magenta" if label == "undo" else "cyan"
            for number, text in enumerate(as_lines(preview(action, node), folder)):
                lines.append([f"{indent}  ", (f"{'' if number else label:6}", style), text])
        return lines

    def _table(self, in_full: bool, most_named: int) -> list[Line]:
        rows: list[list[Span]] = [
            [(w, "dim") for w in ("IF", "IS", "THE RUN ENDS", "UNDONE, IN ORDER", "STAYS IN PLACE")]
        ]
        cases = (
            self._what_ifs
            if in_full
            else sorted(self._what_ifs, key=lambda c: c.fault, reverse=True)
        )
        for _, group in groupby(cases, id if in_full else lambda c: (c.fault, c.status)):
            first, *rest = group
            if len(rest) > 2:
                between = f"{counted(len(rest) - 1, 'step')} between"
                rows += [
                    _row(first, most_named),
                    [(f"… {between}", "dim"), first.fault, status_span(first.status), "", ""],
                ]
                rows.append(_row(rest[-1], most_named))
            else:
                rows += (_row(case, most_named) for case in (first, *rest))
        return columns(rows)


def _row(case: WhatIf, most: int) -> list[Span]:
    fault = case.fault if case.step.plan.action else "rejected"
    return [
        case.step.path,
        fault,
        status_span(case.status),
        _few(case.undone, most),
        _few(case.in_place, most),
    ]


def _few(names: Names, most: int) -> str:
    if names.total <= most:
        return ", ".join(names.first(most)) or "-"
    return f"{', '.join(names.first(2))} … {names.last()} ({names.total:,})"


def _actions(node: Node) -> list[tuple[str, Action]]:
    plan = node.plan
    labelled = [
        ("do", plan.action),
        ("probe", plan.probe),
        *(("undo", u) for u in plan.compensations),
    ]
    return [(label, action) for label, action in labelled if action is not None]


def _step_json(node: Node) -> dict[str, Any]:
    plan = node.plan
    fields = {
        "id": node.path,
        "kind": plan.kind,
        "skipped": node.is_skipped,
        "remarks": remarks(node),
    }
    if plan.action is None or node.is_skipped:
        return fields
    return fields | {
        "action": preview(plan.action, node),
        "probe": plan.probe and preview(plan.probe, node),
        "compensate": [preview(undo, node) for undo in plan.compensations],
    }
