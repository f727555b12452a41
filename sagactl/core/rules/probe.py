"""The rules for probes, which ask whether a thing exists: before an action, or after a doubt."""

from sagactl.core.calls import Role
from sagactl.core.events import EventType as E
from sagactl.core.outcomes import Activity, Effect, Owner
from sagactl.core.plan import Action, ExpressionError, IfExists
from sagactl.core.rules import attempt as attempt_rules
from sagactl.core.rules.consent import undo_needs_consent
from sagactl.core.rules.decisions import Decisions
from sagactl.core.steps import Attempts, StepState


def can_settle(step: StepState) -> bool:
    """Whether there is a doubt that the step's probe has not yet been asked about, and can settle.

    A probe can find the thing, but cannot tell half of it from all, nor whose it is.
    """
    if step.plan.probe is None or step.effect is not Effect.IN_DOUBT or step.probed:
        return False
    is_contested = step.owner is Owner.THEIRS and step.plan.if_exists is not IfExists.ASK
    return step.activity is not Activity.RUNNING and not (is_contested and undo_needs_consent(step))


def ask(decisions: Decisions, step: StepState, probe: Action | None) -> None:
    assert probe is not None
    # Numbered by the event that starts it, so that no two probings share a key.
    attempt_rules.start(decisions, step, Attempts(Role.PROBE, probe, decisions.state.seq + 1))


def read(decisions: Decisions, step: StepState, attempts: Attempts) -> bool:
    """Takes in the answer of a probe that succeeded. Returns what `conclude` does."""
    absent, result = attempts.action.absent, attempts.outcome and attempts.outcome.result
    try:
        is_absent = absent is not None and absent(decisions.names(step, result=result or {}))
    except ExpressionError as error:
        return conclude(decisions, step, attempts, None, f"absent: {error}")
    return conclude(decisions, step, attempts, not is_absent)


def conclude(
    decisions: Decisions,
    step: StepState,
    attempts: Attempts,
    is_there: bool | None,
    error: str = "",
) -> bool:
    """Records the finding. Returns whether the action was waiting for it, and is to start now.

    `is_there` is None if the probe could not tell, and `error` then says why.
    """
    forward, if_exists = step.forward, step.plan.if_exists
    if not attempts.action.is_look:
        assert forward is not None
        # The request may still be on its way, so a "no" counts only once it has had time to land.
        settle_s = forward.action.settle_s if forward.activity is Activity.MAY_LAND else 0
        if is_there is False and settle_s and decisions.now < forward.unanswered_at + settle_s:
            until = forward.unanswered_at + settle_s
            decisions.record(E.STEP_WAITING, step, until=until, reason="poll")
        else:
            decisions.record(E.STEP_PROBED, step, happened=is_there)
            decisions.ready.append(step)
        return False
    decisions.record(E.STEP_CHECKED, step, exists=is_there)
    if is_there is None and if_exists in (IfExists.KEEP, IfExists.FAIL):
        decisions.fail(step, f"its probe cannot tell whether it exists already: {error}")
    elif is_there and if_exists is IfExists.FAIL:
        decisions.fail(step, "it exists already, and `if_exists` is fail")
    elif step.effect is Effect.IN_DOUBT:
        decisions.ask(step, "it exists now, and an earlier attempt may have left it")
    elif is_there and if_exists is IfExists.KEEP:
        decisions.record(E.STEP_COMPLETED, step)
    elif decisions.is_halted(step):
        decisions.record(E.STEP_CANCELLED, step)
    else:
        return True
    return False
