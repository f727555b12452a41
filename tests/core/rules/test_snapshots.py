"""What the machine makes of each reading of a snapshot."""

import pytest

from sagactl.core.effects import effects_of
from sagactl.core.notices import Compensate, Resolve, Resume, Verdict
from sagactl.core.outcomes import Ending, Outcome
from sagactl.errors import UsageError
from tests.core.bench import BUSY, DONE, DROPPED, REFUSED, Bench
from tests.core.documents import bare, command, http, saga, step
from tests.core.rules.test_units import amended

UNREADABLE = Outcome(Ending.REJECTED, error="forbidden")
UNANSWERED = Outcome(Ending.UNANSWERED, error="timed out")
HALFWAY = Outcome(Ending.HALFWAY, error="exit 1")


def update(action=command, **keys):
    return step("a", action, snapshot=command("get"), **keys)


def reads(text):
    return Outcome(Ending.DONE, {"exit_code": 0, "stdout": text, "stderr": ""})


def doing(bench):
    """The moment of the reading that `a` has in flight, or else the direction of its call."""
    call = bench.in_flight.get("a")
    return call and (call.action.moment or call.role)


def play(bench, **outcomes):
    """Ends each of these calls of `a` in turn. A text is what a reading finds."""
    for name, outcome in outcomes.items():
        assert doing(bench) == name
        bench.end("a", reads(outcome) if isinstance(outcome, str) else outcome)
    return bench


def headings(bench):
    groups = effects_of(bench.state)
    return {name for name, steps in groups.items() if bench.state.steps["a"] in steps}


def unwinding(a=None, *earlier, attempts=1):
    """`a` has changed "old" to "new", and a later step has failed."""
    bench = Bench(saga(*earlier, a or update(), bare("z"), attempts=attempts))
    for spec in earlier:
        bench.end(spec["id"])
    play(bench, before="old", forward=DONE, after="new").end("z", REFUSED)
    return bench


# Before and after the step


def test_a_step_whose_snapshot_cannot_be_read_fails_with_no_effect():
    bench = play(Bench(saga(update())), before=UNREADABLE)
    assert (bench.state.status, len(bench.calls), headings(bench)) == ("compensated", 1, set())
    assert bench.state.error == "a: its snapshot cannot be read: forbidden"


def test_the_reading_before_outlives_a_crash():
    bench = play(Bench(saga(update(), bare("z"), attempts=1)), before="old")
    bench.resume()
    play(bench, forward=DONE, after="new").end("z", REFUSED)
    play(bench, now="new", compensation=DONE, undone="old")
    assert headings(bench) == {"undone", "verified"}


@pytest.mark.parametrize("ending", [DONE, HALFWAY, DROPPED], ids=lambda o: o.ending)
def test_a_step_that_changed_nothing_is_not_undone(ending):
    bench = play(
        Bench(saga(update(), bare("z"), attempts=1)), before="old", forward=ending, after="old"
    )
    if ending is DONE:
        bench.end("z", REFUSED)
    assert (bench.state.status, headings(bench)) == ("compensated", set())
    assert "compensation" not in [call.role for call in bench.calls]


@pytest.mark.parametrize("ending", [HALFWAY, DROPPED], ids=lambda o: o.ending)
def test_a_failed_step_that_acted_still_fails_and_is_undone_unasked(ending):
    bench = play(Bench(saga(update(), attempts=1)), before="old", forward=ending, after="half")
    play(bench, now="half", compensation=DONE, undone="old")
    assert (bench.state.status, headings(bench)) == ("compensated", {"undone", "verified"})
    assert bench.state.error == f"a: {ending.error}"


def test_a_step_that_changed_nothing_is_retried_from_a_fresh_reading():
    bench = Bench(saga(update(http, idempotent=False), bare("z")))
    play(bench, before="old", forward=DROPPED, after="old").wake()
    play(bench, before="theirs", forward=DONE, after="new").end("z", REFUSED)
    play(bench, now="new", compensation=DONE, undone="theirs")
    assert headings(bench) == {"undone", "verified"}


def test_a_request_that_may_land_is_given_its_settle():
    bench = Bench(saga(update(http, settle="10s"), attempts=1))
    play(bench, before="old", forward=UNANSWERED, after="old")
    assert bench.wake() == 10
    play(bench, after="new", now="new", compensation=DONE, undone="old")
    assert bench.state.status == "compensated"


def test_after_a_202_that_has_changed_nothing_the_undo_looks_again():
    accepted = Outcome(Ending.DONE, {"status": 202})
    bench = Bench(saga(update(http), bare("z"), attempts=1))
    play(bench, before="old", forward=accepted, after="old").end("z", REFUSED)
    play(bench, now="new")
    assert (bench.state.status, headings(bench)) == ("paused", {"in_place"})


def test_a_step_that_a_person_has_done_by_hand_is_not_taken_to_be_as_before():
    http = {"method": "PUT", "url": "http://service/x", "json": {"n": 2}}
    a = {"id": "a", "http": http, "compensate": "restore", "on_failure": "pause"}
    old, new = (
        Outcome(Ending.DONE, {"status": 200, "headers": {}, "text": f'{{"n": {n}}}'})
        for n in (1, 2)
    )
    bench = play(Bench(saga(a, bare("z"), attempts=1)), before=old, forward=DROPPED, after=old)
    bench.restart(Resolve("a", Verdict.DONE, "ada", "by hand"), Resume())
    bench.end("z", REFUSED)
    play(bench, now=new, compensation=DONE, undone=old)
    assert headings(bench) == {"undone", "verified"}


# Before and after the undo


