"""Shows a plan: the steps as they would be sent, what each failure would lead to, the traps."""

import os

from sagactl.core.plan import IfExists, Placeholder, Step
from sagactl.core.values.json_types import Fields
from sagactl.errors import some_of
from sagactl.rehearsal.outline import MOST_ITEMS_LAID_OUT, Outline, OutlineStep
from sagactl.rehearsal.preview import as_lines, labelled_actions, preview, reads_snapshot, remarks
from sagactl.rehearsal.step_lists import StepList
from sagactl.rehearsal.traps import find_notes, find_traps
from sagactl.rehearsal.undos import Undos
from sagactl.rehearsal.what_if import IN_DOUBT, WhatIf, WhatIfs
from sagactl.reports.lines import Line, Row, Span, columns, unstyled
from sagactl.reports.words import counted, status_span
from sagactl.secrets.environment.reading import available_secrets
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.definition import Definition
from sagactl.spec.undoing import written

# Past so many steps, the middle of the list is left out and similar failures share a row.
_MOST_IN_FULL = 60
_FIRST_SHOWN, _LAST_SHOWN = 10, 5
_WIDEST_LIST = 40
_MOST_IN_JSON = 100
_MOST_IN_TRAP = 8
_HEADINGS = ("IF", "IS", "THE RUN ENDS", "UNDONE, IN ORDER", "STAYS IN PLACE")
_ABOUT_PROBES = 'For a step with a probe, "in doubt" assumes that the probe cannot tell either.'
_ABOUT_FILES = 'For a file, "in doubt" assumes that it has been changed.'
_ABOUT_SNAPSHOTS = 'For a step with a snapshot, "in doubt" assumes that it has acted.'


class PlanView:
    def __init__(self, definition: Definition, inputs: Fields) -> None:
        self._definition = definition
        self._missing = [name for name in definition.inputs.declared if name not in inputs]
        inputs = inputs | {name: Placeholder(f"‹inputs.{name}›") for name in self._missing}
        self._outline = Outline(definition.plan, inputs, MOST_ITEMS_LAID_OUT)
        self._sections = {"steps": self._outline.root, **self._outline.epilogues}
        has_snapshots = any(
            reads_snapshot(n.plan) for t in self._sections.values() for n, _ in t.walk()
        )
        self._label_width = len("snapshot  " if has_snapshots else "probe ")
        # No secret is needed, but one that is set may have found its way into an input.
        self._mask = Vault(available_secrets(definition.secrets)).mask
        self._what_ifs, undos = WhatIfs(self._outline).cases, Undos(definition)
        self._traps = find_traps(self._outline, undos)
        notes = find_notes(self._outline, undos)
        self._notes = [note._replace(problem=self._mask(note.problem)) for note in notes]

    def as_json(self, in_full: bool) -> Fields:
        def listed(key: str, names: StepList) -> Fields:
            most = names.total if in_full else _MOST_IN_JSON
            return {key: names.first(most), f"{key}_count": names.total}

        return {
            "saga": self._definition.name,
            "missing_inputs": self._missing,
            **{
                name: [self._mask(_step_json(node)) for node, _ in top.walk()]
                for name, top in self._sections.items()
            },
            "what_if": [
                {"step": case.step.path, "fault": case.fault, "status": case.status}
                | listed("undone", case.undone)
                | listed("in_place", case.in_place)
                for case in self._what_ifs
            ],
            "traps": [trap._asdict() for trap in self._traps],
            "notes": [note._asdict() for note in self._notes],
        }

    def lines(self, in_full: bool) -> list[Line]:
        size = counted(len(self._outline.leaves), "step")
        lines: list[Line] = [[(self._definition.name, "bold"), f": {size}. Nothing was run."]]
        if self._missing:
            lines.append([f"A run also needs these inputs: {', '.join(self._missing)}"])
        for name, top in self._sections.items():
            lines += [[], [(f"{name}:", "dim")], *self._steps(top, in_full)]
        if expect := self._definition.plan.expect:
            text = f" a completed run exits with 7 unless {self._mask(expect.source)}"
            lines += [[], [("expect:", "dim"), text]]
        if self._what_ifs:
            table = self._table(in_full)
            lines += [[], *table]
            if any("…" in unstyled(row) for row in table):
                lines.append([("--all writes these lists out in full.", "dim")])
            doubted = (case.step.plan for case in self._what_ifs if case.fault == IN_DOUBT)
            about = {_about_doubt(step) for step in doubted if step.probe}
            lines += [[(text, "dim")] for text in sorted(about)]
        lines.append([])
        for trap in (*self._traps, *self._notes):
            label = ("trap: ", "yellow") if trap in self._traps else ("note: ", "cyan")
            steps = some_of(trap.steps, len(trap.steps) if in_full else _MOST_IN_TRAP)
            lines.append([label, (steps, "bold"), f": {trap.problem}"])
            lines.append([(f"      {trap.advice}", "dim")])
        return lines if self._traps else [*lines, [("No traps found.", "green")]]

    def _steps(self, top: OutlineStep, in_full: bool) -> list[Line]:
        def shown(nodes: list[tuple[OutlineStep, int]]) -> list[Line]:
            return [line for node, depth in nodes for line in self._step(node, depth)]

        nodes = list(top.walk())
        if in_full or sum(not node.children for node, _ in nodes) <= _MOST_IN_FULL:
            return shown(nodes)
        left_out = len(nodes) - _FIRST_SHOWN - _LAST_SHOWN
        gap: Line = [(f"  … {left_out:,} more; --all shows them", "dim")]
        return [*shown(nodes[:_FIRST_SHOWN]), gap, *shown(nodes[-_LAST_SHOWN:])]

    def _step(self, node: OutlineStep, depth: int) -> list[Line]:
        indent, folder = "  " * (depth + 1), os.path.dirname(self._definition.file)
        about = "; ".join(self._mask(remarks(node)))
        lines: list[Line] = [[indent, (node.path, "bold"), about and f"  ({about})"]]
        for label, action in labelled_actions(node):
            style = "magenta" if label == "undo" else "cyan"
            for number, text in enumerate(as_lines(self._mask(preview(action, node)), folder)):
                heading = ("" if number else label).ljust(self._label_width)
                lines.append([f"{indent}  ", (heading, style), text])
        return lines

    def _table(self, in_full: bool) -> list[Line]:
        rows: list[Row] = [[(heading, "dim") for heading in _HEADINGS]]
        if in_full or len(self._outline.leaves) <= _MOST_IN_FULL:
            return columns(rows + [_row(case, in_full) for case in self._what_ifs])
        alike: dict[tuple[str, str], list[WhatIf]] = {}
        for case in self._what_ifs:
            alike.setdefault((case.fault, case.status), []).append(case)
        for (fault, status), cases in alike.items():
            if len(cases) > 5:
                between: list[Span] = [(f"… {len(cases) - 3:,} more", "dim"), fault]
                rows += [_row(cases[0]), _row(cases[1]), [*between, status_span(status), "", ""]]
                cases = cases[-1:]
            rows += map(_row, cases)
        return columns(rows)


