"""Prints a saga's graph as a state machine, in the Amazon States Language with JSONata.

Each step and each undo is a Task, whose worker judges it. A Choice stands before each block, and
asks whether the step that is next lies inside it. Branches and items that run at once go in waves,
each of which ends before the next starts, since they cannot hear of each other's failures.
"""

import json
import math
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

from sagactl.compile.graph import Exit, Flow, Graph, Node
from sagactl.compile.lowering import lower
from sagactl.core.plan import Kind
from sagactl.core.state import Phase
from sagactl.engine.hosted.step_functions import budget, wire
from sagactl.engine.hosted.step_functions.comments import comment
from sagactl.engine.hosted.step_functions.refusals import refuse_for_step_functions
from sagactl.errors import UsageError
from sagactl.secrets.environment.reading import available_secrets
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.definition import Definition

State = dict[str, Any]
MAX_NAME_CHARS = 80
MAX_REQUEST_BYTES = 2**20
# What an ARN adds to its placeholder; and the headers, the name and the role.
_FILLING_BYTES, _REST_OF_REQUEST_BYTES = 45, 8 * 2**10
_COMPACT = (",", ":")
# No step's id has a space, so none of these can be a step's name.
_START, _NEXT = "Start the run", "What is next?"
_FAILURES = {
    "compensated": ("Run compensated", wire.COMPENSATED),
    "paused": ("Run paused", wire.PAUSED),
    "stuck": ("Run stuck", wire.STUCK),
}
_COMPLETED, _REFUSED = "Run completed", "Input refused"
_CAUSE = "$parse($states.errorOutput.Cause)"
# asl-validator takes no plain empty text.
_EMPTY = "{% '' %}"
_SILENCE = ["States.HeartbeatTimeout", "States.Timeout", wire.LOST, wire.NO_EFFECT]
_USUAL_RESOURCES = wire.Resources()


def state_machine(definition: Definition, resources: wire.Resources = _USUAL_RESOURCES) -> State:
    refuse_for_step_functions(definition)
    graph, saga = lower(definition.plan), wire.pack(definition.to_json())
    count = sum(1 for _ in graph.forward.walk())
    if count > budget.MOST_STEPS:
        raise UsageError(
            f"it has {count:,} steps; Step Functions' history has room for {budget.MOST_STEPS}"
        )
    if len(saga) > budget.MAX_SAGA_BYTES:
        limit = budget.MAX_SAGA_BYTES // 2**10
        raise UsageError(f"compressed, the saga is over the limit of {limit} KiB on Step Functions")
    about = definition.root.get("description", "")
    # No secret is needed, but one that is set may have been written in the file too.
    vault = Vault(available_secrets(definition.secrets))
    return {
        "Comment": comment(vault, (), f"{definition.name}, compiled by sagactl. {about}"),
        "QueryLanguage": "JSONata",
        **_Printer(graph, resources, vault).whole(saga),
    }


def to_text(machine: State, is_for_people: bool = False) -> str:
    """The machine as JSON. To fit the size limit it drops its indentation, then its comments."""
    if is_for_people and _request_bytes(text := json.dumps(machine, indent=2)) <= MAX_REQUEST_BYTES:
        return text
    text = json.dumps(machine, separators=_COMPACT)
    if _request_bytes(text) > MAX_REQUEST_BYTES:
        text = json.dumps(json.loads(text, object_hook=_without_comment), separators=_COMPACT)
    if (size := _request_bytes(text)) > MAX_REQUEST_BYTES:
        raise UsageError(
            f"creating its state machine takes {size:,} bytes; Step Functions allows 1 MB, or "
            f"{MAX_REQUEST_BYTES:,}"
        )
    return text


def _request_bytes(text: str) -> int:
    """The definition travels as a text inside JSON, with its resources filled in."""
    unfilled = sum(map(text.count, _USUAL_RESOURCES))
    return len(json.dumps(text)) + unfilled * _FILLING_BYTES + _REST_OF_REQUEST_BYTES


def _without_comment(fields: State) -> State:
    """Drops a comment, which is a text, but not the state of a step that is called Comment."""
    return {k: v for k, v in fields.items() if not (k == "Comment" and isinstance(v, str))}


