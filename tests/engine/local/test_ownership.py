"""Several processes, and one run."""

import asyncio
import signal
import sqlite3
from contextlib import closing

import pytest

from sagactl.core.notices import Resume
from sagactl.engine.local.runner import Runner
from sagactl.engine.local.scheduler import Scheduler
from sagactl.engine.observer import Observer
from sagactl.engine.operations import is_due
from sagactl.journal.reader import Reader
from sagactl.journal.writer import Writer
from tests.support.cli import wait_until
from tests.support.processes import HELD, held_pid, kill, let_go, read_until

SAGA = f"""
    steps:
      - id: held
        shell: {HELD}
        compensate: {{shell: echo undo held >> effects}}
      - id: next
        shell: echo next >> effects
        compensate: {{shell: echo undo next >> effects}}
"""


def start_held(cli):
    process = cli.start("run", cli.write(SAGA))
    held_pid(cli)
    return process


@pytest.mark.slow
def test_of_several_resumes_one_drives_the_run_and_the_others_are_busy(cli):
    kill(start_held(cli))
    rivals = [cli.start("resume", "last") for _ in range(3)]
    wait_until(lambda: sum(rival.poll() is not None for rival in rivals) >= 2)
    assert cli("resume", "--due", code=0).output == ""
    let_go(cli)
    assert sorted(cli.finish(rival).returncode for rival in rivals) == [0, 6, 6]
    assert cli.lines("effects") == ["next"]


def test_a_live_run_takes_requests_to_compensate_before_its_next_call(cli):
    process = start_held(cli)
    askers = [cli.start("compensate", "last", "--json") for _ in range(2)]
    for asker in askers:
        read_until(asker, "has been told")
    let_go(cli)
    cli.finish(process, code=3)
    for asker in askers:
        # One that has waited long for the run's process exits busy.
        result = cli.finish(asker)
        assert result.returncode == 6 or result.json["status"] == "compensated"
    assert cli.lines("effects") == ["undo held"]


def test_compensate_takes_over_when_the_live_process_dies_before_reading_the_request(cli):
    process = start_held(cli)
    # It holds no lock that a writer needs while it only waits for its command.
    process.send_signal(signal.SIGSTOP)
    asker = cli.start("compensate", "last")
    read_until(asker, "has been told")
    kill(process)
    let_go(cli)
    cli.finish(asker, code=0)
    assert cli.lines("effects") == ["undo held"]
    with Reader.open(str(cli.journal)) as reader:
        assert reader.inbox() == []


def test_a_process_whose_run_has_been_claimed_by_another_starts_nothing_more(cli):
    process = start_held(cli)
    with closing(sqlite3.connect(cli.journal)) as db, db:
        db.execute("UPDATE runs SET epoch = epoch + 1")
    let_go(cli)
    assert "another process has taken" in cli.finish(process, code=6).stderr
    assert cli.lines("effects") == []


@pytest.mark.slow
def test_a_sweep_carries_on_what_is_due_and_names_what_is_damaged(cli):
    saga = """
        inputs: {nap: {type: string}}
        steps:
          - {id: nap, sleep: "${{ inputs.nap }}"}
          - {id: wake, shell: echo $SAGA_ID >> woken}
    """
    damaged, due, _ = (
        cli.run(saga, "-i", f"nap={nap}", "--max-wait", "0s", code=5).json["id"]
        for nap in ("1ms", "1ms", "1h")
    )
    with closing(sqlite3.connect(cli.journal)) as db, db:
        db.execute("DELETE FROM events WHERE run = 1 AND seq = 1")
    assert f"skipped run {damaged}" in cli("resume", "--due", code=4).stderr
    assert cli.lines("woken") == [due]


def test_a_sweep_leaves_a_run_that_was_paused_after_it_was_listed(cli):
    process = start_held(cli)
    with Reader.open(str(cli.journal)) as reader:
        listed = reader.find("last")
    process.send_signal(signal.SIGINT)
    cli.finish(process, code=130)
    touched = []

    async def main(journal):
        runner = Runner(journal, Observer(), 0)
        scheduler = Scheduler(
            runner, Resume(), 1, is_due, touched.append, lambda *s: touched.append(s)
        )
        scheduler.add([listed])
        await scheduler.run()
        assert journal.claim_idle([listed]) == []

    with Writer(str(cli.journal)) as journal:
        asyncio.run(main(journal))
    assert touched == []
