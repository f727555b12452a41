"""Changes to the journal. Each is durable by the time its method returns.

Claiming a run raises its epoch and every append checks it, so only the latest owner can write.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, wraps
from itertools import repeat
from typing import Concatenate, ParamSpec, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from sagactl.core.events import Event
from sagactl.core.notices import Request
from sagactl.core.transitions import FINISHED
from sagactl.errors import BusyError, UsageError, needing_extra
from sagactl.journal.address import is_url
from sagactl.journal.reader import Reader
from sagactl.journal.records import (
    BatchRecord,
    Message,
    RunRecord,
    StatusRow,
    event_row,
    insert_sql,
    marks,
    request_json,
)
from sagactl.journal.search import indexes
from sagactl.journal.search.indexes import StepCount
from sagactl.journal.store import ConnectionLostError, WritableStore
from sagactl.journal.texts import INSERT_TEXT, TextRow, set_apart, stored_body
from sagactl.journal.workspace import process_of

INSERT_RUN = insert_sql("runs", RunRecord.__struct_fields__[1:])
_MOST_RETRIES = 20
P = ParamSpec("P")
T = TypeVar("T")
_GONE = (None, None, None)


class RunBusyError(BusyError):
    def __init__(self, run: RunRecord) -> None:
        pid = process_of(str(run.owner))
        super().__init__(f"run {run.id} is held by another process (pid {pid})")
        self.run = run


class BatchUnfinishedError(UsageError):
    def __init__(self, batch: BatchRecord) -> None:
        super().__init__(f"these rows are batch {batch.id}, which has not finished")
        self.batch = batch


class BatchBusyError(BusyError):
    def __init__(self, batch: BatchRecord) -> None:
        super().__init__(f"batch {batch.id} is being run by another process")
        self.batch = batch


class LockHeldError(BusyError):
    def __init__(self, holder: RunRecord, status: str) -> None:
        super().__init__(
            f"lock '{holder.lock}' is held by run {holder.id} of {holder.saga}, which is {status}"
        )
        self.holder = holder
        self.is_idle = status in ("interrupted", "paused", "stuck") and not holder.is_drill


class Append(Struct, frozen=True):
    """One run's part of a commit."""

    run: RunRecord
    events: Sequence[Event]
    # Given if it has changed.
    status_row: StatusRow | None = None
    # The inbox messages that these events answer.
    answered: Sequence[int] = ()
    # Give the run up, unless a message waits for it.
    release: bool = False
    # What to add to the counts of the run's steps.
    tally: Sequence[StepCount] = ()
    # The long texts that have been set apart from these events.
    texts: Sequence[TextRow] = ()


class _Rows(Struct, frozen=True):
    """All of a commit that can be worked out before other writers have to wait."""

    events: list[tuple[object, ...]]
    texts: list[TextRow]
    answered: list[tuple[int]]
    changes: indexes.Changes

    @classmethod
    def of(cls, appends: Sequence[Append], db: WritableStore) -> "_Rows":
        rows = cls([], [], [], indexes.Changes())
        events, texts, answered, changes = rows.events, rows.texts, rows.answered, rows.changes

        def fetch(run: int, seq: int, field: str) -> object:
            at_hand = (row.body for row in texts if row[:3] == (run, seq, field))
            return next(at_hand, None) or stored_body(db, run, seq, field)

        for append in appends:
            run = append.run
            events += map(event_row, repeat(run.number), append.events)
            texts += append.texts
            answered += zip(append.answered)
            changes.note_events(run, append.events, fetch)
            if append.tally:
                changes.note_tally(run, append.tally)
            if append.status_row and append.status_row.error:
                changes.note_error(run, append.status_row.error)
        return rows


class Appended(Struct, frozen=True):
    # The runs that another process has claimed since; nothing was written for them.
    lost: set[int]
    inbox: list[Message]


def atomic(change: Callable[Concatenate["Writer", P], T]) -> Callable[Concatenate["Writer", P], T]:
    """Makes a change one transaction, or part of the one under way. A lost connection redoes it."""

    @wraps(change)
    def in_transaction(writer: "Writer", /, *args: P.args, **kwargs: P.kwargs) -> T:
        if writer.store.in_transaction:
            return change(writer, *args, **kwargs)
        for _ in range(_MOST_RETRIES):
            with suppress(ConnectionLostError), writer.store.transaction():
                return change(writer, *args, **kwargs)
        with writer.store.transaction():
            return change(writer, *args, **kwargs)

    return in_transaction


