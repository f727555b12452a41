"""Splits a list of runs into pages.

A page starts from a run's number, so new runs do not shift it and a late page is no slower.
"""

from typing import NamedTuple

from sagactl.core.transitions import RunStatus
from sagactl.journal.reader import Reader
from sagactl.journal.records import LAST, RunRecord
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import Span, is_overdue, search
from sagactl.journal.search.questions import Question, questions_of
from sagactl.web.query import Query


class Row(NamedTuple):
    record: RunRecord
    status: RunStatus
    questions: list[Question]
    is_overdue: bool


class RunPage(NamedTuple):
    rows: list[Row]
    # For First, Previous, Next and Last: the parameters of that page, or None if there is none.
    links: dict[str, dict[str, str] | None]


def rows_of(reader: Reader, found: list[tuple[RunRecord, RunStatus]], now: float) -> list[Row]:
    questions = questions_of(reader, [record for record, _ in found], now)
    return [
        Row(record, status, questions.get(record.number, []), is_overdue(record, now))
        for record, status in found
    ]


def page_of(
    reader: Reader,
    filters: Filters,
    query: Query,
    now: float,
    size: int,
    is_oldest_first: bool = False,
) -> RunPage:
    if query.text("after"):
        span = Span(first=query.number("after", 0, LAST) + 1, is_oldest_first=True)
    elif query.text("before"):
        span = Span(last=query.number("before", 0, LAST) - 1)
    else:
        span = Span(is_oldest_first=is_oldest_first)
    found = list(search(reader, filters, size + 1, span))
    numbers = sorted(record.number for record, _ in found[:size]) or [0]
    has_more, has_skipped = len(found) > size, span.first > 1 or span.last < LAST - 1
    has_newer, has_older = (has_more, has_skipped)[:: 1 if span.is_oldest_first else -1]
    # The newest page, the next newer, the next older and the oldest.
    links = [
        {"before": str(LAST), "after": ""} if has_newer else None,
        {"before": "", "after": str(numbers[-1])} if has_newer and found else None,
        {"before": str(numbers[0]), "after": ""} if has_older and found else None,
        {"before": "", "after": "0"} if has_older else None,
    ][:: -1 if is_oldest_first else 1]
    # The first page needs no parameters.
    links[0] = links[0] and {"before": "", "after": ""}
    rows = rows_of(reader, sorted(found[:size], reverse=not is_oldest_first), now)
    return RunPage(rows, dict(zip(("First", "Previous", "Next", "Last"), links, strict=True)))
