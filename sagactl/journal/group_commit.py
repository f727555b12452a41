"""Lets the commits of many runs share one sync of the disk."""

import asyncio
from collections.abc import Callable

from sagactl.errors import BusyError
from sagactl.journal.records import Message
from sagactl.journal.writer import Append, Writer

_LARGEST_GROUP = 500


class GroupCommit:
    """Commits together whatever is queued. It needs no timer.

    The commit blocks the loop. Replies pile up meanwhile and make the next group, so the slower the
    disk, the larger the groups. A thread would spend longer passing the interpreter's lock around.
    """

    def __init__(self, writer: Writer, on_inbox: Callable[[list[Message]], None]) -> None:
        self._writer = writer
        self._on_inbox = on_inbox
        self._queue: list[tuple[Append, asyncio.Future[float]]] = []

    def commit(self, append: Append) -> asyncio.Future[float]:
        """Done once the append is durable, with the time until which the run is surely ours."""
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._gather, 0)
        done: asyncio.Future[float] = loop.create_future()
        self._queue.append((append, done))
        return done

    def _gather(self, known: int) -> None:
        """Puts the commit off while more appends keep coming. A lone append does not wait."""
        if len(self._queue) > max(known, 1):
            call_soon = asyncio.get_running_loop().call_soon
            # Two turns: one for a reply to wake its run, and one for that run to ask.
            call_soon(call_soon, self._gather, len(self._queue))
        else:
            self._flush()

    def _flush(self) -> None:
        while self._queue:
            group, self._queue = self._queue[:_LARGEST_GROUP], self._queue[_LARGEST_GROUP:]
            self._commit([(append, done) for append, done in group if not done.cancelled()])

    def _commit(self, group: list[tuple[Append, asyncio.Future[float]]]) -> None:
        if not group:
            return
        try:
            appended = self._writer.append([append for append, _ in group])
        except Exception as error:
            for _, done in group:
                done.set_exception(error)
            return
        for append, done in group:
            if append.run.number in appended.lost:
                done.set_exception(BusyError(f"another process has taken run {append.run.id}"))
            else:
                done.set_result(self._writer.store.lease_valid_until)
        self._on_inbox(appended.inbox)
