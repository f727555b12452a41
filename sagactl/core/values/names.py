"""What expressions see of a run: read-only views of its state, built only when named."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Protocol, overload

from sagactl.core.calls import Role
from sagactl.core.effects import steps_left
from sagactl.core.notices import BY_EVENT
from sagactl.core.plan import Closing, Kind, MissingError, Step, T
from sagactl.core.rules.units import cause_of
from sagactl.core.state import Phase, RunState
from sagactl.core.steps import Reading, Scope, StepState
from sagactl.core.transitions import Status
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.results import ResultView, View, parse_json
from sagactl.secrets.masking.derived import Derivation
from sagactl.secrets.masking.marks import without_marks
from sagactl.secrets.masking.tokens import MASK
from sagactl.secrets.masking.vault import Vault


# Puts fetched secrets back into a value, and is told whether that is still as it was received.
class Reveal(Protocol):
    def __call__(self, value: T, is_as_received: bool, /) -> T: ...


PENDING = {"state": Status.PENDING.value}
_NO_LOCALS: Mapping[str, object] = {}
_GROUPS = (Kind.SEQUENCE, Kind.PARALLEL)


class RunNames(View):
    """The top-level names, as one step sees them."""

    __slots__ = (
        "_locals",
        "_now",
        "_result",
        "_reveal",
        "_scope",
        "_secrets",
        "_state",
        "_step",
        "met_sensitive",
    )

    def __init__(
        self,
        state: RunState,
        secrets: Mapping[str, str],
        step: StepState,
        scope: Scope | None = None,
        result: Mapping[str, object] | None = None,
        now: float = 0.0,
    ) -> None:
        self._now = now
        self._state = state
        self._secrets = secrets
        self._step = step
        self._scope = scope or step.scope
        self._result = result
        self._reveal: Reveal | None = None
        self._locals: Mapping[str, object] = _NO_LOCALS
        # The vault learns a sensitive result only at its commit, and it may be read before that.
        self.met_sensitive = False

    def with_secrets(self, secrets: Mapping[str, str], reveal: Reveal) -> "RunNames":
        """As a call sees them, which unlike the machine can have secrets fetched."""
        names = self._with(secrets, self._result)
        names._reveal = reveal
        return names

    def with_result(self, result: Mapping[str, object]) -> "RunNames":
        return self._with(self._secrets, result)

    def with_locals(self, values: Mapping[str, object]) -> "RunNames":
        """With a template's own variables, which may hold what a sensitive result gave."""
        names = self._with(self._secrets, self._result)
        names._locals, names.met_sensitive = values, self.met_sensitive
        return names

    def with_reading(self, reading: Reading) -> "RunNames":
        return self.with_result(self.revealed(reading.result, True))

    def without_fetching(self) -> "RunNames":
        """With only the secrets that the machine has."""
        vault = getattr(self._secrets, "vault", None)
        return self._with(vault.secrets if vault else self._secrets, None)

    def seen_from(self, step: StepState) -> "RunNames":
        names = self._with(self._secrets, None)
        names._step, names._scope = step, step.scope
        return names

    def at_hand(self) -> "RunNames":
        """Names that have no secret fetched, and that have met no sensitive result yet."""
        return self._with(getattr(self._secrets, "at_hand", self._secrets), self._result)

    def for_source(self, result: Mapping[str, object] | None = None) -> "RunNames":
        """With the inputs of the run itself, even if the step is in a child saga."""
        return self.seen_from(self._state.root)._with(self._secrets, result)

    def _with(self, secrets: Mapping[str, str], result: Mapping[str, object] | None) -> "RunNames":
        names = RunNames(self._state, secrets, self._step, self._scope, result, self._now)
        names._reveal, names._locals = self._reveal, self._locals
        return names

    def of_tried_steps(self) -> "list[tuple[StepState, RunNames]]":
        steps = (step for step in self._state.steps.values() if step.current)
        return [(step, RunNames(self._state, self._secrets, step)) for step in steps]

    @property
    def _vault(self) -> Vault | None:
        return getattr(self._secrets, "vault", None)

    @property
    def has_secrets(self) -> bool:
        """Whether anything that has been read through these names could be one."""
        vault = self._vault
        return vault is not None and (self.met_sensitive or not vault.is_empty)

    def may_hold_secret(self, value: object) -> bool:
        vault = self._vault
        return vault is not None and (self.met_sensitive or vault.may_know_part_of(value))

    def report(self, derivation: Derivation) -> None:
        if vault := self._vault:
            vault.derive(derivation, self._state.seq)

    def report_parsing(self, text: str) -> None:
        """A secret that is itself JSON comes apart with the text that echoes it."""
        vault = self._vault
        for secret in vault.secrets.values() if vault else ():
            if secret.startswith(("{", "[")) and secret.strip() in text:
                with suppress(ValueError, RecursionError):
                    self.report(Derivation([secret], [parse_json(secret)]))

    def revealed(self, value: T, is_as_received: bool = False) -> T:
        return self._reveal(value, is_as_received) if self._reveal else value

    def time_of(self, at: float | None) -> str:
        """A step that is only now starting has no time yet, and gets the present."""
        return datetime.fromtimestamp(int(at or self._now), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def key_of(self, step: StepState) -> str:
        return self._state.identity.key(step.path, Role.FORWARD)

    def error_of(self, step: StepState) -> str:
        is_wrapped = step.parent and step.parent.plan.is_wrapper and not step.plan.closes
        return masked(cause_of(step.parent if step.parent and is_wrapped else step).error)

    def of_unstarted(self, plan: Step, block: StepState) -> Mapping[str, object]:
        return _unstarted(plan, block)

    @property
    def step(self) -> StepState:
        return self._step

    def __getitem__(self, name: str) -> object:
        state, scope = self._state, self._scope
        if name in self._locals:
            return self._locals[name]
        if name == "inputs":
            return self.revealed(scope.inputs, scope.inputs is state.root.scope.inputs)
        if name == "steps":
            return _Steps(scope, self)
        if name == "step":
            return _ThisStep(self._step, self)
        if name == "secrets":
            return self._secrets
        if name == "run":
            return _Run(state, self)
        if name == "result" and self._result is not None:
            attempts, is_of_source = self._step.current, self._step is state.root
            if is_of_source or self._step.readings or (attempts and attempts.action.sensitive):
                self.met_sensitive = True
            return ResultView(self._result, self)
        if name in ("item", "index") and scope.loop is not None:
            return self.revealed(scope.loop[name])
        raise MissingError(f"'{name}' is undefined here")


def masked(error: str | None) -> str:
    """An alert that quotes an error must go out, whatever secret the error has a mark for."""
    return without_marks(error or "", MASK)


# What `run` has everywhere, and what it has besides in `finally` and `escalate`.
RUN_FIELDS = ("id", "saga", "trace_id", "correlation_id", "started_at")
EPILOGUE_FIELDS = ("status", "error", "in_place", "in_doubt", "host", "journal", "next")


class _Run(View):
    __slots__ = ("_names", "_state")

    def __init__(self, state: RunState, names: RunNames) -> None:
        self._state = state
        self._names = names

    def _keys(self) -> list[str]:
        is_epilogue = self._state.phase is Phase.ESCALATION or self._state.ending is not None
        return [*RUN_FIELDS, *(EPILOGUE_FIELDS if is_epilogue else ())]

    def __getitem__(self, key: str) -> object:
        state = self._state
        if key == "failed":
            # Undone for a reason that the others in a choreography have not heard of.
            by = state.undo_request["by"] if state.undo_request else ""
            return state.unwinding and bool(state.error or not by.startswith(BY_EVENT))
        if key not in self._keys():
            raise KeyError(key)
        ending = None if state.phase is Phase.ESCALATION else state.ending
        match key:
            case "id":
                return state.identity.run_id
            case "saga":
                return state.plan.name
            case "trace_id" | "correlation_id":
                return getattr(state.identity, key)
            case "started_at":
                return self._names.time_of(state.started_at)
            case "status":
                return (ending or state.status).value
            case "error":
                return masked(state.error if ending else state.trouble())
            case "in_place" | "in_doubt":
                return steps_left(state, is_certain=key == "in_place")
        return state.epilogue_data.get(key, "")


class _ThisStep(View):
    __slots__ = ("_names", "_step")

    def __init__(self, step: StepState, names: RunNames) -> None:
        self._step = step
        self._names = names

    def _keys(self) -> list[str]:
        return ["id", "key", "started_at"]

    def __getitem__(self, key: str) -> str:
        if key == "started_at":
            return self._names.time_of(self._step.started_at)
        return self._names.key_of(self._step) if key == "key" else {"id": self._step.path}[key]


class _Steps(View):
    __slots__ = ("_names", "_scope")

    def __init__(self, scope: Scope, names: RunNames) -> None:
        self._scope = scope
        self._names = names

    def __getitem__(self, step_id: str) -> object:
        scope: Scope | None = self._scope
        while scope is not None:
            if step := scope.steps.get(step_id):
                return _view(step, self._names)
            scope = scope.outer
        # Validation has vouched for the id, so it is inside a block that never started.
        scope = self._scope
        while scope is not None:
            for block in scope.steps.values():
                if not block.children and (plan := _inside(block.plan, step_id)):
                    return self._names.of_unstarted(plan, block)
            scope = scope.outer
        return PENDING


def _inside(block: Step, step_id: str) -> Step | None:
    for child in block.children if block.kind in _GROUPS else ():
        if found := child if child.id == step_id else _inside(child, step_id):
            return found
    return None


def _members_of(group: Step) -> list[Step]:
    """As its file lists them."""
    plans = (plan.children[0] if plan.is_wrapper else plan for plan in group.children)
    return [plan for plan in plans if plan.closes is not Closing.ON_CHANGE]


def _unstarted_members(group: Step, block: StepState) -> Fields:
    return {plan.id: _unstarted(plan, block) for plan in _members_of(group)}


def _unstarted(plan: Step, block: StepState) -> Fields:
    """A step inside a group that has not started."""
    members = _unstarted_members(plan, block) if plan.kind in _GROUPS else {}
    is_skipped = block.status is Status.SKIPPED
    return members | {
        "state": (Status.SKIPPED if is_skipped else Status.PENDING).value,
        "error": "",
        **({"changed": False} if plan.snapshot else {}),
    }


def _view(step: StepState, names: RunNames) -> object:
    if step.plan.is_wrapper and step.children:
        return _view(step.children[0], names)
    if step.plan.is_wrapper:
        return _unstarted(step.plan.children[0], step)
    return (LoopResults if step.plan.kind is Kind.LOOP else _Step)(step, names)


class LoopResults(Sequence[object]):
    """A list of each item's result, which also has a `state`, and the items that `failed`."""

    __slots__ = ("_names", "_step", "state")

    def __init__(self, step: StepState, names: RunNames) -> None:
        self._step = step
        self._names = names
        self.state = step.status.value

    @property
    def failed(self) -> list[Value]:
        loops = (item.scope.loop for item in self._step.children if item.has_failed)
        return [self._names.revealed(loop["item"]) for loop in loops if loop]

    @overload
    def __getitem__(self, index: int) -> object: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[object]: ...
    def __getitem__(self, index: int | slice) -> object:
        if isinstance(index, slice):
            return [_view(item, self._names) for item in self._step.children[index]]
        return _view(self._step.children[index], self._names)

    def __len__(self) -> int:
        return len(self._step.children)


class _Step(View):
    __slots__ = ("_names", "_step")

    def __init__(self, step: StepState, names: RunNames) -> None:
        self._step = step
        self._names = names

    def _parts(self) -> Mapping[str, object]:
        step = self._step
        if step.plan.kind in _GROUPS:
            if step.children:
                return _Members(step, self._names)
            return _unstarted_members(step.plan, step)
        if step.result is not None:
            is_action = step.plan.kind is Kind.ACTION
            if step.plan.action and step.plan.action.sensitive:
                self._names.met_sensitive = True
            result = self._names.revealed(step.result, is_action)
            return ResultView(result, self._names) if is_action else result
        # The body of a refusal is not a result: an undo must never be aimed by an id found in it.
        answer = step.forward and step.forward.outcome and step.forward.outcome.result
        return {k: v for k, v in (answer or {}).items() if k in ("status", "exit_code")}

    def _keys(self) -> list[str]:
        return ["state", *self._parts()]

    def __getitem__(self, key: str) -> object:
        step = self._step
        if key == "state":
            if step.parent and step.parent.plan.is_wrapper and step.parent.has_failed:
                return Status.FAILED.value
            # The same word whether or not there was anything to undo.
            return (step.status if step.turned_back_at is None else Status.FAILED).value
        if step.plan.snapshot and key in ("before", "changed"):
            return self._of_snapshot(key)
        try:
            return self._parts()[key]
        except KeyError:
            if key == "error":
                return self._names.error_of(step)
            if key == "key" and step.plan.kind is Kind.ACTION:
                return self._names.key_of(step)
            if key in ("item", "index") and step.scope.loop is not None:
                return self._names.revealed(step.scope.loop[key])
            if step.result is None and not step.children:
                raise MissingError(f"step {step.path} has no result") from None
            raise

    def _of_snapshot(self, key: str) -> object:
        step, readings = self._step, self._step.readings
        if key == "changed":
            return readings is not None and (readings.has_changed or step.effect != "none")
        if readings is None:
            raise MissingError(f"the snapshot of {step.path} has not been read")
        self._names.met_sensitive = True
        return _Before(readings.before, self._names.seen_from(step))


class _Before(View):
    """A snapshot's first reading: its result, whether the thing `exists`, and its `value`."""

    __slots__ = ("_names", "_reading")

    def __init__(self, reading: Reading, names: RunNames) -> None:
        self._reading, self._names = reading, names

    def _keys(self) -> list[str]:
        return ["exists", *(["value", *self._result()] if self._reading.exists else ())]

    def _result(self) -> ResultView:
        return ResultView(self._names.revealed(self._reading.result, True), self._names)

    def __getitem__(self, key: str) -> object:
        step = self._names.step
        if key == "exists":
            return self._reading.exists
        # What a refusal printed is no value to put back.
        if not self._reading.exists and key not in ("status", "exit_code"):
            raise MissingError(f"what {step.path} changes did not exist before it")
        if key == "value" and step.plan.snapshot:
            return step.plan.snapshot.value(self._names.with_reading(self._reading))
        return self._result()[key]


class _Members(View):
    """The steps of a group, by id."""

    __slots__ = ("_group", "_names")

    def __init__(self, group: StepState, names: RunNames) -> None:
        self._group = group
        self._names = names

    def _keys(self) -> list[str]:
        return [plan.id for plan in _members_of(self._group.plan)]

    def __getitem__(self, step_id: str) -> object:
        steps = self._group.scope.steps
        return _view(steps.get(f"{step_id}+") or steps[step_id], self._names)
