"""What each event about a step does to the state, beyond moving the step's status."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sagactl.core.calls import EFFECTS, Effect, Outcome, Role
from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.notices import Verdict
from sagactl.core.plan import IfExists, Kind, Policy
from sagactl.core.steps import Attempts, Dispute, Kept, StepState

if TYPE_CHECKING:
    from sagactl.core.state import RunState

_ROLES = {role.value: role for role in Role}
_ALREADY_EXISTS = (409, 412)


def _step_started(state: "RunState", step: StepState, event: Event) -> None:
    step.error = None
    if step.inner is None:
        state.open_block(step, event.data)


def _step_skipped(state: "RunState", step: StepState, event: Event) -> None:
    assert step.parent is not None
    step.error = None
    step.parent.finished_children += 1


def _step_waiting(state: "RunState", step: StepState, event: Event) -> None:
    step.wake_at = step.until = event.data["until"]
    state.waiting[step] = None


def _approval_requested(state: "RunState", step: StepState, event: Event) -> None:
    step.prompt, step.answer = event.data["prompt"], None
    step.wake_at = event.data.get("until")
    state.waiting[step] = None


def _approval_answered(state: "RunState", step: StepState, event: Event) -> None:
    step.answer = step.result = event.data


def _step_held(state: "RunState", step: StepState, event: Event) -> None:
    _turn_to(step, event.data)
    state.held[step] = event.data["origin"]


def _turn_to(step: StepState, data: dict[str, Any]) -> Attempts:
    """Makes the action that an event names the step's current one."""
    plan, attempts = step.plan, step.current
    role = _ROLES[data["direction"]]
    if role is Role.FORWARD:
        assert plan.action is not None
        attempts = step.forward = step.forward or Attempts(role, plan.action)
        step.probed = False
    elif attempts is None or attempts.role is not role or attempts.index != data.get("index", 0):
        index = data.get("index", 0)
        action = plan.probe if role is Role.PROBE else plan.compensations[index]
        assert action is not None
        is_check = role is Role.PROBE and step.effect is Effect.NONE
        attempts = Attempts(role, action, index, is_check=is_check)
    step.current = attempts
    return attempts


def _attempt_started(state: "RunState", step: StepState, event: Event) -> None:
    data = event.data
    attempts = _turn_to(step, data)
    attempts.count, attempts.round = data["attempt"], data.get("round", 0)
    attempts.open_attempt, attempts.outcome, attempts.may_repeat = event, None, False
    attempts.is_replaced = False
    if attempts.first_at is None:
        attempts.first_at = event.at
    state.in_flight[step] = None


def _attempt_ended(state: "RunState", step: StepState, event: Event) -> None:
    attempts = step.current
    assert attempts is not None
    del state.in_flight[step]
    attempts.open_attempt = None
    attempts.outcome = outcome = Outcome.from_event(event)
    was_in_doubt = attempts.in_doubt
    # A probe's no settles a doubt, but cannot stop a request that is still on its way.
    follows_a_guess = was_in_doubt or attempts.unanswered_at is not None
    if outcome.effect is not Effect.APPLIED:
        attempts.failures += not outcome.lost
    if outcome.effect is not Effect.NONE:
        attempts.is_round_open = outcome.effect is Effect.IN_DOUBT
    if outcome.effect is Effect.IN_DOUBT:
        attempts.in_doubt = True
        attempts.in_serious_doubt |= not outcome.unhandled
        if outcome.unanswered or (outcome.lost and attempts.action.kind == "http"):
            attempts.unanswered_at = event.at
    if attempts.role is not Role.FORWARD:
        return
    if follows_a_guess and outcome.effect is not Effect.NONE and not outcome.exists:
        attempts.was_repeated = True
    adds_doubt = outcome.effect is Effect.IN_DOUBT
    if outcome.is_unstopped:
        _dispute(state, step, Dispute.RUNNING)
    elif outcome.halfway:
        _dispute(state, step, Dispute.HALFWAY)
    elif (outcome.exists and was_in_doubt) or (step.was_taken and adds_doubt):
        _dispute(state, step, Dispute.EXISTS)
    elif adds_doubt and step.plan.deletes_by_name and step.effect is not Effect.APPLIED:
        _dispute(state, step, step.dispute or Dispute.UNHEARD)
    elif outcome.effect is Effect.NONE and outcome.result and state.plan.rules > 1:
        step.was_taken |= outcome.result.get("status") in _ALREADY_EXISTS
    if outcome.effect is Effect.APPLIED:
        step.result, step.dispute = outcome.result, None
        state.set_effect(step, Effect.APPLIED)
    elif step.effect is Effect.NONE:
        # Only ever upwards: a later failure never clears a doubt.
        state.set_effect(step, outcome.effect)


def _dispute(state: "RunState", step: StepState, dispute: Dispute) -> None:
    step.dispute = dispute
    state.disputed[step] = None


