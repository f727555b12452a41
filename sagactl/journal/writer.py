"""Changes to the journal. Each is durable by the time its method returns."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from sagactl.core.events import Event
from sagactl.core.news import Request
from sagactl.core.transitions import FINISHED
from sagactl.errors import BusyError, UsageError
from sagactl.journal import indexes
from sagactl.journal.connection import (
    FORMAT_VERSION,
    connect_to_write,
    failures_of,
    format_of,
)
from sagactl.journal.indexes import StepCount
from sagactl.journal.reader import Reader
from sagactl.journal.records import (
    Message,
    RunRecord,
    Standing,
    event_row,
    insert_sql,
    request_json,
)
from sagactl.journal.workspace import Workspace

_INSERT_RUN = insert_sql("runs", RunRecord._fields[1:])
_GONE = (None, None, None)


class RunBusyError(BusyError):
    def __init__(self, run: RunRecord) -> None:
        pid = str(run.owner).partition("-")[0]
        super().__init__(f"run {run.id} is held by another process (pid {pid})")
        self.run = run


class LockHeldError(BusyError):
    def __init__(self, holder: RunRecord, status: str) -> None:
        super().__init__(
            f"lock '{holder.lock}' is held by run {holder.id} of {holder.saga}, which is {status}"
        )
        self.holder = holder


class Append(NamedTuple):
    """One run's part of a commit."""

    run: RunRecord
    events: Sequence[Event]
    # Given if it has changed.
    standing: Standing | None = None
    # The inbox messages that these events answer.
    answered: Sequence[int] = ()
    # Give the run up, unless a message waits for it.
    release: bool = False
    # What to add to the counts of the run's steps.
    tally: Sequence[StepCount] = ()


class Appended(NamedTuple):
    # The runs that another process has claimed since; nothing was written for them.
    lost: set[int]
    inbox: list[Message]


