"""Services and scripts that were never built for sagas."""

import json
import shlex
import threading
import time

import pytest

from tests.support.server import drop
from tests.support.terminal import Terminal

FAIL = {"id": "last", "shell": "exit 1"}
QUICK = {"retry": {"backoff": "1ms"}, "compensation_retry": {"backoff": "1ms"}}
FIRST = {"id": "first", "shell": "true", "compensate": {"shell": "echo first >> undone"}}
UNPACK = {
    "id": "unpack",
    "shell": "mkdir -p rel/v2; echo hi > rel/v2/f; tar xf missing.tar",
    "compensate": {"shell": "rm -r rel; echo unpack >> undone"},
}


def saga(*steps, **defaults):
    return json.dumps({"defaults": QUICK | defaults, "steps": steps})


def create(server, undo="zone", method="POST", **keys):
    return {
        "id": "make",
        "http": {"method": method, "url": f"{server.url}/zones"},
        "compensate": {"http": {"method": "DELETE", "url": f"{server.url}/zones/{undo}"}},
        **keys,
    }


def follow(cli, result, word, code):
    """Types the suggested command that has this word in it."""
    [command] = [command for command in result.json["next"] if word in command.split()]
    return cli(*shlex.split(command.replace("WHY", "checked"))[1:], "--json", code=code)


def named(result):
    return {name: steps for name, steps in result.json["effects"].items() if steps}


@pytest.mark.slow
@pytest.mark.parametrize(("method", "answer"), [("POST", 504), ("PATCH", 500), ("POST", drop)])
def test_a_request_that_may_have_acted_is_sent_once(cli, server, method, answer):
    server.on(f"{method} /zones", answer, answer, 201)
    result = cli.run(saga(create(server, "${{ run.id }}", method)), code=3)
    assert server.calls == [f"{method} /zones", f"DELETE /zones/{result.json['id']}"]
    assert "add `idempotent: true`" in result.stderr
    # Only a service's own answer shows that it is through with the request.
    assert ("in place:" in result.stderr) == ("may_land" not in named(result)) == (answer == 500)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "defaults"),
    [
        ({"idempotent": True}, {}),
        ({}, {"idempotent": True}),
        ({"retry": {"attempts": 3}}, {}),
        ({"undo": "${{ step.key }}", "idempotent": True}, {}),
        ({"method": "PUT", "if_exists": "replace"}, {}),
    ],
)
def test_it_is_sent_again_if_the_file_says_that_is_safe(cli, server, keys, defaults):
    server.default = lambda handler: 504 if len(server.requests) < 3 else 201
    assert named(cli.run(saga(create(server, **keys), **defaults), code=0)) == {
        "in_place": ["make"]
    }
    assert len(server.requests) == 3


@pytest.mark.parametrize(("status", "keys"), [(409, {}), (412, {}), (409, {"refused": [409]})])
def test_what_may_have_been_there_before_is_not_deleted_unasked(cli, server, status, keys):
    server.on("POST /zones", 503, status)
    paused = cli.run(saga(FIRST, create(server, idempotent=True, **keys)), code=4)
    assert "--keep make" in cli("compensate", "last", code=2).stderr
    assert cli.lines("undone") == []
    assert named(follow(cli, paused, "--keep", 0)) == {"undone": ["first"], "kept": ["make"]}
    # After a doubt, a 409 may also mean that the first request is still being worked on.
    assert server.calls == ["POST /zones"] * (2 if keys or status == 412 else 5)


@pytest.mark.parametrize("answer", [504, 500, 503, drop])
@pytest.mark.slow
def test_an_answer_that_may_have_hidden_a_conflict_deletes_nothing_unasked(cli, server, answer):
    server.on("POST /zones", answer)
    paused = cli.run(saga(FIRST, create(server)), code=4)
    assert {*server.calls} == {"POST /zones"}
    follow(cli, paused, "--step", 0)
    assert (server.calls[-1], cli.lines("undone")) == ("DELETE /zones/zone", ["first"])


