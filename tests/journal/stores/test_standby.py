"""A primary whose synchronous standby goes away, or takes its place."""

import signal

import psycopg
import pytest

from sagactl.errors import JournalError
from sagactl.journal.reader import Reader
from sagactl.journal.writer import Writer
from tests.journal.stores.journals import events_in, record, runs_in, sql
from tests.support.cli import wait_until
from tests.support.postgres_company import Standby, ask, movable_pgbouncer
from tests.support.processes import HELD, held_pid, kill, let_go, read_until
from tests.support.services import Postgres

pytestmark = pytest.mark.slow

SAGA = f"""
    steps:
      - id: held
        shell: {HELD}
        compensate: none
      - id: pay
        shell: echo pay >> effects
        compensate: {{shell: echo refund >> effects}}
"""
WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def postgres():
    server = Postgres()
    yield server
    server.stop()


@pytest.fixture
def standby(postgres, address):
    server = Standby(postgres)
    yield server
    server.stop()


def held_up_at_a_commit(cli, standby, *arguments):
    """A runner that has written that it is about to pay, on the primary alone."""
    process = cli.start("run", cli.write(SAGA), *arguments)
    held_pid(cli)
    standby.crash()
    let_go(cli)
    read_until(process, "no synchronous standby has confirmed a commit")
    return process


def wait_until_it_waits_again(postgres, address, process):
    wait_until(lambda: any(event.step == "pay" for event in events_in(address)))
    read_until(process, "no synchronous standby has confirmed a commit")
    assert ask(postgres, f"SELECT count(*) {WAITING}") == [(1,)]


@pytest.mark.parametrize("cut", ["pg_terminate_backend", "pg_cancel_backend", "network"])
def test_a_commit_that_only_the_primary_has_starts_no_call(
    cli, postgres, address, standby, proxy, cut
):
    process = held_up_at_a_commit(cli, standby, "--journal", proxy.url)
    if cut == "network":
        proxy.go_down()
        proxy.come_back()
    else:
        ask(postgres, f"SELECT {cut}(pid) {WAITING}")
    wait_until_it_waits_again(postgres, address, process)
    assert cli.lines("effects") == []
    standby.start()
    cli.finish(process, code=0)
    assert cli.lines("effects") == ["pay"]


def test_the_promoted_standby_knows_of_every_call(cli, postgres, address, standby):
    both = address.replace(f":{postgres.port}/", f":{postgres.port},127.0.0.1:{standby.port}/")
    process = held_up_at_a_commit(cli, standby, "--journal", both)
    ask(postgres, f"SELECT pg_terminate_backend(pid) {WAITING}")
    wait_until_it_waits_again(postgres, address, process)
    postgres.crash()
    standby.start()
    assert cli.lines("effects") == []
    standby.promote()
    cli.finish(process, code=0)
    cli("compensate", "last", "--yes", "--journal", both)
    assert (runs_in(both)[0].status, cli.lines("effects")) == ("compensated", ["pay", "refund"])


def test_a_database_set_to_commit_locally_still_waits_and_a_signal_ends_that(cli, address, standby):
    sql(address, f"ALTER DATABASE {address.rpartition('/')[2]} SET synchronous_commit = local")
    process = held_up_at_a_commit(cli, standby)
    process.terminate()
    assert "sagactl resume" in cli.finish(process, code=128 + signal.SIGTERM).stderr
    assert cli.lines("effects") == []


def on(server, postgres, address):
    return address.replace(f":{postgres.port}/", f":{server.port}/")


def reaches_a_standby(pooled):
    with psycopg.connect(pooled) as connection:
        return connection.execute("SELECT pg_is_in_recovery()").fetchone()[0]


