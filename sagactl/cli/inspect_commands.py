"""The commands that look into the journal. They never write to it."""

from typing import Annotated

import typer

from sagactl.cli.options import Journal, Json, Location, MaybeRunId, RunId
from sagactl.errors import UsageError


def history(
    run_id: MaybeRunId = None,
    status: Annotated[
        list[str] | None, typer.Option(metavar="STATE", help="Only runs in this state.")
    ] = None,
    saga: Annotated[str | None, typer.Option(metavar="NAME", help="Only this saga's.")] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many at most; 0 for all.")
    ] = 20,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep showing the run's events as they come.")
    ] = False,
    as_json: Json = False,
    journal: Journal = None,
) -> None:
    """List runs, newest first, or show one.

    One run is shown with its steps and every transition.

    \b
    Examples:
      sagactl history --status stuck
      sagactl history last
    """
    from sagactl.cli import history_view
    from sagactl.journal.batches import find_batch
    from sagactl.journal.reader import Reader
    from sagactl.journal.search import Filters, search

    if follow and run_id is None:
        raise UsageError("--follow needs a run's id, or 'last'")
    location = Location(journal)
    with Reader.open(location.path) as reader:
        batch = None if run_id is None else find_batch(reader, run_id)
        if run_id is not None and batch is None:
            if status or saga:
                raise UsageError("give either a run's id or filters, not both")
            history_view.show_run(reader, reader.find(run_id), location, as_json, follow)
        else:
            filters = Filters.parse(status, saga)._replace(batch=batch.number if batch else None)
            history_view.show_list(reader, search(reader, filters, limit), location, as_json)


def logs(
    run_id: RunId,
    step: Annotated[str | None, typer.Argument(metavar="[STEP]", help="Only this step.")] = None,
    as_json: Json = False,
    journal: Journal = None,
) -> None:
    """Show what a run's steps printed or answered.

    \b
    Example:
      sagactl logs last hotel
    """
    from sagactl.cli.logs_view import show_logs
    from sagactl.journal.reader import Reader

    with Reader.open(Location(journal).path) as reader:
        show_logs(reader, reader.find(run_id), step, as_json)
