"""The one place that chooses an engine."""

import os
from typing import TYPE_CHECKING

from sagactl.engine.people import who as who
from sagactl.errors import needing_extra

if TYPE_CHECKING:
    from sagactl.engine.protocol import Engine, Settings


def journal_address(given: str | None) -> str:
    from sagactl.journal.address import is_url
    from sagactl.journal.store import state_folder

    name = given or os.environ.get("SAGACTL_JOURNAL") or os.path.join(state_folder(), "journal.db")
    return name if is_url(name) else os.path.realpath(os.path.expanduser(name))


def engine_at(journal: str, temporal: str | None, settings: "Settings") -> "Engine":
    """It opens nothing yet."""
    if temporal is None:
        from sagactl.engine.local.engine import LocalEngine

        return LocalEngine(journal, settings)
    with needing_extra("temporal"):
        from sagactl.engine.temporal.engine import TemporalEngine
    return TemporalEngine(temporal, settings)
