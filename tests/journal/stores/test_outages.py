"""Connections that break, and a server that goes away."""

import signal
from itertools import chain, cycle, repeat

import pytest

from sagactl.journal.store import ConnectionLostError
from sagactl.journal.writer import Writer
from tests.journal.stores.journals import events_in, runs_in
from tests.journal.stores.proxy import Proxy
from tests.support.processes import HELD, held_pid, let_go, read_until

HOLDING = f"steps:\n- id: held\n  shell: {HELD}\n- {{id: last, shell: echo last >> effects}}"
TWO_STEPS = "steps: [{id: a, shell: echo a >> effects}, {id: b, shell: echo b >> effects}]"


@pytest.mark.slow
@pytest.mark.parametrize(
    "faults", [[Proxy.LOSE_REPLY], [Proxy.LOSE_REQUEST, None]], ids=["reply", "request"]
)
def test_each_commit_counts_once_whichever_way_it_is_cut_off(cli, address, proxy, faults):
    # The first commit makes the tables, before there is anything to wait for.
    proxy.on_commit = chain([None], cycle(faults)).__next__
    run = cli.run(TWO_STEPS, "--journal", proxy.url, code=0).json
    assert proxy.faults >= 5
    assert [step["attempts"] for step in run["steps"]] == [1, 1]
    assert (cli.lines("effects"), len(runs_in(address))) == (["a", "b"], 1)
    assert [event.type for event in events_in(address)].count("step_completed") == 2


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Proxy.LOSE_REPLY, Proxy.LOSE_REQUEST])
def test_an_import_that_is_cut_off_is_made_once(cli, address, proxy, fault):
    cli.run(TWO_STEPS, "--journal", "ci.db", code=0)
    cli("export", "-o", "run.jsonl", "--journal", "ci.db", code=0)
    proxy.on_commit = chain([None, fault], repeat(None)).__next__
    assert "1 added" in cli("import", "run.jsonl", "--journal", proxy.url, code=0).stdout
    assert (proxy.faults, len(runs_in(address))) == (1, 1)


def test_a_session_that_is_ended_just_after_many_statements_is_replaced(proxy):
    """Until the server also hangs up, psycopg's connection is unusable and yet looks open."""
    ready, words = b"Z\0\0\0\5T", b"SFATAL\0VFATAL\0C57P01\0Mterminating connection\0\0"
    farewell = b"E" + (len(words) + 4).to_bytes(4) + words
    with Writer(proxy.url) as writer:
        with pytest.raises(ConnectionLostError), writer.store.transaction():
            proxy.edit_reply = lambda data: data.replace(ready, farewell)
            writer.store.executemany("DELETE FROM inbox WHERE number = ?", [(1,), (2,)])
        assert writer.rows("SELECT count(*) FROM owners") == [(1,)]


@pytest.mark.slow
def test_an_outage_is_waited_out_and_nothing_starts_meanwhile(cli, postgres, proxy):
    process = cli.start("run", cli.write(HOLDING), "--journal", proxy.url, "--quiet")
    held_pid(cli)
    proxy.go_down()
    let_go(cli)
    said = process.stderr.readline()
    assert "waiting for the journal" in said and postgres.PASSWORD not in said
    assert cli.lines("effects") == []
    proxy.come_back()
    cli.finish(process, code=0)
    assert (len(cli.lines("pids")), cli.lines("effects")) == (1, ["last"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "number",
    [signal.SIGTERM, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 1))],
    ids=["TERM", "INT", "HUP"],
)
def test_one_signal_stops_the_wait(cli, proxy, number):
    saga = cli.write("steps: [{id: nap, sleep: 4m}]")
    process = cli.start("run", saga, "--journal", proxy.url)
    read_until(process, "nap")
    proxy.go_down()
    read_until(process, "waiting for the journal")
    process.send_signal(number)
    assert "sagactl resume" in cli.finish(process, code=128 + number).stderr


@pytest.mark.slow
def test_one_signal_stops_a_worker_that_is_waiting(cli, proxy):
    worker = cli.start("worker", "--journal", proxy.url)
    read_until(worker, "working on")
    proxy.go_down()
    read_until(worker, "waiting for the journal")
    worker.terminate()
    assert cli.finish(worker).returncode in (0, 128 + signal.SIGTERM)


@pytest.mark.slow
def test_a_restart_that_outlasts_the_lease_takes_no_run_from_its_process(
    cli, other, address, postgres
):
    process = cli.start("run", cli.write(HOLDING), env={"SAGACTL_LEASE": "1"})
    held_pid(cli)
    postgres.crash()
    try:
        read_until(process, "waiting for the journal")
        process.send_signal(signal.SIGSTOP)
    finally:
        postgres.start()
    other("resume", "last", env={"SAGACTL_LEASE": "600"}, code=6)
    process.send_signal(signal.SIGCONT)
    let_go(cli)
    cli.finish(process, code=0)
    assert runs_in(address)[0].epoch == 1


def test_a_server_that_is_away_at_the_start_is_an_error(cli, proxy):
    proxy.go_down()
    assert "error: journal" in cli.run(TWO_STEPS, "--journal", proxy.url, code=1).stderr
    assert cli.lines("effects") == []
