from msgspec.structs import replace

from sagactl.core.notices import Answer, Compensate, Resume
from tests.core.bench import BUSY, START, Bench
from tests.core.documents import bare, saga, step

ASK = {"id": "ask", "approval": {"timeout": "1h"}}


def answer(at, approved=True, note=""):
    return Answer("ask", approved, "ada", at, note)


def test_a_short_sleep_is_waited_out_in_the_process():
    run = Bench(saga({"id": "nap", "sleep": "5m"}))
    assert not run.machine.at_rest
    assert run.wake() == 300
    assert run.state.status == "completed"


def test_a_long_sleep_parks_the_run_until_it_is_due():
    run = Bench(saga({"id": "nap", "sleep": "1h"}))
    run.now += 60
    run.resume()
    assert (run.state.status, run.state.due_at) == ("waiting", START + 3600)
    run.now = run.state.due_at
    run.resume()
    assert run.state.status == "completed"


def test_a_run_parks_only_once_nothing_is_in_flight():
    run = Bench(saga({"id": "both", "parallel": [ASK, step("a")]}))
    assert run.state.status == "running"
    run.end("a")
    assert (run.state.status, run.state.due_at) == ("waiting", START + 3600)


def test_a_request_to_compensate_cuts_a_wait_short():
    run = Bench(saga(step("a"), {"id": "nap", "sleep": "1h"}))
    run.end("a")
    run.restart(Compensate())
    assert (run.status_of("nap"), run.doing) == ("cancelled", ["compensation a"])


def test_an_answer_given_in_time_counts_however_late_it_is_read():
    run = Bench(saga(ASK))
    run.now += 7200
    run.restart(answer(START + 10), Resume())
    assert run.state.status == "completed"
    assert run.state.steps["ask"].answer.items() >= {"by": "ada", "answered_at": START + 10}.items()
    assert run.count("run_resumed") == 1


def test_an_answer_after_the_expiry_is_refused_even_if_nobody_noticed_the_expiry():
    run = Bench(saga(ASK))
    run.now += 3600
    run.restart(answer(run.now), Resume())
    assert run.count("request_refused") == 1
    assert run.state.error == "ask: nobody answered within 3600s"


def test_of_two_answers_only_the_first_counts():
    run = Bench(saga(ASK))
    run.restart(answer(START, approved=False, note="too risky"), answer(START), Resume())
    assert (run.state.status, run.state.error) == ("compensated", "ask: rejected by ada: too risky")


def test_an_answer_that_comes_just_as_the_run_parks_sets_it_going():
    run = Bench(saga(ASK, step("a")))
    run.tell(answer(START))
    assert run.doing == ["forward a"]


def test_a_deadline_shortens_forward_attempts_and_never_a_compensation():
    run = Bench(saga(step("a"), bare("b"), deadline="10s"))
    run.now += 4
    run.end("a")
    assert run.in_flight["b"].timeout_s == 6
    run.end("b", replace(BUSY, retry_after_s=60))
    assert run.wake() == 6
    assert run.state.error == "the deadline of 10s has passed"
    assert (run.doing, run.in_flight["a"].timeout_s) == (["compensation a"], 30)
    run.end("a", BUSY)
    run.wake()
    assert run.doing == ["compensation a"]


def test_a_parked_run_is_due_at_its_deadline():
    run = Bench(saga(ASK, deadline="30m"))
    assert (run.state.status, run.state.due_at) == ("waiting", START + 1800)


def test_a_crash_does_not_extend_the_deadline_but_resuming_a_pause_does():
    run = Bench(saga(bare("a"), bare("b"), deadline="10s", on_failure="pause"))
    run.now += 20
    run.resume()
    run.end("a")
    assert run.state.status == "paused"
    run.resume()
    assert (run.doing, run.in_flight["b"].timeout_s) == (["forward b"], 10)
