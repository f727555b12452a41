"""What to type next, for a run as it stands."""

import shlex
from collections.abc import Iterator

from msgspec import Struct

from sagactl.core.effects import effects_of
from sagactl.core.notices import Resolve, Verdict
from sagactl.core.outcomes import Activity, Effect, Owner
from sagactl.core.plan import IfExists, Kind
from sagactl.core.rules import units
from sagactl.core.rules.consent import (
    awaiting_consent,
    is_contested,
    repeat_needs_consent,
    undo_needs_consent,
)
from sagactl.core.rules.repair import keeps_run_from_going_on, objection_to
from sagactl.core.state import RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import ACTIVE, BUSY, FINISHED, RunStatus, Status
from sagactl.errors import some_of

# A command, the arguments that follow the run's id, and what it would do.
Advice = tuple[str, str, str]

IN_TROUBLE = (RunStatus.STUCK, RunStatus.PAUSED)
_UNDO_INSTEAD = "compensate", "", "undo it instead"


class Circumstances(Struct, frozen=True):
    """What the advice depends on, besides the run's events."""

    now: float
    is_drill: bool = False
    # It needs no `resume` when it is queued or due.
    goes_on_by_itself: bool = False
    # The command that started it would not start it again: it holds a key, or is a batch's row.
    needs_rerun: bool = False
    rerun_as: str | None = None


def command(advice: Advice, run_id: str, option: str) -> str:
    """`option` is what the command needs added to find the run."""
    return " ".join(filter(None, ["sagactl", advice[0], run_id, advice[1]])) + option


def first_step(state: RunState, status: RunStatus, now: float) -> Advice:
    """For an alert, whose reader has not seen the choices: nothing that a person must vouch for."""
    advice = next(advice_for(state, status, bool(state.error), Circumstances(now)), None)
    if advice is not None and advice[0] in ("resume", "logs") and not advice[1]:
        return advice
    return "history", "", "see the run, and what can be done"


def descriptions(state: RunState) -> dict[str, str]:
    """What the file says of the steps that are in the way, or else of the blocks around them."""
    found = {}
    for step in (*_in_the_way(state), *awaiting_consent(state)):
        while "description" not in step.plan.spec and step.parent is not None:
            step = step.parent
        if text := step.plan.spec.get("description"):
            found[step.plan.id] = str(text)
    return found


def advice_for(
    state: RunState, status: RunStatus, has_error: bool, given: Circumstances
) -> Iterator[Advice]:
    # A step that was interrupted while being tried is asked about once it has been wound up.
    undecided = [step for step in awaiting_consent(state) if step.status not in BUSY]
    if given.is_drill and not state.unwinding and status not in (*ACTIVE, RunStatus.ABANDONED):
        flags = (naming("--step", undecided) + _force(state)).strip()
        yield "compensate", flags, "undo what the drill left"
        return
    if status in FINISHED:
        yield from _after_the_end(state, status, undecided, given.rerun_as)
    elif status is RunStatus.PAUSED:
        yield from _when_paused(state, undecided, given)
    elif status is RunStatus.STUCK:
        yield from _retries(state, given)
        yield from _resolutions(_in_the_way(state), is_finally=state.ending is not None)
        if not (state.unwinding or state.ending or state.possible_pivot):
            yield _UNDO_INSTEAD
    else:
        yield from _when_untroubled(state, status, given)
    if status in (RunStatus.COMPENSATED, *IN_TROUBLE) and has_error:
        yield "logs", "", "see what the steps said"
    if given.needs_rerun and status in (RunStatus.COMPENSATED, RunStatus.ABANDONED):
        yield "rerun", "", "start again, as a new run"


def _force(state: RunState) -> str:
    return " --force" if state.possible_pivot else ""


def _after_the_end(
    state: RunState, status: RunStatus, undecided: list[StepState], rerun_as: str | None
) -> Iterator[Advice]:
    if status is RunStatus.COMPLETED and (failed := [s for s in undecided if s.error]):
        yield from _resolutions(failed)
        flags = naming("--step", undecided) + _force(state)
        yield "compensate", flags, f"undo the whole run, {_named(undecided)} included"
    if status is RunStatus.COMPENSATED and (left_out := effects_of(state)["not_undone"]):
        why = "run its undo, if it left something that is this run's"
        if rerun_as:
            why = f"run its undo, which may also remove what rerun {rerun_as} made"
        yield "compensate", naming("--step", left_out), why


