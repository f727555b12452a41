"""What expressions see of a run: read-only views of its state, built only when named."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from sagactl.core.calls import Role
from sagactl.core.identity import Identity
from sagactl.core.news import BY_EVENT
from sagactl.core.plan import ExpressionError, Kind, MissingError
from sagactl.core.state import Phase, RunState
from sagactl.core.steps import Scope, StepState
from sagactl.core.transitions import Status


class View(Mapping[str, Any]):
    """A mapping whose keys are known only when asked for."""

    __slots__ = ()

    def _keys(self) -> list[str]:
        raise ExpressionError("name one of its parts, not the whole")

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())


class RunNames(View):
    """The top-level names, as one step sees them."""

    __slots__ = ("_result", "_scope", "_secrets", "_state", "_step")

    def __init__(
        self,
        state: RunState,
        secrets: Mapping[str, str],
        step: StepState,
        scope: Scope | None = None,
        result: dict[str, Any] | None = None,
    ) -> None:
        self._state = state
        self._secrets = secrets
        self._step = step
        self._scope = scope or step.scope
        self._result = result

    def __getitem__(self, name: str) -> Any:
        state, scope = self._state, self._scope
        if name == "inputs":
            return scope.inputs
        if name == "steps":
            return _Steps(scope, state.identity)
        if name == "step":
            path = self._step.path
            return {"id": path, "key": state.identity.key(path, Role.FORWARD)}
        if name == "secrets":
            return self._secrets
        if name == "run":
            identity = state.identity
            run: dict[str, Any] = {
                "id": identity.run_id,
                "trace_id": identity.trace_id,
                "correlation_id": identity.correlation_id,
            }
            if state.phase is Phase.ESCALATION:
                run |= {"status": state.status.value, "error": state.trouble()}
            elif state.ending is not None:
                run |= {"status": state.ending.value, "error": state.error or ""}
                # Undone for a reason that the others in a choreography have not heard of.
                by = state.undo_request["by"] if state.undo_request else ""
                run["failed"] = state.unwinding and bool(state.error or not by.startswith(BY_EVENT))
            return run
        if name == "result" and self._result is not None:
            return _Result(self._result)
        if name in ("item", "index") and scope.loop is not None:
            return scope.loop[name]
        raise MissingError(f"'{name}' is undefined here")


class _Steps(View):
    __slots__ = ("_identity", "_scope")

    def __init__(self, scope: Scope, identity: Identity) -> None:
        self._scope = scope
        self._identity = identity

    def __getitem__(self, step_id: str) -> Any:
        scope: Scope | None = self._scope
        while scope is not None:
            if step := scope.steps.get(step_id):
                return _view(step, self._identity)
            scope = scope.outer
        # Validation has vouched for the id, so it is inside a block that never started.
        return {"state": Status.PENDING.value}


def _view(step: StepState, identity: Identity) -> Any:
    return (LoopResults if step.plan.kind is Kind.LOOP else _Step)(step, identity)


class LoopResults(Sequence[Any]):
    """A list of each item's result, which also has a `state`."""

    __slots__ = ("_identity", "_step", "state")

    def __init__(self, step: StepState, identity: Identity) -> None:
        self._step = step
        self._identity = identity
        self.state = step.status.value

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [_view(item, self._identity) for item in self._step.children[index]]
        return _view(self._step.children[index], self._identity)

    def __len__(self) -> int:
        return len(self._step.children)


class _Step(View):
    __slots__ = ("_identity", "_step")

    def __init__(self, step: StepState, identity: Identity) -> None:
        self._step = step
        self._identity = identity

    def _parts(self) -> Mapping[str, Any]:
        step = self._step
        if step.plan.kind in (Kind.SEQUENCE, Kind.PARALLEL):
            return _Members(step, self._identity)
        if step.result is not None:
            return _Result(step.result) if step.plan.kind is Kind.ACTION else step.result
        # The body of a refusal is not a result: an undo must never be aimed by an id found in it.
        answer = step.forward and step.forward.outcome and step.forward.outcome.result
        return {key: answer[key] for key in ("status", "exit_code") if answer and key in answer}

    def _keys(self) -> list[str]:
        return ["state", *self._parts()]

    def __getitem__(self, key: str) -> Any:
        step = self._step
        if key == "state":
            return step.status.value
        try:
            return self._parts()[key]
        except KeyError:
            if key == "error":
                return step.error or ""
            if key == "key" and step.plan.kind is Kind.ACTION:
                return self._identity.key(step.path, Role.FORWARD)
            if key in ("item", "index") and step.scope.loop is not None:
                return step.scope.loop[key]
            if step.result is None and not step.children:
                raise MissingError(f"step {step.path} has no result") from None
            raise


class _Members(View):
    """The steps of a group, by id."""

    __slots__ = ("_group", "_identity")

    def __init__(self, group: StepState, identity: Identity) -> None:
        self._group = group
        self._identity = identity

    def _keys(self) -> list[str]:
        return [child.plan.id for child in self._group.children]

    def __getitem__(self, step_id: str) -> Any:
        return _view(self._group.scope.steps[step_id], self._identity)


class _Result(View):
    """An action's result. JSON is parsed on demand, and an incomplete text is never handed out."""

    __slots__ = ("_fields",)

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def _keys(self) -> list[str]:
        return [key for key in self._fields if key != "incomplete"]

    def __getitem__(self, key: str) -> Any:
        fields = self._fields
        if key == "json":
            return self._parse("text" if "text" in fields else "stdout")
        if why := fields.get("incomplete", {}).get(key):
            raise ExpressionError(f"{key} cannot be used: {why}")
        return _Headers(fields[key]) if key == "headers" else fields[key]

    def _parse(self, key: str) -> Any:
        text = self[key]
        try:
            return _parse_json(text)
        except (ValueError, RecursionError) as error:
            raise MissingError(f"{key} is not JSON ({error})") from None


# So that a loop does not parse the same long reply again for each item.
_parse_json = lru_cache(maxsize=8)(json.loads)


class _Headers(dict[str, str]):
    def __missing__(self, name: str) -> str:
        if not isinstance(name, str) or name == name.lower():
            raise KeyError(name)
        return self[name.lower()]
