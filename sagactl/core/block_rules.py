"""The rules for blocks: which child starts next, in either direction, and how the block ends.

A sequence, a parallel block, a loop and a saga differ only in how many children may be busy at
once, and in whether a child waits for those before it.
"""

from typing import Any

from sagactl.core import action_rules, wait_rules
from sagactl.core.events import EventType as E
from sagactl.core.ledger import Ledger
from sagactl.core.plan import ORDERED, ExpressionError, Kind, Policy
from sagactl.core.state import Phase
from sagactl.core.steps import StepState
from sagactl.core.transitions import Status


def advance(ledger: Ledger, step: StepState) -> None:
    """Makes whatever move a running or compensating step has."""
    kind = step.plan.kind
    if kind is Kind.ACTION:
        action_rules.advance(ledger, step)
    elif kind is Kind.SLEEP:
        wait_rules.advance_sleep(ledger, step)
    elif kind is Kind.APPROVAL:
        wait_rules.advance_approval(ledger, step)
    elif step.status is Status.COMPENSATING:
        if unwind(ledger, step):
            _end_unwinding(ledger, step)
    elif go_forward(ledger, step):
        _end_forward(ledger, step)


def go_forward(ledger: Ledger, block: StepState) -> bool:
    """Starts the children that may start. Returns whether the block has come to its end."""
    children, plan = block.children, block.plan
    while block.busy_children < plan.concurrency and block.cursor < len(children):
        # Independent children carry on past one that only waits for a person.
        blocked = block.policies and (plan.kind in ORDERED or block.policies != {Policy.PAUSE})
        if blocked or ledger.halted:
            break
        child = children[block.cursor]
        block.cursor += 1
        if child.status is Status.PENDING or child.reopened:
            _begin(ledger, child)
    return not block.busy_children


def unwind(ledger: Ledger, block: StepState) -> bool:
    """Starts compensating the children that may, last first. Returns whether none is left to."""
    children, turns = block.children, ledger.turns
    while turns.has_room(block) and block.cursor < len(children):
        if block.held and block.plan.kind in ORDERED:
            break
        child = children[-block.cursor - 1]
        taken = child.status in (Status.COMPENSATING, Status.STUCK) and not child.reopened
        # A stuck block may owe nothing once a person has resolved its steps, and still has to end.
        if (child.owed or (child.reopened and child.children)) and not taken:
            if not turns.come_back(block):
                return False
            _begin_undo(ledger, child)
        block.cursor += 1
    turns.pass_on(block)
    return not block.busy_children


def is_complete(block: StepState) -> bool:
    return block.finished_children == len(block.children)


def outputs_of(ledger: Ledger, saga: StepState) -> dict[str, Any]:
    outputs = saga.plan.outputs
    return {} if outputs is None else dict(outputs(ledger.names(saga, saga.inner)))


def after_bad_outputs(ledger: Ledger) -> Policy | None:
    """A slip in a report is no reason to undo work that has succeeded."""
    return Policy.PAUSE if ledger.state.plan.rules > 1 else None


def _begin(ledger: Ledger, step: StepState) -> None:
    plan = step.plan
    try:
        # Asked only until the step first starts: one that may have acted is never skipped.
        if plan.when and step.started_at is None and not plan.when(ledger.names(step)):
            ledger.record(E.STEP_SKIPPED, step)
        elif plan.kind is Kind.ACTION:
            action_rules.begin(ledger, step)
        elif plan.kind is Kind.ASSERT:
            _assert(ledger, step)
        elif plan.kind is Kind.SLEEP:
            wait_rules.begin_sleep(ledger, step)
        elif plan.kind is Kind.APPROVAL:
            wait_rules.begin_approval(ledger, step)
        else:
            opening = _opening(ledger, step) if step.inner is None else {}
            ledger.record(E.STEP_STARTED, step, **opening)
            ledger.ready.append(step)
    except ExpressionError as error:
        ledger.fail(step, str(error))


def _assert(ledger: Ledger, step: StepState) -> None:
    assert step.plan.condition is not None
    shown = ("inputs", "steps", "item", "index")
    if why := action_rules.why_false("assert", step.plan.condition, ledger.names(step), shown):
        description = step.plan.spec.get("description")
        ledger.fail(step, f"{description} ({why})" if description else why)
    else:
        ledger.record(E.STEP_COMPLETED, step)


def _opening(ledger: Ledger, block: StepState) -> dict[str, Any]:
    plan, state = block.plan, ledger.state
    opening: dict[str, Any] = plan.opening(ledger.names(block)) if plan.opening else {}
    # `finally` and `escalate` have room of their own, however much the other steps took.
    most = ledger.most_steps * (1 if state.phase is Phase.FORWARD else 2)
    if len(state.steps) + len(opening.get("items", plan.children)) > most:
        raise ExpressionError(
            f"the run would pass the limit here of {most:,} steps, counting each item of a loop"
        )
    return opening


def _begin_undo(ledger: Ledger, step: StepState) -> None:
    if step.plan.kind is Kind.ACTION:
        action_rules.begin_undo(ledger, step)
    else:
        ledger.record(E.STEP_COMPENSATING, step)
        ledger.ready.append(step)


def _end_forward(ledger: Ledger, block: StepState) -> None:
    if block.policies:
        ledger.fail(block, None, next(policy for policy in Policy if policy in block.policies))
    elif not is_complete(block):
        ledger.record(E.STEP_CANCELLED, block)
    elif block.plan.kind is not Kind.SAGA:
        ledger.record(E.STEP_COMPLETED, block)
    else:
        try:
            ledger.record(E.STEP_COMPLETED, block, outputs=outputs_of(ledger, block))
        except ExpressionError as error:
            ledger.fail(block, f"outputs: {error}", after_bad_outputs(ledger))


def _end_unwinding(ledger: Ledger, block: StepState) -> None:
    if block.owed:
        ledger.record(E.STEP_STUCK, block, holds=block.held and not block.plan.continue_when_stuck)
    else:
        ledger.record(E.STEP_COMPENSATED, block)
