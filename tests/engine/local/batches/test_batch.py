import json
import math
import os
import random
import re
import signal
import threading
import time
from collections import Counter

import pytest

from tests.support.cli import wait_until
from tests.support.terminal import Terminal

KILLS = math.ceil(int(os.environ.get("SAGACTL_KILLS", "60")) / 10)


def post(url, undo=None):
    step = {"http": {"url": url, "json": {"n": "${{ inputs.n }}"}}, "idempotent": True}
    return step | ({"compensate": post(undo)} if undo else {})


def numbered(count):
    return [{"n": n} for n in range(count)]


def runs_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def gated(server, route):
    gate = threading.Event()
    server.on(route, lambda handler: gate.wait(60) and 200)
    return gate


def test_each_row_is_a_run_and_the_exit_code_is_the_most_urgent(cli, server, batch):
    server.on("POST /b", lambda handler: 409 if handler.seen.json["n"] == 3 else 200)
    steps = [{"id": "a", **post(f"{server.url}/a", f"{server.url}/undo")}]
    steps.append({"id": "b", **post(f"{server.url}/b")})
    result = cli(*batch({"steps": steps}, numbered(6), 1), "--json", code=3)
    assert [(run["line"], run["status"]) for run in runs_of(result)][2:5] == [
        (3, "completed"),
        (4, "compensated"),
        (5, "completed"),
    ]
    assert [seen.json["n"] for seen in server.requests if seen.path == "/undo"] == [3]
    assert "(line 4) compensated: b: HTTP 409" in result.stderr
    listing = re.search(r"sagactl (history \w+ --status compensated)", result.stderr)[1]
    assert [run["line"] for run in cli(*listing.split(), "--json", code=0).json] == [4]


def test_one_bad_row_keeps_every_row_from_starting(cli, server, batch):
    saga = {"inputs": {"n": {"type": "integer"}}, "steps": [{"id": "a", **post(server.url)}]}
    result = cli(*batch(saga, [{"n": 1}, {"n": "x"}], 2), code=2)
    assert "rows.jsonl:2: column n" in result.stderr
    assert server.requests == []
    assert not cli.journal.exists()


@pytest.mark.slow
def test_a_stopped_batch_is_not_run_twice_nor_swept_but_can_be_resumed(cli, server, batch):
    gate = gated(server, "POST /a")
    command = batch({"steps": [{"id": "a", **post(f"{server.url}/a")}]}, numbered(10), 3)
    process = cli.start(*command)
    wait_until(lambda: len(server.requests) == 3)
    assert "another process" in cli(*command, code=6).stderr
    process.send_signal(signal.SIGINT)
    assert "7 queued, 3 paused" in cli.finish(process, code=130).stderr
    gate.set()

    resume = re.search(r"next: sagactl (resume \w+)", cli(*command, code=2).stderr)[1]
    assert cli("resume", "--due", code=0).output == ""
    assert len(server.requests) == 3
    assert "10 completed" in cli(*resume.split(), code=0).stdout
    assert len({seen.headers["Idempotency-Key"] for seen in server.requests}) == 10


def test_rows_whose_keys_have_run_are_not_run_again(cli, server, batch):
    saga = {"key": "k${{ inputs.n }}", "steps": [{"id": "a", **post(server.url)}]}
    cli(*batch(saga, numbered(2), 4), code=0)
    result = cli(*batch(saga, numbered(3), 4), "--json", code=0)
    assert sorted(run["key"] for run in runs_of(result)) == ["k0", "k1", "k2"]
    assert sorted(seen.json["n"] for seen in server.requests) == [0, 1, 2]


def test_rows_that_want_one_lock_take_turns(cli, batch):
    script = "mkdir held; sleep 0.02; rmdir held"
    saga = {"lock": "one", "steps": [{"id": "a", "shell": script}]}
    assert "6 completed" in cli(*batch(saga, numbered(6), 4), code=0).stdout


def test_rows_that_wait_for_one_lock_leave_the_slots_to_others(cli, server, batch):
    gate = threading.Event()
    server.on("POST /a", lambda handler: (handler.seen.json["n"] or gate.wait(60)) and 200)
    saga = {"lock": "l${{ inputs.n }}", "steps": [{"id": "a", **post(f"{server.url}/a")}]}
    process = cli.start(*batch(saga, [{"n": 0}] * 70 + numbered(4), 2), "--json")
    wait_until(lambda: len(server.requests) == 4)
    gate.set()
    lines = [run["line"] for run in runs_of(cli.finish(process, code=0))]
    assert [line for line in lines if line < 72] == list(range(1, 72))


def test_rows_behind_a_lock_that_a_waiting_row_holds_stay_queued_and_are_told_of_briefly(
    cli, batch
):
    saga = {"lock": "one", "steps": [{"id": "a", "approval": {}}]}
    said = cli(*batch(saga, numbered(50), 4), code=6).stderr
    assert said.count("skipped") == 21
    assert "49 queued, 1 waiting" in said
    assert "--status waiting" in said


