"""What sagactl does only when a person says so: repeat an action, or undo what may not be ours."""

from sagactl.core.calls import Effect, Role
from sagactl.core.state import RunState
from sagactl.core.steps import Attempts, Dispute, Kept, StepState


def repeat_needs_consent(step: StepState) -> bool:
    """Whether trying the step's current action again could double an effect."""
    attempts = step.current
    if attempts is None or attempts.action.idempotent:
        return False
    if attempts.role is Role.FORWARD and step.effect is Effect.APPLIED:
        return not step.plan.is_rerun_unasked  # Its `expect` failed.
    # A compensation whose `expect` failed has taken effect all the same.
    has_acted = attempts.outcome is not None and attempts.outcome.effect is Effect.APPLIED
    return has_acted or (attempts.in_doubt and not was_only_unhandled(attempts))


def was_only_unhandled(attempts: Attempts) -> bool:
    """A 503 leaves a doubt, but a slight one: the request may be sent again."""
    return not attempts.in_serious_doubt and not attempts.action.is_once_only


def undo_needs_consent(step: StepState) -> bool:
    """Whether the step's undo could destroy something that the run did not make."""
    if step.dispute is None or not step.owed:
        return False
    if step.dispute in (Dispute.HALFWAY, Dispute.RUNNING):
        return True
    return not (step.plan.is_undone_by_key or step.was_absent)


def may_be_running_elsewhere(step: StepState) -> bool:
    attempts = step.forward
    if attempts is None or attempts.outcome is None or step.effect is not Effect.IN_DOUBT:
        return False
    return attempts.outcome.is_unstopped or (
        attempts.outcome.elsewhere and not attempts.action.idempotent
    )


def awaiting_consent(state: RunState) -> list[StepState]:
    """While there are any, nothing is undone."""
    return [step for step in state.disputed if undo_needs_consent(step)]


def undo_was_left_out(step: StepState) -> bool:
    """It may have changed something, but was kept, or its failure was taken for a refusal."""
    if step.kept is Kept.TOLD:
        return step.effect is Effect.NONE
    if step.forward is None or not (step.forward.has_failed_by_itself and step.plan.compensations):
        return False
    return step.effect is Effect.NONE and step.status in ("failed", "cancelled")


def question_about(step: StepState) -> str:
    if step.dispute is Dispute.HALFWAY:
        return "stopped halfway, and may have left something behind"
    if step.dispute is Dispute.RUNNING:
        return "may have left a process running, which could act after its undo"
    if step.dispute is Dispute.UNHEARD:
        return "may have made what its undo deletes, or that may have been there before"
    if step.plan.action and step.plan.action.is_command:
        return "is in doubt, and an earlier failure may mean that its thing was there before"
    return "was told that it already exists, and another attempt may have made it"
