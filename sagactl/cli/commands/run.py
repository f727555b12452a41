"""`sagactl run`."""

from typing import Annotated, NoReturn

import typer

from sagactl.cli import options
from sagactl.cli.given_inputs import GivenInputs
from sagactl.cli.options import Concurrency, InputFile, InputPairs, SagaFile, seconds
from sagactl.cli.session import Session, with_session
from sagactl.engine import operations
from sagactl.engine.protocol import USUAL_CONCURRENCY, Feature
from sagactl.engine.run import ReadySaga, chosen
from sagactl.errors import UsageError
from sagactl.journal.reader import KeyUsedError
from sagactl.journal.records import RunRecord
from sagactl.spec.choice import Choice


@with_session(without={"accept_env"})
def run(
    session: Session,
    file: SagaFile,
    input: InputPairs = None,
    inputs: InputFile = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The run's key, in place of the saga's.")
    ] = None,
    batch: Annotated[
        str | None,
        typer.Option(metavar="ROWS", help="Start a run for each row of CSV or JSON Lines."),
    ] = None,
    concurrency: Concurrency = None,
    processes: options.Processes = None,
    first: options.From = None,
    only: options.Only = None,
    skip: options.Skip = None,
    wait_lock: options.WaitLock = "0s",
    detach: options.Detach = False,
    dry_run: options.DryRun = False,
) -> None:
    """For a saga that is piped in, name `/dev/stdin`; its commands run in the current folder.

    \b
    Examples:
      sagactl run sagas/trip.yaml -i sold_out=car
      sagactl run sagas/trip.yaml --skip car
      sagactl run sagas/trip.yaml --batch travellers.csv --concurrency 32
    """
    if (batch is None and concurrency) or (batch is not None and key is not None):
        raise UsageError("--concurrency goes with --batch, and --key does not")
    if processes and (batch is None or detach or session.location.temporal):
        raise UsageError("--processes goes with --batch, but not with --detach or --temporal")
    session.processes = processes
    choice = Choice.of(first, only or (), skip or ())
    if dry_run:
        from sagactl.cli.commands.plan import plan, plan_batch

        if batch is None:
            plan([file], input, inputs, first, only, skip, as_json=session.as_json)
        else:
            plan_batch(file, input, inputs, batch, choice, session.as_json)
        return

    session.has_many_runs = batch is not None
    wait_lock_s = seconds("--wait-lock", wait_lock)
    definition, notes = chosen(session.engine.load(file), choice)
    if batch is not None:
        session.engine.require(Feature.BATCH)
        if definition.plan.key is None:
            session.engine.require(Feature.STORED_BATCH)
    given = GivenInputs(definition.inputs, input, inputs)
    values = given.resolve(require_all=batch is None)
    saga = session.engine.prepare(definition, detach)
    session.tell_before_start(notes, detach)
    if batch is None:
        start_one(session, saga, saga.record(values, key), wait_lock_s, detach)
    from sagactl.cli.batches import start_batch

    start_batch(session, batch, saga, given, concurrency or USUAL_CONCURRENCY, wait_lock_s, detach)


def start_one(
    session: Session, saga: ReadySaga, new: RunRecord, wait_lock_s: float, detach: bool
) -> NoReturn:
    try:
        if detach:
            session.announce_detached(session.change(lambda e: operations.queue(e, saga, new)))
        session.conclude(session.perform(lambda e: operations.start(e, saga, new, wait_lock_s)))
    except KeyUsedError as used:
        say = session.progress.note if used.run.status == "completed" else session.progress.warn
        say(str(used))
        session.announce_pruned(used.run)
