"""What the home page shows: an overview, or the runs that were asked for.

It replays no run, so its cost does not grow with theirs.
"""

from urllib.parse import urlencode

from sagactl.errors import UsageError
from sagactl.journal.batches import newest_batches
from sagactl.journal.reader import Reader
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import (
    STATES,
    batches_named,
    parse_statuses,
    parse_step,
    pruned_named,
    saga_names,
)
from sagactl.journal.search.indexes import DAY_S
from sagactl.reports import stats
from sagactl.reports.cascade import cascade_of
from sagactl.reports.filter_words import filters_in_words
from sagactl.reports.words import timestamp
from sagactl.web.batch_page import progress_of
from sagactl.web.chart import STACKING, chart_of, trend_of
from sagactl.web.paging import page_of
from sagactl.web.query import Query
from sagactl.web.urgent import urgent_count, urgent_runs

_RANGE_DAYS = {"24h": 1, "7d": 7, "14d": 14, "90d": 90, "all": None}
_DEFAULT_RANGE = "14d"
# Any of these asks for a list of runs in place of the overview.
_LIST_PARAMETERS = "find status from to since until step drills before after list".split()
_RECENT_RUNS, _RUNS_PER_PAGE = 10, 25
_RECENT_BATCHES, _BATCHES_PER_PAGE = 3, 15
_STEPS_PER_PAGE = 12


def home_page(reader: Reader, query: Query, now: float) -> dict[str, object]:
    values = urgent_count(reader, now) | {"states": STATES, "sagas": saga_names(reader)}
    if query.text("list") == "batches":
        return values | {"view": "batches"} | _batches(reader, query, _BATCHES_PER_PAGE)
    if any(map(query.text, _LIST_PARAMETERS)):
        return values | {"view": "runs"} | _runs(reader, query, now, _RUNS_PER_PAGE)
    values |= {"view": "overview"} | urgent_runs(reader, now) | _figures(reader, query, now)
    values |= _runs(reader, query, now, _RECENT_RUNS)
    return values | _batches(reader, query, _RECENT_BATCHES)


def _figures(reader: Reader, query: Query, now: float) -> dict[str, object]:
    chosen, saga = query.text("range") or _DEFAULT_RANGE, query.text("saga") or None
    if chosen not in _RANGE_DAYS:
        raise UsageError(f"the range must be one of {', '.join(_RANGE_DAYS)}")
    since = now - days * DAY_S if (days := _RANGE_DAYS[chosen]) else None
    period = stats.period_s(since, now)
    counts = stats.run_counts(reader, since, period, saga)
    totals = stats.by_status(counts)
    steps = stats.step_stats(reader, since, saga)
    steps.sort(key=lambda step: (-step.counts["failed"], -step.counts["stuck"]))
    page, today = query.page("steps", steps, _STEPS_PER_PAGE), int(now // DAY_S)
    days_with_steps = (step.days[0].day for step in steps if step.days)
    first = int(since // DAY_S) if since else min(days_with_steps, default=today)
    return {
        "ranges": list(_RANGE_DAYS),
        "chosen_range": chosen,
        "runs_since": since and since // period * period,
        "steps_since": since and first * DAY_S,
        "link_to_runs": _link_to_runs,
        "chart": chart_of(stats.by_period(counts), since, now, period),
        "totals": {status: totals[status] for status in STACKING if totals[status]},
        "steps": page,
        "trends": [trend_of(step.days, first, today) for step in page.rows],
    }


def _link_to_runs(since: float | None, until: float | None = None, **others: str) -> str:
    """A link to the runs behind a count. Whole days go in the search form's date fields."""
    if since is not None:
        others |= {"since": timestamp(since)} if since % DAY_S else {"from": timestamp(since)[:10]}
    if until is not None:
        others |= (
            {"until": timestamp(until)} if until % DAY_S else {"to": timestamp(until - 1)[:10]}
        )
    return "/?" + urlencode(
        {name: text for name, text in others.items() if text} | {"drills": "no"}
    )


def _runs(reader: Reader, query: Query, now: float, size: int) -> dict[str, object]:
    last_day = query.moment("to")
    starts = query.moment("from"), query.moment("since")
    ends = None if last_day is None else last_day + DAY_S, query.moment("until")
    filters = Filters(
        parse_statuses(filter(None, [query.text("status")])),
        query.text("saga") or None,
        since=max((at for at in starts if at is not None), default=None),
        until=min((at for at in ends if at is not None), default=None),
        text=query.text("find") or None,
        step=parse_step(query.text("step")) if query.text("step") else None,
        has_drills=query.text("drills") != "no",
    )
    page = page_of(reader, filters, query, now, size)
    named = batches_named(reader, filters.text)[:_RECENT_BATCHES] if filters.text else []
    numbers = {row.record.batch for row in page.rows if row.record.batch}
    batches = {number: reader.batch(number) for number in {*numbers, *named}}
    return {
        "runs": page,
        "is_filtered": filters != Filters(),
        "filters_in_words": filters_in_words(filters),
        "is_text_narrowed": filters.text and filters != Filters(text=filters.text),
        "pruned": pruned_named(reader, filters.text) if filters.text else [],
        "batch_ids": {number: batch.id for number, batch in batches.items()},
        "batches": [progress_of(reader, batches[number]) for number in named],
        "has_older_batches": False,
        "cascade": cascade_of(reader, filters.text) if filters.text else [],
    }


def _batches(reader: Reader, query: Query, size: int) -> dict[str, object]:
    before = query.number("before", 0, 2**62) or None
    found = newest_batches(reader, query.text("saga") or None, before, size + 1)
    return {
        "batches": [progress_of(reader, batch) for batch in found[:size]],
        "has_older_batches": len(found) > size,
    }
