"""Whatever is sent with an approval's token, the run goes on or is undone."""

import json

import pytest
from msgspec.structs import replace

from sagactl.core.notices import Abandon, Answer
from sagactl.engine.hosted.step_functions import task, wire
from sagactl.journal.records import request_json
from sagactl.spec.loader import load_saga
from tests.compile import playing
from tests.compile.interpreter import StateError
from tests.compile.playing import START, StepFunctions
from tests.core import documents as d

INPUTS = {"copies": {"type": "integer", "default": 1}, "tag": {"type": "string", "default": ""}}
YES = Answer("go", True, "ada", START)


@pytest.fixture(scope="module")
def saga(tmp_path_factory):
    file = tmp_path_factory.mktemp("answers") / "saga.yaml"
    go = {"id": "go", "approval": {"timeout": "100s", "inputs": INPUTS}}
    file.write_text(json.dumps({"steps": [d.step("charge"), go]}))
    return load_saga(str(file))[0]


class Answered(StepFunctions):
    """Each question gets the next of the outputs or errors, and the last one repeats."""

    def __init__(self, definition, *answers, worker_delay_s=0):
        super().__init__(definition)
        self._answers, self._worker_delay_s, self.asked = list(answers), worker_delay_s, 0

    async def call(self, resource, arguments, timeout_s):
        assert self.now < START + 1000, "it hangs"
        if "sqs" not in resource:
            self.now += self._worker_delay_s if self.asked else 0
            return await super().call(resource, arguments, timeout_s)
        answer = self._answers[min(self.asked, len(self._answers) - 1)]
        self.asked += 1
        if isinstance(answer, StateError):
            raise answer
        return answer

    @property
    def answer(self):
        return self.state.steps["go"].answer

    def assert_undone(self, why):
        assert (self.error, self.calls) == (wire.COMPENSATED, ["charge", "undo charge"])
        assert why in self.cause
        assert self.asked == 1


def from_command(request):
    return {"answer": request_json(request)}


def test_the_documented_form_approves_although_a_worker_reads_it_late(saga):
    there = Answered(saga, {"approved": True}, worker_delay_s=200).play()
    assert (there.error, there.calls) == (None, ["charge"])
    assert (there.answer["answered_at"], there.answer["inputs"]["copies"]) == (START, 1)


def test_another_form_fails_the_step(saga):
    Answered(saga, {"approved": "no"}).play().assert_undone('like {"approved": true}')


@pytest.mark.slow
def test_it_may_say_who_and_why_and_give_inputs(saga):
    inputs = {"copies": "12345678901234567891", "tag": "é"}
    there = Answered(saga, {"approved": True, "by": "ada", "note": "ok", "inputs": inputs}).play()
    assert (there.error, there.answer["by"], there.answer["note"]) == (None, "ada", "ok")
    assert there.answer["inputs"] == {"copies": 12345678901234567891, "tag": "é"}
    no = {"approved": False, "by": "bob", "note": "not \ud800 now"}
    Answered(saga, no).play().assert_undone("rejected by bob: not")


MALFORMED = [
    *(None, True, 1, "yes", '{"approved": true}', [], [{"approved": True}], {}),
    *({"approved": value} for value in (None, 1, "true", [True])),
    *({"approved": True, name: 1} for name in ("by", "note", "inputs", "other")),
    {"approved": True, "note": "\ue000a\ue001"},
    *({"answer": value} for value in ("", "yes", "{}", "[" * 4000, True, {"approved": True})),
    from_command(replace(YES, approved="no")),
    from_command(replace(YES, at="noon")),
]
EXPLAINED = [
    *((output, 'like {"approved": true}') for output in MALFORMED),
    (from_command(replace(YES, step="charge")), "no answer to go"),
    (from_command(Abandon("ada", "why")), "cannot be taken"),
    (from_command(replace(YES, inputs={"copies": "x"})), "input copies: "),
    ({"approved": True, "inputs": {"copys": 2}}, "did you mean 'copies'"),
    ({"approved": True, "inputs": {"copies": 12345678901234567891}}, "must be sent as text"),
    ({"approved": True, "note": "x" * (256 * 2**10 - 100)}, "limit of 8 KiB"),
    (StateError("Denied", "not today"), "not today"),
    (StateError(None), "a task's failure"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("sent", "why"), EXPLAINED, ids=range(len(EXPLAINED)))
def test_any_other_answer_fails_the_step_and_says_why(saga, sent, why):
    Answered(saga, sent).play().assert_undone(why)


@pytest.mark.slow
def test_the_longest_answer_that_approve_sends_is_taken(saga):
    room = wire.MOST_ANSWER_BYTES - len(wire.answer(YES))
    there = Answered(saga, from_command(replace(YES, note="x" * room))).play()
    assert (there.error, len(there.answer["note"])) == (None, room)


@pytest.mark.slow
def test_a_message_that_cannot_be_sent_is_sent_again_until_the_timeout(saga):
    down = StateError("SQS.SdkClientException")
    assert Answered(saga, down, {"approved": True}).play().error is None
    there = Answered(saga, down).play()
    assert "nobody answered within 100s" in there.cause
    assert (there.asked, there.now - START) == (2, 100)


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "error"), [(request_json(YES), None), ("", wire.COMPENSATED)])
def test_an_earlier_releases_state_machine_is_understood(saga, monkeypatch, answer, error):
    """It passed on only the output's `answer`, or an empty text."""

    async def perform(text, *more):
        given = json.loads(text)
        if "sent" in given["last"]:
            given["last"] = {"answer": answer}
        return await task.perform(json.dumps(given), *more)

    monkeypatch.setattr(playing, "perform", perform)
    there = Answered(saga, {}).play()
    assert (there.error, there.asked) == (error, 1)
