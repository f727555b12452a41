"""A saga's graph as a Camunda 8 process.

Every failure is recorded in a variable, and leads to the head of the undo chain, where each undo
runs only if it is owed. An error never leaves a branch or an item, as it would abort the others.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from sagactl.compile.bpmn import feel, jobs, layout, xml
from sagactl.compile.bpmn.jobs import Place
from sagactl.compile.bpmn.layout import Branch, Figure, Shape, rejoined, row, single
from sagactl.compile.bpmn.refusals import refuse_for_camunda, refuse_if_large
from sagactl.compile.graph import LEAVES, Flow, Graph
from sagactl.compile.lowering import lower
from sagactl.core.plan import Condition, ExpressionError, Kind, Policy
from sagactl.core.values.model import to_json
from sagactl.spec.definition import Definition
from sagactl.spec.language.templates import bare_expression, expressions_in


def document(definition: Definition) -> str:
    graph = lower(definition.plan)
    refuse_for_camunda(definition, graph)
    name = re.sub(r"[^\w-]", "_", graph.name, flags=re.ASCII)
    # A name in XML cannot start with a digit or a hyphen.
    name = name if re.match("[A-Za-z_]", name) else f"_{name}"
    figure = _Printer(definition, graph, Place(name)).whole()
    text = xml.document(name, graph.name, str(definition.root.get("description", "")), figure)
    refuse_if_large(text)
    return text


def _gateway(place: Place, question: str, answer: str, condition: str) -> Shape:
    stem = place.stem("is_" + question.rstrip("?").replace(" ", "_"))
    return Shape("exclusiveGateway", stem, question, branch=Branch(answer, condition))


def _leave_if(place: Place, question: str, answer: str, condition: str) -> Figure:
    return layout.way_out(_gateway(place, question, answer, condition))


def _incident(status: str) -> Shape:
    """An end event whose error nothing catches, so the instance stays open for a person to see."""
    return Shape("endEvent", status, status, detail=xml.error(f"SAGA_{status.upper()}"))


def _or_halted(place: Place, condition: str) -> str:
    return condition if place.ending else f"{feel.IS_HALTED} or {condition}"


def _unless_stopped(block: Place) -> Figure:
    """The check before a further item or branch, which goes on past a failure that only pauses."""
    condition = _or_halted(block, feel.has_failed(block.path, but_for_pauses=True))
    return _leave_if(block, "stopped?", "yes", condition)


class _Printer:
    def __init__(self, definition: Definition, graph: Graph, top: Place) -> None:
        self._documents, self._root = definition.documents, definition.root
        self._graph, self._top = graph, top

    def whole(self) -> Figure:
        root, top = self._root, self._top
        start = Shape("startEvent", "start", "start", outputs=feel.START)
        parts = [single(start)]
        if "inputs" in root:
            names = to_json(list(root["inputs"]))
            parts.append(single(jobs.value_job(top, "inputs", names, {"inputs": "value"})))
        if "lock" in root:
            parts.append(single(self._lock_job("lock")))
        parts.append(self._forward_flow(top, self._graph.forward))
        if "outputs" in root:
            task = jobs.value_job(top, "outputs", to_json(root["outputs"]), {"outputs": "value"})
            parts.append(jobs.caught(task, jobs.failure(top, "failure.error")))
        forward = row(*parts, self._ending("completed"))
        if not forward.exits:
            return forward

        back = layout.ending_in(
            _leave_if(top, "undo?", "no", feel.MAY_NOT_UNDO), _incident("paused")
        )
        if self._graph.undo.nodes:
            chain = rejoined(_undo_flow(top, self._graph.undo))
            check = _leave_if(top, "all undone?", "no", feel.IS_ANY_OWED)
            back = row(back, chain, layout.ending_in(check, _incident("stuck")))
        return layout.there_and_back(forward, row(back, self._ending("compensated")))

    def _lock_job(self, name: str) -> Shape:
        # With no mapping, all that its worker returns would overwrite the process's variables.
        held = {"is_locked": str(name == "lock").lower()}
        return jobs.value_job(self._top, name, to_json(self._root["lock"]), held)

    def _ending(self, status: str) -> Figure:
        parts, cleanup = [], self._graph.cleanup
        if cleanup.nodes:
            steps = self._forward_flow(self._top._replace(ending=status), cleanup)
            parts.append(layout.ending_in(steps, _incident("stuck")))
        if "lock" in self._root:
            parts.append(single(self._lock_job("unlock")))
        return row(
            *parts, single(Shape("endEvent", status, status, outputs={"status": f'"{status}"'}))
        )

    def _forward_flow(self, block: Place, flow: Flow, is_rejoined: bool = False) -> Figure:
        """With `is_rejoined`, the flow is one step whose failure the caller checks for."""
        is_beside_others = not block.ending and any(node.is_concurrent for node in block.nodes)
        parts: list[Figure] = []
        for node in flow.nodes:
            place, step = block.of(node), node.step
            if parts and is_beside_others:
                parts.append(_leave_if(place, "stopped?", "yes", feel.IS_HALTED))
            figure = self._forward(place)
            goes_on = step.on_failure is Policy.CONTINUE
            parts.append(rejoined(figure) if goes_on else figure)
            may_hide_failure = step.kind in (Kind.LOOP, Kind.PARALLEL) or (
                goes_on and step.kind not in LEAVES
            )
            if may_hide_failure and not is_rejoined:
                condition = _or_halted(place, feel.has_failed(node.path))
                parts.append(_leave_if(place, "failed?", "yes", condition))
        return row(*parts)

    def _forward(self, place: Place) -> Figure:
        step = place.node.step
        figure = self._leaf(place) if step.kind in LEAVES else self._block(place)
        if step.when is None:
            return figure
        return _only_if(place, "when", step.when, figure, jobs.failed_with_no_effect(place))

    def _block(self, place: Place) -> Figure:
        node, step = place.node, place.node.step
        if step.kind is Kind.PARALLEL:
            return _lanes(
                place,
                [self._forward_flow(place, flow, len(flow.nodes) == 1) for flow in node.flows],
            )
        [flow] = node.flows
        body = self._forward_flow(place, flow, step.kind is Kind.LOOP and len(flow.nodes) == 1)
        if step.kind is Kind.LOOP:
            given, items = jobs.foreach_of(node), None
            if feel.constant_list(given) is None:
                if isinstance(given, str):
                    given = "${{ " + bare_expression(given).source + " }}"
                items = _value(place, "foreach", to_json(given), feel.LIST)
            return row(items, _loop(place, row(_unless_stopped(place), body)))
        if step.kind is Kind.SEQUENCE:
            return body
        child = self._documents[str(step.spec["saga"])]
        given = to_json(step.spec.get("with", {}))
        return row(
            _value(place, "with", given) if "inputs" in child else None,
            body,
            _value(place, "outputs", to_json(child["outputs"]), policy=Policy.PAUSE)
            if "outputs" in child
            else None,
        )

    def _leaf(self, place: Place) -> Figure:
        step = place.node.step
        if step.kind is Kind.SLEEP:
            return _sleep(place)
        if step.kind is Kind.APPROVAL:
            return _approval(place)
        if step.condition:
            outputs = _verdict(place, feel.TRUTH, '"its assertion is false"')
            task = jobs.value_job(place, "assert", step.condition.source, outputs)
            task.documentation = str(step.spec.get("description", ""))
            failed = jobs.failed_with_no_effect(place)
            return row(jobs.caught(task, failed), _unless_completed(place, "holds?"))
        assert step.action is not None
        done = feel.record(place.path, state='"completed"', result=feel.result_of(step, "result"))
        task = jobs.action_job(place, step.action, "", done | feel.took_effect(step, place.path))
        # The answer to a call in doubt, such as a 504, says nothing of what is there.
        result = feel.result_of(step, "failure.result")
        result = f'if failure.effect = "applied" then {result} else null'
        return jobs.caught(
            task,
            feel.record(place.path, state='"failed"', result=result)
            | feel.took_effect(step, place.path, feel.MAY_HAVE_ACTED)
            | jobs.failure(place, "failure.error", feel.effect_of_failure(step)),
        )


def _value(
    place: Place, name: str, source: str, kept: str = "value", policy: Policy | None = None
) -> Figure:
    task = jobs.value_job(place, name, source, feel.keep_value(place.path, name, kept))
    return jobs.caught(task, jobs.failed_with_no_effect(place, policy=policy))


def _only_if(
    place: Place, name: str, when: Condition, figure: Figure, failed: dict[str, str]
) -> Figure:
    task = jobs.value_job(place, name, when.source, feel.keep_value(place.path, name, feel.TRUTH))
    gateway = _gateway(place, "needed?", "no", f"{feel.value(place.path, name)} = false")
    return row(jobs.caught(task, failed), layout.way_round(gateway, figure))


def _sleep(place: Place) -> Figure:
    step = place.node.step
    assert step.sleep is not None
    given, value = step.spec["sleep"], None
    is_date = isinstance(given, dict)
    try:
        fixed = None if any(expressions_in(given)) else step.sleep({})
    except ExpressionError:
        fixed = None
    if fixed is None:
        value = _value(place, "sleep", to_json(given))
        time = f"={'date and time' if is_date else 'duration'}({feel.value(place.path, 'sleep')})"
    elif is_date:
        time = datetime.fromtimestamp(fixed["until"], UTC).isoformat().replace("+00:00", "Z")
    else:
        time = _duration(fixed["seconds"])
    timer = place.shape("intermediateCatchEvent", "wait", step.id)
    timer.detail = xml.timer(is_date, time)
    timer.outputs = feel.record(place.path, state='"completed"') | feel.took_effect(
        step, place.path
    )
    return row(value, single(timer))


def _duration(seconds: float) -> str:
    return f"PT{seconds:.3f}".rstrip("0").rstrip(".") + "S"


def _approval(place: Place) -> Figure:
    step = place.node.step
    given = step.spec["approval"]
    assert step.prompt is not None and isinstance(given, dict)
    task, prompt = place.shape("userTask", "ask", step.id), None
    task.extensions = xml.user_task()
    task.inputs = place.step_variable() | {"approved": "false"}
    if any(expressions_in(given.get("prompt"))):
        prompt = _value(place, "prompt", to_json(given["prompt"]))
        task.inputs = {**task.inputs, "prompt": feel.value(place.path, "prompt")}
    else:
        task.documentation = f"{step.prompt({})}\n\n{task.documentation}".strip()
    answer = feel.context(approved="approved", by="by", note="note")
    task.outputs = _verdict(place, "approved = true", '"rejected"', result=answer)
    if step.timeout_s is None:
        return row(prompt, single(task), _unless_completed(place, "approved?"))
    late = Shape("boundaryEvent", f"{task.stem}_late")
    late.detail = xml.timer(False, _duration(step.timeout_s))
    late.outputs = jobs.failed_with_no_effect(place, '"nobody answered in time"')
    return row(prompt, layout.with_boundary(task, late), _unless_completed(place, "approved?"))


def _verdict(place: Place, holds: str, error: str, **fields: str) -> dict[str, str]:
    return (
        feel.record(place.path, state=f'if {holds} then "completed" else "failed"', **fields)
        | feel.took_effect(place.node.step, place.path, holds)
        | jobs.failure(place, error, when=f"not({holds})")
    )


def _unless_completed(place: Place, question: str) -> Figure:
    state = f"get value(steps, {feel.path(place.path)}).state"
    return _leave_if(place, question, "no", f'{state} != "completed"')


def _lanes(place: Place, branches: Sequence[Figure]) -> Figure:
    """Camunda has no limit on concurrency, so the branches are dealt out to so many lanes."""
    node, lanes = place.node, []
    for number in range(min(node.step.concurrency, len(branches))):
        first, *others = branches[number :: node.step.concurrency]
        if not node.is_undo:
            others = [row(_unless_stopped(place), other) for other in others]
        lanes.append(row(*map(rejoined, (first, *others))))
    return layout.side_by_side(place.stem("all"), lanes)


def _loop(place: Place, body: Figure) -> Figure:
    node, index = place.node, feel.index_name(place.path)
    indexes, width = feel.indexes(jobs.items_of(node), node.is_undo), node.step.concurrency
    name = f"undo {node.step.id}" if node.is_undo else node.step.id
    lane = f"lane_of_{index}"
    if node.is_concurrent:
        indexes += f"[modulo(item, {width}) = {lane}]"
    each = Shape("subProcess", place.stem("each"), f"{name}: each item")
    each.detail = xml.loop(indexes, index, is_sequential=True)
    if not node.is_concurrent:
        return layout.enclosed(each, body)
    lanes = Shape("subProcess", place.stem("lanes"), f"{name}: {width} at a time")
    used = f"{feel.indexes(jobs.items_of(node), is_backwards=False)}[item < {width}]"
    lanes.detail = xml.loop(used, lane, is_sequential=False)
    return layout.enclosed(lanes, layout.enclosed(each, body))


def _undo_flow(block: Place, flow: Flow) -> Figure:
    parts = []
    for node in flow.nodes:
        place, step = block.of(node), node.step
        figure = _undo(place)
        # Such an undo ends normally even when it is stuck, so the variable `stuck` must be checked.
        may_hide_stuck = step.kind in (Kind.LOOP, Kind.PARALLEL) or any(
            action.needs_own_result for action in step.compensations
        )
        parts.append(rejoined(figure) if may_hide_stuck or step.continue_when_stuck else figure)
        if may_hide_stuck and not step.continue_when_stuck and _is_followed(place, flow):
            parts.append(_leave_if(place, "stuck?", "yes", feel.is_held(node.path)))
    return row(*parts)


def _is_followed(place: Place, flow: Flow) -> bool:
    """Whether another undo may come next with no check before it."""
    is_inline = len(place.nodes) > 1 and place.nodes[-2].step.kind in (Kind.SEQUENCE, Kind.SAGA)
    return is_inline or place.node is not flow.nodes[-1]


def _undo(place: Place) -> Figure:
    node, step = place.node, place.node.step
    if step.kind is Kind.PARALLEL:
        return _lanes(place, [_undo_flow(place, flow) for flow in reversed(node.flows)])
    if node.flows:
        body = _undo_flow(place, node.flows[0])
        return _loop(place, body) if step.kind is Kind.LOOP else body
    parts, undone = [], feel.undone(node.path)
    for number, action in enumerate(step.compensations, 1):
        name = "undo" if number == 1 else f"undo-{number}"
        is_end = number == len(step.compensations) and not action.when
        outputs = undone if is_end else feel.keep_value(node.path, name, "true")
        stuck = jobs.stuck(place, action.needs_own_result, "failure.unsent = true")
        figure = jobs.caught(jobs.action_job(place, action, name, outputs), stuck)
        if action.when:
            stuck = jobs.stuck(place, action.needs_own_result, "true")
            figure = _only_if(place, f"{name}-when", action.when, figure, stuck)
        parts.append(figure)
    if step.compensations[-1].when:
        done = Shape("intermediateThrowEvent", place.stem("undone"), "undone", outputs=undone)
        parts.append(single(done))
    gateway = _gateway(place, "in place?", "no", feel.is_not_owed(node.path))
    return layout.way_round(gateway, row(*parts))
