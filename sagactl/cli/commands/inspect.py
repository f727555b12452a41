"""The commands that look into the journal. They never write to it."""

from typing import TYPE_CHECKING, Annotated

import typer

from sagactl.cli.options import (
    MAX_WAIT,
    Journal,
    Json,
    Location,
    LogFormat,
    MaybeRunId,
    RunId,
    Saga,
    Since,
    Status,
    Temporal,
    assignments,
    filters_from,
)
from sagactl.errors import UsageError

if TYPE_CHECKING:
    from sagactl.cli.temporal_runs import TemporalRuns


def _temporal_runs(location: Location) -> "TemporalRuns":
    from sagactl.cli.session import Session

    session = Session(None, False, False, LogFormat.TEXT, MAX_WAIT, temporal=location.temporal)
    remote = session.on_temporal()
    assert remote is not None
    return remote


def _follow_on_temporal(location: Location, reference: str, as_json: bool) -> None:
    from sagactl.cli.views.run import show_ending, show_events
    from sagactl.reports.report import Report

    run = _temporal_runs(location).watch(reference, lambda events: show_events(events, as_json))
    show_ending(Report(run, location.option), as_json)


def history(
    run_id: MaybeRunId = None,
    status: Status = None,
    saga: Saga = None,
    since: Since = None,
    input: Annotated[
        list[str] | None,
        typer.Option("--input", "-i", metavar="NAME=VALUE", help="Only runs with this input."),
    ] = None,
    find: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="An idempotency key, trace id, run key or error text."),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many at most; 0 for all.")
    ] = 20,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep showing the run's events as they come.")
    ] = False,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the list as CSV.")] = False,
    journal: Journal = None,
    temporal: Temporal = None,
) -> None:
    """List runs, newest first, or show one.

    One run is shown with its steps, a timeline and every transition. A batch's id lists its runs.

    \b
    Examples:
      sagactl history --status stuck
      sagactl history --find "sold out" --since 24h
      sagactl history last
    """
    from sagactl.cli.views import history as history_view
    from sagactl.cli.views import run as run_view
    from sagactl.journal.batches import find_batch
    from sagactl.journal.search import Filters, search

    if as_json and as_csv:
        raise UsageError("give either --json or --csv")
    inputs = tuple(assignments("--input", input).items())
    filters = filters_from(status, saga, since)._replace(inputs=inputs, text=find)
    location = Location(journal, temporal)
    if location.temporal and follow and run_id and filters == Filters() and not as_csv:
        _follow_on_temporal(location, run_id, as_json)
        return
    source = (
        _temporal_runs(location).mirror(run_id, filters, limit)
        if location.temporal
        else location.reader()
    )
    with source as reader:
        batch = None if run_id is None else find_batch(reader, run_id)
        if run_id is not None and batch is None:
            if filters != Filters() or as_csv:
                raise UsageError("give either a run's id, or filters and --csv, not both")
            run_view.show_run(reader, reader.find(run_id), location, as_json, follow)
            return
        if follow:
            raise UsageError("--follow needs a run's id, or 'last'")
        found = search(reader, filters._replace(batch=batch.number if batch else None), limit)
        if as_json:
            history_view.write_json(reader, found, location)
        elif as_csv:
            history_view.write_csv(found)
        else:
            history_view.show_table(reader, list(found), location, limit, batch)
            if find is not None:
                history_view.show_cascade(reader, find.strip())


def logs(
    run_id: RunId,
    step: Annotated[str | None, typer.Argument(metavar="[STEP]", help="Only this step.")] = None,
    as_json: Json = False,
    journal: Journal = None,
    temporal: Temporal = None,
) -> None:
    """Show what a run's steps printed or answered.

    \b
    Example:
      sagactl logs last hotel
    """
    from sagactl.cli.views.logs import show_logs

    location = Location(journal, temporal)
    source = _temporal_runs(location).mirror(run_id) if location.temporal else location.reader()
    with source as reader:
        show_logs(reader, reader.find(run_id), step, as_json)
