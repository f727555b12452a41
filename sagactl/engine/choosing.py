"""Works out which step a person means by a name, and waits for an approval that is yet to ask."""

import re
import time
from collections.abc import Sequence

from sagactl.core.rules.consent import undo_needs_consent, undo_was_left_out
from sagactl.core.steps import StepState
from sagactl.core.transitions import ACTIVE, BUSY, RunStatus
from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import from_json, to_printed_json
from sagactl.engine.operations import LOOK_EVERY_S, inspect
from sagactl.engine.protocol import Engine
from sagactl.engine.run import Run
from sagactl.engine.waiting import sleep
from sagactl.errors import UsageError, did_you_mean


def approval_meant(run: Run, name: str | None) -> StepState:
    """The approval to answer. It needs no name if only one is waiting."""
    asking = [waiter for waiter in run.state.waiting if waiter.prompt is not None]
    meant = [waiter for waiter in asking if name in (None, waiter.path, waiter.plan.id)]
    if len(meant) != 1:
        paths = ", ".join(waiter.path for waiter in asking[:20])
        problem = f"name the step to answer: {paths}" if asking else f"it is {run.state.status}"
        count = "several" if meant else f"no approval {name}" if name else "no approval"
        raise UsageError(f"run {run.record.id} has {count} waiting; {problem}")
    return meant[0]


def is_on_its_way(run: Run, max_wait_s: float) -> bool:
    """Whether a worker would carry the run on soon, without a person's help."""
    state = run.state
    if run.status is RunStatus.WAITING:
        is_asking = any(waiter.prompt is not None for waiter in state.waiting)
        return not is_asking and (state.due_at or 0) <= time.time() + max_wait_s
    return run.status in (*ACTIVE, RunStatus.QUEUED, RunStatus.INTERRUPTED)


def is_approval_ahead(run: Run, name: str) -> bool:
    """Whether the saga has such an approval, and has yet to ask it."""
    step_id = re.sub(r"\[\d+\]", "", name).rpartition(".")[2]
    named = (step for step in run.state.steps.values() if name in (step.path, step.plan.id))
    return (
        run.state.halt is None
        and any(step["id"] == step_id and "approval" in step for step in run.definition.steps())
        and not any(step.prompt is not None or step.answer for step in named)
    )


def undos_meant(run: Run, names: Sequence[str]) -> list[str]:
    """The bare id of a step in a loop stands for each item whose undo needs asking for."""
    steps, paths = run.state.steps, []
    for name in names:
        named = [s for s in steps.values() if name in (s.path, s.plan.id) and s.plan.action]
        if not named:
            raise _no_action(run, name)
        meant = [s for s in named if undo_needs_consent(s) and s.status not in BUSY]
        meant = meant or [s for s in named if undo_was_left_out(s)] or named[:1]
        paths += [s.path for s in meant]
    return list(dict.fromkeys(paths))


def step_meant(run: Run, name: str, is_undone: bool) -> StepState:
    """Inside a loop, the bare id will do if only one item's step is in trouble."""
    steps = run.state.steps
    if name in steps and steps[name].plan.action is not None:
        return steps[name]
    named = [step for step in steps.values() if step.plan.id == name and step.forward]
    if is_undone:
        troubled = [step for step in named if step.status in ("stuck", "compensating")]
    else:
        troubled = [step for step in named if step.possible_effect.is_unsure]
    troubled = troubled or [s for s in named if s.error or s.compensation_error] or named
    if len(troubled) == 1:
        return troubled[0]
    if troubled:
        raise UsageError(f"say which one: {', '.join(step.path for step in troubled[:20])}")
    raise _no_action(run, name)


def result_fields(text: str, step: StepState) -> Fields:
    """The JSON is the body or the output, unless it names the result's own fields."""
    try:
        value = from_json(text)
    except ValueError as error:
        raise UsageError(f"--result is not JSON: {error}") from None
    is_command = step.plan.action is not None and step.plan.action.is_command
    body = "stdout" if is_command else "text"
    fields: Fields = (
        {"exit_code": 0, "stderr": ""} if is_command else {"status": 200, "headers": {}}
    )
    bodies = {body, "json"}
    if isinstance(value, dict) and bodies & value.keys() and value.keys() <= {*fields, *bodies}:
        fields |= {
            name: value[name] for name in fields if type(value.get(name)) is type(fields[name])
        }
        if isinstance(headers := fields.get("headers"), dict):
            fields["headers"] = {k.lower(): str(v) for k, v in headers.items()}
        value = value.get(body, value.get("json"))
    return fields | {body: value if isinstance(value, str) else to_printed_json(value)}


def _no_action(run: Run, name: str) -> UsageError:
    hint = did_you_mean(name, [path for path, step in run.state.steps.items() if step.plan.action])
    return UsageError(f"run {run.record.id} has no action '{name}'{hint}")


async def when_asking(engine: Engine, reference: str, step: str | None) -> Run:
    """The run once it has reached the approval: a service may call back before it has."""
    run, settings, has_told = await inspect(engine, reference), engine.settings, False
    while step and is_on_its_way(run, settings.max_wait_s) and is_approval_ahead(run, step):
        if run.status not in ACTIVE and not has_told:
            has_told = True
            settings.observer.note(
                f"run {run.record.id} is {run.status}; waiting for a worker or `sagactl resume` "
                f"to take it as far as {step}"
            )
        await sleep(4 * LOOK_EVERY_S)
        run = await inspect(engine, run.record.id)
    return run
