"""Counts and latencies, read from the tallies that are kept as runs come to rest."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from sagactl.core.transitions import RunStatus
from sagactl.engine.tally import bucket_end_s
from sagactl.journal.reader import Reader
from sagactl.journal.search.counts import (
    RunCount,
    finished_runs,
    step_counts,
    step_days,
    unfinished_runs,
)
from sagactl.journal.search.indexes import DAY_S, HOUR_S, PASSED

NEEDS_PERSON = (RunStatus.STUCK, RunStatus.PAUSED, RunStatus.INTERRUPTED)
_ALL_TIME_S = 2**40
_STANDARD_ERRORS = 2


class StepDay(NamedTuple):
    day: int
    ended: int
    failed: int


class StepStats(NamedTuple):
    saga: str
    step: str
    # By measure: completed, failed, retried, compensated and stuck.
    counts: Counter[str]
    # How many completed, by the class of their duration.
    durations: Counter[int]
    # Each day on which the step ended at least once, in order.
    days: list[StepDay]

    @property
    def ended(self) -> int:
        return self.counts["completed"] + self.counts["failed"]

    def rate(self, measure: str) -> float | None:
        return min(self.counts[measure] / self.ended, 1.0) if self.ended else None

    @property
    def halves(self) -> list[tuple[int, int]]:
        """How often it failed and ended, in the earlier and in the later half of its days."""
        middle = (len(self.days) + 1) // 2
        parts = self.days[:middle], self.days[middle:]
        return [(sum(d.failed for d in days), sum(d.ended for d in days)) for days in parts]

    @property
    def trend(self) -> str | None:
        """`worse` or `better` only if chance is an unlikely cause. None with only one day."""
        (failed_then, then), (failed_now, now) = self.halves
        if not now:
            return None
        rate = (failed_then + failed_now) / (then + now)
        change = failed_now / now - failed_then / then
        if abs(change) <= _STANDARD_ERRORS * math.sqrt(rate * (1 - rate) * (1 / then + 1 / now)):
            return "steady"
        return "worse" if change > 0 else "better"

    def percentile_s(self, fraction: float) -> float | None:
        """The time from the step's start to its success, retries included, to within a tenth."""
        seen, wanted = 0, fraction * self.durations.total()
        for bucket in sorted(self.durations):
            seen += self.durations[bucket]
            if seen >= wanted:
                return bucket_end_s(bucket - 0.5)
        return None


def period_s(since: float | None, now: float) -> int:
    """Hours for up to two days, and otherwise days."""
    return HOUR_S if since is not None and now - since <= 2 * DAY_S + HOUR_S else DAY_S


def in_trouble(reader: Reader, saga: str | None = None) -> Counter[str]:
    """The runs that need a person, however old they are."""
    unfinished = by_status(unfinished_runs(reader, _ALL_TIME_S, saga, 0))
    return Counter({status: unfinished[status] for status in NEEDS_PERSON if unfinished[status]})


def run_counts(
    reader: Reader, since: float | None, period: int, saga: str | None = None
) -> list[RunCount]:
    """The runs created since the start of the period that `since` is in, by their present state."""
    first = int((since or 0) // period * period)
    finished = finished_runs(reader, period, saga, first)
    return sorted(finished + unfinished_runs(reader, period, saga, first))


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
    """Counts from the start of the UTC day of `since`. A block is listed only if it has failed."""
    steps: dict[tuple[str, str], StepStats] = {}
    rows = step_counts(reader, saga, since or 0)
    listed = {(name, step) for name, step, measure, _, _ in rows if measure != PASSED}
    for name, step, measure, bucket, count in rows:
        if (name, step) not in listed:
            continue
        if (name, step) not in steps:
            steps[name, step] = StepStats(name, step, Counter(), Counter(), [])
        steps[name, step].counts["completed" if measure == PASSED else measure] += count
        if measure == "completed":
            steps[name, step].durations[bucket] += count
    for day, name, step, ended, failed in step_days(reader, saga, since or 0):
        # A step may have ended for the first time since the counts were read.
        if (name, step) in steps:
            steps[name, step].days.append(StepDay(day, ended, failed))
    return list(steps.values())
