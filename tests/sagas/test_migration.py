import sqlite3
from contextlib import closing

import pytest

from tests.support.cli import wait_until


def surnames(standins):
    with closing(sqlite3.connect(standins.world / "shop.db", timeout=30)) as db:
        return [row[2:] for row in db.execute("SELECT * FROM customers")]


@pytest.mark.slow
def test_migration_outlives_its_killed_runner_runs_once_and_is_final(cli, run, standins):
    standins("break", "slow-migration")
    run("migration", 5)
    assert standins.state("db maintenance") == ["db maintenance True"]

    runner = cli.start("approve", "last")
    wait_until(lambda: standins.calls("db migrate"))
    runner.kill()
    runner.wait()

    resumed = cli.start("resume", "last", "--json")
    assert any("resumed" in line for line in resumed.stderr)
    assert cli("history", "last", "--json", code=0).statuses["migrate"] == "running"

    standins("mend")
    assert cli.finish(resumed, code=0).json["status"] == "completed"
    assert "pivot" in cli("compensate", "last", code=2).stderr
    assert (len(standins.calls("db migrate")), standins.calls("db restore")) == (1, [])
    assert surnames(standins) == [("Lovelace",), ("Hopper",), ("Turing",)]
    assert standins.state("db maintenance") == ["db maintenance False"]


@pytest.mark.slow
def test_lost_rows_pause_the_migration_until_someone_asks_for_the_restore(cli, run, standins):
    before = standins.state()
    standins("break", "lost-rows")
    run("migration", 5)

    assert cli("approve", "last", "--json", code=4).json["status"] == "paused"
    assert len(surnames(standins)) == 2

    cli("compensate", "last", code=0)
    assert standins.state() == before
