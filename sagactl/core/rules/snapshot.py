"""The rules for a step with a snapshot. B is its reading before, A the one after, and N now.

| When             | Reading | Then                                                   |
| After the step   | N = B   | It had no effect: it may be retried, and is not undone |
|                  | N ≠ B   | It acted: N is its A, and its undo needs nobody        |
| Before each undo | N = B   | There is nothing to send                               |
|                  | N = A   | Undo                                                   |
|                  | Neither | Someone else has changed it: ask                       |
| After the undo   | N ≠ B   | The undo has failed                                    |

`sharing.py` adds the rules for steps that have changed the same thing.
"""

from sagactl.core.event_data import Check, Finding
from sagactl.core.events import EventType as E
from sagactl.core.outcomes import Effect
from sagactl.core.plan import ExpressionError, Moment, Retry
from sagactl.core.rules import sharing
from sagactl.core.rules.consent import may_repeat_over_others
from sagactl.core.rules.decisions import Decisions
from sagactl.core.steps import Attempts, Reading, StepState
from sagactl.core.values.changes import ABSENT
from sagactl.core.values.comparing import Compared, named

# A setting may take a moment to show, so an undo that does not is read again before it has failed.
_REREADS = Retry(attempts=4)
_ACCEPTED = 202


def record_reading(
    decisions: Decisions, step: StepState, attempts: Attempts, exists: bool | None
) -> None:
    data: Check = {"exists": exists}
    if attempts.action.moment:
        data["moment"] = attempts.action.moment
    decisions.record(E.STEP_CHECKED, step, **data)


def finding_of(decisions: Decisions, step: StepState, attempts: Attempts, exists: bool) -> Finding:
    """What the reading that has just ended says of the step's own attempts."""
    try:
        compared = _compared(decisions, step, attempts, exists)
    except ExpressionError:
        return {"happened": None}
    has_acted = compared.has_acted(step.effect is Effect.APPLIED)
    result = step.result or {}
    if has_acted is False and (result.get("status") == _ACCEPTED or result.get("acted")):
        has_acted = None  # The service has only promised to do it, or it has been put back since.
    if may_repeat_over_others(step) and compared.rule.others_in(compared.now):
        has_acted = None  # That leaves it in doubt, and so it is not sent again.
    return {"happened": has_acted, "exists": exists}


def check(
    decisions: Decisions, step: StepState, attempts: Attempts, exists: bool | None, error: str
) -> bool:
    """Takes in a reading before or after the undo. Returns whether to go ahead with the undo."""
    try:
        if exists is None:
            raise ExpressionError(error)
        compared = _compared(decisions, step, attempts, exists)
    except ExpressionError as why:
        decisions.stop_undo(step, f"its snapshot cannot be read: {why}")
        return False
    if attempts.action.moment is Moment.UNDONE:
        _verify(decisions, step, attempts, compared, exists)
        return False
    readings = step.readings
    assert readings is not None
    has_acted = True if readings.after else _has_acted_after_all(step, compared)
    if readings.after is None and (has_acted or (has_acted is None and readings.is_overruled)):
        decisions.record(E.STEP_PROBED, step, happened=True, exists=exists)
    else:
        record_reading(decisions, step, attempts, exists)
    if sharing.is_settled_by_others(decisions, step):
        return False
    if has_acted is False:
        decisions.record(E.STEP_COMPENSATED, step, verified=True)
    elif not readings.is_overruled and (why_not := _obstacle(compared, has_acted)):
        if step.undo and (step.undo.action.is_command or step.undo.effect is not Effect.NONE):
            why_not += ", unless that is the work of its own unfinished undo"
        decisions.stop_undo(step, why_not, asks=True)
    elif compared.left() or _is_undo_half_done(step):
        return True
    else:
        decisions.record(E.STEP_COMPENSATED, step, verified=not compared.unseen())
    return False


def _has_acted_after_all(step: StepState, compared: Compared) -> bool | None:
    """For a step whose own reading never came. Long after a success, a change could be anyone's."""
    if step.effect is Effect.APPLIED and not compared.is_explained():
        return None
    return compared.has_acted(False)


def _obstacle(compared: Compared, has_acted: bool | None) -> str | None:
    if has_acted is None:
        return f"finds {named(compared.changed())} changed, and cannot tell by whom"
    if places := compared.overwritten():
        if compared.now is ABSENT:
            return "would bring back what someone has since removed"
        return f"would overwrite a later change to {named(places)}"
    if places := compared.unseen():
        return f"cannot put back {named(places)}, which it sent and a GET does not show"
    return None


def _is_undo_half_done(step: StepState) -> bool:
    """An undo may do more than its snapshot sees, such as a reload after the change."""
    undo = step.undo
    return undo is not None and (undo.action.is_command or len(step.plan.compensations) > 1)


def _verify(
    decisions: Decisions, step: StepState, attempts: Attempts, compared: Compared, exists: bool
) -> None:
    left = compared.left()
    if left and attempts.count < _REREADS.attempts:
        until = decisions.now + _REREADS.delay_s(attempts.count, jitter=0.0)
        decisions.record(E.STEP_WAITING, step, until=until, reason="poll")
        return
    record_reading(decisions, step, attempts, exists)
    if left:
        decisions.stop_undo(step, f"its undo has run, but did not put back {named(left)}")
    else:
        decisions.record(E.STEP_COMPENSATED, step, verified=not compared.unseen())


def _compared(decisions: Decisions, step: StepState, attempts: Attempts, exists: bool) -> Compared:
    assert attempts.outcome is not None
    return Compared(decisions.names(step), Reading(exists, attempts.outcome.result or {}))
