"""CloudEvents as other programs write them."""

import json
from base64 import b64encode

import pytest

from tests.choreography.stage import HOTEL
from tests.choreography.stream import NAME, cloud_event

ADA = {"guest": "ada"}


def test_one_id_from_two_sources_is_two_runs_and_each_source_cancels_its_own(stage, stream, hotel):
    sources = ["/shop", "/desk", "/" + "long" * 100]
    events = [("Flown", cloud_event("Flown", None, ADA, id="1", source=s)) for s in sources]
    stream.send_raw(*events, *events)
    stage.listen(hotel)
    assert stage.settle() == {"completed": 3}
    stream.send("Cancelled", "1", source="/desk")
    stream.send("Cancelled", "1", source="/stranger")
    stage.settle()
    assert [run.status for run in stage.runs()] == ["completed", "compensated", "completed"]
    [letter] = stream.dead_letters()
    assert "which another source began, give 1@/" in letter["reason"]
    stream.send("Cancelled", "1@/shop", source="/stranger")
    assert stage.settle() == {"compensated": 2, "completed": 1}


@pytest.mark.slow
def test_a_cancellation_that_overtakes_blocks_only_its_own_sources_event(stage, stream, hotel):
    stage.listen(hotel)
    stream.send("Cancelled", "1", source="/desk")
    stage.settle()
    for source in ("/desk", "/shop"):
        stream.send("Flown", None, ADA, id="1", source=source)
    stage.settle()
    assert [run.key for run in stage.runs()] == ["correlation:1@/shop"]


@pytest.mark.slow
def test_an_event_whose_run_is_stored_under_its_bare_id_starts_no_second(cli, stage, stream, hotel):
    cli("run", hotel, "-i", "guest=ada", "--key", "correlation:1", code=0)
    stream.send("Flown", None, ADA, id="1")
    stream.send("Flown", None, {"guest": "bob"}, id="1", source="/desk")
    stage.listen(hotel)
    stage.settle()
    assert cli.lines("log") == ["book ada", "book bob"]


@pytest.mark.slow
def test_data_are_read_or_dead_lettered_and_never_taken_for_none(cli, stage, stream):
    def encoded(data):
        return b64encode(data).decode()

    bad = [
        ({"data_base64": "not base64!"}, "is not Base64"),
        ({"data_base64": 7}, "is not Base64"),
        ({"data_base64": encoded(b"\x89PNG")}, "its data_base64 is not JSON"),
        ({"data_base64": encoded(b"[1]")}, "its data is not an object"),
        ({"data_base64": encoded(b"[" * 99 + b"]" * 99)}, "nested"),
        ({"data_base64": encoded(b"{}"), "data": ADA}, "both"),
        ({"dataref": "urn:example:7"}, "dataref"),
    ]
    stream.send("Flown", "good", data_base64=encoded(json.dumps(ADA).encode()))
    stream.send_raw(*(("Flown", cloud_event("Flown", None) | fields) for fields, _ in bad))
    body, headers = b'{"id": "7", "type": "suite", "guest": "eve"}', {"ce-specversion": "1.0"}
    stream.do(lambda js: js.publish(f"{NAME}.events.Flown", body, headers=headers))
    stage.listen(cli.write(HOTEL.replace("{type: string}", "{type: string, default: nobody}")))
    stage.settle()
    assert cli.lines("log") == ["book ada"]
    for letter, (_, reason) in zip(stream.dead_letters(), [*bad, ({}, "binary mode")], strict=True):
        assert reason in letter["reason"]
