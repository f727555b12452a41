"""What a step's compensations and probe tell about how safely it can be undone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from sagactl.core.plan import ExpressionError, Step
from sagactl.spec.kinds.base import Surroundings
from sagactl.spec.kinds.http import method_of, path_of
from sagactl.spec.kinds.table import kind_of, program_of
from sagactl.spec.language.expressions import Reference
from sagactl.spec.language.templates import bare_expression, expressions_in, without_placeholders
from sagactl.spec.saga import ActionSpec, HttpSpec, StepSpec
from sagactl.spec.walking import compensations_of, has_snapshot

# A step has these even if it never got a result.
NOT_RESULTS = {"state", "error", "key", "item", "index", "before", "changed"}
_VARIABLE = re.compile(r"\$\{?(\w+)")


def written(step: Step) -> StepSpec:
    """A compiled step as its file has it. The core keeps this without knowing its type."""
    return cast(StepSpec, step.spec)


def written_undos(step: Step) -> list[ActionSpec]:
    return [undo for _, undo in compensations_of(written(step))]


def is_undone_by_key(around: Surroundings) -> bool:
    keys = ("step", "key"), ("steps", cast(StepSpec, around.step)["id"], "key")
    return _undos_aim_only_by(around, "SAGA_FORWARD_KEY", *keys)


def is_undone_by_run_id(around: Surroundings) -> bool:
    # Only requests count, which spares each run of a script with `$SAGA_ID` the shell's parser.
    are_requests = all("http" in undo for _, undo in compensations_of(cast(StepSpec, around.step)))
    return are_requests and _undos_aim_only_by(around, "SAGA_ID", ("run", "id"))


def _undos_aim_only_by(around: Surroundings, variable: str, *names: Reference) -> bool:
    undos = compensations_of(cast(StepSpec, around.step))
    return bool(undos) and all(_aims_only_by(undo, around, variable, names) for _, undo in undos)


def _aims_only_by(
    undo: ActionSpec, around: Surroundings, variable: str, names: tuple[Reference, ...]
) -> bool:
    """Whether all that the undo acts on is named after the variable, or after one of the names."""

    def has_name(value: object) -> bool:
        return any(name in _references(value, str(name[-1])) for name in names)

    kind, env = kind_of(undo), around.env(undo)
    variables = {
        variable,
        *(name for name in env if _is_one_name(env[name]) and has_name(env[name])),
    }
    if kind is None or not (variables & words_of(undo) or has_name(kind.body(undo))):
        return False
    targets = kind.targets(undo, around)
    return bool(targets) and all(
        _is_one_name(target) and (has_name(target) or variables & set(_VARIABLE.findall(target)))
        for target in targets
    )


def _is_one_name(text: str) -> bool:
    """As opposed to a sentence, or a URL with a query."""
    return "?" not in text and len(without_placeholders(text).split()) < 2


def words_of(action: ActionSpec) -> set[str]:
    """Among them are the names of the variables that its command reads."""
    return set(re.findall(r"\w+", program_of(action)))


def deletion_by_name(step: StepSpec) -> HttpSpec | None:
    """What a request's undo deletes, unless the file makes sure that this is the run's own."""
    for _, undo in compensations_of(step) if "http" in step and "if_exists" not in step else ():
        http = undo.get("http", {})
        if method_of(http) == "DELETE" and not _reads_steps(undo.get("when")):
            # With the step's own result in it, another address is that of what the step made.
            is_same = path_of(http) == path_of(step["http"]) and method_of(step["http"]) == "PUT"
            address: ActionSpec = {"http": {"url": http["url"], "query": http.get("query", {})}}
            if is_same or not needs_own_result(address, step["id"]):
                return step["http"] if is_same else http
    return None


def _reads_steps(condition: str | None) -> bool:
    return any(path[0] == "steps" for path in _references(None, "steps", condition))


def may_overwrite(http: HttpSpec) -> bool:
    """Whether its success leaves it open if the thing was there before."""
    is_guarded = "if-none-match" in map(str.lower, http.get("headers", ()))
    return method_of(http) == "PUT" and not is_guarded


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
    if step.get("if_exists") not in ("keep", "fail") or has_snapshot(step):
        return probe
    if probe is None and (http := _address_of(step)):
        probe = read_of(http)
    if probe and "http" in probe and not probe.keys() & {"refused", "absent"}:
        return probe | {"refused": [404]}
    return probe


def read_of(http: HttpSpec) -> ActionSpec:
    """A GET of what the request acts on, with the same credentials."""
    kept = {key: http.get(key) for key in ("url", "query", "auth", "tls") if key in http}
    read = cast(HttpSpec, kept)
    # A precondition belongs to the write, and would keep a read from finding the thing.
    headers = http.get("headers", {}).items()
    read["headers"] = {n: value for n, value in headers if not n.lower().startswith("if-")}
    return {"http": read}


def look_before(put: HttpSpec, deleted: HttpSpec | None) -> ActionSpec:
    look = read_of(deleted or put)
    own = {name.lower(): value for name, value in put.get("headers", {}).items()}
    if own.get("content-type"):
        # A registry answers 404 for a manifest of a type that was not asked for.
        accept = {"accept": f"{own['content-type']}, */*"}
        look["http"]["headers"] = {**accept, **look["http"]["headers"]}
    return look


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
