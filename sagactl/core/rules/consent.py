"""The three facts about a step, and the two rules that say when it needs a person."""

from typing import cast

from msgspec.structs import asdict

from sagactl.core.calls import Role
from sagactl.core.event_data import AttemptEnd
from sagactl.core.outcomes import MEANINGS, Activity, Effect, Ending, Outcome, Owner
from sagactl.core.plan import IfExists
from sagactl.core.state import RunState
from sagactl.core.steps import Kept, StepState

_CREATED = 201


def repeat_needs_consent(step: StepState) -> bool:
    """It is repeated unasked if it had no effect, or is idempotent and nothing of it runs."""
    attempts = step.current
    if attempts is None or attempts.effect is Effect.NONE:
        return False
    if attempts.effect.is_unsure and may_repeat_over_others(step):
        return True
    return not attempts.action.idempotent or attempts.activity is Activity.RUNNING


def may_repeat_over_others(step: StepState) -> bool:
    """After a crash anyone may have written, and `restore` can tell their change from its own."""
    forward, snapshot = step.forward, step.plan.snapshot
    if forward is None or snapshot is None or snapshot.sent is None:
        return False
    is_due = forward.action.idempotent and not (step.current and step.current.goes_back)
    return is_due and forward.was_lost


def undo_needs_consent(step: StepState) -> bool:
    """It is undone unasked unless it may still run, or what it acted on may not be the run's."""
    if not step.owed:
        return False
    if step.activity is Activity.RUNNING or step.effect is Effect.PARTIAL or is_contested(step):
        return True
    if step.owner is Owner.OURS or step.plan.owns_what_it_undoes:
        return False
    return step.plan.deletes_by_name or (step.owner is Owner.THEIRS and step.effect.is_unsure)


def is_contested(step: StepState) -> bool:
    """Its snapshot has shown that its undo could overwrite someone else's change."""
    return bool(step.owed and step.readings and step.readings.is_contested)


def facts_of(step: StepState, outcome: Outcome) -> AttemptEnd:
    """What the event that ends the step's open attempt records."""
    attempts, ending = step.current, outcome.ending
    assert attempts is not None
    if ending is Ending.DONE and step.plan.if_exists is None and outcome.result:
        return {"result": outcome.result}  # As nearly always, and as the rest would have it.
    action, meaning = attempts.action, MEANINGS[ending]
    effect, activity, owner = meaning.effect, meaning.activity, meaning.owner
    if ending is Ending.LOST and action.kind == "http":
        activity = Activity.MAY_LAND
    elif ending is Ending.ELSEWHERE and action.idempotent:
        activity = Activity.MAY_LAND  # Or no other machine could ever take the run over.
    elif ending in (Ending.FAILED, Ending.REFUSED) and action.is_command:
        # A command has no code for "it exists already", so any failure of its own may mean that.
        owner = Owner.THEIRS if step.effect is Effect.NONE else owner
    elif effect is Effect.APPLIED and step.plan.if_exists is IfExists.ASK:
        # Some services answer 201 to any PUT, so that does not overrule a look which found it.
        is_new = (outcome.result or {}).get("status") == _CREATED and step.owner is Owner.UNKNOWN
        owner = owner if is_new else step.owner
    if owner is Owner.UNKNOWN or step.owner is Owner.OURS:
        owner = step.owner
    data = cast(AttemptEnd, {name: value for name, value in asdict(outcome).items() if value})
    if ending is Ending.DONE:
        del data["ending"]
    else:
        data["effect"], data["activity"] = effect, activity
    if attempts.role is Role.FORWARD and (ending is not Ending.DONE or owner is not Owner.OURS):
        data["owner"] = owner
    return data


def awaiting_consent(state: RunState) -> list[StepState]:
    """The steps whose undo waits for a person. While there are any, nothing is undone."""
    return list(filter(undo_needs_consent, state.steps.values())) if state.root.owed else []


def undo_was_left_out(step: StepState) -> bool:
    """It may have changed something, but was kept, or its failure was taken for a refusal."""
    if step.effect is not Effect.NONE or not step.plan.compensations:
        return False
    has_ended = step.status in ("failed", "cancelled")
    return step.kept is Kept.TOLD or (has_ended and step.has_failed_by_itself)
