"""The work for one outcome must not grow with the saga. It is counted, never timed."""

import sys
import tracemalloc

import pytest

from tests.core.bench import DONE, REFUSED, Bench
from tests.core.documents import bare, saga, step

SHAPES = {
    "a chain": lambda size: [step(f"s{n}") for n in range(size)],
    "a loop": lambda size: [step("a", foreach=list(range(size)))],
    "a loop with all in flight": lambda size: [
        step("a", foreach=list(range(size)), concurrency=size)
    ],
}
SAMPLE = 20


def finish(run, count, outcome=DONE):
    for _ in range(count):
        run.end(next(reversed(run.in_flight)), outcome)


def cost_of_next(run):
    """The lines run for an outcome, and its memory, which shows a copy made in one line."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    sizes, tracer = [], sys.gettrace()
    for _ in range(SAMPLE):
        tracemalloc.start()
        sys.settrace(count)
        try:
            finish(run, 1)
        finally:
            sys.settrace(tracer)
            sizes.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    # The median, because a growing list now and then moves.
    return lines, sorted(sizes)[SAMPLE // 2]


def costs(shape, size):
    """Halfway through going forward, and halfway through unwinding."""
    run = Bench(saga(*SHAPES[shape](size), bare("last")))
    found = []
    for direction in ("forward", "compensation"):
        finish(run, size // 2)
        assert next(reversed(run.in_flight.values())).role == direction
        found += cost_of_next(run)
        finish(run, size // 2 - SAMPLE)
        if direction == "forward":
            run.end("last", REFUSED)
    assert run.state.status == "compensated"
    return found


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.slow
def test_an_outcome_costs_as_much_among_10000_steps_as_among_100(shape):
    for small, large in zip(costs(shape, 100), costs(shape, 10_000), strict=True):
        assert large <= small * 1.25
