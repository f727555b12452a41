"""What one worker records, any other reads back."""

from sagactl.core.events import Event, EventType
from sagactl.core.outcomes import Ending, Outcome
from sagactl.engine.hosted.temporal import wire
from sagactl.engine.hosted.temporal.log import Attempt, Decision, Log, Standing


def decision_with(text, status="running"):
    event = Event(1, 5.0, EventType.RUN_COMPLETED, None, {"outputs": {"z": text, "a": 1}})
    return Decision([event], [Attempt("step", 1, "forward", False, 30.0, 0.0)], Standing(status))


def test_decision_that_lost_its_worker_between_pieces_gives_way_to_the_next():
    log, kept = Log(), decision_with("b" * 300_000, "completed")
    unfinished = Log().in_pieces(decision_with("a" * 900_000))[:-1]
    taken = [log.take_piece(piece) for piece in [*unfinished, *Log().in_pieces(kept)]]

    assert taken == [None, None, None, None, kept]
    assert log.events == kept.events
    assert list(log.events[0].data["outputs"]) == ["z", "a"]


def test_a_result_is_in_the_history_once():
    writer, reader = Log(), Log()
    text = wire.encode_fields(Outcome(Ending.DONE, {"stdout": "a long answer"}))
    reader.take_outcome(7, text)
    type, data = EventType.ATTEMPT_SUCCEEDED, {"result": writer.take_outcome(7, text).result}
    [piece] = writer.in_pieces(Decision([Event(1, 5.0, type, "step", data)], [], Standing()))

    assert "a long answer" not in piece
    assert reader.take_piece(piece).events[0].data == {"result": {"stdout": "a long answer"}}
