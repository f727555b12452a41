"""Executions that a release left read as they did, and today's workers can undo them."""

import json
import queue
from pathlib import Path

import pytest
from msgspec.structs import replace

from sagactl.engine.hosted.step_functions import wire
from sagactl.engine.hosted.step_functions.history import details_of
from tests.engine.hosted.temporal.fleet import Worker
from tests.support.localstack import aws_environment
from tests.support.server import Server
from tests.upgrades.record import FOLDER, load
from tests.upgrades.sequels import SEQUELS, carry_on, deeds_of
from tests.upgrades.stories import ANSWER, SECRETS, assert_says_all, cases_on

pytestmark = pytest.mark.slow
RECORDED = Path(__file__).with_name("format_2") / "step_functions"
_CALLER = """<GetCallerIdentityResponse><GetCallerIdentityResult>
<Arn>arn:aws:iam::000000000000:root</Arn><Account>000000000000</Account>
</GetCallerIdentityResult></GetCallerIdentityResponse>"""


class Playback(Server):
    """Stands in for the service: it has the recorded executions, and hands out any task."""

    def __init__(self):
        super().__init__()
        self.runs = {
            case: json.loads(load(RECORDED / f"{case}.json")) for case in cases_on("step_functions")
        }
        self.tasks, self.replies = queue.Queue(), queue.Queue()

    def next_answer(self, seen):
        action = seen.headers.get("X-Amz-Target", "").rpartition(".")[2]
        if not action:
            return 200, _CALLER
        name = seen.json.get("executionArn", "").rpartition(":")[2]
        run = next((run for run in self.runs.values() if name in run["register"]), None)
        if name and not run:
            return 400, {"__type": "ExecutionDoesNotExist"}
        match action:
            case "DescribeExecution":
                return 200, {"input": run["register"][name]}
            case "GetExecutionHistory":
                return 200, {"events": run["history"][::-1]}
            case "StartExecution":
                entry = seen.json["name"]
                owner = next(run for run in self.runs.values() if entry[:12] in run["register"])
                owner["register"].setdefault(entry, seen.json["input"])
            case "CreateActivity":
                return 200, {"activityArn": "recorded"}
            case "GetActivityTask":
                return 200, {"taskToken": "token", "input": self.tasks.get()}
            case "SendTaskSuccess" | "SendTaskFailure":
                self.replies.put(seen.json)
        return 200, {}


@pytest.fixture
def service(cli, server):
    service, server.default = Playback(), ANSWER
    cli.env |= SECRETS | aws_environment(service.server_port) | {"API": server.url}
    yield service
    cli.stop()
    service.tasks.put("")  # Ends the open poll.
    service.stop()


def test_each_run_has_the_same_history(cli, service):
    for run in service.runs.values():
        report = cli("history", run["report"]["id"], "--json", "--step-functions", code=0).json
        assert_says_all(report, run["report"])


@pytest.mark.parametrize("way", SEQUELS)
def test_ended_runs_carry_on_in_a_journal(cli, server, service, way):
    reports = {case: run["report"] for case, run in service.runs.items() if case in SEQUELS[way]}
    ended = {case: run["id"] for case, run in reports.items() if run["status"] != "waiting"}
    assert "halfway_paused" in ended
    for case, run_id in ended.items():
        cli("export", run_id, "--step-functions", "-o", f"{case}.jsonl", code=0)
        cli("import", f"{case}.jsonl", "--folder", cli.folder, code=0)
        carry_on(cli, server, way, case, run_id)


def test_one_that_was_abandoned_is_not_to_be_rerun(cli, service):
    """That release did not note a move, so it may have been finished on a journal."""
    run = service.runs["abandoned"]
    run_id = run["report"]["id"]
    entry = json.loads(run["register"][run_id])
    record = replace(wire.read_record(json.loads(entry["given"])["record"]), key="order-1")
    run["register"][run_id] = json.dumps(entry | {"given": wire.start(record)})
    report = cli("history", run_id, "--json", "--step-functions", code=0).json
    assert (report["status"], report["key"]) == ("abandoned", "order-1")
    assert "rerun" not in str(report["next"])


def test_a_worker_does_the_tasks_that_undid_a_rejected_run_as_the_release_did(cli, server, service):
    def turn_of(reply):
        report = wire.read_report(reply.get("output") or reply["cause"], reply.get("error"))
        return reply.get("error"), report["turn"].get("next"), report["turn"].get("unfit")

    Worker(cli, "worker", "--step-functions", "--concurrency", "1")
    rejected = {case: run for case, run in service.runs.items() if "rejected" in run}
    assert {"derived_secret", "long_text", "put_waiting"} <= rejected.keys()
    for case, run in rejected.items():
        for entry in run["rejected"]:
            if entry["type"] == "ActivityScheduled":
                task = json.loads(details_of(entry)["input"])
                saga = wire.unpack(task["saga"]).replace(str(FOLDER), str(cli.folder))
                service.tasks.put(json.dumps(task | {"saga": wire.pack(saga)}))
            elif entry["type"] in ("ActivitySucceeded", "ActivityFailed"):
                assert turn_of(service.replies.get(timeout=60)) == turn_of(details_of(entry)), case
        [(_, _, deeds)] = SEQUELS["back"][case]
        assert deeds_of(cli, server, case, run["report"]["id"]) == list(deeds), case
