"""Steps that change what exists, alone and with a third party who also writes."""

import pytest

from tests.core.documents import NEVER, saga
from tests.simulation.generator import update_saga
from tests.simulation.luck import SCALE
from tests.simulation.people import THIRD_PARTY
from tests.simulation.test_random import ANYTHING, simulate
from tests.simulation.test_schedules import DEEPER, endings
from tests.simulation.update_steps import restored, setting

FAILS = {"id": "z", "assert": NEVER}
UPDATES = {
    "a command": setting("a"),
    "a command that makes it": setting("a", world="absent", has_value=False),
    "a command that can be repeated": setting("a", idempotent=True, has_value=False),
    "a command with two undos": setting("a", "size rest"),
    "a command with two undos, read as text": setting("a", "size rest", has_value=False),
    "a command with a reload": setting("a", "all reload"),
    "a PUT": restored("a", "PUT"),
    "a PUT with ETags": restored("a", "PUT", "etag"),
    "a PUT that makes it": restored("a", "PUT", "absent etag"),
    "a PUT with versions": restored("a", "PUT", "versioned"),
    "a PATCH": restored("a", "PATCH", "etag"),
    "a PATCH that changes nothing": restored("a", "PATCH", "as-wanted"),
    "a DELETE": restored("a", "DELETE", "etag"),
    "a DELETE with versions": restored("a", "DELETE", "versioned"),
}
SHAPES = {
    "two at once": saga({"id": "p", "parallel": [setting("a"), restored("b", "PUT")]}, FAILS),
    "a loop": saga(restored("a", "PATCH", foreach=[1, 2], max_failures=1), FAILS),
    "a unit": saga({"id": "g", "steps": [setting("a"), FAILS], "on_failure": "undo"}),
    "a pause": saga(restored("a", "PUT", on_failure="pause"), FAILS, attempts=1),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", UPDATES)
def test_an_update_is_taken_back_under_any_few_faults(name, record_property):
    most_faults = 2 if DEEPER or name == "a PUT" else 1
    found = endings(saga(UPDATES[name], FAILS), most_faults, record_property, [THIRD_PARTY])
    assert found == {"compensated"}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_updates_in_blocks_keep_their_promises_whoever_steps_in(name, record_property):
    found = endings(SHAPES[name], 1, record_property, [THIRD_PARTY, *ANYTHING])
    assert "compensated" in found
    assert found <= {"completed", "compensated"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "whims",
    [(), (THIRD_PARTY,), ANYTHING, (THIRD_PARTY, *ANYTHING)],
    ids=["alone", "with a third party", "with an operator", "with both"],
)
def test_any_nesting_of_updates_keeps_its_promises(whims):
    events = [event for seed in range(250 * SCALE) for event in simulate(update_saga, seed, whims)]
    assert {"run_completed", "run_compensated", "run_stuck"} <= {event.type for event in events}
    assert any(event.data.get("verified") for event in events)
    assert THIRD_PARTY not in whims or any(event.data.get("asks") for event in events)
