"""Opens the journal's file, and refuses one that this release must not touch."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import quote

from sagactl.errors import JournalError

APPLICATION_ID = int.from_bytes(b"SAGA")
FORMAT_VERSION = 1
_BUSY_TIMEOUT_S = 30.0


def default_path() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "sagactl", "journal.db")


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
    return sqlite3.connect(uri, _BUSY_TIMEOUT_S, isolation_level=None, uri=True)


def connect_to_write(path: str) -> sqlite3.Connection:
    if not os.path.exists(path):
        # SQLite gives its side files the mode of this one.
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    elif not has_content(path):
        os.chmod(path, 0o600)
    connection = sqlite3.connect(path, _BUSY_TIMEOUT_S, isolation_level=None)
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
    if version > FORMAT_VERSION:
        raise JournalError(
            f"{path} was written by a newer sagactl (format {version}; this one reads up to "
            f"{FORMAT_VERSION}); upgrade sagactl. The journal was left untouched"
        )
    return int(version)
