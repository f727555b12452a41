"""The rules for what people ask of a run: what is refused, and what a resolution does."""

from sagactl.core.event_data import Resolution
from sagactl.core.events import EventType as E
from sagactl.core.notices import Abandon, Answer, Compensate, Request, Resolve, Verdict
from sagactl.core.outcomes import LOST, Activity, Effect, Owner
from sagactl.core.plan import IfExists, Kind
from sagactl.core.rules import action as action_rules
from sagactl.core.rules import units
from sagactl.core.rules.consent import (
    awaiting_consent,
    is_contested,
    undo_needs_consent,
    undo_was_left_out,
)
from sagactl.core.rules.decisions import Decisions
from sagactl.core.state import Phase, RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import BUSY, FINISHED, RunStatus, Status

_UNFINISHED_FORWARD = (Status.RUNNING, Status.FAILED, Status.CANCELLED)
_ASKING = (RunStatus.PAUSED, RunStatus.COMPLETED)


def objection_to(state: RunState, request: Request) -> str | None:
    """Why the run cannot do as asked, if it cannot."""
    if state.status is RunStatus.ABANDONED:
        return "it was abandoned"
    if isinstance(request, Abandon) and state.status in FINISHED:
        return f"it is already {state.status}"
    undoes_more = isinstance(request, Compensate) and bool(request.undo)
    is_over = state.status is RunStatus.COMPENSATED and not undoes_more
    if isinstance(request, Compensate | Resolve) and is_over:
        return "it is already compensated"
    stops_at_pivot = isinstance(request, Compensate) and not request.force and not state.unwinding
    if stops_at_pivot and (pivot := state.possible_pivot):
        return f"its pivot, {pivot.path}, has or may have taken effect"
    if isinstance(request, Answer):
        step = state.steps.get(request.step)
        if step is None or step.prompt is None:
            return f"{request.step} is not waiting for an answer"
        if step.wake_at is not None and step.wake_at <= request.at:
            return f"the approval of {step.path} expired before the answer"
    if isinstance(request, Resolve):
        return _objection_to_resolving(state, request)
    return _objection_to_choices(state, request) if isinstance(request, Compensate) else None


def _objection_to_choices(state: RunState, request: Compensate) -> str | None:
    chosen = {*request.undo, *request.keep}
    if both := set(request.undo) & set(request.keep):
        return f"{min(both)} cannot be both undone and kept"
    for path in (*request.undo, *request.keep):
        step = state.steps.get(path)
        if step is not None and undo_needs_consent(step):
            if step.status in BUSY:
                return f"{path} is still being tried"
        elif path in request.keep:
            return f"--keep is for a step whose undo waits for a decision, and {path} is not one"
        elif step is None or not undo_was_left_out(step):
            return f"--step is for a step whose undo is not run unasked, and {path} is not one"
        elif not state.unwinding or state.status not in (RunStatus.STUCK, RunStatus.COMPENSATED):
            return f"the undo of {path} can be added once the rest of the run has been undone"
    # Only a run at rest refuses. One that is under way takes the request, and then pauses to ask.
    for step in awaiting_consent(state) if state.status in _ASKING else ():
        if step.path not in chosen and step.status not in BUSY:
            return f"{step.path} {question_about(step)}; say whether to undo it too"
    return None


def question_about(step: StepState) -> str:
    """Why its undo waits for a person."""
    if step.activity is Activity.RUNNING:
        return "may have left a process running, which could act after its undo"
    if is_contested(step):
        return step.compensation_error or "could overwrite a later change"
    if step.effect is Effect.PARTIAL:
        return "stopped halfway, and may have left something behind"
    if step.plan.if_exists is IfExists.ASK and step.owner is Owner.THEIRS:
        return "found its thing there already, and its undo would delete that"
    if step.owner is Owner.UNKNOWN:
        return "may have made what its undo deletes, or that may have been there before"
    if step.plan.action and step.plan.action.is_command:
        return "is in doubt, and a failure of its own may mean that its thing was there before"
    return "was told that it already exists, and another attempt may have made it"