def _about_doubt(step: Step) -> str:
    if step.snapshot is None:
        return _ABOUT_PROBES
    return _ABOUT_SNAPSHOTS if reads_snapshot(step) else _ABOUT_FILES


def _row(case: WhatIf, in_full: bool = False) -> list[Span]:
    lists = (_few(names, in_full) for names in (case.undone, case.in_place))
    return [case.step.path, case.fault, status_span(case.status), *lists]


def _few(names: StepList, in_full: bool) -> str:
    if in_full or names.total <= 2:
        return ", ".join(names.first(names.total)) or "-"
    first = names.first(_WIDEST_LIST)
    if len(whole := ", ".join(first)) <= _WIDEST_LIST:
        return whole
    end = f" … {names.last()} ({names.total:,})"
    while len(first) > 1 and len(", ".join(first) + end) > _WIDEST_LIST:
        first.pop()
    return ", ".join(first) + end


def _step_json(node: OutlineStep) -> Fields:
    plan = node.plan
    fields: Fields = {
        "id": node.path,
        "kind": plan.kind,
        "skipped": node.is_skipped,
        "remarks": remarks(node),
    }
    if plan.action is None or node.is_skipped:
        return fields
    return fields | {
        "action": preview(plan.action, node),
        "if_exists": written(plan).get("if_exists"),
        "look": preview(plan.look, node) if plan.look and plan.if_exists is IfExists.ASK else None,
        "snapshot": preview(plan.look, node) if plan.look and reads_snapshot(plan) else None,
        "probe": preview(plan.probe, node) if plan.probe and not plan.snapshot else None,
        "compensate": [preview(undo, node) for undo in plan.compensations if not plan.closes],
    }
