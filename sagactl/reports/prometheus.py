"""The statistics in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from sagactl.core.transitions import RunStatus
from sagactl.engine.tally import bucket_end_s
from sagactl.journal.search.counts import RunCount
from sagactl.reports.stats import StepStats

# Every eighth class of duration: 4 ms, 16 ms and so on, up to 70 minutes.
_BUCKETS = range(8, 89, 8)


class _Snapshot(Collector):
    def __init__(self, runs: list[RunCount], steps: list[StepStats]) -> None:
        self._runs, self._steps = runs, steps

    def collect(self) -> Iterator[Metric]:
        runs = GaugeMetricFamily(
            "sagactl_runs", "Runs by present state.", labels=["saga", "status"]
        )
        totals = Counter[tuple[str, str]]()
        for count in self._runs:
            totals[count.saga, count.status] += count.runs
        # Zeroes too, so that an alert on stuck runs can clear.
        for saga in sorted({saga for saga, _ in totals}):
            for status in RunStatus:
                runs.add_metric([saga, str(status)], totals[saga, status])
        yield runs

        steps = CounterMetricFamily(
            "sagactl_steps", "Steps by what came of them.", labels=["saga", "step", "outcome"]
        )
        durations = HistogramMetricFamily(
            "sagactl_step_duration_seconds",
            "From a step's start to its success, retries included.",
            labels=["saga", "step"],
        )
        for stats in self._steps:
            for measure in ("completed", "failed", "retried", "compensated", "stuck"):
                steps.add_metric([stats.saga, stats.step, measure], stats.counts[measure])
            seen = stats.durations.items()
            buckets = [
                (f"{bucket_end_s(last):.3f}", sum(n for bucket, n in seen if bucket <= last))
                for last in _BUCKETS
            ]
            total_s = sum(bucket_end_s(bucket - 0.5) * n for bucket, n in seen)
            buckets.append(("+Inf", stats.durations.total()))
            durations.add_metric([stats.saga, stats.step], buckets, total_s)
        yield from (steps, durations)


def registry_of(runs: list[RunCount], steps: list[StepStats]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Snapshot(runs, steps))
    return registry
