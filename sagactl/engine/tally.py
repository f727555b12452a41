"""Turns a run's events, from one rest to the next, into counts for its steps."""

import math
from collections.abc import Sequence

from sagactl.core.events import Event
from sagactl.core.plan import Kind
from sagactl.core.state import RunState
from sagactl.journal.search.indexes import (
    CLASSES_PER_DOUBLING,
    MEASURES,
    StepCount,
    count_of,
    measure_of,
)
from sagactl.journal.search.indexes import pattern_of as pattern_of

_BLOCKS = frozenset({Kind.SEQUENCE, Kind.PARALLEL, Kind.LOOP, Kind.SAGA})


def count_steps(state: RunState, events: Sequence[Event]) -> list[StepCount]:
    counts = []
    for event in events:
        if event.type in MEASURES and event.step is not None and (measure := measure_of(event)):
            step = state.steps[event.step]
            if count := count_of(event, measure, step.plan.kind in _BLOCKS, step.started_at):
                counts.append(count)
    return counts


def bucket_end_s(bucket: float) -> float:
    return math.pow(2, bucket / CLASSES_PER_DOUBLING) / 1000
