"""The journal's tables. A released migration never changes: a new format adds another."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress

from sqlite_utils import Database, Migrations

from sagactl.journal.records import CREATED_SECOND, STARTED_AT, read_event
from sagactl.journal.search import indexes
from sagactl.journal.search.indexes import DAY_S, HOUR_S
from sagactl.journal.store import APPLICATION_ID, FORMAT_VERSION, Row, Tables
from sagactl.upgrades.search_terms import reindex

_MIGRATIONS = Migrations("sagactl")


def migrate(connection: sqlite3.Connection) -> None:
    """The caller holds the write lock, and has refused a journal from a newer release."""
    _MIGRATIONS.apply(Database(connection, execute_plugins=False, recursive_triggers=False))


class _Upgrading:
    def __init__(self, db: Database) -> None:
        self._connection: sqlite3.Connection = db.conn

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        return self._connection.execute(sql, parameters).fetchall()

    def executemany(self, sql: str, rows: Iterable[Sequence[object]], /) -> object:
        return self._connection.executemany(sql, rows)


def _table_sql(
    db: Database, name: str, columns: dict[str, type], key: list[str], optional: Sequence[str] = ()
) -> str:
    required = [column for column in columns if column not in optional]
    return db.create_table_sql(name, columns, pk=key, not_null=required).rstrip("; \n")


def _create_numbered(
    db: Database,
    name: str,
    columns: dict[str, type],
    optional: Sequence[str] = (),
    reuse_numbers: bool = True,
) -> None:
    """A table whose rows the database numbers."""
    sql = _table_sql(db, name, {"number": int} | columns, ["number"], ["number", *optional])
    # sqlite-utils has no public option for this.
    db.execute(sql if reuse_numbers else sql.replace("PRIMARY KEY", "PRIMARY KEY AUTOINCREMENT"))


def _create_keyed(db: Database, name: str, key: dict[str, type], **others: type) -> None:
    """A table of short rows that is stored in the order of its key, and so needs no index."""
    sql = _table_sql(db, name, key | others, list(key))
    # Only a key that the database fills in is called INTEGER: `_TO_POSTGRES` relies on that.
    db.execute(f"{sql.replace('INTEGER', 'BIGINT')} WITHOUT ROWID")


@_MIGRATIONS()
def format_1(db: Database) -> None:
    _create_numbered(db, "definitions", {"fingerprint": str, "body": str})
    db.table("definitions").create_index(["fingerprint"])

    run = {"id": str, "saga": str, "definition": int, "inputs": str, "trace_id": str}
    run |= {"created_at": float, "updated_at": float, "status": str, "error": str, "due_at": float}
    run |= {"key": str, "lock": str, "batch": int, "line": int, "is_drill": int}
    run |= {"owner": str, "epoch": int}
    optional = ["error", "due_at", "key", "lock", "batch", "line", "owner"]
    # A number is never reused, even after a prune: the tables below rely on their order.
    _create_numbered(db, "runs", run, optional, reuse_numbers=False)
    runs = db.table("runs")
    runs.create_index(["id"], unique=True)
    runs.create_index(["status"])
    runs.create_index(["saga"])
    # sqlite-utils makes neither partial indexes nor triggers.
    db.execute("CREATE UNIQUE INDEX runs_by_key ON runs (key, saga) WHERE key IS NOT NULL")
    db.execute("CREATE INDEX runs_by_batch ON runs (batch) WHERE batch IS NOT NULL")

    batch = {"id": str, "saga": str, "digest": str, "created_at": float}
    _create_numbered(db, "batches", batch | {"concurrency": int, "paused": int})
    db.table("batches").create_index(["id"], unique=True)
    db.table("batches").create_index(["digest"])

    # With row ids: a table without them slows badly once a row holds a long reply.
    event = {"run": int, "seq": int, "at": float, "type": str, "step": str, "data": str}
    db.table("events").create(event, pk=("run", "seq"), not_null=event.keys() - {"step"})
    db.execute(
        """CREATE TRIGGER events_never_change BEFORE UPDATE ON events
        BEGIN SELECT RAISE(ABORT, 'events are append-only'); END"""
    )
    # The last run to take each lock. It holds it until it finishes, so none is ever left behind.
    db.table("locks").create({"name": str, "run": int}, pk="name", not_null=["run"])
    # A process remembers by their numbers which messages it has seen.
    _create_numbered(db, "inbox", {"run": int, "request": str}, reuse_numbers=False)

    # A hash for each of a run's inputs, and for a trace that it joined.
    _create_keyed(db, "terms", {"term": int, "run": int})
    # Every distinct error of a run, masked and in lower case.
    _create_keyed(db, "errors", {"run": int, "text": str})
    # The first run to be created in each hour.
    _create_keyed(db, "hours", {"hour": int}, run=int)
    # Finished runs, by the hour of their creation. Counts outlast a prune.
    _create_keyed(db, "run_counts", {"hour": int, "saga": str, "status": str}, count=int)
    counted = {"day": int, "saga": str, "step": str, "measure": str, "bucket": int}
    _create_keyed(db, "step_counts", counted, count=int)
    # What is left of a pruned run that had a key.
    _create_keyed(db, "used_keys", {"key": str, "saga": str}, id=str, inputs=str, status=str)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute("PRAGMA user_version = 1")


_FORMAT_2 = (
    *(
        f"ALTER TABLE runs ADD {name} TEXT"
        for name in "started_by choice rerun_of rerun_as".split()
    ),
    "ALTER TABLE runs ADD key_passed_by TEXT NOT NULL DEFAULT ''",
    "DROP INDEX runs_by_key",
    "CREATE UNIQUE INDEX runs_by_key ON runs (key, saga, key_passed_by) WHERE key IS NOT NULL",
    "CREATE INDEX runs_by_rerun_of ON runs (rerun_of) WHERE rerun_of IS NOT NULL",
    """CREATE TABLE texts (
        run BIGINT NOT NULL, seq BIGINT NOT NULL, field TEXT NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (run, seq, field)
    )""",
    "ALTER TABLE runs ADD started_at FLOAT",
    f"UPDATE runs SET started_at = {STARTED_AT}",
    # PostgreSQL keeps equal values in no order of its own accord.
    "DROP INDEX idx_runs_status",
    "DROP INDEX idx_runs_saga",
    "DROP INDEX runs_by_batch",
    "CREATE INDEX runs_by_status ON runs (status, number)",
    "CREATE INDEX runs_by_saga ON runs (saga, number)",
    "CREATE INDEX runs_by_batch ON runs (batch, number) WHERE batch IS NOT NULL",
    "ALTER TABLE hours ADD last_run BIGINT NOT NULL DEFAULT 0",
    f"""INSERT INTO hours SELECT {CREATED_SECOND} / {HOUR_S}, min(number), max(number) FROM runs
        WHERE 1 = 1 GROUP BY 1 ON CONFLICT (hour) DO UPDATE SET last_run = excluded.last_run""",
    # Most errors repeat, so a piece of one is looked for among those that differ.
    "CREATE TABLE error_texts (text TEXT NOT NULL PRIMARY KEY) WITHOUT ROWID",
    "CREATE INDEX errors_by_text ON errors (text, run)",
    "INSERT INTO error_texts SELECT DISTINCT text FROM errors",
    "CREATE TABLE input_names (name TEXT NOT NULL PRIMARY KEY) WITHOUT ROWID",
    # The event of each approval that is open.
    """CREATE TABLE questions (
        run BIGINT NOT NULL, step TEXT NOT NULL, seq BIGINT NOT NULL, PRIMARY KEY (run, step)
    ) WITHOUT ROWID""",
    f"INSERT INTO questions {indexes.OPEN_QUESTIONS}",
    # The runs behind `step_counts`, for all but successes.
    """CREATE TABLE step_runs (
        step TEXT NOT NULL, measure TEXT NOT NULL, saga TEXT NOT NULL, run BIGINT NOT NULL,
        day BIGINT NOT NULL, PRIMARY KEY (step, measure, saga, run, day)
    ) WITHOUT ROWID""",
    "CREATE INDEX step_runs_by_run ON step_runs (run)",
)


def _fill_format_2(db: Tables) -> None:
    """The part of its indexes that SQL cannot work out from what format 1 holds."""
    names = indexes.names_in(db.rows(indexes.SAMPLE_INPUTS))
    db.executemany("INSERT INTO input_names VALUES (?)", list(zip(names)))
    sql = """SELECT saga, run, seq, at, type, step, data FROM events CROSS JOIN runs
        WHERE number = run AND is_drill = 0 AND (
            type IN ('step_failed', 'step_stuck', 'step_compensated')
            OR type = 'attempt_started' AND data LIKE '%"attempt":2%')"""
    troubles: list[Row] = []
    for saga, run, *row in db.rows(sql):
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # A damaged run.
            if measure := indexes.measure_of(event := read_event(*row)):
                step = indexes.pattern_of(str(event.step))
                troubles.append((step, measure, saga, run, int(event.at // DAY_S)))
    db.executemany(indexes.INSERT_TROUBLE, troubles)


@_MIGRATIONS()
def format_2(db: Database) -> None:
    """It also has events and definitions that a reader of format 1 would misread."""
    for statement in _FORMAT_2:
        db.execute(statement)
    _fill_format_2(_Upgrading(db))
    db.execute("PRAGMA user_version = 2")


_FORMAT_3 = ("CREATE INDEX used_keys_by_id ON used_keys (id)", "DELETE FROM terms")


@_MIGRATIONS()
def format_3(db: Database) -> None:
    """Its attempts record their endings and facts, which a reader of format 2 would misread."""
    for statement in _FORMAT_3:
        db.execute(statement)
    reindex(_Upgrading(db))
    db.execute("PRAGMA user_version = 3")


# By format: what brings a journal in PostgreSQL to it from the one before.
_POSTGRES_MIGRATIONS = {
    2: ";\n".join([*_FORMAT_2, "UPDATE format SET version = 2"]),
    3: ";\n".join([*_FORMAT_3, "UPDATE format SET version = 3"]),
}
_FILLS = {2: _fill_format_2, 3: reindex}

_TO_POSTGRES = (
    (r"INTEGER PRIMARY KEY( AUTOINCREMENT)?", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
    (r"\bINTEGER\b", "BIGINT"),
    (r"\b(REAL|FLOAT)\b", "DOUBLE PRECISION"),
    # Ids are looked up by their start, which needs the order of their bytes.
    (r"\bTEXT\b", 'TEXT COLLATE "C"'),
    (r"\bBLOB\b", "BYTEA"),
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
    return _for_postgres(";\n".join(_POSTGRES_MIGRATIONS[number] for number in later)).encode()


def fill_postgres(db: Tables, version: int) -> None:
    """What that migration's SQL cannot work out."""
    for number in range(version + 1, FORMAT_VERSION + 1):
        _FILLS[number](db)


def _for_postgres(statements: str) -> str:
    for pattern, replacement in _TO_POSTGRES:
        statements = re.sub(pattern, replacement, statements)
    return statements


def postgres_schema() -> bytes:
    """For a new journal: the tables and indexes that the migrations above arrive at."""
    db = Database(memory=True, execute_plugins=False)
    _MIGRATIONS.apply(db)
    ours = "type != 'trigger' AND sql IS NOT NULL AND tbl_name NOT LIKE '%sqlite%' ORDER BY rowid"
    statements = ";\n".join(
        row["sql"] for row in db.query(f"SELECT sql FROM sqlite_master WHERE {ours}")
    )
    return f"{_for_postgres(statements)};{_ONLY_POSTGRES}".encode()
