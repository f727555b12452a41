"""What each event about a step does to the state, beyond moving the step's status."""

from __future__ import annotations

from collections.abc import Callable

from sagactl.core import event_data as d
from sagactl.core.calls import Effect, Outcome, Role
from sagactl.core.events import Data, EventOf, Holding
from sagactl.core.events import EventType as E
from sagactl.core.notices import Verdict
from sagactl.core.plan import IfExists, Kind, Policy
from sagactl.core.steps import Attempts, Dispute, Kept, StepState
from sagactl.core.transitions import Status
from sagactl.core.tree import StepTree

_ROLES = {role.value: role for role in Role}
_ALREADY_EXISTS = (409, 412)

_Effect = Callable[[StepTree, StepState, EventOf[Data]], None]
STEP_EFFECTS: dict[E, Callable[..., None]] = {}


def _on(type: Holding[..., Data]) -> Callable[[_Effect[Data]], _Effect[Data]]:
    return lambda effect: STEP_EFFECTS.setdefault(type, effect)


@_on(E.STEP_STARTED)
def _step_started(tree: StepTree, step: StepState, event: EventOf[d.BlockStart]) -> None:
    step.error, step.max_failures = None, event.data.get("max_failures")
    if step.inner is None:
        tree.open_block(step, event.data)


@_on(E.STEP_SKIPPED)
def _step_skipped(tree: StepTree, step: StepState, event: EventOf[d.Nothing]) -> None:
    step.error = None
    _finish(step)


def _finish(step: StepState) -> None:
    assert step.parent is not None
    step.parent.finished_children += 1
    if step.has_failed:
        step.is_doomed = False
        step.count_failure(False, False)


@_on(E.STEP_WAITING)
def _step_waiting(tree: StepTree, step: StepState, event: EventOf[d.Wait]) -> None:
    step.wake_at = step.until = event.data["until"]
    tree.waiting[step] = None


@_on(E.APPROVAL_REQUESTED)
def _approval_requested(tree: StepTree, step: StepState, event: EventOf[d.Question]) -> None:
    step.prompt, step.answer = event.data["prompt"], None
    step.wake_at = event.data.get("until")
    tree.waiting[step] = None


@_on(E.APPROVAL_ANSWERED)
def _approval_answered(tree: StepTree, step: StepState, event: EventOf[d.Reply]) -> None:
    step.answer = step.result = event.data


@_on(E.STEP_HELD)
def _step_held(tree: StepTree, step: StepState, event: EventOf[d.Hold]) -> None:
    _turn_to(step, event.data)
    tree.held[step] = event.data["origin"]


def _turn_to(step: StepState, data: d.ActionName) -> Attempts:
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


@_on(E.ATTEMPT_STARTED)
def _attempt_started(tree: StepTree, step: StepState, event: EventOf[d.AttemptStart]) -> None:
    data = event.data
    attempts = _turn_to(step, data)
    attempts.count, attempts.round = data["attempt"], data.get("round", 0)
    attempts.open_attempt, attempts.outcome, attempts.may_repeat = event, None, False
    attempts.is_replaced = False
    if attempts.role is Role.COMPENSATION:
        step.undo_attempts += 1
    if attempts.first_at is None:
        attempts.first_at = event.at
    tree.in_flight[step] = None


@_on(E.ATTEMPT_SUCCEEDED)
@_on(E.ATTEMPT_FAILED)
@_on(E.ATTEMPT_IN_DOUBT)
def _attempt_ended(tree: StepTree, step: StepState, event: EventOf[d.AttemptEnd]) -> None:
    attempts = step.current
    assert attempts is not None
    del tree.in_flight[step]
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
    had_acted = step.effect is Effect.APPLIED and not attempts.action.poll
    is_repeat = follows_a_guess or (had_acted and not step.plan.is_rerun_unasked)
    if is_repeat and outcome.effect is not Effect.NONE and not outcome.exists:
        attempts.was_repeated = True
    adds_doubt = outcome.effect is Effect.IN_DOUBT
    if outcome.is_unstopped:
        _dispute(tree, step, Dispute.RUNNING)
    elif outcome.halfway and adds_doubt:
        _dispute(tree, step, Dispute.HALFWAY)
    elif step.dispute in (Dispute.HALFWAY, Dispute.RUNNING):
        pass  # The graver doubt stands.
    elif (outcome.exists and was_in_doubt) or (step.was_taken and adds_doubt):
        _dispute(tree, step, Dispute.EXISTS)
    elif adds_doubt and step.plan.deletes_by_name and step.effect is not Effect.APPLIED:
        _dispute(tree, step, step.dispute or Dispute.UNHEARD)
    attempts.was_halfway |= outcome.halfway
    step.was_taken |= tree.plan.rules > 1 and _may_mean_taken(outcome)
    if outcome.effect is Effect.APPLIED:
        step.result, step.dispute = outcome.result, None
        tree.set_effect(step, Effect.APPLIED)
    elif step.effect is Effect.NONE:
        # Only ever upwards: a later failure never clears a doubt.
        tree.set_effect(step, outcome.effect)


def _may_mean_taken(outcome: Outcome) -> bool:
    """A command has no code for "already exists", so any failure of its own may mean that."""
    if outcome.effect is not Effect.NONE or not outcome.result:
        return outcome.halfway or outcome.exists
    return outcome.result.get("status") in _ALREADY_EXISTS or bool(outcome.result.get("exit_code"))


def _dispute(tree: StepTree, step: StepState, dispute: Dispute) -> None:
    step.dispute = dispute
    tree.disputed[step] = None


