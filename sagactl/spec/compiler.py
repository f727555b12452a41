"""Compiles checked documents to a plan, settling every default."""

import os
from typing import cast

from msgspec.structs import replace

from sagactl.core.calls import Role
from sagactl.core.event_data import BlockStart
from sagactl.core.plan import (
    Action,
    Breaker,
    Closing,
    ExpressionError,
    IfExists,
    Kind,
    Limits,
    Moment,
    Names,
    Placeholder,
    Plan,
    Policy,
    Poll,
    Retry,
    Snapshot,
    Source,
    Step,
    Template,
    has_placeholder,
)
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.names import RunNames
from sagactl.spec import undoing
from sagactl.spec.default_headers import HomeOrigin
from sagactl.spec.inputs.values import Inputs
from sagactl.spec.kinds.base import Surroundings
from sagactl.spec.kinds.http import method_of
from sagactl.spec.kinds.table import KINDS, SomeKind, body_key, kind_of
from sagactl.spec.language.templates import (
    Truth,
    bare_expression,
    data_template,
    fields_template,
    text_template,
)
from sagactl.spec.reading.durations import parse_duration_s, parse_time
from sagactl.spec.saga import ActionSpec, Duration, LimitsSpec, PollSpec, RetrySpec, Saga, StepSpec
from sagactl.spec.thresholds import share_of
from sagactl.spec.walking import compensations_of, has_snapshot, is_restored, remote_of, sources_of

FORWARD_ATTEMPTS = 5
COMPENSATION_ATTEMPTS = 10
PUBLISH_ATTEMPTS = 10**9
FAILED_STEP = "announce_failure"
SETTLE_S = 10
# The step goes ahead without an answer, so a service that has no such GET must not delay it long.
LOOK_ATTEMPTS = 2
_ABSENT = frozenset({404, 410})
# After one of these, `restore` reads the thing again and decides anew.
_CHANGED_MEANWHILE = frozenset({404, 409, 412})
MAX_ITEMS = 100_000


