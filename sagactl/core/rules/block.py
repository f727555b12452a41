"""The rules for blocks: which child starts next, in either direction, and how the block ends.

A sequence, a parallel block, a loop and a saga differ only in how many children may be busy at
once, and in whether a child waits for those before it.
"""

from sagactl.core.event_data import BlockStart
from sagactl.core.events import EventType as E
from sagactl.core.outcomes import Effect
from sagactl.core.plan import ORDERED, Closing, ExpressionError, Kind, Policy
from sagactl.core.rules import action as action_rules
from sagactl.core.rules import units
from sagactl.core.rules import wait as wait_rules
from sagactl.core.rules.decisions import Decisions, policy_for
from sagactl.core.state import Phase
from sagactl.core.steps import Kept, StepState
from sagactl.core.transitions import Status
from sagactl.core.values.json_types import Fields


def advance(decisions: Decisions, step: StepState) -> None:
    """Makes whatever move a running or compensating step has."""
    kind = step.plan.kind
    if kind is Kind.ACTION:
        action_rules.advance(decisions, step)
    elif kind is Kind.SLEEP:
        wait_rules.advance_sleep(decisions, step)
    elif kind is Kind.APPROVAL:
        wait_rules.advance_approval(decisions, step)
    elif step.status is Status.COMPENSATING:
        if unwind(decisions, step):
            _end_unwinding(decisions, step)
    elif go_forward(decisions, step):
        _end_forward(decisions, step)


def go_forward(decisions: Decisions, block: StepState) -> bool:
    """Starts the children that may start. Returns whether the block has come to its end."""
    children, plan, turns = block.children, block.plan, decisions.turns
    if decisions.state.turned_back:
        turns.pass_on(block)
    while block.cursor < len(children) and turns.has_room(block):
        # Independent children carry on past one whose `on_failure` is to pause.
        blocked = block.policies and (plan.kind in ORDERED or block.policies != {Policy.PAUSE})
        child = children[block.cursor]
        if blocked and block.closers and block.policies == {Policy.CONTINUE}:
            blocked = False  # The group is stepped over, and only its `finally` is left to run.
            if child.plan.closes is not Closing.FINALLY:
                block.cursor += 1
                continue
        if blocked or decisions.is_halted(block):
            break
        is_new = child.status is Status.PENDING
        is_full = block.max_failures is not None and block.failed_children > block.max_failures
        is_asking = decisions.has_open_question and decisions.state.phase is Phase.FORWARD
        # What was cancelled for a question has left no policy to hold up the steps after it.
        is_cut_off = block.cursor and children[block.cursor - 1].status is Status.CANCELLED
        if is_new and (is_full or is_asking or (is_cut_off and plan.kind in ORDERED)):
            break
        block.cursor += 1
        if child.owes_undo:
            _take_up_undo(decisions, child)
        elif (is_new or child.reopened) and decisions.lets_begin(child):
            _begin(decisions, child)
    return not block.busy_children


def _take_up_undo(decisions: Decisions, unit: StepState) -> None:
    if _is_taken(unit):
        return
    if unit.owed or unit.children:
        _begin_undo(decisions, unit)
    else:
        decisions.turn_back(unit, unit.error)  # A person has found that it never happened.


def _is_taken(step: StepState) -> bool:
    return step.status in (Status.COMPENSATING, Status.STUCK) and not step.reopened


def unwind(decisions: Decisions, block: StepState) -> bool:
    """Starts compensating the children that may, last first. Returns whether none is left to."""
    children, turns = block.children, decisions.turns
    while turns.has_room(block) and block.cursor < len(children):
        is_blocked = block.is_blocked and block.plan.kind in ORDERED
        if is_blocked or units.is_overtaken(decisions.state, block):
            break
        others = len(children) - len(block.closers)
        child = children[others - 1 - block.cursor if block.cursor < others else block.cursor]
        # A stuck block may owe nothing once a person has resolved its steps, and still has to end.
        if (child.owed or (child.reopened and child.children)) and not _is_taken(child):
            if not turns.come_back(block):
                return False
            if decisions.lets_begin(child):
                _begin_undo(decisions, child)
        block.cursor += 1
    turns.pass_on(block)
    return not block.busy_children


def is_complete(block: StepState) -> bool:
    return block.finished_children == len(block.children)


def outputs_of(decisions: Decisions, saga: StepState) -> Fields:
    outputs = saga.plan.outputs
    return {} if outputs is None else dict(outputs(decisions.names(saga, saga.inner)))


