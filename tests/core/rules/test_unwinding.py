import pytest
from msgspec.structs import replace

from sagactl.core.notices import Compensate, Interrupt
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.state import RunState
from sagactl.errors import JournalError
from tests.core.bench import BUSY, DONE, DROPPED, IDENTITY, NOT_GOOD, REFUSED, Bench
from tests.core.documents import GOOD, INPUTS, bare, http, saga, step


def failed_after(*steps, **keys):
    run = Bench(saga(*steps, bare("last"), **keys))
    for done in steps:
        run.end(done["id"])
    run.end("last", REFUSED)
    return run


def test_a_lost_reply_is_compensated_although_every_retry_failed_to_connect():
    run = Bench(saga(step("a"), attempts=3))
    for outcome in (DROPPED, BUSY):
        run.end("a", outcome)
        run.wake()
    run.end("a", BUSY)
    assert run.doing == ["compensation a"]


def test_a_compensation_has_its_own_key_and_names_the_forward_one():
    forward, _, undo = failed_after(step("a")).calls
    assert undo.forward_key == forward.forward_key == forward.key != undo.key


def test_a_crash_while_unwinding_repeats_only_the_unfinished_compensation():
    run = failed_after(step("a"), step("b"))
    run.end("b")
    key = run.in_flight["a"].key
    run.resume()
    run.end("a", LOST)
    assert (run.doing, run.in_flight["a"].key) == (["compensation a"], key)


@pytest.mark.parametrize(
    ("outcome", "status"), [(DONE, "compensated"), (replace(REFUSED, error="gone"), "stuck")]
)
def test_the_first_error_outlasts_the_compensation(outcome, status):
    run = failed_after(step("a"))
    run.end("a", outcome)
    run.resume()
    if run.doing:
        run.end("a", outcome)
    assert (run.state.status, run.state.error) == (status, "last: refused")


def test_a_sibling_that_fails_later_does_not_replace_the_first_error():
    run = Bench(saga({"id": "both", "parallel": [step("a"), step("b")]}))
    run.end("b", REFUSED)
    assert (run.state.status, run.doing) == ("running", ["forward a"])
    run.end("a", REFUSED)
    assert run.state.error == "b: refused"


def test_order_comes_from_sequence_numbers_when_the_clock_steps_back():
    run = Bench(saga(step("a"), step("b"), bare("c")))
    for id, outcome in (("a", DONE), ("b", DONE), ("c", REFUSED)):
        run.now -= 100
        run.end(id, outcome)
    run.now -= 100
    run.resume()
    assert run.doing == ["compensation b"]
    assert run.in_flight["b"].timeout_s == 30
    assert [event.seq for event in run.events] == list(range(1, len(run.events) + 1))


def test_a_journal_with_a_gap_is_reported_as_damaged():
    run = failed_after(step("a"))
    with pytest.raises(JournalError, match="event 3 is missing"):
        RunState(run.state.plan, IDENTITY, INPUTS).replay(run.events[:2] + run.events[3:])


def test_a_stuck_run_is_due_again_ever_later():
    run = failed_after(step("a"))
    delays = []
    for _ in range(3):
        run.end("a", REFUSED)
        delays.append(run.state.due_at - run.now)
        run.resume()
    assert delays == pytest.approx([300, 600, 1200])


@pytest.mark.parametrize(("keys", "doing"), [({}, []), ({"on_stuck": "continue"}, ["a"])])
def test_a_stuck_step_holds_the_earlier_ones_unless_it_lets_them_go(keys, doing):
    run = failed_after(step("a"), step("b", **keys))
    run.end("b", REFUSED)
    assert list(run.in_flight) == doing


def test_a_compensation_that_lacks_its_own_result_lets_the_earlier_steps_unwind():
    needy = step("b", compensate=http("undo/${{ steps.b.json.id }}"))
    run = Bench(saga(step("a"), needy, attempts=1))
    run.end("a")
    run.end("b", DROPPED)
    run.end("b", Outcome(Ending.UNBUILT, error="no result"))
    run.end("a")
    assert (run.state.status, run.status_of("a")) == ("stuck", "compensated")


def test_a_compensation_that_took_effect_but_disappointed_is_repeated_only_with_consent():
    run = failed_after(step("a", compensate=http("refund", idempotent=False, expect=GOOD)))
    run.end("a", NOT_GOOD)
    run.resume()
    assert (run.state.status, run.doing) == ("stuck", [])
    run.resume(retry=True)
    assert run.doing == ["compensation a"]


def test_a_failure_after_a_pivot_pauses_and_only_force_unwinds():
    run = failed_after(step("a"), bare("b", pivot=True))
    run.tell(Compensate())
    assert (run.state.status, run.events[-1].type) == ("paused", "request_refused")
    run.tell(Compensate(force=True))
    assert run.doing == ["compensation a"]


@pytest.mark.parametrize(("pause", "status"), [(True, "paused"), (False, "running")])
def test_a_signal_starts_no_rollback(pause, status):
    run = Bench(saga(step("a"), step("b")))
    run.end("a")
    run.tell(Interrupt(2, pause))
    assert (run.machine.at_rest, run.state.status, len(run.calls)) == (True, status, 2)
