"""Workers that are killed or stopped, and what they keep out of the history."""

import json
import re
import time
from contextlib import suppress

import pytest

from sagactl.engine.hosted.step_functions import wire
from tests.support.cli import wait_until

pytestmark = pytest.mark.slow

WAIT = "touch started; until [ -e go ]; do sleep 0.05; done"


def saga(do="true", undo="true", last="true"):
    make = {"shell": f"echo make >> calls; {do}; echo made"}
    make["compensate"] = {"shell": f"echo unmake >> calls; {undo}"}
    steps = [{"id": "make", **make}, {"id": "last", "shell": last, "refused": [1]}]
    outputs = {"made": "${{ steps.make.stdout }}"}
    return json.dumps({"name": "slow", "steps": steps, "outputs": outputs})


@pytest.mark.parametrize(
    ("text", "machine", "status", "calls"),
    [
        (saga(do=WAIT), "first", "completed", ["make"]),
        (saga(undo=WAIT, last="false"), "first", "compensated", ["make", "unmake"]),
        (saga(do=WAIT), "second", "paused", ["make"]),
    ],
    ids=["adopted", "undo adopted", "elsewhere"],
)
def test_a_command_outlives_its_killed_worker(cli, account, worker, text, machine, status, calls):
    run_id = account.detach(text)
    wait_until((cli.folder / "started").exists)
    worker.kill()
    (cli.folder / "go").touch()
    account.worker(machine=machine)
    report = account.follow(run_id)
    assert (report["status"], cli.lines("calls")) == (status, calls)
    if status == "paused":
        assert report["effects"]["in_doubt"] == ["make"]
    else:
        wait_until(lambda: not list((cli.folder / "first").rglob("*.status")))
        assert report["outputs"] == ({"made": "made"} if status == "completed" else {})


def test_heartbeats_keep_a_long_command_and_a_signal_lets_it_end(cli, account, worker):
    run_id = account.detach(saga(do=WAIT))
    wait_until((cli.folder / "started").exists)
    worker.process.terminate()
    worker.wait_for("stopping")
    time.sleep(wire.HEARTBEAT_S + 1)
    (cli.folder / "go").touch()
    assert worker.process.wait(timeout=30) == 0
    assert "last:" not in worker.said
    account.worker(machine="second")
    assert account.follow(run_id)["status"] == "completed"
    assert "TimedOut" not in account.all_that_is_stored()


def test_a_worker_that_lacks_a_secret_says_so_and_leaves_the_task(cli, account, worker):
    text = "{name: a, secrets: [DB_WORD], steps: [{id: a, exec: ['true']}]}"
    with (log := cli.folder / "log").open("w") as file:
        run = cli.start("run", cli.write(text), stderr=file)
    wait_until(lambda: "waits: secret DB_WORD is missing" in log.read_text())
    worker.stop()
    account.worker(env={"DB_WORD": "open-sesame-please"})
    cli.finish(run, code=0)


def test_no_secret_or_sensitive_result_is_stored_on_the_service(cli, server, account):
    secret, sensitive = "open-sesame-please", "generated-by-the-step"
    server.default = (400, {"echo": f"{secret} {sensitive}"})
    cli.write(sensitive, "value")
    cli.env["DB_WORD"] = secret
    worker = account.worker()
    text = """
        name: leaky
        secrets: [DB_WORD]
        inputs: {typed: {type: string}}
        key: ${{ inputs.typed }}
        lock: ${{ inputs.typed }}
        steps:
          - {id: new, exec: [cat, value], sensitive: true, compensate: none}
          - id: echo
            shell: echo "$DB_WORD $NEW ${AWS_SECRET_ACCESS_KEY:-}"; echo "$DB_WORD" >&2; env
            env: {NEW: "${{ steps.new.stdout }}"}
            compensate: {shell: 'echo "$SAID" > said', env: {SAID: "${{ steps.echo.stdout }}"}}
          - {id: sure, approval: {prompt: "${{ steps.new.stdout }}?"}}
          - {id: send, http: {url: "URL/${{ secrets.DB_WORD }}"}}
    """.replace("URL", server.url)
    said = cli.run(text, "-i", f"typed={secret}", code=5).output
    said += cli("approve", "last", "--note", secret, code=3).output
    said += cli("logs", "last", code=0).output + cli("history", "last", code=0).output

    assert cli.lines("said")[0].startswith(f"{secret} {sensitive}")
    stored = account.all_that_is_stored()
    unpacked = "".join(map(unpacked_or_nothing, re.findall(r"eJ[\w+/=]{20,}", stored)))
    assert "attempt_succeeded" in unpacked
    for value in (secret, sensitive, cli.env["SAGACTL_HISTORY_KEY"], "not-a-real-key"):
        assert value not in stored + unpacked + said + worker.said


def unpacked_or_nothing(text):
    with suppress(Exception):
        return wire.unpack(text)
    return ""
