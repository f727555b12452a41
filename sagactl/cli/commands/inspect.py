"""The commands that look into the journal. They never write to it."""

from typing import Annotated

import typer
from msgspec.structs import replace

from sagactl.cli import options
from sagactl.cli.options import Location
from sagactl.cli.reading import engine_to_read, read
from sagactl.cli.views import history as history_view
from sagactl.cli.views import run as run_view
from sagactl.cli.views.logs import show_logs
from sagactl.engine.protocol import NO_FILTERS, Feature
from sagactl.errors import UsageError
from sagactl.journal.search.finding import parse_step


def history(
    run_id: options.MaybeRunId = None,
    status: options.Status = None,
    saga: options.Saga = None,
    since: options.Since = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Only runs created before then.")
    ] = None,
    step: Annotated[
        str | None,
        typer.Option(
            metavar="STEP=WHAT",
            help="Only runs in which the step has failed, stuck, retried or compensated.",
        ),
    ] = None,
    input: Annotated[
        list[str] | None,
        typer.Option("--input", "-i", metavar="NAME=VALUE", help="Only runs with this input."),
    ] = None,
    find: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Search for an id, a value, a key or an error."),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many at most; 0 for all.")
    ] = 20,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep showing the run's events as they come.")
    ] = False,
    diff: Annotated[
        bool, typer.Option("--diff", help="Show what the run's steps with snapshots changed.")
    ] = False,
    as_json: options.Json = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print CSV, with `'` before any formula.")
    ] = False,
    env_file: options.EnvFile = None,
    journal: options.Journal = None,
    temporal: options.Temporal = None,
    step_functions: options.StepFunctions = False,
) -> None:
    """One run comes with its steps, a timeline and every transition. A batch's id lists its runs.

    \b
    Examples:
      sagactl history --status stuck
      sagactl history --find "sold out" --since 24h
      sagactl history last
      sagactl history last --diff
    """
    _refuse_both({"--json": as_json, "--csv": as_csv})
    _refuse_both({"--diff": diff, "--follow": follow})
    inputs = tuple(options.assignments("--input", input).items())
    filters = replace(
        options.filters_from(status, saga, since),
        inputs=inputs,
        text=find,
        until=options.moment("--until", until) if until else None,
        step=parse_step(step) if step else None,
    )
    location = Location(journal, temporal, step_functions)
    engine = engine_to_read(location)
    with read(engine, [] if run_id is None else [run_id], filters, limit) as source:
        batch = None if run_id is None else source.find_batch(run_id)
        if run_id is not None and batch is None:
            if filters != NO_FILTERS or as_csv:
                raise UsageError("give either a run's id, or filters and --csv, not both")
            record = source.find(run_id)
            if follow:
                run_view.follow_run(engine, record, location, as_json)
            elif diff:
                from sagactl.cli.views.run_diff import show_diff

                show_diff(source, record, as_json)
            else:
                run_view.show_run(source, record, location, as_json)
            return
        if follow or diff:
            raise UsageError(f"{'--diff' if diff else '--follow'} needs a run's id, or 'last'")
        found = source.search(replace(filters, batch=batch.number if batch else None), limit)
        if as_json:
            history_view.write_json(source, found, location)
        elif as_csv:
            history_view.write_csv(found)
        else:
            history_view.show_table(source, list(found), location, filters, limit, batch)
        if find is not None and Feature.CASCADE not in engine.lacks:
            with location.reader() as reader:
                history_view.show_pruned(reader, find)
                if not (as_json or as_csv):
                    history_view.show_cascade(reader, find.strip())


def _refuse_both(flags: dict[str, bool]) -> None:
    if all(flags.values()):
        raise UsageError(f"give either {' or '.join(flags)}")


def logs(
    run_id: options.RunId,
    step: Annotated[str | None, typer.Argument(metavar="[STEP]", help="Only this step.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep showing output as it comes.")
    ] = False,
    as_json: options.Json = False,
    env_file: options.EnvFile = None,
    journal: options.Journal = None,
    temporal: options.Temporal = None,
    step_functions: options.StepFunctions = False,
) -> None:
    """Lines of stdout or a body start with `|`, and lines of stderr with `!`.

    \b
    Examples:
      sagactl logs last hotel
      sagactl logs last --follow
    """
    location = Location(journal, temporal, step_functions)
    if not follow:
        with read(engine_to_read(location), [run_id]) as source:
            show_logs(source, source.find(run_id), step, as_json)
        return
    if as_json:
        raise UsageError("give either --follow or --json")
    from sagactl.cli.views.following import follow_logs

    engine_to_read(location).require(Feature.LIVE_OUTPUT)
    with location.reader() as reader:
        follow_logs(reader, reader.find(run_id), step)
