import base64
import json
import shutil

import pytest

from tests.support.cli import wait_until
from tests.support.processes import read_until

pytestmark = pytest.mark.slow

TOKEN = "hunter2-very-secret"
KEY, NEXT_KEY = "k" * 32, "n" * 32
NEEDS_TOKEN = """
    secrets: [TOKEN]
    steps:
      - id: use
        shell: echo "$TOKEN" >> log
"""


def everything_in(history):
    return b"".join(event.SerializeToString() for event in history.events).decode(errors="replace")


def test_secret_is_read_on_the_worker_and_stays_out_of_the_history_though_echoed(
    cli, fleet, server
):
    worker = fleet.worker(env={"TOKEN": TOKEN})
    server.default = lambda handler: (200, {"you": handler.headers["Authorization"]})
    saga = f"""
        secrets: [TOKEN]
        steps:
          - id: ask
            http:
              url: {server.url}/me
              headers: {{Authorization: "Bearer ${{{{ secrets.TOKEN }}}}"}}
          - id: echo
            shell: echo "$YOU" | tee log; printf %s "$TOKEN" | base64
            env: {{YOU: "${{{{ steps.ask.json.you }}}}"}}
          - id: gate
            approval: {{prompt: Well}}
          - id: fail
            shell: echo "bad token $TOKEN" >&2; exit 1
    """
    started = cli.run(saga, code=5)
    run_id = started.json["id"]
    ended = cli("approve", run_id, "--note", f"it is {TOKEN}", env={"TOKEN": TOKEN}, code=3)
    assert cli.lines("log") == [f"Bearer {TOKEN}"]

    history = everything_in(fleet.history(run_id))
    shown = started.output + ended.output + cli("logs", run_id, code=0).output
    for text in (history, shown, worker.said):
        assert "bad token" in text
        assert TOKEN not in text
        assert base64.b64encode(TOKEN.encode()).decode() not in text


def test_sensitive_result_is_passed_on_exactly_and_masked_wherever_it_shows(cli, fleet):
    worker = fleet.worker(env={"SAGACTL_HISTORY_KEY": KEY})
    cli.write(TOKEN, "password")
    saga = """
        steps:
          - {id: make, shell: cat password, sensitive: true}
          - id: use
            shell: echo "got $PASSWORD" | tee log
            env: {PASSWORD: "${{ steps.make.stdout }}"}
        outputs:
          password: ${{ steps.make.stdout }}
    """
    result = cli.run(saga, code=0)
    assert (cli.lines("log"), result.json["outputs"]) == ([f"got {TOKEN}"], {"password": "***"})

    run_id = result.json["id"]
    shown = [
        result.output,
        cli("logs", run_id).output,
        json.dumps(fleet.report(run_id)),
        worker.said,
    ]
    assert [("got ***" in text, TOKEN in text) for text in shown] == [(True, False)] * 4
    assert TOKEN not in everything_in(fleet.history(run_id))


def test_sensitive_results_and_what_is_made_of_them_are_encrypted_under_a_key_that_rotates(
    cli, fleet
):
    first = fleet.worker(env={"SAGACTL_HISTORY_KEY": KEY, "PAIR": "me:qzjxkv-pair"})
    cli.write("qzjxkv-one qzjxkv-two", "words")
    saga = """
        steps:
          - id: make
            shell: cat words
            sensitive: true
            expect: result.stdout.startswith('qzj')
            compensate:
              exec: [sh, -c, 'echo "undo $0" | tee -a log', "${{ steps.make.stdout }}"]
          - id: each
            foreach: steps.make.stdout.split()
            exec: [sh, -c, 'echo "$0" >> log', "${{ item | upper }}"]
          - {id: pair, shell: cat >> log, stdin: "${{ secrets.PAIR.split(':')[1] }}\\n"}
          - {id: gate, approval: {prompt: "Is it ${{ steps.make.stdout }}"}}
          - {id: show, shell: cat log; env}
        outputs: {all: "${{ steps.show.stdout }}"}
    """
    started = cli.run(saga, code=5)
    run_id = started.json["id"]
    first.stop()
    keys = cli.write(f"{NEXT_KEY}\n{KEY}\n", "keys")
    second = fleet.worker(env={"SAGACTL_HISTORY_KEY_FILE": str(keys), "PAIR": "me:qzjxkv-pair"})
    said = started.output + cli("approve", run_id, code=0).output
    history = everything_in(fleet.history(run_id))
    said += cli("compensate", run_id, code=0).output + cli("logs", run_id, code=0).output
    history += everything_in(fleet.history(run_id))

    assert cli.lines("log") == [
        "QZJXKV-ONE",
        "QZJXKV-TWO",
        "qzjxkv-pair",
        "undo qzjxkv-one qzjxkv-two",
    ]
    assert "undo ***" in said
    report = json.dumps(fleet.report(run_id))
    assert "gAAAA" not in report
    for text in (history, said, report, first.said, second.said):
        assert "qzjxkv" not in text.lower()
        assert "SAGACTL_HISTORY_KEY" not in text


