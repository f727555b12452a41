"""A journal that is missing, foreign or too new."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from sagactl.errors import JournalError
from sagactl.journal.reader import Reader
from sagactl.journal.writer import Writer
from tests.journal.test_file import STAMPEDE
from tests.stores.journals import on_both, on_both_in_ci, record, runs_in, sql

RELATIONS = "SELECT relname, xmin::text FROM pg_class WHERE oid >= 16384 ORDER BY 1"


def contents(address):
    if "://" not in address:
        with closing(sqlite3.connect(address)) as db:
            return list(db.iterdump())
    tables = sql(address, "SELECT tablename FROM pg_tables WHERE schemaname = 'sagactl'")
    return sql(address, RELATIONS), {name: sql(address, f"TABLE {name}") for (name,) in tables}


def alter(address, in_sqlite, in_postgres):
    if "://" in address:
        sql(address, in_postgres)
    else:
        with closing(sqlite3.connect(address)) as db:
            db.execute(in_sqlite)


def assert_refused_untouched(address, message):
    before = contents(address)
    for open_it in (Reader.open, Writer):
        with pytest.raises(JournalError, match=message):
            open_it(address)
    assert contents(address) == before


@on_both
def test_a_newer_journal_is_refused_untouched(address):
    Writer(address).close()
    alter(address, "PRAGMA user_version = 999", "UPDATE format SET version = 999")
    assert_refused_untouched(address, "newer sagactl")


@on_both
@pytest.mark.parametrize("table", ["runs", "format"])
def test_the_tables_of_something_else_are_refused_untouched(address, table):
    create = f"CREATE TABLE {table} (x TEXT, y TEXT)"
    alter(address, create, f"CREATE SCHEMA sagactl; {create}")
    assert_refused_untouched(address, "is not a.* journal")


def test_a_database_that_cannot_hold_every_character_is_refused(postgres):
    address = postgres.new_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    assert_refused_untouched(address, "UTF8")


def test_a_role_needs_only_an_empty_schema_of_its_own(address):
    role = f"of_{address.rpartition('/')[2]}"
    sql(
        address,
        f"CREATE ROLE {role} LOGIN PASSWORD 'x'; CREATE SCHEMA sagactl AUTHORIZATION {role}",
    )
    sql(address, "CREATE TABLE public.runs (x TEXT)")
    with Writer(f"postgresql://{role}:x@{address.partition('@')[2]}") as writer:
        run = writer.create(record())
    assert (runs_in(address), sql(address, "TABLE public.runs")) == ([run], [])


@on_both_in_ci
def test_looking_creates_nothing(cli, address):
    for command in ("history", "stats", "resume --due", "prune --older-than 0s"):
        cli(*command.split(), code=0)
    cli("compensate", "last", code=2)
    assert list(cli.folder.iterdir()) == []
    assert "://" not in address or sql(address, RELATIONS) == []


@on_both
@pytest.mark.slow
def test_thirty_processes_can_be_the_first_at_once(cli, address):
    saga = cli.write("steps: [{id: a, exec: ['true']}]")
    command = [sys.executable, "-c", f"import psycopg\n{STAMPEDE}", "run", saga, "--quiet"]
    result = subprocess.run(command, env=cli.env, capture_output=True, text=True, timeout=180)
    assert (result.returncode, result.stderr) == (0, "")
    assert [run.status for run in runs_in(address)] == ["completed"] * 30
