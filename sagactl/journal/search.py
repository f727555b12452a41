"""Finds runs by what a person knows of them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.errors import UsageError, did_you_mean
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, storable


class Filters(NamedTuple):
    statuses: frozenset[str] = frozenset()
    saga: str | None = None
    batch: int | None = None

    @classmethod
    def parse(cls, statuses: list[str] | None, saga: str | None) -> "Filters":
        names = {name.strip().lower() for text in statuses or () for name in text.split(",")}
        for name in names - set(RunStatus):
            known = did_you_mean(name, RunStatus) or f"; known: {', '.join(RunStatus)}"
            raise UsageError(f"--status: '{name}' is not a state{known}")
        return cls(frozenset(names), saga)


def search(reader: Reader, filters: Filters, limit: int) -> Iterator[tuple[RunRecord, RunStatus]]:
    """Newest first. A limit of zero is none."""
    clauses: list[str] = ["1 = 1"]
    parameters: list[Any] = []
    if wanted := filters.statuses:
        stored = wanted | ACTIVE if RunStatus.INTERRUPTED in wanted else wanted
        clauses.append(f"status IN ({', '.join('?' * len(stored))})")
        parameters += map(str, stored)
    if filters.saga is not None:
        clauses.append("saga = ?")
        parameters.append(storable(filters.saga))
    if filters.batch is not None:
        clauses.append("batch = ?")
        parameters.append(filters.batch)
    runs = reader.newest_first(" AND ".join(clauses), parameters)
    found = ((run, reader.status(run)) for run in runs)
    return islice((pair for pair in found if not wanted or pair[1] in wanted), limit or None)
