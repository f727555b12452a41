"""Random sagas with random outcomes: a state machine does what a journal does."""

import os
from collections import Counter

import pytest

from sagactl.core.effects import effects_of
from sagactl.core.transitions import RunStatus
from sagactl.engine.hosted.step_functions import wire
from tests.compile.playing import StepFunctions, on_a_journal, start_of
from tests.compile.random_sagas import random_saga, random_script
from tests.core import documents as d

COUNT = int(os.environ.get("SAGACTL_TEST_STATE_MACHINES", 100))
SEEDS = [
    range(3),
    *(pytest.param(range(n, n + 25), marks=pytest.mark.slow) for n in range(3, COUNT, 25)),
]
ERRORS = {"compensated": wire.COMPENSATED, "paused": wire.PAUSED, "stuck": wire.STUCK}


def played(seed, folder, is_sequential):
    definition, script = random_saga(seed, folder, is_sequential), random_script(seed)
    record, start = start_of(definition, d.INPUTS)
    there = StepFunctions(definition, script, seed).play(start)
    assert there.error == ERRORS.get(there.state.status), seed
    assert there.error or there.state.status is RunStatus.COMPLETED, seed
    return there, *on_a_journal(definition, record, script)


def summary(state):
    effects = {name: [s.path for s in steps] for name, steps in effects_of(state).items() if steps}
    return state.status, effects, {path: step.status for path, step in state.steps.items()}


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_one_step_at_a_time_it_makes_the_same_calls_in_the_same_order(seeds, tmp_path):
    for seed in seeds:
        there, world, state = played(seed, tmp_path, is_sequential=True)
        assert there.keys == world.keys, seed
        assert summary(there.state) == summary(state), seed


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_with_branches_it_loses_track_of_no_call(seeds, tmp_path):
    for seed in seeds:
        there, world, state = played(seed, tmp_path, is_sequential=False)
        started = Counter(e.step for e in there.events if e.type == "attempt_started")
        assert started == Counter(name.split()[-1] for name in there.calls), seed
        assert not (there.state.in_flight or there.state.waiting), seed
        if there.error == wire.COMPENSATED:
            assert not (there.state.root.owed or there.state.pivots), seed
        if state.status is RunStatus.COMPLETED and "deadline" not in there.definition.root:
            is_orderly = not any(s.has_failed and s.children for s in state.steps.values())
            assert there.error is None, seed
            assert not is_orderly or Counter(there.keys) == Counter(world.keys), seed