def test_sensitive_saga_is_refused_without_a_key_and_a_worker_without_one_does_nothing(
    cli, fleet, worker
):
    saga = "steps: [{id: a, shell: touch ran}, {id: login, shell: echo hi, sensitive: true}]"
    refusal = cli.run(saga, code=2).stderr
    assert "step login is sensitive" in refusal
    assert "SAGACTL_HISTORY_KEY" in refusal
    assert "openssl" in cli.run(saga, env={"SAGACTL_HISTORY_KEY": "short"}, code=2).stderr

    cli.run(saga, "--detach", env={"SAGACTL_HISTORY_KEY": KEY}, code=0)
    worker.wait_for("is left alone: step login is sensitive")
    assert not (cli.folder / "ran").exists()


def test_sensitive_result_that_a_person_supplies_is_encrypted_too(cli, fleet):
    key = {"SAGACTL_HISTORY_KEY": KEY}
    fleet.worker(env=key)
    saga = """
        steps:
          - {id: make, shell: exit 1, sensitive: true, on_failure: pause}
          - {id: use, shell: tee log, stdin: "${{ steps.make.stdout }}"}
    """
    run_id = cli.run(saga, env=key).json["id"]
    resolve = (
        "resolve",
        run_id,
        "make",
        "--done",
        "--note",
        "found",
        "--result",
        json.dumps({"stdout": TOKEN}),
    )
    assert "SAGACTL_HISTORY_KEY" in cli(*resolve, code=2).stderr
    said = cli(*resolve, env=key, code=0).output
    assert TOKEN in "".join(cli.lines("log"))
    assert TOKEN not in said + everything_in(fleet.history(run_id))


def test_commands_get_only_the_credentials_that_their_saga_asks_for(cli, fleet):
    names = ["OTHER_TOKEN", "NAMED_TOKEN", "PASSED_TOKEN"]
    env = {name: f"{TOKEN}-{number}" for number, name in enumerate(names)}
    fleet.worker(env=env | {"OTHER_TOKEN_FILE": "token", "SAGACTL_PASS_ENV": "PASSED_TOKEN"})
    result = cli.run("steps: [{id: a, shell: 'env | tee seen; echo $NAMED_TOKEN'}]", code=0)
    seen = {line.partition("=")[0] for line in cli.lines("seen")}
    assert seen & {*names, "OTHER_TOKEN_FILE"} == {"NAMED_TOKEN", "PASSED_TOKEN"}
    assert TOKEN not in result.output + everything_in(fleet.history(result.json["id"]))


def test_commands_do_not_get_the_workers_api_key(cli, fleet):
    fleet.worker(env={"TEMPORAL_API_KEY": TOKEN, "TEMPORAL_TLS": "false"})
    history = everything_in(
        fleet.history(cli.run("steps: [{id: a, shell: env}]", code=0).json["id"])
    )
    assert "TEMPORAL_TLS=false" in history
    assert TOKEN not in history


def test_worker_without_the_secret_says_why_and_leaves_the_run_to_one_that_has_it(
    cli, fleet, worker
):
    follower = cli.start("run", cli.write(NEEDS_TOKEN), "--json")
    read_until(follower, "a worker cannot do use: secret TOKEN is missing")
    worker.wait_for("is left alone: secret TOKEN is missing")
    run_id = fleet.listed(count=1)[0]["id"]
    # Not while the attempt is on offer again.
    wait_until(lambda: "use: secret TOKEN is missing" in cli("history", run_id).stdout, timeout=120)
    worker.stop()

    fleet.worker(env={"TOKEN": TOKEN})
    assert cli.finish(follower, code=0).json["steps"][0]["attempts"] == 1
    assert cli.lines("log") == [TOKEN]


def test_run_that_no_worker_can_do_can_still_be_compensated(cli, fleet, worker):
    run_id = fleet.detach(NEEDS_TOKEN)
    worker.wait_for("is left alone")
    assert cli("compensate", run_id, "--json", code=0).statuses == {"use": "cancelled"}


def test_worker_without_the_folder_waits_for_it_rather_than_fail_the_step(cli, fleet):
    saga = cli.write("steps: [{id: here, shell: touch done}]", "job/saga.yaml")
    run_id = cli("run", saga, "--detach", code=0).stdout.strip()
    shutil.rmtree(saga.parent)
    fleet.worker().wait_for(f"{saga.parent}, which is gone")

    saga.parent.mkdir()
    cli("resume", run_id, code=0)
    assert (saga.parent / "done").exists()
