"""What a step's compensations and probe tell about how safely it can be undone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from sagactl.core.plan import ExpressionError, Step
from sagactl.spec.expressions import Reference
from sagactl.spec.kinds.base import Surroundings
from sagactl.spec.kinds.http import method_of
from sagactl.spec.kinds.table import kind_of, program_of
from sagactl.spec.saga import ActionSpec, HttpSpec, StepSpec
from sagactl.spec.templates import bare_expression, expressions_in, without_placeholders
from sagactl.spec.walking import compensations_of

# A step has these even if it never got a result.
NOT_RESULTS = {"state", "error", "key", "item", "index"}


def written(step: Step) -> StepSpec:
    """A compiled step as its file has it. The core keeps this without knowing its type."""
    return cast(StepSpec, step.spec)


def written_undos(step: Step) -> list[ActionSpec]:
    return [undo for _, undo in compensations_of(written(step))]


def is_undone_by_key(step: StepSpec, around: Surroundings) -> bool:
    keys = ("step", "key"), ("steps", step["id"], "key")
    undos = compensations_of(step)
    return any(is_aimed_by(undo, around, "SAGA_FORWARD_KEY", *keys) for _, undo in undos)


def is_aimed_by(undo: ActionSpec, around: Surroundings, variable: str, *names: Reference) -> bool:
    """Whether the variable or one of the names has a say in which thing the undo acts on."""
    kind, words, own = kind_of(undo), words_of(undo), undo.get("env", {})
    env = [text for name, text in around.env(undo).items() if name in words or name in own]
    aim = [kind and kind.aim(undo), env, undo.get("stdin"), undo.get("cwd")]
    return variable in words or any(name in _references(aim, str(name[-1])) for name in names)


def words_of(action: ActionSpec) -> set[str]:
    """Among them are the names of the variables that its command reads."""
    return set(re.findall(r"\w+", without_placeholders(program_of(action))))


def deletes_by_name(step: StepSpec) -> bool:
    """Whether only the request's answer can tell if what its undo deletes is the run's own."""
    http = step.get("http")
    if http is None or "if_exists" in step:
        return False
    is_guarded = "if-none-match" in map(str.lower, http.get("headers", ()))
    return (is_guarded or method_of(http) == "POST") and any(
        method_of(undo.get("http", {})) == "DELETE"
        and "when" not in undo
        and not needs_own_result(undo, step["id"])
        and not any(path[:2] == ("run", "id") for path in _references(undo, "run"))
        for _, undo in compensations_of(step)
    )


def needs_own_result(undo: ActionSpec, step_id: str) -> bool:
    return bool(own_fields(undo, step_id) - NOT_RESULTS)


def own_fields(undo: ActionSpec, step_id: str) -> set[str | int]:
    """The fields of its own step that a compensation reads; `*` stands for all."""
    read = _references(undo, step_id, undo.get("when"))
    own = (path for path in read if path[:2] == ("steps", step_id))
    return {path[2] if path[2:] else "*" for path in own}


def _references(value: object, word: str, condition: str | None = None) -> Iterator[Reference]:
    """Only of the expressions that have this word in them, which spares loading the parser."""
    # `validate` reports an expression that does not parse.
    with suppress(ExpressionError):
        parts = list(expressions_in(value))
        if condition is not None:
            parts.append(bare_expression(condition))
        for part in parts:
            if word in part.source:
                yield from part.references()


def probe_of(step: StepSpec) -> ActionSpec | None:
    """With `if_exists`, a 404 means no, and a thing that has a URL needs no probe written."""
    probe = step.get("probe")
    if "if_exists" not in step:
        return probe
    if probe is None and (http := _address_of(step)):
        kept = {key: http.get(key) for key in ("url", "query", "auth", "tls") if key in http}
        read = cast(HttpSpec, kept)
        # A precondition belongs to the write, and would keep a read from finding the thing.
        headers = http.get("headers", {}).items()
        read["headers"] = {n: value for n, value in headers if not n.lower().startswith("if-")}
        probe = {"http": read}
    if probe and "http" in probe and not probe.keys() & {"refused", "absent"}:
        return probe | {"refused": [404]}
    return probe


def _address_of(step: StepSpec) -> HttpSpec | None:
    """The request of the step's that names the thing itself."""
    undos = [undo for _, undo in compensations_of(step)]
    candidates: list[tuple[str, ActionSpec]] = [("PUT", step)]
    if len(undos) == 1 and not needs_own_result(undos[0], step.get("id", "")):
        candidates.append(("DELETE", undos[0]))
    for method, action in candidates:
        http = action.get("http", {})
        if http.get("method", "").upper() == method and "url" in http:
            return http
    return None
