"""What a Camunda process cannot express."""

from collections.abc import Iterator

from sagactl.compile.graph import Flow, Graph
from sagactl.compile.refusals import beyond_the_graph, refuse
from sagactl.core.plan import IfExists
from sagactl.errors import UsageError
from sagactl.spec.definition import Definition
from sagactl.spec.language.templates import bare_expression, reads
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import Saga, StepSpec
from sagactl.spec.walking import all_steps

TARGET = "a Camunda process"
_SPLIT = "Camunda deploys up to 2 MB, so use a loop for like steps, or split the saga"
# Zeebe's usual message takes 4 MB, and reports suggest that a file of only half that deploys.
MAX_BYTES = 2 * 10**6
# No more nodes than this can fit in that size, so a larger graph is refused before it is laid out.
MAX_NODES = 1000


def refuse_if_large(xml: str) -> None:
    if (size := len(xml.encode())) > MAX_BYTES:
        raise UsageError(f"its process takes {size:,} bytes; {_SPLIT}")


def refuse_for_camunda(definition: Definition, graph: Graph) -> None:
    if sum(1 for _ in graph.walk()) > MAX_NODES:
        raise UsageError(f"it has over {MAX_NODES:,} steps and undos; {_SPLIT}")
    beside_others = {id(spec) for flow in (graph.forward, graph.cleanup) for spec in _beside(flow)}
    asking_first = {
        id(node.step.spec) for node in graph.walk() if node.step.if_exists is IfExists.ASK
    }

    def check(document: Saga) -> Iterator[Finding]:
        yield from beyond_the_graph(document, TARGET)
        for key in ("deadline", "key", "escalate"):
            if key in document:
                yield Finding((key,), f"{TARGET} has no `{key}`", at_key=True)
        if "finally" in document and document is not definition.root:
            yield Finding(("finally",), f"{TARGET} has no `finally` in a child saga", at_key=True)
        if reads(document.get("outputs"), "secrets"):
            yield _kept_secret(("outputs",))
        for path, step in all_steps(document):
            yield from _in_step(step, path, id(step) in beside_others)
            if id(step) in asking_first:
                why = f"{TARGET} cannot look whether this PUT's undo would delete what was there"
                yield Finding((*path, "http"), f"{why}; say `if_exists: replace`", at_key=True)

    refuse(definition, check)


def _beside(flow: Flow) -> Iterator[object]:
    """The specs of the steps that can run at the same time as others."""
    for node in flow.nodes:
        for inner in node.flows:
            yield from (n.step.spec for n in inner.walk()) if node.is_concurrent else _beside(inner)


def _in_step(step: StepSpec, path: Path, is_beside_others: bool) -> Iterator[Finding]:
    for key in ("probe", "if_exists"):
        if step.get(key) not in (None, "replace"):
            yield Finding((*path, key), f"{TARGET} has no `{key}`", at_key=True)
    for key in ("sleep", "approval"):
        if key in step and is_beside_others:
            why = f"{TARGET} cannot cut this wait short when a step beside it fails"
            yield Finding((*path, key), f"{why}; move it out of the concurrent block", at_key=True)
    if "inputs" in step.get("approval", {}):
        why = f"{TARGET} cannot check the `inputs` of an approval"
        yield Finding((*path, "approval", "inputs"), why, at_key=True)
    for key in ("with", "foreach", "sleep", "approval"):
        given = step.get(key)
        is_bare = key == "foreach" and isinstance(given, str)
        if bare_expression(str(given)).reads("secrets") if is_bare else reads(given, "secrets"):
            yield _kept_secret((*path, key))


def _kept_secret(path: Path) -> Finding:
    why = f"`{path[-1]}` reads a secret, which Camunda would keep in a variable"
    return Finding(path, f"{why}; read it in the step that needs it", at_key=True)