def _name(text: str) -> str:
    if len(text) <= MAX_NAME_CHARS:
        return text
    return f"{text[:30]}~{sha256(text.encode()).hexdigest()[:12]}~{text[-36:]}"


def _entry(node: Node) -> str:
    return _name(f"{node.name}?" if node.flows else node.name)


def _value(expression: str) -> str:
    return f"{{% {expression} %}}"


class _Scope(NamedTuple):
    """The states of the whole machine, or of one branch. No edge leads from one to another."""

    states: dict[str, State]
    # Where a task goes when the run has stopped, and when its step has failed.
    end: str
    on_failure: str
    # How many branches it is inside. Variables end in this, as none may shadow an outer one.
    depth: int = 0

    def log(self, depth: int | None = None) -> str:
        return f"log{(self.depth if depth is None else depth) or ''}"


class _Printer:
    def __init__(self, graph: Graph, resources: wire.Resources, vault: Vault) -> None:
        self._graph, self._resources, self._vault = graph, resources, vault
        self._undos = {node.path: node for node in graph.undo.walk()}

    def whole(self, saga: str) -> State:
        graph, states = self._graph, dict[str, State]()
        scope = _Scope(states, _NEXT, _NEXT)
        first = "Load the saga"
        states[first] = {"Type": "Pass", "Assign": {"saga": saga, "log": _EMPTY}, "Output": {}}
        states[first]["Next"] = _START
        start = self._task(scope, _START, _first(graph.forward, _NEXT))
        del start["Arguments"]["record"]
        start["Arguments"]["start"] = _value("$states.context.Execution.Input")
        start["Assign"]["record"] = _value("$states.result.record")
        refusal = {"ErrorEquals": [wire.NOT_STARTED], "Output": _value("$states.errorOutput")}
        start["Catch"][:2] = [refusal | {"Next": _REFUSED}]

        for node, following in _in_order(graph.forward, _NEXT):
            undo = node.edges.get(Exit.COMPENSATE)
            on_failure = _entry(undo) if isinstance(undo, Node) else _NEXT
            self._node(scope._replace(on_failure=on_failure), node, following)
        for flow in (graph.undo, graph.cleanup, graph.escalation):
            self._flow(scope, flow, _NEXT)

        chains = {
            Phase.FORWARD: graph.forward,
            Phase.COMPENSATION: graph.undo,
            Phase.FINALLY: graph.cleanup,
            Phase.ESCALATION: graph.escalation,
        }
        targets = {phase.value: _entry(f.nodes[0]) for phase, f in chains.items() if f.nodes}
        targets["completed"] = _COMPLETED
        targets |= {status: name for status, (name, _) in _FAILURES.items()}
        default = targets.pop("stuck")
        choices = [
            {"Condition": _value(f"$states.input.next = '{word}'"), "Next": target}
            for word, target in targets.items()
        ]
        states[_NEXT] = {"Type": "Choice", "Choices": choices, "Default": default}
        states[_COMPLETED] = {"Type": "Succeed", "Output": _value("$parse($states.input.outputs)")}
        for name, error in _FAILURES.values():
            states[name] = {"Type": "Fail", "Error": error, "Cause": _value("$states.input.error")}
        cause = _value("$states.input.Cause")
        states[_REFUSED] = {"Type": "Fail", "Error": wire.NOT_STARTED, "Cause": cause}
        return {"StartAt": first, "States": states}

    def _flow(self, scope: _Scope, flow: Flow, after: str) -> None:
        for node, following in _in_order(flow, after):
            self._node(scope, node, following)

    def _node(self, scope: _Scope, node: Node, following: str) -> None:
        if not node.flows:
            self._leaf(scope, node, following)
            return
        entry = _entry(node)
        choice = {"Condition": _value(f"'{node.name}' in $states.input.within")}
        scope.states[entry] = {"Type": "Choice", "Choices": [choice], "Default": following}
        if node.is_concurrent:
            choice["Next"] = self._wave(scope, node)
            return
        flows = node.flows[::-1] if node.is_undo else node.flows
        starts = [_entry(flow.nodes[0]) for flow in flows]
        choice["Next"] = starts[0]
        last = entry if node.step.kind is Kind.LOOP else following
        for flow, after in zip(flows, [*starts[1:], last], strict=True):
            self._flow(scope, flow, after)

    def _leaf(self, scope: _Scope, node: Node, following: str) -> None:
        step, name = node.step, _name(node.name)
        if not (node.is_undo or scope.depth or scope.on_failure == _NEXT):
            own = self._undos.get(node.path)
            scope = scope._replace(on_failure=_entry(own)) if own else scope
        task = self._task(scope, name, following)
        task["Arguments"]["node"] = node.name
        if node.is_undo:
            task["Catch"][0]["ErrorEquals"] = [wire.UNDO_FAILED]
        actions = step.compensations if node.is_undo else [step.action]
        about = None if node.is_undo else step.spec.get("description")
        if text := comment(self._vault, actions, about):
            scope.states[name] = task = {"Comment": text} | task
        action = actions[0]
        is_retried = action and action.kind in wire.RETRIED_KINDS and not action.poll
        if action and is_retried and action.retry.attempts > 1:
            task["Arguments"]["retried"] = _value("$states.context.State.RetryCount")
            retry = action.retry
            task["Retry"] = [
                {
                    "ErrorEquals": [wire.NO_EFFECT],
                    "MaxAttempts": min(retry.attempts - 1, wire.MOST_RETRIES),
                    "IntervalSeconds": _seconds(min(retry.backoff_s, retry.max_backoff_s)),
                    "BackoffRate": max(retry.factor, 1.0),
                    "MaxDelaySeconds": _seconds(retry.max_backoff_s),
                }
            ]
        if step.kind is Kind.APPROVAL:
            ask = _name(f"ask {name}")
            task["Catch"].insert(0, _catch(scope, [wire.NEEDS_ANSWER], ask))
            scope.states[ask] = self._question(name)

    def _task(self, scope: _Scope, name: str, following: str) -> State:
        """Adds a Task, and the Wait through which it is entered again."""
        wait = _name(f"wait for {name}")
        arguments = {
            "saga": _value("$saga"),
            "record": _value("$record"),
            "logs": [_value(f"${scope.log(depth)}") for depth in range(scope.depth + 1)],
            "last": _value("$states.input"),
            "redrives": _value("$sum([0, $states.context.Execution.RedriveCount])"),
        }
        if scope.depth:
            arguments["branch"] = _value(f"$branch{scope.depth}")
        before = "$sum([$states.input.retried, $states.context.State.RetryCount])"
        lost = f"$merge([$states.input, {{'lost': true, 'seconds': 1, 'retried': {before}}}])"
        scope.states[name] = task = {
            "Type": "Task",
            "Resource": self._resources.activity_arn,
            "HeartbeatSeconds": wire.HEARTBEAT_S,
            "Arguments": arguments,
            **_taking(scope, "$states.result"),
            "Catch": [
                _catch(scope, [wire.STEP_FAILED, wire.STEP_IN_DOUBT], scope.on_failure),
                _catch(scope, [wire.STOPPED], scope.end),
                _catch(scope, [wire.AGAIN], wait),
                {"ErrorEquals": _SILENCE, "Output": _value(lost), "Next": wait},
            ],
            "Next": following,
        }
        seconds = _value("$states.input.seconds")
        scope.states[wait] = {"Type": "Wait", "Seconds": seconds, "Next": name}
        return task

    def _question(self, task: str) -> State:
        question = {
            "execution": _value("$states.context.Execution.Id"),
            "step": _value("$states.input.step"),
            "prompt": _value("$states.input.prompt"),
            "token": _value("$states.context.Task.Token"),
        }
        wait = _name(f"wait for {task}")
        # A message that could not be sent is sent again. Any other error came with its token.
        source = "$substringBefore($string([$states.errorOutput.Error, ''][0]), '.')"
        again = "{'seconds': $min([60, $states.input.seconds])}"
        failure = _sent("failure", "$states.errorOutput")
        after_error = _value(f"{source} in ['SQS', 'Sqs', 'States'] ? {again} : {failure}")
        return {
            "Type": "Task",
            "Resource": "arn:aws:states:::sqs:sendMessage.waitForTaskToken",
            "Arguments": {"QueueUrl": self._resources.queue_url, "MessageBody": question},
            "TimeoutSeconds": _value("$states.input.seconds"),
            "Output": _value(_sent("output", "$states.result")),
            "Catch": [
                {"ErrorEquals": ["States.Timeout"], "Output": {}, "Next": task},
                {"ErrorEquals": ["States.ALL"], "Output": after_error, "Next": wait},
            ],
            "Next": task,
        }

    def _wave(self, scope: _Scope, node: Node) -> str:
        """Adds a state that runs branches or items at once, and a task that joins their logs."""
        name, join = _name(node.name), _name(f"after {node.name}")
        state: State
        if node.step.kind is Kind.LOOP:
            item = self._branch(scope, node.flows[0], f"item of {node.name}", "$states.input.path")
            state = {
                "Type": "Map",
                "Items": _value("$states.input.wave"),
                "ItemSelector": {"path": _value("$states.context.Map.Item.Value")},
                "MaxConcurrency": min(node.step.concurrency, budget.MOST_AT_ONCE),
                "ItemProcessor": {"ProcessorConfig": {"Mode": "INLINE"}, **item},
            }
        else:
            state = {"Type": "Parallel", "Branches": []}
            for flow in node.flows:
                label = f"branch {flow.position + 1} of {node.name}"
                path = f"$states.input.wave[{flow.position}]"
                state["Branches"].append(self._branch(scope, flow, label, path))
        log = _value(f"${scope.log()} & $join($states.result)")
        scope.states[name] = state | {"Assign": {scope.log(): log}, "Output": {}, "Next": join}
        self._task(scope, join, _entry(node))["Catch"][1]["ErrorEquals"].append(wire.UNDO_FAILED)
        return name

    def _branch(self, outer: _Scope, flow: Flow, label: str, path: str) -> State:
        """The states of one branch. It always succeeds, since a failure would abort the others."""
        start, end = _name(f"{label}?"), _name(f"end {label}")
        scope = _Scope({}, end, end, outer.depth + 1)
        variables = {scope.log(): _EMPTY, f"branch{scope.depth}": _value(path)}
        is_led_by_block = bool(flow.nodes[0].flows)
        first = _name(f"begin {label}") if is_led_by_block else _entry(flow.nodes[0])
        choice = {"Condition": _value(f"{path} != ''"), "Assign": variables, "Next": first}
        scope.states[start] = {"Type": "Choice", "Choices": [choice], "Assign": variables}
        scope.states[start]["Default"] = end
        if is_led_by_block:
            self._task(scope, first, _entry(flow.nodes[0]))
        self._flow(scope, flow, end)
        scope.states[end] = {"Type": "Succeed", "Output": _value(f"${scope.log()}")}
        return {"StartAt": start, "States": scope.states}


