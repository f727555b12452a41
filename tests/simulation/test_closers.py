"""`on_change`, a group's `finally` and computed widths: as they are, and broken on purpose."""

import pytest

from sagactl.core import step_changes
from sagactl.core.events import EventType as E
from sagactl.core.plan import Closing
from sagactl.core.rules import block as block_rules
from sagactl.core.tree import StepTree
from sagactl.spec import thresholds
from tests.core.documents import bare, command, saga, step
from tests.core.rules.test_closers import FAILS, RELOAD, TIDY, group
from tests.simulation import closers
from tests.simulation.generator import closing_saga, reloading_saga
from tests.simulation.luck import SCALE
from tests.simulation.test_random import ANYTHING, simulate
from tests.simulation.test_sabotage import caught
from tests.simulation.test_schedules import DEEPER, endings
from tests.simulation.test_update_sabotage import always

pytestmark = pytest.mark.slow

STEPPED_OVER = group(step("a"), FAILS, on_failure="continue", **TIDY)
SHAPES = {
    "a group": saga(group(step("a"), **RELOAD, **TIDY), bare("y"), attempts=1),
    "a unit": saga(group(group(step("a"), FAILS, id="h", on_failure="undo", **TIDY), **RELOAD)),
    "a pivot": saga(step("a", pivot=True, on_change=command("do")), attempts=1),
    "a step that lets go": saga(
        group(step("a", on_stuck="continue"), FAILS, **RELOAD, **TIDY), attempts=1
    ),
    "a loop": saga(
        step("a", foreach=[1, 2, 3], concurrency="67%", max_failures=1, **RELOAD), attempts=1
    ),
    "beside a question": saga(
        {"id": "p", "parallel": [bare("q", command), STEPPED_OVER]}, attempts=1
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_groups_are_closed_under_any_few_faults_whoever_steps_in(name, record_property):
    most_faults = 1 + (DEEPER or name == "a pivot")
    found = endings(SHAPES[name], most_faults, record_property, ANYTHING)
    assert "compensated" in found
    assert found <= {"completed", "compensated"}


@pytest.mark.parametrize("whims", [(), ANYTHING], ids=["alone", "with an operator"])
def test_any_nesting_of_groups_is_closed(whims):
    events = [event for seed in range(300 * SCALE) for event in simulate(closing_saga, seed, whims)]
    of_reloads = {event.type for event in events if (event.step or "").endswith(".on_change")}
    assert {"step_skipped", "step_failed", "step_stuck", "step_compensated"} <= of_reloads
    assert not whims or "step_resolved" in of_reloads
    assert any(event.data.get("concurrency") for event in events)


@pytest.mark.slow
@pytest.mark.parametrize("whims", [(), ANYTHING], ids=["alone", "with an operator"])
def test_a_reload_follows_each_update_and_its_undo(whims):
    seeds = range(1000, 1000 + 250 * SCALE)
    events = [event for seed in seeds for event in simulate(reloading_saga, seed, whims)]
    of_reloads = {event.type for event in events if (event.step or "").endswith(".on_change")}
    assert {"step_skipped", "step_completed", "step_compensated"} <= of_reloads
    assert any(event.data.get("verified") for event in events)


def never_owed(closing, owe=StepTree.owe_closers):
    return lambda tree, block, why: why is closing or owe(tree, block, why)


def with_the_same_key(tree, block, why, owe=StepTree.owe_closers):
    owe(tree, block, why)
    for closer in block.closers:
        if closer.undo:
            closer.undo.round = 0


def owed_again(tree, step, event, complete=step_changes.STEP_CHANGES[E.STEP_COMPLETED]):
    complete(tree, step, event)
    tree.owe_closers(step, Closing.FINALLY)


OWED, NO_FINALLY = "on_change is owed", "finally did not run"
# What is broken and how, the saga, the faults that it takes, and the promise that they break.
SABOTAGES = {
    "no reload": (block_rules, "_may_have_changed", always(False), "a group", 0, OWED),
    "no reload after an undo": (
        *(StepTree, "owe_closers", never_owed(Closing.ON_CHANGE)),
        *("a group", 1, OWED),
    ),
    "a reload's key is used again": (
        *(StepTree, "owe_closers", with_the_same_key),
        *("a step that lets go", 1, OWED),
    ),
    "no finally after an undo": (
        *(StepTree, "owe_closers", never_owed(Closing.FINALLY)),
        *("a unit", 0, NO_FINALLY),
    ),
    "a halt keeps a finally back": (
        *(block_rules, "_awaits_finally", always(False)),
        *("beside a question", 2, NO_FINALLY),
    ),
    "the summary leaves out a reload": (
        *(closers, "effects_of", always({"owed": []})),
        *("a group", 2, "an owed on_change is not named"),
    ),
    "a share is rounded up": (
        *(thresholds, "_count", lambda key, text, items: items if key == "concurrency" else 1),
        *("a loop", 0, "too many at once"),
    ),
}


@pytest.mark.parametrize("name", SABOTAGES)
def test_a_broken_rule_is_caught(name, monkeypatch):
    owner, attribute, broken, shape, faults, promise = SABOTAGES[name]
    monkeypatch.setattr(owner, attribute, broken)
    assert caught(SHAPES[shape], most_faults=faults) == promise


def test_a_reload_for_nothing_is_caught(monkeypatch):
    monkeypatch.setattr(block_rules, "_may_have_changed", always(True))
    document = saga(group(bare("a"), **RELOAD))
    assert caught(document, most_faults=0) == "on_change ran with no change"


def test_a_second_finally_is_caught(monkeypatch):
    monkeypatch.setitem(step_changes.STEP_CHANGES, E.STEP_COMPLETED, owed_again)
    assert caught(SHAPES["a group"], most_faults=1) == "finally ran again"
