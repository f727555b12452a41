"""The rules for probes, which ask whether a thing exists: before an action, or after a doubt.

A snapshot is asked at the same two moments, and after a success too. `snapshot.py` says what its
answers mean, and has the rules for its readings around an undo.
"""

from sagactl.core.calls import Role
from sagactl.core.event_data import Finding
from sagactl.core.events import EventType as E
from sagactl.core.outcomes import Activity, Effect, Owner
from sagactl.core.plan import Action, ExpressionError, IfExists
from sagactl.core.rules import attempt as attempt_rules
from sagactl.core.rules import snapshot as snapshot_rules
from sagactl.core.rules.consent import undo_needs_consent
from sagactl.core.rules.decisions import Decisions
from sagactl.core.steps import Attempts, StepState


def can_settle(step: StepState) -> bool:
    """Whether there is a doubt that the step's probe has not yet been asked about, and can settle.

    A probe can find the thing, but cannot tell half of it from all, nor whose it is.
    """
    if step.plan.snapshot:
        is_unread = step.readings is not None and step.readings.after is None and not step.probed
        has_ended = step.activity is not Activity.RUNNING
        return is_unread and has_ended and step.effect is not Effect.NONE
    if step.plan.probe is None or step.effect is not Effect.IN_DOUBT or step.probed:
        return False
    is_contested = step.owner is Owner.THEIRS and step.plan.if_exists is not IfExists.ASK
    return step.activity is not Activity.RUNNING and not (is_contested and undo_needs_consent(step))


def ask(decisions: Decisions, step: StepState, probe: Action | None) -> None:
    assert probe is not None
    # Numbered by the event that starts it, so that no two probings share a key.
    attempt_rules.start(decisions, step, Attempts(Role.PROBE, probe, decisions.state.seq + 1))


def answer_of(decisions: Decisions, step: StepState, attempts: Attempts) -> tuple[bool | None, str]:
    """Whether a probe that succeeded has found the thing; or None, and why it cannot tell."""
    absent, result = attempts.action.absent, attempts.outcome and attempts.outcome.result
    names, key = decisions.names(step, result=result or {}), "absent"
    try:
        if absent is not None and absent(names):
            return False, ""
        if step.plan.snapshot:
            key = "value"
            step.plan.snapshot.value(names)
    except ExpressionError as error:
        return None, f"{key}: {error}"
    return True, ""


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
    if_exists = step.plan.if_exists
    if not attempts.action.is_look:
        _conclude_after(decisions, step, attempts, is_there)
        return False
    snapshot_rules.record_reading(decisions, step, attempts, is_there)
    if is_there is None and step.plan.snapshot:
        decisions.fail(step, f"its snapshot cannot be read: {error}")
    elif is_there is None and if_exists in (IfExists.KEEP, IfExists.FAIL):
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


def _conclude_after(
    decisions: Decisions, step: StepState, attempts: Attempts, is_there: bool | None
) -> None:
    forward, finding = step.forward, Finding(happened=is_there)
    assert forward is not None
    if step.plan.snapshot and is_there is not None:
        finding = snapshot_rules.finding_of(decisions, step, attempts, is_there)
    # The request may still be on its way, so a "no" counts only once it has had time to land.
    may_land = forward.activity is Activity.MAY_LAND and forward.effect is not Effect.APPLIED
    until = forward.unanswered_at + forward.action.settle_s
    if finding["happened"] is False and may_land and decisions.now < until:
        decisions.record(E.STEP_WAITING, step, until=until, reason="poll")
    else:
        decisions.record(E.STEP_PROBED, step, **finding)
        decisions.ready.append(step)