def _step_checked(state: "RunState", step: StepState, event: Event) -> None:
    probe, exists = step.current, event.data["exists"]
    assert probe and probe.outcome
    step.current, step.was_absent = step.forward, exists is False
    if not exists or step.plan.if_exists is not IfExists.KEEP:
        return
    forward = step.forward
    if forward is not None and (forward.unanswered_at is not None or forward.has_failed_by_itself):
        # It was not there before that attempt, which may have made it or left half of it.
        forward.in_doubt = forward.in_serious_doubt = True
        state.set_effect(step, Effect.IN_DOUBT)
        _dispute(state, step, Dispute.EXISTS)
    else:
        step.result, step.kept = probe.outcome.result, Kept.EXISTED


def _step_probed(state: "RunState", step: StepState, event: Event) -> None:
    """The probe's finding stands in for the outcome that the forward action never had."""
    probe, forward = step.current, step.forward
    assert probe and probe.outcome and forward and forward.outcome
    step.current, step.probed = forward, True
    if event.data["happened"]:
        step.result = probe.outcome.result
        forward.outcome, step.dispute = Outcome(Effect.APPLIED, step.result), None
        if not forward.was_repeated:
            forward.unanswered_at = None
        state.set_effect(step, Effect.APPLIED)
    elif event.data["happened"] is False:
        forward.outcome, step.dispute = forward.outcome._replace(effect=Effect.NONE), None
        forward.clear_doubt()
        if not forward.may_land_after(event.at):
            forward.unanswered_at = None
        state.set_effect(step, Effect.NONE)


def _step_resolved(state: "RunState", step: StepState, event: Event) -> None:
    verdict = Verdict(event.data["verdict"])
    step.compensation_error = step.dispute = None
    if verdict is Verdict.UNDO:
        step.kept = None
        state.set_effect(step, Effect.IN_DOUBT)
        return
    if step.forward is not None and not step.forward.was_repeated:
        step.forward.unanswered_at = None
    if verdict is Verdict.KEEP:
        step.kept = Kept.TOLD
        state.set_effect(step, Effect.NONE)
    elif verdict is Verdict.DONE:
        step.result = event.data.get("result", step.result)
        state.set_effect(step, Effect.APPLIED)
    elif verdict is Verdict.NOT_DONE:
        state.set_effect(step, Effect.NONE)
        if step.forward is not None and step.forward.outcome is not None:
            # As if it had never been sent, so that it is tried again at once.
            step.forward.outcome = step.forward.outcome._replace(effect=Effect.NONE, lost=True)
            step.current = step.forward
            step.forward.clear_doubt()


def _step_completed(state: "RunState", step: StepState, event: Event) -> None:
    assert step.parent is not None
    step.error, step.started_at = None, step.started_at or event.at
    step.parent.finished_children += 1
    if step.plan.kind is Kind.SAGA:
        step.result = event.data["outputs"]
    if step.plan.pivot:
        state.pivots[step] = None


def _step_failed(state: "RunState", step: StepState, event: Event) -> None:
    assert step.parent is not None
    step.error, step.tolerated = event.data.get("error"), event.data["tolerated"]
    then = Policy(event.data["then"])
    if step.tolerated:
        step.parent.finished_children += 1
    else:
        step.parent.policies |= {then}
    if step.error and then is not Policy.CONTINUE:
        state.error = state.error or f"{step.path}: {step.error}"


def _step_cancelled(state: "RunState", step: StepState, event: Event) -> None:
    step.error = event.data.get("error")


def _step_compensating(state: "RunState", step: StepState, event: Event) -> None:
    step.cursor = 0


def _step_compensated(state: "RunState", step: StepState, event: Event) -> None:
    step.compensation_error = None
    if event.data.get("skipped"):
        step.kept = Kept.CONDITION
    if step.plan.kind is Kind.ACTION:
        state.set_effect(step, Effect.NONE)


def _step_stuck(state: "RunState", step: StepState, event: Event) -> None:
    assert step.parent is not None
    step.compensation_error = event.data.get("error")
    step.parent.held |= event.data["holds"]


STEP_EFFECTS: dict[E, Callable[["RunState", StepState, Event], None]] = {
    E.STEP_STARTED: _step_started,
    E.STEP_SKIPPED: _step_skipped,
    E.STEP_WAITING: _step_waiting,
    E.STEP_HELD: _step_held,
    E.STEP_CHECKED: _step_checked,
    E.STEP_PROBED: _step_probed,
    E.STEP_RESOLVED: _step_resolved,
    E.STEP_COMPLETED: _step_completed,
    E.STEP_FAILED: _step_failed,
    E.STEP_CANCELLED: _step_cancelled,
    E.STEP_COMPENSATING: _step_compensating,
    E.STEP_COMPENSATED: _step_compensated,
    E.STEP_STUCK: _step_stuck,
    E.APPROVAL_REQUESTED: _approval_requested,
    E.APPROVAL_ANSWERED: _approval_answered,
    E.ATTEMPT_STARTED: _attempt_started,
    **dict.fromkeys(EFFECTS, _attempt_ended),
}
