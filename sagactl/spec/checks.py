"""What the JSON Schema cannot say: which keys go together, and what is likely a trap."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from sagactl.core.plan import ExpressionError
from sagactl.errors import did_you_mean
from sagactl.spec.compiler import FAILED_STEP, sleep_template
from sagactl.spec.credentials import HomeOrigin
from sagactl.spec.inputs import Input, Inputs
from sagactl.spec.problems import Finding, Path
from sagactl.spec.references import References
from sagactl.spec.request_templates import JSON_AS_TEXT, PAYLOAD_KEYS, is_json_text, method_of
from sagactl.spec.schema import ACTION_KEYS, ACTION_PROPERTIES, BODY_KEYS, COMMAND_KEYS
from sagactl.spec.script_checks import check_script
from sagactl.spec.shape import check_input_schema, check_shape
from sagactl.spec.sources import check_sources
from sagactl.spec.templates import OPENING, bare_expression, texts_in
from sagactl.spec.undoing import probe_of
from sagactl.spec.variables import expand_vars
from sagactl.spec.walking import (
    Document,
    actions_of,
    all_steps,
    kind_of,
    sources_of,
)

_ONLY_WITH_ACTION = {
    *ACTION_PROPERTIES,
    "compensate",
    "compensation_retry",
    "probe",
    "if_exists",
    "settle",
}
# Other tools' placeholders, which would be sent as they stand.
_LOOKALIKE = re.compile(r"(?:(?<!\$)\{\{|\$\{)\s*((?:inputs|steps|secrets|run|step)\.\w[\w.]*)")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


class Checks:
    """Finds all that is wrong with a document.

    Values of the wrong shape are taken out of it, so that the rest can still be checked.
    """

    def __init__(self, document: Any) -> None:
        self.findings = check_shape(document)
        self.secrets: set[str] = set()
        self.document: Document = document if isinstance(document, dict) else {}
        # The mappings that have lost a key: that one seems missing from them is no news.
        self._pruned: set[Path] = set()
        self._prune(self.findings)
        for name, schema in self.document.get("inputs", {}).items():
            findings = check_input_schema(schema, ("inputs", name))
            self._prune(findings, depth=3)
            self.findings += findings
        if "vars" in self.document:
            self.findings += expand_vars(self.document)

    def _prune(self, findings: list[Finding], depth: int | None = None) -> None:
        for path in sorted({f.path[:depth] for f in findings if f.path}, key=len, reverse=True):
            holder: Any = self.document
            for key in path[:-1]:
                holder = holder[key]
            if isinstance(holder, list):
                holder[int(path[-1])] = None
            elif path[:-1] == ("inputs",):
                holder[path[-1]] = {}
            else:
                holder.pop(path[-1], None)
            self._pruned.add(path[:-1])

    def check_meaning(self, child: Callable[[Document], Document | None], root: Document) -> None:
        """`child` gives a `saga:` step's document, if that is sound. `root` is the run's saga."""
        document = self.document
        references = References(document, child)
        self.secrets = references.secrets | set(filter(None, document.get("secrets", ())))
        self.findings += [
            *references.findings,
            *self._inputs(),
            *_trigger(document),
            *_lookalikes(document, ()),
        ]
        for name, source in sources_of(document).items():
            at = ("secrets", name)
            self.findings += self._exactly_one(source, at, ("http", *COMMAND_KEYS))
            self.findings += self._action(source, at, source)
        ids: set[str | None] = set()
        for path, step in all_steps(document):
            if step.get("id", "") in ids:
                message = f"duplicate step id '{step['id']}'; ids are unique in a file"
                self.findings.append(Finding((*path, "id"), message))
            ids.add(step.get("id"))
            self.findings += self._step(step, path)
            if "saga" in step and (saga := child(step)) is not None:
                self.findings += _child_saga(step, path, saga)
        if all(finding.is_warning for finding in references.findings):
            self.findings += HomeOrigin(document).findings()
            self.findings += check_sources(document, root, references.secrets_outside_calls)

    def _inputs(self) -> Iterator[Finding]:
        seen: dict[str, str] = {}
        for name, schema in self.document.get("inputs", {}).items():
            if seen.setdefault(name.upper(), name) != name:
                message = f"'{name}' and '{seen[name.upper()]}' would share one $INPUT_ variable"
                yield Finding(("inputs", name), message, at_key=True)
            # A default of null is the way to make an input optional.
            if schema.get("default") is not None:
                path = ("inputs", name, "default")
                for fault in Input(name, schema).faults(schema["default"]):
                    yield Finding(path, f"the default does not fit: {fault}")
                for text_path, _ in texts_in(schema["default"], path):
                    yield Finding(text_path, "a default is plain data, and has no placeholders")

    def _step(self, step: Document, path: Path) -> Iterator[Finding]:
        yield from self._exactly_one(step, path, BODY_KEYS)
        kind = kind_of(step)
        if kind is None:
            return
        misplaced = {
            "with": "it goes with 'saga'" if kind != "saga" else "",
            "concurrency": "it goes with 'foreach' or 'parallel'"
            if "foreach" not in step and kind != "parallel" and path not in self._pruned
            else "",
        }
        if kind in ACTION_KEYS:
            for action_path, action in actions_of(step, path):
                yield from self._action(action, action_path, step)
        else:
            reason = f"it goes with an action, not with '{kind}'"
            misplaced |= dict.fromkeys(_ONLY_WITH_ACTION - set(ACTION_KEYS), reason)
        if path[0] != "steps":
            misplaced |= dict.fromkeys(["compensate", "pivot"], f"'{path[0]}' is never undone")
            if step.get("on_failure", "continue") != "continue":
                misplaced["on_failure"] = f"in '{path[0]}' it can only be continue"
        if path[0] == "escalate":
            misplaced |= dict.fromkeys(["sleep", "approval"], "an escalation cannot wait")
        for key in step:
            if misplaced.get(key):
                message = f"'{key}' does nothing here: {misplaced[key]}"
                yield Finding((*path, key), message, at_key=True)
        if kind == "sleep" and step["sleep"] != {} and not any(texts_in(step["sleep"])):
            try:
                sleep_template(step["sleep"])({})
            except ExpressionError as error:
                yield Finding((*path, "sleep"), str(error))
        if kind in ACTION_KEYS:
            yield from _ownership(step, path)

    def _exactly_one(self, spec: Document, path: Path, keys: tuple[str, ...]) -> Iterator[Finding]:
        present = [key for key in spec if key in keys]
        if not present and path not in self._pruned:
            yield Finding(path, f"there is nothing to do here; add one of {', '.join(keys)}")
        yield from _at_most_one(spec, path, keys)

    def _action(self, action: Document, path: Path, step: Document) -> Iterator[Finding]:
        if action is not step:
            yield from self._exactly_one(action, path, ACTION_KEYS)
        if (kind := kind_of(action)) in ("http", "publish"):
            # A step's env and cwd also serve its compensations and its probe.
            lends = action is step and any(
                kind_of(a) in COMMAND_KEYS for _, a in actions_of(step, path)
            )
            for key in ("stdin", "atomic", *(() if lends else ("env", "cwd"))):
                if key in action:
                    yield Finding((*path, key), f"'{key}' is for commands, not {kind}", at_key=True)
        if "publish" in action:
            yield from _publish(action, path)
        if "http" in action:
            yield from _http(action["http"], (*path, "http"))
        if "shell" in action:
            inputs = self.document.get("inputs", {})
            scalars = [n for n, s in inputs.items() if s.get("type") not in ("array", "object")]
            layers = (self.document.get("defaults", {}), step, action)
            env = {name for layer in layers for name in layer.get("env", ())}
            yield from check_script(action["shell"], (*path, "shell"), scalars, env)
        if both := {*action.get("ok", ())} & {*action.get("refused", ())} - {None}:
            yield Finding((*path, "refused"), f"{min(both)} is in both ok and refused")
        is_write = "http" in action and method_of(action["http"]) in ("POST", "PATCH")
        if "poll" in action and is_write and "idempotent" not in action:
            message = (
                "each round of this poll sends the request again under a new key, and so acts "
                "again; poll a GET in a step of its own, or say `idempotent: true`"
            )
            yield Finding((*path, "poll"), message, is_warning=True, at_key=True)
        if "poll" in action and (action.get("idempotent") is False or path[-1] == "probe"):
            message = (
                f"{'a probe' if path[-1] == 'probe' else 'what is not idempotent'} cannot poll"
            )
            yield Finding((*path, "poll"), message)


def _ownership(step: Document, path: Path) -> Iterator[Finding]:
    if "settle" in step and "http" not in step:
        yield Finding((*path, "settle"), "'settle' is for http", at_key=True)
    if "if_exists" not in step:
        return
    if (probe := probe_of(step)) is None:
        message = "'if_exists' needs a probe, which finds out whether the thing is there"
        yield Finding((*path, "if_exists"), message, at_key=True)
    elif not probe.keys() & {"refused", "absent"}:
        message = (
            "with 'if_exists' the probe must be able to say no; add `refused: [1]` with the exit "
            "code that means that, or `absent: EXPR`"
        )
        yield Finding((*path, "probe"), message, at_key=True)


def _lookalikes(value: Any, path: Path) -> Iterator[Finding]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _lookalikes(item, (*path, key))
    elif isinstance(value, str) and (match := _LOOKALIKE.search(value)):
        message = f"'{match[0]}' stays as it is; a placeholder is written ${{{{ {match[1]} }}}}"
        yield Finding(path, message, is_warning=True)


def _at_most_one(spec: Document, path: Path, keys: tuple[str, ...]) -> Iterator[Finding]:
    present = [key for key in spec if key in keys]
    for key in present[1:]:
        yield Finding((*path, key), f"'{key}' and '{present[0]}' exclude each other", at_key=True)


def _publish(action: Document, path: Path) -> Iterator[Finding]:
    for key in action.keys() & {"ok", "refused", "sensitive", "poll"}:
        yield Finding((*path, key), f"'{key}' does nothing with 'publish'", at_key=True)
    data = action["publish"].get("data")
    if isinstance(data, str) and not data.strip().startswith(OPENING):
        yield Finding((*path, "publish", "data"), "'data' must be a mapping, or one placeholder")


def _trigger(document: Document) -> Iterator[Finding]:
    trigger = document.get("trigger", {})
    if "start" in trigger and "key" in document:
        message = "a run that an event starts has its correlation id for a key; remove this one"
        yield Finding(("key",), message, at_key=True)
    if "start" in trigger and trigger["start"] == trigger.get("compensate"):
        yield Finding(("trigger", "compensate"), "one event cannot both start a run and undo it")
    for path, step in all_steps(document) if "failed" in trigger else ():
        if step.get("id") == FAILED_STEP:
            yield Finding((*path, "id"), f"'{FAILED_STEP}' is the step that trigger.failed adds")


def _http(http: Document, path: Path) -> Iterator[Finding]:
    yield from _at_most_one(http, path, PAYLOAD_KEYS)
    url, method = http.get("url", OPENING).strip(), http.get("method", "GET").upper()
    if not url.startswith(OPENING) and not re.match(r"https?://[^/]", url, re.IGNORECASE):
        yield Finding((*path, "url"), "a URL starts with http://, https:// or a placeholder")
    if method not in _METHODS and OPENING not in method:
        suggestion = did_you_mean(method, _METHODS)
        if suggestion or not re.fullmatch("[A-Z-]+", method):
            yield Finding((*path, "method"), f"'{method}' is not a method{suggestion}")
    if _is_encoded_already(http.get("json")):
        yield Finding((*path, "json"), JSON_AS_TEXT)
    if "key" in http.get("tls", ()) and "cert" not in http["tls"]:
        yield Finding((*path, "tls"), "'key' needs 'cert'")


def _is_encoded_already(body: Any) -> bool:
    if is_json_text(body):
        return True
    with suppress(ExpressionError):
        return isinstance(body, str) and bare_expression(body).reading.last_call == "tojson"
    return False


def _child_saga(step: Document, path: Path, child: Document) -> Iterator[Finding]:
    for key in ("key", "lock", "deadline", "limits", "escalate", "trigger"):
        if key in child:
            message = f"the child saga has '{key}', which is for a whole run; move it to this file"
            yield Finding((*path, "saga"), message)
    for key in child.get("outputs", {}).keys() & {"state"}:
        yield Finding((*path, "saga"), f"the child saga's output '{key}' needs another name")
    if path[0] != "steps":
        keys = {*child, *(key for _, inner in all_steps(child) for key in inner)}
        for key in sorted(keys & {"finally", "compensate", "pivot", "saga", "sleep", "approval"}):
            yield Finding((*path, "saga"), f"a saga with '{key}' cannot run inside '{path[0]}'")
    given = step.get("with", {})
    inputs = Inputs(child.get("inputs", {}))
    for name, fault in inputs.resolve(*inputs.as_arguments(given), environ={})[1]:
        is_unknown_yet = name in inputs.declared and any(texts_in(given.get(name)))
        if not is_unknown_yet:
            yield Finding((*path, "with", name), f"input '{name}' of the child saga: {fault}")
