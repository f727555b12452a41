"""Words what went wrong in a drill's scenario, and names the step that is to blame."""

from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice
from typing import NamedTuple

from sagactl.core.calls import Role
from sagactl.core.outcomes import Effect
from sagactl.core.rules.consent import is_contested
from sagactl.core.state import RunState
from sagactl.core.steps import Kept, StepState
from sagactl.core.transitions import RunStatus, Status
from sagactl.engine.tally import pattern_of
from sagactl.errors import some_of
from sagactl.rehearsal.faults import Injector
from sagactl.rehearsal.scenarios import Fault

_MOST_DIFF_LINES = 40
_MOST_SUSPECTS = 5


class Finding(NamedTuple):
    problem: str
    difference: tuple[str, ...] = ()
    advice: str = ""


def difference(before: str, after: str) -> tuple[str, ...]:
    lines = unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
    changes = (line for line in islice(lines, 2, None) if not line.startswith("@@"))
    shown = tuple(islice(changes, _MOST_DIFF_LINES))
    return shown if next(changes, None) is None else (*shown, "…")


def why_held_up(injector: Injector, state: RunState) -> list[str]:
    """A drill overrules no snapshot, as the later change may really be someone else's."""
    if state.status is RunStatus.STUCK:
        return [_why_stuck(injector, state)]
    contested = filter(is_contested, state.steps.values())
    return [f"the undo of {s.path} needs a person: it {s.compensation_error}" for s in contested]


def _why_stuck(injector: Injector, state: RunState) -> str:
    for step in state.steps.values():
        if step.status is not Status.STUCK or step.current is None:
            continue
        error = step.compensation_error
        if step.lacks_result_for_undo and step.current.is_unbuilt:
            return f"the undo of {step.path} needs a result that was lost: {error}"
        if step.path == injector.struck and step.path not in injector.sent:
            return f"the undo of {step.path} fails when the step never happened: {error}"
        return f"the undo of {step.path} fails: {error}"
    failed = [step for step in state.top.descendants() if step.error]
    return "; ".join(f"the finally step {pattern_of(s.path)} fails: {s.error}" for s in failed)


def faulty_repeats(injector: Injector) -> Iterator[Finding]:
    for call, error, before, after in injector.repeats:
        if error is None and before == after:
            continue
        how = "acts again when repeated" if error is None else f"fails when repeated: {error}"
        if call.role is Role.COMPENSATION:
            problem = f"the undo of {call.step} {how}"
        elif call.action.kind == "http":
            problem = f"the service behind {call.step} ignores the Idempotency-Key: it {how}"
        else:
            problem = f"{call.step} claims to be idempotent, but {how}"
        yield Finding(problem, difference(before, after))


def why_changed(injector: Injector, state: RunState, cleared: set[str]) -> str:
    """`cleared` are the steps that have run before and left nothing behind."""
    if state.status is not RunStatus.COMPENSATED:
        return "the world is not as it was"
    if kept := [s.path for s in state.steps.values() if s.readings and s.kept is Kept.TOLD]:
        return f"the drill left {some_of(kept, _MOST_SUSPECTS)} in place, and undid the rest"
    step, fault = state.steps.get(injector.struck or ""), injector.scenario.fault
    if step is not None and fault is Fault.LOST and _is_denied_by_probe(step):
        asked = "snapshot" if step.plan.snapshot else "probe"
        return f"the {asked} of {step.path} says that it never happened, but it did"
    unproven = [state.steps[path] for path in injector.sent if pattern_of(path) not in cleared]
    # A step that is said to leave nothing is suspected last.
    if suspects := [step for step in unproven if not step.plan.is_harmless] or unproven:
        return _blame(suspects)
    if step is None or fault is Fault.REFUSED:
        return "something is left behind"
    if fault is Fault.DOUBT:
        return f"the undo of {step.path} changes something when the step never happened"
    if fault is Fault.LOST:
        return f"the undo of {step.path} leaves something behind when the reply is lost"
    if fault is Fault.UNDO_TWICE:
        return f"something is left behind when the undo of {step.path} is repeated"
    how = "is repeated" if fault is Fault.TWICE else "is resumed after a crash"
    return f"something is left behind when {step.path} {how}"


def _is_denied_by_probe(step: StepState) -> bool:
    if step.readings:
        return step.readings.after is not None and not step.readings.has_changed
    return step.probed and step.forward is not None and step.forward.effect is Effect.NONE


def _blame(suspects: list[StepState]) -> str:
    names = list(dict.fromkeys(pattern_of(step.path) for step in suspects))
    if len(names) > 1:
        return f"something is left behind by one of {some_of(names[::-1], _MOST_SUSPECTS)}"
    if suspects[0].plan.compensations:
        return f"the undo of {names[0]} leaves something behind"
    return f"{names[0]} has no undo, and leaves something behind"
