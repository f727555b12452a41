from sagactl.core.notices import Compensate
from tests.core.bench import DONE, DROPPED, REFUSED, Bench
from tests.core.documents import bare, saga, step

ITEMS = ["x", "y", "z"]


def test_a_loop_that_pauses_finishes_its_other_items_and_retries_only_the_failed():
    run = Bench(saga(step("a", foreach=ITEMS, on_failure="pause"), bare("b")))
    for index, outcome in enumerate((DONE, REFUSED, DONE)):
        run.end(f"a[{index}]", outcome)
    assert (run.state.status, run.state.error) == ("paused", "a[1]: refused")
    run.resume()
    assert run.doing == ["forward a[1]"]
    run.end("a[1]")
    assert (run.doing, run.state.error) == (["forward b"], None)


def test_a_loop_past_the_hosts_limit_fails_and_leaves_room_for_finally():
    document = saga(step("a", foreach=ITEMS), step("b", foreach=ITEMS))
    run = Bench(document | {"finally": [bare("tidy", foreach=ITEMS)]}, most_steps=7)
    while run.in_flight:
        run.end(next(iter(run.in_flight)))
    assert "b: the run would pass the limit here of 7 steps" in run.state.error
    assert (run.state.status, run.status_of("tidy")) == ("compensated", "completed")


def test_a_loop_keeps_as_many_items_in_flight_as_it_may():
    run = Bench(saga(step("a", foreach=ITEMS, concurrency=2)))
    assert list(run.in_flight) == ["a[0]", "a[1]"]
    run.end("a[1]")
    assert list(run.in_flight) == ["a[0]", "a[2]"]


def test_a_stuck_item_holds_back_the_earlier_steps_but_not_the_other_items():
    run = Bench(saga(step("first"), step("a", foreach=ITEMS)))
    for path in ("first", "a[0]", "a[1]"):
        run.end(path)
    run.end("a[2]", REFUSED)
    run.end("a[1]", REFUSED)
    run.end("a[0]")
    assert (run.state.status, run.status_of("first")) == ("stuck", "completed")


def test_a_tolerated_step_in_doubt_is_compensated_with_the_rest():
    run = Bench(saga(step("a", on_failure="continue"), bare("b"), attempts=1))
    run.end("a", DROPPED)
    assert (run.status_of("a"), run.state.error) == ("failed", None)
    run.end("b", REFUSED)
    assert run.doing == ["compensation a"]


def test_outputs_that_cannot_be_worked_out_pause_the_run():
    run = Bench(saga(step("a"), outputs={"id": "${{ steps.a.missing }}"}))
    run.end("a")
    assert (run.state.status, run.doing) == ("paused", [])
    assert run.state.error.startswith("outputs: ")


def test_finally_waits_until_the_run_is_no_longer_stuck_and_sees_how_it_ended():
    run = Bench(saga(step("a"), bare("b"), cleanup=[bare("z")]))
    run.end("a")
    run.end("b", REFUSED)
    run.end("a", REFUSED)
    assert (run.state.status, run.doing) == ("stuck", [])
    run.resume()
    run.end("a")
    seen = run.in_flight["z"].names["run"]
    assert (seen["status"], seen["error"]) == ("compensated", "b: refused")


def test_finally_does_not_run_while_the_run_is_paused():
    run = Bench(saga(step("a"), cleanup=[bare("z")], on_failure="pause"))
    run.end("a", REFUSED)
    assert (run.state.status, run.doing) == ("paused", [])


def test_a_failing_finally_makes_the_run_stuck_and_undoes_nothing():
    run = Bench(saga(step("a"), cleanup=[bare("z")]))
    run.end("a")
    run.end("z", REFUSED)
    assert (run.state.status, run.status_of("a")) == ("stuck", "completed")
    run.resume()
    run.end("z")
    assert (run.state.status, run.state.error) == ("completed", None)


def test_finally_runs_again_under_a_new_key_when_a_completed_run_is_compensated():
    run = Bench(saga(step("a"), cleanup=[bare("z")]))
    run.end("a")
    run.end("z")
    run.restart(Compensate())
    run.end("a")
    run.end("z#2")
    assert run.state.status == "compensated"
    assert len({call.key for call in run.calls}) == 4
