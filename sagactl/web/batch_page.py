"""What a batch's page shows: how far it is, how it came out, and its rows by line."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from sagactl.core.transitions import ACTIVE, FINISHED, RunStatus
from sagactl.core.values.model import from_stored_json, to_readable_json
from sagactl.engine.run import Replayer
from sagactl.errors import JournalError
from sagactl.journal.reader import Reader
from sagactl.journal.records import BatchRecord, RunRecord
from sagactl.journal.search.counts import rows_by_status
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import parse_statuses, search
from sagactl.reports.needed import Needed, needed_by
from sagactl.reports.stats import NEEDS_PERSON
from sagactl.secrets.masking.tokens import shown
from sagactl.web.chart import STACKING
from sagactl.web.paging import page_of
from sagactl.web.query import Query

_FAILED = (RunStatus.COMPENSATED, RunStatus.ABANDONED, *NEEDS_PERSON)
_ROWS_PER_PAGE = 25


class Progress(NamedTuple):
    batch: BatchRecord
    counts: Counter[str]
    is_driven: bool

    @property
    def parts(self) -> dict[str, int]:
        order = sorted(STACKING, key=lambda status: status is RunStatus.QUEUED)
        return {status: self.counts[status] for status in order if self.counts[status]}

    @property
    def finished(self) -> int:
        return sum(self.counts[status] for status in FINISHED)

    @property
    def failed(self) -> int:
        return sum(self.counts[status] for status in _FAILED)

    @property
    def outcome(self) -> tuple[str, str]:
        """How the batch stands in a word or two, and the state whose colour that takes."""
        counts = self.counts
        if not counts:
            return "nothing new", "queued"
        if self.is_driven:
            return "running", "running"
        if counts[RunStatus.QUEUED] and self.batch.paused:
            return "paused", "paused"
        if any(counts[status] for status in NEEDS_PERSON):
            return "needs a person", "stuck"
        for status in (RunStatus.QUEUED, RunStatus.WAITING):
            if counts[status]:
                return status, status
        if not self.failed:
            return "completed", "completed"
        return "partly failed" if counts[RunStatus.COMPLETED] else "failed", "compensated"


def progress_of(reader: Reader, batch: BatchRecord) -> Progress:
    counts = rows_by_status(reader, batch)
    # Between two rows, or behind an open breaker, the batch's process holds only queued runs.
    queued = Filters(frozenset({RunStatus.QUEUED}), batch=batch.number)
    is_driven = any(counts[status] for status in ACTIVE) or (
        RunStatus.QUEUED in counts
        and any(reader.is_driven(run) for run, _ in search(reader, queued, 1))
    )
    return Progress(batch, counts, is_driven)


def batch_page(
    reader: Reader, batch: BatchRecord, query: Query, journal_option: str, now: float
) -> dict[str, object]:
    progress, failed = progress_of(reader, batch), ",".join(_FAILED)
    chosen = query.text("status") or (failed if progress.failed else "all")
    filters = Filters(parse_statuses([] if chosen == "all" else [chosen]), batch=batch.number)
    page = page_of(reader, filters, query, now, _ROWS_PER_PAGE, is_oldest_first=True)
    commands, needs = {}, None
    if not progress.is_driven and progress.finished < progress.counts.total():
        commands["Carry on with its unfinished rows"] = f"resume {batch.id}"
        needs = _needs_of(reader, batch)
    if progress.failed:
        states = ",".join(status for status in _FAILED if progress.counts[status])
        commands["List the failed rows for a spreadsheet"] = (
            f"history {batch.id} --status {states} --limit 0 --csv"
        )
    return {
        "progress": progress,
        "failed": failed,
        "chosen": chosen,
        "page": page,
        "inputs": {row.record.id: _inputs(row.record) for row in page.rows},
        "commands": [(f"sagactl {words}{journal_option}", why) for why, words in commands.items()],
        "option": journal_option,
        "needs": needs,
    }


def _needs_of(reader: Reader, batch: BatchRecord) -> Needed | None:
    """The variables that a resume needs, which are the same for every unfinished row."""
    unfinished = Filters(frozenset(RunStatus) - FINISHED, batch=batch.number)
    for record, _ in search(reader, unfinished, 1):
        with suppress(JournalError):
            return needed_by(reader, record, Replayer(reader).definition(record))
    return None


def _inputs(record: RunRecord) -> dict[str, str]:
    try:
        inputs = shown(from_stored_json(record.inputs))
    except ValueError:
        return {"inputs": "unreadable"}
    return {name: v if isinstance(v, str) else to_readable_json(v) for name, v in inputs.items()}
