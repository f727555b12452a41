"""A primary whose synchronous standby goes away."""

import signal

import pytest

from tests.journal.stores.journals import events_in, runs_in, sql
from tests.support.cli import wait_until
from tests.support.postgres_company import Standby, ask
from tests.support.processes import HELD, held_pid, let_go, read_until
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
