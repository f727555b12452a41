"""A run on Temporal looks like any other, and its history is one that Temporal can replay."""

import asyncio
import json

import pytest
from temporalio.worker import Replayer

from sagactl.engine.hosted.temporal.workflow import Saga

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("worker")]

GREETING = """
    name: greeting
    inputs: {to: {type: string, default: world}}
    steps:
      - id: greet
        shell: echo "hello $INPUT_TO"
        compensate: {shell: echo goodbye}
      - id: check
        shell: test "$INPUT_TO" != nobody || { echo nobody is there >&2; exit 1; }
    outputs:
      said: ${{ steps.greet.stdout }}
"""


def test_output_and_exit_codes_are_those_of_a_journal(cli):
    def outcome(*options, code):
        result = cli.run(GREETING, *options, code=code)
        report = json.loads(result.stdout.replace(result.json["id"], "ID"))
        lines = [line.split(" ", 2)[2] for line in result.stderr.splitlines() if line[:1].isdigit()]
        told = [line.partition(" in ")[0] for line in lines]
        return report | {"trace_id": None, "created_at": None, "next": len(report["next"])}, told

    for to, code in (("world", 0), ("nobody", 3)):
        on_temporal = outcome("-i", f"to={to}", code=code)
        assert on_temporal == outcome("-i", f"to={to}", "--journal", "local.db", code=code)
        assert f"greet| hello {to}" in on_temporal[1]


def test_history_and_logs_read_from_the_workflows(cli, fleet):
    good = cli.run(GREETING, code=0).json["id"]
    bad = cli.run(GREETING, "-i", "to=nobody", code=3).json["id"]

    def ids(*options, count):
        return [run["id"] for run in fleet.listed(*options, count=count)]

    assert ids(count=2) == [bad, good]
    assert ids("--limit", "1", count=1) == ids("--find", "nobody is there", count=1) == [bad]
    assert ids("--status", "completed", count=1) == ids("-i", "to=world", count=1) == [good]
    assert ids("--saga", "other", count=0) == []
    assert fleet.report("last")["id"] == fleet.report(bad[:6])["id"] == bad
    assert "undone:    greet" in cli("history", bad, code=0).stdout
    assert "| goodbye" in cli("logs", bad, "greet", code=0).stdout
    assert not cli.journal.exists()


def test_detached_run_is_followed_as_lines_of_json_through_the_option(cli, fleet):
    del cli.env["SAGACTL_TEMPORAL"]
    queued = cli("run", cli.write(GREETING), "--detach", "--temporal", fleet.address, code=0)
    advised = queued.stderr.partition("next: sagactl ")[2].split()

    *events, report = map(json.loads, cli(*advised, "--json", code=0).stdout.splitlines())
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (report["id"], report["outputs"]) == (queued.stdout.strip(), {"said": "hello world"})


def test_each_attempt_is_an_activity_that_temporal_never_retries(cli, fleet, server):
    server.on("POST /flaky", 503)
    saga = f"""
        steps:
          - id: flaky
            http: {{method: POST, url: {server.url}/flaky}}
            retry: {{attempts: 3, backoff: 10ms}}
    """
    history = fleet.history(cli.run(saga, code=3).json["id"])
    scheduled = [
        event.activity_task_scheduled_event_attributes
        for event in history.events
        if event.HasField("activity_task_scheduled_event_attributes")
    ]
    assert [activity.retry_policy.maximum_attempts for activity in scheduled] == [1, 1, 1]
    assert len(server.calls) == 3


def test_recorded_history_replays_in_another_process(cli, fleet):
    saga = f"""
        lock: {fleet.name}
        deadline: 1h
        steps:
          - id: all
            foreach: [1, 2, 3, 4]
            concurrency: 3
            shell: test "$SAGA_ATTEMPT" = 2
            retry: {{attempts: 2, backoff: 50ms}}
            compensate: {{shell: "true"}}
          - {{id: nap, sleep: 100ms}}
          - {{id: gate, approval: {{prompt: Well, timeout: 1h}}}}
    """
    run_id = cli.run(saga, code=5).json["id"]
    cli("reject", run_id, code=3)

    replayer = Replayer(workflows=[Saga])
    replayed = asyncio.run(
        replayer.replay_workflow(fleet.history(run_id), raise_on_replay_failure=False)
    )
    assert replayed.replay_failure is None
