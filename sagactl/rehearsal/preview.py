"""Each action as it would be sent, with placeholders for what is not known yet."""

import re
import shlex
from typing import Any
from urllib.parse import unquote_plus, urlencode

from sagactl.core.plan import Action, ExpressionError, Kind, Names, has_placeholder
from sagactl.core.requests import Command, HttpRequest, Publication
from sagactl.core.values import to_readable_json
from sagactl.core.vault import MASK
from sagactl.rehearsal.outline import Node
from sagactl.reports.words import counted, duration, timestamp
from sagactl.spec.templates import data_template

_ENCODED_PLACEHOLDER = re.compile("%E2%80%B9.*?%E2%80%BA")


def actions_of(node: Node) -> list[tuple[str, Action]]:
    plan = node.plan
    labelled = [("do", plan.action), ("probe", plan.probe)]
    labelled += [("undo", undo) for undo in plan.compensations]
    return [(label, action) for label, action in labelled if action and not node.is_skipped]


def preview(action: Action, node: Node) -> dict[str, Any]:
    conditions = {"when": action.when, "absent": action.absent}
    shown = {name: condition.source for name, condition in conditions.items() if condition}
    return rendered(action, node.names.with_masks()) | shown


def rendered(action: Action, names: Names) -> dict[str, Any]:
    try:
        request = action.render(names)
    except ExpressionError as error:
        return {"kind": action.kind, "error": str(error)}
    if isinstance(request, Publication):
        fields = {"event": request.event, "data": request.data}
    else:
        fields = _http(request) if isinstance(request, HttpRequest) else _command(request)
    return {"kind": action.kind} | {k: v for k, v in fields.items() if v not in (None, {})}


def _http(request: HttpRequest) -> dict[str, Any]:
    url = request.url
    if request.query:
        query = urlencode(request.query, doseq=True, safe="*")
        url += "&" if "?" in url else "?"
        url += _ENCODED_PLACEHOLDER.sub(lambda match: unquote_plus(match[0]), query)
    auth = request.auth and f"{request.auth[0]}:{MASK}"
    return {
        "method": request.method,
        "url": url,
        "headers": request.headers,
        "auth": auth,
    } | request.payload


def _command(command: Command) -> dict[str, Any]:
    words = command.words()
    used = {name: value for name, value in command.inputs.items() if name in words}
    return {
        "command": command.program,
        "env": used | command.env,
        "cwd": command.cwd,
        "stdin": command.stdin,
    }


def as_lines(action: dict[str, Any], usual_folder: str) -> list[str]:
    if "error" in action:
        return [f"cannot be built: {action['error']}"]
    if "event" in action:
        lines = [f"publish {action['event']}"]
    elif "url" in action:
        lines = [f"{action['method']} {action['url']}"]
        lines += [f"  {name}: {value}" for name, value in action.get("headers", {}).items()]
    else:
        command = action["command"]
        script = command if isinstance(command, str) else shlex.join(command)
        lines = [("  " if n else "$ ") + line for n, line in enumerate(script.splitlines())]
        lines += [f"  {name}={value}" for name, value in action.get("env", {}).items()]
    for name in ("auth", "json", "form", "data", "body", "stdin", "cwd"):
        if name in action and action[name] != usual_folder:
            lines.append(f"  {name}: {to_readable_json(action[name])}")
    return lines + [f"  {name}: {action[name]}" for name in ("when", "absent") if name in action]


def remarks(node: Node) -> list[str]:
    """All about a step that is not its actions."""
    plan = node.plan
    found = []
    if plan.when is not None and (node.is_skipped or node.is_conditional):
        found.append(
            f"{'skipped: it runs only if' if node.is_skipped else 'only if'} {plan.when.source}"
        )
    if plan.kind is Kind.LOOP and not node.is_skipped:
        items = "items not known yet" if node.items is None else counted(len(node.items), "item")
        found.append(items + (f", {plan.concurrency} at a time" if plan.concurrency > 1 else ""))
    elif plan.kind in (Kind.PARALLEL, Kind.SAGA):
        found.append("in parallel" if plan.kind is Kind.PARALLEL else "a child saga")
    elif plan.condition is not None:
        found.append(f"asserts {plan.condition.source}")
    elif plan.kind in (Kind.SLEEP, Kind.APPROVAL) and not node.is_skipped:
        found.append(_wait(node))
    if plan.action and plan.action.poll:
        found.append(f"until {plan.action.poll.until.source}")
    if plan.action and plan.action.expect:
        found.append(f"expecting {plan.action.expect.source}")
    if plan.if_exists and not node.is_skipped:
        found.append(f"if it exists: {plan.if_exists}")
    if plan.on_failure is not None and plan.kind is not Kind.LOOP:
        found.append(f"on failure: {plan.on_failure}")
    return found + ["pivot"] * plan.pivot


def _wait(node: Node) -> str:
    plan, names = node.plan, node.names.with_masks()
    assert plan.start_values is not None
    try:
        if plan.kind is Kind.APPROVAL:
            return f"asks: {plan.start_values(names)}"
        given = data_template(plan.spec["sleep"])(names)
        if has_placeholder(given):
            return (
                f"sleeps until {given['until']}" if isinstance(given, dict) else f"sleeps {given}"
            )
        start_values = plan.start_values(names)
    except ExpressionError as error:
        return f"cannot start: {error}"
    if "until" in start_values:
        return f"sleeps until {timestamp(start_values['until'])}"
    return f"sleeps {duration(start_values['seconds'])}"
