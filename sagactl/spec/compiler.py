"""Compiles checked documents to a plan, settling every default."""

import os
from dataclasses import replace
from typing import Any

from sagactl.core.calls import Role
from sagactl.core.names import RunNames
from sagactl.core.plan import (
    RULES,
    Action,
    Breaker,
    ExpressionError,
    IfExists,
    Kind,
    Limits,
    Names,
    Placeholder,
    Plan,
    Policy,
    Poll,
    Retry,
    Source,
    Step,
    Template,
    has_placeholder,
)
from sagactl.spec.credentials import HomeOrigin
from sagactl.spec.durations import parse_duration_s, parse_time
from sagactl.spec.inputs import Inputs
from sagactl.spec.request_templates import (
    command_template,
    http_template,
    method_of,
    publish_template,
)
from sagactl.spec.schema import COMMAND_KEYS
from sagactl.spec.templates import (
    Truth,
    bare_expression,
    data_template,
    origin_template,
    text_template,
)
from sagactl.spec.undoing import (
    deletes_by_name,
    is_undone_by_key,
    needs_own_result,
    own_fields,
    probe_of,
)
from sagactl.spec.walking import Document, compensations_of, kind_of, sources_of

FORWARD_ATTEMPTS = 5
COMPENSATION_ATTEMPTS = 10
PUBLISH_ATTEMPTS = 10**9
FAILED_STEP = "announce_failure"
HTTP_TIMEOUT_S = 30
COMMAND_TIMEOUT_S = 3600
SETTLE_S = 10
MAX_ITEMS = 100_000
# HTTP defines these as safe to send twice.
_IDEMPOTENT_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE")


def compile_plan(documents: dict[str, Document], file: str, rules: int = RULES) -> Plan:
    """`documents` holds the saga at `file` and its children, by absolute path."""
    document = documents[file]
    sources = None
    if sources_of(document):
        from sagactl.spec.sources import compile_sources

        sources = compile_sources(document, os.path.dirname(file))
    compiler = _Compiler(documents, file, pivot=False, compiled={}, sources=sources, rules=rules)
    return Plan(
        document["name"],
        compiler.saga(),
        parse_duration_s(document["deadline"]) if "deadline" in document else None,
        text_template(document["key"]) if "key" in document else None,
        text_template(document["lock"]) if "lock" in document else None,
        _limits(document.get("limits", {})),
        compiler.escalation(),
        rules,
    )


def is_about_item(condition: str) -> bool:
    """Whether the `when` of a loop picks items, as opposed to skipping the whole loop."""
    try:
        return bare_expression(condition).reads("item", "index")
    except ExpressionError:
        return False