def _begin(decisions: Decisions, step: StepState) -> None:
    plan = step.plan
    try:
        # Asked only until the step first starts: one that may have acted is never skipped.
        if (plan.when or plan.closes) and step.started_at is None and _is_unwanted(decisions, step):
            decisions.record(E.STEP_SKIPPED, step)
        elif plan.kind is Kind.ACTION:
            action_rules.begin(decisions, step)
        elif plan.kind is Kind.ASSERT:
            _assert(decisions, step)
        elif plan.kind is Kind.SLEEP:
            wait_rules.begin_sleep(decisions, step)
        elif plan.kind is Kind.APPROVAL:
            wait_rules.begin_approval(decisions, step)
        else:
            start_values = _start_values(decisions, step) if step.inner is None else {}
            items = len(start_values.get("items", step.children))
            if plan.max_failures:
                start_values["max_failures"] = plan.max_failures(decisions.names(step), items) or 0
            if plan.width:
                start_values["concurrency"] = plan.width(decisions.names(step), items) or 1
            decisions.record(E.STEP_STARTED, step, **start_values)
            decisions.ready.append(step)
    except ExpressionError as error:
        decisions.fail(step, str(error))


def _is_unwanted(decisions: Decisions, step: StepState) -> bool:
    if step.plan.closes is Closing.ON_CHANGE and step.parent:
        return not (step.owed or any(map(_may_have_changed, step.parent.descendants())))
    return step.plan.when is not None and not step.plan.when(decisions.names(step))


def _may_have_changed(step: StepState) -> bool:
    is_there = step.effect is not Effect.NONE or step.kept is Kept.TOLD
    return is_there and (step.readings is not None or not step.plan.is_harmless)


def _assert(decisions: Decisions, step: StepState) -> None:
    assert step.plan.condition is not None
    shown = ("inputs", "steps", "item", "index")
    if why := action_rules.why_false("assert", step.plan.condition, decisions.names(step), shown):
        description = step.plan.spec.get("description")
        decisions.fail(step, f"{description} ({why})" if description else why)
    else:
        decisions.record(E.STEP_COMPLETED, step)


def _start_values(decisions: Decisions, block: StepState) -> BlockStart:
    plan, state = block.plan, decisions.state
    start_values: BlockStart = (
        plan.start_values(decisions.names(block)) if plan.start_values else {}
    )
    # `finally` and `escalate` have room of their own, however much the other steps took.
    most = decisions.most_steps * (1 if state.phase is Phase.FORWARD else 2)
    if len(state.steps) + len(start_values.get("items", plan.children)) > most:
        raise ExpressionError(
            f"the run would pass the limit here of {most:,} steps, counting each item of a loop"
        )
    return start_values


def _begin_undo(decisions: Decisions, step: StepState) -> None:
    if step.plan.kind is Kind.ACTION:
        action_rules.begin_undo(decisions, step)
    else:
        decisions.record(E.STEP_COMPENSATING, step)
        decisions.ready.append(step)


def _end_forward(decisions: Decisions, block: StepState) -> None:
    policies = set(block.policies)
    if error := units.too_many_failed(block):
        policies.add(policy_for(block))
    if block.is_doomed:
        policies.add(Policy.UNDO)
    if policies == {Policy.CONTINUE} and block.owed and _awaits_finally(block):
        decisions.record(E.STEP_CANCELLED, block)  # Once it is stepped over, nothing comes back.
    elif policies:
        decisions.fail(block, error, next(policy for policy in Policy if policy in policies))
    elif not is_complete(block):
        decisions.record(E.STEP_CANCELLED, block)
    elif block.plan.kind is not Kind.SAGA:
        decisions.record(E.STEP_COMPLETED, block)
    else:
        try:
            decisions.record(E.STEP_COMPLETED, block, outputs=outputs_of(decisions, block))
        except ExpressionError as error:
            decisions.fail_outputs(block, f"outputs: {error}")


def _awaits_finally(block: StepState) -> bool:
    """Whether a halt has kept back a `finally` in it."""
    owed = (step for step in block.descendants() if step.owed)
    return any(
        step.plan.closes is Closing.FINALLY and step.status in (Status.PENDING, Status.CANCELLED)
        for step in owed
    )


def _end_unwinding(decisions: Decisions, block: StepState) -> None:
    if block.owed and units.is_overtaken(decisions.state, block):
        decisions.record(E.STEP_CANCELLED, block, error=block.error)
    elif block.owed:
        decisions.record(
            E.STEP_STUCK, block, holds=block.is_blocked and not block.plan.continue_when_stuck
        )
    else:
        decisions.record(E.STEP_COMPENSATED, block)