def test_a_pooler_that_moves_before_the_promotion_is_an_outage(cli, postgres, address, standby):
    with movable_pgbouncer(postgres, address, "transaction", size=4) as (pooled, point_at):
        cli.env["SAGACTL_JOURNAL"] = pooled
        worker = cli.start("worker")
        cli.run(SAGA, "--detach", code=0)
        held_pid(cli)
        point_at(standby)
        wait_until(lambda: reaches_a_standby(pooled))
        let_go(cli)
        read_until(worker, "the server is a standby")
        postgres.crash()
        assert "the server is a standby" in cli("history", code=1).stderr
        assert cli.lines("effects") == []

        standby.promote()
        with psycopg.connect(pooled) as connection:  # The pooler still says what it first heard.
            assert connection.info.parameter_status("in_hot_standby") == "on"
        wait_until(lambda: runs_in(pooled)[0].status == "completed")
        assert (worker.poll(), cli.lines("effects")) == (None, ["pay"])


def test_a_write_that_a_pooler_hands_to_a_standby_is_made_after_the_promotion(
    postgres, address, standby, monkeypatch
):
    def fail_over(_):
        postgres.crash()
        standby.promote()

    with (
        movable_pgbouncer(postgres, address, "transaction", size=4) as (pooled, point_at),
        Writer(pooled) as writer,
    ):
        point_at(standby)
        wait_until(lambda: reaches_a_standby(pooled))
        monkeypatch.setattr("sagactl.journal.postgres.outage.tell", fail_over)
        run = writer.create(record())
        assert runs_in(f"{pooled}?target_session_attrs=read-write") == [run]


def test_a_standby_is_passed_over_unless_it_is_asked_for(
    postgres, address, standby, tmp_path, monkeypatch
):
    both = address.replace(f":{postgres.port}/", f":{standby.port},127.0.0.1:{postgres.port}/")
    with Writer(both) as writer:
        run = writer.create(record())
    copy = on(standby, postgres, address)
    with pytest.raises(JournalError, match="is a standby"):
        Reader.open(copy)
    assert wait_until(lambda: runs_in(f"{copy}?target_session_attrs=any")) == [run]

    ports = f"{standby.port},{postgres.port}"
    (tmp_path / "services").write_text(f"[ops]\nhost=127.0.0.1,127.0.0.1\nport={ports}\n")
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    with Writer(address.replace(f"127.0.0.1:{postgres.port}", "") + "?service=ops") as writer:
        assert writer.create(record("b")).id == "b"


def test_a_failover_that_outlasts_the_lease_frees_only_the_runs_of_the_dead(
    cli, other, postgres, address, standby
):
    copy = on(standby, postgres, address)
    both = address.replace(f":{postgres.port}/", f":{postgres.port},127.0.0.1:{standby.port}/")
    for each in (cli, other):
        each.env |= {"SAGACTL_JOURNAL": both, "SAGACTL_LEASE": "4"}
    saga = cli.write(f"steps:\n- id: held\n  shell: {HELD}\n  idempotent: true")
    alive = cli.start("run", saga)
    held_pid(cli)
    doomed = cli.start("run", saga)
    wait_until(lambda: len(cli.lines("pids")) == 2)
    postgres.crash()
    kill(doomed)
    alive.send_signal(signal.SIGSTOP)  # Or it would be back before the sweep.
    wait_until(lambda: sql(copy, "SELECT max(expires_at) < now() FROM owners") == [(True,)])
    standby.promote()

    assert [run["status"] for run in other("history", "--json", code=0).json] == ["running"] * 2
    other("resume", "--due")
    alive.send_signal(signal.SIGCONT)
    assert [run.epoch for run in runs_in(copy)] == [1, 1]
    let_go(cli)
    cli.finish(alive, code=0)
    other.start("worker")
    wait_until(lambda: [run.status for run in runs_in(copy)] == ["completed"] * 2)
    assert [run.epoch for run in runs_in(copy)] == [1, 2]


def test_a_role_that_may_not_ask_about_promotions_can_use_the_journal(postgres, address):
    sql(address, "REVOKE EXECUTE ON FUNCTION pg_last_xact_replay_timestamp() FROM PUBLIC")
    sql(address, f"CREATE ROLE plain LOGIN PASSWORD '{postgres.PASSWORD}'")
    sql(address, "CREATE SCHEMA sagactl AUTHORIZATION plain")
    url = address.replace("//saga:", "//plain:")
    with Writer(url) as writer, Reader.open(url) as reader:
        assert reader.store.is_alive(writer.store.owner)
