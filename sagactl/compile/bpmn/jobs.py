"""The tasks of a process: what each one gives its worker, and what it keeps of the answer."""

from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

from sagactl.compile.bpmn import feel, xml
from sagactl.compile.bpmn.layout import Figure, Shape, with_boundary
from sagactl.compile.graph import Node
from sagactl.core.plan import Action, Kind, Policy

FAILED = "SAGA_FAILED"
# The retries of a job that only works out a value, and so is safe to repeat.
VALUE_RETRIES = 3


class Place(NamedTuple):
    """A node of the graph, with the process and the blocks that it is in."""

    process: str
    # Outermost first. The last is the node itself.
    nodes: tuple[Node, ...] = ()
    # In `finally`: how the run ends.
    ending: str = ""

    @property
    def node(self) -> Node:
        return self.nodes[-1]

    @property
    def path(self) -> str:
        return self.node.path if self.nodes else ""

    def of(self, node: Node) -> "Place":
        return self._replace(nodes=(*self.nodes, node))

    def stem(self, verb: str) -> str:
        return f"{verb}_{self.path.replace('[]', '').replace('.', '_')}".rstrip("_")

    def shape(self, tag: str, verb: str, name: str) -> Shape:
        """The shape of the step itself, which has its description. Helper jobs have none."""
        description = str(self.node.step.spec.get("description", ""))
        return Shape(tag, self.stem(verb), name, description)

    def job_type(self, suffix: str) -> str:
        return f"{self.process}:{self.path.replace('[]', '')}" + (suffix and f":{suffix}")

    def step_variable(self, key_suffix: str = "") -> dict[str, str]:
        around = self.nodes[:-1]
        sagas = [node.path for node in around if node.step.kind is Kind.SAGA]
        fields = {
            "path": feel.path(self.path),
            "key": feel.key(self.path),
            "call_key": feel.key(self.path, key_suffix),
            "inputs": feel.value(sagas[-1], "with") if sagas else "inputs",
            "loops": feel.listed(_item(node) for node in around if node.step.kind is Kind.LOOP),
        }
        if self.ending:
            fields["ending"] = f'"{self.ending}"'
        return {"step": feel.context(**fields)}


def items_of(loop: Node) -> str:
    return feel.constant_list(foreach_of(loop)) or feel.value(loop.path, "foreach")


def foreach_of(loop: Node) -> object:
    return loop.step.children[0].spec["foreach"]


def _item(loop: Node) -> str:
    index = feel.index_name(loop.path)
    return feel.context(index=index, item=f"{items_of(loop)}[{index} + 1]")


def failure(
    place: Place, error: str, effect: str = '"none"', policy: Policy | None = None, when: str = ""
) -> dict[str, str]:
    """Appends a failure to `failures`. It stops each block outwards, up to one that goes on."""
    policy = policy or (place.node.policy if place.nodes else Policy.PAUSE)
    stopped = takewhile(
        lambda node: not (policy is node.step.on_failure is Policy.CONTINUE), reversed(place.nodes)
    )
    then = f'"{policy}"'
    if policy is Policy.COMPENSATE and effect != '"none"':
        then = f'if effect = "disputed" then "pause" else {then}'
    stops = feel.listed(feel.path(node.path) for node in stopped)
    entry = feel.context(
        step=feel.path(place.path), error=error, effect=effect, policy=then, stops=stops
    )
    return feel.append("failures", entry, when)


def failed_with_no_effect(
    place: Place, error: str = "failure.error", policy: Policy | None = None
) -> dict[str, str]:
    return failure(place, error, policy=policy) | feel.record(place.path, state='"failed"')


def stuck(place: Place, needs_result: bool, is_unsent: str) -> dict[str, str]:
    """Appends a failed undo to `stuck`. One that lacks its step's result holds up no other undo.

    No retry could supply a result that never came.
    """
    held = takewhile(lambda node: not node.step.continue_when_stuck, reversed(place.nodes))
    stops = feel.listed(feel.path(node.path) for node in held)
    if needs_result:
        stops = f"if {is_unsent} and not({feel.has_result(place.path)}) then [] else {stops}"
    entry = feel.context(step=feel.path(place.path), error="failure.error", stops=stops)
    return feel.append("stuck", entry)


def caught(task: Shape, outputs: Mapping[str, str]) -> Figure:
    event = Shape("boundaryEvent", f"{task.stem}_failed", outputs=outputs, detail=xml.error(FAILED))
    return with_boundary(task, event)


def value_job(place: Place, name: str, source: str, outputs: Mapping[str, str]) -> Shape:
    title = f"{place.node.step.id}: {name}" if place.nodes else name
    return Shape(
        "serviceTask",
        place.stem(name.replace("-", "_")),
        title,
        extensions=xml.job(place.job_type(name), VALUE_RETRIES, {"expression": source}),
        inputs=place.step_variable(),
        outputs=outputs,
    )


def action_job(place: Place, action: Action, suffix: str, outputs: Mapping[str, str]) -> Shape:
    step = place.node.step
    name = f"{suffix} {step.id}" if suffix else step.id + (" (pivot)" if step.pivot else "")
    task = place.shape("serviceTask", "undo" if suffix else "do", name)
    task.extensions = xml.job(place.job_type(suffix), action.retry.attempts, _headers(action))
    task.inputs, task.outputs = place.step_variable(suffix and f"-{suffix}"), outputs
    return task


def _headers(action: Action) -> dict[str, str]:
    """A job's settings. The request or script is left out, as it may have a password in it."""
    retry = action.retry
    headers: dict[str, object] = {
        "idempotent": str(action.idempotent).lower(),
        "timeout": action.timeout_s,
        "backoff": retry.backoff_s,
        "factor": retry.factor,
        "max_backoff": retry.max_backoff_s,
    }
    if action.sensitive:
        headers["sensitive"] = "true"
    if action.expect:
        headers["expect"] = action.expect.source
    if poll := action.poll:
        headers |= {"until": poll.until.source, "every": poll.every_s}
        headers["poll_timeout"] = poll.timeout_s
    return {name: str(value) for name, value in headers.items()}
