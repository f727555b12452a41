"""A run outlives the release that started it, whatever has become of the rules since."""

import io
import subprocess
import tarfile

import pytest

from tests.support.cli import ROOT, wait_until
from tests.support.processes import HELD, held_pid, let_go, read_until
from tests.upgrades.test_meanings import FIRST_RELEASE
from tests.upgrades.test_meanings import SAGA as CHANGED

pytestmark = pytest.mark.slow

SAGA = f"""
    inputs: {{asks: {{type: boolean, default: false}}, holds: {{type: boolean, default: false}}}}
    steps:
      - id: first
        shell: test "$SAGA_ATTEMPT" = 2 && echo first | tee -a log
        retry: {{attempts: 2, backoff: 50ms}}
        compensate:
          shell: echo "undo $WORD" >> log
          env: {{WORD: "${{{{ steps.first.stdout }}}}"}}
      - {{id: nap, sleep: 50ms}}
      - {{id: gate, when: inputs.asks, approval: {{prompt: Well}}}}
      - id: slow
        when: inputs.holds
        shell: {HELD}; echo slow >> log
      - {{id: last, shell: echo last >> log}}
"""
# No backoff and no sleep has a timer, and the limits leave room for fewer attempts at once.
OTHER_RULES = """
    from sagactl.core import plan
    from sagactl.core.rules import wait as wait_rules
    from sagactl.core.events import EventType
    from sagactl.engine.hosted.temporal import limits

    def end_sleep(ledger, step):
        ledger.record(EventType.STEP_WAITING, step, until=ledger.now, reason="sleep")
        ledger.ready.append(step)

    plan.Retry.delay_s = lambda *arguments, **more: 0.0
    wait_rules.begin_sleep = end_sleep
    limits.MOST_IN_FLIGHT = 1
"""


def patched(cli, code, name="site"):
    return {"PYTHONPATH": str(cli.write(code, f"{name}/sitecustomize.py").parent)}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The variables that make `sagactl` the first release."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "sagactl"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as source:
        source.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder)}


def events(fleet, run_id):
    return fleet.report(run_id)["events"]


def unlabelled(events):
    """The first release stored no events, so a replay labels each failure as today's would."""
    labels = ("retryable", "ending", "effect", "activity", "owner")
    return [{name: each[name] for name in each if name not in labels} for each in events]


def waits(fleet, run_id):
    return [e["reason"] for e in events(fleet, run_id) if e["type"] == "step_waiting"]


def has_decisions(fleet, run_id):
    markers = (entry.marker_recorded_event_attributes for entry in fleet.history(run_id).events)
    return any(marker.marker_name == "core_local_activity" for marker in markers)


def test_runs_are_read_with_no_worker_and_carried_on_under_other_rules(cli, fleet, worker):
    done = cli.run(SAGA, code=0).json["id"]
    waiting = cli.run(SAGA, "-i", "asks=true", code=5).json["id"]
    worker.stop()
    before = {run_id: events(fleet, run_id) for run_id in (done, waiting)}
    assert waits(fleet, done) == waits(fleet, waiting) == ["backoff", "sleep"]
    assert "| first" in cli("logs", done, code=0).stdout
    assert fleet.follow(waiting)["status"] == "waiting"

    fleet.worker(env=patched(cli, OTHER_RULES))
    cli("approve", waiting, code=0)
    cli("compensate", done, code=0)
    assert cli.lines("log") == ["first", "last", "first", "last", "undo first"]
    for run_id, earlier in before.items():
        assert events(fleet, run_id)[: len(earlier)] == earlier
    # The rules really differ.
    assert waits(fleet, cli.run(SAGA, code=0).json["id"]) == ["sleep"]


def test_worker_that_cannot_decide_says_so_and_leaves_the_run_to_the_next(cli, fleet):
    broken = """
        from sagactl.core.rules import wait as wait_rules

        wait_rules.advance_sleep = lambda ledger, step: 1 / 0
    """
    worker = fleet.worker(env=patched(cli, broken))
    follower = cli.start("run", cli.write(SAGA))
    read_until(follower, "a worker cannot decide what follows: division by zero")
    worker.stop()

    fleet.worker()
    cli.finish(follower, code=0)
    assert cli.lines("log") == ["first", "last"]


def test_what_the_first_release_left_is_read_carried_on_and_compensated(cli, fleet, released):
    old_worker = fleet.worker("--drain", "0s", env=released)
    locked = f"{SAGA}    lock: {fleet.name}\n"
    done = cli.run(SAGA, env=released, code=0).json["id"]
    waiting = cli.run(locked, "-i", "asks=true", env=released, code=5).json["id"]
    queued = cli.run(locked, "--detach", env=released, code=0).json["id"]
    busy = cli.run(SAGA, "-i", "holds=true", "--detach", env=released, code=0).json["id"]
    held_pid(cli)
    before = {
        run_id: cli("history", run_id, "--json", env=released, code=0).json["events"]
        for run_id in (done, waiting, queued, busy)
    }
    old_worker.stop()
    assert not any(has_decisions(fleet, run_id) for run_id in before)
    for run_id, earlier in before.items():
        assert unlabelled(events(fleet, run_id)) == unlabelled(earlier)
    (cli.folder / "log").unlink()

    worker = fleet.worker()
    cli("compensate", done, code=0)
    let_go(cli)
    assert fleet.follow(busy)["status"] == "completed"
    assert cli.lines("log") == ["undo first", "slow", "last"]

    # Its first new decision puts all the old ones on record too.
    cli("resume", waiting, code=5)
    assert has_decisions(fleet, waiting)
    worker.stop()
    fleet.worker()
    assert fleet.report(queued)["status"] == "queued"
    cli("reject", waiting, code=3)
    wait_until(lambda: len(cli.lines("log")) == 6, timeout=120)
    assert cli.lines("log")[3:] == ["undo first", "first", "last"]
    for run_id, earlier in before.items():
        assert unlabelled(events(fleet, run_id)[: len(earlier)]) == unlabelled(earlier)


def test_first_releases_sensitive_run_carries_on_without_a_key(cli, fleet, released):
    old_worker = fleet.worker(env=released)
    cli.write("hunter2-very-secret", "password")
    saga = """
        steps:
          - {id: make, shell: cat password, sensitive: true}
          - {id: gate, approval: {prompt: Well}}
          - {id: use, shell: tee log, stdin: "${{ steps.make.stdout }}"}
    """
    run_id = cli.run(saga, env=released, code=5).json["id"]
    old_worker.stop()
    fleet.worker()
    assert "hunter2" not in cli("approve", run_id, code=0).output
    assert cli.lines("log") == ["hunter2-very-secret"]


def test_an_undo_whose_expression_has_changed_waits_to_be_resolved(cli, fleet, released, server):
    old_worker = fleet.worker(env=released)
    run_id = cli.run(CHANGED, "-i", f"api={server.url}", env=released, code=5).json["id"]
    old_worker.stop()
    fleet.worker()
    said = cli("reject", run_id, code=4).output
    assert f"url was '{server.url}/v2.0' and is now '{server.url}/v2'" in said
    assert f"resolve {run_id} changed --undone" in said
    cli("resolve", run_id, "changed", "--undone", "--note", "deleted by hand", code=3)
    assert server.calls == ["PUT /n3", "PUT /v2.0", "DELETE /n3"]
