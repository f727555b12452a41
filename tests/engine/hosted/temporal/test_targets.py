"""An undo goes where its step went, whichever worker runs it."""

import pytest

from tests.support.processes import HELD, held_pid, let_go, read_until

pytestmark = pytest.mark.slow

SAGA = """
    steps:
      - id: create
        shell: echo "create on $PGPORT" >> log
        compensate: {shell: 'echo "drop on $PGPORT" >> log'}
"""


def test_worker_aimed_elsewhere_leaves_the_undo_to_one_that_is_not(cli, fleet):
    first = fleet.worker(env={"PGPORT": "port-one"})
    run_id = cli.run(SAGA, code=0).json["id"]
    first.stop()

    other = fleet.worker(env={"PGPORT": "port-two"})
    undoing = cli.start("compensate", run_id)
    read_until(undoing, "a worker cannot do create: it differs in PGPORT")
    other.stop()
    assert cli.lines("log") == ["create on port-one"]

    fleet.worker(env={"PGPORT": "port-one", "UNRELATED": "1"})
    cli.finish(undoing, code=0)
    assert cli.lines("log") == ["create on port-one", "drop on port-one"]


def test_targets_are_known_though_the_first_command_lost_its_worker(cli, fleet):
    saga = (
        SAGA.replace("shell: echo", f"shell: {HELD}; echo") + "      - {id: fail, exec: ['false']}"
    )
    first = fleet.worker(env={"PGPORT": "1"})
    run_id = fleet.detach(saga)
    held_pid(cli)
    first.kill()
    let_go(cli)

    fleet.worker(env={"PGPORT": "2"}).wait_for("it differs in PGPORT")
    assert cli.lines("log") == ["create on 1"]
    cli("resume", run_id, "--accept-env", code=3)
    assert cli.lines("log") == ["create on 1", "drop on 2"]


def test_finished_run_is_compensated_in_another_environment_when_told_to(cli, fleet):
    first = fleet.worker(env={"PGPORT": "1"})
    run_id = cli.run(SAGA, code=0).json["id"]
    first.stop()

    fleet.worker(env={"PGPORT": "2"})
    cli("compensate", run_id, "--accept-env", code=0)
    assert cli.lines("log") == ["create on 1", "drop on 2"]
