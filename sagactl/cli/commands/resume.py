"""`sagactl resume`."""

from typing import Annotated

import typer
from msgspec.structs import replace

from sagactl.cli.batches import BatchReporter, resume_batch
from sagactl.cli.options import Concurrency, MaybeRunId, Note, Processes
from sagactl.cli.reading import engine_to_read, read
from sagactl.cli.session import Session, with_session
from sagactl.core.notices import Resume
from sagactl.engine.opening import who
from sagactl.engine.protocol import USUAL_CONCURRENCY, Engine, Feature
from sagactl.errors import UsageError
from sagactl.journal.records import BatchRecord, RunRecord


@with_session()
def resume(
    session: Session,
    run_id: MaybeRunId = None,
    due: Annotated[
        bool, typer.Option("--due", help="Carry on every run that is interrupted or due.")
    ] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Also repeat a step in doubt that is not idempotent.")
    ] = False,
    amend: Annotated[
        str | None, typer.Option(metavar="FILE", help="First swap in this corrected saga.")
    ] = None,
    note: Note = "",
    concurrency: Concurrency = None,
    processes: Processes = None,
) -> None:
    """A stuck or paused run gets its retries back. A batch keeps its --concurrency by default.

    \b
    Examples:
      sagactl resume last
      sagactl resume last --amend saga.yaml --note "the URL was wrong"
      sagactl resume --due --quiet    # from cron
    """
    if due == (run_id is not None) or (due and retry):
        raise UsageError("give either a run's id, with or without --retry, or --due")
    if due and session.accept_env:
        raise UsageError("--accept-env takes the id of a run or a batch: each has its own targets")
    if note and amend is None:
        raise UsageError("--note goes with --amend")
    engine = engine_to_read(session.location)
    if due:
        engine.require(Feature.SWEEP)
    if amend is not None:
        engine.require(Feature.AMEND)
    engine.require(Feature.RESUME)
    has_batches = Feature.STORED_BATCH not in engine.lacks
    batch = _batch_meant(engine, run_id) if run_id is not None and has_batches else None
    if processes and batch is None:
        raise UsageError("--processes goes with the id of a batch")
    session.has_many_runs, session.processes = due or bool(batch), processes
    if run_id is not None and batch is None:
        record = session.find(run_id)
        if amend is not None:
            _amend(session, record, amend, note)
        session.conclude(session.ask(record, Resume(who(), retry)))
    if amend is not None:
        raise UsageError("--amend takes the id of one run")

    if batch is not None:
        resume_batch(session, replace(batch, concurrency=concurrency or batch.concurrency), retry)
    reporter = BatchReporter(session, is_sweep=True)
    if engine.has_due_runs():
        session.perform(lambda engine: engine.sweep(concurrency or USUAL_CONCURRENCY, reporter))
    session.exit(reporter.conclude_sweep())


def _amend(session: Session, record: RunRecord, file: str, note: str) -> None:
    from sagactl.spec.loader import load_saga

    corrected = load_saga(file)[0]
    difference = session.change(lambda engine: engine.amend(record, corrected, note))
    colours = {"+": "green", "-": "red", "@": "cyan"}
    lines = [[("| ", "dim"), (line, colours.get(line[0], ""))] for line in difference]
    session.progress.summary([*lines] or [[f"{file} is the same as the run's stored saga"]])


def _batch_meant(engine: Engine, reference: str) -> BatchRecord | None:
    """`last` means the whole batch, if that is what was started last."""
    with read(engine, [reference]) as source:
        if reference == "last":
            return source.batch_of(source.find(reference))
        return source.find_batch(reference)
