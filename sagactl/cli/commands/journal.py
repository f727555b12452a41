"""The commands that add runs to a journal, and remove them."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Annotated

import typer

from sagactl.cli.options import Journal, Location, seconds
from sagactl.cli.terminal import OUT
from sagactl.engine.export_lines import Line, copy_export, lines_in
from sagactl.engine.transfer import import_runs
from sagactl.errors import UsageError
from sagactl.journal import environments, pruning
from sagactl.reports.words import counted


class _Lines:
    """The lines of some exports. An import reads them again if it loses its connection."""

    def __init__(self) -> None:
        self.files: list[tuple[str, IO[bytes]]] = []

    def __iter__(self) -> Iterator[Line]:
        for name, stream in self.files:
            yield from lines_in(name, stream)


def import_(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Exports; - for stdin.")],
    folder: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where the saga's folder is on this machine.")
    ] = None,
    journal: Journal = None,
) -> None:
    """
    \b
    Example:
      sagactl import run.jsonl && sagactl resume last
    """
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
    """Their keys stay used, and `stats` keeps counting them.

    \b
    Example:
      sagactl prune --older-than 90d
    """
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
