"""The runs that need a person. No filter applies to them, so that none can hide trouble."""

from itertools import islice

from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.journal.batches import queued_in_paused_batch
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord
from sagactl.journal.search.counts import needing_a_person
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import ASKING, OVERDUE, OVERDUE_AFTER_S, Span, search
from sagactl.journal.search.questions import soonest_asking
from sagactl.reports.stats import NEEDS_PERSON
from sagactl.web.paging import rows_of

# Questions come first, since only they can expire.
_STATES = (ASKING, *NEEDS_PERSON, OVERDUE)
_MOST_SHOWN, _MOST_COUNTED = 4, 99
# Questions take at most this many places while there is other trouble to show.
_MOST_ASKING = 2


def urgent_count(reader: Reader, now: float) -> dict[str, object]:
    total = needing_a_person(reader, now, _MOST_COUNTED + 1)
    return {
        "urgent_total": f"{_MOST_COUNTED}+" if total > _MOST_COUNTED else total,
        "needs_person": ",".join(_STATES),
    }


def urgent_runs(reader: Reader, now: float) -> dict[str, object]:
    asking = [(run, reader.status(run)) for run in soonest_asking(reader, now, _MOST_SHOWN)]
    others = (run for state in _STATES[1:] for run in _in_state(reader, state, _MOST_SHOWN))
    trouble = islice((run for run in others if run not in asking), _MOST_SHOWN)
    chosen = [*asking[:_MOST_ASKING], *trouble, *asking[_MOST_ASKING:]][:_MOST_SHOWN]
    unattended = _unattended(reader, now)
    return {
        "urgent": sorted(rows_of(reader, chosen, now), key=lambda row: not row.questions),
        "unattended": unattended,
        "unattended_batch": unattended and unattended.batch and reader.batch(unattended.batch),
        "has_journal": bool(reader.store.version),
    }


def _in_state(
    reader: Reader, state: str, most: int, is_oldest_first: bool = False
) -> list[tuple[RunRecord, RunStatus]]:
    filters = Filters(frozenset({state}), has_drills=False)
    return list(search(reader, filters, most, Span(is_oldest_first=is_oldest_first)))


def _unattended(reader: Reader, now: float) -> RunRecord | None:
    """A queued run that no worker, sweep or batch seems about to start."""
    if run := queued_in_paused_batch(reader):
        return run
    is_all_idle = not any(search(reader, Filters(ACTIVE), 1))
    for run, _ in _in_state(reader, RunStatus.QUEUED, 1, is_oldest_first=True):
        is_left = run.owner is not None or run.created_at < now - OVERDUE_AFTER_S
        if is_left and is_all_idle and not reader.is_driven(run):
            return run
    return None
