"""What a whole run does about each end of an attempt."""

import re
import time

import pytest

from sagactl.core.plan import Retry
from sagactl.spec.loader import load_saga
from tests.support.server import Server, drop

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def tally(result):
    steps = (step for step in result.json["steps"] if "effect" in step)
    return {step["id"]: (step["effect"], step["attempts"]) for step in steps}


def test_each_kind_of_action_has_its_default_retry_and_timeout(cli):
    saga = cli.write("""
        steps:
          - {id: a, http: {url: "http://127.0.0.1/"}}
          - {id: b, shell: "true", compensate: {shell: "true"}}
    """)
    request, command = load_saga(str(saga), saga.read_bytes())[0].plan.root.children
    actions = (request.action, command.action, *command.compensations)
    assert [(action.retry, action.timeout_s, action.idempotent) for action in actions] == [
        (Retry(5, 0.5, 2, 30), 30, True),
        (Retry(1, 0.5, 2, 30), 3600, False),
        (Retry(10, 0.5, 2, 30), 3600, True),
    ]


def test_a_request_is_retried_only_when_that_is_useful_and_safe(cli, server):
    answers = {"busy": [429], "no": [422], "down": [503], "once": [drop], "moved": [302]}
    answers |= {"mended": [503, 409, 201], "then_no": [drop, 400], "once_busy": [429, 201]}
    for name, replies in answers.items():
        server.on(f"GET /{name}", *replies)
    saga = f"""
        defaults: {{retry: {{backoff: 1ms}}}}
        steps:
          - id: all
            parallel:
              - {{id: busy, on_failure: continue, http: {{url: {server.url}/busy}}}}
              - {{id: refused, on_failure: continue, http: {{url: {server.url}/no}}}}
              - {{id: down, on_failure: continue, http: {{url: {server.url}/down}}}}
              - {{id: moved, on_failure: continue, http: {{url: {server.url}/moved}}}}
              - {{id: mended, http: {{url: {server.url}/mended}}}}
              - {{id: then_no, on_failure: continue, http: {{url: {server.url}/then_no}}}}
              - {{id: once_busy, idempotent: false, http: {{url: {server.url}/once_busy}}}}
              - id: once
                on_failure: continue
                idempotent: false
                http: {{url: {server.url}/once}}
    """
    assert tally(cli.run(saga, code=0)) == {
        "busy": ("none", 5),
        "refused": ("none", 1),
        "down": ("in_doubt", 5),
        "moved": ("in_doubt", 1),
        "mended": ("applied", 3),
        "then_no": ("in_doubt", 2),
        "once_busy": ("applied", 2),
        "once": ("in_doubt", 1),
    }


@pytest.mark.slow
@pytest.mark.parametrize(("defaults", "clean"), [("{}", 1), ("{retry: {attempts: 3}}", 3)])
def test_a_command_in_doubt_is_repeated_only_if_it_says_so_itself(cli, defaults, clean):
    saga = f"""
        defaults: {defaults}
        steps:
          - id: all
            parallel:
              - {{id: clean, on_failure: continue, shell: exit 1}}
              - {{id: killed, on_failure: continue, shell: exit 137}}
              - {{id: half, on_failure: continue, shell: exit 1, atomic: false}}
              - {{id: refused, on_failure: continue, shell: exit 9, refused: [9]}}
              - {{id: own, on_failure: continue, shell: exit 137, retry: {{attempts: 2}}}}
    """
    assert tally(cli.run(saga, code=0)) == {
        "clean": ("none", clean),
        "killed": ("in_doubt", 1),
        "half": ("in_doubt", 1),
        "refused": ("none", 1),
        "own": ("in_doubt", 2),
    }


@pytest.mark.slow
def test_retry_after_is_waited_for_and_an_enormous_one_parks_the_run(cli, server):
    times = []

    def busy(seconds):
        return lambda _: times.append(time.time()) or (429, b"", {"Retry-After": seconds})

    server.on("GET /", busy("1"), busy("9" * 40))
    saga = f"steps: [{{id: a, retry: {{backoff: 1ms}}, http: {{url: '{server.url}'}}}}]"
    assert cli.run(saga, code=5).json["status"] == "waiting"
    assert len(times) == 2
    assert times[1] - times[0] > 0.9


