"""How one step is put into words."""

from sagactl.core.outcomes import Owner
from sagactl.core.plan import Step
from sagactl.core.steps import StepState
from sagactl.reports.words import counted
from sagactl.spec.inputs.approvals import about, inputs_asked_by


def attempts_of(step: StepState) -> int:
    return step.forward.count if step.forward else 0


def tries_of(step: StepState) -> str:
    counts = {"attempt": attempts_of(step), "undo attempt": step.undo_attempts}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def inputs_wanted_by(approval: Step) -> list[str]:
    return [name + about(asked) for name, asked in inputs_asked_by(approval).declared.items()]


def why_not_repeated(step: StepState) -> str | None:
    """For a request that would have been tried again, had the file said that this is safe."""
    attempts = step.forward
    if (
        attempts is None
        or attempts.outcome is None
        or attempts.action.kind != "http"
        or not step.error
    ):
        return None
    is_held_back = attempts.effect.is_unsure and attempts.outcome.retryable
    if not is_held_back or step.owner is Owner.THEIRS:
        return None
    if attempts.action.idempotent or "idempotent" in step.plan.spec:
        return None
    return (
        f"{step.path} may have acted, so it was not sent again; if a repeat is safe, add "
        "`idempotent: true`"
    )
