"""The one place that chooses an engine."""

import os
from typing import TYPE_CHECKING

from sagactl.engine.people import who as who
from sagactl.errors import UsageError, needing_extra

if TYPE_CHECKING:
    from sagactl.engine.protocol import Engine, Settings


def journal_address(given: str | None) -> str:
    from sagactl.journal.address import is_url
    from sagactl.journal.store import state_folder

    name = given or os.environ.get("SAGACTL_JOURNAL") or os.path.join(state_folder(), "journal.db")
    return name if is_url(name) else os.path.realpath(os.path.expanduser(name))


def broker_url(given: str | None = None) -> str | None:
    return given or os.environ.get("SAGACTL_BROKER") or None


def is_on_step_functions() -> bool:
    """Whether that is where runs are, unless a journal or Temporal is named."""
    is_on = os.environ.get("SAGACTL_STEP_FUNCTIONS", "").lower() not in ("", "0", "false", "no")
    if is_on and os.environ.get("SAGACTL_TEMPORAL"):
        raise UsageError("set either SAGACTL_TEMPORAL or SAGACTL_STEP_FUNCTIONS")
    return is_on


def engine_at(
    journal: str, temporal: str | None, step_functions: bool, settings: "Settings"
) -> "Engine":
    """The engine for these options. It opens no file or connection yet."""
    if step_functions:
        with needing_extra("aws"):
            from sagactl.engine.hosted.step_functions.engine import StepFunctionsEngine
        return StepFunctionsEngine(settings)
    if temporal is None:
        from sagactl.engine.local.engine import LocalEngine

        return LocalEngine(journal, settings)
    with needing_extra("temporal"):
        from sagactl.engine.hosted.temporal.engine import TemporalEngine
    return TemporalEngine(temporal, settings)
