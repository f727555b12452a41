"""What the rules ask about units: the steps that `on_failure: undo` rolls back by themselves.

A failure inside a unit *dooms* it, and it starts nothing more. When its calls in flight have ended
it *turns back*, unless a person has to be asked first. From then on it is only ever undone.
"""

from sagactl.core.outcomes import Activity
from sagactl.core.plan import Policy
from sagactl.core.rules.consent import undo_needs_consent
from sagactl.core.state import Phase, RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import Status


def is_unit(step: StepState) -> bool:
    """An amendment may have taken the policy from one that is doomed already."""
    return step.is_doomed or step.plan.on_failure is Policy.UNDO


def unit_around(step: StepState) -> StepState:
    return next(filter(is_unit, step.outwards()))


def turned_back_around(step: StepState) -> StepState | None:
    return next((block for block in step.outwards() if block.turned_back_at is not None), None)


def failed_unit_around(step: StepState) -> StepState | None:
    """The unit that stays in place, with this step in it, until a person has spoken."""
    if turned_back_around(step):
        return None
    failed = [
        block for block in step.outwards() if is_unit(block) and block.status is Status.FAILED
    ]
    doomed = [unit for unit in failed if unit.is_doomed]
    return doomed[-1] if doomed else next(iter(failed), None)


def is_inside_doomed(step: StepState | None) -> bool:
    while step is not None and not step.is_doomed:
        step = step.parent
    return step is not None


def is_overtaken(state: RunState, step: StepState) -> bool:
    """Whether a wider rollback is about to start, and will take the step's undo with it."""
    if state.phase is not Phase.FORWARD:
        return False
    if state.halt is Policy.COMPENSATE and (state.undo_request is not None or not state.pivots):
        return True
    return is_inside_doomed(step.parent)


def pivot_in(state: RunState, unit: StepState) -> StepState | None:
    return next((step for step in (unit, *unit.descendants()) if step in state.pivots), None)


def has_question(unit: StepState) -> bool:
    return any(map(undo_needs_consent, (unit, *unit.descendants())))


def may_be_running(block: StepState) -> bool:
    return any(step.activity is Activity.RUNNING for step in (block, *block.descendants()))


def obstacle_to_undoing(state: RunState, unit: StepState) -> str | None:
    """The same things keep a unit in place as would a whole run.

    The words become the run's error, so they name the cause and stay true after a later undo.
    """
    if pivot := pivot_in(state, unit):
        why = f"its pivot, {pivot.path}, had or may have taken effect"
    elif has_question(unit):
        why = "that needed a decision"
    elif may_be_running(unit):
        why = "a command of it might still be running"
    else:
        return None
    cause = cause_of(unit)
    after = "" if cause is unit else f" ({cause.path}: {cause.error})"
    return f"stopped before its undo, as {why}{after}"


def cause_of(step: StepState) -> StepState:
    """The step whose error made this one fail."""
    inside = (step, *step.descendants())
    failed = [found for found in inside if found.error and found.has_failed]
    # One that was stepped over, or is in a block that was, did not bring it down.
    fatal = (found for found in failed if _nearest_tolerated(found) is _nearest_tolerated(step))
    return next(fatal, failed[0] if failed and step.has_failed else step)


def _nearest_tolerated(step: StepState) -> StepState | None:
    return next((block for block in step.outwards() if block.tolerated), None)


def too_many_failed(loop: StepState) -> str | None:
    """An item that only waits for a person, as after a crash, is no reason to undo anything."""
    if loop.max_failures is None or loop.given_up_children <= loop.max_failures:
        return None
    total = len(loop.children)
    return f"more than {loop.max_failures:,} of its {total:,} items failed (max_failures)"


def only_undos_are_left(state: RunState) -> bool:
    """Whether nothing keeps the run from going on but the undos of units that have given up."""
    if state.halt is not None or not state.turned_back:
        return False
    stack = [state.root]
    while stack:
        for child in stack.pop().children:
            if child.status in (Status.FAILED, Status.CANCELLED) and not child.tolerated:
                if child.error or not child.children:
                    return False
                stack.append(child)
    return True
