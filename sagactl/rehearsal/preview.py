"""Describes each step as it would be sent, with placeholders for what is not known yet."""

from collections.abc import Iterator

from sagactl.core.plan import (
    Action,
    Closing,
    ExpressionError,
    IfExists,
    Kind,
    Names,
    Step,
    has_placeholder,
)
from sagactl.core.values.json_types import Fields
from sagactl.rehearsal.outline import OutlineStep
from sagactl.reports.words import counted, duration, timestamp
from sagactl.reports.wrappers import is_wrapper
from sagactl.spec.inputs.approvals import inputs_asked_by
from sagactl.spec.kinds.base import detail_lines
from sagactl.spec.kinds.table import KINDS
from sagactl.spec.language.templates import bare_expression, data_template
from sagactl.spec.undoing import written
from sagactl.spec.walking import is_restored

_RESTORE = "restore"
_CONDITIONS = ("when", "absent", "value")
_CLOSINGS = {
    Closing.ON_CHANGE: "after a change, and again after that is undone",
    Closing.FINALLY: "once, when its group has ended or has been undone",
}


def reads_snapshot(step: Step) -> bool:
    """Whether it has one worth showing. That of a file goes without saying."""
    return step.snapshot is not None and "file" not in step.spec


def labelled_actions(node: OutlineStep) -> list[tuple[str, Action]]:
    plan = node.plan
    look = plan.look if plan.if_exists is IfExists.ASK else None
    labelled = [("look", look), ("do", plan.action), ("probe", plan.probe)]
    if plan.snapshot:
        labelled = [("snapshot", plan.look if reads_snapshot(plan) else None), ("do", plan.action)]
    labelled += [("undo", undo) for undo in plan.compensations if not plan.closes]
    return [(label, action) for label, action in labelled if action and not node.is_skipped]


def preview(action: Action, node: OutlineStep) -> Fields:
    spec = written(node.plan)
    if is_restored(spec) and action in node.plan.compensations:
        return {"kind": _RESTORE}  # Its request depends on what the snapshot reads.
    conditions = {"when": action.when, "absent": action.absent}
    shown = {name: condition.source for name, condition in conditions.items() if condition}
    if action.moment and "value" in spec.get("snapshot", ()):
        shown["value"] = bare_expression(spec["snapshot"]["value"]).source
    return rendered(action, node.names.with_masks()) | shown


def rendered(action: Action, names: Names) -> Fields:
    try:
        request = action.render(names)
    except ExpressionError as error:
        return {"kind": action.kind, "error": str(error)}
    fields = KINDS[action.kind].preview(request)
    return {"kind": action.kind, **{k: v for k, v in fields.items() if v not in (None, {})}}


def as_lines(action: Fields, usual_folder: str) -> list[str]:
    if "error" in action:
        return [f"cannot be built: {action['error']}"]
    if action["kind"] == _RESTORE:
        return ["restore: put back what the snapshot read, or delete what was not there"]
    fields = {name: action[name] for name in action if name not in ("kind", *_CONDITIONS)}
    if fields.get("cwd") == usual_folder:
        del fields["cwd"]
    # A short secret may have masked even the name of the kind.
    kind = KINDS.get(str(action["kind"]))
    lines = kind.lines(fields) if kind else detail_lines(fields, *fields)
    return lines + [f"  {name}: {action[name]}" for name in _CONDITIONS if name in action]


def remarks(node: OutlineStep) -> list[str]:
    """All that `plan` says of a step, apart from its actions."""
    return [*_about_when(node), *_about_kind(node), *_about_ending(node)]


def _about_when(node: OutlineStep) -> Iterator[str]:
    if node.plan.closes and not node.is_skipped:
        yield _CLOSINGS[node.plan.closes]
    if (when := node.plan.when) is None:
        yield from ["skipped"] * node.is_skipped
        return
    if when.source == "false":
        yield "skipped"
    elif node.is_skipped:
        yield f"skipped: it runs only if {when.source}"
    elif node.is_conditional:
        yield f"only if {when.source}"


def _about_kind(node: OutlineStep) -> Iterator[str]:
    plan = node.plan
    if plan.kind is Kind.LOOP and not node.is_skipped:
        items = "items not known yet" if node.items is None else counted(len(node.items), "item")
        width = node.concurrency or written(plan.children[0])["concurrency"]
        yield items + (f", {width} at a time" if width != 1 else "")
        if node.max_failures is not None:
            yield f"{node.max_failures:,} may fail"
        elif plan.max_failures:
            yield f"{written(plan.children[0])['max_failures']} may fail"
    elif plan.kind in (Kind.PARALLEL, Kind.SAGA):
        yield "in parallel" if plan.kind is Kind.PARALLEL else "a child saga"
    elif plan.condition is not None:
        yield f"asserts {plan.condition.source}"
    elif plan.kind in (Kind.SLEEP, Kind.APPROVAL) and not node.is_skipped:
        yield _wait(node)


def _about_ending(node: OutlineStep) -> Iterator[str]:
    plan = node.plan
    if plan.action and plan.action.poll:
        yield f"until {plan.action.poll.until.source}"
    if plan.action and plan.action.expect:
        yield f"expecting {plan.action.expect.source}"
    if plan.if_exists and not node.is_skipped:
        asks = plan.if_exists is IfExists.ASK
        yield f"if it exists: {'its undo waits for a person' if asks else plan.if_exists}"
    policy = plan.on_failure if plan.kind is not Kind.LOOP else None
    if node.parent and is_wrapper(node.parent.path) and not plan.closes:
        policy = node.parent.plan.on_failure
    if policy is not None:
        yield f"on failure: {policy}"
    if plan.pivot:
        yield "pivot"


def _wait(node: OutlineStep) -> str:
    plan, names = node.plan, node.names.with_masks()
    try:
        if plan.prompt:
            wanted = ", ".join(inputs_asked_by(plan).declared)
            return f"asks{wanted and f' for {wanted}'}: {plan.prompt(names)}"
        assert plan.sleep is not None
        given = data_template(written(plan)["sleep"])(names)
        if has_placeholder(given):
            return (
                f"sleeps until {given['until']}" if isinstance(given, dict) else f"sleeps {given}"
            )
        sleep = plan.sleep(names)
    except ExpressionError as error:
        return f"cannot start: {error}"
    if "until" in sleep:
        return f"sleeps until {timestamp(sleep['until'])}"
    return f"sleeps {duration(sleep['seconds'])}"
