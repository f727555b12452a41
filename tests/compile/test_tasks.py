"""What an execution does, case by case."""

import json
import random

import pytest
from msgspec.structs import replace

from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.engine.hosted.step_functions import budget, wire
from sagactl.errors import UsageError
from sagactl.secrets.environment.reading import HISTORY_KEY
from sagactl.spec.loader import load_saga
from tests.compile.playing import IN_DOUBT, OK, REFUSED, START, UNREACHABLE, StepFunctions
from tests.core import documents as d

A, B, C = map(d.step, "abc")
POST = {"http": {"url": "http://service/do", "method": "POST"}}


@pytest.fixture
def load(tmp_path):
    def load(*steps, **keys):
        (tmp_path / "saga.yaml").write_text(json.dumps({"steps": steps, **keys}))
        return load_saga(str(tmp_path / "saga.yaml"))[0]

    return load


def answering(text):
    return Outcome(Ending.DONE, {"status": 200, "text": text})


def noise(chars, seed=0):
    return random.Random(seed).randbytes(chars // 2).hex()


class Rendering(StepFunctions):
    async def attempt(self, run, call):
        self.sent.append(repr(call.action.render(call.names)))
        return await super().attempt(run, call)

    def stored(self):
        """All that a reader of the history can see."""
        reports = [json.loads(text) for text in self.history if text.startswith("{")]
        return "".join([*self.history, *(wire.unpack(r["tail"]) for r in reports), str(self.cause)])


def test_a_step_in_doubt_is_caught_into_its_own_undo(load):
    there = StepFunctions(load(A, B | POST, C), {"b": [IN_DOUBT]}).play()
    assert there.execution.visited[2:6] == ["a", "b", "undo b", "undo a"]
    assert there.errors == [wire.STEP_IN_DOUBT]
    assert (there.error, there.calls) == (wire.COMPENSATED, ["a", "b", "undo b", "undo a"])


def test_a_failure_with_no_effect_is_repeated_by_retry_and_counted(load):
    there = StepFunctions(load(A | {"retry": {"attempts": 3}}), {"a": [UNREACHABLE] * 9}).play()
    assert there.errors == [wire.NO_EFFECT, wire.NO_EFFECT, wire.STEP_FAILED]
    assert [attempt for _, attempt, *_ in there.keys] == [1, 2, 3]
    assert there.now - START == 1 + 2


def test_a_doubt_outlives_a_later_refusal(load):
    script = {"a": [UNREACHABLE, IN_DOUBT, UNREACHABLE, REFUSED]}
    there = StepFunctions(load(A), script).play()
    assert there.calls == ["a", "a", "a", "a", "undo a"]


def test_a_post_is_not_sent_again_after_its_worker_is_lost(load):
    there = StepFunctions(load(A, B | POST), {"b": [UNREACHABLE, LOST]}).play()
    assert (there.error, there.calls) == (wire.PAUSED, ["a", "b", "b"])
    assert "in place: a; in doubt: b" in there.cause


def test_a_deadline_that_passes_meanwhile_does_not_hide_a_lost_attempt(load):
    there = StepFunctions(load(A | POST, deadline="500ms"), {"a": [LOST]}).play()
    assert (there.error, there.calls) == (wire.COMPENSATED, ["a", "undo a"])


def test_an_unfit_worker_passes_on_that_an_attempt_was_lost(load):
    class Unfit(StepFunctions):
        refusals = 3

        async def attempt(self, run, call):
            if call.adopted and self.refusals:
                self.refusals -= 1
                raise UsageError("no such folder")
            return await super().attempt(run, call)

    there = Unfit(load(A | POST), {"a": [LOST]}).play()
    assert (there.error, there.calls) == (wire.PAUSED, ["a"])
    assert there.now - START == 1 + (1 + 2 + 4)
    assert "no such folder" in there.history[1]


def test_a_stuck_undo_has_its_own_error_and_skips_finally(load):
    saga = load(A, B, C, **{"finally": [d.bare("last")], "escalate": [d.bare("alert")]})
    there = StepFunctions(saga, {"c": [REFUSED], "undo b": [REFUSED]}).play()
    assert (there.error, there.calls) == (wire.STUCK, ["a", "b", "c", "undo b", "alert"])
    assert "stuck at b: refused; in place: a, b" in there.cause


def test_no_wave_starts_after_a_failure(load):
    loop = A | {"foreach": list(range(9)), "concurrency": 3}
    there = StepFunctions(load(loop), {"a[4]": [REFUSED]}).play()
    assert sorted(there.calls[:6]) == [f"a[{n}]" for n in range(6)]
    assert sorted(there.calls[6:9]) == ["undo a[2]", "undo a[3]", "undo a[5]"]
    assert sorted(there.calls[9:]) == ["undo a[0]", "undo a[1]"]


def test_commands_in_branches_have_files_of_their_own(load):
    class Numbering(StepFunctions):
        async def attempt(self, run, call):
            self.sent.append(call.seq)
            return OK

    there = Numbering(load({"id": "both", "parallel": [A, B, C]})).play()
    assert len(set(there.sent)) == 3


def test_outputs_and_inputs_pass_through_the_execution(load):
    outputs = {"id": "${{ steps.a.json.id + inputs.n }}"}
    saga = load(A, inputs={"n": {"type": "integer"}}, outputs=outputs)
    assert StepFunctions(saga).play({"inputs": {"n": 2}}).output == {"id": 3}


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({}, "input n: it is required"),
        ({"inputs": {"n": "x"}}, "input n: "),
        ({"n": 1}, "give the execution an input such as"),
        ([1], "give the execution an input such as"),
        ({"record": "{}"}, "not as `sagactl run` writes it"),
        ({"record": 1}, "not as `sagactl run` writes it"),
    ],
)
def test_a_bad_input_starts_nothing(load, given, why):
    there = StepFunctions(load(A, inputs={"n": {"type": "integer"}})).play(given)
    assert (there.error, there.calls) == (wire.NOT_STARTED, [])
    assert why in there.cause


