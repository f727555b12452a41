"""Counts of runs and steps. Those of finished runs come from tables that outlast a prune."""

from functools import cache
from typing import NamedTuple

from sagactl.core.transitions import ACTIVE, FINISHED, RunStatus
from sagactl.journal.indexes import DAY_S, HOUR_S
from sagactl.journal.reader import Reader
from sagactl.journal.records import storable
from sagactl.journal.search import first_run_since

# Listed, since `NOT IN` could not use the index.
_UNFINISHED = ", ".join(f"'{status}'" for status in RunStatus if status not in FINISHED)
# A cast drops the fraction in SQLite, and rounds it in PostgreSQL.
_SECOND = "(CAST(created_at AS BIGINT) - CAST(CAST(created_at AS BIGINT) > created_at AS INTEGER))"


class RunCount(NamedTuple):
    # The start of the period in which the runs were created.
    start: int
    saga: str
    status: str
    runs: int


def _of_saga(saga: str | None) -> tuple[str, list[str]]:
    return ("", []) if saga is None else ("AND saga || '' = ?", [storable(saga)])


def unfinished_runs(reader: Reader, period: int, saga: str | None, since: int) -> list[RunCount]:
    """Those created since the start of an hour."""
    clause, parameters = _of_saga(saga)
    rows = reader.rows(
        f"""SELECT {_SECOND} / {period} * {period}, saga, status, owner, count(*)
        FROM runs WHERE status IN ({_UNFINISHED}) AND is_drill = 0 AND created_at >= ?
        AND number >= ? {clause} GROUP BY 1, 2, 3, 4""",
        [since, first_run_since(reader, since) if since else 0, *parameters],
    )
    is_alive = cache(reader.is_alive)
    return [
        RunCount(at, name, "interrupted" if status in ACTIVE and not is_alive(owner) else status, n)
        for at, name, status, owner, n in rows
    ]


def finished_runs(reader: Reader, period: int, saga: str | None, since: int) -> list[RunCount]:
    """Those created since the start of an hour."""
    clause, parameters = _of_saga(saga)
    rows = reader.rows(
        f"""SELECT hour * {HOUR_S} / {period} * {period}, saga, status, sum(count) FROM run_counts
        WHERE hour >= ? {clause} GROUP BY 1, 2, 3 HAVING sum(count) > 0""",
        [since // HOUR_S, *parameters],
    )
    return [RunCount(at, name, status, int(n)) for at, name, status, n in rows]


def step_counts(
    reader: Reader, saga: str | None, since: float
) -> list[tuple[str, str, str, int, int]]:
    """The saga, step, measure, class of duration and count, in order of the first two."""
    clause, parameters = _of_saga(saga)
    return reader.rows(
        f"""SELECT saga, step, measure, bucket, CAST(sum(count) AS BIGINT) FROM step_counts
        WHERE day >= ? {clause} GROUP BY 1, 2, 3, 4 ORDER BY 1, 2""",
        [int(since // DAY_S), *parameters],
    )