def test_a_thing_that_was_absent_before_is_known_to_be_ours(cli, server):
    server.on("GET /zones/zone", 404, (200, {"serial": 7}))
    server.on("POST /zones", 503, 412)
    cli.run(saga(create(server, if_exists="fail", idempotent=True), FAIL), code=3)
    assert [call.split()[0] for call in server.calls] == ["GET", "POST", "POST", "GET", "DELETE"]


def test_a_thing_that_is_kept_gives_its_result_and_is_never_undone(cli, server):
    server.on("GET /zones", (200, {"name": "old"}))
    use = {"id": "use", "exec": ["mkdir", "${{ steps.make.json.name }}"], "compensate": "none"}
    result = cli.run(saga(create(server, method="PUT", if_exists="keep"), use, FAIL), code=3)
    assert (server.calls, named(result)) == (["GET /zones"], {"existed": ["make"]})
    assert (cli.folder / "old").is_dir()


@pytest.mark.parametrize(
    ("answer", "error"),
    [((200, [{"id": 1}]), "exists already"), (403, "cannot tell"), ((200, "<p>"), "cannot tell")],
)
@pytest.mark.slow
def test_a_step_does_not_go_ahead_unless_its_probe_says_no(cli, server, answer, error):
    server.on("GET /search", answer, (200, []))
    probe = {"http": {"url": f"{server.url}/search"}, "absent": "result.json == []"}
    step = create(server, if_exists="fail", probe=probe, on_failure="pause")
    assert error in cli.run(saga(step), code=4).json["error"]
    cli("resume", "last", code=0)
    assert server.calls == ["GET /search", "GET /search", "POST /zones"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "code", "heading"),
    [(201, 3, "undone"), (204, 3, "undo_skipped"), (500, 4, "in_doubt")],
)
def test_a_compensation_runs_only_when_it_says(cli, server, status, code, heading):
    server.on("PUT /zones", status)
    step = create(server, method="PUT")
    step["compensate"]["when"] = "steps.make.status == 201"
    assert named(cli.run(saga(step, FAIL), code=code))[heading] == ["make"]
    assert ("DELETE /zones/zone" in server.calls) == (status == 201)


def test_a_request_that_timed_out_is_undone_after_it_lands(cli, server):
    server.on("POST /zones", lambda handler: time.sleep(0.6) or (201, {"id": "z9"}))
    step = create(server, "${{ steps.make.json.id }}", timeout="200ms")
    step["compensate"]["timeout"] = "30s"
    result = cli.run(saga(step), code=3)
    assert server.calls == ["POST /zones", "DELETE /zones/z9"]
    assert "timed out after 0.2s" in result.json["error"]
    assert named(result) == {"undone": ["make"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "may_land"),
    [
        ({"settle": "100ms", "method": "PUT", "if_exists": "replace"}, ["make"]),
        ({"undo": "${{ step.key }}"}, []),
    ],
)
def test_a_request_that_is_never_answered_may_still_land(cli, server, keys, may_land):
    over = threading.Event()
    for method in ("POST", "PUT"):
        server.on(f"{method} /zones", lambda handler: over.wait(60) and None)
    step = create(server, timeout="200ms", retry={"attempts": 1}, **keys)
    result = cli.run(saga(step, settle="1h"), code=3)
    over.set()
    assert result.json["effects"]["may_land"] == may_land


@pytest.mark.parametrize(
    ("word", "undone"), [("--step", ["unpack", "first"]), ("--keep", ["first"])]
)
def test_a_script_that_stopped_halfway_waits_for_a_decision(cli, word, undone):
    paused = cli.run(saga(FIRST, UNPACK), code=4)
    assert "unpack stopped halfway" in paused.stderr
    cli("resume", "last", code=4)
    assert cli.lines("undone") == []
    assert follow(cli, paused, word, 0).json["status"] == "compensated"
    assert (cli.lines("undone"), (cli.folder / "rel").exists()) == (undone, word == "--keep")


