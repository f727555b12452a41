"""What the JSON Schema cannot say: which keys go together, and what is likely a trap."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, cast

from sagactl.core.plan import ExpressionError
from sagactl.core.values.json_types import Fields, Value
from sagactl.errors import UsageError
from sagactl.spec.checking.references import References
from sagactl.spec.checking.schema import ACTION_PROPERTIES, SOURCE_KEYS
from sagactl.spec.checking.shape import check_input_schema, check_shape
from sagactl.spec.checking.shared_files import check_shared_files
from sagactl.spec.compiler import FAILED_STEP, sleep_template
from sagactl.spec.default_headers import HomeOrigin
from sagactl.spec.definition import read_source
from sagactl.spec.inputs.values import Input, Inputs
from sagactl.spec.kinds.base import Surroundings
from sagactl.spec.kinds.table import BODY_KEYS, KINDS, body_key, kind_of, takes_place
from sagactl.spec.language.templates import texts_in
from sagactl.spec.language.variables import expand_vars
from sagactl.spec.places import check_place, hand_down
from sagactl.spec.problems import Finding, Path, at_most_one
from sagactl.spec.saga import ActionSpec, Saga, StepSpec
from sagactl.spec.secret_sources import check_sources
from sagactl.spec.snapshots import check_snapshot, snapshot_of
from sagactl.spec.thresholds import share_of
from sagactl.spec.undoing import probe_of
from sagactl.spec.walking import (
    READS,
    actions_of,
    all_actions,
    all_steps,
    has_snapshot,
    sources_of,
)

_ONLY_WITH_ACTION = {
    *ACTION_PROPERTIES,
    "compensate",
    "compensation_retry",
    "probe",
    "snapshot",
    "if_exists",
    "settle",
}
# Other tools' placeholders, which would be sent as they stand.
_LOOKALIKE = re.compile(r"(?:(?<!\$)\{\{|\$\{)\s*((?:inputs|steps|secrets|run|step)\.\w[\w.]*)")


class Checks:
    """Finds all that is wrong with a document.

    Values of the wrong shape are taken out of it, so that the rest can still be checked.
    """

    def __init__(self, document: Value, read: Callable[[str], bytes] = read_source) -> None:
        """`read` gives the bytes of a template."""
        self.findings = check_shape(document)
        self.secrets: set[str] = set()
        self.document = cast(Saga, document if isinstance(document, dict) else {})
        # The mappings that have lost a key: they are not to be blamed for lacking it too.
        self._pruned: set[Path] = set()
        self._prune(self.findings)
        for path, schema in list(_input_schemas(self.document)):
            findings = check_input_schema(schema, path)
            self._prune(findings, depth=len(path) + 1)
            self.findings += findings
        for path, action in all_actions(self.document):
            self._take_template(action.get("file", {}), (*path, "file", "template"), read)
        if "vars" in self.document:
            self.findings += expand_vars(self.document)

    def _take_template(self, body: Fields, path: Path, read: Callable[[str], bytes]) -> None:
        """Puts the template in the place of its name, so that it is stored with the run."""
        if isinstance(name := body.get("template"), str) and not any(texts_in(name)):
            from sagactl.spec.language.jinja_files import read_template

            try:
                body["template"] = cast(Fields, read_template(read(name), name))
            except (ExpressionError, UsageError, ValueError) as error:
                self.findings.append(Finding(path, str(error)))

    def _prune(self, findings: list[Finding], depth: int | None = None) -> None:
        for path in sorted({f.path[:depth] for f in findings if f.path}, key=len, reverse=True):
            holder: Any = self.document
            for key in path[:-1]:
                holder = holder[key]
            if isinstance(holder, list):
                holder[int(path[-1])] = None
            elif path[:-1] == ("inputs",) or path[-3:-1] == ("approval", "inputs"):
                holder[path[-1]] = {}
            else:
                holder.pop(path[-1], None)
            self._pruned.add(path[:-1])

    def check_meaning(self, child: Callable[[StepSpec], Saga | None], root: Saga) -> None:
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
        self.findings += check_place(
            document.get("defaults", {}).get("ssh", {}), ("defaults", "ssh")
        )
        self.findings += hand_down(document, takes_place)
        for name, source in sources_of(document).items():
            at = ("secrets", name)
            self.findings += self._exactly_one(source, at, SOURCE_KEYS)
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
        for name in self.document.get("inputs", {}):
            if seen.setdefault(name.upper(), name) != name:
                message = f"'{name}' and '{seen[name.upper()]}' would share one $INPUT_ variable"
                yield Finding(("inputs", name), message, at_key=True)
        for at, schema in _input_schemas(self.document):
            if "env" in schema and at[0] != "inputs":
                message = "an approval's input comes with the answer, and not from a variable"
                yield Finding((*at, "env"), message, at_key=True)
            # A default of null is the way to make an input optional.
            if schema.get("default") is not None:
                path = (*at, "default")
                for fault in Input(str(at[-1]), schema).faults(schema["default"]):
                    yield Finding(path, f"the default does not fit: {fault}")
                for text_path, _ in texts_in(schema["default"], path):
                    yield Finding(text_path, "a default is plain data, and has no placeholders")

    def _step(self, step: StepSpec, path: Path) -> Iterator[Finding]:
        yield from self._exactly_one(step, path, BODY_KEYS)
        kind = body_key(step)
        if kind is None:
            return
        actions = actions_of(step, path)
        has_command = any((its := kind_of(a)) and its.is_command for _, a in actions)
        for action_path, action in actions[kind not in KINDS :]:
            yield from self._action(action, action_path, step, has_command and action is step)
        if kind in KINDS:
            yield from _ownership(step, path)
            yield from check_snapshot(step, path) if has_snapshot(step) else ()
        else:
            yield from check_place(step, path)
        misplaced = _misplaced(step, kind, path in self._pruned) | _misplaced_at_end(
            step, kind, path
        )
        for key in step:
            if misplaced.get(key):
                message = f"'{key}' does nothing here: {misplaced[key]}"
                yield Finding((*path, key), message, at_key=True)
        yield from _constants(step, path)
        yield from check_shared_files(step, path)

    def _exactly_one(
        self, spec: ActionSpec, path: Path, keys: Collection[str]
    ) -> Iterator[Finding]:
        if spec.keys().isdisjoint(keys) and path not in self._pruned:
            yield Finding(path, f"there is nothing to do here; add one of {', '.join(keys)}")
        yield from at_most_one(spec, path, keys)

    def _action(
        self, action: ActionSpec, path: Path, step: ActionSpec, lends: bool = False
    ) -> Iterator[Finding]:
        """With `lends`, its `env` and `cwd` serve a compensation or a probe of its step."""
        if action is not step:
            yield from self._exactly_one(action, path, KINDS)
        if (kind := kind_of(action)) and not kind.is_command:
            for key in ("stdin", "atomic", *(() if lends else ("env", "cwd"))):
                if key in action:
                    message = f"'{key}' is for commands, not {kind.key}"
                    yield Finding((*path, key), message, at_key=True)
        yield from check_place(action, path)
        if kind and not kind.takes_place and action is not step:
            for key in action.keys() & {"host", "sudo"}:
                yield Finding((*path, key), f"'{key}' is for commands and files", at_key=True)
        for key in action.keys() & KINDS:
            yield from KINDS[key].check(action, path, Surroundings(self.document, step))
        if both := {*action.get("ok", ())} & {*action.get("refused", ())} - {None}:
            yield Finding((*path, "refused"), f"{min(both)} is in both ok and refused")
        if "poll" in action and (action.get("idempotent") is False or path[-1] in READS):
            what = f"a {path[-1]}" if path[-1] in READS else "what is not idempotent"
            message = f"{what} cannot poll"
            yield Finding((*path, "poll"), message)


def _misplaced(step: StepSpec, kind: str, has_lost_key: bool) -> dict[str, str]:
    """For each key that this step cannot use, why not."""
    is_group, has_items = kind in ("steps", "parallel"), "foreach" in step or has_lost_key
    has_many = has_items or kind == "parallel"
    why = {
        "with": "it goes with 'saga'" * (kind != "saga"),
        "finally": "it goes with 'steps'" * (kind != "steps"),
        "concurrency": "it goes with 'foreach' or 'parallel'" * (not has_many),
        "max_failures": "it goes with 'foreach'" * (not has_items),
    }
    if has_items and step.get("on_failure") == "compensate":
        why["max_failures"] = "with `on_failure: compensate` one failure unwinds the run"
    if kind not in KINDS:
        keys = _ONLY_WITH_ACTION - {*KINDS, *(("env", "host", "sudo") if is_group else ())}
        why |= dict.fromkeys(keys, f"it goes with an action, not with '{kind}'")
    elif not any(takes_place(action) for _, action in actions_of(step, ())):
        why |= dict.fromkeys(["host", "sudo"], "it is for commands and files")
    if kind == "saga":
        why |= dict.fromkeys(["host", "sudo"], "")  # They may step out.
    only_reads = kind in KINDS and "compensate" not in step and KINDS[kind].only_reads(step)
    is_harmless = step.get("compensate") == "none" and not step.keys() & {"file", "snapshot"}
    if kind in ("sleep", "approval", "assert") or only_reads or is_harmless:
        why["on_change"] = "this step changes nothing"
    return why


def _misplaced_at_end(step: StepSpec, kind: str, path: Path) -> dict[str, str]:
    """The same for a step in `escalate`, or in the `finally` of the saga or of a group."""
    section = "finally" if "finally" in path else str(path[0])
    if section == "steps":
        return {}
    keys = ["compensate", "pivot", "max_failures", "on_change", "finally"]
    why = dict.fromkeys(keys, f"'{section}' is never undone")
    if step.get("on_failure", "continue") != "continue":
        why["on_failure"] = f"in '{section}' it can only be continue"
    if section == "escalate":
        why |= dict.fromkeys(["sleep", "approval"], "an escalation cannot wait")
    if "finally" in path[1:]:
        keys = [
            "foreach",
            "probe",
            "snapshot",
            "if_exists",
            "on_failure",
            *[kind] * (kind not in KINDS),
        ]
        why |= dict.fromkeys(keys, "a group's `finally` has only plain actions")
    return why


def _constants(step: StepSpec, path: Path) -> Iterator[Finding]:
    """Values that may be expressions, where they are not."""
    given: dict[str, Any] = dict(step)
    if isinstance(given.get("concurrency"), str) and "foreach" not in step:
        yield Finding((*path, "concurrency"), "only a loop takes an expression or a share here")
    for key in ("max_failures", "concurrency", "sleep"):
        if given.get(key, {}) != {} and not any(texts_in(given[key])):
            try:
                sleep_template(given[key])({}) if key == "sleep" else share_of(key, given[key])(
                    {}, 0
                )
            except ExpressionError as error:
                yield Finding((*path, key), str(error))


def _input_schemas(document: Saga) -> Iterator[tuple[Path, Fields]]:
    """Those of the saga, and those of its approvals."""
    for name, schema in document.get("inputs", {}).items():
        yield ("inputs", name), schema
    for path, step in all_steps(document):
        for name, schema in step.get("approval", {}).get("inputs", {}).items():
            yield (*path, "approval", "inputs", name), schema


def _ownership(step: StepSpec, path: Path) -> Iterator[Finding]:
    if "settle" in step and (kind := kind_of(step)) and not kind.can_settle:
        yield Finding((*path, "settle"), "'settle' is for http", at_key=True)
    if step.get("if_exists") not in ("keep", "fail"):
        return
    key = "snapshot" if has_snapshot(step) else "probe"
    if (probe := snapshot_of(step) or probe_of(step)) is None:
        message = "'if_exists' needs a probe, which finds out whether the thing is there"
        yield Finding((*path, "if_exists"), message, at_key=True)
    elif not probe.keys() & {"refused", "absent"}:
        message = (
            f"with 'if_exists' the {key} must be able to say no; add `refused: [1]` with the exit "
            "code that means that, or `absent: EXPR`"
        )
        yield Finding((*path, key), message, at_key=True)


def _lookalikes(value: object, path: Path) -> Iterator[Finding]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _lookalikes(item, (*path, key))
    elif isinstance(value, str) and (match := _LOOKALIKE.search(value)):
        message = f"'{match[0]}' stays as it is; a placeholder is written ${{{{ {match[1]} }}}}"
        yield Finding(path, message, is_warning=True)


def _trigger(document: Saga) -> Iterator[Finding]:
    trigger = document.get("trigger", {})
    if "start" in trigger and "key" in document:
        message = "a run that an event starts has its correlation id for a key; remove this one"
        yield Finding(("key",), message, at_key=True)
    if "start" in trigger and trigger["start"] == trigger.get("compensate"):
        yield Finding(("trigger", "compensate"), "one event cannot both start a run and undo it")
    for path, step in all_steps(document) if "failed" in trigger else ():
        if step.get("id") == FAILED_STEP:
            yield Finding((*path, "id"), f"'{FAILED_STEP}' is the step that trigger.failed adds")


def _child_saga(step: StepSpec, path: Path, child: Saga) -> Iterator[Finding]:
    for key in ("key", "lock", "deadline", "limits", "escalate", "trigger", "expect"):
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
