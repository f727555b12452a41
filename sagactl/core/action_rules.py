"""The rules for a step that is an action: try, retry, poll, probe, compensate, give up."""

from collections.abc import Sequence

from sagactl.core.calls import Call, Effect, Outcome, Role
from sagactl.core.consent import repeat_needs_consent, undo_needs_consent, was_only_unhandled
from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.ledger import Ledger, policy_for
from sagactl.core.plan import Action, Condition, ExpressionError, IfExists, Names, Policy
from sagactl.core.state import Phase
from sagactl.core.steps import Dispute, StepState, Track
from sagactl.core.values import to_readable_json

# A participant's `Retry-After` is believed up to this.
LONGEST_RETRY_AFTER_S = 3600.0


def begin(ledger: Ledger, step: StepState) -> None:
    if step.plan.if_exists and step.effect is Effect.NONE:
        _ask_probe(ledger, step)
    else:
        _go_forward(ledger, step)


def _go_forward(ledger: Ledger, step: StepState) -> None:
    track = step.forward
    if track is None:
        assert step.plan.action is not None
        _attempt(ledger, step, Track(Role.FORWARD, step.plan.action))
    elif track.may_repeat or not repeat_needs_consent(step):
        _attempt(ledger, step, track)
    else:
        _give_up(ledger, step, track, step.error or "it may have taken effect")


def begin_undo(ledger: Ledger, step: StepState) -> None:
    ledger.record(E.STEP_COMPENSATING, step)
    track = step.track
    if track is None or track.role is not Role.COMPENSATION:
        _undo_from(ledger, step, 0)
    elif track.outcome is not None and track.outcome.unrendered and not track.in_doubt:
        _undo_from(ledger, step, track.index)
    elif track.may_repeat or not repeat_needs_consent(step):
        _attempt(ledger, step, track)
    else:
        _give_up(ledger, step, track, step.compensation_error or "it may have taken effect")


def _undo_from(ledger: Ledger, step: StepState, first: int) -> None:
    """Starts the next compensation whose `when` holds, or ends the undo."""
    current = step.track if step.track and step.track.role is Role.COMPENSATION else None
    for index, action in enumerate(step.plan.compensations[first:], first):
        if not _is_ruled_out(ledger, step, action):
            is_current = current is not None and current.index == index
            track = current if current and is_current else Track(Role.COMPENSATION, action, index)
            _attempt(ledger, step, track)
            return
    ledger.record(E.STEP_COMPENSATED, step, **({} if first else {"skipped": True}))


def _is_ruled_out(ledger: Ledger, step: StepState, undo: Action) -> bool:
    """A `when` with no value rules nothing out: the attempt fails on it, and says why."""
    if undo.when is None or (undo.when_reads_code and step.result is None):
        return False
    try:
        return not undo.when(ledger.names(step))
    except ExpressionError:
        return False


def may_be_running_elsewhere(step: StepState) -> bool:
    track = step.forward
    if track is None or track.outcome is None or step.effect is not Effect.IN_DOUBT:
        return False
    return track.outcome.is_unstopped or (track.outcome.elsewhere and not track.action.idempotent)


def advance(ledger: Ledger, step: StepState) -> None:
    track = step.track
    assert track is not None
    if track.open_attempt is not None:
        return
    # A person's word takes a step out of its queue, maybe before there was an outcome to judge.
    if step.wake_at is None and step not in ledger.state.held and track.outcome is not None:
        _judge(ledger, step, track)
    elif ledger.halted and track.goes_forward:
        _cancel(ledger, step, track)
    elif step.wake_at is None or (step.wake_at <= ledger.now and ledger.turns.come_back(step)):
        _attempt(ledger, step, track)


def end_attempt(ledger: Ledger, step: StepState, outcome: Outcome) -> None:
    event_type, data = outcome.as_event()
    if step.track and step.track.action.sensitive:
        data["sensitive"] = True
    ledger.record(event_type, step, **data)
    ledger.ready.append(step)


def adopt(ledger: Ledger, step: StepState) -> None:
    """Asks the host how an attempt ended that an earlier process started."""
    track = step.track
    assert track is not None and track.open_attempt is not None
    started = track.open_attempt
    call = _call(ledger, step, track, started)
    ledger.calls.append(call._replace(adopted=True, site=started.data.get("site")))


