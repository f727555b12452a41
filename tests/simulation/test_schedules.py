"""Every schedule of a few faults, on sagas that are small enough to allow it."""

import pytest

from tests.core.documents import FILE, GOOD, NEVER, bare, command, http, saga, step
from tests.simulation.expectations import Saga
from tests.simulation.luck import SCALE, every_schedule
from tests.simulation.people import AT_REST, WHILE_LIVE
from tests.simulation.simulation import explore

SMALL = {
    "two services": saga(step("a"), step("b")),
    "a command that cannot be repeated": saga(step("a", command), bare("b"), attempts=1),
    "a pivot": saga(step("a"), bare("b", pivot=True), attempts=1),
    "a probe": saga(step("a", idempotent=False, probe=http("probe", refused=[404])), attempts=1),
    "two at once": saga({"id": "p", "parallel": [step("a"), step("b")]}, attempts=1),
}
# These get a third fault only when asked to go deeper.
LARGER = {
    "three services": saga(step("a"), step("b"), step("c")),
    "a list of compensations": saga(
        step("a", compensate=[http("undo/0"), command("undo/1", idempotent=False, expect=GOOD)]),
        bare("b"),
    ),
    "a loop that pauses": saga(step("a", foreach=[1, 2], on_failure="pause"), bare("b")),
    "a loop whose undos back off": saga(step("a", foreach=[1, 2]), bare("b", idempotent=False)),
    "a skip and a finally": saga(step("a", when=NEVER), step("b"), cleanup=[bare("z")]),
    "a poll": saga(step("a", poll={"until": GOOD, "every": "5s", "timeout": "5s"}), bare("b")),
    "a step that lets go": saga(step("a"), step("b", on_stuck="continue"), attempts=1),
    "a threshold": saga(step("a", foreach=[1, 2, 3], concurrency=2, max_failures=1), attempts=1),
    "a group that is undone alone": saga(
        {"id": "g", "steps": [step("a"), step("b", command)], "on_failure": "undo"}, bare("z")
    ),
}
MEDDLED_WITH = {
    "a pivot": saga(step("a", command), bare("b", pivot=True), attempts=1),
    "an approval": saga(step("a"), {"id": "ask", "approval": {}}, attempts=1),
    "an escalation": saga(step("a", on_failure="pause"), attempts=1, escalate=[bare("z", command)]),
}
DEEPER = SCALE > 1


def endings(document, most_faults, record_property, whims=()):
    statuses = [state.status for state in explore(Saga({FILE: document}), most_faults, whims)]
    record_property("schedules", len(statuses))
    return set(statuses)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.slow
def test_a_small_saga_keeps_its_promises_under_any_three_faults(name, record_property):
    assert endings(SMALL[name], 3, record_property) == {"completed", "compensated"}


@pytest.mark.parametrize("name", LARGER)
def test_a_larger_saga_keeps_its_promises_under_any_few_faults(name, record_property):
    assert endings(LARGER[name], 2 + DEEPER, record_property) == {"completed", "compensated"}


@pytest.mark.parametrize("name", MEDDLED_WITH)
def test_the_promises_hold_whenever_an_operator_steps_in(name, record_property):
    found = endings(MEDDLED_WITH[name], 2 + DEEPER, record_property, (*WHILE_LIVE, *AT_REST))
    assert found == {"completed", "compensated"}


def test_the_search_visits_each_schedule_once():
    seen = [
        "".join(schedule.fault("xy") or "-" for _ in range(3)) for schedule in every_schedule(2)
    ]
    assert len(seen) == len(set(seen)) == 1 + 3 * 2 + 3 * 4
