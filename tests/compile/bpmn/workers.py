"""Runs one saga with the same faults on the real machine, and as BPMN with workers that follow
docs/engines/camunda.md."""

import json
import random
import re
from typing import NamedTuple

from sagactl.core.calls import Role
from sagactl.core.machine import Conditions, Machine
from sagactl.core.notices import Answer, Ended, Resume
from sagactl.core.outcomes import Ending, Outcome
from sagactl.core.plan import ExpressionError
from sagactl.core.state import RunState
from sagactl.spec.language.templates import Truth, data_template
from sagactl.spec.reading.durations import parse_duration_s
from tests.core.bench import IDENTITY

OUTCOMES = {
    "refused": Outcome(Ending.REFUSED, error="refused"),
    "in doubt": Outcome(Ending.UNUSABLE, error="lost"),
    "halfway": Outcome(Ending.HALFWAY, error="halfway", is_final=True),
}
EFFECTS = {"refused": "none", "in doubt": "in_doubt", "halfway": "disputed"}


class Story(NamedTuple):
    status: str
    # Such as `flight`, `undo flight` and `undo-2 hosts[0].drain`.
    calls: list
    owed: set
    failed: tuple = ()


class Case(NamedTuple):
    """`faults` are by call. An approval's are "refused" and "late"."""

    definition: object
    inputs: dict
    result_of: object
    faults: dict


def on_machine(case):
    state = RunState(case.definition.plan, IDENTITY, case.inputs)
    machine = Machine(state, {}, Conditions(max_wait_s=1e12))
    now, events, calls, flying, notices = 1000.0, [], [], [], [Resume()]
    while True:
        for notice in notices:
            machine.receive(notice, now)
        decided, started = machine.decide(now)
        events += decided
        for call in started:
            index = state.steps[call.step].current.index
            undo = f"undo-{index + 1} " if index else "undo "
            name = (undo if call.role is Role.COMPENSATION else "") + call.step
            outcome = _outcome(case, name, call)
            flying.append(Ended(call.step, outcome))
            if outcome.ending is not Ending.UNBUILT:
                calls.append(name)
        asking = [step.path for step in state.waiting if step.prompt is not None]
        notices = [flying.pop(0)] if flying else []
        if asking and asking[0] not in calls:
            calls.append(asking[0])
            if (fault := case.faults.get(asking[0])) != "late":
                notices.append(Answer(asking[0], fault is None, "ada", now))
        if not notices:
            if state.status == "waiting":
                now, notices = machine.wake_at(), [Resume()]
                continue
            if machine.at_rest:
                owed = {
                    path for path, step in state.steps.items() if step.owed and step.plan.action
                }
                failed = [event.step for event in events if event.type == "step_failed"]
                return Story(state.status.value, calls, owed, failed)
            now = machine.wake_at()


def _outcome(case, name, call):
    if call.action.needs_own_result and call.names.step.result is None:
        return Outcome(Ending.UNBUILT, error="no result")
    if name in case.faults:
        return OUTCOMES[case.faults[name]]
    return Outcome(Ending.DONE, case.result_of(call.step))


def on_engine(tools, xml, case, seed=None):
    """Jobs end in the order in which they began, or with a seed in any order."""
    news, waiting, calls = tools(start=xml, variables={"inputs": case.inputs}), [], []
    pick = random.Random(seed)
    while True:
        assert news["incident"] is None, news["incident"]
        for task in news["created"]:
            if reply := _reply(case, task, calls):
                waiting.append({"key": task["key"], **reply})
        timeouts = [task for task in news["created"] if task["kind"] == "timeout"]
        if timeouts and case.faults.get(calls[-1]) == "late":
            waiting.append({"key": timeouts[0]["key"]})
        if not waiting:
            assert news["end"], "the process hangs"
            variables = news["variables"]
            is_over = news["end"] in ("completed", "compensated")
            assert variables.get("status") == (news["end"] if is_over else None)
            return Story(news["end"], calls, set(variables["owed"]))
        news = tools(**waiting.pop(0 if seed is None else pick.randrange(len(waiting))))


def _reply(case, task, calls):
    if task["kind"] == "timer":
        assert re.fullmatch(r"P[\d.DTHMS]+|\d{4}-.*Z", task["time"])
        return {"variables": {}}
    if task["kind"] == "timeout":
        return None
    variables = task["variables"]
    path = variables["step"]["path"]
    if task["kind"] == "user":
        calls.append(path)
        fault = case.faults.get(path)
        return fault != "late" and {"variables": {"approved": fault is None}}
    suffix = "".join(task["type"].split(":")[2:])
    if "expression" in task["headers"]:
        try:
            value = _value(suffix, task["headers"]["expression"], variables, case)
        except ExpressionError as error:
            return _failed(error=str(error))
        return {"variables": {"value": value}}
    name = f"{suffix} {path}".lstrip()
    if suffix and _needs_result(case, task) and variables["steps"][path]["result"] is None:
        return _failed(unsent=True)
    calls.append(name)
    if name in case.faults:
        return _failed(effect=EFFECTS[case.faults[name]])
    result = case.result_of(path)
    if "expect" in task["headers"]:
        names = _names(variables, "") | {"result": _with_json(result)}
        if not Truth(task["headers"]["expect"])(names):
            return _failed(effect="applied", result=result)
    return {"variables": {"result": _with_json(result)}}


def _failed(**failure):
    return {"error": "SAGA_FAILED", "variables": {"failure": failure}}


def _with_json(result):
    text = result.get("text", result.get("stdout", ""))
    return result | (dict.fromkeys(("json", "items"), json.loads(text)) if text[:1] in "[{" else {})


def _needs_result(case, task):
    _, path, suffix = task["type"].split(":")
    number = int(suffix.partition("-")[2] or 1)
    steps = [case.definition.plan.root]
    for step in steps:
        steps += step.children
    [own] = {s.compensations[number - 1] for s in steps if s.action and s.id == path.split(".")[-1]}
    return own.needs_own_result


def _value(kind, source, variables, case):
    if kind in ("inputs", "lock", "unlock"):
        return variables["inputs"]
    names = _names(variables, kind)
    if kind.endswith(("when", "assert")):
        return Truth(source)(names)
    if kind == "outputs":
        return {}  # No sample's flow depends on them.
    value = data_template(json.loads(source))(names)
    return f"PT{parse_duration_s(value)}S" if kind == "sleep" else value


class _Steps(dict):
    def __missing__(self, step_id):
        return {"state": "pending"}


def _names(variables, kind):
    step, steps = variables["step"], _Steps()
    for path, record in variables["steps"].items():
        scope, _, step_id = path.rpartition(".")
        if step["path"].startswith(scope):
            steps[step_id] = {"state": record["state"], **(record.get("result") or {})}
    run = {"id": IDENTITY.run_id, "status": step.get("ending")}
    return {"inputs": step["inputs"], "steps": steps, "run": run, **(step["loops"] or [{}])[-1]}
