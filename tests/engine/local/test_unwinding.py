"""What is compensated, and when a run must not call itself compensated."""

import threading

from tests.support.cli import wait_until
from tests.support.processes import kill
from tests.support.server import Server, drop


def saga_of(server, **extras):
    """A step for each name, with its compensation, and then one that is refused."""
    server.on("POST /last", 422)
    steps = "".join(
        f"""
          - id: {name}
            http: {{method: POST, url: {server.url}/{name}}}
            compensate: {{http: {{method: DELETE, url: {server.url}/{name}}}}}
            {extra}"""
        for name, extra in (extras | {"last": ""}).items()
    )
    return f"""
        defaults: {{retry: {{attempts: 1}}, compensation_retry: {{backoff: 1ms, factor: 1}}}}
        steps:{steps}
    """


def undone(server):
    return [seen.path[1:] for seen in server.requests if seen.method == "DELETE"]


def test_a_404_is_no_undo_and_holds_the_earlier_steps_until_a_resume_succeeds(cli, server):
    server.on("DELETE /b", 404, 204)
    stuck = cli.run(saga_of(server, a="", b=""), code=4)
    assert stuck.json["status"] == "stuck"
    assert "ok: [404]" in stuck.stderr
    assert undone(server) == ["b"]

    assert "last: HTTP 422" in cli("resume", "last", "--json", code=3).json["error"]
    assert undone(server) == ["b", "b", "a"]


def test_on_stuck_continue_unwinds_past_a_compensation_that_runs_out_of_attempts(cli, server):
    server.on("DELETE /b", 503)
    result = cli.run(saga_of(server, a="", b="on_stuck: continue"), code=4)
    assert result.json["status"] == "stuck"
    assert undone(server) == ["b"] * 10 + ["a"]


def test_a_redirect_to_a_login_page_is_no_undo_and_is_not_followed(cli, server):
    login = Server()
    server.on("DELETE /a", (302, b"", {"Location": f"{login.url}/login"}))
    result = cli.run(saga_of(server, a=""), code=4)
    login.stop()
    assert result.statuses["a"] == "stuck"
    assert login.requests == []


def test_a_success_with_a_broken_or_enormous_body_is_sent_once_and_compensated(cli, server):
    def broken(handler):
        handler.reply(201, b"{", {"Content-Length": 99})
        drop(handler)

    server.on("POST /a", broken)
    server.on("POST /b", (201, b"x" * 6 * 2**20))
    cli.run(saga_of(server, a="retry: {attempts: 5}", b="retry: {attempts: 5}"), code=3)
    assert server.calls == ["POST /a", "POST /b", "POST /last", "DELETE /b", "DELETE /a"]


def test_a_compensation_that_lacks_its_own_result_lets_the_earlier_steps_unwind(cli, server):
    server.on("POST /b", drop)
    saga = saga_of(server, a="", b="").replace(
        f"DELETE, url: {server.url}/b", f"DELETE, url: '{server.url}/${{{{ steps.b.json.id }}}}'"
    )
    result = cli.run(saga, code=4)
    assert result.statuses == {"a": "compensated", "b": "stuck", "last": "pending"}
    assert undone(server) == ["a"]
    assert "step.key" in cli("validate", "saga.yaml").output


def test_a_command_is_compensated_if_in_doubt_and_not_if_it_reports_its_own_failure(cli):
    saga = r"""
        inputs: {blob: {type: string}}
        x-undo: &undo {shell: echo $SAGA_STEP >> undone}
        steps:
          - {id: done, shell: "true", compensate: *undo}
          - {id: half, on_failure: continue, shell: exit 1, atomic: false, compensate: *undo}
          - {id: slow, on_failure: continue, shell: sleep 60, timeout: 50ms, compensate: *undo}
          - {id: unfit, on_failure: continue, shell: echo $INPUT_BLOB, compensate: *undo}
          - {id: clean, shell: exit 1, compensate: *undo}
    """
    inputs = cli.write(f"blob: {'x' * 200_000}", "inputs.yaml")
    result = cli.run(saga, "--inputs", inputs, code=3)
    assert cli.lines("undone") == ["slow", "half", "done"]
    assert "clean (it failed by itself" in result.stderr
    assert "`stdin`" in result.stderr


def test_a_run_killed_while_unwinding_carries_on_backwards_from_where_it_was(cli, server):
    killed = threading.Event()
    server.on("DELETE /b", lambda _: killed.wait(60) and 204, 204)
    process = cli.start("run", cli.write(saga_of(server, a="", b="", c="")))
    wait_until(lambda: "b" in undone(server))
    kill(process)
    killed.set()
    server.on("POST /last", 201)

    cli("resume", "last", code=3)
    assert server.calls[4:] == ["DELETE /c", "DELETE /b", "DELETE /b", "DELETE /a"]
    before, after = server.requests[5:7]
    assert before.headers["Idempotency-Key"] == after.headers["Idempotency-Key"]
