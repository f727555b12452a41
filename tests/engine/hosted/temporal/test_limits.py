import json

import pytest

from tests.support.cli import wait_until
from tests.support.daemons import free_port
from tests.support.processes import read_until


def refusal(cli, saga, *options):
    """It comes before any connection, so nothing need be listening."""
    return cli.run(saga, "--temporal", f"127.0.0.1:{free_port()}", *options, code=2).stderr


def test_a_step_that_decides_by_a_secret_is_refused_at_the_start(cli):
    saga = """
        steps:
          - id: gate
            when: |
              true and
              secrets.MODE == 'on'
            shell: "true"
    """
    assert "step gate computes with a secret" in refusal(cli, saga)


@pytest.mark.slow
def test_what_cannot_fit_is_refused_at_the_start(cli):
    many = {"steps": [{"id": f"s{number}", "sleep": "0s"} for number in range(2501)]}
    assert "2,501 steps" in refusal(cli, json.dumps(many))

    # Quotes grow as they are wrapped for the wire, and that size is the one that counts.
    inputs = cli.write(json.dumps({"text": '"' * 200_000}), "inputs.json")
    saga = "{inputs: {text: {type: string}}, steps: [{id: nap, sleep: 0s}]}"
    assert "1 MiB" in refusal(cli, saga, "--inputs", inputs)


@pytest.mark.slow
def test_what_needs_a_journal_is_refused(cli):
    address = ["--temporal", f"127.0.0.1:{free_port()}"]
    assert "a batch needs a journal" in refusal(
        cli, "steps: [{id: a, sleep: 0s}]", "--batch", "rows.csv"
    )
    assert "logs --follow needs a journal" in cli("logs", "last", "-f", *address, code=2).stderr
    assert "--due needs a journal" in cli("resume", "--due", *address, code=2).stderr
    assert "--amend needs" in cli("resume", "last", "--amend", "saga.yaml", *address, code=2).stderr


@pytest.mark.slow
def test_oversize_result_counts_but_cannot_be_used(cli, worker):
    saga = """
        steps:
          - id: loud
            shell: seq 400000
            compensate: {shell: echo undone >> log}
          - id: use
            shell: cat
            stdin: ${{ steps.loud.stdout }}
    """
    assert "over the limit of 256 KiB" in cli.run(saga, "--quiet", code=3).json["error"]
    assert cli.lines("log") == ["undone"]


@pytest.mark.slow
def test_an_event_may_be_larger_than_temporal_lets_through_at_once(cli, worker):
    saga = """
        steps:
          - {id: word, shell: printf %01000d 0, compensate: {shell: echo undone >> log}}
        outputs:
          text: ${{ ([steps.word.stdout] * 2500) | join }}
    """
    report = cli.run(saga, code=0).json
    assert report["outputs"]["text"] == "0" * 2_500_000
    cli("compensate", report["id"], code=0)
    assert cli.lines("log") == ["undone"]


@pytest.mark.slow
def test_decision_too_large_to_record_holds_the_run_until_it_is_compensated(cli, worker):
    saga = """
        steps:
          - {id: word, shell: printf %0100000d 0, compensate: {shell: echo undone >> log}}
        outputs:
          text: ${{ ([steps.word.stdout] * 90) | join }}
    """
    follower = cli.start("run", cli.write(saga), "--quiet")
    read_until(follower, "there is room for 8,388,608")
    cli("compensate", "last", "--quiet", code=0)
    assert cli.lines("log") == ["undone"]


@pytest.mark.slow
def test_run_that_fills_its_history_stops_in_time_to_undo_everything(cli, fleet, worker):
    saga = """
        steps:
          - id: fill
            foreach: range(300) | list
            concurrency: 8
            shell: echo "$SAGA_STEP" >> done; printf %0250000d 0
            compensate: {shell: echo "$SAGA_STEP" >> undone}
    """
    report = cli.run(saga, "--quiet", code=3).json
    assert "too near Temporal's limit" in report["error"]
    assert 40 < len(cli.lines("done")) < 70
    assert sorted(cli.lines("undone")) == sorted(cli.lines("done"))


@pytest.mark.slow
def test_a_loop_too_long_to_skip_in_time_fails_and_the_run_unwinds(cli, worker):
    saga = """
        steps:
          - {id: first, shell: "true", compensate: {shell: echo undone >> log}}
          - {id: sift, foreach: range(100000) | list, when: item < 0, shell: "true"}
    """
    assert "sift: the run would pass the limit" in cli.run(saga, code=3).json["error"]
    assert cli.lines("log") == ["undone"]


@pytest.fixture
def cramped_worker(cli, fleet):
    """The real limits on events take hours to reach."""
    smaller = """
        from sagactl.engine.hosted.temporal import limits

        limits.FORWARD_BUDGET = limits.FORWARD_BUDGET._replace(events=40)
        limits.SPARE_EVENTS_FOR_TIMERS, limits.MOST_EVENTS_IN_QUEUE = 0, 15
    """
    return fleet.worker(env={"PYTHONPATH": str(cli.write(smaller, "site/sitecustomize.py").parent)})


@pytest.mark.slow
def test_run_that_only_sleeps_stops_in_time_to_be_compensated(cli, cramped_worker):
    saga = """
        steps:
          - {id: first, shell: "true", compensate: {shell: echo undone >> log}}
          - {id: naps, foreach: range(100) | list, sleep: 10ms}
    """
    follower = cli.start("run", cli.write(saga), "--quiet")
    read_until(follower, "too near Temporal's limit for another timer")
    cli("compensate", "last", code=0)
    assert cli.lines("log") == ["undone"]


@pytest.mark.slow
def test_waiting_for_a_lock_does_not_use_up_the_history(cli, fleet, cramped_worker):
    saga = f"""
        lock: {fleet.name}
        inputs: {{asks: {{type: boolean, default: false}}}}
        steps:
          - {{id: gate, when: inputs.asks, approval: {{prompt: Well}}}}
    """
    holder = cli.run(saga, "-i", "asks=true", code=5).json["id"]
    patient, impatient = fleet.detach(saga), fleet.detach(saga)

    def has_started_afresh():
        started = fleet.history(patient).events[0].workflow_execution_started_event_attributes
        return started.continued_execution_run_id

    wait_until(has_started_afresh, timeout=120)
    assert "gave up" in cli("abandon", impatient, "--note", "enough", code=0).stdout
    cli("approve", holder, code=0)
    assert fleet.follow(patient)["status"] == "completed"
