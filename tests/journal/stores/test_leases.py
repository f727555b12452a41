"""Machines that die or freeze."""

import asyncio
import signal
import subprocess
import sys
import threading

import pytest

from sagactl.actions.command.attempt import HELD_UP, Commands
from sagactl.core.calls import Call, Role
from sagactl.core.outcomes import Effect, Ending
from sagactl.core.plan import Action, Retry
from sagactl.core.rendered import Command
from sagactl.journal.writer import Writer
from sagactl.secrets.masking.vault import Vault
from tests.journal.stores.journals import (
    SHORT_LEASE,
    events_in,
    record,
    runs_in,
    sql,
    wait_for_statuses,
)
from tests.support.attempts import RUN
from tests.support.cli import wait_until
from tests.support.processes import HELD, held_pid, is_alive, kill, let_go

HOLDING = f"""
    steps:
      - id: held
        shell: {HELD}
        compensate: {{shell: echo undo >> effects}}
      - id: last
        shell: echo last >> effects
"""
FREEZE_IN_TRANSACTION = """
import os, signal, sys
from sagactl.journal.records import RunRecord
import asyncio
from sagactl.actions.command.attempt import HELD_UP, Commands
from sagactl.core.calls import Call, Role
from sagactl.core.outcomes import Effect
from sagactl.core.plan import Action, Retry
from sagactl.core.rendered import Command
from sagactl.secrets.masking.vault import Vault
from tests.support.attempts import RUN
from sagactl.journal.writer import Writer, atomic

@atomic
def create(writer):
    writer.insert(RunRecord(0, "frozen", "saga", 1, "{}", "trace", 0.0, 0.0, "completed"))
    if not os.path.exists("frozen"):
        open("frozen", "w").close()
        os.kill(os.getpid(), signal.SIGSTOP)

create(Writer(os.environ["SAGACTL_JOURNAL"]))
"""


def two_requests(server):
    steps = [f"{{id: {name}, http: {{url: '{server.url}/{name}'}}}}" for name in "ab"]
    return f"steps: [{', '.join(steps)}]"


@pytest.mark.slow
def test_a_dead_machine_keeps_its_runs_for_its_lease_and_no_longer(cli, other, address, server):
    server.on("GET /a", lambda _: kill(process), 200)
    process = cli.start("run", cli.write(two_requests(server)), env={"SAGACTL_LEASE": "3600"})
    wait_until(lambda: process.returncode is not None)
    other("resume", "last", env=SHORT_LEASE, code=6)
    sql(address, "UPDATE owners SET expires_at = now()")
    other.start("worker", env=SHORT_LEASE)
    wait_for_statuses(address, "completed")
    assert server.calls == ["GET /a", "GET /a", "GET /b"]
    assert len({seen.headers["Idempotency-Key"] for seen in server.requests[:2]}) == 1


@pytest.mark.slow
def test_a_living_process_keeps_its_run_for_many_leases(cli, other, address):
    process = cli.start("run", cli.write(HOLDING), env={"SAGACTL_LEASE": "4"})
    held_pid(cli)
    other.start("worker", env=SHORT_LEASE)
    [(first,)] = sql(address, "SELECT min(expires_at) FROM owners")
    wait_until(lambda: sql(address, f"SELECT now() > '{first}'::timestamptz + '3s'")[0][0])
    let_go(cli)
    cli.finish(process, code=0)
    assert runs_in(address)[0].epoch == 1


@pytest.mark.slow
def test_a_process_frozen_past_its_lease_launches_and_appends_nothing(
    cli, other, address, server, proxy
):
    """It freezes at the worst moment: its call is recorded, and not yet sent."""
    is_frozen = threading.Event()

    def freeze_at_second_call():
        if server.calls and not is_frozen.is_set():
            process.send_signal(signal.SIGSTOP)
            is_frozen.set()

    proxy.on_commit = freeze_at_second_call
    saga = cli.write(two_requests(server))
    process = cli.start("run", saga, "--journal", proxy.url, env=SHORT_LEASE)
    assert is_frozen.wait(60)
    other.start("worker", env=SHORT_LEASE)
    wait_for_statuses(address, "completed")
    recorded = events_in(address)
    process.send_signal(signal.SIGCONT)
    assert "another process has taken run" in cli.finish(process, code=6).stderr
    assert (server.calls, events_in(address)) == (["GET /a", "GET /b"], recorded)


