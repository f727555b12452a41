"""Shows a reader today's tables in a journal of format 1 or 2, without writing to it.

Each query on format 1 gets a `WITH` clause that defines the tables which differ. Unlike a converted
copy, that takes no time to make and shows what an older process is still writing. Unlike temporary
views, it works on a standby and behind a pooler.
"""

import re
import sqlite3
from collections.abc import Sequence

from sagactl.errors import UsageError
from sagactl.journal.records import LAST, RunRecord
from sagactl.journal.search.indexes import INPUT_NAMES
from sagactl.journal.store import Row, Store
from sagactl.upgrades.journal_tables import ERROR_TEXTS, OPEN_QUESTIONS, STARTED_AT, input_names

_NULL = "CAST(NULL AS TEXT)"
_ADDED_COLUMNS = {
    **dict.fromkeys(["started_by", "choice", "rerun_of", "rerun_as"], _NULL),
    "key_passed_by": "''",
    "started_at": STARTED_AT,
}


def _views(is_postgres: bool) -> str:
    schema = "sagactl" if is_postgres else "main"
    columns = ", ".join(
        f"{_ADDED_COLUMNS.get(name, name)} AS {name}" for name in RunRecord.__struct_fields__
    )
    views = {
        "runs": f"SELECT {columns} FROM {schema}.runs AS runs",
        "hours": f"SELECT hour, run, {LAST} AS last_run FROM {schema}.hours",
        "questions": OPEN_QUESTIONS,
        "error_texts": ERROR_TEXTS,
    }
    # Without it, a table that is named twice is copied whole. An older SQLite never does that.
    hint = "NOT MATERIALIZED" if is_postgres or sqlite3.sqlite_version_info >= (3, 35) else ""
    return ", ".join(f"{name} AS {hint} ({query})" for name, query in views.items())


class OlderJournal(Store):
    has_item_terms = False

    def __init__(self, store: Store) -> None:
        self._store, self._views = store, _views(is_postgres=store.is_shared)
        self.name, self.workspace = store.name, store.workspace
        self.is_shared, self.version = store.is_shared, store.version

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        if self.version > 1:
            return self._store.rows(sql, parameters)
        if sql == INPUT_NAMES:
            return input_names(self._store)
        if "step_runs" in sql:
            raise UsageError(
                f"{self.name} has no index of steps yet; the next command that writes "
                "to it adds one"
            )
        if own := re.match("WITH( RECURSIVE)?", sql):
            return self._store.rows(f"{own[0]} {self._views}, {sql[own.end() :]}", parameters)
        return self._store.rows(f"WITH {self._views} {sql}", parameters)

    def is_alive(self, owner: str) -> bool:
        return self._store.is_alive(owner)

    def close(self) -> None:
        self._store.close()
