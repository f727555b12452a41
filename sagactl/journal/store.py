"""What the journal needs of a database. All SQL above this is written once, with `?` marks."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from sagactl.errors import BusyError, JournalError
from sagactl.journal.workspace import Workspace, process_of

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"SAGA")

# The types of its columns follow from the query, which a type checker cannot read.
Row = tuple[Any, ...]


class ConnectionLostError(JournalError):
    """The transaction is known not to have committed, and the database is back."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...


class Store(Protocol):
    # For messages: it holds no password.
    name: str
    workspace: Workspace
    # Other machines use it too.
    is_shared: bool
    # Its format, or 0 if there is no journal yet.
    version: int
    # Whether runs can be found by the items of their loops.
    has_item_terms: bool

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    def is_alive(self, owner: str) -> bool: ...

    def close(self) -> None: ...


class Tables(Protocol):
    """What it takes to fill the indexes, in a transaction that is under way."""

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    def execute(self, sql: str, parameters: Sequence[object] = (), /) -> Cursor: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[object]], /) -> object: ...


class WritableStore(Store, Tables, Protocol):
    owner: str
    site: str | None
    # By `steady_time`: until when nobody can have taken a run that the last commit checked.
    lease_valid_until: float

    @property
    def in_transaction(self) -> bool: ...

    def transaction(self) -> AbstractContextManager[None]:
        """Writers take turns. It is durable on leaving, or it raises and nothing is written."""

    def insert(self, sql: str, parameters: Sequence[object]) -> int:
        """Returns the new row's `number`."""


def state_folder() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "sagactl")


def steady_time() -> float:
    """Seconds that never step back and, where the system allows, go on while it is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def refuse_if_newer(name: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise JournalError(
            f"{name} was written by a newer sagactl (format {version}; this one reads up to "
            f"{FORMAT_VERSION}); upgrade sagactl. The journal was left untouched"
        )


def refuse_if_in_use(name: str, live_owners: Iterable[str]) -> None:
    """A process checks the format only as it starts, so one that is running would misread it."""
    if pids := ", ".join(map(process_of, live_owners)):
        raise BusyError(
            f"{name} needs an upgrade, but an older sagactl is using it (pid {pids}); "
            "stop that or let it finish, then try again. The journal was left untouched"
        )
