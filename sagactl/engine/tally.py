"""Turns a stretch of a run's events into counts for its steps."""

import math
from collections.abc import Sequence

from sagactl.core.events import Event
from sagactl.core.plan import Kind
from sagactl.core.state import RunState
from sagactl.journal.indexes import DAY_S, StepCount, measure_of
from sagactl.journal.indexes import pattern_of as pattern_of

# Durations fall into classes that each end a quarter of a doubling later, from a millisecond up.
_CLASSES_PER_DOUBLING = 4


def count_steps(state: RunState, events: Sequence[Event]) -> list[StepCount]:
    counts = []
    for event in events:
        if event.step is None or (measure := measure_of(event)) is None:
            continue
        step, at = state.steps[event.step], event.at
        if step.plan.kind is Kind.ACTION:
            bucket = bucket_of(at - (step.started_at or at)) if measure == "completed" else 0
            counts.append(StepCount(int(at // DAY_S), pattern_of(event.step), measure, bucket))
    return counts


def bucket_of(seconds: float) -> int:
    return math.ceil(math.log2(max(seconds * 1000, 1)) * _CLASSES_PER_DOUBLING)


def bucket_end_s(bucket: float) -> float:
    return math.pow(2, bucket / _CLASSES_PER_DOUBLING) / 1000
