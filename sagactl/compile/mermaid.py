"""A saga's graph as a Mermaid flowchart."""

from collections.abc import Iterator, Mapping

from sagactl.compile.graph import Exit, Flow, Graph, Node
from sagactl.core.plan import Closing, Kind, Policy

_FAILURES = {Exit.COMPENSATE: "fails", Exit.PAUSE: "pauses", Exit.CONTINUE: "fails"}
_ENDS = ("completed", "compensated", "paused", "stuck")


def flowchart(graph: Graph) -> list[str]:
    """The lines of the chart. Labels need no escaping, as paths hold only names and brackets."""
    ids = {node: f"n{number}" for number, node in enumerate(graph.walk())}
    ends = {Exit.COMPENSATE: "compensated", Exit.PAUSE: "paused", Exit.STUCK: "stuck"}
    edges = [
        f"begin --> {ids[graph.forward.nodes[0]] if graph.forward.nodes else 'completed'}",
        *_edges(graph.forward, ids, ends | {Exit.DONE: "completed"}),
        *_edges(graph.undo, ids, ends | {Exit.DONE: "compensated"}),
    ]
    reached = {edge.split()[-1] for edge in edges}
    lines = ['begin(["start"])', *(f'{end}(["{end}"])' for end in _ENDS if end in reached)]
    lines += [*_nodes(graph.forward, ids), *_nodes(graph.undo, ids), *edges]
    for name, flow, after in (
        ("finally", graph.cleanup, _ENDS[:2]),
        ("escalate", graph.escalation, _ENDS[2:]),
    ):
        if flow.nodes:
            lines += _group(name, name, [flow], ids)
            lines += [f"{end} --> {name}" for end in after if end in reached]
    lines.append("classDef undo stroke-dasharray: 4 3")
    return ["flowchart TD", *(f"  {line}" for line in lines)]


def _nodes(flow: Flow, ids: Mapping[Node, str]) -> Iterator[str]:
    for node in flow.nodes:
        step, label = node.step, _label(node)
        if node.flows:
            yield from _group(ids[node], label, list(node.flows), ids)
        elif node.is_undo:
            yield f'{ids[node]}("{label}"):::undo'
        else:
            shape = '{{"%s"}}' if step.pivot else '["%s"]' if step.action else '[/"%s"/]'
            yield ids[node] + shape % label


def _label(node: Node) -> str:
    step = node.step
    # `--skip` and its like leave a step out by giving it `when: false`.
    is_skipped = step.when is not None and step.when.source == "false"
    notes = {
        "parallel": step.kind is Kind.PARALLEL,
        "each item": step.kind is Kind.LOOP,
        "skipped": is_skipped,
        "when": step.when is not None and not (node.is_undo or is_skipped),
        "pivot": step.pivot and not node.is_undo,
        "undone alone": step.on_failure is Policy.UNDO and not node.is_undo,
        "again": step.closes is Closing.ON_CHANGE and node.is_undo,
        "finally": step.closes is Closing.FINALLY,
        "unless it has run": step.closes is Closing.FINALLY and node.is_undo,
    }
    said = ", ".join(note for note, holds in notes.items() if holds)
    name = node.name.removesuffix("+") if step.is_wrapper else node.name
    return name.replace("[]", "[*]") + (said and f" ({said})")


def _group(name: str, label: str, flows: list[Flow], ids: Mapping[Node, str]) -> Iterator[str]:
    yield f'subgraph {name} ["{label}"]'
    for flow in flows:
        yield from (f"  {line}" for line in (*_nodes(flow, ids), *_edges(flow, ids, {})))
    yield "end"


def _edges(flow: Flow, ids: Mapping[Node, str], ends: Mapping[Exit, str]) -> Iterator[str]:
    """Draws a flow's edges. One that leaves a block has no entry in `ends`: the block draws it."""
    for node in flow.nodes:
        targets = {
            exit: ids[to] if isinstance(to, Node) else ends.get(to)
            for exit, to in node.edges.items()
        }
        if done := targets.pop(Exit.DONE):
            yield f"{ids[node]} {'-.->' if node.is_undo else '-->'} {done}"
        drawn = {done, None}
        for exit, target in targets.items():
            if target not in drawn:
                drawn.add(target)
                yield f"{ids[node]} -. {_FAILURES.get(exit, 'gives up')} .-> {target}"
