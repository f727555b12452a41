"""The journal behind PgBouncer."""

from contextlib import ExitStack

import psycopg
import pytest

from sagactl.journal.writer import Writer
from tests.journal.stores.journals import SHORT_LEASE, record, runs_in, sql
from tests.journal.stores.proxy import Proxy
from tests.support.cli import wait_until
from tests.support.postgres_company import pgbouncer
from tests.support.processes import HELD, held_pid, let_go

SAGA = "inputs: {n: {default: '0'}}\nsteps: [{id: a, shell: echo $INPUT_N >> effects}]"
STATE = """SELECT name, setting FROM pg_settings WHERE name NOT LIKE 'plpgsql.%'
UNION SELECT name, statement FROM pg_prepared_statements ORDER BY 1"""


def test_nothing_is_left_in_a_session_for_the_pools_next_client(postgres, address):
    sql(address, "CREATE TABLE public.customers (name TEXT)")
    sql(address, f"ALTER DATABASE {address.rpartition('/')[2]} SET synchronous_commit = local")
    with psycopg.connect(address, application_name="shop") as direct:
        untouched = direct.execute(STATE).fetchall()
    with pgbouncer(postgres, address, "transaction", size=1) as pooled:
        with Writer(pooled) as writer:
            runs = [writer.create(record(name)) for name in "abcdefgh"]
        assert runs_in(pooled) == runs
        with psycopg.connect(pooled, autocommit=True, application_name="shop") as neighbour:
            assert neighbour.execute("TABLE customers").fetchall() == []
            assert neighbour.execute(STATE).fetchall() == untouched


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "size"), [("transaction", 2), ("session", 12)])
def test_several_writers_work_through_a_pool(cli, postgres, address, mode, size):
    saga = cli.write(SAGA)
    with pgbouncer(postgres, address, mode, size) as pooled:
        cli.env["SAGACTL_JOURNAL"] = pooled
        with ExitStack() as stack:  # Makes the pool open more than one session.
            for _ in range(2):
                stack.enter_context(psycopg.connect(pooled)).execute("SELECT 1")
        batches = []
        for start in (0, 30, 60):
            rows = "n\n" + "".join(f"{n}\n" for n in range(start, start + 30))
            batches.append(cli.start("run", saga, "--batch", cli.write(rows, f"{start}.csv"), "-q"))
        for batch in batches:
            cli.finish(batch, code=0)
        assert "completed" in cli("history", code=0).stdout
    assert sorted(map(int, cli.lines("effects"))) == list(range(90))


@pytest.mark.slow
def test_a_lease_is_renewed_through_a_pool(cli, postgres, address):
    with pgbouncer(postgres, address, "transaction", size=1) as pooled:
        saga = cli.write(f"steps:\n- id: held\n  shell: {HELD}")
        process = cli.start("run", saga, "--journal", pooled, env=SHORT_LEASE)
        held_pid(cli)
        [(first,)] = sql(address, "SELECT expires_at FROM owners")
        wait_until(
            lambda: (sql(address, "SELECT expires_at FROM owners")[0][0] - first).seconds > 1
        )
        let_go(cli)
        cli.finish(process, code=0)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Proxy.LOSE_REPLY, Proxy.LOSE_REQUEST])
def test_a_commit_that_is_cut_off_before_a_pool_counts_once(postgres, address, fault):
    with pgbouncer(postgres, address, "transaction", size=3) as pooled:
        proxy = Proxy(pooled, int(psycopg.conninfo.conninfo_to_dict(pooled)["port"]))
        with Writer(proxy.url) as writer:
            faults = iter([fault])
            proxy.on_commit = lambda: next(faults, None)
            run = writer.create(record())
        proxy.stop()
    assert (proxy.faults, runs_in(address)) == (1, [run])


@pytest.mark.slow
def test_a_pool_of_statements_can_be_read_and_refuses_a_writer_by_name(cli, postgres, address):
    cli.run(SAGA, code=0)
    with pgbouncer(postgres, address, "statement", size=1) as pooled:
        assert "completed" in cli("history", "--journal", pooled, code=0).stdout
        assert "statement pooling" in cli.run(SAGA, "--journal", pooled, code=1).stderr
    assert cli.lines("effects") == ["0"]