def test_a_tolerated_script_that_stopped_halfway_is_asked_about_when_the_run_unwinds(cli):
    paused = cli.run(saga(UNPACK | {"on_failure": "continue"}, FIRST, FAIL), code=4)
    follow(cli, paused, "--step", 0)
    assert cli.lines("undone") == ["first", "unpack"]


@pytest.mark.parametrize(("atomic", "undone"), [(True, []), (False, ["unpack"])])
def test_a_script_that_states_what_it_leaves_is_not_asked_about(cli, atomic, undone):
    cli.run(saga(UNPACK, atomic=atomic), code=3)
    assert cli.lines("undone") == undone


def test_the_undo_of_a_program_that_failed_by_itself_runs_when_asked_for(cli):
    lone = {"id": "lone", "exec": ["false"], "compensate": {"shell": "echo lone >> undone"}}
    result = cli.run(saga({"id": "group", "steps": [FIRST, lone]}), code=3)
    assert named(result) == {"undone": ["first"], "not_undone": ["lone"]}
    assert "in place:" not in result.stderr
    assert "first is not one" in cli("compensate", "last", "--step", "first", code=2).stderr
    assert named(follow(cli, result, "--step", 0)) == {"undone": ["first", "lone"]}
    assert cli.lines("undone") == ["first", "lone"]


def test_an_item_whose_undo_keeps_failing_delays_no_other(cli):
    undo = "echo $HOST >> tried; [ $HOST != down ] || exit 255"
    hosts = {
        "id": "hosts",
        "foreach": ["a", "b", "down"],
        "env": {"HOST": "${{ item }}"},
        "shell": "true",
        "compensate": {"shell": undo, "retry": {"attempts": 2, "backoff": "1h"}},
    }
    cli.run(saga(hosts, FAIL), code=5)
    assert cli.lines("tried") == ["down", "b", "a"]


def test_a_dry_run_shows_the_undos_and_sends_none(cli, server):
    server.on("POST /zones", (201, {"id": "hunter2-token"}))
    secret = create(server, "${{ steps.make.json.id }}", sensitive=True)
    cli.run(saga(FIRST, secret, {"id": "tell", "shell": "true"}), code=0)
    shown = cli("compensate", "last", "--dry-run", code=0).stdout.splitlines()
    assert shown[1:] == [
        "  make",
        f"    DELETE {server.url}/zones/***",
        "  first",
        "    $ echo first >> undone",
        "not undone: tell",
    ]
    listed = cli("compensate", "last", "--dry-run", "--json", code=0).json["undo"]
    assert [entry["step"] for entry in listed] == ["make", "first"]
    assert (server.calls, cli.lines("undone")) == (["POST /zones"], [])


def test_a_failed_sensitive_step_shows_its_masked_error(cli, server):
    server.on("POST /zones", (401, "no such password: hunter2hunter2"))
    step = create(server, sensitive=True)
    step["http"]["body"] = "${{ secrets.PASSWORD }}"
    result = cli.run(saga(step), code=3, env={"PASSWORD": "hunter2hunter2"})
    assert result.json["error"].endswith("no such password: ***")


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "code", "undone"), [("n", 2, []), ("y", 0, ["first"])])
def test_a_terminal_confirms_before_undoing_a_completed_run(cli, typed, code, undone):
    cli.run(saga(FIRST), code=0)
    terminal = Terminal(cli, "compensate", "last")
    terminal.wait_for("(?s)echo first.*Undo it")
    terminal.type(f"{typed}\n")
    terminal.finish(code)
    assert cli.lines("undone") == undone


def test_a_terminal_asks_about_a_script_that_stopped_halfway(cli):
    terminal = Terminal(cli, "run", cli.write(saga(FIRST, UNPACK)))
    terminal.wait_for("undo, keep, retry or later")
    terminal.type("undo\n")
    terminal.finish(3)
    assert cli.lines("undone") == ["unpack", "first"]
