"""A step's attempts and an approval's inputs, in words."""

from sagactl.core.plan import Step
from sagactl.core.steps import StepState
from sagactl.reports.report import attempts_of
from sagactl.reports.words import counted
from sagactl.spec.inputs.approvals import about, inputs_asked_by


def tries_of(step: StepState) -> str:
    counts = {"attempt": attempts_of(step), "undo attempt": step.undo_attempts}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def inputs_wanted_by(approval: Step) -> list[str]:
    return [name + about(asked) for name, asked in inputs_asked_by(approval).declared.items()]
