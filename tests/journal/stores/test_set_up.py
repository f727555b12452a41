"""A journal that is missing, foreign, old or too new."""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sagactl.errors import BusyError, JournalError
from sagactl.journal.reader import Reader
from sagactl.journal.sqlite import format_of
from sagactl.journal.store import FORMAT_VERSION
from sagactl.journal.writer import Writer
from tests.journal.stores.journals import on_both, on_both_in_ci, record, runs_in, sql
from tests.journal.test_file import STAMPEDE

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
            db.executescript(in_sqlite)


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


@pytest.mark.slow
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


def go_back_to_format_1(address):
    columns = "started_by choice rerun_of rerun_as key_passed_by started_at".split()
    tables = f"""DROP INDEX runs_by_key; DROP INDEX runs_by_rerun_of; DROP TABLE texts;
        DROP TABLE error_texts; DROP TABLE input_names; DROP TABLE questions; DROP TABLE step_runs;
        DROP INDEX errors_by_text; DROP INDEX used_keys_by_id; ALTER TABLE hours DROP last_run;
        DROP INDEX runs_by_status; CREATE INDEX idx_runs_status ON runs (status);
        DROP INDEX runs_by_saga; CREATE INDEX idx_runs_saga ON runs (saga);
        CREATE UNIQUE INDEX runs_by_key ON runs (key, saga) WHERE key IS NOT NULL;
        {"".join(f"ALTER TABLE runs DROP {column};" for column in columns)}"""
    in_sqlite = "PRAGMA user_version = 1; DELETE FROM _sqlite_migrations WHERE name != 'format_1'"
    alter(address, tables + in_sqlite, tables + "UPDATE format SET version = 1")


def version_of(address):
    return sql(address, "TABLE format")[0][0] if "://" in address else format_of(address)


@on_both
def test_an_older_journal_is_upgraded_by_a_writer_and_not_by_a_reader(address):
    with Writer(address) as writer:
        run = writer.create(record())
    assert version_of(address) == FORMAT_VERSION
    go_back_to_format_1(address)
    assert (runs_in(address), version_of(address)) == ([run], 1)
    Writer(address).close()
    assert (runs_in(address), version_of(address)) == ([run], FORMAT_VERSION)


@on_both
@pytest.mark.slow
def test_an_upgrade_indexes_what_format_1_holds(cli, address):
    saga = """
        inputs: {who: {type: string}}
        steps:
          - {id: first, approval: {prompt: First?}}
          - id: each
            foreach: [1, 2]
            steps:
              - id: flaky
                exec: ["false"]
                retry: {attempts: 2, backoff: 1ms}
                idempotent: true
                on_failure: continue
                compensate: none
          - {id: second, approval: {prompt: Second?}}
    """
    run_id = cli.run(saga, "-i", "who=ann", "--max-wait", "0s").json["id"]
    cli("approve", run_id, "--max-wait", "1s")

    def contents():
        tables = "hours error_texts input_names questions step_runs".split()
        with Reader.open(address) as reader:
            return [sorted(reader.rows(f"SELECT * FROM {table}")) for table in tables]

    before, runs = contents(), runs_in(address)
    assert all(before)
    assert len(before[-1]) == 2
    go_back_to_format_1(address)
    for filters in (["--find", "ann"], ["--find", "exit 1"], ["--status", "asking"]):
        assert run_id in cli("history", *filters, "--since", "1h", code=0).stdout
    Writer(address).close()
    assert contents() == before
    assert runs_in(address)[0].started_at == runs[0].started_at is not None


@on_both
def test_a_journal_is_not_upgraded_under_an_older_process(address):
    with Writer(address):
        go_back_to_format_1(address)
        with pytest.raises(BusyError, match=f"an older sagactl is using it .pid {os.getpid()}"):
            Writer(address)
        assert version_of(address) == 1
    Writer(address).close()
    assert version_of(address) == FORMAT_VERSION


@on_both
def test_several_writers_can_upgrade_at_once(address):
    Writer(address).close()
    go_back_to_format_1(address)

    def write(name):
        with Writer(address) as writer:
            writer.create(record(name))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, "abcdef"))
    assert (len(runs_in(address)), version_of(address)) == (6, FORMAT_VERSION)
