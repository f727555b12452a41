"""Counts and latencies, read from the tallies that are kept as runs come to rest."""

from collections import Counter, defaultdict
from typing import NamedTuple

from sagactl.core.transitions import ACTIVE, FINISHED, RunStatus
from sagactl.engine.tally import bucket_end_s
from sagactl.journal.indexes import DAY_S, HOUR_S
from sagactl.journal.reader import Reader
from sagactl.journal.records import storable
from sagactl.journal.search import first_run_since

NEEDS_PERSON = (RunStatus.STUCK, RunStatus.PAUSED, RunStatus.INTERRUPTED)
_ALL_TIME_S = 2**40
_UNFINISHED = ", ".join(f"'{status}'" for status in RunStatus if status not in FINISHED)
# A cast drops the fraction in SQLite, and rounds it in PostgreSQL.
_SECOND = "(CAST(created_at AS BIGINT) - CAST(CAST(created_at AS BIGINT) > created_at AS INTEGER))"


class RunCount(NamedTuple):
    # The start of the period in which the runs were created.
    start: int
    saga: str
    status: str
    runs: int


class StepStats(NamedTuple):
    saga: str
    step: str
    # By measure: completed, failed, retried, compensated and stuck.
    counts: Counter[str]
    # How many completed, by the class of their duration.
    durations: Counter[int]

    @property
    def ended(self) -> int:
        return self.counts["completed"] + self.counts["failed"]

    def rate(self, measure: str) -> float | None:
        return min(self.counts[measure] / self.ended, 1.0) if self.ended else None

    def percentile_s(self, fraction: float) -> float | None:
        """To within a tenth, from the step's start to its success, retries included."""
        seen, wanted = 0, fraction * self.durations.total()
        for bucket in sorted(self.durations):
            seen += self.durations[bucket]
            if seen >= wanted:
                return bucket_end_s(bucket - 0.5)
        return None


def period_s(since: float | None, now: float) -> int:
    """Hours for up to two days, and otherwise days."""
    return HOUR_S if since is not None and now - since <= 2 * DAY_S + HOUR_S else DAY_S


def _of_saga(saga: str | None) -> tuple[str, list[str]]:
    return ("", []) if saga is None else ("AND saga || '' = ?", [storable(saga)])


def unfinished_runs(
    reader: Reader, period: int, saga: str | None = None, since: int = 0
) -> list[RunCount]:
    """However old they are, unless `since` gives the start of an hour."""
    clause, parameters = _of_saga(saga)
    rows = reader.rows(
        f"""SELECT {_SECOND} / {period} * {period}, saga, status, owner, count(*)
        FROM runs WHERE status IN ({_UNFINISHED}) AND is_drill = 0 AND created_at >= ?
        AND number >= ? {clause} GROUP BY 1, 2, 3, 4""",
        [since, first_run_since(reader, since) if since else 0, *parameters],
    )
    is_alive = {owner: reader.is_alive(owner) for owner in {row[3] for row in rows}}
    return [
        RunCount(
            start, name, "interrupted" if status in ACTIVE and not is_alive[owner] else status, n
        )
        for start, name, status, owner, n in rows
    ]


def in_trouble(reader: Reader, saga: str | None = None) -> Counter[str]:
    """The runs that need a person, however old they are."""
    unfinished = by_status(unfinished_runs(reader, _ALL_TIME_S, saga))
    return Counter({status: unfinished[status] for status in NEEDS_PERSON if unfinished[status]})


def run_counts(
    reader: Reader, since: float | None, period: int, saga: str | None = None
) -> list[RunCount]:
    """The runs created since the start of the period that `since` is in, by their present state."""
    first = int((since or 0) // period * period)
    clause, parameters = _of_saga(saga)
    rows = reader.rows(
        f"""SELECT hour * {HOUR_S} / {period} * {period}, saga, status, sum(count) FROM run_counts
        WHERE hour >= ? {clause} GROUP BY 1, 2, 3 HAVING sum(count) > 0""",
        [first // HOUR_S, *parameters],
    )
    unfinished = unfinished_runs(reader, period, saga, first)
    return sorted(
        [*(RunCount(at, name, status, int(n)) for at, name, status, n in rows), *unfinished]
    )


def by_period(counts: list[RunCount]) -> dict[int, Counter[str]]:
    periods: dict[int, Counter[str]] = defaultdict(Counter)
    for count in counts:
        periods[count.start][count.status] += count.runs
    return dict(periods)


def by_status(counts: list[RunCount]) -> Counter[str]:
    totals = Counter[str]()
    for count in counts:
        totals[count.status] += count.runs
    return totals


def step_stats(reader: Reader, since: float | None, saga: str | None = None) -> list[StepStats]:
    """Since the start of the day, in UTC, that `since` is in."""
    clause, parameters = _of_saga(saga)
    rows = reader.rows(
        f"""SELECT saga, step, measure, bucket, sum(count) FROM step_counts
        WHERE day >= ? {clause} GROUP BY 1, 2, 3, 4 ORDER BY 1, 2""",
        [int((since or 0) // DAY_S), *parameters],
    )
    steps: dict[tuple[str, str], StepStats] = {}
    for name, step, measure, bucket, count in rows:
        if (name, step) not in steps:
            steps[name, step] = StepStats(name, step, Counter(), Counter())
        steps[name, step].counts[measure] += int(count)
        if measure == "completed":
            steps[name, step].durations[bucket] += int(count)
    return list(steps.values())
