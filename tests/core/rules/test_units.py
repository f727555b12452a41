"""`on_failure: undo` and `max_failures`, one move at a time."""

from functools import partial

import pytest

from sagactl.core.notices import Compensate, Resolve, Resume, Verdict
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.rules.amend import amend
from sagactl.core.state import RunState
from sagactl.errors import UsageError
from sagactl.spec.compiler import compile_plan
from tests.core.bench import BUSY, DONE, IDENTITY, REFUSED, Bench
from tests.core.documents import FILE, INPUTS, bare, command, saga, step

HALFWAY = Outcome(Ending.HALFWAY, {"exit_code": 1}, error="exit 1")


def hosts(count=3, steps=None, **keys):
    steps = steps or [step("a"), step("b")]
    return {"id": "h", "foreach": [f"web{n}" for n in range(count)], "steps": steps, **keys}


def play(bench, outcomes=None):
    """Ends every call, as `outcomes` says or else well. Returns the calls in that order."""
    made = []
    while bench.in_flight:
        made.append(doing := bench.doing[0])
        bench.end(doing.split()[1], (outcomes or {}).get(doing, DONE))
    return made


def failing(*indexes):
    return {f"forward h[{index}].b": REFUSED for index in indexes}


def undone(calls):
    return [call.split()[1] for call in calls if call.startswith("compensation")]


def amended(bench, document):
    plan = compile_plan({FILE: document}, FILE)
    replay = partial(RunState(plan, IDENTITY, INPUTS).replay, bench.events)
    event = amend(bench.state, replay, plan, by="ada", note="", diff="", now=bench.now)
    bench.events.append(event)
    bench._plan = plan
    bench.resume()


def test_a_failed_item_is_undone_alone_and_not_again_with_the_run():
    bench = Bench(saga(hosts(on_failure="undo")))
    assert undone(play(bench, failing(1))) == ["h[1].a"]
    assert (bench.state.status, bench.state.error) == ("completed", None)
    bench.restart(Compensate())
    assert undone(play(bench)) == ["h[2].b", "h[2].a", "h[0].b", "h[0].a"]
    assert bench.state.status == "compensated"


def test_expressions_name_the_failed_items_and_why():
    outputs = {
        "bad": "${{ steps.h.failed }}",
        "states": "${{ steps.h | map(attribute='state') | list }}",
        "why": "${{ steps.h[1].error }}",
        "inside": "${{ steps.h[1].a.state }}",
    }
    bench = Bench(saga(hosts(on_failure="undo"), outputs=outputs))
    play(bench, failing(1) | {"forward h[2].a": REFUSED})
    assert bench.state.outputs == {
        "bad": ["web1", "web2"],
        "states": ["completed", "failed", "failed"],
        "why": "refused",
        "inside": "compensated",
    }


@pytest.mark.parametrize(
    ("most", "count", "allowed"),
    [(0, 3, 0), (2, 4, 2), ("0%", 3, 0), ("50%", 5, 2), ("29%", 100, 29), ("12.5%", 8, 1)],
)
def test_the_run_unwinds_at_the_first_failure_past_the_threshold(most, count, allowed):
    bench = Bench(saga(hosts(count, max_failures=most)))
    play(bench, failing(*range(allowed)))
    assert bench.state.status == "completed"
    bench = Bench(saga(hosts(count, max_failures=most)))
    calls = play(bench, failing(*range(count)))
    assert bench.state.status == "compensated"
    assert undone(calls) == [f"h[{index}].a" for index in range(allowed + 1)]
    assert bench.status_of(f"h[{allowed + 1}]") == "pending"


def test_every_item_may_fail_under_100_percent():
    bench = Bench(saga(hosts(max_failures="100%")))
    play(bench, failing(0, 1, 2))
    assert bench.state.status == "completed"


def test_a_threshold_with_a_bad_value_fails_the_loop_before_any_item():
    bench = Bench(saga(hosts(max_failures="${{ inputs.yes }}")))
    assert (bench.state.status, bench.calls) == ("compensated", [])
    assert "max_failures cannot be 'true'" in bench.state.error


def test_an_item_counts_before_its_other_branch_or_its_undo_has_ended():
    both = {"id": "h", "foreach": [0, 1, 2], "parallel": [step("a"), step("b")]}
    bench = Bench(saga(both | {"concurrency": 2, "max_failures": 0}))
    bench.end("h[0].b", REFUSED)
    bench.end("h[1].a")
    bench.end("h[1].b")
    assert bench.doing == ["forward h[0].a"]


def test_a_failure_cancels_the_waits_of_its_own_item_only():
    waits = [{"id": "nap", "sleep": "1m"}, {"id": "ask", "approval": {}}, step("b")]
    loop = {"id": "h", "foreach": [0, 1], "parallel": waits, "concurrency": 2}
    bench = Bench(saga(loop | {"on_failure": "undo"}))
    bench.end("h[0].b", REFUSED)
    assert [waiter.path for waiter in bench.state.waiting] == ["h[1].nap", "h[1].ask"]


def test_an_undo_that_backs_off_gives_its_place_to_the_next_item():
    bench = Bench(saga(hosts(on_failure="undo")))
    bench.end("h[0].a")
    bench.end("h[0].b", REFUSED)
    bench.end("h[0].a", BUSY)
    assert bench.doing == ["forward h[1].a"]
    bench.wake()
    assert bench.doing == ["forward h[1].a"]
    assert play(bench)[2:4] == ["compensation h[0].a", "forward h[2].a"]


