"""The commands that drive runs."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from sagactl.cli.options import (
    MAX_WAIT,
    AcceptEnv,
    Broker,
    Concurrency,
    Format,
    InputFile,
    InputPairs,
    Journal,
    Json,
    Location,
    LogFormat,
    MaxWait,
    MaybeRunId,
    Note,
    Quiet,
    SagaFile,
    Temporal,
    seconds,
    who,
)
from sagactl.errors import UsageError

if TYPE_CHECKING:
    from sagactl.cli.session import Session
    from sagactl.journal.records import BatchRecord, RunRecord


def run(
    file: SagaFile,
    input: InputPairs = None,
    inputs: InputFile = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key is the same run.")
    ] = None,
    batch: Annotated[
        str | None, typer.Option(metavar="ROWS", help="A run for each row of CSV or JSON Lines.")
    ] = None,
    concurrency: Concurrency = None,
    wait_lock: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for the saga's lock.")
    ] = "0s",
    detach: Annotated[bool, typer.Option("--detach", help="Only queue it, for a worker.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    max_wait: MaxWait = MAX_WAIT,
    as_json: Json = False,
    quiet: Quiet = False,
    log_format: Format = LogFormat.TEXT,
    broker: Broker = None,
    journal: Journal = None,
    temporal: Temporal = None,
) -> None:
    """Start a run of a saga.

    \b
    Examples:
      sagactl run sagas/trip.yaml -i sold_out=car
      sagactl run sagas/trip.yaml --batch travellers.csv --concurrency 32
    """
    if (batch is None and concurrency) or (batch is not None and key is not None):
        raise UsageError("--concurrency goes with --batch, and --key does not")
    if dry_run and batch is not None:
        _plan_batch(file, input, inputs, batch, as_json)
        return
    if dry_run:
        from sagactl.cli.commands.rehearsal import plan

        plan([file], input, inputs, as_json=as_json)
        return
    from sagactl.cli.given_inputs import GivenInputs
    from sagactl.cli.session import Session
    from sagactl.cli.starting import Starter
    from sagactl.engine.run import NewRuns, load_definition

    session = Session(
        journal,
        as_json,
        quiet,
        log_format,
        max_wait,
        many_runs=batch is not None,
        temporal=temporal,
    )
    wait_lock_s = seconds("--wait-lock", wait_lock)
    is_on_temporal = session.location.temporal is not None
    if is_on_temporal and batch is not None:
        raise UsageError("a batch needs a journal; on Temporal, start each run with --detach")
    with session.location.reader() if not is_on_temporal else nullcontext() as reader:
        definition, number = load_definition(file, reader)
    given = GivenInputs(definition, input, inputs)
    values = given.resolve(are_all=batch is None)
    new_runs = NewRuns(definition, is_for_elsewhere=detach or is_on_temporal)
    starter = Starter(session, new_runs, number, wait_lock_s)
    if batch is None:
        starter.one(new_runs.record(values, key), detach)
    from sagactl.engine.local.batch import CheckedRows

    rows = CheckedRows(batch, new_runs, given.values, given.texts)
    for note in rows.notes:
        session.progress.warn(note)
    starter.many(rows, concurrency, detach)


def _plan_batch(
    file: str, pairs: list[str] | None, inputs: list[str] | None, batch: str, as_json: bool
) -> None:
    import json

    from sagactl.cli.given_inputs import GivenInputs
    from sagactl.cli.terminal import ERR, OUT
    from sagactl.cli.views.plan import PlanView
    from sagactl.engine.local.batch import CheckedRows
    from sagactl.engine.run import NewRuns
    from sagactl.reports.words import counted
    from sagactl.spec.loader import load_saga

    definition = load_saga(file)[0]
    given = GivenInputs(definition, pairs, inputs)
    view = PlanView(definition, given.resolve(are_all=False))
    # Like any plan, it needs no secrets.
    rows = CheckedRows(batch, NewRuns(definition, is_for_elsewhere=True), given.values, given.texts)
    if as_json:
        OUT.write(json.dumps(view.as_json(False)) + "\n")
    else:
        OUT.show(view.lines(False))
    for note in rows.notes:
        ERR.say(note)
    ERR.say(f"{batch}: {counted(rows.count, 'row')} checked, and none started")


def resume(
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
    accept_env: AcceptEnv = False,
    concurrency: Concurrency = None,
    max_wait: MaxWait = MAX_WAIT,
    as_json: Json = False,
    quiet: Quiet = False,
    log_format: Format = LogFormat.TEXT,
    broker: Broker = None,
    journal: Journal = None,
    temporal: Temporal = None,
) -> None:
    """Carry on a run or a batch from its stored definition.

    A stuck or paused run gets a fresh retry budget.

    \b
    Examples:
      sagactl resume last
      sagactl resume last --amend saga.yaml --note "the URL was wrong"
      sagactl resume --due --quiet    # from cron
    """
    from sagactl.cli.session import Session
    from sagactl.core.notices import Resume

    if due == (run_id is not None) or (due and retry):
        raise UsageError("give either a run's id, with or without --retry, or --due")
    if due and accept_env:
        raise UsageError("--accept-env takes the id of a run or a batch: each has its own targets")
    if note and amend is None:
        raise UsageError("--note goes with --amend")
    location = Location(journal, temporal)
    if location.temporal and due:
        raise UsageError("--due needs a journal; on Temporal a worker carries on what is due")
    if location.temporal and amend is not None:
        raise UsageError("--amend needs a journal; a workflow keeps the saga that it started with")
    batch = None if run_id is None or location.temporal else _batch_meant(run_id, location)
    session = Session(
        journal,
        as_json,
        quiet,
        log_format,
        max_wait,
        many_runs=due or bool(batch),
        temporal=temporal,
        accept_env=accept_env,
    )
    if run_id is not None and batch is None:
        record = session.find(run_id)
        if amend is not None:
            _amend(session, record, amend, note)
        session.conclude(session.ask(record, Resume(who(), retry)))
    if amend is not None:
        raise UsageError("--amend takes the id of one run")
    from sagactl.cli import batches as crowds

    if batch is not None:
        session.exit(crowds.resume_batch(session, batch, concurrency, retry))
    session.exit(crowds.sweep(session, concurrency))


def _amend(session: "Session", record: "RunRecord", file: str, note: str) -> None:
    from sagactl.engine.local.repairs import amend
    from sagactl.spec.loader import load_saga

    definition = load_saga(file)[0]
    with session.writer() as journal:
        difference = amend(journal, record, definition, who(), note)
    colours = {"+": "green", "-": "red", "@": "cyan"}
    lines = [[("| ", "dim"), (line, colours.get(line[0], ""))] for line in difference]
    session.progress.summary([*lines] or [[f"{file} is the same as the run's stored saga"]])


def _batch_meant(reference: str, location: Location) -> "BatchRecord | None":
    """`last` means the whole batch, if that is what was started last."""
    from sagactl.journal.batches import batch_numbered, find_batch

    with location.reader() as reader:
        if reference == "last" and (number := reader.find(reference).batch):
            return batch_numbered(reader, number)
        return find_batch(reader, reference)
