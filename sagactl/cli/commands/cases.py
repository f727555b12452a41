"""`sagactl test`."""

import asyncio
from typing import Annotated

import typer

from sagactl.cli.options import Json, UnusedJournal
from sagactl.cli.terminal import OUT
from sagactl.cli.views.cases import case_lines, cases_json, cases_junit
from sagactl.cli.views.junit import write_junit
from sagactl.errors import ExitCode
from sagactl.rehearsal.cases.loader import load_suites
from sagactl.rehearsal.cases.verdict import try_suite


def test(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Files of cases, their folders, or their sagas."),
    ],
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    as_json: Json = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only failures.")] = False,
    journal: UnusedJournal = None,
) -> None:
    """Nothing is sent, run, stored or waited for, and no secret is read.

    \b
    Examples:
      sagactl test sagas/tests
      sagactl test sagas/trip.yaml --junit report.xml
    """
    suites = load_suites(files)
    verdicts = [verdict for suite in suites for verdict in asyncio.run(try_suite(suite))]
    if as_json:
        OUT.write_json(cases_json(verdicts))
    else:
        OUT.show(case_lines(verdicts, quiet))
    if junit:
        write_junit(junit, cases_junit(verdicts))
    if any(verdict.findings for verdict in verdicts):
        raise typer.Exit(ExitCode.NEEDS_PERSON)
