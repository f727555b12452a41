"""What the home page shows. It replays no run, so its cost does not grow with theirs."""

from itertools import islice

from sagactl.core.transitions import RunStatus
from sagactl.errors import UsageError
from sagactl.journal.indexes import DAY_S
from sagactl.journal.reader import Reader
from sagactl.journal.search import Filters, parse_statuses, search
from sagactl.reports import stats
from sagactl.reports.cascade import cascade_of
from sagactl.web.chart import STACKING, chart_of
from sagactl.web.query import Query

_RANGE_DAYS = {"24h": 1, "7d": 7, "14d": 14, "90d": 90, "all": None}
_DEFAULT_RANGE = "14d"
_MOST_URGENT = 4
# Counting them all would take longer the more there are.
_MOST_COUNTED = 99
_FEWEST_RUNS, _MOST_RUNS = 12, 500
_STEPS_PER_PAGE = 12


def home_page(reader: Reader, query: Query, now: float) -> dict[str, object]:
    return _urgent(reader) | _figures(reader, query, now) | _runs(reader, query)


def _urgent(reader: Reader) -> dict[str, object]:
    """Whatever the filters say, so that none of them can hide trouble."""
    found = (
        (record, status)
        for wanted in stats.NEEDS_PERSON
        for record, status in search(reader, Filters(frozenset({wanted})), 0)
        if not record.is_drill
    )
    urgent = list(islice(found, _MOST_COUNTED + 1))
    return {
        "urgent": urgent[:_MOST_URGENT],
        "has_more_urgent": len(urgent) > _MOST_URGENT,
        "urgent_total": f"{_MOST_COUNTED}+" if len(urgent) > _MOST_COUNTED else len(urgent),
        "needs_person": ",".join(stats.NEEDS_PERSON),
    }


def _figures(reader: Reader, query: Query, now: float) -> dict[str, object]:
    chosen, saga = query.text("range") or _DEFAULT_RANGE, query.text("saga") or None
    if chosen not in _RANGE_DAYS:
        raise UsageError(f"the range must be one of {', '.join(_RANGE_DAYS)}")
    since = now - days * DAY_S if (days := _RANGE_DAYS[chosen]) else None
    period = stats.period_s(since, now)
    of_all_sagas = stats.run_counts(reader, since, period)
    counts = [count for count in of_all_sagas if saga in (None, count.saga)]
    totals = stats.by_status(counts)
    steps = sorted(stats.step_stats(reader, since, saga), key=lambda s: -(s.rate("failed") or 0))
    return {
        "ranges": list(_RANGE_DAYS),
        "chosen_range": chosen,
        "sagas": sorted({count.saga for count in of_all_sagas} | ({saga} if saga else set())),
        "chart": chart_of(stats.by_period(counts), since, now, period),
        "totals": {status: totals[status] for status in STACKING if totals[status]},
        "steps": query.page("steps", steps, _STEPS_PER_PAGE),
    }


def _runs(reader: Reader, query: Query) -> dict[str, object]:
    filters = Filters(
        parse_statuses(filter(None, [query.text("status")])),
        query.text("saga") or None,
        text=query.text("find") or None,
    )
    limit = query.number("limit", _FEWEST_RUNS, _MOST_RUNS)
    found = list(search(reader, filters, limit + 1))
    return {
        "runs": found[:limit],
        "cascade": cascade_of(reader, filters.text) if filters.text else [],
        "is_filtered": filters != Filters(),
        "has_more": len(found) > limit,
        "next_limit": min(limit * 4, _MOST_RUNS),
        "statuses": list(RunStatus),
    }
