"""The rules of amendment: which corrected plans may take the place of a run's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from posixpath import dirname

from sagactl.core.calls import Role
from sagactl.core.event_data import Amendment
from sagactl.core.events import Event, EventType
from sagactl.core.outcomes import Effect
from sagactl.core.plan import Kind, Plan, Step
from sagactl.core.state import RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import RunStatus, Status
from sagactl.errors import JournalError, UsageError

_LONGEST_DIFF_CHARS = 64 * 2**10


def amend(
    state: RunState,
    replay: Callable[[], RunState],
    plan: Plan,
    *,
    by: str,
    note: str,
    diff: str,
    now: float,
) -> Event:
    """The event that puts `plan` in the place of the run's own, if `replay` fits it to that."""
    faults = list(_misfits(state.root, plan.root))
    try:
        faults = faults or list(_loose_ends(state, amended := replay()))
    except JournalError:
        faults = ["it lacks a `finally` or `escalate` step, or an action, that the run has started"]
    if faults:
        run_id = state.identity.run_id
        raise UsageError("\n".join(f"cannot amend run {run_id}: {fault}" for fault in faults))
    data: Amendment = {"by": by, "note": note, "diff": diff[:_LONGEST_DIFF_CHARS]}
    if replaced := _replaced_undos(state, amended):
        data["replaced"] = replaced
    return Event(state.seq + 1, now, EventType.RUN_AMENDED, None, dict(data))


def _replaced_undos(old: RunState, new: RunState) -> list[str]:
    return [
        step.path
        for step in old.in_flight
        if (attempts := step.current) is not None
        and attempts.role is Role.COMPENSATION
        and _calls_of(step.plan)[attempts.index]
        != _calls_of(new.steps[step.path].plan)[attempts.index]
    ]


def _written_undos(step: Step) -> Sequence[object]:
    undo = step.spec.get("compensate")
    if step.compensations and undo in (None, "restore"):
        return [step.spec]  # It is made from the step's own action.
    return undo if isinstance(undo, list) else [undo] if step.compensations else []


def _calls_of(step: Step) -> list[dict[str, object]]:
    """Its compensations, less what has no bearing on what they do."""
    return [
        {key: undo.get(key) for key in (action.kind, "remote", "env", "cwd", "stdin")}
        for action, undo in zip(step.compensations, _written_undos(step), strict=False)
        if isinstance(undo, Mapping)
    ]


def _moves_doubtful_undo(step: StepState, new: Step) -> bool:
    """A compensation's key goes by its place. One that is only corrected keeps both."""
    attempts = step.undo
    if attempts is None or not step.owed:
        return False
    if not (attempts.open_attempt or attempts.effect.is_unsure):
        return False
    before, after = _calls_of(step.plan), _calls_of(new)
    if after[attempts.index : attempts.index + 1] == [before[attempts.index]]:
        return False
    return len(before) != len(after) or before[attempts.index] in after[attempts.index :]


def _loose_ends(old: RunState, new: RunState) -> Iterator[str]:
    """What the run would lose track of, with the same history under the new definition."""
    if new.ending is RunStatus.COMPENSATED and new.root.owed:
        yield "it has been unwound, so a compensation added to it would never run"
    if new.ending is RunStatus.COMPLETED and len(new.root.children) > len(old.root.children):
        yield "its steps have completed, so a step added to them would never run"
    for unit in new.turned_back:
        if unit.owed > old.steps[unit.path].owed and not unit.owes_undo:
            yield f"{unit.path} has been undone, so a compensation added to it would never run"
    for step in old.in_flight:
        before, after = step.current, new.steps[step.path].current
        if before and after and before.action.sensitive > after.action.sensitive:
            yield f"the output of {step.path} is still to be read, so it stays sensitive"
        # Only a command can adopt what an earlier process left running.
        if not before or not after or after.action.is_command:
            continue
        if before.action.kind not in ("http", after.action.kind):
            yield f"the command of {step.path} may still be running, so it stays a command"


def _misfits(step: StepState, new: Step) -> Iterator[str]:
    """What the amendment would change of the past, for a step that has started."""
    plan, path = step.plan, step.path
    if new.kind is not plan.kind:
        yield f"{path} has started as one kind of step ({plan.kind}), and cannot become another"
        return
    may_be_in_place = step.possible_effect is not Effect.NONE
    undone = step.undo.index if step.undo else 0
    if may_be_in_place and plan.compensations and not new.compensations:
        yield f"{path} may be in place, so it keeps a compensation; or use `resolve --undone`"
    elif step.owed and _written_undos(plan)[:undone] != _written_undos(new)[:undone]:
        # The journal knows them by number, so any other that took such a place would be left out.
        yield f"the compensations of {path} that have run must stay as they are, and stay first"
    elif _moves_doubtful_undo(step, new):
        yield (
            f"a compensation of {path} may have acted under its key, so it keeps its place in the "
            "list; either correct it there, or add others after it"
        )
    if (step.current or step.error) and bool(plan.snapshot) > bool(new.snapshot):
        yield f"{path} has read its snapshot, so it keeps one; give it a `snapshot` beside its undo"
    elif may_be_in_place and new.snapshot and not plan.snapshot:
        yield f"{path} may be in place, so it is too late for a snapshot"
    if plan.kind is Kind.SAGA and _folder_of(plan) != _folder_of(new):
        yield f"{path} has started in {_folder_of(plan)}, so its saga cannot move to another folder"
    if plan.pivot and not new.pivot and (may_be_in_place or step.status is Status.COMPLETED):
        yield f"{path} may have taken effect, so it stays a pivot; or use `compensate --force`"
    started = [child for child in step.children if child.status is not Status.PENDING]
    if plan.kind is Kind.LOOP:
        faults = (fault for item in started for fault in _misfits(item, new.children[0]))
        yield from islice(faults, 3)
        return
    places = {child.id: place for place, child in enumerate(new.children)}
    for place, child in enumerate(step.children):
        if child.status is Status.PENDING:
            continue
        if child.plan.id not in places:
            yield _gone(child, places)
        elif places[child.plan.id] != place and plan.kind is not Kind.PARALLEL:
            yield f"{child.path} has started, so it cannot move, and nothing can go before it"
        else:
            yield from _misfits(child, new.children[places[child.plan.id]])
    if step.status is Status.COMPLETED and len(new.children) > len(plan.children):
        yield f"{path} has completed, so a step added to it would never run"


def _gone(step: StepState, ids: Mapping[str, int]) -> str:
    """An `on_change` puts its step in a wrapper, which has another id."""
    own_id, path = step.plan.id.removesuffix("+"), step.path.removesuffix("+")
    if own_id in ids or f"{own_id}+" in ids:
        return f"{path} has started, so it cannot gain or lose an `on_change`"
    return f"{path} has started, so it cannot be renamed or removed"


def _folder_of(saga: Step) -> str:
    return dirname(str(saga.spec.get("saga", "")))