def test_the_rollback_of_the_run_does_not_wait_for_an_undo_that_backs_off():
    bench = Bench(saga(hosts(max_failures=1)))
    calls = play(bench, failing(0, 2) | {"compensation h[0].a": BUSY})
    assert undone(calls) == ["h[0].a", "h[2].a", "h[1].b", "h[1].a", "h[0].a"]
    assert bench.state.status == "stuck"


@pytest.mark.parametrize("repair", [[], [Resolve("h[0].a", Verdict.UNDONE, "ada", "by hand")]])
def test_a_stuck_undo_holds_up_the_later_steps_but_not_the_other_items(repair):
    bench = Bench(saga(hosts(on_failure="undo"), bare("z")))
    calls = play(bench, failing(0) | {"compensation h[0].a": REFUSED})
    assert (bench.state.status, calls[-1]) == ("stuck", "forward h[2].b")
    bench.restart(*repair, Resume())
    assert play(bench) == ["compensation h[0].a", "forward z"][len(repair) :]
    assert bench.state.status == "completed"


@pytest.mark.parametrize(
    ("verdict", "undos"), [(Verdict.UNDO, ["h[0].b", "h[0].a"]), (Verdict.KEEP, ["h[0].a"])]
)
def test_an_item_whose_script_stopped_halfway_waits_for_a_decision(verdict, undos):
    bench = Bench(saga(hosts(steps=[step("a"), step("b", command)], on_failure="undo")))
    calls = play(bench, {"forward h[0].b": HALFWAY})
    assert (bench.state.status, undone(calls), calls[-1]) == ("paused", [], "forward h[0].b")
    assert bench.state.error.endswith("as that needed a decision (h[0].b: exit 1)")
    assert bench.status_of("h[1]") == "pending"
    bench.restart(Resolve("h[0].b", verdict, "ada", "looked"), Resume())
    assert (undone(play(bench)), bench.state.status) == (undos, "completed")


def test_a_lost_step_that_is_undone_on_request_lets_the_run_go_on():
    bench = Bench(saga(step("a", command, on_failure="undo"), bare("z")))
    play(bench, {"forward a": LOST})
    assert bench.state.status == "paused"
    bench.restart(Resolve("a", Verdict.UNDO, "ada", "looked"), Resume())
    assert (play(bench), bench.state.status) == (["compensation a", "forward z"], "completed")


def test_items_lost_in_a_crash_stop_the_loop_but_undo_nothing():
    bench = Bench(saga(step("h", command, foreach=[0, 1, 2], concurrency=2, max_failures=0)))
    play(bench, {"forward h[0]": LOST, "forward h[1]": LOST})
    assert (bench.state.status, len(bench.calls)) == ("paused", 2)
    bench.resume(retry=True)
    assert play(bench) == ["forward h[0]", "forward h[1]", "forward h[2]"]


def test_only_its_own_pivot_keeps_an_item_in_place():
    steps = [step("a"), bare("p", pivot=True), step("b")]
    bench = Bench(saga(hosts(steps=steps, on_failure="undo")))
    assert undone(play(bench, failing(2) | {"forward h[1].p": REFUSED})) == ["h[1].a"]
    assert bench.state.status == "paused"
    assert "its pivot, h[2].p" in bench.state.error


def test_a_loop_past_its_threshold_fails_the_unit_around_it():
    inner = hosts(2, max_failures=0)
    bench = Bench(saga({"id": "r", "foreach": [0, 1], "steps": [inner], "on_failure": "undo"}))
    calls = play(bench, {"forward r[0].h[1].b": REFUSED})
    assert undone(calls) == ["r[0].h[1].a", "r[0].h[0].b", "r[0].h[0].a"]
    assert (bench.state.status, calls[-1]) == ("completed", "forward r[1].h[1].b")


def test_a_resume_does_not_lift_the_threshold_but_an_amendment_can():
    bench = Bench(saga(hosts(max_failures=0), on_failure="pause"))
    assert undone(play(bench, failing(0))) == ["h[0].a"]
    bench.resume()
    assert (bench.state.status, bench.doing) == ("paused", [])
    amended(bench, saga(hosts(max_failures=1), on_failure="pause"))
    assert play(bench)[0] == "forward h[1].a"
    assert bench.state.status == "completed"


def test_an_amendment_cannot_add_a_compensation_to_what_has_been_undone():
    def document(first):
        return saga(hosts(1, [first, step("b")], on_failure="undo"), bare("z", on_failure="pause"))

    bench = Bench(document(bare("a")))
    play(bench, failing(0) | {"forward z": REFUSED})
    with pytest.raises(UsageError, match=r"h\[0\] has been undone"):
        amended(bench, document(step("a")))


def test_continue_on_the_saga_keeps_the_good_items_of_a_loop_past_its_threshold():
    loop = hosts(steps=[step("a"), step("b")], max_failures=0)
    bench = Bench(saga(loop, step("after"), on_failure="continue"))
    calls = play(bench, failing(1))
    assert (undone(calls), calls[-1]) == (["h[1].a"], "forward after")
    assert bench.state.status == "completed"
