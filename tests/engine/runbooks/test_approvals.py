import getpass
import time
from datetime import datetime

import pytest

from tests.support.cli import wait_until

GATED = """
    steps:
      - id: prepare
        shell: echo prepare >> log
        compensate:
          shell: echo undo >> log
      - id: gate
        approval: {prompt: "Ship it?", timeout: 1h}
      - id: ship
        shell: echo ship >> log
"""


def answers(cli):
    events = cli("history", "last", "--json", code=0).json["events"]
    return [event for event in events if event["type"] == "approval_answered"]


@pytest.mark.slow
def test_approval_records_who_and_when_and_only_the_first_answer_counts(cli):
    assert "Ship it?" in cli.run(GATED, code=5).output
    asked_at = time.time()
    cli("approve", "last", "--note", "looks fine", code=0)
    cli("reject", "last", code=2)

    (answer,) = answers(cli)
    assert (answer["approved"], answer["note"]) == (True, "looks fine")
    assert getpass.getuser() in answer["by"]
    assert asked_at <= datetime.fromisoformat(answer["at"]).timestamp() <= time.time()
    assert cli.lines("log") == ["prepare", "ship"]


def test_rejection_unwinds_and_gives_its_reason(cli):
    cli.run(GATED, code=5)
    assert (
        "not today" in cli("reject", "last", "--note", "not today", "--json", code=3).json["error"]
    )
    assert cli.lines("log") == ["prepare", "undo"]


@pytest.mark.slow
def test_answer_after_the_expiry_does_not_count(cli):
    cli.run(GATED.replace("1h", "1s"), code=5)
    expired_at = time.time() + 1
    wait_until(lambda: time.time() > expired_at)

    assert "expired" in cli("approve", "last", code=3).stderr
    assert answers(cli) == []
    assert cli.lines("log") == ["prepare", "undo"]


@pytest.mark.slow
def test_each_item_of_a_loop_has_its_own_approval(cli):
    saga = """
        steps:
          - id: regions
            foreach: [eu, us]
            concurrency: 2
            steps:
              - id: gate
                approval:
                  prompt: Ship to ${{ item }}?
              - id: ship
                shell: echo "ship $REGION" >> log
                env:
                  REGION: ${{ item }}
                compensate:
                  shell: echo "undo $REGION" >> log
    """
    cli.run(saga, code=5)
    assert "regions[0].gate, regions[1].gate" in cli("approve", "last", code=2).stderr

    cli("approve", "last", "regions[1].gate", code=5)
    assert cli.lines("log") == ["ship us"]
    cli("reject", "last", code=3)
    assert cli.lines("log") == ["ship us", "undo us"]


def test_answer_reaches_a_run_that_is_busy_with_another_branch(cli):
    saga = cli.write("""
        steps:
          - id: both
            parallel:
              - id: gated
                steps:
                  - id: gate
                    approval: {prompt: "Ship it?"}
                  - id: ship
                    shell: touch shipped
              - id: busy
                shell: until [ -e shipped ]; do sleep 0.05; done
                timeout: 50s
    """)
    runner = cli.start("run", saga)
    assert any("Ship it?" in line for line in runner.stderr)
    cli("approve", "last", code=0)
    cli.finish(runner, code=0)
    assert len(answers(cli)) == 1
