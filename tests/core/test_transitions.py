"""The tables of what a history may hold, and abandoning, which must work from any status."""

import pytest

from sagactl.core.events import Event, EventType
from sagactl.core.notices import Abandon, Compensate, Resume
from sagactl.core.transitions import RUN_TRANSITIONS, STEP_TRANSITIONS
from sagactl.errors import JournalError
from tests.core.bench import REFUSED, Bench
from tests.core.documents import bare, saga, step
from tests.core.state_diagrams import PAGE, redrawn


def test_the_diagrams_are_current():
    page = PAGE.read_text()
    assert page == redrawn(page), "run `python -m tests.core.state_diagrams`"


def test_each_event_is_in_one_table():
    assert sorted([*RUN_TRANSITIONS, *STEP_TRANSITIONS]) == sorted(EventType)


def append(bench, type, **data):
    bench.events.append(Event(len(bench.events) + 1, bench.now, EventType(type), None, data))


@pytest.mark.parametrize(
    "type", ["run_started", "run_resumed", "run_completed", "run_paused", "run_abandoned"]
)
def test_a_compensated_run_cannot_go_on(type):
    bench = Bench(saga(step("a")))
    bench.end("a", REFUSED)
    assert bench.state.status == "compensated"
    append(bench, type, outputs={}, by="ada", note="")
    with pytest.raises(JournalError, match=rf"damaged: event \d+ \({type}\)"):
        bench.restart()


def test_a_fault_can_pause_a_run_before_it_starts():
    bench = Bench(saga(step("a")))
    bench.events.clear()
    append(bench, "run_paused", error="a fault")
    bench.resume()
    bench.end("a")
    assert bench.state.status == "completed"


def test_abandoning_calls_nothing_and_is_final():
    bench = Bench(saga(step("a")))
    bench.restart(Abandon("ada", "gone"))
    assert (bench.state.status, bench.doing) == ("abandoned", [])
    assert bench.events[-1] == Abandon("ada", "gone").as_event(len(bench.events), bench.now)
    bench.restart(Resume(), Compensate(), Abandon("ada", "again"))
    assert (bench.state.status, bench.count("request_refused")) == ("abandoned", 3)


def test_a_run_can_be_abandoned_while_it_escalates():
    bench = Bench(saga(step("a"), on_failure="pause", escalate=[bare("alert")]))
    bench.end("a", REFUSED)
    assert bench.doing == ["forward alert"]
    bench.restart(Abandon("ada", "gone"))
    assert (bench.state.status, bench.doing, bench.machine.at_rest) == ("abandoned", [], True)


def test_a_finished_run_is_not_abandoned():
    bench = Bench(saga(step("a")))
    bench.end("a")
    bench.restart(Abandon("ada", "gone"))
    assert bench.state.status == "completed"
    assert bench.events[-1].data["error"] == "it is already completed"
