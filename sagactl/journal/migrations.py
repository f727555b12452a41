"""The journal's tables. A released migration never changes: a new format adds another.

PostgreSQL's tables are derived from SQLite's. `upgrades` converts the rows of an older journal.

| Table | Holds |
|---|---|
| `definitions` | Checked sagas, as JSON |
| `runs` | Each run's inputs, owner and epoch, and a cache of its status |
| `events` | What happened, in order of `seq`; never updated |
| `texts` | Long replies and output, compressed; the event holds a checksum and their tokens |
| `inbox` | Requests for runs that another process is driving |
| `batches` | Each batch's id, and a digest of its rows |
| `owners`, `format` | Only in PostgreSQL: each process's lease and count of commits; the version |

The other tables are described where they are created.
"""

import re
import sqlite3
from collections.abc import Iterable, Sequence

from sqlite_utils import Database, Migrations

from sagactl.journal.store import APPLICATION_ID, FORMAT_VERSION, Cursor, Row, Tables
from sagactl.upgrades.journal_tables import fill_format_2
from sagactl.upgrades.search_terms import reindex

_MIGRATIONS = Migrations("sagactl")


def migrate(connection: sqlite3.Connection) -> None:
    """The caller holds the write lock, and has refused a journal from a newer release."""
    _MIGRATIONS.apply(Database(connection, execute_plugins=False, recursive_triggers=False))


class _SqliteTables:
    def __init__(self, db: Database) -> None:
        self._connection: sqlite3.Connection = db.conn

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        return self._connection.execute(sql, parameters).fetchall()

    def execute(self, sql: str, parameters: Sequence[object] = (), /) -> Cursor:
        return self._connection.execute(sql, parameters)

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
    # The first run to be created in each hour. Format 2 adds the last.
    _create_keyed(db, "hours", {"hour": int}, run=int)
    # Finished runs, by the hour of their creation. Counts outlast a prune.
    _create_keyed(db, "run_counts", {"hour": int, "saga": str, "status": str}, count=int)
    counted = {"day": int, "saga": str, "step": str, "measure": str, "bucket": int}
    _create_keyed(db, "step_counts", counted, count=int)
    # What is left of a pruned run that had a key, and the keys that a cancellation has barred.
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
    # Unlike SQLite, PostgreSQL does not sort an index's equal values by their rows' numbers.
    "DROP INDEX idx_runs_status",
    "DROP INDEX idx_runs_saga",
    "DROP INDEX runs_by_batch",
    "CREATE INDEX runs_by_status ON runs (status, number)",
    "CREATE INDEX runs_by_saga ON runs (saga, number)",
    "CREATE INDEX runs_by_batch ON runs (batch, number) WHERE batch IS NOT NULL",
    "ALTER TABLE hours ADD last_run BIGINT NOT NULL DEFAULT 0",
    # Most errors repeat, so a piece of one is looked for among those that differ.
    "CREATE TABLE error_texts (text TEXT NOT NULL PRIMARY KEY) WITHOUT ROWID",
    "CREATE INDEX errors_by_text ON errors (text, run)",
    # The names under which runs have terms.
    "CREATE TABLE input_names (name TEXT NOT NULL PRIMARY KEY) WITHOUT ROWID",
    # The event of each approval that is open.
    """CREATE TABLE questions (
        run BIGINT NOT NULL, step TEXT NOT NULL, seq BIGINT NOT NULL, PRIMARY KEY (run, step)
    ) WITHOUT ROWID""",
    # The runs in which each step failed, got stuck, was retried or was undone.
    """CREATE TABLE step_runs (
        step TEXT NOT NULL, measure TEXT NOT NULL, saga TEXT NOT NULL, run BIGINT NOT NULL,
        day BIGINT NOT NULL, PRIMARY KEY (step, measure, saga, run, day)
    ) WITHOUT ROWID""",
    "CREATE INDEX step_runs_by_run ON step_runs (run)",
)


_FORMAT_3 = ("CREATE INDEX used_keys_by_id ON used_keys (id)",)
# By format: the changes to the tables of the one before, and what then converts their rows.
_UPGRADES = {2: (_FORMAT_2, fill_format_2), 3: (_FORMAT_3, reindex)}


def _upgrade_sqlite(db: Database, version: int) -> None:
    statements, convert = _UPGRADES[version]
    for statement in statements:
        db.execute(statement)
    convert(_SqliteTables(db))
    db.execute(f"PRAGMA user_version = {version}")


@_MIGRATIONS()
def format_2(db: Database) -> None:
    """It also has events and definitions that a reader of format 1 would misread."""
    _upgrade_sqlite(db, 2)


@_MIGRATIONS()
def format_3(db: Database) -> None:
    """Its attempts record their endings and facts, which a reader of format 2 would misread."""
    _upgrade_sqlite(db, 3)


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


def upgrade_postgres(db: Tables, version: int) -> None:
    """From this format to the present one, in the transaction that is under way."""
    upgrades = [_UPGRADES[number] for number in range(version + 1, FORMAT_VERSION + 1)]
    for statements, _ in upgrades:
        for statement in statements:
            db.execute(_for_postgres(statement))
    for _, convert in upgrades:
        convert(db)
    db.execute(f"UPDATE format SET version = {FORMAT_VERSION}")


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
