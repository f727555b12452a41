"""What one process of a run sent, a later one masks when a reply echoes it."""

import json
import threading

import pytest

from tests.secrets.fetching.test_in_runs import stored
from tests.support.cli import wait_until
from tests.support.processes import kill
from tests.support.server import drop

pytestmark = pytest.mark.slow
SECRET = "QZJXKV-password"
CREDS = {"CREDS": json.dumps({"pw": SECRET})}
PART = "${{ (secrets.CREDS | fromjson).pw }}"
FROM_FILE = {"exec": ["cat", "tok"]}


@pytest.fixture(autouse=True)
def _world(cli, server):
    cli.write(SECRET, "tok")
    cli.env.update(CREDS)
    server.on("POST /login", (200, SECRET))
    server.on("POST /echo", (200, f"it was {SECRET}"))


def post(server, path, **more):
    return {"http": {"url": f"{server.url}/{path}", "method": "POST", **more}}


def logs_without_secret(cli, said):
    logs = cli("logs", "last", "--json", code=0).stdout
    assert "qzjxkv" not in (said + logs + stored(cli)).lower()
    return logs


def kill_during(cli, server, path, *arguments):
    over = threading.Event()
    server.on(f"POST /{path}", lambda handler: over.wait(30) and None, 200)
    process = cli.start(*arguments)
    wait_until(lambda: f"POST /{path}" in server.calls)
    kill(process)
    over.set()


@pytest.mark.parametrize("end", ["dropped", "killed"])
@pytest.mark.parametrize("is_fetched", [False, True])
def test_what_a_request_without_a_reply_sent_is_masked(cli, server, end, is_fetched):
    secrets = {"PW": post(server, "login")} if is_fetched else ["CREDS"]
    step = post(server, "put", body="${{ secrets.PW }}" if is_fetched else PART)
    step |= {"id": "a", "settle": 0, "on_failure": "pause", "compensate": post(server, "echo")}
    file = cli.write(json.dumps({"secrets": secrets, "steps": [step]}))
    if end == "killed":
        kill_during(cli, server, "put", "run", file)
        cli("resume", "last")
    else:
        server.on("POST /put", drop)
        cli("run", file)
    assert "POST /echo" not in server.calls
    said = cli("compensate", "last").output
    assert "it was ***" in logs_without_secret(cli, said)


@pytest.mark.parametrize("later", ["the same", "changed", "from a login"])
def test_what_an_earlier_undo_of_the_list_sent_is_masked_or_withheld(cli, server, later):
    undos = [post(server, "put", body="${{ secrets.PW }}"), post(server, "echo")]
    step = {"id": "a", **post(server, "make"), "compensate": undos}
    source = post(server, "login") if later == "from a login" else FROM_FILE
    cli.run(json.dumps({"secrets": {"PW": source}, "steps": [step]}), code=0)
    server.on("POST /echo", 400, (200, f"it was {SECRET}"))
    cli("compensate", "last", code=4)
    if later == "changed":
        cli.write("another-password", "tok")
    logs = logs_without_secret(cli, cli("resume", "last", code=3).output)
    assert ("an earlier process sent" if later == "changed" else "it was ***") in logs


def test_a_process_whose_first_call_is_a_probe_masks_what_the_step_sent(cli, server):
    step = {"id": "a", **post(server, "put", body="${{ secrets.PW }}"), "settle": 0}
    step |= {"probe": {"http": {"url": f"{server.url}/find"}}, "compensate": post(server, "echo")}
    step |= {"retry": {"attempts": 1}, "on_failure": "pause"}
    server.on("POST /put", drop)
    server.on("GET /find", 403)
    cli.run(json.dumps({"secrets": {"PW": FROM_FILE}, "steps": [step]}))
    assert server.calls[-1] == "GET /find"
    server.on("GET /find", (200, f"found {SECRET}"))
    assert "found ***" in logs_without_secret(cli, cli("resume", "last").output)


def test_a_logins_token_in_a_killed_request_is_masked_by_the_process_that_adopts_it(cli, server):
    step = {"id": "a", **post(server, "put", body="${{ secrets.PW }}"), "settle": 0}
    step["compensate"] = post(server, "echo")
    file = cli.write(json.dumps({"secrets": {"PW": post(server, "login")}, "steps": [step]}))
    kill_during(cli, server, "put", "run", file)
    assert "it was ***" in logs_without_secret(cli, cli("compensate", "last").output)


def test_what_a_login_sent_is_masked_without_logging_in_again(cli, server):
    server.on("POST /login", (200, "a-token"))
    server.on("POST /echo", (200, f"it was {SECRET} and QZJXKV-key"))
    cli.write("QZJXKV-key", "key")
    login = post(server, "login", body="${{ secrets.CS }}")
    secrets = {"CS": FROM_FILE, "T": login, "KEY": {"exec": ["cat", "key"]}}
    headers = {"X-A": "${{ secrets.T }}", "X-B": "${{ secrets.KEY }}"}
    step = {"id": "a", **post(server, "put", headers=headers), "compensate": post(server, "echo")}
    cli.run(json.dumps({"secrets": secrets, "steps": [step]}), code=0)
    said = cli("compensate", "last", code=0).output
    assert "it was *** and ***" in logs_without_secret(cli, said)
    assert server.calls.count("POST /login") == 1


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("ttl", "result.json.t"),
        ("ttl", "result.json.t[:9] | lower"),
        ("value", "result.json.t | int"),
        ("value", "result.json.t[:9] | lower | int"),
    ],
)
def test_an_error_in_a_source_names_the_key_and_quotes_no_part_of_the_answer(
    cli, server, key, text
):
    server.on("POST /login", (200, {"t": SECRET}))
    source = {**post(server, "login"), "value": "result.json.t", key: text}
    step = {"id": "a", **post(server, "put", body="${{ secrets.T }}")}
    said = cli.run(json.dumps({"secrets": {"T": source}, "steps": [step]})).output
    assert f"cannot fetch secret T: in `{key}`: " in " ".join(said.split())
    assert key == "ttl" or "*** is not a number; take the rest off" in " ".join(said.split())
    logs_without_secret(cli, said)
