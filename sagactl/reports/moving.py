"""What to type next on an engine whose runs must be exported to a journal to be repaired."""

from collections.abc import Iterable, Iterator

from sagactl.core.advice import IN_TROUBLE, Advice, command
from sagactl.core.state import RunState
from sagactl.engine.run import Run

_REPAIRS = ("resume", "resolve", "compensate")


def by_way_of_export(advice: Iterable[Advice], run: Run, option: str) -> list[tuple[str, str]]:
    """Each command, and what it would do."""
    run_id = run.record.id
    here = [(command(each, run_id, option), each[2]) for each in _on_this_engine(list(advice), run)]
    if run.moved:
        there = f"sagactl history {run_id} --journal PATH"
        return [(there, "see it in the journal that imported it"), *here]
    return here


def _on_this_engine(advice: list[Advice], run: Run) -> Iterator[Advice]:
    state = run.state
    if not run.moved and any(verb in _REPAIRS for verb, _, _ in advice):
        file = f"{run.record.id}.jsonl"
        flag = "--include-sensitive " if _has_sensitive_result(state) else ""
        then = f"then `sagactl import {file} --journal PATH`, and go on there"
        yield "export", f"{flag}-o {file}", then
    if state.status in IN_TROUBLE:
        frees = "; frees its lock" if state.plan.lock else ""
        yield "abandon", "--note WHY", f"once it is settled, there or by hand{frees}"
    # An abandoned run may have been finished elsewhere, and a rerun would do it all again.
    may_be_done = run.moved or (state.abandonment and state.started)
    left_out = (*_REPAIRS, "rerun") if may_be_done else _REPAIRS
    yield from (each for each in advice if each[0] not in left_out)


def _has_sensitive_result(state: RunState) -> bool:
    actions = (step.plan.action for step in state.steps.values() if step.result is not None)
    return any(action and action.sensitive for action in actions)
