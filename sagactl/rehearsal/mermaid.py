"""The forward and compensation graph, as a Mermaid flowchart."""

from collections.abc import Callable

from sagactl.core.plan import Kind
from sagactl.rehearsal.outline import Outline, OutlineStep


def flowchart(outline: Outline) -> list[str]:
    """Labels are paths, which are made of names and brackets alone."""
    lines = ["flowchart TD", '  begin(["start"])', '  completed(["completed"])']
    undoable = [leaf for leaf in outline.leaves if leaf.plan.compensations]
    for leaf in outline.leaves:
        shape = (
            '{{"%s (pivot)"}}' if leaf.plan.pivot else '["%s"]' if leaf.plan.action else '[/"%s"/]'
        )
        lines.append(f"  do{leaf.first}{shape % leaf.path}")
    lines += [f'  undo{leaf.first}("undo {leaf.path}"):::undo' for leaf in undoable]

    edges: list[tuple[str, str]] = []
    ends = _link(outline.root, ["begin"], lambda leaf: f"do{leaf.first}", edges)
    lines += [f"  {a} --> {b}" for a, b in (*edges, *((end, "completed") for end in ends))]
    if undoable:
        edges = []
        name = {leaf: f"undo{leaf.first}" for leaf in undoable}
        _link(outline.root, ["compensated"], name.get, edges)
        lines.append('  compensated(["compensated"]):::undo')
        lines += [f"  {b} -.-> {a}" for a, b in edges]
        lines += [f"  do{leaf.first} -.- undo{leaf.first}" for leaf in undoable]
        lines.append("  classDef undo stroke-dasharray: 4 3")
    return lines


def _link(
    node: OutlineStep,
    before: list[str],
    name: Callable[[OutlineStep], str | None],
    edges: list[tuple[str, str]],
) -> list[str]:
    """Joins the node to those before it, and returns what the next one follows."""
    if node.first == node.end:
        return before
    if not node.children:
        own = name(node)
        edges += [(earlier, own) for earlier in before] if own else []
        return [own] if own else before
    if node.plan.concurrency > 1 or node.plan.kind is Kind.PARALLEL:
        ends = [end for child in node.children for end in _link(child, before, name, edges)]
        return [end for end in dict.fromkeys(ends) if end not in before] or before
    for child in node.children:
        before = _link(child, before, name, edges)
    return before
