"""All the runs in a journal that share a correlation id, as one tree."""

from contextlib import suppress
from typing import NamedTuple

from sagactl.core.events import EventType
from sagactl.core.identity import CORRELATION_KEY, correlation_of
from sagactl.core.notices import BY_EVENT
from sagactl.core.transitions import RunStatus
from sagactl.engine.run import Replayer, Run
from sagactl.errors import JournalError
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, storable
from sagactl.secrets.masking.tokens import shown
from sagactl.spec.definition import Definition


class Link(NamedTuple):
    """One run of a cascade."""

    record: RunRecord
    status: RunStatus
    # The event that started it, those that it has published, and the one that had it undone.
    heard: str | None = None
    published: tuple[str, ...] = ()
    cancelled_by: str | None = None
    # How many runs lie between it and the one that began the cascade.
    depth: int = 0

    @property
    def story(self) -> str:
        parts = {"published": ", ".join(self.published), "heard": self.cancelled_by}
        return "; ".join(f"{verb} {events}" for verb, events in parts.items() if events)


def correlation_in(run: Run) -> str | None:
    """None for a run that has nothing to do with events."""
    return correlation_of(run.record.id, run.record.key) if _uses_events(run.definition) else None


def cascade_of(reader: Reader, correlation: str) -> list[Link]:
    """Each run comes after the one whose event started it. Empty if no run uses events."""
    correlation, runs, links = storable(correlation), Replayer(reader), []
    records = reader.all_with_key(CORRELATION_KEY + correlation)
    if (first := reader.with_id(correlation)) and not _was_triggered(first):
        records.append(first)
    for record in sorted(records):
        link = Link(record, reader.status(record))
        # A damaged run is still a member, and its own page says what is wrong.
        with suppress(JournalError):
            if not _uses_events(definition := runs.definition(record)):
                continue
            heard = definition.trigger.get("start") if _was_triggered(record) else None
            link = _with_events(reader, link._replace(heard=heard))
        links.append(link)
    return _as_tree(links)


def _uses_events(definition: Definition) -> bool:
    return bool(definition.trigger) or definition.publishes


def _was_triggered(record: RunRecord) -> bool:
    return correlation_of(record.id, record.key) != record.id


def _with_events(reader: Reader, link: Link) -> Link:
    published, cancelled_by = [], None
    for event in reader.events(link.record):
        if event.type is EventType.ATTEMPT_SUCCEEDED and "event" in event.data.get("result", {}):
            published.append(shown(event.data["result"]["event"]))
        elif event.type is EventType.COMPENSATION_REQUESTED:
            by = event.data["by"]
            cancelled_by = by.removeprefix(BY_EVENT) if by.startswith(BY_EVENT) else None
    return link._replace(published=tuple(dict.fromkeys(published)), cancelled_by=cancelled_by)


def _as_tree(links: list[Link]) -> list[Link]:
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
