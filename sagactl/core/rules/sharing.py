"""The rules for steps of one run that have changed the same thing, as their readings name it.

Each undo puts back the whole thing, so they must go newest first. Steps that ran side by side come
to their undos in any order. So the older one stops, and looks again when the newer one is undone.
"""

from collections.abc import Iterator

from sagactl.core.rules.decisions import Decisions
from sagactl.core.state import RunState
from sagactl.core.steps import Readings, StepState
from sagactl.core.values.comparing import Compared


def later_change(step: StepState) -> StepState | None:
    """One that is still in place, and whose undo would bring this step's change back."""
    later = (other for other, _ in _others(step, are_later=True))
    return next((other for other in later if other.owed and not other.plan.closes), None)


def has_been_cleared(state: RunState, step: StepState) -> bool:
    """Whether a later change has been undone since this step was stopped."""
    assert step.readings is not None
    since = max(step.readings.asked_seq, state.resumed_seq)
    return any(theirs.undone_seq > since for _, theirs in _others(step, are_later=True))


def is_back_further(decisions: Decisions, step: StepState, compared: Compared) -> bool:
    """Whether it reads as before an earlier change, as when a person has had that undone first."""
    readings = step.readings
    assert readings is not None
    if not compared.left():
        return False
    # Otherwise the step itself may have put it so, as one that ends a maintenance mode does.
    is_out_of_turn = readings.is_overruled or compared.overwritten()
    return any(
        not Compared(decisions.names(other), compared.latest).left()
        for other, theirs in _others(step, are_later=False)
        if theirs.undone_seq > readings.before_seq or (other.owed and is_out_of_turn)
    )


def _others(step: StepState, are_later: bool) -> Iterator[tuple[StepState, Readings]]:
    ours = step.readings
    assert ours is not None
    for other in ours.sharers:
        theirs = other.readings
        assert theirs is not None
        if other is not step and (theirs.before_seq > ours.before_seq) is are_later:
            yield other, theirs
