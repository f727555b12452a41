"""An undo goes where its step went, whichever worker runs it."""

import pytest

from tests.support.processes import read_until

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
