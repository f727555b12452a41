"""What each event about a step does to the state, beyond moving the step's status."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from sagactl.core import event_data as d
from sagactl.core.calls import Role
from sagactl.core.events import Data, EventOf, Holding
from sagactl.core.events import EventType as E
from sagactl.core.notices import Verdict
from sagactl.core.outcomes import Activity, Effect, Ending, Outcome, Owner
from sagactl.core.plan import Closing, IfExists, Kind, Moment, Policy
from sagactl.core.steps import Attempts, Kept, Reading, Readings, StepState
from sagactl.core.transitions import Status
from sagactl.core.tree import StepTree

_ROLES = {role.value: role for role in Role}
_EFFECTS, _ACTIVITIES = list(Effect), list(Activity)
_OWNERS_BY_LOOK = {False: Owner.OURS, True: Owner.THEIRS, None: Owner.UNKNOWN}

_Change = Callable[[StepTree, StepState, EventOf[Data]], None]
STEP_CHANGES: dict[E, Callable[..., None]] = {}


def _on(type: Holding[..., Data]) -> Callable[[_Change[Data]], _Change[Data]]:
    return lambda change: STEP_CHANGES.setdefault(type, change)


@_on(E.STEP_STARTED)
def _step_started(tree: StepTree, step: StepState, event: EventOf[d.BlockStart]) -> None:
    step.error, step.max_failures = None, event.data.get("max_failures")
    step.concurrency = event.data.get("concurrency", step.plan.concurrency)
    if step.inner is None:
        tree.open_block(step, event.data)


@_on(E.STEP_SKIPPED)
def _step_skipped(tree: StepTree, step: StepState, event: EventOf[d.Nothing]) -> None:
    step.error = None
    _finish(tree, step)


def _finish(tree: StepTree, step: StepState) -> None:
    assert step.parent is not None
    if step.plan.closes:
        tree.set_owed(step, False)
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
    role, index = _ROLES[data["direction"]], data.get("index", 0)
    if role is Role.FORWARD:
        assert plan.action is not None
        attempts = step.forward = step.forward or Attempts(role, plan.action)
        step.probed = False
        if step.readings:
            step.readings.after = None
    elif role is Role.COMPENSATION:
        if step.undo is None or step.undo.index != index:
            step.undo = Attempts(role, plan.compensations[index], index)
        attempts = step.undo
    elif attempts is None or attempts.role is not role or attempts.index != index:
        probe = plan.look if step.effect is Effect.NONE else plan.probe
        if "moment" in data:
            assert plan.snapshot is not None
            probe = plan.snapshot.readings[Moment(data["moment"])]
            if step.readings:
                step.readings.is_undo_over = probe.moment is Moment.UNDONE
                step.readings.asked_seq = index
        assert probe is not None
        attempts = Attempts(role, probe, index)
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
    data, effect, activity, is_loss = event.data, Effect.APPLIED, Activity.ENDED, False
    if "ending" in data:
        attempts.outcome = outcome = Outcome.from_event(event)
        effect, activity = Effect(data["effect"]), Activity(data["activity"])
        is_loss = attempts.was_lost
    else:
        attempts.outcome = outcome = Outcome(Ending.DONE, data.get("result"))
    attempts.losses = attempts.losses + 1 if is_loss else 0
    attempts.failures += effect is not Effect.APPLIED and not is_loss
    if effect is not Effect.NONE:
        # A probe's no settles a doubt, but cannot stop a request that is still on its way.
        had_acted = attempts.effect is not Effect.NONE or attempts.activity is not Activity.ENDED
        is_new_round = attempts.action.poll and attempts.effect is Effect.APPLIED
        is_repeat = had_acted and not is_new_round and outcome.ending is not Ending.MAYBE_TAKEN
        attempts.was_repeated |= is_repeat
        attempts.effect = effect
    if activity is Activity.MAY_LAND:
        attempts.unanswered_at = event.at
    if effect is not Effect.APPLIED:
        attempts.activity = max(attempts.activity, activity, key=_ACTIVITIES.index)
    elif attempts.activity is Activity.RUNNING:
        attempts.activity = Activity.ENDED
    if attempts.role is Role.FORWARD:
        step.owner = Owner(data["owner"]) if "owner" in data else Owner.OURS
        if effect is Effect.APPLIED:
            step.result = outcome.result
        # Only ever upwards: a later failure never clears a doubt.
        tree.set_effect(step, max(step.effect, effect, key=_EFFECTS.index))


def _settle(tree: StepTree, step: StepState, effect: Effect, may_land: bool = False) -> None:
    """Takes a probe's or a person's word in the place of what the attempts showed."""
    forward = step.forward
    assert forward is not None
    forward.effect = effect
    if not (may_land and forward.activity is Activity.MAY_LAND):
        forward.activity = Activity.ENDED
    forward.was_repeated &= effect is not Effect.NONE
    # That a PUT has taken effect does not say what was there before it.
    if effect is Effect.APPLIED and step.plan.if_exists is not IfExists.ASK:
        step.owner = Owner.OURS
    tree.set_effect(step, effect)


@_on(E.STEP_CHECKED)
def _step_checked(tree: StepTree, step: StepState, event: EventOf[d.Check]) -> None:
    look, exists = step.current, event.data["exists"]
    assert look and look.outcome
    step.current = step.undo or step.forward
    if look.action.moment and exists is not None:
        reading = Reading(exists, look.outcome.result or {})
        if look.action.is_look or step.readings is None:
            step.readings = Readings(reading, reading, before_seq=event.seq)
            if thing := reading.result.get("thing"):
                step.readings.sharers = sharers = tree.things.setdefault(thing, {})
                sharers[step] = None
        step.readings.now = reading
    if not look.action.is_look:
        return
    step.owner = _OWNERS_BY_LOOK[exists]
    if not exists or step.plan.if_exists is not IfExists.KEEP:
        return
    if step.activity is Activity.MAY_LAND or step.has_failed_by_itself:
        # It was not there before that attempt, which may have made it or left half of it.
        _settle(tree, step, Effect.IN_DOUBT, may_land=True)
    else:
        step.result, step.kept = look.outcome.result, Kept.EXISTED


@_on(E.STEP_PROBED)
def _step_probed(tree: StepTree, step: StepState, event: EventOf[d.Finding]) -> None:
    probe, forward = step.current, step.forward
    assert probe and probe.outcome and forward
    step.current, step.probed = step.undo or forward, True
    happened = event.data["happened"]
    if readings := step.readings:
        if happened is not None:
            readings.now = Reading(event.data["exists"], probe.outcome.result or {})
            readings.after, readings.has_changed = readings.now, happened
            # The attempt's own outcome stands: a step that failed has failed, whatever it changed.
            may_land = forward.was_repeated if happened else forward.may_land_after(event.at)
            _settle(tree, step, Effect.APPLIED if happened else Effect.NONE, may_land)
        return
    step.result = probe.outcome.result if happened else step.result
    if forward.outcome and forward.outcome.ending is Ending.UNFINISHED:
        return  # It did neither all nor nothing, so the probe can only give its undo a result.
    if happened:
        forward.outcome = probe.outcome
        _settle(tree, step, Effect.APPLIED, forward.was_repeated)
    elif happened is False:
        _settle(tree, step, Effect.NONE, forward.may_land_after(event.at))


@_on(E.STEP_RESOLVED)
def _step_resolved(tree: StepTree, step: StepState, event: EventOf[d.Resolution]) -> None:
    verdict, forward = Verdict(event.data["verdict"]), step.forward
    assert forward is not None
    step.compensation_error = None
    if readings := step.readings:
        readings.is_overruled = verdict is Verdict.UNDO and bool(readings.is_contested or step.kept)
        readings.is_contested = False
        if verdict is Verdict.DONE and not readings.has_changed:
            readings.after = None  # It is from before the person did the step.
    if verdict is Verdict.UNDO:
        step.kept, step.owner = None, Owner.OURS
        is_known = step.effect is Effect.APPLIED
        _settle(tree, step, Effect.APPLIED if is_known else Effect.IN_DOUBT, may_land=True)
    elif verdict is Verdict.KEEP:
        step.kept = Kept.TOLD
        _settle(tree, step, step.effect, forward.was_repeated)
        tree.set_effect(step, Effect.NONE)
    elif verdict is Verdict.NOT_DONE:
        _settle(tree, step, Effect.NONE, forward.was_repeated)
        # As if it had never been sent, so that it is tried again at once.
        forward.outcome = forward.outcome and replace(forward.outcome, ending=Ending.PUT_OFF)
        step.current, step.undo = forward, None
    else:
        step.result = event.data.get("result", step.result)
        effect = Effect.APPLIED if verdict is Verdict.DONE else step.effect
        _settle(tree, step, effect, forward.was_repeated)


@_on(E.STEP_COMPLETED)
def _step_completed(tree: StepTree, step: StepState, event: EventOf[d.Outputs]) -> None:
    step.error, step.started_at = None, step.started_at or event.at
    _finish(tree, step)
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
        tree.error = tree.error or f"{step.path.removesuffix('+')}: {step.error}"


@_on(E.STEP_CANCELLED)
def _step_cancelled(tree: StepTree, step: StepState, event: EventOf[d.Trouble]) -> None:
    assert step.parent is not None
    step.error = event.data.get("error")
    if step.current and step.current.goes_back:
        step.current = step.undo or step.forward
    # An undo that was cut short keeps the steps before it in place.
    step.parent.is_blocked |= bool(step.owed) and step.parent.status is Status.COMPENSATING


@_on(E.STEP_COMPENSATING)
def _step_compensating(tree: StepTree, step: StepState, event: EventOf[d.Nothing]) -> None:
    step.start_unwinding()
    inside = step.descendants() if step.closers else ()
    if any(each.owed and not (each.children or each.plan.closes) for each in inside):
        tree.owe_closers(step, Closing.ON_CHANGE)
    if step.plan.closes and step.plan.action:
        step.forward = step.forward or Attempts(Role.FORWARD, step.plan.action)
    if step.readings:
        step.readings.is_contested = False


@_on(E.STEP_COMPENSATED)
def _step_compensated(tree: StepTree, step: StepState, event: EventOf[d.Undone]) -> None:
    step.compensation_error = None
    if step.readings:
        step.readings.is_verified = event.data.get("verified", False)
        step.readings.undone_seq = event.seq
    if event.data.get("skipped"):
        step.kept = Kept.CONDITION
    if step.owes_undo:
        assert step.parent is not None
        step.owes_undo = False
        step.parent.finished_children += 1
    if step.plan.kind is Kind.ACTION:
        tree.set_effect(step, Effect.NONE)
        tree.set_owed(step, False)
        # It may be undone by hand, or with a unit, while a group around it is not being undone.
        for block in () if step.plan.closes else step.outwards():
            tree.owe_closers(block, Closing.ON_CHANGE)


@_on(E.STEP_STUCK)
def _step_stuck(tree: StepTree, step: StepState, event: EventOf[d.StuckStep]) -> None:
    assert step.parent is not None
    step.compensation_error = event.data.get("error")
    if readings := step.readings:
        readings.is_contested, readings.is_overruled = event.data.get("asks", False), False
        if readings.is_undo_over and step.current and step.current.role is not Role.PROBE:
            # It was read, and the undo has not worked. The next go starts with the first action.
            readings.is_undo_over, step.undo = False, None
        step.current = step.undo or step.forward
    step.parent.is_blocked |= event.data["holds"]
    if step.owes_undo:
        step.parent.policies |= {Policy.PAUSE}