def test_a_lost_reply_is_compensated_though_every_retry_is_refused_a_connection(cli, server):
    dying = Server()

    def commit_and_die(handler):
        dying.stop()
        drop(handler)

    dying.default = commit_and_die
    saga = f"""
        steps:
          - id: book
            http: {{method: POST, url: {dying.url}/book}}
            retry: {{attempts: 3, backoff: 1ms}}
            compensate: {{http: {{method: DELETE, url: "{server.url}/book/${{{{ step.key }}}}"}}}}
    """
    result = cli.run(saga, code=3)
    assert "could not connect" in result.json["error"]
    assert dying.calls == ["POST /book"]
    assert [call.rpartition("/")[0] for call in server.calls] == ["DELETE /book"]


def test_a_request_keeps_its_bytes_and_its_identity_and_takes_no_cookie(cli, server):
    server.on("POST /a", (503, b"", {"Set-Cookie": "x=1"}), (201, b"", {"Set-Cookie": "x=2"}))
    server.on("GET /b", 400)
    saga = f"""
        steps:
          - id: a
            http: {{url: {server.url}/a, json: {{z: 1, run: "${{{{ run.id }}}}", a: é}}}}
            retry: {{backoff: 1ms}}
            compensate:
              - http: {{method: delete, url: "{server.url}/a/${{{{ step.key }}}}"}}
              - http: {{method: delete, url: {server.url}/more}}
          - id: b
            http: {{url: {server.url}/b}}
    """
    run = cli.run(saga, code=3, env={"TRACEPARENT": f"00-{TRACE}-00f067aa0ba902b7-01"}).json
    first, retry, _, undo, _ = server.requests

    def every(name):
        return [seen.headers[name] for seen in server.requests]

    keys = every("Idempotency-Key")
    assert first.body == retry.body
    assert first.json == {"z": 1, "run": run["id"], "a": "é"}
    assert keys[0] == keys[1] and len(set(keys)) == 4
    assert every("Saga-Forward-Key") == [keys[0], keys[0], keys[2], keys[0], keys[0]]
    assert undo.path == f"/a/{keys[0]}"
    assert every("Saga-Id") == [run["id"]] * 5
    assert every("Saga-Step") == ["a", "a", "b", "a", "a"]
    assert every("Saga-Direction") == ["forward"] * 3 + ["compensation"] * 2
    assert len(set(every("traceparent"))) == 5
    assert all(re.fullmatch(f"00-{TRACE}-[0-9a-f]{{16}}-01", t) for t in every("traceparent"))
    assert every("Cookie") == [None] * 5


def test_a_command_is_told_its_identity_and_the_scalar_inputs(cli):
    saga = """
        inputs:
          nights: {type: integer, default: 2}
          rooms: {type: array, default: [1]}
        x-note: &note
          echo $SAGA_ID $SAGA_STEP $SAGA_DIRECTION $SAGA_ATTEMPT $INPUT_NIGHTS ${INPUT_ROOMS-unset}
          $SAGA_IDEMPOTENCY_KEY $SAGA_FORWARD_KEY $TRACEPARENT >> seen; [ -n "$UNDO" ] || exit 130
        steps:
          - id: a
            shell: *note
            env: {UNDO: ""}
            retry: {attempts: 2, backoff: 1ms}
            compensate: {shell: *note, env: {UNDO: "1"}}
    """
    run = cli.run(saga, code=3, env={"TRACEPARENT": "junk"}).json
    first, retry, undo = rows = [line.split() for line in cli.lines("seen")]
    assert [row[:6] for row in rows] == [
        [run["id"], "a", direction, attempt, "2", "unset"]
        for direction, attempt in [("forward", "1"), ("forward", "2"), ("compensation", "1")]
    ]
    assert first[6] == first[7] == retry[6] == undo[7] != undo[6]
    assert {row[8].split("-")[1] for row in rows} == {run["trace_id"]}
