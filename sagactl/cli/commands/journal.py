"""The commands that move runs between journals, and expire them."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Annotated

import typer

from sagactl.cli.ci import is_in_ci
from sagactl.cli.options import (
    Journal,
    Location,
    Saga,
    Since,
    Status,
    Temporal,
    filters_from,
    seconds,
)
from sagactl.cli.terminal import ERR, OUT
from sagactl.errors import ExitCode, SagactlError, UsageError

if TYPE_CHECKING:
    from sagactl.engine.protocol import RunSource
    from sagactl.journal.search import Filters

# Well over what a runner takes to stop a command that ignores SIGTERM.
_PATIENCE_IN_CI_S = 15.0


def export(
    run_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all that match.")
    ] = None,
    status: Status = None,
    saga: Saga = None,
    since: Since = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: stdout.")
    ] = None,
    include_sensitive: Annotated[
        bool, typer.Option("--include-sensitive", help="Put sensitive results in, in clear.")
    ] = False,
    journal: Journal = None,
    temporal: Temporal = None,
) -> None:
    """Write whole runs as JSON Lines, for `import`.

    \b
    Examples:
      sagactl export last -o run.jsonl
      sagactl export --status stuck,paused,interrupted,waiting > unfinished.jsonl
    """
    from sagactl.cli.export_file import has_content, write_export
    from sagactl.cli.reading import engine_to_read, read
    from sagactl.engine.protocol import Feature
    from sagactl.engine.transfer import export_run

    if run_ids and (status or saga or since):
        raise UsageError("give either ids or filters, not both")
    code: int = ExitCode.OK
    engine, filters = engine_to_read(Location(journal, temporal)), filters_from(status, saga, since)
    if include_sensitive:
        engine.require(Feature.SENSITIVE_EXPORT)
    with read(engine, run_ids or (), filters) as source:
        if output and os.path.realpath(output) == source.place:
            raise UsageError("--output names the journal itself")
        ids = _oldest_first(source, run_ids, filters)
        # As when a job's import has failed, and it exports over the artifact that it was given.
        if not (ids or run_ids or status or saga or since) and output and has_content(output):
            raise UsageError(f"the journal has no runs, so {output} is left as it was")
        if is_in_ci():
            _wait_for_runners(source, ids)

        def line_of(run_id: str) -> str | None:
            nonlocal code
            try:
                return export_run(source.to_export(source.find(run_id)), include_sensitive)
            except SagactlError as error:
                ERR.say(("error: ", "bold red"), str(error))
                code = code or error.exit_code
                return None

        write_export(output, map(line_of, ids))
    raise typer.Exit(code)


def _oldest_first(
    source: "RunSource", references: list[str] | None, filters: "Filters"
) -> list[str]:
    """The ids of the runs and batches referred to, or else of all runs that pass the filters."""
    places: dict[str, tuple[int, float]] = {}
    wanted: list[str | None] = [*references] if references else [None]
    for reference in wanted:
        batch = None if reference is None else source.find_batch(reference)
        if reference is None or batch is not None:
            found = source.search(filters._replace(batch=batch.number if batch else None), 0)
            places |= {record.id: (record.number, record.created_at) for record, _ in found}
        else:
            record = source.find(reference)
            places[record.id] = record.number, record.created_at
    return sorted(places, key=places.__getitem__)


def _wait_for_runners(source: "RunSource", ids: list[str]) -> None:
    """The step after a cancelled one begins while that one's runner is still stopping."""
    give_up_at = time.monotonic() + _PATIENCE_IN_CI_S
    for run_id in ids:
        if time.monotonic() < give_up_at and source.may_be_stopping(source.find(run_id)):
            ERR.say(f"waiting for the process that holds run {run_id} to stop")
            while time.monotonic() < give_up_at and source.may_be_stopping(source.find(run_id)):
                time.sleep(0.05)


class _Lines:
    """The lines of some files, each with its place, as often as they are asked for."""

    def __init__(self) -> None:
        self.files: list[tuple[str, IO[bytes]]] = []

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        for name, stream in self.files:
            stream.seek(0)
            yield from ((f"{name}:{n}", line) for n, line in enumerate(stream, 1) if line.strip())


def import_(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Exports; - for stdin.")],
    folder: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where the saga's folder is on this machine.")
    ] = None,
    journal: Journal = None,
) -> None:
    """Add exported runs to the journal, or bring them up to date.

    \b
    Example:
      sagactl import run.jsonl && sagactl resume last
    """
    import tempfile

    from sagactl.engine.transfer import copy_export, import_runs

    lines = _Lines()
    if folder is not None and not os.path.isdir(folder):
        raise UsageError(f"--folder: {folder} is not a folder")
    with ExitStack() as stack:
        for file in files:
            # Copied first, so that a slow pipe cannot keep the journal locked.
            copy = stack.enter_context(tempfile.TemporaryFile())
            try:
                with open(0 if file == "-" else file, "rb", closefd=file != "-") as stream:
                    copy_export(file, stream, copy)
            except OSError as error:
                raise UsageError(f"cannot read {file}: {error.strerror}") from None
            lines.files.append((file, copy))
        writer = stack.enter_context(Location(journal).writer())
        outcomes = import_runs(writer, lines, folder and os.path.realpath(folder))
    OUT.say(", ".join(f"{outcomes[name]:,} {name}" for name in ("added", "updated", "unchanged")))


def prune(
    older_than: Annotated[
        str, typer.Option(metavar="DURATION", help="How long ago a run must have finished.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    journal: Journal = None,
) -> None:
    """Remove finished runs. Their keys stay used, and `stats` keeps counting them.

    \b
    Example:
      sagactl prune --older-than 90d
    """
    from sagactl.journal import environments, pruning
    from sagactl.reports.words import counted

    age_s = seconds("--older-than", older_than)
    if age_s and older_than[-1].isdigit():
        raise UsageError(f"--older-than needs a unit, as in {older_than}d")
    before, location = time.time() - age_s, Location(journal)
    with location.reader() as reader:
        found = pruning.prunable(reader, before)
        count = sum(1 for _ in found) if dry_run else int(any(found))
    if count and not dry_run:
        count = 0
        with location.writer() as writer:
            for runs in pruning.prune(writer, before):
                writer.workspace.forget([run.id for run in runs])
                count += len(runs)
    if not dry_run:
        # Even if nothing was removed here: another machine may have pruned a shared journal.
        with location.reader() as reader:
            environments.remove_unused(reader, before)
    OUT.say(f"{'Would remove' if dry_run else 'Removed'} {counted(count, 'finished run')}")
