"""Lets a command, which is not asynchronous, read from an engine."""

from collections.abc import Sequence
from contextlib import closing

from sagactl.cli.options import Location
from sagactl.cli.views.progress_lines import Progress
from sagactl.engine.opening import engine_at
from sagactl.engine.protocol import NO_FILTERS, Engine, RunSource, Settings
from sagactl.journal.search.filters import Filters


def engine_to_read(location: Location) -> Engine:
    settings = Settings(Progress(), by="", max_wait_s=0, option=location.option)
    return engine_at(location.address, location.temporal, location.step_functions, settings)


def read(
    engine: Engine, references: Sequence[str] = (), filters: Filters = NO_FILTERS, limit: int = 0
) -> "closing[RunSource]":
    return closing(engine.read_now(references, filters, limit))
