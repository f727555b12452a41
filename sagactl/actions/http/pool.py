"""libcurl's pool of connections, driven by the event loop.

pycurl's own `AsyncCurlMulti` gives the loop a watcher, two timers and three callbacks for each
request, which slows a batch by a tenth. Here the loop watches one selector, and keeps one timer.
"""

import asyncio
import math
import selectors

import pycurl

# Shorter than servers wait: a connection closed just as it is reused puts a call in doubt.
IDLE_S = 1
_MOST_IDLE_CONNECTIONS = 4096
# libcurl's code and message.
Failure = tuple[int, str]


class Pool:
    """Closes by itself once it has been idle, so that it holds no connection for long."""

    def __init__(self) -> None:
        self.is_closed = False
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[pycurl.Curl, asyncio.Future[Failure | None]] = {}
        self._timer: asyncio.Handle | None = None
        self._due_at, self._timer_at, self._was_used = math.inf, math.inf, False
        self._selector = selectors.DefaultSelector()
        self._watched: set[int] = set()
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, _MOST_IDLE_CONNECTIONS)
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._note_timeout)
        self._loop.add_reader(self._selector, self._on_ready)
        self._idle_check = self._loop.call_later(IDLE_S, self._close_if_idle)

    async def perform(self, curl: pycurl.Curl) -> Failure | None:
        """If it is cancelled, the transfer is dropped with its connection."""
        self._multi.add_handle(curl)
        done: asyncio.Future[Failure | None] = self._loop.create_future()
        self._waiting[curl] = done
        self._was_used = True
        try:
            if len(self._waiting) == 1:
                self._act()  # No other request is there to share a turn of the loop with.
            else:
                self._set_timer()
            return await done
        finally:
            if self._waiting.pop(curl, None):
                self._multi.remove_handle(curl)
                self._set_timer()

    def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        while self._waiting:
            curl, done = self._waiting.popitem()
            self._multi.remove_handle(curl)
            done.cancel()
        self._multi.close()
        self._idle_check.cancel()
        if self._timer:
            self._timer.cancel()
        self._loop.remove_reader(self._selector)
        self._selector.close()

    def _close_if_idle(self) -> None:
        if self._waiting or self._was_used:
            self._was_used = bool(self._waiting)
            self._idle_check = self._loop.call_later(IDLE_S, self._close_if_idle)
        else:
            self.close()

    def _watch(self, what: int, socket: int, *_: object) -> None:
        if socket in self._watched:
            self._watched.remove(socket)
            self._selector.unregister(socket)
        if what not in (pycurl.POLL_REMOVE, pycurl.POLL_NONE):
            # libcurl and `selectors` both have 1 for reading and 2 for writing.
            self._selector.register(socket, what)
            self._watched.add(socket)

    def _note_timeout(self, milliseconds: int) -> None:
        self._due_at = self._loop.time() + milliseconds / 1000 if milliseconds >= 0 else math.inf

    def _set_timer(self) -> None:
        """A timer that is too early is left, since it does no harm."""
        if self._due_at < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = self._due_at
            self._timer = self._loop.call_at(self._due_at, self._on_timer)

    def _on_timer(self) -> None:
        self._timer, self._timer_at = None, math.inf
        self._act()

    def _act(self) -> None:
        self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        # The loop's clock is coarser than libcurl's, which may have found nothing due yet.
        self._note_timeout(self._multi.timeout())
        self._hand_over()

    def _on_ready(self) -> None:
        for key, events in self._selector.select(0):
            self._multi.socket_action(key.fd, events)
        self._hand_over()

    def _hand_over(self) -> None:
        _, succeeded, failed = self._multi.info_read()
        for curl in succeeded:
            self._finish(curl, None)
        for curl, code, message in failed:
            self._finish(curl, (code, message))
        self._set_timer()

    def _finish(self, curl: pycurl.Curl, failure: Failure | None) -> None:
        self._multi.remove_handle(curl)
        if not (done := self._waiting.pop(curl)).cancelled():
            done.set_result(failure)
