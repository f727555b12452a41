"""The commands that drive runs."""

from typing import TYPE_CHECKING, Annotated, NoReturn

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
)
from sagactl.engine.opening import who
from sagactl.errors import UsageError

if TYPE_CHECKING:
    from sagactl.cli.session import Session
    from sagactl.engine.batch import CheckedRows
    from sagactl.engine.protocol import Engine
    from sagactl.engine.run import NewRuns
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
    from sagactl.engine.protocol import Feature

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
    definition = session.engine.load(file)
    if batch is not None and definition.plan.key is None:
        session.engine.require(Feature.STORED_BATCH)
    given = GivenInputs(definition, input, inputs)
    values = given.resolve(are_all=batch is None)
    saga = session.engine.prepare(definition, detach)
    if batch is None:
        _start_one(session, saga, saga.record(values, key), wait_lock_s, detach)
    from sagactl.engine.batch import CheckedRows

    rows = CheckedRows(batch, saga, given.values, given.texts)
    for note in rows.notes:
        session.progress.warn(note)
    _start_many(session, rows, concurrency, wait_lock_s, detach)


def _start_one(
    session: "Session", saga: "NewRuns", new: "RunRecord", wait_lock_s: float, detach: bool
) -> NoReturn:
    from sagactl.engine import requests
    from sagactl.journal.reader import KeyUsedError

    try:
        if detach:
            session.announce_detached(session.change(lambda e: requests.queue(e, saga, new)))
        session.conclude(session.perform(lambda e: requests.start(e, saga, new, wait_lock_s)))
    except KeyUsedError as used:
        session.progress.note(str(used))
        session.announce_pruned(used.run)


def _start_many(
    session: "Session", rows: "CheckedRows", at_once: int | None, wait_lock_s: float, detach: bool
) -> NoReturn:
    from sagactl.cli.batches import BatchReporter
    from sagactl.engine.protocol import USUAL_CONCURRENCY

    saga, concurrency = rows.saga.definition.name, at_once or USUAL_CONCURRENCY
    if not detach:
        reporter = BatchReporter(session, is_sweep=False)
        result = session.perform(lambda e: e.run_batch(rows, concurrency, wait_lock_s, reporter))
        session.exit(reporter.conclude_batch(saga, result))
    for queued in session.change(lambda engine: engine.queue_batch(rows, concurrency)):
        session.announce_queued(saga, queued, "queued", f"history {queued}")
    session.exit(0)


def _plan_batch(
    file: str, pairs: list[str] | None, inputs: list[str] | None, batch: str, as_json: bool
) -> None:
    import json

    from sagactl.cli.given_inputs import GivenInputs
    from sagactl.cli.terminal import ERR, OUT
    from sagactl.cli.views.plan import PlanView
    from sagactl.engine.batch import CheckedRows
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
    from sagactl.cli.reading import engine_to_read
    from sagactl.cli.session import Session
    from sagactl.core.notices import Resume
    from sagactl.engine.protocol import USUAL_CONCURRENCY, Feature

    if due == (run_id is not None) or (due and retry):
        raise UsageError("give either a run's id, with or without --retry, or --due")
    if due and accept_env:
        raise UsageError("--accept-env takes the id of a run or a batch: each has its own targets")
    if note and amend is None:
        raise UsageError("--note goes with --amend")
    engine = engine_to_read(Location(journal, temporal))
    if due:
        engine.require(Feature.SWEEP)
    if amend is not None:
        engine.require(Feature.AMEND)
    has_batches = Feature.STORED_BATCH not in engine.lacks
    batch = _batch_meant(engine, run_id) if run_id is not None and has_batches else None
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
    from sagactl.cli.batches import BatchReporter

    reporter = BatchReporter(session, is_sweep=batch is None)
    if batch is not None:
        widened = batch._replace(concurrency=concurrency or batch.concurrency)
        result = session.perform(lambda engine: engine.resume_batch(widened, retry, reporter))
        session.exit(reporter.conclude_batch(batch.saga, result))
    if engine.has_due_runs():
        session.perform(lambda engine: engine.sweep(concurrency or USUAL_CONCURRENCY, reporter))
    session.exit(reporter.conclude_sweep())


def _amend(session: "Session", record: "RunRecord", file: str, note: str) -> None:
    from sagactl.spec.loader import load_saga

    corrected = load_saga(file)[0]
    difference = session.change(lambda engine: engine.amend(record, corrected, note))
    colours = {"+": "green", "-": "red", "@": "cyan"}
    lines = [[("| ", "dim"), (line, colours.get(line[0], ""))] for line in difference]
    session.progress.summary([*lines] or [[f"{file} is the same as the run's stored saga"]])


def _batch_meant(engine: "Engine", reference: str) -> "BatchRecord | None":
    """`last` means the whole batch, if that is what was started last."""
    from sagactl.cli.reading import read

    with read(engine, [reference]) as source:
        if reference == "last":
            return source.batch_of(source.find(reference))
        return source.find_batch(reference)
