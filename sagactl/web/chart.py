"""Lays out the charts. Lengths are fractions of their width or their height."""

import time
from collections import Counter
from itertools import count
from typing import NamedTuple

from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.journal.search.indexes import DAY_S
from sagactl.reports.stats import NEEDS_PERSON, StepDay

# From the bottom of a bar to its top, where trouble is easiest to see.
STACKING = sorted(RunStatus, key=lambda s: (s in NEEDS_PERSON, s not in FINISHED))
_MOST_BARS, _FEWEST_BARS, _MOST_LABELS = 92, 7, 7
_GRID_STEPS = 4
_TREND_BARS = 15
# A lower failure rate never fills a bar, so that a rare failure does not look like a crisis.
_LOWEST_FULL_RATE = 0.15
# One stuck run among a million must still show.
_THINNEST = 0.012


class Piece(NamedTuple):
    status: str
    runs: int
    top: float
    height: float


class Bar(NamedTuple):
    name: str
    has_label: bool
    pieces: list[Piece]
    since: int
    until: int


class Chart(NamedTuple):
    bars: list[Bar]
    # Each line's value, and its distance from the top.
    grid: list[tuple[int, float]]


def chart_of(
    periods: dict[int, Counter[str]], since: float | None, now: float, period: int
) -> Chart:
    end = int(max(now, *periods, 0) // period)
    first = int((min(periods, default=now) if since is None else since) // period)
    first = min(first, end - _FEWEST_BARS + 1)
    per_bar = (end - first) // _MOST_BARS + 1
    stacks = {start: Counter[str]() for start in range(first, end + 1, per_bar)}
    for start, runs in periods.items():
        stacks[first + (start // period - first) // per_bar * per_bar].update(runs)
    step = _round_step(max(runs.total() for runs in stacks.values()) / _GRID_STEPS)
    form = "%H:%M" if period < DAY_S else "%b %d" if end - first < 365 else "%Y-%m-%d"
    every = -(-len(stacks) // _MOST_LABELS)
    bars = [
        Bar(
            time.strftime(form, time.gmtime(start * period)),
            number % every == every // 2,
            _pieces(runs, step * _GRID_STEPS),
            start * period,
            (start + per_bar) * period,
        )
        for number, (start, runs) in enumerate(stacks.items())
    ]
    return Chart(bars, [(n * step, 1 - n / _GRID_STEPS) for n in range(_GRID_STEPS + 1)])


def _round_step(least: float) -> int:
    tenths = (10, 15, 20, 25, 30, 40, 50, 60, 80)
    steps = (tenth * 10**power // 10 for power in count() for tenth in tenths)
    return int(next(step for step in steps if step >= least))


def _pieces(runs: Counter[str], full: int) -> list[Piece]:
    pieces, top = [], 1.0
    for status in STACKING:
        if runs[status]:
            height = max(runs[status] / full, _THINNEST)
            top -= height
            pieces.append(Piece(status, runs[status], top, height))
    return pieces


def trend_of(days: list[StepDay], first: int, last: int) -> list[float | None]:
    """Each bar's failure rate as a share of the highest; None if the step did not end then."""
    first = min(first, last - _FEWEST_BARS + 1)
    per_bar = (last - first) // _TREND_BARS + 1
    ended, failed = Counter[int](), Counter[int]()
    for day in days:
        ended[(last - day.day) // per_bar] += day.ended
        failed[(last - day.day) // per_bar] += day.failed
    highest = max([_LOWEST_FULL_RATE, *(failed[bar] / ended[bar] for bar in ended)])
    bars = range((last - first) // per_bar, -1, -1)
    return [failed[bar] / ended[bar] / highest if ended[bar] else None for bar in bars]
