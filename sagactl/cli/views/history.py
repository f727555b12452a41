"""Lists runs, as a table, JSON or CSV."""

import csv
import re
import shutil
import time
from collections.abc import Iterable

from msgspec.structs import asdict

from sagactl.cli.options import Location
from sagactl.cli.terminal import ERR, OUT
from sagactl.core.values.model import from_stored_json, to_printed_json, to_readable_json
from sagactl.engine.protocol import Found, RunSource
from sagactl.journal.reader import Reader
from sagactl.journal.records import BatchRecord, RunRecord
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import pruned_named
from sagactl.reports.cascade import cascade_of
from sagactl.reports.filter_words import filters_in_words
from sagactl.reports.lines import Row, Span, columns, safe
from sagactl.reports.report import stored_json
from sagactl.reports.words import clipped, duration, status_span, tally, timestamp
from sagactl.secrets.masking.screen import as_seen
from sagactl.secrets.masking.tokens import shown

_CSV_COLUMNS = (
    "id saga status created_at updated_at key trace_id line inputs error started_by".split()
)
# The least width of a terminal whose list says who started each run.
_WIDTH_FOR_STARTED_BY = 110


def write_json(source: RunSource, found: Iterable[Found], location: Location) -> None:
    OUT.write("[")
    for number, (record, status) in enumerate(found):
        run = stored_json(source, record, location.option, status, trace_id=record.trace_id)
        OUT.write((",\n" if number else "") + to_printed_json(run))
    OUT.write("]\n")


def write_csv(found: Iterable[Found]) -> None:
    writer = csv.writer(OUT)
    writer.writerow(_CSV_COLUMNS)
    for record, status in found:
        cells = asdict(record) | {
            "status": status,
            "created_at": timestamp(record.created_at),
            "updated_at": timestamp(record.updated_at),
            "inputs": to_readable_json(shown(from_stored_json(record.inputs))),
        }
        writer.writerow(_as_text(shown(str(cells[name] or ""))) for name in _CSV_COLUMNS)


def _as_text(cell: str) -> str:
    """Nothing that a spreadsheet would run, even one that splits cells at `;` and not at `,`."""
    return re.sub(r"(^|[;\t])(?=[\s\"]*[-=+@])", r"\1'", safe(cell))


def _saga_of(record: RunRecord) -> str:
    return f"{record.saga} (drill)" if record.is_drill else record.saga


def show_table(
    source: RunSource,
    found: list[Found],
    location: Location,
    filters: Filters,
    limit: int,
    batch: BatchRecord | None,
) -> None:
    if batch is not None:
        counts = tally(source.count_by_status(batch))
        ERR.say(f"{batch.saga} batch ", (batch.id, "bold"), ": ", *counts)
    rows: list[Row] = [
        [
            (record.id, "bold"),
            _saga_of(record) if batch is None else str(record.line),
            status_span(status),
            timestamp(record.started_at or record.created_at),
            "-" if (took_s := record.took_s(status, time.time())) is None else duration(took_s),
            clipped(as_seen(shown(record.error or "")), 100),
        ]
        for record, status in found
    ]
    titles = f"ID {'SAGA' if batch is None else 'LINE'} STATUS STARTED TOOK ERROR"
    heading: list[Span] = [(word, "dim") for word in titles.split()]
    # Never in a pipe, where a script may count the columns.
    has_room = OUT.isatty() and shutil.get_terminal_size().columns >= _WIDTH_FOR_STARTED_BY
    if has_room and any(record.started_by for record, _ in found):
        heading.insert(-1, ("BY", "dim"))
        for row, (record, _) in zip(rows, found, strict=True):
            row.insert(-1, clipped((record.started_by or "").partition(" in ")[0], 24))
    if rows:
        OUT.show(columns([heading, *rows]), fit=True)
    else:
        words = filters_in_words(filters)
        ERR.say(f"No runs found in {source.place}{words and ' with '}{words}")
    if OUT.isatty() and len(found) == 1:
        ERR.say((f"next: sagactl history {found[0][0].id}{location.option}", "dim"))
    elif OUT.isatty() and limit and len(found) == limit:
        ERR.say((f"These are the newest {limit}; --limit 0 lists all.", "dim"))


def show_pruned(reader: Reader, text: str) -> None:
    for run in pruned_named(reader, text):
        ERR.say(run.story)


def show_cascade(reader: Reader, correlation: str) -> None:
    rows: list[Row] = [
        [
            "  " * link.depth + (f"{link.heard} -> " if link.heard else "") + link.record.saga,
            (link.record.id, "bold"),
            status_span(link.status),
            link.story,
        ]
        for link in cascade_of(reader, correlation)
    ]
    if rows:
        OUT.show([[], [("cascade", "dim")], *columns(rows, "  ")])
