"""A workflow asks before it undoes what may not be its own, as a journal's run does."""

import time

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("worker")]

FIRST = """
    steps:
      - id: first
        shell: echo first >> log
        compensate: {shell: echo undo first >> log}
"""
HALFWAY = f"""{FIRST}
      - id: script
        shell: |
          touch made
          false
        compensate: {{shell: echo undo script >> log}}
"""


@pytest.mark.parametrize(
    ("option", "undone"), [("--step", ["undo script", "undo first"]), ("--keep", ["undo first"])]
)
def test_script_that_stopped_halfway_waits_for_a_decision(cli, option, undone):
    paused = cli.run(HALFWAY, code=4).json
    assert paused["status"] == "paused"
    assert "--keep script" in cli("compensate", paused["id"], code=2).stderr

    preview = cli("compensate", paused["id"], option, "script", "--dry-run", code=0).stdout
    assert ("undo first" in preview, cli.lines("log")) == (True, ["first"])
    cli("compensate", paused["id"], option, "script", code=0)
    assert cli.lines("log") == ["first", *undone]


def test_undo_that_was_left_out_is_run_after_the_workflow_has_closed(cli, fleet):
    saga = f"""{FIRST}
      - id: unpack
        exec: ["false"]
        compensate: {{shell: echo undo unpack >> log}}
    lock: {fleet.name}
    """
    run_id = cli.run(saga, code=3).json["id"]
    cli("compensate", run_id, "--step", "unpack", "--dry-run", code=0)
    assert cli.lines("log") == ["first", "undo first"]

    cli("compensate", run_id, "--step", "unpack", code=0)
    assert cli.lines("log") == ["first", "undo first", "undo unpack"]
    assert fleet.listed("--status", "compensated", count=1)[0]["id"] == run_id
    cli("compensate", run_id, "--step", "unpack", code=2)


def zone(server, more):
    return f"""
        steps:
          - id: zone
            http: {{method: POST, url: {server.url}/zones}}
            compensate: {{http: {{method: DELETE, url: {server.url}/zones/a}}}}
            {more}
          - {{id: fail, exec: ["false"]}}
    """


def test_what_was_there_before_is_kept(cli, server):
    probe = f"if_exists: keep\n            probe: {{http: {{url: {server.url}/zones/a}}}}"
    cli.run(zone(server, probe), code=3)
    assert server.calls == ["GET /zones/a"]


def test_post_in_doubt_is_not_sent_again(cli, server):
    server.on("POST /zones", 504)
    cli.run(zone(server, ""))
    assert server.calls.count("POST /zones") == 1


def test_late_answer_is_heard_out_and_its_activity_allows_for_that(cli, fleet, server):
    server.on("POST /zones", lambda handler: time.sleep(2) or 201)
    report = cli.run(zone(server, "timeout: 1s\n            settle: 10m"), code=3).json
    assert server.calls == ["POST /zones", "DELETE /zones/a"]
    assert "attempt_in_doubt" not in [e["type"] for e in fleet.report(report["id"])["events"]]

    first, *_ = (
        entry.activity_task_scheduled_event_attributes
        for entry in fleet.history(report["id"]).events
        if entry.HasField("activity_task_scheduled_event_attributes")
    )
    assert first.start_to_close_timeout.seconds > 601