def _objection_to_resolving(state: RunState, request: Resolve) -> str | None:
    step = state.steps.get(request.step)
    if step is None or step.plan.kind is not Kind.ACTION or step.forward is None:
        return f"{request.step} is not an action that has been tried"
    effect, path = step.possible_effect, step.path
    if request.verdict in (Verdict.UNDO, Verdict.KEEP):
        if is_contested(step):
            return None
        return _objection_to_undoing_alone(state, step, request.verdict == Verdict.KEEP)
    if request.verdict == Verdict.UNDONE:
        if not (state.unwinding or units.turned_back_around(step)) or state.ending is not None:
            return "it is not being compensated; say --done or --not-done, or compensate it first"
        return f"{path} has no compensation that is still owed" if not step.owed else None
    if effect.is_unsure:
        return None
    if request.verdict == Verdict.DONE:
        if keeps_run_from_going_on(state, step) or (request.result and step.owed):
            return None
        if effect is Effect.NONE:
            return f"{path} is {step.status}, and not in doubt"
    elif effect is Effect.NONE:
        return f"{path} has no effect, and is not in doubt"
    if keeps_run_from_going_on(state, step):
        return f"{path} is known to have taken effect; to accept it as it is, say --done"
    return f"{path} is known to have taken effect; if it was undone by hand, say --undone"


def unit_to_decide(state: RunState, step: StepState) -> StepState | None:
    """The unit that `resolve --undo` or `--keep` on this step would have undone."""
    goes_on = state.phase is Phase.FORWARD or (state.phase is Phase.ESCALATION and not state.ending)
    if not goes_on or state.undo_request is not None or state.unwinding:
        return None
    unit = units.failed_unit_around(step)
    return unit if unit and keeps_run_from_going_on(state, unit) else None


def _objection_to_undoing_alone(state: RunState, step: StepState, keeps: bool) -> str | None:
    if (unit := unit_to_decide(state, step)) is None:
        return (
            f"{step.path} is not in a failed step with `on_failure: undo` that waits for a "
            "decision; to undo the whole run, use `compensate`"
        )
    if pivot := units.pivot_in(state, unit):
        name = unit.path.removesuffix("+")
        return f"the pivot of {name}, {pivot.path}, has or may have taken effect"
    if keeps and not undo_needs_consent(step):
        return f"--keep is for a step whose undo waits for a decision, and {step.path} is not one"
    if not step.effect.is_unsure and not undo_needs_consent(step):
        return f"{step.path} is not in doubt"
    return None


def keeps_run_from_going_on(state: RunState, step: StepState) -> bool:
    top = step
    while top.parent is not None:
        top = top.parent
        if top.tolerated:
            return False
    goes_forward = not state.unwinding
    if top is not state.root:
        # A pass of `finally` that a request to compensate has overtaken is never taken up again.
        latest = [block for block in state.epilogues if block.plan is top.plan][-1]
        goes_forward = top is latest and state.ending is not None
    return goes_forward and step.status in _UNFINISHED_FORWARD and not step.tolerated


def take_choice(decisions: Decisions, step: StepState, data: Resolution) -> None:
    is_called_off = data["verdict"] == Verdict.KEEP and is_contested(step)
    decisions.record(E.STEP_RESOLVED, step, **data)
    if is_called_off:
        decisions.record(E.STEP_CANCELLED, step, error=step.error)


def resolve(decisions: Decisions, request: Resolve) -> None:
    """Records the finding and settles the step. Setting the run going again is a resume's job."""
    state = decisions.state
    step = state.steps[request.step]
    if step in state.in_flight:
        action_rules.end_attempt(decisions, step, LOST)
    data: Resolution = {"verdict": request.verdict}
    if request.by:
        data["by"] = request.by
    if request.note:
        data["note"] = request.note
    if request.result:
        data["result"] = request.result
    if request.result and step.plan.action and step.plan.action.sensitive:
        data["sensitive"] = True
    take_choice(decisions, step, data)
    decisions.ready.append(step)
    if request.verdict == Verdict.UNDONE:
        decisions.record(E.STEP_COMPENSATED, step)
    elif request.verdict in (Verdict.UNDO, Verdict.KEEP):
        if (unit := unit_to_decide(state, step)) and not units.has_question(unit):
            decisions.turn_back(unit, None if unit.children else unit.error)
    elif request.verdict == Verdict.DONE and keeps_run_from_going_on(state, step):
        decisions.record(E.STEP_COMPLETED, step)
    elif request.verdict == Verdict.NOT_DONE and step.status in (Status.STUCK, Status.COMPENSATING):
        decisions.record(E.STEP_CANCELLED, step, error=step.error)
