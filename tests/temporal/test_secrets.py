import base64
import json
import shutil

import pytest

from tests.support.processes import read_until

pytestmark = pytest.mark.slow

TOKEN = "hunter2-very-secret"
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


def test_sensitive_result_is_passed_on_exactly_and_masked_wherever_it_shows(cli, fleet, worker):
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
