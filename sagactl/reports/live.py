"""What a command that is still running has printed so far."""

import os

from sagactl.actions.command.live_file import LiveLine, read_live
from sagactl.core.events import Event
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord
from sagactl.journal.workspace import process_of

# Less than the dashboard shows of any one text, so that it cuts nothing more off.
_MOST_CHARS = 5000


def live_lines(reader: Reader, record: RunRecord, start: Event) -> list[LiveLine]:
    return read_live(reader.workspace.attempts, record.id, start.seq)


def elsewhere(reader: Reader, record: RunRecord) -> str:
    """Where the run's output is, if its runner keeps its files in another place."""
    owner = record.owner or ""
    is_here = "@" not in owner or os.path.exists(reader.workspace.own_files(owner)[0])
    if is_here or not reader.is_driven(record):
        return ""
    return (
        f"Until a command ends, its output is only with its runner, process {process_of(owner)}. "
        f"`sagactl logs {record.id} --follow` shows it there."
    )


def live_output(reader: Reader, record: RunRecord, start: Event) -> str:
    """The latest lines of the attempt that began with this event, or where they are."""
    if not (lines := live_lines(reader, record, start)):
        return elsewhere(reader, record) if "site" in start.data else ""
    text = "\n".join(line.text for line in lines)
    if len(text) <= _MOST_CHARS:
        return text
    return "…\n" + text[-_MOST_CHARS:].split("\n", 1)[-1]
