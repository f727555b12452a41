"""The rules for snapshots are broken on purpose, to show that the checkers would notice."""

import pytest
from msgspec.structs import replace

from sagactl.core import advice
from sagactl.core.rules import action as action_rules
from sagactl.core.rules import snapshot as snapshot_rules
from sagactl.core.state import RunState
from sagactl.core.values.changes import ByField, Whole
from sagactl.core.values.comparing import Compared
from sagactl.spec import snapshots
from tests.core.documents import saga
from tests.simulation import simulation
from tests.simulation.people import THIRD_PARTY
from tests.simulation.test_sabotage import caught
from tests.simulation.test_updates import FAILS, UPDATES

OVERWROTE = "an undo overwrote someone else's change"
UNTRUE = "verified, and not as it was"


def always(value):
    return lambda *arguments: value


def the_old_thing(rule, now, after, is_patch):
    return rule.before


def without_conditions(render, step, restoring=snapshots.restoring):
    restore = restoring(render, step)
    return lambda names: restore(names)._replace(headers={})


# What is broken and how, the step, the faults that it takes, and the promise that they break.
SABOTAGES = {
    "no look for later changes": (Compared, "overwritten", always([]), "a command", 1, OVERWROTE),
    "the whole old thing is sent": (ByField, "restored", the_old_thing, "a PUT", 1, OVERWROTE),
    "no If-Match": (snapshots, "restoring", without_conditions, "a PUT with ETags", 1, OVERWROTE),
    "nothing seems left": (Compared, "left", always([]), "a PUT", 0, UNTRUE),
    "a list of undos is cut short": (
        *(snapshot_rules, "_is_undo_half_done", always(False)),
        *("a command with a reload", 1, UNTRUE),
    ),
    "a step seems to do nothing": (
        *(Whole, "has_acted", always(False)),
        *("a command", 0, "compensated with an effect in place"),
    ),
    "the step's own change is contested": (
        *(Compared, "overwritten", Compared.changed),
        *("a command", 0, "an undo is stuck for nothing"),
    ),
    "a failed step is asked about": (
        *(action_rules.probe_rules, "can_settle", always(False)),
        *("a command", 1, "an undo is stuck for nothing"),
    ),
    "the question has no answer": (
        *(advice, "_choices", always([])),
        *("a command", 1, "no advice answers the question"),
    ),
    "a stale reading is trusted": (
        action_rules,
        "_is_stale",
        always(False),
        "a command",
        2,
        OVERWROTE,
    ),
    "a late reading is trusted": (ByField, "explains", always(True), "a PATCH", 2, OVERWROTE),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SABOTAGES)
def test_a_broken_rule_is_caught(name, monkeypatch):
    owner, attribute, broken, update, faults, promise = SABOTAGES[name]
    monkeypatch.setattr(owner, attribute, broken)
    assert caught(saga(UPDATES[update], FAILS), [THIRD_PARTY], faults) == promise


def test_a_question_about_what_was_read_is_caught(monkeypatch):
    monkeypatch.setattr(Whole, "_is_back", always(False))
    assert caught(saga(UPDATES["a command"], FAILS), most_faults=1) == "a needless question"


def test_an_answer_that_leads_nowhere_is_caught(monkeypatch):
    def forgetful(state, event, apply=RunState.apply):
        apply(state, event)
        if event.type == "step_resolved":
            state.steps[event.step].readings.is_overruled = False

    monkeypatch.setattr(RunState, "apply", forgetful)
    monkeypatch.setattr(simulation, "_MOST_PROCESSES", 10)
    promise = caught(saga(UPDATES["a command"], FAILS), [THIRD_PARTY], 1)
    assert promise == "the run cannot be brought to an end"


def test_a_reading_that_is_not_in_the_journal_is_caught(monkeypatch):
    def hoarding(decisions, step, attempts, exists, record=snapshot_rules.record_reading):
        record(decisions, step, attempts, exists)
        step.readings.before = replace(
            step.readings.now, result={**step.readings.before.result, "x": 1}
        )

    monkeypatch.setattr(snapshot_rules, "record_reading", hoarding)
    promise = caught(saga(UPDATES["a command"], FAILS), most_faults=0)
    assert promise == "the replayed state differs from the live one"
