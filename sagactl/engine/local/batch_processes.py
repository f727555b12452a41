"""The child processes of a large batch, as their parent sees them, and the messages between them.

Each child drives a share of the rows with a scheduler of its own. Only the parent counts and shows.
"""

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
    # The slots of all the batch's processes together.
    concurrency: int
    request: Resume
    wait_lock_s: float
    # The parent's name as an owner: it owns the rows that it has queued.
    parent: str
    # By definition. A secret's file may be a pipe, which only one process can read.
    secrets: dict[int, dict[str, str]]


class RunSummary(NamedTuple):
    """How to count one run and what to print. It is one message, so a kill cannot split the two."""

    number: int
    counted_as: str | None
    printed: str
    falls_short: bool = False


class ChildProcess:
    def __init__(
        self,
        pid: int,
        connection: "Connection",
        stderr: int,
        on_summary: Callable[[RunSummary], None],
        on_lines: Callable[[str], None],
    ) -> None:
        self.pid, self.connection, self.stderr = pid, connection, stderr
        self._on_summary, self._on_lines = on_summary, on_lines
        self._half_line = b""
        # The runs of its share for which it has sent no summary.
        self.unreported: set[int] = set()
        self._code: int | None = None
        os.set_blocking(stderr, False)

    def give(self, share: Share) -> None:
        self.unreported = set(share.numbers)
        with suppress(OSError):
            self.connection.send(share)

    def dismiss(self) -> None:
        """Makes the child stop as it would if this process died."""
        with suppress(OSError):
            self.connection.send(None)

    def signal(self, number: int) -> None:
        if self._code is None:
            os.kill(self.pid, number)

    async def end(self) -> int:
        """Passes on the child's summaries and output until it exits, and returns its exit code."""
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
            summaries = self.connection.recv()
        except (EOFError, OSError):
            ended.set()
            return
        for summary in summaries:
            self.unreported.discard(summary.number)
            self._on_summary(summary)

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


class BatchProcesses(NamedTuple):
    table: "LimitsTable"
    # In the order of the table's columns, after the parent's. A child has no children.
    children: Sequence[ChildProcess] = ()
