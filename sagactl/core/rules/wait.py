"""The rules for the steps that only wait: sleeps and approvals."""

from sagactl.core.event_data import Question, Reply
from sagactl.core.events import EventType as E
from sagactl.core.notices import Answer
from sagactl.core.rules.decisions import Decisions
from sagactl.core.steps import StepState


def begin_sleep(decisions: Decisions, step: StepState) -> None:
    # A sleep that was cut short by a pause keeps its wake time.
    until = step.until
    if until is None:
        assert step.plan.sleep is not None
        spec = step.plan.sleep(decisions.names(step))
        until = spec["until"] if "until" in spec else decisions.now + spec["seconds"]
    decisions.record(E.STEP_WAITING, step, until=until, reason="sleep")
    decisions.ready.append(step)


def advance_sleep(decisions: Decisions, step: StepState) -> None:
    if decisions.is_halted(step):
        decisions.record(E.STEP_CANCELLED, step)
    elif step.wake_at is not None and step.wake_at <= decisions.now:
        decisions.record(E.STEP_COMPLETED, step)


def begin_approval(decisions: Decisions, step: StepState) -> None:
    assert step.plan.prompt is not None
    prompt = step.plan.prompt(decisions.names(step))
    timeout_s = step.plan.timeout_s
    data: Question = {"prompt": prompt}
    if timeout_s is not None:
        data["until"] = decisions.now + timeout_s
    decisions.record(E.APPROVAL_REQUESTED, step, **data)


def take_answer(decisions: Decisions, answer: Answer) -> None:
    step = decisions.state.steps[answer.step]
    reply = Reply(answered_at=answer.at, approved=answer.approved, by=answer.by, note=answer.note)
    if answer.inputs:
        reply["inputs"] = answer.inputs
    decisions.record(E.APPROVAL_ANSWERED, step, **reply)
    decisions.ready.append(step)


def advance_approval(decisions: Decisions, step: StepState) -> None:
    answer = step.answer
    if answer is not None and not answer["approved"]:
        note = f": {answer['note']}" if answer["note"] else ""
        decisions.fail(step, f"rejected by {answer['by']}{note}")
    elif decisions.is_halted(step):
        decisions.record(E.STEP_CANCELLED, step)
    elif answer is not None:
        decisions.record(E.STEP_COMPLETED, step)
    elif step.wake_at is not None and step.wake_at <= decisions.now:
        decisions.fail(step, f"nobody answered within {step.plan.timeout_s:g}s")