def _sent(name: str, value: str) -> str:
    """The turn after an approval. Whatever the value is, a worker gets it as a short text."""
    text = f"$substring($string({{'{name}': {value}}}), 0, {wire.MOST_SENT_CHARS})"
    return f"{{'sent': {text}, 'sent_at_ms': $millis(), 'seconds': 0}}"


def _seconds(duration_s: float) -> int:
    return min(max(math.ceil(duration_s), 1), 365 * 86400)


def _first(flow: Flow, otherwise: str) -> str:
    return _entry(flow.nodes[0]) if flow.nodes else otherwise


def _in_order(flow: Flow, after: str) -> Iterator[tuple[Node, str]]:
    for node in flow.nodes:
        following = node.edges[Exit.DONE]
        yield node, _entry(following) if isinstance(following, Node) else after


def _taking(scope: _Scope, report: str) -> State:
    """The fields of a state or catcher that take a task's report into the log and the output."""
    log = f"$substring(${scope.log()}, 0, {report}.keep) & {report}.tail"
    return {"Assign": {scope.log(): _value(log)}, "Output": _value(f"{report}.turn")}


def _catch(scope: _Scope, errors: list[str], target: str) -> State:
    return {"ErrorEquals": errors, **_taking(scope, _CAUSE), "Next": target}