class _Compiler:
    def __init__(
        self,
        documents: dict[str, Document],
        file: str,
        pivot: bool,
        compiled: dict[tuple[str, bool], Step],
        sources: dict[str, Source] | None,
        rules: int,
    ) -> None:
        self._sources, self._rules = sources, rules
        self._documents = documents
        self._document = documents[file]
        self._folder = os.path.dirname(file)
        self._defaults = self._document.get("defaults", {})
        self._home = HomeOrigin(self._document)
        self._pivot = pivot
        self._compiled = compiled

    def saga(self) -> Step:
        document = self._document
        policy = Policy(document["on_failure"]) if "on_failure" in document else None
        # A saga cannot step over itself, so `continue` is handed to each of its steps.
        inherited = policy if policy is Policy.CONTINUE else None
        return Step(
            document["name"],
            Kind.SAGA,
            on_failure=None if inherited else policy,
            children=tuple(self._step(s, self._pivot, inherited) for s in document["steps"]),
            outputs=data_template(document["outputs"]) if "outputs" in document else None,
            cleanup=tuple(self._step(s, False, None) for s in _finally_of(document)),
        )

    def escalation(self) -> tuple[Step, ...]:
        """One alert's failure is no reason to keep back the next."""
        specs = self._document.get("escalate", ())
        return tuple(self._step(spec, False, Policy.CONTINUE) for spec in specs)

    def _step(self, spec: Document, pivot: bool, inherited: Policy | None) -> Step:
        policy = Policy(spec["on_failure"]) if "on_failure" in spec else inherited
        step = self._body(spec, pivot or spec.get("pivot", False), policy)
        step.spec, step.on_failure = spec, policy or step.on_failure
        step.continue_when_stuck = spec.get("on_stuck") == "continue"
        when = Truth(spec["when"]) if "when" in spec else None
        if "foreach" not in spec:
            step.when = when
            return step
        picks_items = is_about_item(spec.get("when", ""))
        step.when = when if picks_items else None
        return Step(
            step.id,
            Kind.LOOP,
            when=None if picks_items else when,
            on_failure=policy,
            continue_when_stuck=step.continue_when_stuck,
            children=(step,),
            concurrency=int(spec.get("concurrency", 1)),
            start_values=_items_template(spec["foreach"]),
        )

    def _body(self, spec: Document, pivot: bool, policy: Policy | None) -> Step:
        """A pivot is marked on the leaves: a block has taken effect once any step in it has."""
        step_id, kind = spec["id"], kind_of(spec)
        if kind == "steps":
            children = tuple(self._step(child, pivot, None) for child in spec["steps"])
            return Step(step_id, Kind.SEQUENCE, children=children)
        if kind == "parallel":
            # With `continue`, one branch's failure is not to keep the others from starting.
            inherited = policy if policy is Policy.CONTINUE else None
            children = tuple(self._step(child, pivot, inherited) for child in spec["parallel"])
            width = len(children) if "foreach" in spec else spec.get("concurrency", len(children))
            return Step(step_id, Kind.PARALLEL, children=children, concurrency=int(width))
        if kind == "saga":
            return self._child_saga(spec, pivot)
        if kind == "assert":
            return Step(step_id, Kind.ASSERT, pivot=pivot, condition=Truth(spec["assert"]))
        if kind == "sleep":
            return Step(
                step_id, Kind.SLEEP, pivot=pivot, start_values=sleep_template(spec["sleep"])
            )
        if kind == "approval":
            approval = spec["approval"]
            prompt = text_template(approval.get("prompt", "Continue?"))
            timeout_s = parse_duration_s(approval["timeout"]) if "timeout" in approval else None
            return Step(
                step_id, Kind.APPROVAL, pivot=pivot, start_values=prompt, timeout_s=timeout_s
            )
        probe, is_by_key = probe_of(spec), is_undone_by_key(spec, self._defaults)
        return Step(
            step_id,
            Kind.ACTION,
            pivot=pivot,
            action=self._forward(spec, is_by_key),
            is_undone_by_key=is_by_key,
            deletes_by_name=self._rules > 1 and not is_by_key and deletes_by_name(spec),
            is_rerun_unasked=self._rules == 1
            and not (pivot or compensations_of(spec) or spec.get("idempotent") is False),
            if_exists=IfExists(spec["if_exists"]) if "if_exists" in spec else None,
            is_harmless=spec.get("compensate") == "none" or _only_reads(spec),
            probe=self._action(probe, spec, Role.PROBE) if probe else None,
            compensations=tuple(
                self._compensation(undo, spec) for _, undo in compensations_of(spec)
            ),
        )

    def _child_saga(self, spec: Document, pivot: bool) -> Step:
        file = spec["saga"]
        if (file, pivot) not in self._compiled:
            child = _Compiler(
                self._documents, file, pivot, self._compiled, self._sources, self._rules
            )
            self._compiled[file, pivot] = child.saga()
        inputs = Inputs(self._documents[file].get("inputs", {}))
        start_values = _inputs_template(spec.get("with", {}), inputs)
        return replace(self._compiled[file, pivot], id=spec["id"], start_values=start_values)

    def _forward(self, step: Document, is_by_key: bool) -> Action:
        action, defaults = self._action(step, step, Role.FORWARD), self._defaults
        is_request, has_undo = action.kind == "http", bool(compensations_of(step))
        if "poll" in step or ("retry" in step and action.retry.attempts > 1):
            is_safe = True
        elif is_request and self._rules > 1:
            is_safe = is_by_key or method_of(step["http"]) in _IDEMPOTENT_METHODS
            is_safe = defaults.get("idempotent", is_safe)
        else:
            is_safe = not action.is_command or defaults.get("idempotent", False)
        action = action._replace(idempotent=step.get("idempotent", is_safe))
        if not (has_undo or "probe" in step) or self._rules == 1:
            return action
        settle_s = parse_duration_s(step.get("settle", defaults.get("settle", SETTLE_S)))
        is_watched = has_undo and "atomic" not in {*step, *defaults}
        return action._replace(
            settle_s=settle_s if is_request and not is_by_key else 0.0,
            watched_script=step.get("shell", "") if is_watched else "",
        )

    def _compensation(self, spec: Document, step: Document) -> Action:
        action = self._action(spec, step, Role.COMPENSATION)
        action = action._replace(needs_own_result=needs_own_result(spec, step["id"]))
        if "when" not in spec:
            return action
        when = Truth(spec["when"])
        codes = own_fields({"when": spec["when"]}, step["id"]) & {"status", "exit_code"}
        render = _only_if(when, action.render, step["id"] if codes else None)
        return action._replace(render=render, when=when, when_reads_code=bool(codes))

    def _action(self, spec: Document, step: Document, role: Role) -> Action:
        kind, defaults = kind_of(spec), self._defaults
        assert kind is not None
        if kind == "http":
            render = http_template(spec["http"], defaults, self._folder, self._home)
        elif kind == "publish":
            render = publish_template(spec["publish"], self._document["name"])
        else:
            layers = (defaults, step, spec)
            spec = {key: layer[key] for layer in layers for key in ("cwd",) if key in layer} | spec
            spec["env"] = {k: v for layer in layers for k, v in layer.get("env", {}).items()}
            render = command_template(spec, self._folder)
        retry = self._retry(spec, step, role)
        is_command = kind in COMMAND_KEYS
        default_timeout_s = COMMAND_TIMEOUT_S if is_command else HTTP_TIMEOUT_S
        return Action(
            kind,
            render,
            parse_duration_s(spec.get("timeout", defaults.get("timeout", default_timeout_s))),
            retry,
            spec.get("idempotent", True),
            frozenset(spec.get("ok", ())),
            frozenset(spec.get("refused", ())),
            spec.get("atomic", defaults.get("atomic", True) if role is Role.FORWARD else True),
            # A probe's result stands in for the step's own.
            bool(spec.get("sensitive", role is Role.PROBE and step.get("sensitive"))),
            Truth(spec["expect"]) if "expect" in spec else None,
            _poll(spec["poll"]) if "poll" in spec else None,
            sources=self._sources,
            is_once_only=spec.get("idempotent") is False,
            origin=origin_template(spec["http"]["url"]) if kind == "http" else None,
            absent=Truth(spec["absent"]) if "absent" in spec else None,
        )

    def _retry(self, spec: Document, step: Document, role: Role) -> Retry:
        layers: list[Document | None] = []
        if "publish" in spec:
            # The journal is its outbox: only its own `retry` may give an event up.
            attempts = PUBLISH_ATTEMPTS
        elif role is Role.COMPENSATION:
            attempts = COMPENSATION_ATTEMPTS
            layers = [self._defaults.get("compensation_retry"), step.get("compensation_retry")]
        else:
            attempts = FORWARD_ATTEMPTS if "http" in spec or "retry" in spec else 1
            layers = [self._defaults.get("retry")]
        given = {k: v for layer in (*layers, spec.get("retry")) for k, v in (layer or {}).items()}
        usual = Retry(attempts)
        if not given:
            return usual
        backoff_s = parse_duration_s(given.get("backoff", usual.backoff_s))
        return Retry(
            int(given.get("attempts", attempts)),
            backoff_s,
            float(given.get("factor", usual.factor)),
            # The usual cap is not to shorten a first wait that was asked for by name.
            parse_duration_s(given.get("max_backoff", max(usual.max_backoff_s, backoff_s))),
        )


