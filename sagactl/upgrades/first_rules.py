"""Where the first release decided otherwise than today's machine does.

Its Temporal histories hold no decisions, so a replay must come to the ones that it made. Nothing
else uses these rules, and a run leaves them at its first new decision.
"""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker
from msgspec.structs import replace
from referencing import Registry

from sagactl.core.event_data import Epilogue
from sagactl.core.events import EventType as E
from sagactl.core.machine import Conditions, Machine
from sagactl.core.notices import Compensate, Notice, Resume
from sagactl.core.plan import Policy, Step
from sagactl.core.rules.consent import awaiting_consent
from sagactl.core.rules.decisions import Decisions, policy_for, saga_policy
from sagactl.core.rules.repair import objection_to
from sagactl.core.rules.turns import Turns
from sagactl.core.state import RunState
from sagactl.core.steps import Scope, StepState
from sagactl.core.transitions import BUSY, RunStatus
from sagactl.core.values.json_types import Schema
from sagactl.core.values.model import to_json
from sagactl.core.values.names import PENDING, RunNames, masked
from sagactl.spec.compiler import inputs_template
from sagactl.spec.definition import Definition
from sagactl.spec.inputs.constraints import FORMATS, faults_by
from sagactl.spec.inputs.values import Inputs
from sagactl.spec.undoing import written
from sagactl.upgrades.expressions import earlier_expressions


def convert_plan(definition: Definition) -> None:
    plan = definition.plan
    steps: list[Step] = [plan.root, *plan.escalation]
    seen = set()
    while steps:
        if (step := steps.pop()) in seen:
            continue
        seen.add(step)
        steps += [*step.children, *step.cleanup]
        spec = written(step)
        if step.action:
            # Any request was repeated, none was heard out, and any undo ran unasked.
            idempotent = spec.get("idempotent", "http" in spec or step.action.idempotent)
            step.action = replace(step.action, idempotent=idempotent, settle_s=0.0)
            step.owns_what_it_undoes, step.deletes_by_name, step.if_exists = True, False, None
        elif "saga" in spec:
            inputs = first_inputs(definition.documents[spec["saga"]].get("inputs", {}))
            with earlier_expressions():
                step.start_values = inputs_template(spec.get("with", {}), inputs)


def first_inputs(schemas: Mapping[str, Schema]) -> Inputs:
    """They were checked by jsonschema as it comes: with floats, and with fewer formats."""
    formats = FormatChecker("date email idn-email idn-hostname ipv4 ipv6 regex uuid".split())
    formats.checkers["duration"] = FORMATS.checkers["duration"]

    def faults(schema: Schema, value: object) -> list[str]:
        schema, value = json.loads(to_json([schema, value]))
        validator = Draft202012Validator(schema, format_checker=formats, registry=Registry())
        return faults_by(validator, value)

    inputs = Inputs(schemas)
    for declared in inputs.declared.values():
        declared.schema_faults = partial(faults, declared.schema)
    return inputs


class _Names(RunNames):
    def error_of(self, step: StepState) -> str:
        return masked(step.error)

    def of_unstarted(self, plan: Step, block: StepState) -> Mapping[str, object]:
        return PENDING


class _Turns(Turns):
    def stand_aside(self, step: StepState) -> None:
        """An undo kept its place while it backed off."""


class _Decisions(Decisions):
    def record(self, type: Any, step: StepState | None = None, /, *_: Any, **data: Any) -> None:
        if step and type is E.ATTEMPT_STARTED and data["attempt"] > 1:
            assert step.current is not None
            if step.current.action.poll:  # Even a round in doubt was followed by a new key.
                role, data["round"] = data["direction"], data["attempt"] - 1
                where = step.path, role, data.get("index", 0), data["round"]
                data["key"] = self.state.identity.key(*where)
        super().record(type, step, **data)
        if step is None or step.current is None:
            return
        step.current.losses = 0  # A lost attempt was repeated at once, however often.
        has_undo = step.plan.compensations or step.plan.pivot
        if type is E.ATTEMPT_SUCCEEDED and step.forward and not has_undo:
            # A step with nothing to undo was run again after its `expect` had failed.
            idempotent = written(step.plan).get("idempotent", True)
            step.forward.action = replace(step.forward.action, idempotent=idempotent)

    def names(
        self, step: StepState, scope: Scope | None = None, result: Mapping[str, Any] | None = None
    ) -> RunNames:
        return _Names(self.state, self.secrets, step, scope, result, self.now)

    def ask(self, step: StepState, error: str | None, then: Policy | None = None) -> None:
        """A question held up no other step."""
        then = then or policy_for(step)
        self.fail(step, error, Policy.PAUSE if then is Policy.COMPENSATE else then)

    def fail_outputs(self, saga: StepState, error: str) -> None:
        if saga is self.state.root:
            self.halt(saga_policy(self.state), error)
        else:
            self.fail(saga, error)


class FirstMachine(Machine):
    def __init__(self, state: RunState, secrets: Mapping[str, str], conditions: Conditions) -> None:
        decisions = _Decisions(state, secrets, conditions.boot_id, conditions.most_steps)
        decisions.turns = _Turns(decisions.ready)
        super().__init__(state, secrets, conditions, decisions)

    def receive(self, notice: Notice, now: float) -> None:
        if isinstance(notice, Compensate) and not self.is_escalating:
            # It needed no word about any step.
            unasked = [s.path for s in awaiting_consent(self.state) if s.status not in BUSY]
            if not objection_to(self.state, replace(notice, keep=unasked)):
                self._decisions.now = now
                self._compensate(notice)
                return
        super().receive(notice, now)

    def _resume(self, request: Resume, note: str = "") -> None:
        super()._resume(request, note)
        self._decisions.has_open_question = False

    def _turn_back(self) -> None:
        self._decisions.record(E.RUN_COMPENSATING)

    def _for_epilogue(self, status: RunStatus) -> Epilogue:
        return {}
