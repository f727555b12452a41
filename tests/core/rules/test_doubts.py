"""Doubts that outlast a pause or a probe."""

import pytest
from msgspec.structs import replace

from sagactl.core.effects import effects_of
from sagactl.core.notices import Compensate, Interrupt, Resolve, Resume, Verdict
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.rules.consent import awaiting_consent
from tests.core.bench import DONE, REFUSED, Bench
from tests.core.documents import command, saga, step
from tests.simulation import ordinary_steps as o
from tests.simulation.advice import report_of

TAKEN = Outcome(Ending.TAKEN, {"status": 409}, "HTTP 409")
UNANSWERED = Outcome(Ending.UNANSWERED, error="timed out")


def summary(bench):
    return {
        name: [s.path for s in steps] for name, steps in effects_of(bench.state).items() if steps
    }


def probe_finds_nothing(bench):
    """Its first no comes while the request may still land, so it is asked again."""
    bench.end("a", REFUSED)
    assert bench.wake() == 10
    assert bench.doing == ["probe a"]
    bench.end("a", REFUSED)


def test_a_name_that_was_taken_before_a_pause_is_not_undone_unasked():
    bench = Bench(saga(o.named("a", on_failure="pause")))
    bench.end("a", TAKEN)
    bench.resume()
    bench.end("a", UNANSWERED)
    bench.tell(Compensate())
    assert (bench.state.status, bench.doing) == ("paused", [])
    assert [step.path for step in awaiting_consent(bench.state)] == ["a"]


def test_a_request_that_a_probe_did_not_find_is_named_however_late_the_rollback():
    bench = Bench(saga(o.named("a", probe=o.LOOKUP, on_failure="pause"), attempts=1))
    bench.end("a", UNANSWERED)
    probe_finds_nothing(bench)
    bench.now += 3600
    bench.tell(Compensate())
    assert (bench.state.status, summary(bench)) == ("compensated", {"may_land": ["a"]})


def test_a_probe_that_finds_nothing_an_hour_later_is_believed():
    bench = Bench(saga(o.named("a", probe=o.LOOKUP), attempts=1))
    bench.end("a", UNANSWERED)
    bench.now += 3600
    bench.end("a", REFUSED)
    assert (bench.state.status, summary(bench)) == ("compensated", {})


def test_a_request_sent_again_on_a_probes_word_is_named():
    bench = Bench(saga(o.numbered("a", probe=o.LOOKUP)))
    bench.end("a", UNANSWERED)
    probe_finds_nothing(bench)
    bench.wake()
    bench.end("a", DONE)
    assert summary(bench) == {"in_place": ["a"], "repeated": ["a"]}


def test_what_appears_after_an_unanswered_request_is_not_kept_as_if_it_had_existed():
    first = o.named("a", probe=o.LOOKUP, if_exists="keep", on_failure="pause")
    bench = Bench(saga(first, attempts=1))
    for outcome in (REFUSED, UNANSWERED):
        bench.end("a", outcome)
    probe_finds_nothing(bench)
    bench.resume()
    bench.end("a", DONE)
    assert (bench.state.status, summary(bench)) == ("paused", {"in_doubt": ["a"]})
    assert [step.path for step in awaiting_consent(bench.state)] == ["a"]


def test_no_choice_is_offered_about_a_step_that_was_interrupted_while_being_tried():
    bench = Bench(saga(o.named("a", idempotent=True), attempts=3))
    bench.end("a", UNANSWERED)
    bench.wake()
    bench.end("a", replace(TAKEN, ending=Ending.MAYBE_TAKEN))
    bench.tell(Interrupt(2, pause=True))
    commands = [command for command, _ in report_of(bench.state).next_commands()]
    assert [command for command in commands if "compensate" in command] == ["sagactl compensate ID"]


def test_nothing_is_repeated_or_undone_while_a_process_of_the_step_may_live():
    poll = {"until": "result.good"}
    bench = Bench(saga(step("first"), step("a", command, idempotent=True, poll=poll)))
    bench.end("first")
    bench.tell(Compensate())
    bench.end("a", Outcome(Ending.UNSTOPPED, error="it cannot be stopped"))
    assert (bench.state.status, bench.doing) == ("paused", [])
    bench.tell(Compensate(undo=["a"]))
    assert bench.doing == ["compensation a"]


@pytest.mark.parametrize("is_halfway", [True, False])
def test_a_command_that_failed_and_is_then_lost_is_not_undone_unasked(is_halfway):
    bench = Bench(saga(o.script("a", on_failure="pause"), attempts=1))
    ending = Ending.HALFWAY if is_halfway else Ending.FAILED
    bench.end("a", Outcome(ending, {"exit_code": 1}, "exit 1"))
    if is_halfway:
        bench.tell(Resolve("a", Verdict.NOT_DONE, "ada", "looked"))
    bench.resume()
    bench.end("a", LOST)
    bench.tell(Compensate())
    assert (bench.state.status, bench.doing) == ("paused", [])
    assert [step.path for step in awaiting_consent(bench.state)] == ["a"]


def test_a_late_success_that_is_sent_again_is_named():
    bench = Bench(saga(o.numbered("a", on_failure="pause")))
    bench.end("a", replace(DONE, ending=Ending.LATE, error="timed out"))
    bench.tell(Resume(retry=True))
    bench.end("a", DONE)
    assert summary(bench) == {"in_place": ["a"], "repeated": ["a"]}


def test_a_question_keeps_back_the_next_step_of_another_branch_through_a_resume():
    beside = {"id": "beside", "steps": [step("slow"), step("later")]}
    asking = {"id": "in", "steps": [{"id": "deep", "steps": [o.script("a")]}]}
    bench = Bench(saga({"id": "both", "parallel": [beside, asking]}))
    bench.end("a", Outcome(Ending.HALFWAY, {"exit_code": 1}, "exit 1"))
    bench.end("slow")
    bench.resume()
    assert (bench.state.status, len(bench.calls)) == ("paused", 2)
    bench.restart(Resolve("a", Verdict.DONE, "ada", "finished it"), Resume())
    assert bench.doing == ["forward later"]