def test_nothing_is_sent_for_a_thing_that_is_as_before():
    bench = play(unwinding(), now="old")
    assert (bench.state.status, headings(bench)) == ("compensated", {"undone", "verified"})


def test_a_later_change_pauses_the_run_and_holds_the_earlier_steps():
    bench = play(unwinding(update(), step("first")), now="theirs")
    assert (bench.state.status, bench.status_of("first"), bench.doing) == (
        "paused",
        "completed",
        [],
    )
    assert "a later change to its value" in bench.state.steps["a"].compensation_error


def test_a_step_that_lets_go_has_the_earlier_steps_undone_while_it_waits():
    bench = play(unwinding(update(on_stuck="continue"), step("first")), now="theirs")
    bench.end("first")
    assert (bench.state.status, bench.status_of("first")) == ("paused", "compensated")


def test_a_person_may_have_the_later_change_overwritten():
    bench = play(unwinding(), now="theirs")
    bench.restart(Compensate(undo=["a"]))
    play(bench, now="theirs", compensation=DONE, undone="old")
    assert (bench.state.status, headings(bench)) == ("compensated", {"undone", "verified"})


def test_a_person_may_have_the_later_change_kept():
    bench = play(unwinding(), now="theirs")
    bench.restart(Compensate(keep=["a"]))
    assert (bench.state.status, headings(bench)) == ("compensated", {"kept"})


@pytest.mark.parametrize(("found", "then"), [("theirs", None), ("new", "compensation")])
def test_a_resume_looks_again(found, then):
    bench = play(unwinding(), now="theirs")
    bench.resume()
    assert doing(play(bench, now=found)) == then


def test_each_attempt_at_the_undo_has_a_reading_of_its_own():
    bench = play(unwinding(attempts=2), now="new", compensation=BUSY)
    bench.wake()
    assert play(bench, now="theirs").state.status == "paused"


def test_a_reading_from_before_a_crash_is_too_old_for_the_undo():
    bench = unwinding()
    bench.resume()
    assert bench.in_flight["a"].adopted
    assert play(play(bench, now="new"), now="theirs").state.status == "paused"


def test_an_undo_that_left_half_of_a_text_cannot_be_told_from_a_later_change():
    bench = play(unwinding(attempts=2), now="new", compensation=HALFWAY)
    bench.wake()
    assert play(bench, now="half").state.status == "paused"


def test_an_undo_is_not_sent_blind():
    bench = play(unwinding(), now=UNREADABLE)
    assert (bench.state.status, headings(bench)) == ("stuck", {"in_place"})


def test_an_undo_that_takes_a_moment_to_show_is_verified():
    bench = play(unwinding(), now="new", compensation=DONE, undone="new")
    bench.wake()
    assert headings(play(bench, undone="old")) == {"undone", "verified"}


def test_an_undo_that_does_not_show_is_stuck_and_is_sent_again_on_a_resume():
    bench, waited_s = play(unwinding(), now="new", compensation=DONE, undone="new"), 0
    for _ in range(3):
        waited_s += bench.wake()
        play(bench, undone="new")
    assert (bench.state.status, waited_s, headings(bench)) == ("stuck", 3.5, {"in_place"})
    bench.resume()
    play(bench, now="new", compensation=DONE, undone="old")
    assert bench.state.status == "compensated"


def test_two_steps_that_change_one_thing_are_undone_in_turn():
    bench = Bench(saga(update(), update() | {"id": "b"}, bare("z"), attempts=1))
    play(bench, before="old", forward=DONE, after="new")
    for outcome in (reads("new"), DONE, reads("newer")):
        bench.end("b", outcome)
    bench.end("z", REFUSED)
    for outcome in (reads("newer"), DONE, reads("new")):
        bench.end("b", outcome)
    assert play(bench, now="new", compensation=DONE, undone="old").state.status == "compensated"


# Amendments


def stuck():
    return play(unwinding(), now="new", compensation=REFUSED)


def test_an_amended_undo_is_checked_against_the_same_readings():
    bench = stuck()
    amended(bench, saga(update(compensate=command("better")), bare("z"), attempts=1))
    play(bench, now="new")
    assert bench.calls[-1].action.render(bench.calls[-1].names).program == ["better"]
    assert headings(play(bench, compensation=DONE, undone="old")) == {"undone", "verified"}


def test_an_amended_value_is_taken_from_the_old_readings_too():
    bench = play(unwinding(), now="new at noon")
    a = update() | {"snapshot": command("get", value="result.stdout[:3]")}
    amended(bench, saga(a, bare("z"), attempts=1))
    play(bench, now="new at one", compensation=DONE, undone="old at two")
    assert bench.state.status == "compensated"


def test_an_amendment_cannot_take_away_a_snapshot_that_was_read():
    with pytest.raises(UsageError, match="a has read its snapshot, so it keeps one"):
        amended(stuck(), saga(step("a", command), bare("z")))


def test_an_amendment_cannot_give_a_snapshot_to_a_step_that_is_in_place():
    bench = Bench(saga(step("a", command), bare("z", on_failure="pause"), attempts=1))
    play(bench, forward=DONE).end("z", REFUSED)
    with pytest.raises(UsageError, match="too late for a snapshot"):
        amended(bench, saga(update(), bare("z")))


def test_an_amendment_can_give_a_snapshot_to_a_step_that_did_nothing():
    bench = play(Bench(saga(step("a", command, on_failure="pause"), attempts=1)), forward=REFUSED)
    amended(bench, saga(update(), attempts=1))
    assert play(bench, before="old", forward=DONE, after="new").state.status == "completed"
