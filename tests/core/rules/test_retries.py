import pytest
from msgspec.structs import replace

from sagactl.core.notices import Resume
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.plan import Retry
from tests.core.bench import BUSY, DROPPED, NOT_GOOD, REFUSED, Bench
from tests.core.documents import GOOD, bare, command, http, saga, step

POLL = {"until": GOOD, "every": "5s", "timeout": "12s"}
PROBE = http("probe", refused=[404])


def test_backoff_doubles_up_to_its_cap_less_a_jitter():
    run = Bench(saga(bare("a"), attempts=10))
    shares = []
    for full_s in (0.5, 1, 2, 4, 8, 16, 30, 30):
        run.end("a", BUSY)
        shares.append(run.wake() / full_s)
    assert all(0.75 <= share <= 1 for share in shares)
    assert len(set(shares)) == len(shares)


@pytest.mark.parametrize("factor", [2.0, 1e300])
def test_attempt_2000_does_not_overflow_the_backoff(factor):
    assert Retry(3000, factor=factor).delay_s(2000, jitter=0) == 30


def test_a_step_fails_once_its_attempts_are_used_up_and_all_carry_one_key():
    run = Bench(saga(bare("a"), attempts=2))
    run.end("a", BUSY)
    run.wake()
    run.end("a", BUSY)
    assert (run.state.status, run.state.error) == ("compensated", "a: busy")
    assert [call.attempt for call in run.calls] == [1, 2]
    assert len({call.key for call in run.calls}) == 1


@pytest.mark.parametrize(
    ("asked_s", "least_s", "most_s"),
    [(120, 120, 120), (1e18, 3600, 3600), (0.001, 0.375, 0.5), (-5, 0.375, 0.5)],
)
def test_retry_after_lengthens_the_wait_up_to_an_hour(asked_s, least_s, most_s):
    run = Bench(saga(bare("a")))
    run.end("a", replace(BUSY, retry_after_s=asked_s))
    assert least_s <= run.wake() <= most_s


def test_a_crash_uses_none_of_the_retry_budget():
    run = Bench(saga(bare("a"), attempts=1))
    run.resume()
    assert run.in_flight["a"].adopted
    run.end("a", LOST)
    assert (run.in_flight["a"].adopted, run.in_flight["a"].attempt) == (False, 2)


def test_a_restart_keeps_the_wake_time_of_a_backoff():
    run = Bench(saga(bare("a")))
    run.end("a", replace(BUSY, retry_after_s=60))
    run.now += 45
    run.resume()
    assert run.wake() == 15


def test_a_lost_command_is_repeated_only_with_consent():
    run = Bench(saga(step("a", command)))
    run.resume()
    run.end("a", LOST)
    run.resume()
    assert (run.state.status, run.doing) == ("paused", [])
    run.resume(retry=True)
    assert run.doing == ["forward a"]


def test_consent_counts_even_straight_after_another_resume():
    run = Bench(saga(step("a", command)))
    run.restart(Resume(), Resume(retry=True))
    run.end("a", LOST)
    assert run.doing == ["forward a"]


def test_a_failed_expectation_is_compensated_and_not_retried():
    run = Bench(saga(step("a", expect=GOOD)))
    run.end("a", NOT_GOOD)
    assert run.doing == ["compensation a"]
    assert run.state.error == "a: expect: `result.good` is false (result.good is false)"


def test_a_poll_repeats_with_new_keys_and_failures_use_no_budget():
    run = Bench(saga(bare("a", poll=POLL), attempts=1))
    for outcome in (NOT_GOOD, REFUSED):
        run.end("a", outcome)
        assert run.wake() == 5
    run.end("a")
    assert run.state.status == "completed"
    assert len({call.key for call in run.calls}) == 3
    assert len({call.forward_key for call in run.calls}) == 1


def test_a_poll_has_a_last_round_as_it_runs_out():
    run = Bench(saga(bare("a", poll=POLL)))
    waits = []
    for _ in range(3):
        run.end("a", NOT_GOOD)
        waits.append(run.wake())
    run.end("a", NOT_GOOD)
    assert waits == [5, 5, 2]
    assert run.state.error.startswith("a: poll timed out after 12s")


def test_a_resumed_poll_gets_its_whole_time_again():
    run = Bench(saga(bare("a", poll=POLL, on_failure="pause")))
    run.now += 12
    run.end("a", NOT_GOOD)
    run.resume()
    run.end("a", NOT_GOOD)
    assert run.wake() == 5


def in_doubt(**keys):
    run = Bench(saga(step("a", idempotent=False, probe=PROBE), **keys))
    run.end("a", DROPPED)
    assert run.doing == ["probe a"]
    return run


def test_a_probe_that_succeeds_supplies_the_result():
    run = in_doubt(outputs={"found": "${{ steps.a.good }}"})
    run.end("a")
    assert (run.state.status, run.state.outputs) == ("completed", {"found": True})


def test_a_probe_that_says_no_makes_a_retry_safe():
    run = in_doubt(attempts=2)
    run.end("a", REFUSED)
    run.wake()
    assert run.doing == ["forward a"]


def test_a_probe_that_says_no_spares_the_compensation():
    run = in_doubt(attempts=1)
    run.end("a", REFUSED)
    assert (run.state.status, run.doing) == ("compensated", [])


def test_any_other_answer_to_a_probe_leaves_the_doubt():
    run = in_doubt()
    run.end("a", replace(REFUSED, ending=Ending.REJECTED))
    assert run.doing == ["compensation a"]


@pytest.mark.parametrize("ending", [Ending.LOST, Ending.PUT_OFF])
@pytest.mark.parametrize("policy", ["compensate", "continue"])
def test_losses_back_off_and_a_few_in_a_row_pause_the_run_with_the_cause(ending, policy):
    run, waits = Bench(saga(step("a"), step("b", on_failure=policy))), []
    run.end("a")
    while run.state.status == "running":
        waits.append(0 if run.in_flight else run.wake())
        run.end("b", Outcome(ending, error="its supervisor died"))
    assert waits == pytest.approx([0, 0, 0.25, 0.75, 2.25, 6.75])
    assert run.state.status == "paused"
    assert run.state.error == "b: its supervisor died (6 times in a row)"
    run.resume()
    run.end("b")
    assert run.state.status == "completed"
