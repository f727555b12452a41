"""Histories that a release wrote give the events and the summary that it gave."""

import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from google.protobuf.json_format import ParseDict
from temporalio.api.workflowservice import v1 as api
from temporalio.client import WorkflowHistory

from sagactl.engine.hosted.temporal.log import lines_of
from sagactl.upgrades.temporal_events import replayed
from tests.engine.hosted.temporal.fleet import Fleet, PatientCli
from tests.upgrades.record import SECOND_RELEASE, check_out, load
from tests.upgrades.sequels import SEQUELS, carry_on, deeds_of
from tests.upgrades.stories import ANSWER, SECRETS, assert_says_all, cases_on, play

FIRST, SECOND = (Path(__file__).with_name(f"format_{n}") / "temporal" for n in (1, 2))
FILES = sorted(FIRST.glob("*.json.gz"))


def without_labels(events):
    """The first release stored no events, so a replay labels each failure as today's would."""
    events = list(events)
    for event in events:
        if event[2] in ("attempt_failed", "attempt_in_doubt"):
            event[4] = {name: event[4].get(name) for name in ("result", "error")}
    return events


def executions_in(file):
    run = json.loads(gzip.decompress(file.read_bytes()))
    return [
        (WorkflowHistory.from_json(run["id"], each["history"]), without_labels(each["events"]))
        for each in run["executions"]
    ]


def events_of(history, length=None):
    saga = asyncio.run(replayed(history.workflow_id, history.events[:length]))
    return without_labels(map(json.loads, lines_of(saga.log.events if saga else []).splitlines()))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name.removesuffix(".json.gz"))
def test_history_replays_to_the_events_that_the_release_gave(file):
    for history, events in executions_in(file):
        assert events_of(history) == events


def test_history_read_while_it_grows_gives_only_what_was_decided():
    [(history, events)] = executions_in(FIRST / "503-then-409.json.gz")
    tasks = [
        entry.event_id
        for entry in history.events
        if entry.HasField("workflow_task_started_event_attributes")
    ]
    found = [events_of(history, length) for length in tasks]
    assert found == [events[: len(start)] for start in found]
    counts = [len(start) for start in found]
    assert counts == sorted(set(counts))
    assert (counts[0], counts[-1] < len(events)) == (0, True)


def recorded(case):
    return json.loads(load(SECOND / f"{case}.json"))


class Playback(api.WorkflowServiceServicer):
    """Stands in for a server that has the recorded executions, and can only be read."""

    def __init__(self, runs):
        self._executions = {}
        for run in runs:
            for each in run["executions"]:
                about = ParseDict(each["about"], api.DescribeWorkflowExecutionResponse())
                found = about, WorkflowHistory.from_json(run["id"], each["history"]).events
                for execution in ("", about.workflow_execution_info.execution.run_id):
                    self._executions[run["id"], execution] = found

    def _find(self, request, context):
        key = request.execution.workflow_id, request.execution.run_id
        return self._executions.get(key) or context.abort(grpc.StatusCode.NOT_FOUND, "not found")

    def GetSystemInfo(self, request, context):  # noqa: N802
        return api.GetSystemInfoResponse()

    def DescribeWorkflowExecution(self, request, context):  # noqa: N802
        return self._find(request, context)[0]

    def GetWorkflowExecutionHistory(self, request, context):  # noqa: N802
        events = self._find(request, context)[1]
        return api.GetWorkflowExecutionHistoryResponse(history={"events": events})


@pytest.mark.slow
def test_each_run_has_the_same_history(cli, request):
    runs = list(map(recorded, cases_on("temporal")))
    server = grpc.server(ThreadPoolExecutor(2))
    api.add_WorkflowServiceServicer_to_server(Playback(runs), server)
    cli.env["SAGACTL_TEMPORAL"] = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    cli.env["TEMPORAL_CONFIG_FILE"] = str(cli.write("", "temporal.toml"))
    server.start()
    request.addfinalizer(lambda: server.stop(0).wait())
    for report in (run["report"] for run in runs):
        assert_says_all(cli("history", report["id"], "--json", code=0).json, report)


@pytest.mark.slow
def test_a_worker_replays_each_run_to_where_the_release_left_it():
    for case in cases_on("temporal"):
        run = recorded(case)
        history = WorkflowHistory.from_json(run["id"], run["executions"][-1]["history"])
        found = [(seq, type, step) for seq, _, type, step, _ in events_of(history)]
        assert found == [(e["seq"], e["type"], e["step"]) for e in run["report"]["events"]], case


@pytest.mark.slow
@pytest.mark.parametrize("way", SEQUELS)
def test_runs_that_the_second_release_left_carry_on(tmp_path, server, temporal, request, way):
    """A history cannot be put back on a server, so the release itself makes these."""
    cli, server.default = PatientCli(tmp_path), ANSWER
    request.addfinalizer(cli.stop)
    request.addfinalizer((fleet := Fleet(cli, temporal.address)).stop)
    check_out(SECOND_RELEASE, "sagactl", tmp_path)
    cli.env |= SECRETS | {"API": server.url, "PYTHONPATH": str(tmp_path)}
    old_worker = fleet.worker()
    cases = [case for case in cases_on("temporal") if case in SEQUELS[way]]
    with ThreadPoolExecutor(3) as pool:
        ids = list(pool.map(lambda case: play(cli, server, case), cases))
    old_worker.stop()

    del cli.env["PYTHONPATH"]
    fleet.worker()
    for case, run_id in zip(cases, ids, strict=True):
        deeds_of(cli, server, case, run_id)
        carry_on(cli, server, way, case, run_id)
