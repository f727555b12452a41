"""The rules for probes, which ask whether a thing exists: before an action, or after a doubt."""

from sagactl.core import attempt_rules
from sagactl.core.calls import Effect, Role
from sagactl.core.consent import undo_needs_consent
from sagactl.core.decisions import Decisions, policy_for
from sagactl.core.events import EventType as E
from sagactl.core.plan import ExpressionError, IfExists, Policy
from sagactl.core.steps import Attempts, Dispute, StepState


def settle_doubt(decisions: Decisions, step: StepState) -> bool:
    """Starts the probe if there is a doubt that it has not yet been asked about."""
    if step.plan.probe is None or step.effect is not Effect.IN_DOUBT or step.probed:
        return False
    if step.dispute is Dispute.RUNNING:
        return False
    if undo_needs_consent(step) and step.dispute is not Dispute.UNHEARD:
        return False  # A probe can find the thing, but cannot tell whose it is.
    ask(decisions, step)
    return True


def ask(decisions: Decisions, step: StepState) -> None:
    assert step.plan.probe is not None
    # Numbered by the event that starts it, so that no two probings share a key.
    attempt_rules.start(
        decisions, step, Attempts(Role.PROBE, step.plan.probe, index=decisions.state.seq + 1)
    )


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
    forward = step.forward
    if is_there is False and not attempts.is_check and forward and forward.unanswered_at:
        # The request may still be on its way, so a "no" counts only once it has had time to land.
        settled_at = forward.unanswered_at + forward.action.settle_s
        if forward.action.settle_s and decisions.now < settled_at:
            decisions.record(E.STEP_WAITING, step, until=settled_at, reason="poll")
            return False
    if not attempts.is_check:
        decisions.record(E.STEP_PROBED, step, happened=is_there)
        decisions.ready.append(step)
        return False
    decisions.record(E.STEP_CHECKED, step, exists=is_there)
    if is_there is None:
        decisions.fail(step, f"its probe cannot tell whether it exists already: {error}")
    elif is_there and step.plan.if_exists is IfExists.FAIL:
        decisions.fail(step, "it exists already, and `if_exists` is fail")
    elif is_there and step.effect is Effect.IN_DOUBT:
        fail_and_ask(decisions, step, "it exists now, and an earlier attempt may have left it")
    elif is_there:
        decisions.record(E.STEP_COMPLETED, step)
    elif decisions.is_halted(step):
        decisions.record(E.STEP_CANCELLED, step)
    else:
        return True
    return False


def fail_and_ask(decisions: Decisions, step: StepState, error: str) -> None:
    decisions.fail(step, error, Policy.PAUSE if policy_for(step) is Policy.COMPENSATE else None)