@pytest.mark.slow
def test_a_process_frozen_in_a_transaction_is_cut_off_and_redoes_it_on_waking(cli, other, address):
    command = [sys.executable, "-c", FREEZE_IN_TRANSACTION]
    process = subprocess.Popen(command, env=cli.env | SHORT_LEASE, cwd=cli.folder)
    try:
        wait_until((cli.folder / "frozen").exists)
        run = other.run("steps: [{id: a, shell: 'true'}]", env=SHORT_LEASE, code=0).json
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 0
    finally:
        kill(process)
    assert [found.id for found in runs_in(address)] == [run["id"], "frozen"]


@pytest.mark.slow
def test_a_command_in_doubt_on_another_machine_is_neither_repeated_nor_undone(cli, other, address):
    process = cli.start("run", cli.write(HOLDING), env=SHORT_LEASE)
    pid = held_pid(cli)
    kill(process)
    other.start("worker", env=SHORT_LEASE)
    wait_for_statuses(address, "paused")
    assert "may still be running there" in other("resume", "last", code=4).stderr
    assert is_alive(pid) and (cli.lines("pids"), cli.lines("effects")) == ([str(pid)], [])
    let_go(cli)
    other("resolve", "last", "held", "--done", "--note", "it has ended", code=0)
    assert cli.lines("effects") == ["last"]


@pytest.mark.slow
def test_an_idempotent_command_is_repeated_on_another_machine(cli, other, address):
    saga = cli.write(HOLDING.replace("held\n", "held\n        idempotent: true\n"))
    process = cli.start("run", saga, env=SHORT_LEASE)
    held_pid(cli)
    kill(process)
    let_go(cli)
    other.start("worker", env=SHORT_LEASE)
    wait_for_statuses(address, "completed")
    assert len(cli.lines("pids")) == 2


@pytest.mark.slow
def test_on_its_own_machine_a_killed_run_is_free_at_once_and_its_command_adopted(cli):
    process = cli.start("run", cli.write(HOLDING), env={"SAGACTL_LEASE": "3600"})
    held_pid(cli)
    kill(process)
    let_go(cli)
    cli("resume", "last", code=0)
    assert (len(cli.lines("pids")), cli.lines("effects")) == (1, ["last"])


@pytest.mark.slow
def test_a_process_that_lost_its_run_says_how_its_command_ended(cli, other, address):
    process = cli.start("run", cli.write(HOLDING), env=SHORT_LEASE)
    held_pid(cli)
    process.send_signal(signal.SIGSTOP)
    other.start("worker", env=SHORT_LEASE)
    wait_for_statuses(address, "paused")
    let_go(cli)
    process.send_signal(signal.SIGCONT)
    assert "not recorded: held attempt_succeeded" in cli.finish(process, code=6).stderr
    assert cli.lines("effects") == []


def test_a_lease_that_ran_out_during_an_outage_gets_time_to_be_renewed(address, proxy, monkeypatch):
    monkeypatch.setattr(
        "sagactl.journal.postgres.store._IS_LEASED", "expires_at > clock_timestamp()"
    )
    monkeypatch.setattr("sagactl.journal.postgres.store.LEASE_S", 3600)
    with Writer(address) as owner, Writer(proxy.url) as rival:
        run = owner.create(record())
        sql(address, "UPDATE owners SET expires_at = now()")
        assert not rival.is_driven(run)
        proxy.go_down()
        proxy.come_back()
        assert rival.claim_idle([run]) == []


def test_a_command_that_a_frozen_neighbour_is_about_to_start_never_starts(tmp_path):
    command = Command("touch ran", {}, {}, str(tmp_path), None)
    action = Action("shell", lambda _: command, 30, Retry(1), idempotent=False, is_command=True)
    call = Call(RUN, "a", Role.FORWARD, action, {}, "k", "k", 1, 1, 30, False, boot_id="here")
    frozen, adopter = (Commands(str(tmp_path), "here", True) for _ in range(2))
    seen = []

    def adopt():
        seen.append(asyncio.run(adopter.adopt(call, Vault({}), None)).effect)

    def freeze_past_the_lease():
        thread = threading.Thread(target=adopt)
        thread.start()
        thread.join()
        return True  # As it was when the process froze.

    async def attempt():
        try:
            return await frozen.attempt(call, command, Vault({}), None)
        finally:
            await frozen.close()

    frozen.holds_lease = freeze_past_the_lease
    outcome = asyncio.run(attempt())
    assert (seen, outcome.ending) == ([Effect.NONE], Ending.PUT_OFF)
    assert not (tmp_path / "ran").exists()
    frozen.holds_lease = lambda: False
    assert asyncio.run(attempt()) == HELD_UP
