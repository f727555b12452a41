"""What a run has left in the world, as far as that is known, and what is not known."""

from collections import defaultdict

from sagactl.core.outcomes import Activity, Effect
from sagactl.core.plan import Kind
from sagactl.core.rules.consent import undo_was_left_out
from sagactl.core.rules.units import turned_back_around
from sagactl.core.state import RunState
from sagactl.core.steps import Kept, StepState
from sagactl.core.transitions import Status

# The headings that call for a look, even in a run that has ended as it should.
DOUBTS = ("in_doubt", "halfway", "repeated", "may_land")
_KEPT = {Kept.EXISTED: "existed", Kept.TOLD: "kept", Kept.CONDITION: "undo_skipped"}


def effects_of(state: RunState) -> dict[str, list[StepState]]:
    """The steps under each heading. One may be under several."""
    groups: dict[str, list[StepState]] = defaultdict(list)
    for step in state.root.descendants():
        if step.plan.kind is Kind.ACTION and not step.plan.is_harmless:
            for name in _headings_of(state, step):
                groups[name].append(step)
        elif step.plan.closes and step.owed and (state.unwinding or turned_back_around(step)):
            groups["owed"].append(step)
    # What `finally` and `escalate` do is meant to stay, but whole and only once.
    for top in state.epilogues:
        for step in top.descendants():
            if step.plan.kind is Kind.ACTION and not step.plan.is_harmless:
                wanted = DOUBTS if top.plan.id == "finally" else ("repeated",)
                for name in filter(wanted.__contains__, _headings_of(state, step)):
                    groups[name].append(step)
    groups["undone"].reverse()
    groups["verified"].reverse()
    return groups


def steps_left(state: RunState, is_certain: bool) -> list[str]:
    """The paths of the steps whose effect remains, or else of those whose effect may."""
    groups = effects_of(state)
    names = ("in_place", "owed", "no_undo", "kept", "undo_skipped") if is_certain else DOUBTS
    left = {step for name in names for step in groups[name]}
    return [step.path for step in state.in_file_order() if step in left]


def may_leave_doubt(step: StepState) -> bool:
    """False if `effects_of` surely has no doubt about the step. A batch asks of every run."""
    return step.forward is not None and (step.forward.count > 1 or step.status != "completed")


def _headings_of(state: RunState, step: StepState) -> list[str]:
    names, attempts = [], step.forward
    if step.kept is not None and step.effect is Effect.NONE:
        names.append(_KEPT[step.kept])
    elif step.status is Status.COMPENSATED:
        names += ["undone", *["verified"] * bool(step.readings and step.readings.is_verified)]
    elif step.effect is Effect.APPLIED:
        names.append("in_place" if step.plan.compensations else "no_undo")
    elif step.effect is Effect.PARTIAL and not step.plan.compensations:
        names.append("halfway")
    elif step.possible_effect.is_unsure:
        names.append("in_doubt")
    elif undo_was_left_out(step):
        names.append("not_undone")
    if attempts is None:
        return names
    if attempts.was_repeated and (step.plan.is_repeated_by_key or not attempts.action.idempotent):
        names.append("repeated")
    if attempts.activity is not Activity.MAY_LAND or step.plan.is_undone_by_key:
        return names
    unit = turned_back_around(step)
    if (since := unit.turned_back_at if unit else state.unwinding_since) is not None:
        # However long ago it landed, only an undo that was sent afterwards has removed it.
        is_removed = "undone" in names and not attempts.may_land_after(since)
        if not is_removed and step.effect is Effect.NONE:
            names.append("may_land")
    return names
