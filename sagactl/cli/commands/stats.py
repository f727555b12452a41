"""`sagactl stats`."""

import time
from typing import Annotated

import typer

from sagactl.cli.options import Journal, Json, Location, Saga, moment
from sagactl.cli.terminal import ERR, OUT
from sagactl.cli.views import stats as view
from sagactl.errors import ExitCode, UsageError
from sagactl.journal.search.counts import asking_runs
from sagactl.journal.search.indexes import DAY_S
from sagactl.reports import stats as figures
from sagactl.reports.words import counted, tally


def stats(
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A duration, a time, or all. Default: 14d.")
    ] = None,
    saga: Saga = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Exit with 4 if any run, however old, is stuck, paused or interrupted."
        ),
    ] = False,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print all-time figures for Prometheus.")
    ] = False,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="With --prometheus: replace this file in one move.",
        ),
    ] = None,
    as_json: Json = False,
    journal: Journal = None,
) -> None:
    """
    \b
    Examples:
      sagactl stats --since 24h
      sagactl stats --check
      sagactl stats --prometheus -o /var/lib/node_exporter/sagactl.prom
    """
    if (prometheus and (as_json or since)) or (output and not prometheus):
        raise UsageError("--prometheus goes with --output, and not with --json or --since")
    location = Location(journal)
    start = None if prometheus or since == "all" else moment("--since", since or "14d")
    period = figures.period_s(start, time.time())
    shows_tables = not (check or prometheus or as_json)
    with location.reader() as reader:
        troubled, asking = figures.in_trouble(reader, saga), asking_runs(reader, saga)
        if prometheus or as_json or shows_tables:
            runs = figures.run_counts(reader, start, period, saga)
            steps = figures.step_stats(reader, start, saga)
            if prometheus:
                view.write_prometheus(runs, steps, output)
            elif as_json:
                OUT.write_json(view.as_json(figures.by_period(runs), steps, troubled, asking))
            elif runs or steps:
                OUT.show(view.runs_table(figures.by_period(runs), period < DAY_S))
                OUT.show([[], *view.steps_table(steps)])
            else:
                ERR.say(f"No runs in that time in {reader.path}; try --since all")
    if asking and shows_tables:
        listing = f"sagactl history --status asking{location.option}"
        ERR.show([[f"asking for approval: {counted(asking, 'run')}"], [f"next: {listing}"]])
    if troubled and (check or shows_tables):
        listing = f"sagactl history --status {','.join(troubled)}{location.option}"
        ERR.show([["needs a person: ", *tally(troubled)], [f"next: {listing}"]])
    raise typer.Exit(ExitCode.NEEDS_PERSON if check and troubled else ExitCode.OK)
