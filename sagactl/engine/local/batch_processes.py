"""The other processes of a batch, as the first sees them, and what passes between them."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from sagactl.core.notices import Resume

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from sagactl.engine.local.shared_limits import LimitsTable


class Share(NamedTuple):
    """One process's part of a batch."""

    numbers: list[int]
    slots: int
    # Those of the whole batch.
    concurrency: int
    request: Resume
    wait_lock_s: float
    # The first process, which owns the rows that it has queued.
    first: str
    # By definition. A secret's file may be a pipe, which only one process can read.
    secrets: dict[int, dict[str, str]]


class Account(NamedTuple):
    """What there is to tell of one run. It is sent whole, so a kill cannot count a run twice."""

    number: int
    counted_as: str | None
    printed: str


class Partner:
    def __init__(
        self,
        pid: int,
        connection: "Connection",
        stderr: int,
        on_account: Callable[[Account], None],
        on_lines: Callable[[str], None],
    ) -> None:
        self.pid, self.connection, self.stderr = pid, connection, stderr
        self._on_account, self._on_lines = on_account, on_lines
        self._half_line = b""
        # The runs of its share that it has not told of.
        self.untold: set[int] = set()
        self._code: int | None = None
        os.set_blocking(stderr, False)

    def give(self, share: Share) -> None:
        self.untold = set(share.numbers)
        with suppress(OSError):
            self.connection.send(share)

    def dismiss(self) -> None:
        """It stops as it would if this process died."""
        with suppress(OSError):
            self.connection.send(None)

    def signal(self, number: int) -> None:
        if self._code is None:
            os.kill(self.pid, number)

    async def end(self) -> int:
        """Passes on what it tells until it has ended, and returns its exit code."""
        if self._code is None:
            loop, ended = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(self.connection.fileno(), self._receive, ended)
            loop.add_reader(self.stderr, self._relay)
            try:
                await ended.wait()
            finally:
                loop.remove_reader(self.connection.fileno())
                loop.remove_reader(self.stderr)
            self._code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            while self._relay():
                pass
        return self._code

    def _receive(self, ended: asyncio.Event) -> None:
        try:
            accounts = self.connection.recv()
        except (EOFError, OSError):
            ended.set()
            return
        for account in accounts:
            self.untold.discard(account.number)
            self._on_account(account)

    def _relay(self) -> bool:
        """Whole lines only, so that those of two processes never mix."""
        try:
            data = os.read(self.stderr, 2**16)
        except BlockingIOError:
            return False
        lines, newline, self._half_line = (self._half_line + data).rpartition(b"\n")
        if newline:
            self._on_lines((lines + newline).decode(errors="replace"))
        return bool(data)


class Crew(NamedTuple):
    table: "LimitsTable"
    # In the order of the table's columns, after the first process's. A partner itself has none.
    partners: Sequence[Partner] = ()