def _finally_of(document: Document) -> list[Document]:
    """The event comes first, so that no other step's failure can keep it back."""
    steps: list[Document] = document.get("finally", [])
    if event := document.get("trigger", {}).get("failed"):
        data = {"saga": document["name"], "error": "${{ run.error }}"}
        announce = {
            "id": FAILED_STEP,
            "when": "run.failed",
            "publish": {"event": event, "data": data},
        }
        return [announce, *steps]
    return steps


def _only_reads(step: Document) -> bool:
    http = step.get("http")
    return http is not None and "compensate" not in step and method_of(http) in ("GET", "HEAD")


def _limits(spec: Document) -> Limits:
    given = spec.get("breaker", True)
    breaker = Breaker()
    if isinstance(given, dict):
        breaker = breaker._replace(failures=given.get("failures", breaker.failures))
        if "cooldown" in given:
            cooldown_s = parse_duration_s(given["cooldown"])
            breaker = breaker._replace(cooldown_s=cooldown_s, longest_cooldown_s=cooldown_s)
    return Limits(spec.get("concurrency"), None if given is False else breaker)


def _poll(spec: Document) -> Poll:
    every_s = parse_duration_s(spec.get("every", "5s"))
    return Poll(Truth(spec["until"]), every_s, parse_duration_s(spec.get("timeout", "10m")))


