import pytest

from tests.support.processes import read_until

pytestmark = pytest.mark.slow

GATED = """
    inputs: {who: {type: string, default: ada}}
    steps:
      - id: enter
        shell: echo "$INPUT_WHO" >> log
        compensate: {shell: 'echo "undo $INPUT_WHO" >> log'}
      - id: gate
        when: inputs.who == 'ada'
        approval: {prompt: Well}
"""


@pytest.fixture
def locked(cli, fleet):
    return f"{GATED}    lock: {fleet.name}\n"


def test_a_key_is_one_run_however_many_start_it_at_once(cli, fleet, worker):
    fleet.worker(machine="second")
    command = ["run", cli.write(GATED), "--key", fleet.name, "--json"]
    racers = [cli.start(*command, "-i", "who=bob") for _ in range(3)]
    ids = {cli.finish(racer, code=0).json["id"] for racer in racers}

    assert ids == {cli(*command, "-i", "who=bob", code=0).json["id"]}
    assert cli(*command, "-i", "who=bob", "--detach", code=0).json["status"] == "completed"
    assert "other inputs" in cli(*command, "-i", "who=cy", code=2).stderr
    assert cli.lines("log") == ["bob"]


def test_lock_turns_others_away_or_queues_them_across_workers(cli, fleet, worker, locked):
    fleet.worker(machine="second")
    holder = cli.run(locked, code=5).json["id"]
    assert cli.run(locked, code=5).json["id"] == holder

    bob = ["run", "saga.yaml", "-i", "who=bob", "--key", fleet.name]
    assert f"held by run {holder}" in cli(*bob, code=6).stderr
    queued = cli.start(*bob, "--wait-lock", "5m")
    read_until(queued, "another run holds its lock")
    assert cli.lines("log") == ["ada"]

    cli("approve", holder, code=0)
    cli.finish(queued, code=0)
    assert cli.lines("log") == ["ada", "bob"]
    assert "a later run has held" in cli("compensate", holder, code=2).stderr
    cli("compensate", holder, "--force", code=0)


def test_detached_run_queues_for_its_lock_and_can_be_called_off(cli, fleet, worker, locked):
    holder = cli.run(locked, code=5).json["id"]
    bob, cy = (fleet.detach(locked, "-i", f"who={who}") for who in ("bob", "cy"))
    assert cli("compensate", bob, "--json", code=0).json["status"] == "compensated"
    assert fleet.report(cy)["status"] == "queued"

    cli("abandon", holder, "--note", "in the way", code=0)
    assert fleet.follow(cy)["status"] == "completed"
    assert cli.lines("log") == ["ada", "cy"]


def test_completed_run_is_not_compensated_while_another_has_its_lock(cli, fleet, worker, locked):
    done = cli.run(locked, "-i", "who=bob", code=0).json["id"]
    holder = cli.run(locked, code=5).json["id"]
    assert holder in cli("compensate", done, "--force", code=6).stderr
    assert fleet.follow(done)["status"] == "completed"


def test_terminated_workflow_is_abandoned_frees_its_lock_and_keeps_its_key(
    cli, fleet, worker, locked
):
    run_id = cli.run(locked, "--key", fleet.name, code=5).json["id"]
    fleet.terminate(run_id, "cleaning up")

    cli.run(locked, "-i", "who=bob", "--wait-lock", "1m", code=0)
    again = cli("run", "saga.yaml", "--key", fleet.name, code=4)
    assert "abandoned" in again.stderr
    assert "cleaning up" in again.stderr
    assert cli.lines("log") == ["ada", "bob"]
    assert fleet.listed("--status", "abandoned", count=1)[0]["id"] == run_id


def test_follower_of_a_cancelled_workflow_ends(cli, fleet, worker):
    run_id = fleet.detach("steps: [{id: nap, sleep: 4m}]")
    follower = cli.start("history", run_id, "--follow")
    assert any("sleeping" in line for line in follower.stdout)
    fleet.cancel(run_id)
    assert "ended from outside" in cli.finish(follower, code=0).stdout