class Writer(Reader):
    _connection: sqlite3.Connection

    def __init__(self, path: str) -> None:
        workspace = Workspace(path)
        with failures_of(path):
            if os.path.exists(path) and not os.path.isdir(workspace.folder):
                format_of(path)  # Before anything is made beside a file that is no journal.
            workspace.create()
            self._write_lock = workspace.open_write_lock()
            with self._exclusive():
                version = format_of(path)
                super().__init__(path, connect_to_write(path))
                if version < FORMAT_VERSION:
                    from sagactl.journal.migrations import migrate

                    migrate(self._connection)
                self.owner, self._owner_lock = workspace.enrol()
                self.site = workspace.site()

    def close(self) -> None:
        with self._exclusive():
            # So that the one file is whole, even while a reader keeps the log from being removed.
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA busy_timeout = 1000")
                self._connection.execute("PRAGMA wal_checkpoint(FULL)")
            super().close()
        self.workspace.retire(self.owner)
        os.close(self._owner_lock)
        os.close(self._write_lock)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """SQLite before 3.51.3 can corrupt a log that is checkpointed during another's commit."""
        fcntl.flock(self._write_lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._write_lock, fcntl.LOCK_UN)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Inside another, it is part of that one."""
        connection = self._connection
        if connection.in_transaction:
            yield connection
            return
        with failures_of(self.path), self._exclusive():
            connection.execute("BEGIN IMMEDIATE")
            try:
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    def store_definition(self, fingerprint: str, body: str) -> int:
        with self.transaction() as db:
            for number, known in self.definitions_like(fingerprint):
                if known == body:
                    return number
            sql = "INSERT INTO definitions (fingerprint, body) VALUES (?, ?)"
            return db.execute(sql, (fingerprint, body)).lastrowid or 0

    def create(self, run: RunRecord) -> RunRecord:
        """Adds a run that this process owns, or returns the one that already has its key."""
        with self.transaction():
            if existing := self.with_same_key(run):
                return existing
            run = self.insert(run._replace(owner=self.owner, epoch=1))
            self.take_lock(run, force=True)
            return run

    def insert(self, run: RunRecord) -> RunRecord:
        """Only inside a transaction."""
        run = RunRecord(self._connection.execute(_INSERT_RUN, run[1:]).lastrowid or 0, *run[1:])
        indexes.add_run(self._connection, run)
        return run

    def claim(self, run: RunRecord, force: bool = False) -> RunRecord:
        """Makes this process the run's one owner. `force` retakes a lock that others have held."""
        with self.transaction() as db:
            run = self.run(run.number)
            if run.owner != self.owner and self.is_driven(run):
                raise RunBusyError(run)
            self.take_lock(run, force or run.status not in FINISHED)
            run = run._replace(owner=self.owner, epoch=run.epoch + 1)
            sql = "UPDATE runs SET owner = ?, epoch = ? WHERE number = ?"
            db.execute(sql, (run.owner, run.epoch, run.number))
            return run

    def claim_idle(self, runs: Sequence[RunRecord]) -> list[RunRecord]:
        """Claims those that nobody drives, and that are still as given. It takes no locks."""
        is_alive = cache(self.is_alive)
        sql = """UPDATE runs SET owner = ?, epoch = epoch + 1
            WHERE number = ? AND epoch = ? AND status = ? AND updated_at = ?"""
        with self.transaction() as db:
            return [
                run._replace(owner=self.owner, epoch=run.epoch + 1)
                for run in runs
                if not is_alive(run.owner)
                and db.execute(
                    sql, (self.owner, run.number, run.epoch, run.status, run.updated_at)
                ).rowcount
            ]

    def release(self, *runs: RunRecord) -> None:
        with self.transaction() as db:
            sql = "UPDATE runs SET owner = NULL WHERE number = ? AND epoch = ?"
            db.executemany(sql, [(run.number, run.epoch) for run in runs])

    def take_lock(self, run: RunRecord, force: bool) -> None:
        """Only inside a transaction."""
        if run.lock is None:
            return
        last = self.last_to_lock(run.lock)
        if last is None or last.number != run.number:
            if last is not None and self.holds_lock(last):
                raise LockHeldError(last, self.status(last))
            if not force:
                later = f"run {last.id}" if last else "a later run"
                raise UsageError(
                    f"{later} has held lock '{run.lock}' since run {run.id}, whose compensations "
                    "could undo that run's work; to go ahead all the same, add --force"
                )
            self._connection.execute(
                "INSERT INTO locks VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET run=excluded.run",
                (run.lock, run.number),
            )

    def post(self, run: RunRecord, request: Request) -> int | None:
        """Leaves a message for the run's process, and returns its number; None if there is none."""
        with self.transaction() as db:
            if not self.is_driven(self.run(run.number)):
                return None
            sql = "INSERT INTO inbox (run, request) VALUES (?, ?)"
            return db.execute(sql, (run.number, request_json(request))).lastrowid

    def append(self, appends: Sequence[Append]) -> Appended:
        """Commits the events of any number of runs together."""
        with self.transaction() as db:
            marks = ", ".join("?" * len(appends))
            sql = f"SELECT number, epoch, status FROM runs WHERE number IN ({marks})"
            stored = {row[0]: row for row in db.execute(sql, [a.run.number for a in appends])}
            lost = {
                a.run.number for a in appends if stored.get(a.run.number, _GONE)[1] != a.run.epoch
            }
            owned = [append for append in appends if append.run.number not in lost]

            rows = [event_row(a.run.number, event) for a in owned for event in a.events]
            db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
            if answered := [(number,) for append in owned for number in append.answered]:
                db.executemany("DELETE FROM inbox WHERE number = ?", answered)
            inbox = self.inbox()
            addressed = {message.run for message in inbox}
            updates: list[tuple[Any, ...]] = []
            changes = indexes.Changes()
            for run, events, standing, _, release, tally in owned:
                changes.note_events(run, events, tally)
                if standing is not None:
                    owner = None if release and run.number not in addressed else self.owner
                    updates.append((*standing, events[-1].at, owner, run.number))
                    changes.note_status(run, stored[run.number][2], standing.status)
                    if standing.error:
                        changes.note_error(run, standing.error)
            if updates:
                db.executemany(
                    """UPDATE runs SET status = ?, error = ?, due_at = ?, updated_at = ?, owner = ?
                    WHERE number = ?""",
                    updates,
                )
            changes.write(db)
            return Appended(lost, inbox)

    def redefine(self, run: RunRecord, amended: RunRecord) -> None:
        """Gives a claimed run the other's definition and inputs. Only inside a transaction."""
        sql = "UPDATE runs SET definition = ?, inputs = ? WHERE number = ?"
        self._connection.execute(sql, (amended.definition, amended.inputs, run.number))
        indexes.remove_terms(self._connection, [run])
        indexes.add_run(self._connection, amended)
