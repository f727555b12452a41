"""Counts of runs and steps. Those of finished runs come from tables that outlast a prune."""

from collections import Counter
from functools import cache
from typing import NamedTuple

from sagactl.core.transitions import ACTIVE, FINISHED, RunStatus
from sagactl.journal.reader import Reader
from sagactl.journal.records import CREATED_SECOND, BatchRecord, marks, storable
from sagactl.journal.search.finding import (
    IS_ASKING,
    OVERDUE_AFTER_S,
    numbers_between,
)
from sagactl.journal.search.indexes import DAY_S, HOUR_S

_STORED = ", ".join(f"'{status}'" for status in RunStatus)
# Listed, since `NOT IN` could not use the index.
_UNFINISHED = ", ".join(f"'{status}'" for status in RunStatus if status not in FINISHED)


class RunCount(NamedTuple):
    # The start of the period in which the runs were created.
    start: int
    saga: str
    status: str
    runs: int


def _of_saga(saga: str | None) -> tuple[str, list[str]]:
    return ("", []) if saga is None else ("AND saga || '' = ?", [storable(saga)])


def unfinished_runs(reader: Reader, period: int, saga: str | None, since: int) -> list[RunCount]:
    """Counts the runs created from `since` on, which must be the start of an hour."""
    clause, parameters = _of_saga(saga)
    rows = reader.rows(
        f"""SELECT {CREATED_SECOND} / {period} * {period}, saga, status, owner, count(*)
        FROM runs WHERE status IN ({_UNFINISHED}) AND is_drill = 0 AND created_at >= ?
        AND number >= ? {clause} GROUP BY 1, 2, 3, 4""",
        [since, numbers_between(reader, since or None, None)[0], *parameters],
    )
    is_alive = cache(reader.is_alive)
    return [
        RunCount(at, name, "interrupted" if status in ACTIVE and not is_alive(owner) else status, n)
        for at, name, status, owner, n in rows
    ]


def finished_runs(reader: Reader, period: int, saga: str | None, since: int) -> list[RunCount]:
    """Counts the runs created from `since` on, which must be the start of an hour."""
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


def step_days(
    reader: Reader, saga: str | None, since: float
) -> list[tuple[int, str, str, int, int]]:
    """The day, saga and step, how often it ended, and how often it failed."""
    clause, parameters = _of_saga(saga)
    return reader.rows(
        f"""SELECT day, saga, step, CAST(sum(count) AS BIGINT),
            CAST(sum(CASE measure WHEN 'failed' THEN count ELSE 0 END) AS BIGINT)
        FROM step_counts WHERE day >= ? AND measure IN ('completed', 'passed', 'failed') {clause}
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""",
        [int(since // DAY_S), *parameters],
    )


def rows_by_status(reader: Reader, batch: BatchRecord) -> Counter[str]:
    """Read from the index of states, but for the few rows that are under way."""
    numbers = reader.numbers_of_batch(batch.number)
    sql = f"""SELECT status, count(*) FROM runs
        WHERE status IN ({_STORED}) AND number BETWEEN ? AND ? GROUP BY status"""
    counts = Counter[str](dict(reader.rows(sql, numbers)))
    sql = "SELECT owner, count(*) FROM runs WHERE status = ? AND number BETWEEN ? AND ? GROUP BY 1"
    for status in ACTIVE & counts.keys():
        for owner, runs in reader.rows(sql, [str(status), *numbers]):
            if not reader.is_alive(owner):
                counts[status] -= runs
                counts[RunStatus.INTERRUPTED] += runs
    return +counts


def asking_runs(reader: Reader, saga: str | None) -> int:
    clause, parameters = _of_saga(saga)
    sql = f"""SELECT count(DISTINCT run) FROM questions CROSS JOIN runs
        WHERE number = run AND is_drill = 0 {clause}"""
    return sum(runs for (runs,) in reader.rows(sql, parameters))


def needing_a_person(reader: Reader, now: float, most: int) -> int:
    """Counts no further than `most`, so that it takes no longer the more there are."""
    sql = "SELECT DISTINCT owner FROM runs WHERE status IN ('running', 'compensating')"
    dead = [owner or "" for (owner,) in reader.rows(sql) if not reader.is_alive(owner)]
    offers = [
        "status IN ('stuck', 'paused')",
        "status = 'waiting' AND due_at < ?",
        IS_ASKING,
        f"status IN ('running', 'compensating') AND coalesce(owner, '') IN ({marks(dead)})",
    ][: 4 if dead else 3]
    union = " UNION ".join(
        f"SELECT * FROM (SELECT number FROM runs WHERE {where} AND is_drill = 0 LIMIT {most}) AS n"
        for where in offers
    )
    rows = reader.rows(f"SELECT count(*) FROM ({union}) AS needy", [now - OVERDUE_AFTER_S, *dead])
    return min(sum(runs for (runs,) in rows), most)