def _only_if(when: Truth, render: Template, own_id: str | None) -> Template:
    """Fails the attempt if its `when` has no value. With `own_id`, that step needs a result."""

    def checked(names: Names) -> Any:
        # The status of a step in doubt, such as 504, says nothing of what is there.
        if own_id is not None and isinstance(names, RunNames) and not names.has_own_result:
            raise ExpressionError(f"when: step {own_id} has no result")
        when(names)
        return render(names)

    return checked


def _items_template(spec: Any) -> Template:
    evaluate = bare_expression(spec) if isinstance(spec, str) else data_template(spec)

    def render(names: Names) -> dict[str, Any]:
        items = evaluate(names)
        if isinstance(items, Placeholder):
            return {}
        if not isinstance(items, list):
            hint = "| items" if isinstance(items, dict) else ".splitlines() or .json"
            raise ExpressionError(f"foreach: {spec} is not a list; would {hint} make it one?")
        if len(items) > MAX_ITEMS:
            raise ExpressionError(f"foreach: {len(items):,} items; the limit is {MAX_ITEMS:,}")
        return {"items": items}

    return render


def _inputs_template(spec: Document, inputs: Inputs) -> Template:
    given = data_template(spec)

    def render(names: Names) -> dict[str, Any]:
        values = given(names)
        resolved, faults = inputs.resolve(*inputs.as_arguments(values), environ={})
        unknown = {name: value for name, value in values.items() if has_placeholder(value)}
        if faults := [fault for fault in faults if fault[0] not in unknown]:
            raise ExpressionError("; ".join(f"with.{name}: {fault}" for name, fault in faults))
        return {"inputs": resolved | unknown}

    return render


def sleep_template(spec: Any) -> Template:
    given = data_template(spec)

    def render(names: Names) -> dict[str, float]:
        value = given(names)
        try:
            if isinstance(value, dict):
                return {"until": parse_time(value.get("until"))}
            return {"seconds": parse_duration_s(value)}
        except ValueError as error:
            raise ExpressionError(str(error)) from None

    return render
