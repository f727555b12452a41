"""The rules for steps of one run that have changed the same thing, as their readings name it.

Each undo puts back the whole thing, so they must go newest first. Steps that ran side by side come
to their undos in any order, so an older one stands aside until the newer one is undone. That is not
stored, since it follows from what is owed.
"""

from collections.abc import Iterator

from sagactl.core.events import EventType as E
from sagactl.core.rules.decisions import Decisions
from sagactl.core.state import Phase
from sagactl.core.steps import Readings, StepState
from sagactl.core.transitions import Status


def later_change(step: StepState) -> StepState | None:
    """The next one that is still in place, whose undo would bring this step's change back."""
    later = _others(step, are_later=True)
    owed = {them.before_seq: other for other, them in later if other.owed and not other.plan.closes}
    return owed[min(owed)] if owed else None


def is_settled_by_others(decisions: Decisions, step: StepState) -> bool:
    """Ends an undo that another step's change to the same thing stands in the way of."""
    assert step.readings is not None
    if earlier := _undone_out_of_turn(step):
        other, theirs = earlier
        if theirs.is_verified:
            decisions.record(E.STEP_COMPENSATED, step)  # That undo took this change along.
        else:
            decisions.stop_undo(step, f"its undo would bring back the change of {other.path}")
    elif not step.readings.is_overruled and (later := later_change(step)):
        decisions.stop_undo(step, _why_not_before(later), asks=True)
    else:
        return False
    return True


def _undone_out_of_turn(step: StepState) -> tuple[StepState, Readings] | None:
    """An earlier change that a person has undone, or had undone, from under this one."""
    assert step.readings is not None
    found = [
        (other, theirs)
        for other, theirs in _others(step, are_later=False)
        if theirs.undone_seq > step.readings.before_seq
        and (theirs.is_overruled or not theirs.is_verified)
    ]
    return max(found, key=lambda each: each[1].is_verified, default=None)


def must_wait(decisions: Decisions, step: StepState) -> bool:
    """If so, its undo is looked at again once it may go on."""
    if decisions.state.phase is not Phase.COMPENSATION or step.undo is not None:
        return False
    if later := later_change(step):
        decisions.followers.setdefault(later, {})[step] = None
        decisions.turns.stand_aside(step)
        return True
    return not decisions.turns.come_back(step)


def stop_waiting(decisions: Decisions) -> bool:
    """Gives up on the undos that wait for one which nothing can bring about. True if any did."""
    state, followers = decisions.state, decisions.followers
    if state.in_flight or state.waiting or state.held:
        return False
    decisions.followers = {}
    for later, steps in followers.items():
        for step in steps:
            if step.status is Status.COMPENSATING:
                decisions.stop_undo(step, _why_not_before(later))
    return True


def _why_not_before(later: StepState) -> str:
    return f"would overwrite a later change by {later.path}"


def _others(step: StepState, are_later: bool) -> Iterator[tuple[StepState, Readings]]:
    ours = step.readings
    assert ours is not None
    for other in ours.sharers:
        theirs = other.readings
        assert theirs is not None
        if other is not step and (theirs.before_seq > ours.before_seq) is are_later:
            yield other, theirs