def test_a_start_that_would_pass_over_the_lock_is_refused(load):
    there = StepFunctions(load(A, lock="production")).play()
    assert (there.error, there.calls) == (wire.NOT_STARTED, [])


def test_a_redriven_execution_makes_no_attempt(load):
    there = StepFunctions(load(A))
    there.execution.redrives = 1
    assert (there.play().error, there.calls) == (wire.REDRIVEN, [])


def test_secrets_and_sensitive_results_are_used_but_not_stored(load, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-secret-token")
    monkeypatch.setenv(HISTORY_KEY, "k" * 32)
    body = ["${{ secrets.TOKEN }}", "${{ steps.b.text | upper }}", "${{ steps.a.text }}"]
    user = {"id": "c", "http": {"url": "http://service/", "json": body}}
    both = {"id": "both", "parallel": [A, B | {"sensitive": True}]}
    script = {
        "a": [answering("echo a-secret-token")],
        "b": [answering("a-new-password")],
        "c": [answering("A-NEW-PASSWORD")],
        "last": [replace(REFUSED, error="no a-new-password, A-NEW-PASSWORD or a-secret-token")],
    }
    there = Rendering(load(both, user, d.bare("last")), script).play()
    assert there.error == wire.COMPENSATED
    assert "A-NEW-PASSWORD" in there.sent[2] and "echo a-secret-token" in there.sent[2]
    assert "no ***, *** or ***" in there.cause
    assert "a-secret-token" not in there.stored()
    assert "a-new-password" not in there.stored().lower()


def test_a_long_result_is_cut_and_cannot_be_used(load):
    check = {"id": "check", "assert": "steps.a.text != ''"}
    there = StepFunctions(load(A, check), {"a": [answering(noise(10**6))]}).play()
    assert there.calls == ["a", "undo a"]
    assert "text cannot be used: it is over the 20,480 bytes" in there.cause


def test_a_loop_that_cannot_fit_fails_before_it_starts(load):
    many = B | {"foreach": list(range(budget.MOST_STEPS))}
    large = B | {"foreach": "[steps.a.text, steps.a.text | upper]"}
    for loop in (many, large):
        there = StepFunctions(load(A, loop), {"a": [answering(noise(30_000))]}).play()
        assert (there.error, there.calls) == (wire.COMPENSATED, ["a", "undo a"])


@pytest.fixture
def scale(monkeypatch):
    """Each task replays the whole run, so the real limit of tasks takes a minute to reach."""
    monkeypatch.setattr(budget, "FORWARD_TASKS", budget.FORWARD_TASKS // 10)
    monkeypatch.setattr(budget, "ALL_TASKS", budget.ALL_TASKS // 10)
    return 10


def assert_undone_whole(there):
    assert there.error == wire.COMPENSATED
    assert "room left only to undo the run" in there.cause
    assert len(there.calls) == 2 * sum(name.startswith("undo") for name in there.calls) > 0


@pytest.mark.slow
@pytest.mark.parametrize("concurrency", [1, 7])
def test_a_run_that_outgrows_the_history_is_still_undone(load, scale, concurrency):
    loop = {"id": "all", "foreach": list(range(50)), "concurrency": concurrency, "steps": [A, B, C]}
    there = StepFunctions(load(loop)).play()
    assert_undone_whole(there)
    assert there.execution.history_events * scale < 25_000


@pytest.mark.slow
@pytest.mark.parametrize("concurrency", [1, 7])
def test_a_run_that_outgrows_a_payload_is_still_undone(load, concurrency):
    loop = {"id": "all", "foreach": list(range(99)), "concurrency": concurrency, "steps": [A, B, C]}
    there = StepFunctions(load(loop), lambda name, _: answering(noise(30_000, name))).play()
    assert_undone_whole(there)


@pytest.mark.slow
def test_the_items_of_a_wide_loop_share_the_room_for_results(load):
    loop = A | {"foreach": list(range(60)), "concurrency": 60}
    there = StepFunctions(load(loop), lambda name, _: answering(noise(30_000, name))).play()
    assert (there.error, len(there.calls)) == (None, 60)
    assert "text" in there.state.steps["a[0]"].result["incomplete"]


@pytest.mark.slow
def test_an_endless_poll_stops_in_time_to_unwind(load, scale):
    poll = d.bare("ready", poll={"until": "false", "every": "1s", "timeout": "1d"})
    there = StepFunctions(load(A, poll)).play()
    assert (there.error, there.calls[-1]) == (wire.COMPENSATED, "undo a")
    assert there.execution.history_events * scale < 25_000


class Unanswered(StepFunctions):
    def answer_to(self, step, expires):
        return None


@pytest.mark.parametrize(
    ("wait", "days"), [({"approval": {}}, 80), ({"sleep": {"until": "2099-01-01T00:00:00Z"}}, 0)]
)
def test_a_run_is_undone_before_the_service_forgets_it(load, wait, days):
    there = Unanswered(load(A, {"id": "wait", **wait}, C)).play()
    assert (there.error, there.calls) == (wire.COMPENSATED, ["a", "undo a"])
    assert budget.TOO_LATE in there.cause
    assert round((there.now - START) / 86_400) == days
