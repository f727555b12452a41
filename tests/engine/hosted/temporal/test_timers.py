import pytest

from tests.support.cli import wait_until

pytestmark = pytest.mark.slow


def test_timer_fires_with_no_follower_and_on_another_worker(cli, fleet, worker):
    saga = """
        steps:
          - {id: nap, sleep: 8s}
          - {id: wake, shell: echo awake >> log}
    """
    parked = cli("run", cli.write(saga), "--max-wait", "0s", code=5)
    assert "sagactl resume" not in parked.output
    assert "--due" not in parked.output
    worker.stop()

    fleet.worker(machine="second")
    assert wait_until(lambda: cli.lines("log"), timeout=120) == ["awake"]


def test_approval_expires_by_itself(cli, worker):
    saga = """
        steps:
          - {id: first, shell: "true", compensate: {shell: echo undone >> log}}
          - {id: gate, approval: {prompt: Well, timeout: 1s}}
    """
    cli.run(saga, "--detach", code=0)
    assert wait_until(lambda: cli.lines("log"), timeout=120) == ["undone"]


def test_each_request_brings_its_own_max_wait(cli, fleet, worker):
    saga = """
        steps:
          - {id: gate, approval: {prompt: Well}}
          - {id: nap, sleep: 4m}
    """
    run_id = cli.run(saga, code=5).json["id"]
    cli("approve", run_id, "--max-wait", "1s", code=5)
    assert fleet.report(run_id)["next"] == [f"sagactl history {run_id}"]
