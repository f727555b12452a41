"""All the runs in a journal that share a correlation id, as one tree."""

from typing import NamedTuple

from sagactl.core.events import EventType
from sagactl.core.identity import CORRELATION_KEY
from sagactl.core.transitions import RunStatus
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, storable
from sagactl.runtime.run import Runs


class Link(NamedTuple):
    record: RunRecord
    status: RunStatus
    # The event that started it, and those that it has published.
    heard: str | None
    published: list[str]
    # How many runs lie between it and the one that began the cascade.
    depth: int = 0


def cascade_of(reader: Reader, correlation: str) -> list[Link]:
    """Each run comes after the one whose event started it. Empty if there was no event."""
    correlation, runs, links = storable(correlation), Runs(reader), []
    records = reader.runs("id = ?", [correlation]) + reader.runs(
        "key = ?", [CORRELATION_KEY + correlation]
    )
    for record in sorted(records):
        results = (
            e.data.get("result", {})
            for e in reader.events(record)
            if e.type is EventType.ATTEMPT_SUCCEEDED
        )
        published = list(dict.fromkeys(result["event"] for result in results if "event" in result))
        heard = None if record.id == correlation else runs.definition(record).trigger.get("start")
        links.append(Link(record, reader.status(record), heard, published))
    if not any(link.heard or link.published for link in links):
        return []

    ordered: list[Link] = []
    for link in links:
        causes = (place for place, earlier in enumerate(ordered) if link.heard in earlier.published)
        cause = next(causes, None)
        if cause is None:
            ordered.append(link)
            continue
        depth = ordered[cause].depth + 1
        later = (place for place in range(cause + 1, len(ordered)) if ordered[place].depth < depth)
        ordered.insert(next(later, len(ordered)), link._replace(depth=depth))
    return ordered
