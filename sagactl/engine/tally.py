"""Turns a stretch of a run's events into counts for its steps."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.plan import Kind
from sagactl.core.state import RunState
from sagactl.journal.indexes import DAY_S, StepCount

# Durations fall into classes that each end a quarter of a doubling later, from a millisecond up.
_CLASSES_PER_DOUBLING = 4
_MEASURES = {
    E.STEP_COMPLETED: "completed",
    E.STEP_FAILED: "failed",
    E.STEP_COMPENSATED: "compensated",
    E.STEP_STUCK: "stuck",
    E.ATTEMPT_STARTED: "retried",
}


def count_steps(state: RunState, events: Sequence[Event]) -> list[StepCount]:
    counts = []
    for _, at, type, path, data in events:
        measure = _MEASURES.get(type)
        if measure is None or path is None or (measure == "retried" and not _is_first_retry(data)):
            continue
        step = state.steps[path]
        if step.plan.kind is Kind.ACTION:
            bucket = bucket_of(at - (step.started_at or at)) if measure == "completed" else 0
            counts.append(StepCount(int(at // DAY_S), pattern_of(path), measure, bucket))
    return counts


def _is_first_retry(data: dict[str, object]) -> bool:
    return data["attempt"] == 2 and data["direction"] == "forward" and "round" not in data


@lru_cache(maxsize=256)
def pattern_of(path: str) -> str:
    """The same for every item of a loop, and for every pass of `finally` or `escalate`."""
    return re.sub(r"#\d+", "", re.sub(r"\[\d+\]", "[*]", path))


def bucket_of(seconds: float) -> int:
    return math.ceil(math.log2(max(seconds * 1000, 1)) * _CLASSES_PER_DOUBLING)


def bucket_end_s(bucket: float) -> float:
    return math.pow(2, bucket / _CLASSES_PER_DOUBLING) / 1000
