"""Checks that every expression parses, and names only what will exist when it is evaluated."""

from collections.abc import Callable, Collection, Iterable
from itertools import islice
from typing import NamedTuple, cast

from sagactl.core.plan import ExpressionError
from sagactl.core.values.model import as_text, kind_of_value
from sagactl.core.values.names import EPILOGUE_FIELDS, RUN_FIELDS
from sagactl.errors import did_you_mean
from sagactl.spec.compiler import is_about_item
from sagactl.spec.kinds.table import KINDS, body_key, kind_of
from sagactl.spec.language.documents import Document, tags_in
from sagactl.spec.language.expressions import Expression, Reference
from sagactl.spec.language.paths import spelt
from sagactl.spec.language.templates import bare_expression, split, texts_in
from sagactl.spec.problems import Finding, Path
from sagactl.spec.reading.scalars import typed
from sagactl.spec.saga import ActionSpec, Saga, StepSpec
from sagactl.spec.secret_sources import is_expression
from sagactl.spec.snapshots import snapshot_of
from sagactl.spec.undoing import probe_of
from sagactl.spec.walking import actions_of, all_steps, children_of, page_expressions, sources_of

_FIELDS: dict[str, Collection[str]] = {
    **{key: kind.result_fields for key, kind in KINDS.items()},
    "approval": ("approved", "by", "answered_at", "note", "inputs"),
    "sleep": (),
    "assert": (),
}
_ALWAYS_THERE = ("state", "error")
# The keys of an action whose placeholders are filled in as its call is made.
_IN_CALL = (
    *(key for key, kind in KINDS.items() if kind.has_placeholders),
    *("env", "cwd", "stdin", "host", "sudo"),
)
_TEMPLATE = ("file", "template", "parts")
_INPUT_TYPES = {
    "string": "text",
    "integer": "a number",
    "number": "a number",
    "boolean": "true or false",
}
# Each compares a name with all others, which in a huge file would take minutes.
_MOST_SUGGESTIONS = 50


class _Place(NamedTuple):
    """Where an expression stands, as far as that decides what it may name."""

    step: StepSpec | None = None
    # The ids of the loops around it.
    loops: tuple[str, ...] = ()
    is_compensation: bool = False
    is_epilogue: bool = False
    # The kind of action whose `result` it may name.
    result: str | None = None
    # For `key` and `lock`, which are worked out before there is a run.
    only_inputs: bool = False
    # For a fetched secret's source, which serves every step and may serve many runs.
    is_source: bool = False
    # It is filled in as a call is made, when there is time to fetch a secret.
    is_in_call: bool = False
    # Its step's snapshot has been read by then.
    is_after_reading: bool = False
    # In a template: its own variables, and its name and line.
    locals: frozenset[str] = frozenset()
    line: str = ""


