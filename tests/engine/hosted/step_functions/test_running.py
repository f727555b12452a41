"""The commands, with real workers and real commands, on LocalStack."""

import asyncio
import json
import shlex
import signal

import pytest

import sagactl
from tests.support.cli import wait_until
from tests.support.standins import SAGAS

pytestmark = pytest.mark.slow

ASKS = """
    name: asks
    inputs: {who: {type: string, default: ada}}
    lock: person/${{ inputs.who }}
    steps:
      - {id: make, shell: echo make >> calls, compensate: {shell: echo unmake >> calls}}
      - id: sure
        approval: {prompt: "Really ${{ inputs.who }}?", inputs: {ticket: {type: string}}}
      - {id: use, exec: [echo, "${{ steps.sure.inputs.ticket }}"], compensate: none}
    outputs: {ticket: "${{ steps.use.stdout }}"}
"""
STICKS = """
    name: sticks
    lock: the-one
    defaults: {compensation_retry: {attempts: 1}}
    steps:
      - id: make
        shell: echo hunter2-hunter2
        sensitive: SENSITIVE
        compensate:
          shell: test -e mended && echo "$MADE" >> undone
          env: {MADE: "${{ steps.make.stdout }}"}
      - {id: break, shell: exit 1, refused: [1], compensate: none}
"""


def test_the_trip_completes_or_is_undone_with_the_usual_summary(cli, standins, account):
    account.worker()
    trip = SAGAS / "trip.yaml"
    undone = cli("run", trip, "-i", "sold_out=car", code=3)
    assert "undone:" in undone.stderr and "hotel, flight" in undone.stderr
    assert not standins.state("flight", "hotel")
    done = cli("run", trip, "--json", "--step-functions", code=0).json
    assert done["status"] == "completed" and len(done["outputs"]) == 5

    assert len([name for name in account.machines() if "book-trip" in name]) == 1
    assert [run["status"] for run in cli("history", "--json").json] == ["completed", "compensated"]
    assert len(cli("history", "--json", "--status", "compensated").json) == 1
    assert cli("history", done["id"][:8], "--json").json["outputs"] == done["outputs"]
    assert done["outputs"]["car"] in cli("logs", "last", "car", code=0).stdout
    assert not cli.journal.exists()


def test_an_approval_waits_under_its_lock_and_takes_either_answer(cli, worker):
    first = cli.run(ASKS, code=5).json
    assert first["approvals"][0]["prompt"] == "Really ada?"
    assert first["next"][0] == f"sagactl approve {first['id']} -i ticket=VALUE"
    assert cli.run(ASKS, code=5).json["id"] == first["id"]
    other = cli.run(ASKS.replace("name: asks", "name: other"), code=6)
    assert f"is held by run {first['id']} of asks, which is waiting" in other.stderr
    second = cli.run(ASKS, "-i", "who=bob", code=5).json

    approved = cli("approve", first["id"], "-i", "ticket=OPS-1", "--json", code=0)
    assert approved.json["outputs"] == {"ticket": "OPS-1"}
    assert "no approval waiting" in cli("reject", first["id"], code=2).stderr
    assert cli("reject", second["id"], "--note", "not now", "--json", code=3).json["error"]
    assert cli.lines("calls") == ["make", "make", "unmake"]


def test_an_approvals_token_approves_in_the_documented_form_and_fails_in_any_other(
    cli, account, worker
):
    def answered(send, **fields):
        run_id = cli.run(ASKS, code=5).json["id"]
        history = account.client.get_execution_history(executionArn=account.execution_of(run_id))
        [asked] = filter(None, (e.get("taskScheduledEventDetails") for e in history["events"]))
        send(taskToken=json.loads(asked["parameters"])["MessageBody"]["token"], **fields)
        wait_until(lambda: cli("history", run_id, "--json").json["status"] != "waiting")
        return account.follow(run_id)

    succeed, fail = account.client.send_task_success, account.client.send_task_failure
    yes = answered(succeed, output='{"approved": true, "inputs": {"ticket": "OPS-1"}}')
    assert yes["outputs"] == {"ticket": "OPS-1"}
    assert 'like {"approved": true}' in answered(succeed, output='"yes"')["error"]
    assert "not today" in answered(fail, error="Denied", cause="not today")["error"]
    assert cli.lines("calls") == ["make", "make", "unmake", "make", "unmake"]


def test_of_several_that_start_at_once_one_has_the_lock(cli, account):
    starts = [cli.start("run", cli.write(ASKS), "--detach") for _ in range(4)]
    assert sorted(cli.finish(start).returncode for start in starts) == [0, 6, 6, 6]


def test_a_run_waits_for_a_lock_until_its_holder_is_abandoned(cli, worker):
    holder, log = cli.run(ASKS, code=5).json["id"], cli.folder / "log"
    with log.open("w") as file:
        waiter = cli.start("run", "saga.yaml", "--key", "other", "--wait-lock", "1m", stderr=file)
    wait_until(lambda: f"is held by run {holder}" in log.read_text())
    cli("abandon", holder, "--note", "nobody answers", code=0)
    cli.finish(waiter, code=5)
    assert cli.lines("calls") == ["make", "make"]