def _when_paused(
    state: RunState, undecided: list[StepState], given: Circumstances
) -> Iterator[Advice]:
    """Past a pivot, the ways on come before the ways back."""
    in_the_way, by_itself = _in_the_way(state), state.signal is None
    doubtful = undecided or [step for step in in_the_way if step.effect.is_unsure]
    if by_itself and doubtful:
        yield from _undoing_alone(state, doubtful[0])
    is_past_pivot = state.possible_pivot and not state.unwinding
    if undecided and not is_past_pivot:
        yield from _choices(undecided, "")
    if by_itself and undecided and all(map(is_contested, undecided)):
        yield "history", "--diff", "see what differs"
        yield "resume", "", "look again, if the later change has been taken back"
    elif not (undecided and by_itself and state.undo_request is not None):
        yield from _retries(state, given)
    yield from _resolutions(in_the_way, is_finally=state.ending is not None)
    if undecided:
        yield from _choices(undecided, " --force") if is_past_pivot else ()
    elif not state.unwinding:
        forced = "compensate", "--force", "undo it, although it is past its pivot"
        yield forced if state.possible_pivot else _UNDO_INSTEAD


def _when_untroubled(state: RunState, status: RunStatus, given: Circumstances) -> Iterator[Advice]:
    """For a run that is queued, waiting, under way or interrupted."""
    answers = list(_answers(state, given.now)) if status in (RunStatus.WAITING, *ACTIVE) else []
    yield from answers
    if status in ACTIVE or (status is RunStatus.QUEUED and given.goes_on_by_itself):
        yield "history", "--follow", "watch it"
    elif status is not RunStatus.WAITING:
        yield from _carrying_on(state)
        if status is RunStatus.INTERRUPTED and not (state.unwinding or state.possible_pivot):
            yield _UNDO_INSTEAD
    elif answers:
        return
    elif given.goes_on_by_itself:
        yield "history", "", "see where it is; a worker carries it on when due"
    elif any(step.prompt is not None for step in state.waiting):
        yield "resume", "", "carry on; the approval that has expired fails its step"
    else:
        yield "resume", "", "once it is due; `resume --due` does so from cron"


def needing_consent(state: RunState) -> list[StepState]:
    """The steps that a plain `resume` would not try again."""
    # An undo that its snapshot has stopped starts again with a reading, and repeats nothing.
    steps = (s for s in _in_the_way(state) if s.status is not Status.STUCK or s.undo)
    return list(filter(repeat_needs_consent, steps))


def _in_the_way(state: RunState) -> list[StepState]:
    """The actions that have given up, and that the run cannot end without."""
    actions = [step for step in state.in_file_order() if step.plan.kind is Kind.ACTION]
    if state.unwinding and not state.ending:
        return [step for step in actions if step.status is Status.STUCK]
    return [
        step
        for step in actions
        if (step.status is not Status.RUNNING and keeps_run_from_going_on(state, step))
        or (step.status is Status.STUCK and not state.unwinding)
    ]


def unit_in_question(state: RunState, step: StepState) -> StepState | None:
    """The unit that the run could go on without, once a person has decided about this step."""
    if objection_to(state, Resolve(step.path, Verdict.UNDO, "", "")) or _is_past_threshold(state):
        return None
    return units.failed_unit_around(step)


def _undoing_alone(state: RunState, step: StepState) -> Iterator[Advice]:
    if is_contested(step) and not state.unwinding and state.undo_request is None:
        name = shlex.quote(step.path)
        yield "resolve", f"{name} --undo --note WHY", f"undo {step.path} anyway, and carry on"
        yield "resolve", f"{name} --keep --note WHY", f"leave {step.path} as it is, and carry on"
    elif unit := unit_in_question(state, step):
        name, only = shlex.quote(step.path), f"undo only {unit.path.removesuffix('+')}"
        yield "resolve", f"{name} --undo --note WHY", f"{only}, this step included, and carry on"
        if undo_needs_consent(step):
            yield "resolve", f"{name} --keep --note WHY", f"{only}, leave this step, and carry on"


def _is_past_threshold(state: RunState) -> bool:
    loops = filter(units.too_many_failed, state.steps.values())
    return any(keeps_run_from_going_on(state, loop) for loop in loops)


def _answers(state: RunState, now: float) -> Iterator[Advice]:
    """The nearest deadline first, which is how a report lists the questions."""
    asking = [step for step in state.waiting if step.prompt is not None]
    for step in sorted(asking, key=lambda step: step.wake_at or float("inf")):
        if step.wake_at is not None and step.wake_at <= now:
            continue
        name = "" if len(asking) == 1 else f"'{step.path}'"
        blanks = "".join(f" -i {each}=VALUE" for each in step.plan.required_inputs)
        yield "approve", (name + blanks).lstrip(), "say yes"
        yield "reject", name, "say no"


