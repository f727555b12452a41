"""Progress of many runs: a bar on a terminal, and otherwise a line now and then."""

import asyncio
import time
from collections import Counter
from typing import TYPE_CHECKING

from sagactl.cli.terminal import ERR, styled
from sagactl.cli.views.progress_lines import Progress
from sagactl.engine.local.limits import OriginLimiters
from sagactl.reports.lines import Line, unstyled
from sagactl.reports.words import duration, tally

if TYPE_CHECKING:
    from rich.console import RenderableType

_REDRAW_EVERY_S = 0.2
_LINE_EVERY_S = 5.0


class BatchView:
    def __init__(
        self,
        title: str,
        total: int,
        counts: Counter[str],
        limiters: OriginLimiters,
        progress: Progress,
    ) -> None:
        self._counts = counts
        self._title, self._total, self._limiters, self._progress = title, total, limiters, progress
        self._started_at = time.monotonic()

    async def show(self, as_bar: bool) -> None:
        """Goes on until its task is cancelled."""
        if as_bar:
            with ERR.live(transient=True) as live:
                while True:
                    live.update(self._bar(), refresh=True)
                    await asyncio.sleep(_REDRAW_EVERY_S)
        said_at, said_open = time.monotonic(), set[str]()
        while True:
            await asyncio.sleep(_REDRAW_EVERY_S)
            now_open = {limiter.origin for limiter in self._limiters.with_open_breaker()}
            if now_open != said_open or time.monotonic() - said_at >= _LINE_EVERY_S:
                parts = filter(None, [self._pace(), tally(self._counts), *self._breakers()])
                self._progress.note(f"{self._title}: {'; '.join(map(unstyled, parts))}")
                said_at, said_open = time.monotonic(), now_open

    def _pace(self) -> Line:
        done = self._counts.total()
        rate = done / max(time.monotonic() - self._started_at, 0.001)
        left = f", {duration((self._total - done) / rate)} left" if done else ""
        return [f"{done:,} of {self._total:,}, {rate:,.{int(rate < 10)}f} a second{left}"]

    def _breakers(self) -> list[Line]:
        return [
            [
                (f"breaker open for {limiter.origin}", "bold red"),
                f", next test in {duration(limiter.test_at - time.time())}",
            ]
            for limiter in self._limiters.with_open_breaker()[:5]
        ]

    def _bar(self) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(self._total, self._counts.total(), width=max(ERR.console.width // 5, 10))
        row.add_row(styled([(self._title, "bold")]), bar, styled(self._pace()))
        return Group(
            row, *(styled(["  ", *line]) for line in (tally(self._counts), *self._breakers()))
        )