def test_a_key_stands_for_its_run_until_a_rerun_takes_it_over(cli, worker):
    saga = "{name: a, key: k, steps: [{id: a, shell: 'echo a >>calls; ls -d ok', refused: [2]}]}"
    first = cli.run(saga, code=3).json["id"]
    assert cli.run(saga.replace("ls -d", "ls -l"), code=3).json["id"] == first
    (cli.folder / "ok").touch()
    second = cli("rerun", first, "--json", code=0).json["id"]
    assert cli.run(saga, code=0).json["id"] == second
    assert cli.lines("calls") == ["a", "a"]


@pytest.mark.parametrize("is_sensitive", ["false", "true"])
def test_the_advice_for_a_stuck_run_brings_it_to_an_end(cli, worker, is_sensitive):
    saga = STICKS.replace("SENSITIVE", is_sensitive)
    stuck = cli.run(saga, code=4).json
    run_id, (export, abandon, _) = stuck["id"], stuck["next"]
    assert "which is stuck" in cli.run(saga, code=6).stderr

    cli(*shlex.split(export)[1:], code=0)
    cli("import", f"{run_id}.jsonl", code=0)
    (cli.folder / "mended").touch()
    cli("resume", run_id, "--journal", cli.journal, code=3)
    assert cli.lines("undone") == ["hunter2-hunter2"]
    shown = cli("logs", run_id, "--journal", cli.journal, code=0).output
    assert ("hunter2" in shown) == (is_sensitive == "false")

    cli(*shlex.split(abandon.replace("WHY", "moved"))[1:], code=0)
    assert cli("history", run_id, "--json").json["status"] == "abandoned"
    cli.run(saga, code=3)


def test_a_run_that_waits_can_be_abandoned_and_not_exported(cli, worker):
    saga = "{name: naps, steps: [{id: nap, sleep: 1h}]}"
    run_id = cli.run(saga, code=5).json["id"]
    assert "wait until its execution has ended" in cli("export", run_id, code=2).stderr
    assert "too long" in cli("abandon", run_id, "--note", "too long", code=0).stdout


def test_an_execution_stopped_from_outside_names_the_step_that_may_have_acted(cli, account, worker):
    script = "touch started; until [ -e go ]; do sleep 0.05; done"
    steps = [{"id": "slow", "shell": script, "compensate": {"shell": "true"}}]
    run_id = account.detach(json.dumps({"name": "slow", "steps": steps}))
    wait_until((cli.folder / "started").exists)
    assert "is under way" in cli("abandon", run_id, "--note", "now", code=6).stderr
    account.client.stop_execution(executionArn=account.execution_of(run_id))
    report = account.follow(run_id)
    assert report["status"] == "abandoned"
    assert report["effects"]["in_doubt"] == ["slow"]


def test_with_no_worker_it_says_so_and_ctrl_c_stops_only_the_following(cli, account):
    log = cli.folder / "log"
    with log.open("w") as file:
        run = cli.start(
            "run", cli.write("{name: a, steps: [{id: a, exec: ['true']}]}"), stderr=file
        )
    wait_until(lambda: "next: sagactl worker" in log.read_text())
    run.send_signal(signal.SIGINT)
    cli.finish(run, code=130)
    assert "goes on without this command" in log.read_text()
    assert "compensate" not in log.read_text()
    account.worker()
    assert account.follow("last")["status"] == "completed"


def test_a_state_machine_takes_a_role_and_is_not_used_once_edited(cli, account):
    saga = "{name: %s, steps: [{id: a, exec: ['true']}]}" % ("long-" * 12 + "name")
    no_role = cli.run(saga, env={"SAGACTL_STEP_FUNCTIONS_ROLE": ""}, code=2)
    assert "set SAGACTL_STEP_FUNCTIONS_ROLE" in no_role.stderr
    account.detach(saga)
    name, arn = next(each for each in account.machines().items() if "long" in each[0])
    assert len(name) == 80
    edited = {"StartAt": "A", "States": {"A": {"Type": "Succeed"}}}
    account.client.update_state_machine(stateMachineArn=arn, definition=json.dumps(edited))
    assert "has been edited" in cli.run(saga, code=2).stderr


def test_a_program_joins_answers_finds_and_serves_runs(cli, account, monkeypatch):
    for name, value in cli.env.items():
        monkeypatch.setenv(name, value)
    saga = cli.write(ASKS)

    async def main():
        async with sagactl.open_engine() as engine:
            worker = asyncio.create_task(engine.serve(drain_s=1))
            first = await engine.start(saga, key="k", detach=True)
            joined = await asyncio.gather(*(engine.start(saga, key="k") for _ in range(2)))
            assert {(run.id, run.status) for run in joined} == {(first.id, "waiting")}
            await engine.answer(first.id, True, inputs={"ticket": "T1"}, by="ada", detach=True)
            done = await engine.wait(first.id)
            assert (done.outputs, done.step("sure").result["by"]) == ({"ticket": "T1"}, "ada")
            assert (await engine.get_by_key("asks", "k")).id == first.id
            second = await engine.start(saga, {"who": "bob"}, detach=True)
            assert [run.id for run in await engine.history(before=second.id)] == [first.id]
        await worker

    asyncio.run(main())
