"""A journal of the first release, once upgraded, has the very tables of a new one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sagactl.journal.writer import Writer
from tests.journal.stores.journals import sql

TESTS = Path(__file__).parents[2]
RELEASED = TESTS / "upgrades" / "format_1"
IN_SQLITE = (
    "SELECT type, name, tbl_name, sql LIKE '%AUTOINCREMENT%' FROM sqlite_master",
    "SELECT name, type, wr, strict FROM pragma_table_list",
    "SELECT m.name, c.* FROM sqlite_master m, pragma_table_xinfo(m.name) c",
    """SELECT m.name, i.name, i."unique", i.origin, i.partial, c.*
    FROM sqlite_master m, pragma_index_list(m.name) i, pragma_index_xinfo(i.name) c""",
    "SELECT sql FROM sqlite_master WHERE type != 'table'",
)
IN_POSTGRES = (
    """SELECT table_name, ordinal_position, column_name, data_type, is_nullable, column_default,
    collation_name, identity_generation FROM information_schema.columns
    WHERE table_schema = 'sagactl'""",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'sagactl'",
    """SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
    WHERE connamespace = 'sagactl'::regnamespace""",
    "SELECT pg_get_triggerdef(oid) FROM pg_trigger",
)


@pytest.mark.parametrize("dump", ["journal/format_1.sql", "upgrades/format_1/sqlite/journal.sql"])
def test_in_sqlite(tmp_path, dump):
    Writer(str(tmp_path / "new.db")).close()
    with (
        closing(sqlite3.connect(tmp_path / "new.db")) as new,
        closing(sqlite3.connect(tmp_path / "old.db")) as old,
    ):
        old.executescript((TESTS / dump).read_text("utf-8"))
        Writer(str(tmp_path / "old.db")).close()
        for query in IN_SQLITE:
            assert set(new.execute(query)) == set(old.execute(query)) != set()


def test_in_postgres(postgres):
    new, old = postgres.new_database(), postgres.new_database()
    Writer(new).close()
    sql(old, (RELEASED / "postgres" / "journal.sql").read_text("utf-8"))
    sql(old, "DELETE FROM owners")
    Writer(old).close()
    for query in IN_POSTGRES:
        assert set(sql(new, query)) == set(sql(old, query)) != set()
