"""The journal as one SQLite file, in WAL mode with each commit synced.

A newer or foreign file is refused untouched. A writer upgrades an older one, unless an older
process is using it.
"""

import math
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from urllib.parse import quote

from sagactl.errors import JournalError
from sagactl.journal.store import (
    APPLICATION_ID,
    FORMAT_VERSION,
    Row,
    refuse_if_in_use,
    refuse_if_newer,
)
from sagactl.journal.workspace import Workspace

_BUSY_TIMEOUT_S = 30.0
# Two changes to a folder can have one timestamp, unless they are further apart than this.
_COARSEST_TICK_S = 1.1


class Sqlite:
    is_shared, has_item_terms = False, True

    def __init__(self, path: str) -> None:
        self.name = path
        self.workspace = Workspace(f"{path}-work")
        with failures_of(path):
            self._connection = self._connect()

    def _connect(self) -> sqlite3.Connection | None:
        """None stands for a journal that does not exist yet."""
        self.version = format_of(self.name)
        return connect_to_read(self.name) if self.version else None

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        if self._connection is None:
            return []
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise JournalError(f"journal {self.name}: {error}") from error

    def is_alive(self, owner: str) -> bool:
        return self.workspace.is_alive(owner)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()


class WritableSqlite(Sqlite):
    _connection: sqlite3.Connection
    # A file lock outlasts any pause of the process that holds it.
    lease_valid_until = math.inf

    def _connect(self) -> sqlite3.Connection:
        path, workspace = self.name, self.workspace
        if os.path.exists(path) and not os.path.isdir(workspace.folder):
            format_of(path)  # Before anything is made beside a file that is no journal.
        workspace.create()
        with workspace.exclusive():
            version = format_of(path)
            connection = connect_to_write(path)
            if version < FORMAT_VERSION:
                from sagactl.journal.migrations import migrate

                if version:
                    owners = os.listdir(os.path.join(workspace.folder, "owners"))
                    refuse_if_in_use(path, filter(workspace.is_alive, owners))
                migrate(connection)
            self.version = FORMAT_VERSION
            self.owner, self.site = workspace.enrol(), workspace.site()
        connection.execute("PRAGMA user_version")  # The first read opens the log.
        self._inodes = _inodes_of([path, f"{path}-wal"])
        self._own_inodes = _inodes_of(workspace.own_files(self.owner))
        # The folder's inode and time of change, when the journal's files were last seen in it.
        self._folder_seen: tuple[int, int] | None = None
        return connection

    def _refuse_if_moved(self) -> None:
        """A commit to a file that has been removed or replaced would be lost.

        Linux makes a file's next write dearer after each `stat`, so the journal's own files are
        looked at only if their folder has changed.
        """
        self._require(self._own_inodes)
        folder = os.stat(os.path.dirname(self.name) or ".")
        if (seen := (folder.st_ino, folder.st_ctime_ns)) != self._folder_seen:
            is_settled = time.time() - folder.st_ctime > _COARSEST_TICK_S
            self._require(self._inodes)
            self._folder_seen = seen if is_settled else None

    def _require(self, inodes: dict[str, int]) -> None:
        for file, inode in inodes.items():
            try:
                if os.stat(file).st_ino == inode:
                    continue
            except FileNotFoundError:
                pass
            raise JournalError(f"journal {self.name}: {file} was removed or replaced while in use")

    def close(self) -> None:
        with suppress(JournalError), self.workspace.exclusive():
            # So that the one file is whole, even while a reader keeps the log from being removed.
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA busy_timeout = 1000")
                self._connection.execute("PRAGMA wal_checkpoint(FULL)")
            super().close()
        self.workspace.leave(self.owner)

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    @contextmanager
    def transaction(self) -> Iterator[None]:
        connection = self._connection
        # SQLite before 3.51.3 can corrupt a log that is checkpointed during another's commit.
        with failures_of(self.name), self.workspace.exclusive():
            self._refuse_if_moved()
            connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    def execute(self, sql: str, parameters: Sequence[object] = (), /) -> sqlite3.Cursor:
        return self._connection.execute(sql, parameters)

    def executemany(self, sql: str, rows: Iterable[Sequence[object]], /) -> object:
        return self._connection.executemany(sql, rows)

    def insert(self, sql: str, parameters: Sequence[object]) -> int:
        return self._connection.execute(sql, parameters).lastrowid or 0


def _inodes_of(files: list[str]) -> dict[str, int]:
    return {file: os.stat(file).st_ino for file in files}


def has_content(path: str) -> bool:
    return os.path.exists(path) and os.path.getsize(path) > 0


@contextmanager
def failures_of(path: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise JournalError(f"journal {path}: {error}") from error
    except OSError as error:
        raise JournalError(f"journal {path}: {error.strerror}: {error.filename}") from error


def connect_to_read(path: str) -> sqlite3.Connection:
    # SQLite wants to make its side files even to read. With no log beside the file, and no way to
    # make one, nobody can be writing.
    is_frozen = not os.access(os.path.dirname(path), os.W_OK) and not os.path.exists(f"{path}-wal")
    uri = f"file:{quote(os.fsencode(path))}?mode=ro{'&immutable=1' if is_frozen else ''}"
    return sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_S, isolation_level=None, uri=True)


def connect_to_write(path: str) -> sqlite3.Connection:
    if not os.path.exists(path):
        # SQLite gives its side files the mode of this one.
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    elif not has_content(path):
        os.chmod(path, 0o600)
    connection = sqlite3.connect(
        path, timeout=_BUSY_TIMEOUT_S, isolation_level=None, cached_statements=512
    )
    for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
        connection.execute(f"PRAGMA {setting}")
    return connection


def format_of(path: str) -> int:
    """The journal's format version, or 0 if there is no journal there yet."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise JournalError(f"{path} is not a file; name the journal's file, such as journal.db")
    if not has_content(path):
        return 0
    foreign = JournalError(f"{path} is not a sagactl journal; it was left untouched")
    if os.path.getsize(path) == 1:
        raise foreign  # SQLite would take it for an empty database, and write over it.
    with closing(connect_to_read(path)) as connection:
        try:
            application, version, tables = connection.execute(
                """SELECT application_id, user_version, (
                    SELECT count(*) FROM sqlite_master WHERE tbl_name != '_sqlite_migrations'
                ) FROM pragma_application_id, pragma_user_version"""
            ).fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_READONLY_ROLLBACK:
                return 0  # Its creator was killed at the very start; a writer will roll that back.
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise foreign from None
            raise
    if application != APPLICATION_ID and (application or version or tables):
        raise foreign
    refuse_if_newer(path, version)
    return int(version)