def _judge(ledger: Ledger, step: StepState, track: Track) -> None:
    action, outcome = track.action, track.outcome
    assert outcome is not None
    if outcome.effect is Effect.APPLIED and track.is_replaced:
        _attempt(ledger, step, track)  # The success is that of the action which it replaced.
        return
    if outcome.effect is Effect.APPLIED:
        would_be_repeated = action.idempotent and track.failures + 1 < action.retry.attempts
        if outcome.late and not (would_be_repeated or action.poll):
            _give_up(ledger, step, track, outcome.error or "timed out")
        elif action.poll and (error := _unmet(ledger, step, "until", action.poll.until, outcome)):
            _poll_again(ledger, step, track, error)
        elif action.expect and (error := _unmet(ledger, step, "expect", action.expect, outcome)):
            _give_up(ledger, step, track, error)
        else:
            _succeed(ledger, step, track)
        return
    error = outcome.error or "failed"
    is_safe = outcome.effect is Effect.NONE or action.idempotent or track.may_repeat
    is_safe = is_safe or (outcome.unhandled and was_only_unhandled(track))
    if action.poll and not (outcome.unrendered or outcome.is_unstopped):
        _poll_again(ledger, step, track, error)
    elif is_safe and outcome.lost:
        _wait(ledger, step, track, 0.0, "backoff")
    elif is_safe and outcome.retryable and track.failures < action.retry.attempts:
        jitter = ledger.state.identity.jitter(ledger.state.seq)
        asked_s = min(outcome.retry_after_s or 0.0, LONGEST_RETRY_AFTER_S)
        delay_s = max(action.retry.delay_s(track.failures, jitter), asked_s)
        _wait(ledger, step, track, delay_s, "backoff")
        if step.wake_at and track.role is Role.COMPENSATION and ledger.state.plan.rules > 1:
            ledger.turns.stand_aside(step)
    else:
        _give_up(ledger, step, track, error)


def _unmet(
    ledger: Ledger, step: StepState, key: str, condition: Condition, outcome: Outcome
) -> str | None:
    """Why the condition does not hold of the result, if it does not."""
    is_sensitive = step.track is not None and step.track.action.sensitive
    names = ledger.names(step, result=outcome.result or {})
    return why_false(key, condition, names, () if is_sensitive else ("result",))


def why_false(key: str, condition: Condition, names: Names, shown: Sequence[str]) -> str | None:
    """None if it holds. The values that it read under the `shown` names are part of the reason."""
    try:
        if condition(names):
            return None
    except ExpressionError as error:
        return f"{key}: {error}"
    # A long value is left out, not cut: the cut could fall inside a secret.
    seen = [(name, v) for name, v in condition.evidence(names, *shown) if len(str(v)) <= 100]
    values = ", ".join(f"{name} is {to_readable_json(value)}" for name, value in seen)
    return f"{key}: `{condition.source}` is false" + (f" ({values})" if values else "")


def _poll_again(ledger: Ledger, step: StepState, track: Track, why: str) -> None:
    poll = track.action.poll
    assert poll is not None and track.first_at is not None
    left_s = track.first_at + poll.timeout_s - ledger.now
    if left_s > 0:
        _wait(ledger, step, track, min(poll.every_s, left_s), "poll")
    else:
        _give_up(ledger, step, track, f"poll timed out after {poll.timeout_s:g}s; {why}")


def _wait(ledger: Ledger, step: StepState, track: Track, delay_s: float, reason: str) -> None:
    if ledger.halted and track.goes_forward:
        _cancel(ledger, step, track)
    elif delay_s > 0:
        ledger.record(E.STEP_WAITING, step, until=ledger.now + delay_s, reason=reason)
    else:
        _attempt(ledger, step, track)


def _succeed(ledger: Ledger, step: StepState, track: Track) -> None:
    if track.role is Role.FORWARD:
        ledger.record(E.STEP_COMPLETED, step)
    elif track.role is Role.PROBE:
        _read_probe(ledger, step, track)
    else:
        _undo_from(ledger, step, track.index + 1)


def _give_up(ledger: Ledger, step: StepState, track: Track, error: str) -> None:
    outcome = track.outcome
    assert outcome is not None
    if track.role is Role.PROBE:
        _probed(ledger, step, track, False if outcome.refused else None, error)
    elif track.role is Role.COMPENSATION:
        # No retry can supply a result that never came, so the earlier steps need not wait for one.
        hopeless = outcome.unrendered and step.lacks_result_for_undo
        holds = outcome.is_unstopped or not (hopeless or step.plan.continue_when_stuck)
        ledger.record(E.STEP_STUCK, step, error=error, holds=holds)
    elif may_be_running_elsewhere(step):
        # Neither a probe's "no" nor a compensation means much while it may yet act.
        ledger.fail(step, error, Policy.PAUSE)
    elif _probe(ledger, step):
        pass
    elif undo_needs_consent(step):
        _fail_and_ask(ledger, step, error)
    else:
        # A crash is no reason to undo a saga: a person chooses between repeating and unwinding.
        ask = outcome.lost and policy_for(step) is Policy.COMPENSATE
        ledger.fail(step, error, Policy.PAUSE if ask else None)


def _fail_and_ask(ledger: Ledger, step: StepState, error: str) -> None:
    ledger.fail(step, error, Policy.PAUSE if policy_for(step) is Policy.COMPENSATE else None)


def _cancel(ledger: Ledger, step: StepState, track: Track) -> None:
    if not _probe(ledger, step):
        ledger.record(E.STEP_CANCELLED, step, error=track.outcome and track.outcome.error)


