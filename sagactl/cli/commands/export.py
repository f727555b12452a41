"""`sagactl export`."""

import os
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated

import typer
from msgspec.structs import replace

from sagactl.cli import options
from sagactl.cli.ci import is_in_ci
from sagactl.cli.export_file import has_content, write_export
from sagactl.cli.options import Location
from sagactl.cli.reading import engine_to_read, read
from sagactl.cli.terminal import ERR
from sagactl.engine.protocol import Feature, RunSource
from sagactl.engine.transfer import export_run
from sagactl.errors import ExitCode, SagactlError, UsageError
from sagactl.journal.records import RunRecord
from sagactl.journal.search.filters import Filters

# Well over what a runner takes to stop a command that ignores SIGTERM.
_PATIENCE_IN_CI_S = 15.0


def export(
    run_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all that match.")
    ] = None,
    status: options.Status = None,
    saga: options.Saga = None,
    since: options.Since = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write here, not to stdout. Only its owner can read a new file.",
        ),
    ] = None,
    include_sensitive: Annotated[
        bool,
        typer.Option(
            "--include-sensitive", help="Put sensitive results and snapshots in, in clear."
        ),
    ] = False,
    journal: options.Journal = None,
    temporal: options.Temporal = None,
    step_functions: options.StepFunctions = False,
) -> None:
    """It takes the runs or batches named, or else all that pass the filters. A run that cannot be
    exported is named, and the exit code is not 0.

    \b
    Examples:
      sagactl export last -o run.jsonl
      sagactl export --status stuck,paused,interrupted,waiting > unfinished.jsonl
    """
    if run_ids and (status or saga or since):
        raise UsageError("give either ids or filters, not both")
    code: int = ExitCode.OK
    engine = engine_to_read(Location(journal, temporal, step_functions))
    filters = options.filters_from(status, saga, since)
    if include_sensitive:
        engine.require(Feature.SENSITIVE_EXPORT)
    with read(engine, run_ids or (), filters) as source:
        if output and os.path.realpath(output) == source.place:
            raise UsageError("--output names the journal itself")
        ids = _oldest_first(source, run_ids, filters)
        # A CI job whose import failed would otherwise overwrite the export that it was given.
        if not (ids or run_ids or status or saga or since) and output and has_content(output):
            raise UsageError(f"the journal has no runs, so {output} is left as it was")
        if is_in_ci():
            _wait_for_runners(source, ids)

        where = os.path.abspath(output) if output else "standard output"
        notes: set[str] = set()

        def line_of(run_id: str) -> Iterator[str] | None:
            nonlocal code
            try:
                record = source.find(run_id)
                line = export_run(source.to_export(record), include_sensitive)
                if (note := source.hand_over(record, where, bool(run_ids))) and note not in notes:
                    notes.add(note)
                    ERR.say((f"note: {note}", "yellow"))
                return line
            except SagactlError as error:
                ERR.say(("error: ", "bold red"), str(error))
                code = code or error.exit_code
                return None

        write_export(output, map(line_of, ids))
    raise typer.Exit(code)


def _oldest_first(source: RunSource, references: list[str] | None, filters: Filters) -> list[str]:
    """The ids of the runs and batches referred to, or else of all runs that pass the filters."""

    def search(batch: int | None) -> Iterator[RunRecord]:
        return (record for record, _ in source.search(replace(filters, batch=batch), 0))

    def named(reference: str) -> Iterable[RunRecord]:
        batch = source.find_batch(reference)
        return search(batch.number) if batch else [source.find(reference)]

    records = chain.from_iterable(map(named, references)) if references else search(None)
    places = {record.id: (record.number, record.created_at) for record in records}
    return sorted(places, key=places.__getitem__)


def _wait_for_runners(source: RunSource, ids: list[str]) -> None:
    """After a CI job is cancelled, its next step begins while `sagactl run` is still stopping."""
    give_up_at = time.monotonic() + _PATIENCE_IN_CI_S
    for run_id in ids:
        if time.monotonic() < give_up_at and source.may_be_stopping(source.find(run_id)):
            ERR.say(f"waiting for the process that holds run {run_id} to stop")
            while time.monotonic() < give_up_at and source.may_be_stopping(source.find(run_id)):
                time.sleep(0.05)
