"""The rules for the steps that only wait: sleeps and approvals."""

from sagactl.core.events import EventType as E
from sagactl.core.ledger import Ledger
from sagactl.core.steps import StepState


def begin_sleep(ledger: Ledger, step: StepState) -> None:
    # A sleep that was cut short by a pause keeps its wake time.
    until = step.until
    if until is None and step.plan.opening is not None:
        spec = step.plan.opening(ledger.names(step))
        until = spec["until"] if "until" in spec else ledger.now + spec["seconds"]
    ledger.record(E.STEP_WAITING, step, until=until, reason="sleep")
    ledger.ready.append(step)


def advance_sleep(ledger: Ledger, step: StepState) -> None:
    if ledger.halted:
        ledger.record(E.STEP_CANCELLED, step)
    elif step.wake_at is not None and step.wake_at <= ledger.now:
        ledger.record(E.STEP_COMPLETED, step)


def begin_approval(ledger: Ledger, step: StepState) -> None:
    assert step.plan.opening is not None
    prompt = step.plan.opening(ledger.names(step))
    timeout_s = step.plan.timeout_s
    expiry = {} if timeout_s is None else {"until": ledger.now + timeout_s}
    ledger.record(E.APPROVAL_REQUESTED, step, prompt=prompt, **expiry)


def advance_approval(ledger: Ledger, step: StepState) -> None:
    answer = step.answer
    if answer is not None and not answer["approved"]:
        note = f": {answer['note']}" if answer["note"] else ""
        ledger.fail(step, f"rejected by {answer['by']}{note}")
    elif ledger.halted:
        ledger.record(E.STEP_CANCELLED, step)
    elif answer is not None:
        ledger.record(E.STEP_COMPLETED, step)
    elif step.wake_at is not None and step.wake_at <= ledger.now:
        ledger.fail(step, f"nobody answered within {step.plan.timeout_s:g}s")
