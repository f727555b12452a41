"""The rules for a step that is an action: try, retry, poll, compensate, give up."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from sagactl.core.calls import Role
from sagactl.core.event_data import Undone
from sagactl.core.events import EventType as E
from sagactl.core.outcomes import Activity, Again, Effect, Ending, Outcome
from sagactl.core.plan import Action, Condition, ExpressionError, Moment, Names, Policy, Retry
from sagactl.core.rules import attempt as attempt_rules
from sagactl.core.rules import probe as probe_rules
from sagactl.core.rules import sharing, units
from sagactl.core.rules import snapshot as snapshot_rules
from sagactl.core.rules.consent import facts_of, repeat_needs_consent, undo_needs_consent
from sagactl.core.rules.decisions import Decisions, policy_for
from sagactl.core.steps import Attempts, StepState
from sagactl.core.transitions import Status
from sagactl.core.values.model import to_readable_json

# A participant's `Retry-After` is believed up to this.
LONGEST_RETRY_AFTER_S = 3600.0
# For attempts that end in sagactl's own trouble, one after another.
LOSSES = Retry(attempts=6, backoff_s=0.25, factor=3.0)
_END_EVENTS = {Effect.APPLIED: E.ATTEMPT_SUCCEEDED, Effect.NONE: E.ATTEMPT_FAILED}


def begin(decisions: Decisions, step: StepState) -> None:
    if step.plan.looks_first and _may_look(step):
        probe_rules.ask(decisions, step, step.plan.look)
    else:
        _go_forward(decisions, step)


def _may_look(step: StepState) -> bool:
    """A request that can still land must not get into the reading from before its own step."""
    is_quiet = step.readings is None or step.activity is Activity.ENDED
    return step.effect is Effect.NONE and is_quiet


def _try_again(decisions: Decisions, step: StepState, attempts: Attempts) -> None:
    """A snapshot is read again first, as someone else may have written in the meantime."""
    snapshot = step.plan.snapshot
    if snapshot and attempts.role is Role.COMPENSATION:
        probe_rules.ask(decisions, step, snapshot.readings[Moment.NOW])
    elif snapshot and attempts.role is Role.FORWARD and _may_look(step):
        probe_rules.ask(decisions, step, step.plan.look)
    else:
        attempt_rules.start(decisions, step, attempts)


def _is_stale(decisions: Decisions, step: StepState) -> bool:
    """Whether the run has been stopped since the reading that its undo would go by."""
    return step.readings is not None and step.readings.asked_seq < decisions.state.resumed_seq


def _go_forward(decisions: Decisions, step: StepState) -> None:
    if step.forward is None:
        assert step.plan.action is not None
        attempt_rules.start(decisions, step, Attempts(Role.FORWARD, step.plan.action))
    else:
        _repeat_if_safe(decisions, step, step.forward, step.error)


def begin_undo(decisions: Decisions, step: StepState) -> None:
    decisions.record(E.STEP_COMPENSATING, step)
    _read_and_go_back(decisions, step)


def _read_and_go_back(decisions: Decisions, step: StepState) -> None:
    if step.plan.snapshot and step.readings:
        if sharing.must_wait(decisions, step):
            return
        moment = Moment.UNDONE if step.readings.is_undo_over else Moment.NOW
        probe_rules.ask(decisions, step, step.plan.snapshot.readings[moment])
    else:
        _go_back(decisions, step)


def _go_back(decisions: Decisions, step: StepState) -> None:
    attempts = step.undo
    if attempts is None:
        _undo_from(decisions, step, 0)
    elif attempts.is_unbuilt and attempts.effect is Effect.NONE:
        _undo_from(decisions, step, attempts.index)
    else:
        _repeat_if_safe(decisions, step, attempts, step.compensation_error)


def _repeat_if_safe(
    decisions: Decisions, step: StepState, attempts: Attempts, error: str | None
) -> None:
    if attempts.may_repeat or not repeat_needs_consent(step):
        attempt_rules.start(decisions, step, attempts)
    else:
        _give_up(decisions, step, attempts, error or "it may have taken effect")


def _undo_from(decisions: Decisions, step: StepState, first: int) -> None:
    """Starts the next compensation whose `when` holds, or ends the undo."""
    for index, action in enumerate(step.plan.compensations[first:], first):
        if not _is_ruled_out(decisions, step, action):
            begun = step.undo if step.undo and step.undo.index == index else None
            attempts = begun or Attempts(Role.COMPENSATION, action, index)
            attempt_rules.start(decisions, step, attempts)
            return
    if first and step.plan.snapshot:
        probe_rules.ask(decisions, step, step.plan.snapshot.readings[Moment.UNDONE])
    else:
        data: Undone = {} if first else {"skipped": True}
        decisions.record(E.STEP_COMPENSATED, step, **data)


def _is_ruled_out(decisions: Decisions, step: StepState, undo: Action) -> bool:
    """A `when` with no value rules nothing out: the attempt fails on it, and says why."""
    if undo.when is None or (undo.when_reads_code and step.result is None):
        return False
    try:
        return not undo.when(decisions.names(step))
    except ExpressionError:
        return False


def advance(decisions: Decisions, step: StepState) -> None:
    attempts = step.current
    assert attempts is not None
    if attempts.open_attempt is not None:
        return
    if step.status is Status.COMPENSATING and not attempts.goes_back:
        _read_and_go_back(decisions, step)  # It has just turned back, or has had to wait.
    # A step that `resolve` took out of a queue may have no outcome to judge.
    elif step.wake_at is None and step not in decisions.state.held and attempts.outcome is not None:
        _judge(decisions, step, attempts)
    elif _cancel_if_unwanted(decisions, step, attempts):
        return
    elif step.wake_at is None and attempts.role is Role.COMPENSATION and _is_stale(decisions, step):
        _try_again(decisions, step, attempts)
    elif step.wake_at is None:
        attempt_rules.start(decisions, step, attempts)
    elif step.wake_at <= decisions.now and decisions.turns.come_back(step):
        _try_again(decisions, step, attempts)


def end_attempt(decisions: Decisions, step: StepState, outcome: Outcome) -> None:
    data = facts_of(step, outcome)
    if step.current and step.current.action.sensitive:
        data["sensitive"] = "reading" if step.current.action.moment else True
    decisions.record(_END_EVENTS.get(outcome.effect, E.ATTEMPT_IN_DOUBT), step, **data)
    decisions.ready.append(step)


def adopt(decisions: Decisions, step: StepState) -> None:
    """Asks the host how an attempt ended that an earlier process started."""
    attempts = step.current
    assert attempts is not None and attempts.open_attempt is not None
    call = attempt_rules.call_for(decisions, step, attempts)
    decisions.calls.append(
        replace(call, adopted=True, boot_id=attempts.open_attempt.data.get("site"))
    )


def _judge(decisions: Decisions, step: StepState, attempts: Attempts) -> None:
    action, outcome = attempts.action, attempts.outcome
    assert outcome is not None
    if outcome.effect is Effect.APPLIED:
        _judge_success(decisions, step, attempts, outcome)
        return
    error, again, losses = outcome.error or "failed", outcome.again, attempts.losses
    # An attempt that had no effect has not used up a person's word to repeat.
    is_safe = outcome.effect is Effect.NONE or attempts.may_repeat or not repeat_needs_consent(step)
    if losses >= LOSSES.attempts:
        _give_up(decisions, step, attempts, f"{error} ({losses} times in a row)")
    elif action.poll and again is not Again.NEVER and (is_safe or not attempts.was_lost):
        _poll_again(decisions, step, attempts, error)
    elif is_safe and again is Again.FOR_FREE:
        delay_s = LOSSES.delay_s(losses - 1, jitter=0.0) if losses > 1 else 0.0
        _wait(decisions, step, attempts, delay_s, "backoff")
    elif is_safe and again is Again.ON_RETRY and attempts.failures < action.retry.attempts:
        jitter = decisions.state.identity.jitter(decisions.state.seq)
        asked_s = min(outcome.retry_after_s or 0.0, LONGEST_RETRY_AFTER_S)
        delay_s = max(action.retry.delay_s(attempts.failures, jitter), asked_s)
        _wait(decisions, step, attempts, delay_s, "backoff")
    else:
        _give_up(decisions, step, attempts, error)
    if step.wake_at and attempts.goes_back and not action.poll:
        decisions.turns.stand_aside(step)


def _judge_success(
    decisions: Decisions, step: StepState, attempts: Attempts, outcome: Outcome
) -> None:
    action = attempts.action
    would_be_repeated = action.idempotent and attempts.failures + 1 < action.retry.attempts
    if attempts.is_replaced:
        _try_again(decisions, step, attempts)  # What succeeded was the earlier action.
    elif outcome.ending is Ending.LATE and not (would_be_repeated or action.poll):
        _give_up(decisions, step, attempts, outcome.error or "timed out")
    elif action.poll and (error := _unmet(decisions, step, "until", action.poll.until, outcome)):
        _poll_again(decisions, step, attempts, error)
    elif action.expect and (error := _unmet(decisions, step, "expect", action.expect, outcome)):
        _give_up(decisions, step, attempts, error)
    else:
        _succeed(decisions, step, attempts)


def _unmet(
    decisions: Decisions, step: StepState, key: str, condition: Condition, outcome: Outcome
) -> str | None:
    """Why the condition does not hold of the result, if it does not."""
    is_sensitive = step.current is not None and step.current.action.sensitive
    names = decisions.names(step, result=outcome.result or {})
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


def _poll_again(decisions: Decisions, step: StepState, attempts: Attempts, why: str) -> None:
    poll = attempts.action.poll
    assert poll is not None and attempts.first_at is not None
    left_s = attempts.first_at + poll.timeout_s - decisions.now
    if left_s > 0:
        _wait(decisions, step, attempts, min(poll.every_s, left_s), "poll")
    else:
        _give_up(decisions, step, attempts, f"poll timed out after {poll.timeout_s:g}s; {why}")


def _wait(
    decisions: Decisions,
    step: StepState,
    attempts: Attempts,
    delay_s: float,
    reason: Literal["backoff", "poll"],
) -> None:
    if _cancel_if_unwanted(decisions, step, attempts):
        return
    if delay_s > 0:
        decisions.record(E.STEP_WAITING, step, until=decisions.now + delay_s, reason=reason)
    else:
        _try_again(decisions, step, attempts)


def _succeed(decisions: Decisions, step: StepState, attempts: Attempts) -> None:
    if attempts.role is Role.PROBE:
        _conclude(decisions, step, attempts, *probe_rules.answer_of(decisions, step, attempts))
    elif attempts.role is Role.COMPENSATION:
        _undo_from(decisions, step, attempts.index + 1)
    elif step.readings and probe_rules.can_settle(step):
        probe_rules.ask(decisions, step, step.plan.probe)
    else:
        decisions.record(E.STEP_COMPLETED, step)


def _conclude(
    decisions: Decisions, step: StepState, probe: Attempts, is_there: bool | None, error: str
) -> None:
    if probe.action.moment is Moment.NOW and is_there is not None and _is_stale(decisions, step):
        probe_rules.ask(decisions, step, probe.action)
    elif probe.goes_back:
        if snapshot_rules.check(decisions, step, probe, is_there, error):
            _go_back(decisions, step)
    elif probe_rules.conclude(decisions, step, probe, is_there, error):
        _go_forward(decisions, step)


def _give_up(decisions: Decisions, step: StepState, attempts: Attempts, error: str) -> None:
    assert attempts.outcome is not None
    is_running = attempts.activity is Activity.RUNNING
    if attempts.role is Role.COMPENSATION:
        # No retry can supply a result that never came, so the earlier steps need not wait for one.
        hopeless = attempts.is_unbuilt and step.lacks_result_for_undo
        holds = is_running or not (hopeless or step.plan.continue_when_stuck)
        decisions.record(E.STEP_STUCK, step, error=error, holds=holds)
    elif attempts.goes_forward and (is_running or attempts.losses >= LOSSES.attempts):
        decisions.ask(step, error, Policy.PAUSE)
    elif attempts.role is Role.PROBE:
        is_there = False if attempts.outcome.ending is Ending.REFUSED else None
        _conclude(decisions, step, attempts, is_there, error)
    elif probe_rules.can_settle(step):
        probe_rules.ask(decisions, step, step.plan.probe)
    elif undo_needs_consent(step):
        decisions.ask(step, error)
    elif attempts.was_lost and not step.readings:
        # A crash is no reason to undo a saga: a person chooses between repeating and unwinding.
        decisions.ask(step, error, Policy.PAUSE if policy_for(step) is Policy.UNDO else None)
    else:
        decisions.fail(step, error)


def will_ask_again(step: StepState) -> bool:
    """Whether a step that a resume has reopened can only fail with the same question."""
    attempts = step.forward
    if not step.reopened or attempts is None or attempts.may_repeat or probe_rules.can_settle(step):
        return False
    if units.turned_back_around(step):
        return False  # It was reopened for its undo.
    is_lost = attempts.was_lost and not step.readings
    is_question = is_lost or undo_needs_consent(step) or step.activity is Activity.RUNNING
    return is_question and repeat_needs_consent(step) and policy_for(step) is not Policy.CONTINUE


def _cancel_if_unwanted(decisions: Decisions, step: StepState, attempts: Attempts) -> bool:
    """Ends a step between attempts, if forward work has stopped or a wider rollback takes over."""
    if attempts.goes_back and units.is_overtaken(decisions.state, step):
        decisions.record(E.STEP_CANCELLED, step, error=step.error)
    elif not (attempts.goes_forward and decisions.is_halted(step)):
        return False
    elif probe_rules.can_settle(step):
        probe_rules.ask(decisions, step, step.plan.probe)
    else:
        error = attempts.outcome.error if attempts.outcome else None
        decisions.record(E.STEP_CANCELLED, step, error=error)
    return True
