"""A search's filters in words, since a forgotten filter makes a run seem lost."""

from sagactl.journal.search.filters import Filters
from sagactl.reports.words import clipped, timestamp

_LONGEST_TEXT_CHARS = 80


def filters_in_words(filters: Filters) -> str:
    since, until, step = filters.since, filters.until, filters.step
    words = [
        filters.text is not None and f"text '{clipped(filters.text, _LONGEST_TEXT_CHARS)}'",
        filters.statuses and f"state {' or '.join(sorted(filters.statuses))}",
        filters.saga is not None and f"saga {filters.saga}",
        *(f"input {name}={clipped(text, _LONGEST_TEXT_CHARS)}" for name, text in filters.inputs),
        step and f"step {' '.join(step)}",
        since is not None and f"since {timestamp(since)}",
        until is not None and f"before {timestamp(until)}",
        not filters.has_drills and "no drills",
    ]
    return ", ".join(word for word in words if isinstance(word, str))
