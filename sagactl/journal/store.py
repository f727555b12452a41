"""What the journal needs of a database. All SQL above this is written once, with `?` marks."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from sagactl.errors import JournalError, needing_extra
from sagactl.journal.address import is_url
from sagactl.journal.workspace import Workspace

FORMAT_VERSION = 2


class ConnectionLostError(JournalError):
    """The transaction is known not to have committed, and the database is back."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Store(Protocol):
    # For messages: it holds no password.
    name: str
    workspace: Workspace
    # Other machines use it too.
    is_shared: bool

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def is_alive(self, owner: str) -> bool: ...

    def close(self) -> None: ...


class WritableStore(Store, Protocol):
    owner: str
    site: str | None
    # By `steady_time`: until when nobody can have taken a run that the last commit checked.
    lease_valid_until: float

    @property
    def in_transaction(self) -> bool: ...

    def transaction(self) -> AbstractContextManager[None]:
        """Writers take turns. It is durable on leaving, or it raises and nothing is written."""

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Cursor: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...

    def insert(self, sql: str, parameters: Sequence[Any]) -> int:
        """Returns the new row's `number`."""


def state_folder() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "sagactl")


def open_to_read(address: str) -> Store:
    if is_url(address):
        with needing_extra("postgres"):
            from sagactl.journal.postgres import Postgres
        return Postgres(address)
    from sagactl.journal.sqlite import Sqlite

    return Sqlite(address)


def open_to_write(address: str) -> WritableStore:
    if is_url(address):
        with needing_extra("postgres"):
            from sagactl.journal.postgres import WritablePostgres
        return WritablePostgres(address)
    from sagactl.journal.sqlite import WritableSqlite

    return WritableSqlite(address)


def steady_time() -> float:
    """Seconds that never step back and, where the system allows, go on while it is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def refuse_if_newer(name: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise JournalError(
            f"{name} was written by a newer sagactl (format {version}; this one reads up to "
            f"{FORMAT_VERSION}); upgrade sagactl. The journal was left untouched"
        )
