"""The commands that drive runs."""

import os
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sagactl.cli.options import (
    MAX_WAIT,
    Format,
    Journal,
    Json,
    LogFormat,
    MaxWait,
    MaybeRunId,
    Quiet,
    RunId,
    assignments,
    seconds,
    who,
)
from sagactl.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from sagactl.cli.session import Session
    from sagactl.spec.definition import Definition


def run(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The saga file.")],
    input: Annotated[
        list[str] | None, typer.Option("--input", "-i", metavar="NAME=VALUE", help="An input.")
    ] = None,
    inputs: Annotated[
        str | None, typer.Option("--inputs", metavar="FILE", help="Inputs, as YAML or JSON.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key is the same run.")
    ] = None,
    wait_lock: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for the saga's lock.")
    ] = "0s",
    max_wait: MaxWait = MAX_WAIT,
    as_json: Json = False,
    quiet: Quiet = False,
    log_format: Format = LogFormat.TEXT,
    journal: Journal = None,
) -> None:
    """Start a run of a saga.

    \b
    Example:
      sagactl run sagas/trip.yaml -i sold_out=car
    """
    from sagactl.cli.session import Session
    from sagactl.journal.reader import Reader
    from sagactl.runtime import operations
    from sagactl.runtime.run import NewRuns, Run, load_definition
    from sagactl.runtime.runner import Runner

    session = Session(journal, as_json, quiet, log_format, max_wait)
    wait_lock_s = seconds("--wait-lock", wait_lock)
    with Reader.open(session.location.path) as reader:
        definition, number = load_definition(file, reader)
    values = _resolve_inputs(definition, inputs, assignments("-i", input))
    new_runs = NewRuns(definition)
    record = new_runs.record(values, key)

    async def start(runner: Runner) -> Run:
        stored = number or runner.journal.store_definition(
            definition.fingerprint, definition.to_json()
        )
        runner.runs.remember(stored, definition, new_runs.secrets)
        return await operations.start(
            runner, record._replace(definition=stored), who(), wait_lock_s
        )

    session.conclude(session.perform(start))


def _resolve_inputs(
    definition: "Definition", file: str | None, texts: dict[str, str]
) -> dict[str, Any]:
    given = {}
    if file is not None:
        from sagactl.spec.loader import load_inputs

        given = load_inputs(file, definition)
    values, faults = definition.inputs.resolve(given, texts, os.environ)
    lines = []
    for name, fault in faults:
        place = f"{file}: " if name in given and name not in texts else ""
        is_missing = name in definition.inputs.declared and name not in values
        lines.append(f"{place}input {name}: {fault}" + f"; add -i {name}=VALUE" * is_missing)
    if lines:
        raise UsageError("\n".join(lines))
    return values


def resume(
    run_id: MaybeRunId = None,
    due: Annotated[
        bool, typer.Option("--due", help="Carry on every run that is interrupted or due.")
    ] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Also repeat a step in doubt that is not idempotent.")
    ] = False,
    concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many runs at a time.")
    ] = 16,
    max_wait: MaxWait = MAX_WAIT,
    as_json: Json = False,
    quiet: Quiet = False,
    log_format: Format = LogFormat.TEXT,
    journal: Journal = None,
) -> None:
    """Carry on a run from its stored definition.

    A stuck or paused run gets a fresh retry budget.

    \b
    Examples:
      sagactl resume last
      sagactl resume --due --quiet    # from cron
    """
    from sagactl.cli.session import Session
    from sagactl.core.news import Resume

    if due == (run_id is not None) or (due and retry):
        raise UsageError("give either a run's id, with or without --retry, or --due")
    session = Session(journal, as_json, quiet, log_format, max_wait, many_runs=due)
    if run_id is None:
        session.exit(_sweep(session, concurrency))
    session.conclude(session.ask(session.find(run_id), Resume(who(), retry)))


def _sweep(session: "Session", concurrency: int) -> int:
    from sagactl.cli.report import Report
    from sagactl.core.transitions import RunStatus
    from sagactl.journal.reader import Reader
    from sagactl.journal.records import RunRecord
    from sagactl.runtime.run import Run
    from sagactl.runtime.sweep import sweep

    with Reader.open(session.location.path) as reader:
        if next(reader.due(time.time()), None) is None:
            return ExitCode.OK
    codes = set()

    def on_rest(run: Run) -> None:
        report = Report(run, session.location.option)
        # Waiting is what a sweep is for, and no news to whoever reads cron's mail.
        is_fine = report.status is RunStatus.WAITING
        codes.add(session.announce(report, report.status if is_fine else RunStatus.COMPLETED))

    def on_skip(record: RunRecord, error: Exception) -> None:
        session.progress.warn(f"skipped run {record.id} of {record.saga}: {error}")
        codes.add(ExitCode.NEEDS_PERSON)

    session.perform(lambda runner: sweep(runner, who(), concurrency, on_rest, on_skip))
    urgent = (ExitCode.NEEDS_PERSON, ExitCode.COMPENSATED, ExitCode.BUSY)
    return session.signal_code or next((code for code in urgent if code in codes), ExitCode.OK)


def compensate(
    run_id: RunId,
    force: Annotated[
        bool, typer.Option("--force", help="Even past a pivot, or after a later run held the lock.")
    ] = False,
    max_wait: MaxWait = MAX_WAIT,
    as_json: Json = False,
    quiet: Quiet = False,
    log_format: Format = LogFormat.TEXT,
    journal: Journal = None,
) -> None:
    """Undo a run, newest step first.

    The run may be completed, interrupted, paused, waiting or live.

    \b
    Example:
      sagactl compensate last
    """
    from sagactl.cli.session import Session
    from sagactl.core.news import Compensate
    from sagactl.core.transitions import RunStatus

    session = Session(journal, as_json, quiet, log_format, max_wait)
    run = session.ask(session.find(run_id), Compensate(who(), force))
    session.conclude(run, goal=RunStatus.COMPENSATED)
