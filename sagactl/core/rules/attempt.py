"""Starting one attempt: its key, its turn and its time limit."""

from sagactl.core.calls import Call, Role
from sagactl.core.event_data import AttemptStart, Hold
from sagactl.core.events import EventType as E
from sagactl.core.plan import ExpressionError
from sagactl.core.rules.decisions import Decisions
from sagactl.core.state import Phase
from sagactl.core.steps import Attempts, StepState


def start(decisions: Decisions, step: StepState, attempts: Attempts) -> None:
    action = attempts.action
    if _is_held_back(decisions, step, attempts):
        return
    # Each round of a poll has a key of its own, and a round that is in doubt keeps its key.
    round = attempts.count if action.poll and not attempts.effect.is_unsure else attempts.round
    key = decisions.state.identity.key(step.path, attempts.role, attempts.index, round)
    data: AttemptStart = {"direction": attempts.role, "attempt": attempts.count + 1, "key": key}
    if attempts.index:
        data["index"] = attempts.index
    if action.moment:
        data["moment"] = action.moment
    if round:
        data["round"] = round
    if decisions.boot_id and action.is_command:
        data["site"] = decisions.boot_id
    decisions.record(E.ATTEMPT_STARTED, step, **data)
    assert step.current is not None
    decisions.calls.append(call_for(decisions, step, step.current))


def _is_held_back(decisions: Decisions, step: StepState, attempts: Attempts) -> bool:
    # An alert is never made to queue behind the outage that it is about.
    if (
        not (decisions.admit and attempts.action.origin)
        or decisions.state.phase is Phase.ESCALATION
    ):
        return False
    try:
        origin = attempts.action.origin(decisions.names(step))
    except ExpressionError:
        return False  # The attempt will fail, and say why.
    if decisions.admit(step.path, origin, attempts.role):
        return False
    if step not in decisions.state.held:
        data: Hold = {"direction": attempts.role, "index": attempts.index, "origin": origin}
        if attempts.action.moment:
            data["moment"] = attempts.action.moment
        decisions.record(E.STEP_HELD, step, **data)
    return True


def call_for(decisions: Decisions, step: StepState, attempts: Attempts) -> Call:
    started = attempts.open_attempt
    assert started is not None
    identity, key = decisions.state.identity, started.data["key"]
    is_forward_key = attempts.role is Role.FORWARD and not attempts.round
    return Call(
        identity,
        step.path,
        attempts.role,
        attempts.action,
        decisions.names(step),
        key,
        key if is_forward_key else identity.key(step.path, Role.FORWARD),
        attempts.count,
        started.seq,
        _time_left_s(decisions, attempts, started.at),
        attempts.effect.is_unsure and not attempts.action.poll,
    )


def _time_left_s(decisions: Decisions, attempts: Attempts, started_at: float) -> float:
    state, action = decisions.state, attempts.action
    left_s = action.timeout_s - max(decisions.now - started_at, 0.0)
    if state.deadline_at and state.phase is Phase.FORWARD and attempts.role is Role.FORWARD:
        left_s = min(left_s, state.deadline_at - decisions.now)
    if action.poll and attempts.first_at is not None:
        # The last round starts as the poll runs out, and gets one interval to answer.
        poll_left_s = attempts.first_at + action.poll.timeout_s - decisions.now
        left_s = min(left_s, max(poll_left_s, action.poll.every_s, 1.0))
    return max(left_s, 0.0)
