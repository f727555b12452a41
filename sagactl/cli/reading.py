"""Lets a command, which is not asynchronous, read from an engine."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from typing import TypeVar

from sagactl.cli.options import Location
from sagactl.cli.views.progress import Progress
from sagactl.engine.opening import engine_at
from sagactl.engine.protocol import NO_FILTERS, Engine, RunSource, Settings
from sagactl.journal.search import Filters

T = TypeVar("T")


def wait_for(
    result: Awaitable[T], new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None
) -> T:
    """Under `asyncio.run`, Ctrl-C would not interrupt a call that blocks."""
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.get_loop().run_until_complete(result)


def engine_to_read(location: Location) -> Engine:
    settings = Settings(Progress(), by="", max_wait_s=0, option=location.option)
    return engine_at(location.address, location.temporal, settings)


def read(
    engine: Engine, references: Sequence[str] = (), filters: Filters = NO_FILTERS, limit: int = 0
) -> "closing[RunSource]":
    return closing(wait_for(engine.read(references, filters, limit)))