def test_a_row_that_could_not_start_has_its_line_of_json_too(cli, batch):
    saga = {"lock": "one", "steps": [{"id": "a", "approval": {}}]}
    rows = runs_of(cli(*batch(saga, numbered(3), 2), "--json", code=6))
    assert {row["line"]: row["status"] for row in rows} == {1: "waiting", 2: "queued", 3: "queued"}


@pytest.mark.slow
def test_two_sweeps_share_what_a_terminated_batch_left_and_double_nothing(cli, server, batch):
    gate = gated(server, "POST /a")
    process = cli.start(
        *batch({"steps": [{"id": "a", **post(f"{server.url}/a")}]}, numbered(200), 2)
    )
    wait_until(lambda: len(server.requests) == 2)
    process.terminate()
    assert "198 queued, 2 interrupted" in cli.finish(process, code=143).stderr
    sweeps = [cli.start("resume", "--due") for _ in range(2)]
    wait_until(lambda: len(server.requests) > 2 + 16)
    gate.set()
    for sweep in sweeps:
        cli.finish(sweep, code=0)
    assert sorted(seen.json["n"] for seen in server.requests[2:]) == list(range(200))


def test_a_terminal_shows_the_rate_the_time_left_and_the_outcomes(cli, server, batch):
    gate = threading.Event()
    server.on("POST /a", lambda handler: (handler.seen.json["n"] < 4 or gate.wait(60)) and 200)
    saga = {"steps": [{"id": "a", **post(f"{server.url}/a")}]}
    terminal = Terminal(cli, *batch(saga, numbered(8), 2))
    terminal.wait_for(r"━.* 4 of 8, [\d.]+ a second, \S+ left\s+4 completed")
    gate.set()
    assert "8 completed" in terminal.finish(0)


@pytest.mark.slow
def test_a_batch_killed_again_and_again_loses_and_doubles_nothing(cli, server, batch):
    """SAGACTL_KILLS=1000 kills it a hundred times."""
    lock, effects, barred, keys = threading.Lock(), Counter(), set(), set()

    def act(handler):
        n, key = handler.seen.json["n"], handler.headers["Saga-Forward-Key"]
        time.sleep(0.002)
        with lock:
            if handler.path == "/undo":
                effects[n] -= key in keys and key not in barred
                barred.add(key)
            elif key in barred or (n % 3 == 0 and handler.headers["Saga-Step"] == "c"):
                return 422
            elif key not in keys:
                keys.add(key)
                effects[n] += 1
        return 200

    server.default = act
    steps = [{"id": name, **post(f"{server.url}/do", f"{server.url}/undo")} for name in "abc"]
    rows, rng = numbered(60 * KILLS), random.Random(0)
    command = batch({"steps": steps}, rows, 8)
    for _ in range(KILLS):
        goal = len(server.requests) + rng.randint(1, 60)
        process = cli.start(*command, "--quiet", stderr=None)
        wait_until(lambda goal=goal: len(server.requests) >= goal)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        command = rng.choice([["resume", "last"], ["resume", "--due"]])
    summary = cli("resume", "last", code=3, timeout=300).stderr
    assert f"{40 * KILLS:,} completed, {20 * KILLS:,} compensated" in summary
    assert dict(effects) == {row["n"]: 3 if row["n"] % 3 else 0 for row in rows}


@pytest.mark.slow
def test_a_row_whose_key_names_an_abandoned_run_needs_a_person(cli, batch):
    saga = {"key": "k${{ inputs.n }}", "steps": [{"id": "a", "approval": {}}]}
    arguments = batch(saga, numbered(1), 1)
    [run] = runs_of(cli(*arguments, "--json", code=5))
    cli("abandon", run["id"], "--note", "gone", code=0)
    assert f"run {run['id']}, which was abandoned" in cli(*arguments, code=4).stderr
    cli("prune", "--older-than", "0s", code=0)
    assert "1 abandoned" in cli(*arguments, code=4).stderr


def test_a_dry_run_checks_the_rows_and_touches_nothing(cli):
    saga = "{secrets: [UNSET], inputs: {n: {type: integer}}, steps: [{id: a, shell: touch ran}]}"
    arguments = ["run", cli.write(saga), "--dry-run", "--batch", "rows.csv"]
    assert "cannot read rows.csv" in cli(*arguments, code=2).stderr
    cli.write("n\n1\nmany\n", "rows.csv")
    assert "rows.csv:3: column n" in cli(*arguments, code=2).stderr
    cli.write("n\n1\n2\n", "rows.csv")
    result = cli(*arguments, code=0)
    assert "touch ran" in result.stdout and "2 rows checked" in result.stderr
    assert not cli.journal.exists() and not (cli.folder / "ran").exists()