def compile_plan(documents: dict[str, Saga], file: str) -> Plan:
    """`documents` holds the saga at `file` and its children, by absolute path."""
    document = documents[file]
    sources = None
    if sources_of(document):
        from sagactl.spec.secret_sources import compile_sources

        sources = compile_sources(document, os.path.dirname(file))
    compiler = _Compiler(documents, file, pivot=False, compiled={}, sources=sources)
    return Plan(
        document["name"],
        compiler.saga(),
        parse_duration_s(document["deadline"]) if "deadline" in document else None,
        text_template(document["key"]) if "key" in document else None,
        text_template(document["lock"]) if "lock" in document else None,
        _limits(document.get("limits", {})),
        compiler.escalation(),
        Truth(document["expect"]) if "expect" in document else None,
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
        documents: dict[str, Saga],
        file: str,
        pivot: bool,
        compiled: dict[tuple[str, bool], Step],
        sources: dict[str, Source] | None,
    ) -> None:
        self._sources = sources
        self._documents = documents
        self._document = documents[file]
        self._folder = os.path.dirname(file)
        self._defaults = self._document.get("defaults", {})
        self._home = HomeOrigin(self._document)
        self._pivot, self._is_undoable = pivot, True
        self._compiled = compiled

    def saga(self) -> Step:
        document = self._document
        policy = Policy(document["on_failure"]) if "on_failure" in document else None
        # A saga cannot step over itself, so these two are handed to each of its steps.
        inherited = policy if policy in (Policy.CONTINUE, Policy.UNDO) else None
        return Step(
            document["name"],
            Kind.SAGA,
            on_failure=None if inherited else policy,
            children=tuple(self._step(s, self._pivot, inherited) for s in document["steps"]),
            outputs=fields_template(document["outputs"]) if "outputs" in document else None,
            cleanup=tuple(self._last_step(s, None) for s in _finally_of(document)),
        )

    def escalation(self) -> tuple[Step, ...]:
        """One alert's failure is no reason to keep back the next."""
        specs = self._document.get("escalate", ())
        return tuple(self._last_step(spec, Policy.CONTINUE) for spec in specs)

    def _last_step(self, spec: StepSpec, inherited: Policy | None) -> Step:
        """Nothing there is undone, so a file keeps no old content."""
        self._is_undoable = False
        step, self._is_undoable = self._step(spec, False, inherited), True
        return step

    def _step(self, spec: StepSpec, pivot: bool, inherited: Policy | None) -> Step:
        has_threshold = "max_failures" in spec
        # As on a group around it, a `continue` is for the loop's own failure, and not its items'.
        around = inherited if has_threshold and inherited is Policy.CONTINUE else None
        usual = Policy.UNDO if has_threshold else inherited
        policy = Policy(spec["on_failure"]) if "on_failure" in spec else usual
        step = self._body(spec, pivot or spec.get("pivot", False), policy)
        step.spec, step.on_failure = cast(Fields, spec), policy or step.on_failure
        step.continue_when_stuck = spec.get("on_stuck") == "continue"
        when = Truth(spec["when"]) if "when" in spec else None
        picks_items = "foreach" not in spec or is_about_item(spec.get("when", ""))
        step.when = when if picks_items else None
        if "on_change" in spec or "finally" in spec:
            step = self._with_closers(step, spec)
        if "foreach" not in spec:
            return step
        width = spec.get("concurrency", 1)
        # The loop's own failure, such as too many failed items, is for the blocks around it.
        is_for_items = policy is Policy.UNDO or (has_threshold and policy is Policy.CONTINUE)
        return Step(
            spec["id"],
            Kind.LOOP,
            when=None if picks_items else when,
            on_failure=around if is_for_items else policy,
            continue_when_stuck=step.continue_when_stuck,
            children=(step,),
            concurrency=MAX_ITEMS if isinstance(width, str) else int(width),
            width=share_of("concurrency", width) if isinstance(width, str) else None,
            max_failures=share_of("max_failures", spec["max_failures"]) if has_threshold else None,
            start_values=_items_template(spec["foreach"]),
        )

    def _with_closers(self, step: Step, spec: StepSpec) -> Step:
        closers = [self._closer(each, each, Closing.FINALLY) for each in spec.get("finally", ())]
        if "on_change" in spec:
            closers.insert(0, self._closer(spec["on_change"], spec, Closing.ON_CHANGE))
        if step.kind is Kind.SEQUENCE:
            return replace(step, children=(*step.children, *closers))
        # The policy goes on the wrapper, so that it covers the `on_change` too.
        return Step(
            f"{step.id}+",
            Kind.SEQUENCE,
            on_failure=step.on_failure,
            continue_when_stuck=step.continue_when_stuck,
            children=(replace(step, on_failure=None), *closers),
            is_wrapper=True,
            spec=step.spec,
        )

    def _closer(self, spec: ActionSpec, step: StepSpec, why: Closing) -> Step:
        """It is written to be run again, so nothing asks how far it got."""
        action = replace(self._action(spec, step, Role.FORWARD), watched_script="")
        return Step(
            step["id"] if why is Closing.FINALLY else f"{step['id']}.{why}",
            Kind.ACTION,
            when=Truth(spec["when"]) if "when" in spec else None,
            continue_when_stuck=step.get("on_stuck") == "continue",
            spec=cast(Fields, spec),
            action=action,
            compensations=(self._compensation(spec, step),),
            is_harmless=True,
            owns_what_it_undoes=True,
            closes=why,
        )

    def _body(self, spec: StepSpec, pivot: bool, policy: Policy | None) -> Step:
        """A pivot is marked on the leaves: a block has taken effect once any step in it has."""
        step_id, kind = spec["id"], body_key(spec)
        if kind == "steps":
            children = tuple(self._step(child, pivot, None) for child in spec["steps"])
            return Step(step_id, Kind.SEQUENCE, children=children)
        if kind == "parallel":
            # With `continue`, one branch's failure is not to keep the others from starting.
            # With a threshold it has to fail the item, which is what is counted.
            inherited = policy if policy is Policy.CONTINUE and "max_failures" not in spec else None
            children = tuple(self._step(child, pivot, inherited) for child in spec["parallel"])
            width = len(children) if "foreach" in spec else spec.get("concurrency", len(children))
            return Step(step_id, Kind.PARALLEL, children=children, concurrency=int(width))
        if kind == "saga":
            return self._child_saga(spec, pivot)
        if kind == "assert":
            return Step(step_id, Kind.ASSERT, pivot=pivot, condition=Truth(spec["assert"]))
        if kind == "sleep":
            return Step(step_id, Kind.SLEEP, pivot=pivot, sleep=sleep_template(spec["sleep"]))
        if kind == "approval":
            approval = spec["approval"]
            prompt = text_template(approval.get("prompt", "Continue?"))
            timeout_s = parse_duration_s(approval["timeout"]) if "timeout" in approval else None
            step = Step(step_id, Kind.APPROVAL, pivot=pivot, prompt=prompt, timeout_s=timeout_s)
            step.required_inputs = tuple(Inputs(approval.get("inputs", {})).required)
            return step
        return self._action_step(spec, KINDS[str(kind)], pivot)

    def _action_step(self, spec: StepSpec, kind: SomeKind, pivot: bool) -> Step:
        around = self._around(spec)
        is_by_key = undoing.is_undone_by_key(around)
        action, probe = self._forward(spec, kind, is_by_key), undoing.probe_of(spec)
        only_reads = "compensate" not in spec and kind.only_reads(spec)
        step = Step(
            spec["id"],
            Kind.ACTION,
            pivot=pivot,
            action=action,
            is_undone_by_key=is_by_key,
            is_repeated_by_key=is_by_key and not self._is_idempotent(spec, kind, False),
            if_exists=IfExists(spec["if_exists"]) if "if_exists" in spec else None,
            is_harmless=spec.get("compensate") == "none" or only_reads,
            probe=self._action(probe, spec, Role.PROBE) if probe else None,
            compensations=tuple(
                self._compensation(undo, spec) for _, undo in compensations_of(spec)
            ),
        )
        is_declared = step.if_exists is IfExists.REPLACE
        step.owns_what_it_undoes = is_declared or is_by_key or undoing.is_undone_by_run_id(around)
        if has_snapshot(spec):
            self._add_snapshot(step, spec)
        elif step.looks_first and step.probe:
            step.look = replace(step.probe, is_look=True)
        elif "http" in spec:
            self._guard_deletion(step, spec)
        return step

    def _add_snapshot(self, step: Step, spec: StepSpec) -> None:
        from sagactl.spec import snapshots

        read = snapshots.snapshot_of(spec)
        assert read is not None and step.action is not None
        first = replace(self._action(read, spec, Role.PROBE), sensitive=read.get("sensitive", True))
        # Once the step may have acted, a reading is worth more tries than before.
        kind = KINDS[first.kind]
        as_a_request = self._retry(read | {"retry": read.get("retry", {})}, spec, kind, Role.PROBE)
        as_an_undo = self._retry(read, spec, kind, Role.COMPENSATION)
        step.look = replace(first, moment=Moment.BEFORE, is_look=True)
        later = snapshots.only_if_maskable(first)
        step.probe = replace(later, moment=Moment.AFTER, retry=as_a_request)
        readings = {Moment.BEFORE: step.look, Moment.AFTER: step.probe}
        for moment in (Moment.NOW, Moment.UNDONE):
            readings[moment] = replace(later, moment=moment, retry=as_an_undo)
        value = snapshots.value_template(read, spec)
        step.snapshot = Snapshot(readings, value, is_picked="value" in read)
        # No failure is taken at its word, and no script is parsed: the next reading tells.
        step.action = replace(step.action, atomic=False, watched_script="")
        step.owns_what_it_undoes = True
        if "file" in spec:
            from sagactl.spec.kinds.file import aim_of

            is_undoable = self._is_undoable and spec.get("compensate") != "none"
            readings |= {
                m: snapshots.with_readings(each, is_undoable) for m, each in readings.items()
            }
            step.look, step.probe = readings[Moment.BEFORE], readings[Moment.AFTER]
            step.action = snapshots.with_readings(step.action, is_undoable)
            undo = self._action(aim_of(spec), spec, Role.COMPENSATION)
            step.compensations = (snapshots.with_readings(undo, True, restores=True),) * is_undoable
        if not is_restored(spec) or "file" in spec:
            return
        step.snapshot = replace(step.snapshot, sent=snapshots.sent_template(spec["http"]))
        undo = self._action(snapshots.undo_of(spec), spec, Role.COMPENSATION)
        render = snapshots.restoring(undo.render, spec)
        step.compensations = (replace(undo, render=render, not_now=_CHANGED_MEANWHILE),)
        if method_of(spec["http"]) == "PATCH":
            render = snapshots.only_if_invertible(step.action.render)
            step.action = replace(step.action, render=render)

    def _guard_deletion(self, step: Step, spec: StepSpec) -> None:
        http = spec["http"]
        deleted = None if step.owns_what_it_undoes else undoing.deletion_by_name(spec)
        step.deletes_by_name = deleted is not None and method_of(http) in ("POST", "PUT")
        if undoing.may_overwrite(http):
            step.if_exists = IfExists.ASK if deleted else step.if_exists
            # Every PUT has one, since its run may have looked before its undo was amended.
            look = self._action(undoing.look_before(http, deleted), spec, Role.PROBE)
            retry = replace(look.retry, attempts=min(look.retry.attempts, LOOK_ATTEMPTS))
            step.look = replace(look, retry=retry, refused=_ABSENT, is_look=True, drops_reply=True)

    def _child_saga(self, spec: StepSpec, pivot: bool) -> Step:
        file = spec["saga"]
        if (file, pivot) not in self._compiled:
            child = _Compiler(self._documents, file, pivot, self._compiled, self._sources)
            self._compiled[file, pivot] = child.saga()
        inputs = Inputs(self._documents[file].get("inputs", {}))
        start_values = inputs_template(spec.get("with", {}), inputs)
        return replace(self._compiled[file, pivot], id=spec["id"], start_values=start_values)

    def _around(self, step: StepSpec) -> Surroundings:
        return Surroundings(self._document, step, self._folder, self._home)

    def _is_idempotent(self, step: StepSpec, kind: SomeKind, is_by_key: bool) -> bool:
        attempts = self._retry(step, step, kind, Role.FORWARD).attempts if "retry" in step else 1
        is_safe = "poll" in step or attempts > 1
        is_safe = is_safe or kind.is_safe_to_repeat(self._around(step), is_by_key)
        return step.get("idempotent", is_safe)

    def _forward(self, step: StepSpec, kind: SomeKind, is_by_key: bool) -> Action:
        action, defaults = self._action(step, step, Role.FORWARD), self._defaults
        action = replace(action, idempotent=self._is_idempotent(step, kind, is_by_key))
        if not (compensations_of(step) or "probe" in step or has_snapshot(step)):
            return action
        settle_s = parse_duration_s(step.get("settle", defaults.get("settle", SETTLE_S)))
        return replace(action, settle_s=settle_s if kind.can_settle and not is_by_key else 0.0)

    def _compensation(self, spec: ActionSpec, step: StepSpec) -> Action:
        action = self._action(spec, step, Role.COMPENSATION)
        action = replace(action, needs_own_result=undoing.needs_own_result(spec, step["id"]))
        if "when" not in spec:
            return action
        when = Truth(spec["when"])
        codes = undoing.own_fields({"when": spec["when"]}, step["id"]) & {"status", "exit_code"}
        render = _only_if(when, action.render, step["id"] if codes else None)
        return replace(action, render=render, when=when, when_reads_code=bool(codes))

    def _action(self, spec: ActionSpec, step: StepSpec, role: Role) -> Action:
        kind, defaults = kind_of(spec), self._defaults
        assert kind is not None
        usual = defaults.get("atomic") if role is Role.FORWARD else None
        # How far a probe or an idempotent undo got has no bearing on what follows.
        is_watched = role is Role.FORWARD or spec.get("idempotent") is False
        is_watched &= not spec.get("atomic", usual)
        # With its own `atomic: false`, it bears only on what a probe can settle.
        is_watched &= "atomic" not in spec or "probe" in spec
        return Action(
            kind.key,
            kind.template(spec, self._around(step)),
            parse_duration_s(
                spec.get("timeout", defaults.get("timeout", kind.usual_timeout_s(spec)))
            ),
            self._retry(spec, step, kind, role),
            spec.get("idempotent", True),
            frozenset(spec.get("ok", ())),
            frozenset(spec.get("refused", ())),
            spec.get("atomic", True),
            # A probe's result stands in for the step's own.
            bool(spec.get("sensitive", role is Role.PROBE and step.get("sensitive"))),
            Truth(spec["expect"]) if "expect" in spec else None,
            _poll(spec["poll"]) if "poll" in spec else None,
            sources=self._sources,
            program=kind.program(spec),
            watched_script=kind.watched_script(spec) if is_watched else "",
            is_halfway_a_doubt=spec.get("atomic", usual) is False,
            origin=kind.origin(spec),
            is_command=kind.is_command,
            is_remote=kind.is_command and bool(remote_of(spec)),
            absent=Truth(spec["absent"]) if "absent" in spec else None,
        )

    def _retry(self, spec: ActionSpec, step: StepSpec, kind: SomeKind, role: Role) -> Retry:
        given: RetrySpec = {}
        if kind.never_gives_up:
            attempts = PUBLISH_ATTEMPTS
        elif role is Role.COMPENSATION:
            attempts = COMPENSATION_ATTEMPTS
            given |= self._defaults.get("compensation_retry", {})
            given |= step.get("compensation_retry", {})
        else:
            attempts = FORWARD_ATTEMPTS if "retry" in spec else kind.attempts
            given |= self._defaults.get("retry", {})
        given |= spec.get("retry", {})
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


