import threading

import pytest
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollActivityTaskQueueRequest
from temporalio.worker import Worker

from sagactl.engine.hosted.temporal.recording import decide
from sagactl.engine.hosted.temporal.workflow import Saga
from tests.support.cli import wait_until
from tests.support.processes import HELD, held_pid, is_alive, let_go

pytestmark = pytest.mark.slow

BOOKINGS = """
    defaults: {timeout: 5m, idempotent: true}
    inputs: {api: {type: string}}
    steps:
      - id: flight
        http: {method: POST, url: "${{ inputs.api }}/flights"}
        compensate: {http: {method: DELETE, url: "${{ inputs.api }}/flights"}}
      - id: hotel
        http: {method: POST, url: "${{ inputs.api }}/hotels"}
        compensate: {http: {method: DELETE, url: "${{ inputs.api }}/hotels"}}
      - id: car
        http: {method: POST, url: "${{ inputs.api }}/cars"}
"""
MIGRATION = f"""
    steps:
      - id: first
        shell: echo first >> log
        compensate: {{shell: echo undo first >> log}}
      - id: migrate
        shell: {HELD}; echo migrate >> log; echo 42 rows
        compensate: {{shell: echo undo migrate >> log}}
      - id: last
        shell: echo last >> log
    outputs:
      said: ${{{{ steps.migrate.stdout }}}}
"""


@pytest.fixture
def no_answer():
    """An answer that never comes."""
    over = threading.Event()
    yield lambda handler: over.wait() and None
    over.set()


def keys_of(server, call):
    seen = zip(server.calls, server.requests, strict=True)
    return [request.headers["Idempotency-Key"] for name, request in seen if name == call]


def test_idempotent_request_cut_off_going_forward_is_repeated_under_its_key(
    cli, fleet, worker, server, no_answer
):
    server.on("POST /hotels", no_answer, 200)
    follower = cli.start("run", cli.write(BOOKINGS), "-i", f"api={server.url}")
    wait_until(lambda: "POST /hotels" in server.calls, timeout=120)
    worker.kill()
    fleet.worker(machine="second")

    assert "hotel: attempt in doubt" in cli.finish(follower, code=0).stderr
    assert server.calls == ["POST /flights", "POST /hotels", "POST /hotels", "POST /cars"]
    assert len(set(keys_of(server, "POST /hotels"))) == 1


def test_worker_killed_while_unwinding_is_replaced_and_all_is_undone(
    cli, fleet, worker, server, no_answer
):
    server.on("POST /cars", 409)
    server.on("DELETE /hotels", no_answer, 200)
    follower = cli.start("run", cli.write(BOOKINGS), "-i", f"api={server.url}", "--json")
    wait_until(lambda: "DELETE /hotels" in server.calls, timeout=120)
    worker.kill()
    fleet.worker(machine="second")

    assert cli.finish(follower, code=3).json["status"] == "compensated"
    assert server.calls[3:] == ["DELETE /hotels", "DELETE /hotels", "DELETE /flights"]
    assert len(set(keys_of(server, "DELETE /hotels"))) == 1


def test_command_that_outlives_its_worker_is_adopted_and_runs_once(cli, fleet, worker):
    run_id = fleet.detach(MIGRATION)
    pid = held_pid(cli)
    worker.kill()
    assert is_alive(pid)
    successor = fleet.worker()
    let_go(cli)

    assert fleet.follow(run_id)["outputs"] == {"said": "42 rows"}
    assert cli.lines("log") == ["first", "migrate", "last"]
    successor.stop()
    assert list(cli.folder.glob("first/sagactl/temporal-attempts/*")) == []


def test_command_on_another_machine_pauses_the_run_until_it_is_resolved(cli, fleet, worker):
    run_id = fleet.detach(MIGRATION)
    held_pid(cli)
    worker.kill()
    fleet.worker(machine="second")

    report = fleet.follow(run_id)
    assert (report["status"], cli.lines("log")) == ("paused", ["first"])
    assert "another machine" in report["error"]

    let_go(cli)
    wait_until(lambda: "migrate" in cli.lines("log"))
    finding = ["--done", "--result", '"42 rows"', "--note", "saw it end"]
    resolved = cli("resolve", run_id, "migrate", *finding, "--json", code=0)
    assert resolved.json["outputs"] == {"said": "42 rows"}
    assert cli.lines("log") == ["first", "migrate", "last"]


def test_attempt_that_never_reached_a_worker_is_offered_again_and_is_not_in_doubt(fleet, server):
    once = f"{{id: once, idempotent: false, http: {{method: POST, url: {server.url}/once}}}}"
    run_id = fleet.detach(f"steps: [{once}]")

    async def take_the_task_and_drop_it(client):
        poll = PollActivityTaskQueueRequest(
            namespace=client.namespace, task_queue=TaskQueue(name=fleet.name)
        )
        only_decides = {"workflows": [Saga], "activities": [decide], "no_remote_activities": True}
        async with Worker(client, task_queue=fleet.name, **only_decides):
            while not (await client.workflow_service.poll_activity_task_queue(poll)).task_token:
                pass

    fleet.ask(take_the_task_and_drop_it)
    fleet.worker()
    assert (fleet.follow(run_id)["status"], server.calls) == ("completed", ["POST /once"])


def test_sigterm_lets_the_attempt_end_and_starts_no_other(cli, fleet):
    worker = fleet.worker("--drain", "5m")
    run_id = fleet.detach(MIGRATION)
    held_pid(cli)
    worker.process.terminate()
    worker.wait_for("stopping")
    let_go(cli)
    assert worker.process.wait(timeout=120) == 0
    assert cli.lines("log") == ["first", "migrate"]

    fleet.worker(machine="second")
    report = fleet.follow(run_id)
    assert report["status"] == "completed"
    assert "attempt_in_doubt" not in [event["type"] for event in report["events"]]


def test_command_that_outlasts_the_drain_is_left_to_be_adopted(cli, fleet):
    worker = fleet.worker("--drain", "0s")
    run_id = fleet.detach(MIGRATION)
    pid = held_pid(cli)
    worker.stop()
    assert is_alive(pid)
    assert "Traceback" not in worker.said

    let_go(cli)
    fleet.worker()
    assert fleet.follow(run_id)["status"] == "completed"
    assert cli.lines("log") == ["first", "migrate", "last"]
