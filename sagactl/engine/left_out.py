"""What an export leaves out, and what an imported run cannot do without it."""

from typing import cast

from sagactl.core.event_data import Result
from sagactl.core.notices import Compensate, Request
from sagactl.core.state import RunState
from sagactl.core.steps import StepState
from sagactl.errors import some_of

LEFT_OUT = "it is sensitive, and was left out of an export"


def _lacks_readings(step: StepState) -> bool:
    if (readings := step.readings) is None:
        return False
    found = (each for each in (readings.before, readings.after) if each and each.exists)
    gaps = (cast(Result, each.result).get("incomplete", {}) for each in found)
    return any(LEFT_OUT in (gap.get("text"), gap.get("stdout")) for gap in gaps)


def lack_of_readings(state: RunState, request: Request) -> str | None:
    """An objection to starting a rollback that could only get stuck halfway."""
    if not isinstance(request, Compensate) or request.force or state.unwinding:
        return None
    if not (paths := [s.path for s in state.steps.values() if s.owed and _lacks_readings(s)]):
        return None
    return (
        f"its export left out the readings of {some_of(paths)}. Compensate it where it ran, or "
        "import an export made with --include-sensitive into another journal. With --force, the "
        "rollback stops at each such step, for you to put back by hand"
    )
