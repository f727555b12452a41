"""Finding the server, and saying so when it or a worker is missing."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import trustme
from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest

from sagactl.engine.hosted.temporal.remote import workers_of
from tests.support.cli import wait_until
from tests.support.daemons import free_port
from tests.support.processes import read_until

SAGA = "steps: [{id: hello, shell: echo hello >> log}]"


class Doorman(grpc.GenericRpcHandler):
    """Stands in for a server behind mutual TLS. It notes who calls, and turns them away."""

    def __init__(self):
        self.calls = []

    def service(self, details):
        def answer(request, context):
            if details.method.endswith("GetSystemInfo"):
                return b""
            self.calls.append((dict(details.invocation_metadata), context.peer_identities()))
            return context.abort(grpc.StatusCode.PERMISSION_DENIED, "not on the list")

        return grpc.unary_unary_rpc_method_handler(answer)


def test_namespace_api_key_and_certificates_come_from_temporals_variables(cli):
    authority, doorman = trustme.CA(), Doorman()
    ours, theirs = authority.issue_cert("operator.test"), authority.issue_cert("temporal.test")
    pair = theirs.private_key_pem.bytes(), theirs.cert_chain_pems[0].bytes()
    credentials = grpc.ssl_server_credentials([pair], authority.cert_pem.bytes(), True)
    server = grpc.server(ThreadPoolExecutor(1), [doorman])
    address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
    env = {
        "TEMPORAL_NAMESPACE": "payments",
        "TEMPORAL_API_KEY": "sesame",
        "TEMPORAL_TLS_SERVER_NAME": "temporal.test",
        "TEMPORAL_TLS_SERVER_CA_CERT_DATA": authority.cert_pem.bytes().decode(),
        "TEMPORAL_TLS_CLIENT_CERT_DATA": ours.cert_chain_pems[0].bytes().decode(),
        "TEMPORAL_TLS_CLIENT_KEY_PATH": str(
            cli.write(ours.private_key_pem.bytes().decode(), "key")
        ),
    }
    server.start()
    try:
        result = cli("history", "--temporal", address, env=env, code=1)
    finally:
        server.stop(None)

    assert result.stderr == f"error: Temporal at {address}: not on the list\n"
    [(headers, identities)] = doorman.calls
    assert (headers["authorization"], headers["temporal-namespace"]) == (
        "Bearer sesame",
        "payments",
    )
    assert identities == [b"operator.test"]


@pytest.mark.slow
def test_no_server_and_bad_settings_each_get_one_plain_line(cli):
    address = f"127.0.0.1:{free_port()}"
    refused = f"error: cannot connect to Temporal at {address}: Connection refused\n"
    assert cli.run(SAGA, "--temporal", address, code=1).stderr == refused
    assert cli("worker", "--temporal", address, code=1).stderr == refused
    assert "HOST:PORT" in cli("history", "--temporal", "127.0.0.1", code=2).stderr

    env = {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": "lost.pem"}
    [line] = cli("history", "--temporal", address, env=env, code=2).stderr.splitlines()
    assert "lost.pem" in line


@pytest.mark.slow
@pytest.mark.parametrize("had_one", [False, True])
def test_with_no_worker_a_run_waits_and_says_what_to_start(cli, fleet, had_one):
    if had_one:  # Temporal goes on listing it.
        worker = fleet.worker()
        wait_until(lambda: fleet.ask(lambda client: workers_of(client, fleet.name)))
        worker.stop()
    follower = cli.start("run", cli.write(SAGA), "--quiet")
    read_until(follower, f"no worker answers on task queue {fleet.name}")
    read_until(follower, "next: sagactl worker")
    [run] = fleet.listed(count=1)
    assert (run["status"], "no worker answers" in run["holdup"]) == ("queued", True)
    assert "no worker answers" in cli("history", code=0).stdout
    assert "next: sagactl worker" in cli("history", run["id"], code=0).stdout

    fleet.worker()
    cli.finish(follower, code=0)
    assert cli.lines("log") == ["hello"]


@pytest.mark.slow
def test_run_that_no_worker_ever_saw_shows_as_abandoned_once_terminated(fleet):
    run_id = fleet.detach(SAGA)
    fleet.terminate(run_id, "wrong queue")
    assert fleet.report(run_id)["status"] == "abandoned"


@pytest.mark.slow
def test_runs_stay_in_their_namespace_which_must_exist(cli, fleet):
    elsewhere = {"TEMPORAL_NAMESPACE": fleet.name}
    for command in (["worker"], ["run", cli.write(SAGA)], ["history", "0" * 12]):
        [line] = cli(*command, env={"TEMPORAL_NAMESPACE": "nowhere"}, code=1).stderr.splitlines()
        assert "nowhere is not found" in line

    request = RegisterNamespaceRequest(
        namespace=fleet.name, workflow_execution_retention_period=Duration(seconds=86400)
    )
    fleet.ask(lambda client: client.workflow_service.register_namespace(request))
    wait_until(lambda: cli("history", env=elsewhere).returncode == 0, timeout=60)
    fleet.worker(env=elsewhere)
    run_id = cli.run(SAGA, env=elsewhere, code=0).json["id"]
    assert "no run" in cli("history", run_id, code=2).stderr
