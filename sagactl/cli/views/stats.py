"""Draws what `stats` has counted."""

from collections import Counter
from typing import Any

from sagactl.cli.terminal import OUT
from sagactl.core.transitions import RunStatus
from sagactl.errors import SagactlError
from sagactl.journal.search.counts import RunCount
from sagactl.reports.lines import Line, Row, columns
from sagactl.reports.stats import StepStats
from sagactl.reports.words import STYLES, duration, timestamp

_BAR_WIDTH = 30
_TREND_STYLES: dict[str | None, str] = {"worse": "bold red", "better": "green"}
_RATES = {"success": "completed", "retry": "retried", "compensation": "compensated"}


def write_prometheus(runs: list[RunCount], steps: list[StepStats], file: str | None) -> None:
    from prometheus_client import generate_latest, write_to_textfile

    from sagactl.reports.prometheus import registry_of

    if file is None:
        OUT.write(generate_latest(registry_of(runs, steps)).decode())
        return
    try:
        write_to_textfile(file, registry_of(runs, steps))
    except OSError as error:
        raise SagactlError(f"cannot write {file}: {error.strerror}") from None


def as_json(
    periods: dict[int, Counter[str]], steps: list[StepStats], troubled: Counter[str], asking: int
) -> dict[str, Any]:
    return {
        "runs": sum(periods.values(), Counter()),
        "needs_person": troubled,
        "asking": asking,
        "periods": [{"start": timestamp(start), "runs": runs} for start, runs in periods.items()],
        "steps": [
            {"saga": step.saga, "step": step.step, "ended": step.ended}
            | {f"{name}_rate": step.rate(measure) for name, measure in _RATES.items()}
            | {"p50_s": step.percentile_s(0.5), "p95_s": step.percentile_s(0.95)}
            | {"failed": step.counts["failed"], "stuck": step.counts["stuck"], "trend": step.trend}
            for step in steps
        ],
    }


def runs_table(periods: dict[int, Counter[str]], by_hour: bool) -> list[Line]:
    states = [status for status in RunStatus if any(runs[status] for runs in periods.values())]
    rows: list[Row] = [[(word.upper(), "dim") for word in ("started (UTC)", *states)]]
    most = max((runs.total() for runs in periods.values()), default=1)
    bars: list[Row] = [[]]
    for start, runs in periods.items():
        name = timestamp(start)[: 16 if by_hour else 10].replace("T", " ")
        rows.append([name, *(f"{runs[status]:,}".rjust(len(status)) for status in states)])
        widths = {s: max(round(runs[s] / most * _BAR_WIDTH), 1) for s in states if runs[s]}
        bar = [("█" * n if s == "completed" else "▒" * n, STYLES[s]) for s, n in widths.items()]
        bars.append(["  ", *bar])
    return [[*line, *bar] for line, bar in zip(columns(rows), bars, strict=True)]


def steps_table(steps: list[StepStats]) -> list[Line]:
    heading = "SAGA STEP ENDED SUCCESS RETRIED COMPENSATED P50 P95 FAILED STUCK TREND".split()
    rows: list[Row] = [[(word, "dim") for word in heading]]
    for step in steps:
        rates = ("-" if (rate := step.rate(m)) is None else f"{rate:.1%}" for m in _RATES.values())
        times = ("-" if (s := step.percentile_s(f)) is None else duration(s) for f in (0.5, 0.95))
        troubles = (f"{step.counts[measure]:,}" for measure in ("failed", "stuck"))
        trend = (step.trend or "-", _TREND_STYLES.get(step.trend, "dim"))
        rows.append([step.saga, step.step, f"{step.ended:,}", *rates, *times, *troubles, trend])
    return columns(rows)