@_on(E.STEP_CHECKED)
def _step_checked(tree: StepTree, step: StepState, event: EventOf[d.Check]) -> None:
    probe, exists = step.current, event.data["exists"]
    assert probe and probe.outcome
    step.current, step.was_absent = step.forward, exists is False
    if not exists or step.plan.if_exists is not IfExists.KEEP:
        return
    forward = step.forward
    if forward is not None and (forward.unanswered_at is not None or forward.has_failed_by_itself):
        # It was not there before that attempt, which may have made it or left half of it.
        forward.in_doubt = forward.in_serious_doubt = True
        tree.set_effect(step, Effect.IN_DOUBT)
        _dispute(tree, step, Dispute.EXISTS)
    else:
        step.result, step.kept = probe.outcome.result, Kept.EXISTED


@_on(E.STEP_PROBED)
def _step_probed(tree: StepTree, step: StepState, event: EventOf[d.Finding]) -> None:
    """The probe's finding stands in for the outcome that the forward action never had."""
    probe, forward = step.current, step.forward
    assert probe and probe.outcome and forward and forward.outcome
    step.current, step.probed = forward, True
    if event.data["happened"]:
        step.result = probe.outcome.result
        forward.outcome, step.dispute = Outcome(Effect.APPLIED, probe.outcome.result), None
        if not forward.was_repeated:
            forward.unanswered_at = None
        tree.set_effect(step, Effect.APPLIED)
    elif event.data["happened"] is False:
        forward.outcome, step.dispute = forward.outcome._replace(effect=Effect.NONE), None
        forward.clear_doubt()
        if not forward.may_land_after(event.at):
            forward.unanswered_at = None
        tree.set_effect(step, Effect.NONE)


@_on(E.STEP_RESOLVED)
def _step_resolved(tree: StepTree, step: StepState, event: EventOf[d.Resolution]) -> None:
    verdict = Verdict(event.data["verdict"])
    step.compensation_error = step.dispute = None
    if verdict is Verdict.UNDO:
        step.kept = None
        tree.set_effect(step, Effect.IN_DOUBT)
        return
    if step.forward is not None and not step.forward.was_repeated:
        step.forward.unanswered_at = None
    if verdict is Verdict.KEEP:
        step.kept = Kept.TOLD
        tree.set_effect(step, Effect.NONE)
    elif verdict is Verdict.DONE:
        step.result = event.data.get("result", step.result)
        tree.set_effect(step, Effect.APPLIED)
    elif verdict is Verdict.NOT_DONE:
        tree.set_effect(step, Effect.NONE)
        if step.forward is not None and step.forward.outcome is not None:
            # As if it had never been sent, so that it is tried again at once.
            step.forward.outcome = step.forward.outcome._replace(effect=Effect.NONE, lost=True)
            step.current = step.forward
            step.forward.clear_doubt()


@_on(E.STEP_COMPLETED)
def _step_completed(tree: StepTree, step: StepState, event: EventOf[d.Outputs]) -> None:
    step.error, step.started_at = None, step.started_at or event.at
    _finish(step)
    if step.plan.kind is Kind.SAGA:
        step.result = event.data["outputs"]
    if step.plan.pivot:
        tree.pivots[step] = None


@_on(E.STEP_DOOMED)
def _step_doomed(tree: StepTree, step: StepState, event: EventOf[d.Nothing]) -> None:
    step.is_doomed = True
    step.count_failure(True, True)


@_on(E.STEP_FAILED)
def _step_failed(tree: StepTree, step: StepState, event: EventOf[d.Failure]) -> None:
    assert step.parent is not None
    step.error, step.tolerated = event.data.get("error"), event.data["tolerated"]
    then = Policy(event.data["then"])
    step.count_failure(True, step.tolerated or step.is_given_up)
    if step.tolerated and then is Policy.UNDO:
        step.is_doomed, step.owes_undo = False, event.data.get("owes", False)
        step.turned_back_at = step.turned_back_at or event.at
        tree.turned_back[step] = None
    if not step.tolerated:
        step.parent.policies |= {then}
    elif not step.owes_undo:
        step.parent.finished_children += 1
    if step.error and then in (Policy.COMPENSATE, Policy.PAUSE):
        tree.error = tree.error or f"{step.path}: {step.error}"


@_on(E.STEP_CANCELLED)
def _step_cancelled(tree: StepTree, step: StepState, event: EventOf[d.Trouble]) -> None:
    assert step.parent is not None
    step.error = event.data.get("error")
    # An undo that was cut short keeps the steps before it in place.
    step.parent.held |= bool(step.owed) and step.parent.status is Status.COMPENSATING


@_on(E.STEP_COMPENSATING)
def _step_compensating(tree: StepTree, step: StepState, event: EventOf[d.Nothing]) -> None:
    step.start_unwinding()


@_on(E.STEP_COMPENSATED)
def _step_compensated(tree: StepTree, step: StepState, event: EventOf[d.Undone]) -> None:
    step.compensation_error = None
    if event.data.get("skipped"):
        step.kept = Kept.CONDITION
    if step.owes_undo:
        assert step.parent is not None
        step.owes_undo = False
        step.parent.finished_children += 1
    if step.plan.kind is Kind.ACTION:
        tree.set_effect(step, Effect.NONE)


@_on(E.STEP_STUCK)
def _step_stuck(tree: StepTree, step: StepState, event: EventOf[d.StuckStep]) -> None:
    assert step.parent is not None
    step.compensation_error = event.data.get("error")
    step.parent.held |= event.data["holds"]
    if step.owes_undo:
        step.parent.policies |= {Policy.PAUSE}