def _retries(state: RunState, given: Circumstances) -> Iterator[Advice]:
    """The ways to resume a run that is paused or stuck."""
    if unsafe := needing_consent(state):
        what = "the undo of " * all(step.status is Status.STUCK for step in unsafe)
        yield "resume", "--retry", f"repeat {what}{_named(unsafe)}, which may act twice"
        return
    if state.signal is not None:
        yield from _carrying_on(state)
        return
    in_the_way, is_past_threshold = _in_the_way(state), _is_past_threshold(state)
    # The engines whose runs go on by themselves cannot amend one.
    can_amend = not given.goes_on_by_itself
    if is_past_threshold and can_amend:
        yield "resume", "--amend FILE", "carry on with a higher max_failures"
    is_futile = is_past_threshold and not any(step.error for step in in_the_way)
    if not is_futile and not (in_the_way and all(map(_lacks_its_result, in_the_way))):
        yield "resume", "", "try again, once the cause is mended"
        if can_amend and _has_bad_expression(state, in_the_way):
            yield "resume", "--amend FILE", "carry on with a corrected saga"


def _carrying_on(state: RunState) -> Iterator[Advice]:
    if unsafe := [s for s in state.in_flight if s.current and not s.current.action.idempotent]:
        if all(step.readings for step in unsafe):
            yield "resume", "", f"carry on, or fail {_named(unsafe)} if cut short after a change"
        else:
            yield "resume", "", f"carry on, or ask if {_named(unsafe)} is in doubt"
        yield "resume", "--retry", f"repeat {_named(unsafe)} if in doubt"
    else:
        yield "resume", "", "carry on"


def _has_bad_expression(state: RunState, in_the_way: list[StepState]) -> bool:
    errors = [state.error, *(step.error for step in state.steps.values())]
    if not state.unwinding and any(error and error.startswith("outputs: ") for error in errors):
        return True
    return any(s.current and s.current.is_unbuilt for s in in_the_way)


def _resolutions(steps: list[StepState], is_finally: bool = False) -> list[Advice]:
    """For the first step that a person's word would free."""
    for step in steps:
        name, verdicts = shlex.quote(step.path), list(_verdicts_on(step))
        if is_finally and not verdicts:
            verdicts = [("--done", "if you have done it by hand")]
        if verdicts:
            return [("resolve", f"{name} {flag} --note WHY", why) for flag, why in verdicts]
    return []


def _verdicts_on(step: StepState) -> Iterator[tuple[str, str]]:
    never_happened = "--not-done", "if you find that it never happened"
    if is_contested(step):
        return
    is_unfinished = step.effect is Effect.PARTIAL or step.activity is Activity.RUNNING
    if is_unfinished and not step.undo_attempts:
        undoes = ", as the run's own to undo" if step.owed else ""
        yield "--done", f"if you have finished it by hand{undoes}"
        if step.effect is Effect.IN_DOUBT or not step.owed:
            yield never_happened
        return
    if undo_needs_consent(step) and step.plan.if_exists is not IfExists.ASK:
        yield "--done", "if this run made it"
        if step.owner is Owner.UNKNOWN:
            yield never_happened
        return
    if step.status is Status.STUCK:
        yield "--undone", f"if you have {'run' if step.plan.closes else 'undone'} it by hand"
    elif step.effect.is_unsure:
        yield "--done", "if you find that it took effect"
    elif step.effect is Effect.APPLIED:
        yield "--done", "to accept it as it is"
    if _lacks_its_result(step):
        yield "--done --result JSON", "if you find the result that its undo needs"
    if step.effect.is_unsure:
        yield never_happened


def _choices(steps: list[StepState], force: str) -> Iterator[Advice]:
    yield "compensate", naming("--step", steps) + force, f"undo it all, {_named(steps)} included"
    yield "compensate", naming("--keep", steps) + force, f"undo the rest, and leave {_named(steps)}"


def naming(option: str, steps: list[StepState]) -> str:
    """The option once for each step. Many items of a loop go by their step's id."""
    names = [step.path if len(steps) <= 3 else step.plan.id for step in steps]
    return " ".join(f"{option} {shlex.quote(name)}" for name in dict.fromkeys(names))


def _named(steps: list[StepState]) -> str:
    return some_of([step.path for step in steps], 3)


def _lacks_its_result(step: StepState) -> bool:
    """No retry can help such a compensation."""
    return step.status is Status.STUCK and step.lacks_result_for_undo