class Writer(Reader):
    store: WritableStore

    def __init__(self, address: str) -> None:
        if is_url(address):
            with needing_extra("postgres"):
                from sagactl.journal.postgres.store import WritablePostgres
            super().__init__(WritablePostgres(address), address)
        else:
            from sagactl.journal.sqlite import WritableSqlite

            super().__init__(WritableSqlite(address), address)
        self.owner, self.site = self.store.owner, self.store.site
        # A runner that is killed just after its last commit leaves files that no resume removes.
        self.workspace.forget_those(self._has_finished)

    def _has_finished(self, run_id: str) -> bool:
        return any(
            run.status in FINISHED for run in self.runs("id = ? AND owner IS NULL", [run_id])
        )

    @atomic
    def store_definition(self, fingerprint: str, body: str) -> int:
        for number, known in self.definitions_like(fingerprint):
            if known == body:
                return number
        sql = "INSERT INTO definitions (fingerprint, body) VALUES (?, ?)"
        return self.store.insert(sql, (fingerprint, body))

    @atomic
    def create(self, run: RunRecord, queue: bool = False) -> RunRecord:
        """Adds a run, or returns the one that already has its key.

        This process owns it, and it has its lock, unless it is only to `queue` for a worker.
        """
        if run.rerun_of:
            from sagactl.journal.reruns import make_way

            make_way(self, self.store, run)
        elif existing := self.with_same_key(run):
            return existing
        if queue:
            return self.insert(run)
        run = self.insert(replace(run, owner=self.owner, epoch=1))
        self.take_lock(run, force=True)
        return run

    def insert(self, run: RunRecord) -> RunRecord:
        """Only inside a transaction."""
        run = replace(run, number=self.store.insert(INSERT_RUN, astuple(run)[1:]))
        indexes.add_run(self.store, run)
        return run

    @atomic
    def claim(self, run: RunRecord, force: bool = False) -> RunRecord:
        """Makes this process the run's one owner. `force` retakes a lock that others have held."""
        run = self.run(run.number)
        if run.owner != self.owner and self.is_driven(run):
            raise RunBusyError(run)
        self.take_lock(run, force or run.status not in FINISHED)
        run = replace(run, owner=self.owner, epoch=run.epoch + 1)
        sql = "UPDATE runs SET owner = ?, epoch = ? WHERE number = ?"
        self.store.execute(sql, (run.owner, run.epoch, run.number))
        return run

    @atomic
    def claim_idle(self, runs: Sequence[RunRecord]) -> list[RunRecord]:
        """Claims those that nobody drives, and that are still as given. It takes no locks."""
        is_alive = cache(self.is_alive)
        sql = """UPDATE runs SET owner = ?, epoch = epoch + 1
            WHERE number = ? AND epoch = ? AND status = ? AND updated_at = ?"""
        return [
            replace(run, owner=self.owner, epoch=run.epoch + 1)
            for run in runs
            if not is_alive(run.owner)
            and self.store.execute(
                sql, (self.owner, run.number, run.epoch, run.status, run.updated_at)
            ).rowcount
        ]

    @atomic
    def release(self, *runs: RunRecord) -> None:
        sql = "UPDATE runs SET owner = NULL WHERE number = ? AND epoch = ?"
        self.store.executemany(sql, [(run.number, run.epoch) for run in runs])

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
            self.store.execute(
                "INSERT INTO locks VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET run=excluded.run",
                (run.lock, run.number),
            )

    @atomic
    def post(self, run: RunRecord, request: Request) -> int | None:
        """Leaves a message for the run's process, and returns its number; None if there is none."""
        return self.leave_message(run, request) if self.is_driven(self.run(run.number)) else None

    @atomic
    def leave_message(self, run: RunRecord, request: Request) -> int:
        """For whoever drives the run now or next. It makes the run due."""
        sql = "INSERT INTO inbox (run, request) VALUES (?, ?)"
        return self.store.insert(sql, (run.number, request_json(request)))

    def append(self, appends: Sequence[Append]) -> Appended:
        """Commits the events of any number of runs together."""
        return self._append(appends, _Rows.of(appends, self.store))

    @atomic
    def _append(self, appends: Sequence[Append], rows: _Rows) -> Appended:
        db = self.store
        sql = f"""SELECT number, epoch, status, EXISTS (SELECT 1 FROM inbox) FROM runs
            WHERE number IN ({marks(appends)})"""
        stored = {row[0]: row for row in db.rows(sql, [a.run.number for a in appends])}
        lost = {a.run.number for a in appends if stored.get(a.run.number, _GONE)[1] != a.run.epoch}
        if lost:
            appends = [append for append in appends if append.run.number not in lost]
            rows = _Rows.of(appends, db)

        db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows.events)
        if rows.texts:
            db.executemany(INSERT_TEXT, rows.texts)
        if rows.answered:
            db.executemany("DELETE FROM inbox WHERE number = ?", rows.answered)
        inbox = self.inbox() if lost or any(row[3] for row in stored.values()) else []
        addressed = {message.run for message in inbox}
        updates: list[tuple[object, ...]] = []
        moves = []
        for append in appends:
            if (row := append.status_row) is not None:
                run = append.run
                owner = None if append.release and run.number not in addressed else self.owner
                updates.append((*astuple(row), append.events[-1].at, owner, run.number))
                moves.append((run, stored[run.number][2], row.status))
        if updates:
            db.executemany(
                """UPDATE runs SET status = ?, error = ?, due_at = ?,
                started_at = coalesce(?, started_at), updated_at = ?, owner = ? WHERE number = ?""",
                updates,
            )
            indexes.count_runs(db, moves)
        rows.changes.write(db)
        return Appended(lost, inbox)

    def store_texts(self, run: RunRecord, event: Event) -> Event:
        """Stores an event's long texts, and returns it without them. Only inside a transaction."""
        stored, texts = set_apart(run, event)
        if texts:
            self.store.executemany(INSERT_TEXT, texts)
        return stored

    def redefine(self, run: RunRecord, amended: RunRecord) -> None:
        """Gives a claimed run the amended definition and inputs. Only inside a transaction."""
        sql = "UPDATE runs SET definition = ?, inputs = ? WHERE number = ?"
        self.store.execute(sql, (amended.definition, amended.inputs, run.number))
        indexes.remove_terms(self.store, [run])
        indexes.add_run(self.store, amended)

    def use_up_key(self, key: str, saga: str, status: str) -> None:
        """Marks a key as used although no run has had it. Only inside a transaction."""
        sql = "INSERT INTO used_keys VALUES (?, ?, '', '', ?) ON CONFLICT DO NOTHING"
        self.store.execute(sql, (key, saga, status))