def _finally_of(document: Saga) -> list[StepSpec]:
    """The event comes first, so that no other step's failure can keep it back."""
    steps = document.get("finally", [])
    if event := document.get("trigger", {}).get("failed"):
        data: Fields = {"saga": document["name"], "error": "${{ run.error }}"}
        announce: StepSpec = {
            "id": FAILED_STEP,
            "when": "run.failed",
            "publish": {"event": event, "data": data},
        }
        return [announce, *steps]
    return steps


def _limits(spec: LimitsSpec) -> Limits:
    given = spec.get("breaker", True)
    breaker = Breaker()
    if isinstance(given, dict):
        breaker = replace(breaker, failures=given.get("failures", breaker.failures))
        if "cooldown" in given:
            cooldown_s = parse_duration_s(given["cooldown"])
            breaker = replace(breaker, cooldown_s=cooldown_s, longest_cooldown_s=cooldown_s)
    return Limits(spec.get("concurrency"), None if given is False else breaker)


def _poll(spec: PollSpec) -> Poll:
    every_s = parse_duration_s(spec.get("every", "5s"))
    return Poll(Truth(spec["until"]), every_s, parse_duration_s(spec.get("timeout", "10m")))


def _only_if(when: Truth, render: Template[object], own_id: str | None) -> Template[object]:
    """Fails the attempt if its `when` has no value. With `own_id`, that step needs a result."""

    def checked(names: Names) -> object:
        # The status of a step in doubt, such as 504, says nothing of what is there.
        if own_id is not None and isinstance(names, RunNames) and names.step.result is None:
            raise ExpressionError(f"when: step {own_id} has no result")
        when(names)
        return render(names)

    return checked


def _items_template(spec: str | list[Value]) -> Template[BlockStart]:
    evaluate = bare_expression(spec) if isinstance(spec, str) else data_template(spec)

    def render(names: Names) -> BlockStart:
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


def inputs_template(spec: Fields, inputs: Inputs) -> Template[BlockStart]:
    given = fields_template(spec)

    def render(names: Names) -> BlockStart:
        values = given(names)
        resolved, faults = inputs.resolve(*inputs.as_arguments(values), environ={})
        unknown = {name: value for name, value in values.items() if has_placeholder(value)}
        if faults := [fault for fault in faults if fault[0] not in unknown]:
            raise ExpressionError("; ".join(f"with.{name}: {fault}" for name, fault in faults))
        return {"inputs": resolved | unknown}

    return render


def sleep_template(spec: Duration | dict[str, str]) -> Template[dict[str, float]]:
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