def _probe(ledger: Ledger, step: StepState) -> bool:
    """Starts the probe if there is a doubt that it has not yet been asked about."""
    if step.plan.probe is None or step.effect is not Effect.IN_DOUBT or step.probed:
        return False
    if step.dispute is Dispute.RUNNING:
        return False
    if undo_needs_consent(step) and step.dispute is not Dispute.UNHEARD:
        return False  # A probe can find the thing, but cannot tell whose it is.
    _ask_probe(ledger, step)
    return True


def _ask_probe(ledger: Ledger, step: StepState) -> None:
    assert step.plan.probe is not None
    # Numbered by the event that starts it, so that no two probings share a key.
    _attempt(ledger, step, Track(Role.PROBE, step.plan.probe, index=ledger.state.seq + 1))


def _read_probe(ledger: Ledger, step: StepState, track: Track) -> None:
    absent, result = track.action.absent, track.outcome and track.outcome.result
    try:
        is_absent = absent is not None and absent(ledger.names(step, result=result or {}))
    except ExpressionError as error:
        _probed(ledger, step, track, None, f"absent: {error}")
    else:
        _probed(ledger, step, track, not is_absent)


def _probed(
    ledger: Ledger, step: StepState, track: Track, is_there: bool | None, error: str = ""
) -> None:
    """`is_there` is None if the probe could not tell, and `error` then says why."""
    forward = step.forward
    if is_there is False and not track.is_check and forward and forward.unanswered_at:
        # The request may still be on its way, so a "no" counts only once it has had time to land.
        settled_at = forward.unanswered_at + forward.action.settle_s
        if forward.action.settle_s and ledger.now < settled_at:
            ledger.record(E.STEP_WAITING, step, until=settled_at, reason="poll")
            return
    if not track.is_check:
        ledger.record(E.STEP_PROBED, step, happened=is_there)
        ledger.ready.append(step)
        return
    ledger.record(E.STEP_CHECKED, step, exists=is_there)
    if is_there is None:
        ledger.fail(step, f"its probe cannot tell whether it exists already: {error}")
    elif is_there and step.plan.if_exists is IfExists.FAIL:
        ledger.fail(step, "it exists already, and `if_exists` is fail")
    elif is_there and step.effect is Effect.IN_DOUBT:
        _fail_and_ask(ledger, step, "it exists now, and an earlier attempt may have left it")
    elif is_there:
        ledger.record(E.STEP_COMPLETED, step)
    elif ledger.halted:
        ledger.record(E.STEP_CANCELLED, step)
    else:
        _go_forward(ledger, step)


def _attempt(ledger: Ledger, step: StepState, track: Track) -> None:
    action = track.action
    if _is_held_back(ledger, step, track):
        return
    round = track.attempts if action.poll else 0
    if action.poll and track.is_round_open and ledger.state.plan.rules > 1:
        round = track.round
    key = ledger.state.identity.key(step.path, track.role, track.index, round)
    data = {"direction": track.role, "attempt": track.attempts + 1, "key": key}
    if track.index:
        data["index"] = track.index
    if round:
        data["round"] = round
    if ledger.site and action.is_command:
        data["site"] = ledger.site
    started = ledger.record(E.ATTEMPT_STARTED, step, **data)
    assert step.track is not None
    ledger.calls.append(_call(ledger, step, step.track, started))


def _is_held_back(ledger: Ledger, step: StepState, track: Track) -> bool:
    # An alert is never made to queue behind the outage that it is about.
    if not (ledger.admit and track.action.origin) or ledger.state.phase is Phase.ESCALATION:
        return False
    try:
        origin = track.action.origin(ledger.names(step))
    except ExpressionError:
        return False  # The attempt will fail, and say why.
    if ledger.admit(step.path, origin, track.role):
        return False
    if step not in ledger.state.held:
        ledger.record(E.STEP_HELD, step, direction=track.role, index=track.index, origin=origin)
    return True


def _call(ledger: Ledger, step: StepState, track: Track, started: Event) -> Call:
    identity, key = ledger.state.identity, started.data["key"]
    is_forward_key = track.role is Role.FORWARD and not track.round
    return Call(
        identity,
        step.path,
        track.role,
        track.action,
        ledger.names(step),
        key,
        key if is_forward_key else identity.key(step.path, Role.FORWARD),
        track.attempts,
        started.seq,
        _time_left_s(ledger, track, started),
        track.in_doubt and not track.action.poll,
    )


def _time_left_s(ledger: Ledger, track: Track, started: Event) -> float:
    state, action = ledger.state, track.action
    left_s = action.timeout_s - max(ledger.now - started.at, 0.0)
    if state.deadline_at and state.phase is Phase.FORWARD and track.role is Role.FORWARD:
        left_s = min(left_s, state.deadline_at - ledger.now)
    if action.poll and track.first_at is not None:
        # The last round starts as the poll runs out, and gets one interval to answer.
        poll_left_s = track.first_at + action.poll.timeout_s - ledger.now
        left_s = min(left_s, max(poll_left_s, action.poll.every_s, 1.0))
    return max(left_s, 0.0)
