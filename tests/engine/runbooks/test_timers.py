import time

import pytest

from tests.support.cli import wait_until

NAP = """
    inputs:
      nap: {type: string}
    steps:
      - id: before
        shell: echo "before $INPUT_NAP" >> log
      - id: nap
        sleep: ${{ inputs.nap }}
      - id: after
        shell: echo "after $INPUT_NAP" >> log
"""


def test_wait_within_max_wait_is_sat_out(cli):
    started = time.monotonic()
    cli.run(NAP, "-i", "nap=700ms", code=0)
    assert time.monotonic() - started >= 0.7


@pytest.mark.slow
def test_longer_wait_parks_and_a_sweep_continues_only_what_is_due(cli):
    cli.run(NAP, "-i", "nap=1h", code=5)
    assert cli("resume", "--due", code=0).output == ""

    assert cli.run(NAP, "-i", "nap=1s", "--max-wait", "0s", code=5).json["status"] == "waiting"
    due_at = time.time() + 1
    wait_until(lambda: time.time() > due_at)
    cli("resume", "--due", code=0)
    assert cli.lines("log") == ["before 1h", "before 1s", "after 1s"]
    assert [run["status"] for run in cli("history", "--json").json] == ["completed", "waiting"]


@pytest.mark.slow
def test_deadline_stops_forward_work_and_never_a_compensation(cli):
    saga = """
        deadline: 1s
        steps:
          - id: slow
            shell: sleep 50
            compensate:
              shell: sleep 0.2 && echo undone >> log
          - id: never
            shell: echo never >> log
    """
    result = cli.run(saga, code=3, timeout=40)
    assert "deadline" in result.output
    assert cli.lines("log") == ["undone"]
