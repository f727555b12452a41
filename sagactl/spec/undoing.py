"""What a step's compensations and probe tell about how safely it can be undone."""

import re
from collections.abc import Iterator
from contextlib import suppress

from sagactl.core.plan import ExpressionError, Step
from sagactl.spec.expressions import Expression, Reference
from sagactl.spec.request_templates import method_of
from sagactl.spec.schema import ACTION_KEYS
from sagactl.spec.templates import bare_expression, split, texts_in
from sagactl.spec.walking import Document, compensations_of

# A step has these even if it never got a result.
_ALWAYS_THERE = {"state", "error", "key", "item", "index"}


def is_undone_by_key(step: Document, defaults: Document) -> bool:
    env = defaults.get("env", {}) | step.get("env", {})
    return any(_names_key(undo, step["id"], env) for _, undo in compensations_of(step))


def _names_key(undo: Document, step_id: str, env: Document) -> bool:
    words = set(re.findall(r"\w+", " ".join([undo.get("shell", ""), *undo.get("exec", ())])))
    # A header that carries the key does not aim the request.
    aim = {
        "http": {key: value for key, value in undo.get("http", {}).items() if key != "headers"},
        "env": {name: text for name, text in env.items() if name in words} | undo.get("env", {}),
        **{key: undo.get(key) for key in ("exec", "stdin", "cwd", "publish")},
    }
    keys = {("step", "key"), ("steps", step_id, "key")}
    return "SAGA_FORWARD_KEY" in words or not keys.isdisjoint(_references(aim, "key"))


def deletes_by_name(step: Document) -> bool:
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


def written_undos(step: Step) -> list[Document]:
    """A compiled step's compensations, as its file has them."""
    return [undo for _, undo in compensations_of(step.spec)]


def undo_calls(step: Step) -> list[dict[str, object]]:
    """Its compensations, less what has no bearing on what they do."""
    keys = (*ACTION_KEYS, "env", "cwd", "stdin")
    return [{key: undo.get(key) for key in keys} for undo in written_undos(step)]


def needs_own_result(undo: Document, step_id: str) -> bool:
    return bool(own_fields(undo, step_id) - _ALWAYS_THERE)


def own_fields(undo: Document, step_id: str) -> set[str | int]:
    """The fields of its own step that a compensation reads; `*` stands for all."""
    own = (path for path in _references(undo, step_id) if path[:2] == ("steps", step_id))
    return {path[2] if path[2:] else "*" for path in own}


def _references(action: Document, word: str) -> Iterator[Reference]:
    """Only of the expressions that have this word in them, which spares loading the parser."""
    # `validate` reports an expression that does not parse.
    with suppress(ExpressionError):
        parts = [part for _, text in texts_in(action) for part in split(text)]
        if "when" in action:
            parts.append(bare_expression(action["when"]))
        for part in parts:
            if isinstance(part, Expression) and word in part.source:
                yield from part.references()


def probe_of(step: Document) -> Document | None:
    """With `if_exists`, a 404 means no, and a thing that has a URL needs no probe written."""
    probe: Document | None = step.get("probe")
    if "if_exists" not in step:
        return probe
    if probe is None and (http := _address_of(step)):
        kept = {key: http[key] for key in ("url", "headers", "query", "auth", "tls") if key in http}
        # A precondition belongs to the write, and would keep a read from finding the thing.
        headers = kept.get("headers", {}).items()
        kept["headers"] = {n: value for n, value in headers if not n.lower().startswith("if-")}
        probe = {"http": kept}
    if probe and "http" in probe and not probe.keys() & {"refused", "absent"}:
        return probe | {"refused": [404]}
    return probe


def _address_of(step: Document) -> Document | None:
    """The request of the step's that names the thing itself."""
    undos = [undo for _, undo in compensations_of(step)]
    candidates = [("PUT", step)]
    if len(undos) == 1 and not needs_own_result(undos[0], step.get("id", "")):
        candidates.append(("DELETE", undos[0]))
    for method, action in candidates:
        http: Document = action.get("http", {})
        if http.get("method", "").upper() == method and "url" in http:
            return http
    return None