class References:
    def __init__(self, document: Saga, child: Callable[[StepSpec], Saga | None]) -> None:
        self.findings: list[Finding] = []
        self._absences = 0
        self.secrets: set[str] = set()
        # Where a secret is read by the machine, which cannot wait for one to be fetched.
        self.secrets_outside_calls: list[tuple[Path, str]] = []
        self._document = document
        self._child = child
        self._steps = {step["id"]: step for _, step in all_steps(document) if "id" in step}
        # For each step inside a loop, the innermost one.
        self._loop_of = {
            inner.get("id"): step.get("id")
            for path, step in all_steps(document)
            if "foreach" in step
            for _, inner in all_steps(step, path)
        }
        # The steps that have had their turn by now, in order.
        self._earlier: dict[str, None] = {}

        self._data(document.get("key"), ("key",), _Place(only_inputs=True))
        self._data(document.get("lock"), ("lock",), _Place(only_inputs=True))
        for name, source in sources_of(document).items():
            place = _Place(is_source=True, is_in_call=True)
            self._action(source, ("secrets", name), place)
            judging = place._replace(result=body_key(source) or "")
            if "value" in source:
                self._bare(source["value"], ("secrets", name, "value"), judging)
            if is_expression(ttl := source.get("ttl")):
                self._bare(ttl, ("secrets", name, "ttl"), judging)
        for path, step in children_of(document, (), "steps"):
            self._step(step, path, _Place())
        self._data(document.get("outputs"), ("outputs",), _Place())
        if "expect" in document:
            self._bare(document["expect"], ("expect",), _Place())
        anywhere = _Place({}, loops=("",), is_in_call=True)
        self._data(document.get("defaults"), ("defaults",), anywhere)
        for path, step in children_of(document, (), "finally", "escalate"):
            self._step(step, path, _Place(is_epilogue=True))

    def _step(self, step: StepSpec, path: Path, around: _Place) -> None:
        outside = place = around._replace(step=step)
        if "foreach" in step:
            if isinstance(items := step["foreach"], str):
                self._bare(items, (*path, "foreach"), outside)
            else:
                self._data(items, (*path, "foreach"), outside)
            for key in ("max_failures", "concurrency"):
                self._data(step.get(key), (*path, key), outside)
            place = outside._replace(loops=(*outside.loops, step.get("id", "")))
        if "when" in step:
            self._bare(
                step["when"], (*path, "when"), place if is_about_item(step["when"]) else outside
            )
        if "assert" in step:
            self._bare(step["assert"], (*path, "assert"), place)
        for key in ("with", "sleep"):
            self._data(step.get(key), (*path, key), place)
        self._data(step.get("approval", {}).get("prompt"), (*path, "approval", "prompt"), place)
        for action_path, action in actions_of(step, path):
            is_compensation = action_path[len(path) :][:1] in (("compensate",), ("on_change",))
            is_later = action is not step.get("snapshot")
            inside = place._replace(is_compensation=is_compensation, is_after_reading=is_later)
            self._action(action, action_path, inside)

        for child_path, child in children_of(step, path, "steps", "finally"):
            self._step(child, child_path, place)
        # A parallel step cannot count on its siblings.
        branches = []
        for child_path, child in children_of(step, path, "parallel"):
            known = len(self._earlier)
            self._step(child, child_path, place)
            branches += [self._earlier.popitem()[0] for _ in range(len(self._earlier) - known)]
        self._earlier |= dict.fromkeys([*branches, step.get("id", "")])

    def _action(self, action: ActionSpec, path: Path, place: _Place) -> None:
        of_pages = page_expressions(action, path)
        for key in _IN_CALL:
            for text_path, text in texts_in(action.get(key), (*path, key)):
                if text_path not in of_pages and text_path[len(path) :][:3] != _TEMPLATE:
                    self._check(split, text, text_path, place._replace(is_in_call=True))
        if isinstance(template := action.get("file", {}).get("template"), dict):
            self._template(cast(Document, template), (*path, *_TEMPLATE[:2]), place)
        judging = place._replace(result=body_key(action) or "")
        for text_path, text in of_pages.items():
            self._bare(text, text_path, judging)
        for key in ("expect", "absent") if place.is_source else ("expect", "absent", "value"):
            if isinstance(condition := action.get(key), str):
                self._bare(condition, (*path, key), judging)
        if place.is_compensation and "when" in action:
            self._bare(action["when"], (*path, "when"), place)
        if "until" in action.get("poll", ()):
            self._bare(action["poll"]["until"], (*path, "poll", "until"), judging)

    def _template(self, document: Document, path: Path, place: _Place) -> None:
        for tag, bound in tags_in(document["parts"]):
            at = place._replace(is_in_call=True, line=f"{document['name']}:{tag['line']}: ")
            self._check(split, tag["value"], path, at._replace(locals=bound))
            if "only" in tag:
                self._check(split, tag["only"], path, at._replace(locals=bound | {*tag["names"]}))

    def _data(self, value: object, path: Path, place: _Place) -> None:
        for text_path, text in texts_in(value, path):
            self._check(split, text, text_path, place)

    def _bare(self, text: str, path: Path, place: _Place) -> None:
        self._check(lambda text: [bare_expression(text)], text, path, place)

    def _check(
        self, parse: Callable[[str], Iterable[object]], text: str, path: Path, place: _Place
    ) -> None:
        try:
            expressions = [part for part in parse(text) if isinstance(part, Expression)]
        except ExpressionError as error:
            self.findings.append(Finding(path, f"{place.line}{error}"))
            return
        for expression in expressions:
            try:
                for reference in expression.references():
                    if reference[0] not in place.locals:
                        self._reference(reference, expression, path, place)
                for compared, constant in expression.reading.comparisons:
                    if not (compared and compared[0] in place.locals):
                        self._comparison(compared, constant, place)
                if expression.reading.ambiguity:
                    raise ExpressionError(expression.reading.ambiguity)
            except ExpressionError as error:
                message = f"{place.line}`{expression.source[:200]}`: {error}"
                self.findings.append(Finding(path, message))

    def _comparison(self, name: Reference | None, constant: object, place: _Place) -> None:
        kind, other = self._type_of(name, place), kind_of_value(constant)
        if kind is None or constant is None or kind == other:
            return
        shown = spelt(name)
        if kind != "text":
            is_quoted = isinstance(constant, str) and kind_of_value(typed(constant)) == kind
            fix = f"write {constant} with no quotes" if is_quoted else f"compare it with {kind}"
        elif other == "a number":
            fix = f"write `{shown} | {'int' if isinstance(constant, int) else 'float'}`"
        else:
            fix = f"write '{as_text(constant)}' in quotes"
        raise ExpressionError(f"{shown} is {kind}, and is compared with {other}; {fix}")

    def _type_of(self, name: Reference | None, place: _Place) -> str | None:
        """If that is known before the run."""
        match name:
            case None | ("secrets", _) | ("step", _):
                return "text"
            case ("inputs", str(input)):
                return _INPUT_TYPES.get(str(self._document["inputs"][input].get("type")))
            case ("result", *keys):
                return _type_in_result(place.result, keys)
            case ("steps", str(step), *keys):
                return self._type_in_step(self._steps[step], keys)
        return None

    def _type_in_step(self, step: StepSpec, keys: list[str | int]) -> str | None:
        if "foreach" in step and keys and isinstance(keys[0], int):
            keys = keys[1:]
        if body_key(step) in KINDS:
            if keys in (["changed"], ["before", "exists"]):
                return "true or false"
            if keys[:1] == ["before"]:
                return _type_in_result(body_key(snapshot_of(step) or {}), keys[1:])
            return _type_in_result(body_key(step), keys)
        if "approval" in step and len(keys) == 2 and keys[0] == "inputs":
            return _INPUT_TYPES.get(str(step["approval"]["inputs"][str(keys[1])].get("type")))
        for _, member in children_of(step, ()):
            if [member.get("id")] == keys[:1]:
                return self._type_in_step(member, keys[1:])
        return None

    def _reference(self, name: Reference, whole: Expression, path: Path, place: _Place) -> None:
        root, *keys = name
        known = ["inputs"] if place.only_inputs else ["inputs", "steps", "secrets", "run"]
        if place.is_source:
            known = ["inputs", "secrets"]
        if place.step is not None:
            known.append("step")
        if place.result is not None:
            known.append("result")
        if place.loops:
            known += ["item", "index"]
        if root not in known:
            raise ExpressionError(self._unknown_root(str(root), known))
        if root == "secrets" and not keys:
            raise ExpressionError("name one secret, as in secrets.API_TOKEN")
        if not keys:
            return
        if root == "secrets":
            self.secrets.add(str(keys[0]))
            if not place.is_in_call:
                self.secrets_outside_calls.append((path, str(keys[0])))
        elif root == "inputs":
            self._require(keys[0], self._document.get("inputs", ()), "there is no input")
        elif root == "run":
            fields = (*RUN_FIELDS, *(EPILOGUE_FIELDS if place.is_epilogue else ()))
            self._require(keys[0], fields, "here, run has no")
        elif root == "step":
            self._require(keys[0], ("id", "key", "started_at"), "step has no")
        elif root == "result" and place.result in _FIELDS:
            cookies = ("cookies",) if place.is_source and place.result == "http" else ()
            self._require(keys[0], (*_FIELDS[place.result], *cookies), "the result has no")
        elif root == "steps":
            self._require(keys[0], self._steps, "there is no step")
            self._step_reference(str(keys[0]), keys[1:], whole, path, place)

    def _unknown_root(self, root: str, known: list[str]) -> str:
        if root in self._document.get("inputs", ()):
            return f"write inputs.{root}"
        if root in self._steps and "steps" in known:
            return f"write steps.{root}"
        if root == "vars":
            return "the saga has no `vars`"
        if root == "env":
            return "declare an input with `env: NAME`, or write secrets.NAME"
        if root == "null":
            return "write none, not null"
        suggestion = did_you_mean(root, known) or f"; there is: {', '.join(known)}"
        return f"'{root}' is undefined here{suggestion}"

    def _step_reference(
        self, step_id: str, keys: list[str | int], whole: Expression, path: Path, place: _Place
    ) -> None:
        target = self._steps[step_id]
        loop = self._loop_of.get(step_id)
        if loop is not None and loop not in place.loops:
            raise ExpressionError(
                f"{step_id} runs once for each item; write steps.{loop}[0].{step_id}"
            )
        is_this_item = step_id in place.loops
        if is_this_item and keys[:1] in (["item"], ["index"]):
            return
        self._check_fields(target, keys, is_list="foreach" in target and not is_this_item)
        if step_id in self._earlier:
            return
        if target is place.step and keys[:1] == ["before"] and place.is_after_reading:
            return
        if not place.is_compensation:
            hint = "; its own answer is `result`" if target is place.step and place.result else ""
            raise ExpressionError(f"step {step_id} cannot have run yet{hint}")
        if keys[:1] in (["state"], ["error"], ["key"], ["changed"]) or whole.reading.has_fallback:
            return
        if target is not place.step:
            raise ExpressionError(f"step {step_id} may not have run when this one is undone")
        if probe_of(target) is None:
            fix = "${{ step.key }} instead, or give the step a probe"
            fix = f"steps.{step_id}.before instead" if snapshot_of(target) else fix
            message = (
                f"this compensation needs the result of {step_id}, which never comes if the step "
                f"is left in doubt; undo by {fix}"
            )
            self.findings.append(Finding(path, message, is_warning=True))

    def _check_fields(self, step: StepSpec, keys: list[str | int], is_list: bool) -> None:
        if not keys or keys[0] == "state" or (is_list and keys[0] == "failed"):
            return
        step_id, kind = step.get("id"), body_key(step)
        if is_list:
            if not isinstance(keys[0], int):
                hint = f"write steps.{step_id}[0], or pass steps.{step_id} to a filter"
                raise ExpressionError(f"{step_id} is a loop, and its results are a list; {hint}")
            if keys[1:2] not in (["item"], ["index"]):
                self._check_fields(step, keys[1:], is_list=False)
        elif kind in _FIELDS:
            own = (*KINDS[kind].fields_of(step), "key") if kind in KINDS else _FIELDS[kind]
            read = snapshot_of(step)
            fields = (*own, *_ALWAYS_THERE, *(("before", "changed") if read else ()))
            self._require(keys[0], fields, f"step {step_id} has no")
            if keys[0] == "before" and keys[1:] and read and (reader := kind_of(read)):
                known = ("exists", "value", *reader.fields_of(read))
                self._require(keys[1], known, f"the snapshot of {step_id} has no")
            if kind == "approval" and keys[0] == "inputs" and keys[1:]:
                asked = step["approval"].get("inputs", ())
                self._require(keys[1], asked, f"step {step_id} asks for no input")
        elif kind == "saga":
            if (child := self._child(step)) is not None:
                outputs = (*child.get("outputs", ()), *_ALWAYS_THERE)
                self._require(keys[0], outputs, f"the saga of {step_id} has no output")
        elif kind is not None:
            members = {member.get("id", ""): member for _, member in children_of(step, ())}
            if keys[0] == "error" and "error" not in members:
                return
            self._require(keys[0], members, f"group {step_id} has no step")
            member = members[str(keys[0])]
            self._check_fields(member, keys[1:], is_list="foreach" in member)

    def _require(self, key: str | int, known: Collection[str], absence: str) -> None:
        if key not in known:
            self._absences += 1
            hint = self._absences <= _MOST_SUGGESTIONS and did_you_mean(key, known)
            listed = ", ".join(islice(known, 10)) or "none"
            raise ExpressionError(f"{absence} '{key}'{hint or f'; known: {listed}'}")


def _type_in_result(kind: str | None, keys: list[str | int]) -> str | None:
    match keys:
        case ["headers", _] | ["state" | "error" | "key"]:
            return "text"
        case [field] if kind and kind in KINDS and field in KINDS[kind].text_fields:
            return "text"
        case [field] if kind and kind in KINDS and field in KINDS[kind].number_fields:
            return "a number"
    return None
