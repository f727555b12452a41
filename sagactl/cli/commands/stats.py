"""`sagactl stats`."""

import json
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sagactl.cli.options import Journal, Json, Location, Saga, moment
from sagactl.cli.terminal import ERR, OUT
from sagactl.errors import ExitCode, SagactlError, UsageError

if TYPE_CHECKING:
    from collections import Counter

    from sagactl.reports.lines import Line, Span
    from sagactl.reports.stats import StepStats

_BAR_WIDTH = 30
_RATES = {"success": "completed", "retry": "retried", "compensation": "compensated"}


def stats(
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A duration, a time, or all. Default: 14d.")
    ] = None,
    saga: Saga = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 4 if a run is stuck, paused or interrupted.")
    ] = False,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print all-time figures for Prometheus.")
    ] = False,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="With --prometheus: replace this file."
        ),
    ] = None,
    as_json: Json = False,
    journal: Journal = None,
) -> None:
    """Count runs by state over time, and show how each step fares.

    \b
    Examples:
      sagactl stats --since 24h
      sagactl stats --check
      sagactl stats --prometheus -o /var/lib/node_exporter/sagactl.prom
    """
    from sagactl.journal.indexes import DAY_S
    from sagactl.reports import stats as figures
    from sagactl.reports.words import tally

    if (prometheus and (as_json or since)) or (output and not prometheus):
        raise UsageError("--prometheus goes with --output, and not with --json or --since")
    location = Location(journal)
    start = None if prometheus or since == "all" else moment("--since", since or "14d")
    period = figures.period_s(start, time.time())
    with location.reader() as reader:
        troubled = figures.in_trouble(reader, saga)
        if prometheus or as_json or not check:
            runs = figures.run_counts(reader, start, period, saga)
            steps = figures.step_stats(reader, start, saga)
            if prometheus:
                _write_prometheus(runs, steps, output)
            elif as_json:
                OUT.write(json.dumps(_as_json(figures.by_period(runs), steps, troubled)) + "\n")
            elif runs or steps:
                OUT.show(
                    [
                        *_runs_table(figures.by_period(runs), period < DAY_S),
                        [],
                        *_steps_table(steps),
                    ]
                )
            else:
                ERR.say(f"No runs in that time in {reader.path}; try --since all")
    if troubled and (check or not (prometheus or as_json)):
        listing = f"sagactl history --status {','.join(troubled)}{location.option}"
        ERR.show([["needs a person: ", *tally(troubled)], [f"next: {listing}"]])
    raise typer.Exit(ExitCode.NEEDS_PERSON if check and troubled else ExitCode.OK)


def _write_prometheus(runs: Any, steps: Any, file: str | None) -> None:
    from prometheus_client import generate_latest, write_to_textfile

    from sagactl.reports.prometheus import registry_of

    if file is None:
        OUT.write(generate_latest(registry_of(runs, steps)).decode())
        return
    try:
        write_to_textfile(file, registry_of(runs, steps))
    except OSError as error:
        raise SagactlError(f"cannot write {file}: {error.strerror}") from None


def _as_json(
    periods: "dict[int, Counter[str]]", steps: "list[StepStats]", troubled: "Counter[str]"
) -> dict[str, Any]:
    from collections import Counter

    from sagactl.reports.words import timestamp

    return {
        "runs": sum(periods.values(), Counter()),
        "needs_person": troubled,
        "periods": [{"start": timestamp(start), "runs": runs} for start, runs in periods.items()],
        "steps": [
            {"saga": step.saga, "step": step.step, "ended": step.ended}
            | {f"{name}_rate": step.rate(measure) for name, measure in _RATES.items()}
            | {"p50_s": step.percentile_s(0.5), "p95_s": step.percentile_s(0.95)}
            for step in steps
        ],
    }


def _runs_table(periods: "dict[int, Counter[str]]", by_hour: bool) -> "list[Line]":
    from sagactl.core.transitions import RunStatus
    from sagactl.reports.lines import columns
    from sagactl.reports.words import STYLES, timestamp

    states = [status for status in RunStatus if any(runs[status] for runs in periods.values())]
    rows: list[list[Span]] = [[(word.upper(), "dim") for word in ("started (UTC)", *states)]]
    most = max((runs.total() for runs in periods.values()), default=1)
    bars: list[list[Span]] = [[]]
    for start, runs in periods.items():
        name = timestamp(start)[: 16 if by_hour else 10].replace("T", " ")
        rows.append([name, *(f"{runs[status]:,}".rjust(len(status)) for status in states)])
        widths = {s: max(round(runs[s] / most * _BAR_WIDTH), 1) for s in states if runs[s]}
        bars.append(
            [
                "  ",
                *(("█" * n if s == "completed" else "▒" * n, STYLES[s]) for s, n in widths.items()),
            ]
        )
    return [[*line, *bar] for line, bar in zip(columns(rows), bars, strict=True)]


def _steps_table(steps: "list[StepStats]") -> "list[Line]":
    from sagactl.reports.lines import columns
    from sagactl.reports.words import duration

    heading = "SAGA STEP ENDED SUCCESS RETRIED COMPENSATED P50 P95".split()
    rows: list[list[Span]] = [[(word, "dim") for word in heading]]
    for step in steps:
        rates = ("-" if (rate := step.rate(m)) is None else f"{rate:.1%}" for m in _RATES.values())
        times = ("-" if (s := step.percentile_s(f)) is None else duration(s) for f in (0.5, 0.95))
        rows.append([step.saga, step.step, f"{step.ended:,}", *rates, *times])
    return columns(rows)
