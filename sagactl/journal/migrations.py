"""The journal's tables. A released migration never changes: a new format adds another."""

import re
import sqlite3
from collections.abc import Iterable

from sqlite_utils import Database, Migrations

from sagactl.errors import BusyError
from sagactl.journal.indexes import DERIVED_TABLES
from sagactl.journal.sqlite import APPLICATION_ID
from sagactl.journal.store import FORMAT_VERSION

_MIGRATIONS = Migrations("sagactl")


def refuse_if_in_use(name: str, live_owners: Iterable[str]) -> None:
    """A process checks the format only as it starts, so one that is running would misread it."""
    if pids := [owner.rpartition("-")[0].replace("@", " on ") for owner in live_owners]:
        raise BusyError(
            f"{name} needs an upgrade, but an older sagactl is using it (pid {', '.join(pids)}); "
            "stop that or let it finish, then try again. The journal was left untouched"
        )


def migrate(connection: sqlite3.Connection) -> None:
    """The caller holds the write lock, and has refused a journal from a newer release."""
    _MIGRATIONS.apply(Database(connection, execute_plugins=False, recursive_triggers=False))


@_MIGRATIONS()
def format_1(db: Database) -> None:
    definitions = db.table("definitions").create(
        {"number": int, "fingerprint": str, "body": str},
        pk="number",
        not_null=["fingerprint", "body"],
    )
    definitions.create_index(["fingerprint"])

    # A number is never reused, even after a prune: the tables below rely on their order.
    db.execute(
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, saga TEXT NOT NULL,
            definition INTEGER NOT NULL, inputs TEXT NOT NULL, trace_id TEXT NOT NULL,
            created_at REAL NOT NULL, updated_at REAL NOT NULL, status TEXT NOT NULL, error TEXT,
            due_at REAL, key TEXT, lock TEXT, batch INTEGER, line INTEGER,
            is_drill INTEGER NOT NULL, owner TEXT, epoch INTEGER NOT NULL
        )"""
    )
    runs = db.table("runs")
    runs.create_index(["id"], unique=True)
    runs.create_index(["status"])
    runs.create_index(["saga"])
    db.execute("CREATE UNIQUE INDEX runs_by_key ON runs (key, saga) WHERE key IS NOT NULL")

    db.execute("CREATE INDEX runs_by_batch ON runs (batch) WHERE batch IS NOT NULL")

    columns = {"id": str, "saga": str, "digest": str, "created_at": float}
    columns |= {"concurrency": int, "paused": int}
    batches = db.table("batches").create(
        {"number": int, **columns}, pk="number", not_null=list(columns)
    )
    batches.create_index(["id"], unique=True)
    batches.create_index(["digest"])

    # With row ids: a table without them slows badly once a row holds a long reply.
    db.execute(
        """CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, at REAL NOT NULL,
            type TEXT NOT NULL, step TEXT, data TEXT NOT NULL,
            PRIMARY KEY (run, seq)
        )"""
    )
    db.execute(
        """CREATE TRIGGER events_never_change BEFORE UPDATE ON events
        BEGIN SELECT RAISE(ABORT, 'events are append-only'); END"""
    )
    # The last run to take each lock. It holds it until it finishes, so none is ever left behind.
    db.table("locks").create({"name": str, "run": int}, pk="name", not_null=["run"])
    # Numbers are never reused: a process remembers by them which messages it has seen.
    db.execute(
        """CREATE TABLE inbox (
            number INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, request TEXT NOT NULL
        )"""
    )
    for table in DERIVED_TABLES:
        db.execute(f"CREATE TABLE {table} WITHOUT ROWID")
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute("PRAGMA user_version = 1")


@_MIGRATIONS()
def format_2(db: Database) -> None:
    """The same tables, with events and definitions that a reader of format 1 would misread."""
    db.execute("PRAGMA user_version = 2")


# By format: what brings a journal in PostgreSQL to it from the one before.
_POSTGRES_MIGRATIONS = {2: "UPDATE format SET version = 2"}

_TO_POSTGRES = (
    (r"INTEGER PRIMARY KEY( AUTOINCREMENT)?", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
    (r"\bINTEGER\b", "BIGINT"),
    (r"\b(REAL|FLOAT)\b", "DOUBLE PRECISION"),
    # Ids are looked up by their start, which needs the order of their bytes.
    (r"\bTEXT\b", 'TEXT COLLATE "C"'),
    (" WITHOUT ROWID", ""),
)
_ONLY_POSTGRES = f"""
CREATE TABLE owners (
    id TEXT PRIMARY KEY, site TEXT, expires_at TIMESTAMPTZ NOT NULL, commits BIGINT NOT NULL
);
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN RAISE ''events are append-only''; END';
CREATE TRIGGER events_never_change BEFORE UPDATE ON events EXECUTE FUNCTION refuse();
CREATE TABLE format AS SELECT {FORMAT_VERSION} AS version"""


def postgres_migration(version: int) -> bytes:
    """From this format to the present one."""
    later = range(version + 1, FORMAT_VERSION + 1)
    return ";\n".join(_POSTGRES_MIGRATIONS[number] for number in later).encode()


def postgres_schema() -> bytes:
    """For a new journal: the tables and indexes that the migrations above arrive at."""
    db = Database(memory=True, execute_plugins=False)
    _MIGRATIONS.apply(db)
    ours = "type != 'trigger' AND sql IS NOT NULL AND tbl_name NOT LIKE '%sqlite%' ORDER BY rowid"
    statements = ";\n".join(
        row["sql"] for row in db.query(f"SELECT sql FROM sqlite_master WHERE {ours}")
    )
    for pattern, replacement in _TO_POSTGRES:
        statements = re.sub(pattern, replacement, statements)
    return f"{statements};{_ONLY_POSTGRES}".encode()
