"""`sagactl worker`."""

from typing import Annotated

import typer

from sagactl.cli.options import (
    Broker,
    Concurrency,
    Format,
    Journal,
    LogFormat,
    MaxWait,
    Quiet,
    Temporal,
    seconds,
)
from sagactl.errors import needing_extra

Drain = Annotated[
    str, typer.Option(metavar="DURATION", help="How long runs under way may go on after a signal.")
]


def worker(
    concurrency: Concurrency = None,
    drain: Drain = "20s",
    max_wait: MaxWait = "1m",
    quiet: Quiet = False,
    log_format: Format = LogFormat.TEXT,
    broker: Broker = None,
    journal: Journal = None,
    temporal: Temporal = None,
) -> None:
    """Keep carrying on what is queued, due or interrupted.

    \b
    Examples:
      sagactl worker --journal postgresql://sagactl@db/ops
      sagactl worker --temporal localhost:7233
    """
    from sagactl.cli import batches as crowds
    from sagactl.cli.session import Session

    session = Session(
        journal, False, quiet, log_format, max_wait, many_runs=True, temporal=temporal
    )
    drain_s, at_once = seconds("--drain", drain), concurrency or crowds.USUAL_CONCURRENCY
    if session.location.temporal is None:
        crowds.serve(session, at_once, drain_s)
        return
    import asyncio

    with needing_extra("temporal"):
        from sagactl.engine.temporal.client import failures_of
        from sagactl.engine.temporal.worker import work
    with failures_of(session.location.temporal):
        asyncio.run(work(session.location.temporal, session.progress, at_once, drain_s))
