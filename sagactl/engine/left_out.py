"""What an export leaves out, and what an imported run cannot do without it."""

from typing import cast

from sagactl.core.advice import naming
from sagactl.core.event_data import Result
from sagactl.core.notices import Compensate
from sagactl.core.steps import StepState
from sagactl.engine.run import Run
from sagactl.errors import some_of
from sagactl.journal.reader import InTheWayError

LEFT_OUT = "it is sensitive, and was left out of an export"


def lacks_readings(step: StepState) -> bool:
    if (readings := step.readings) is None:
        return False
    found = (each for each in (readings.before, readings.after) if each and each.exists)
    gaps = (cast(Result, each.result).get("incomplete", {}) for each in found)
    return any(LEFT_OUT in (gap.get("text"), gap.get("stdout")) for gap in gaps)


def refuse_without_readings(run: Run, request: Compensate) -> None:
    """Before anything is undone, since the rollback could only get stuck halfway."""
    owing = (s for s in run.state.steps.values() if s.owed and s.path not in request.keep)
    if steps := list(filter(lacks_readings, owing)):
        names, run_id = some_of([step.path for step in steps]), run.record.id
        raise InTheWayError(
            f"cannot compensate run {run_id} here: its export left out the readings of {names}. "
            "Compensate it where it ran, or import an export made with --include-sensitive into "
            "another journal. To undo only the other steps:",
            f"compensate {run_id} {naming('--keep', steps)}",
        )
