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
    from sagactl.cli.batches import BatchReporter, tune_gc_for_many_runs
    from sagactl.cli.session import Session
    from sagactl.engine.protocol import USUAL_CONCURRENCY

    session = Session(
        journal, False, quiet, log_format, max_wait, many_runs=True, temporal=temporal
    )
    drain_s, at_once = seconds("--drain", drain), concurrency or USUAL_CONCURRENCY
    reporter = BatchReporter(session, is_sweep=True)
    tune_gc_for_many_runs()
    session.perform(lambda engine: engine.serve(at_once, drain_s, reporter))
