"""libcurl's pool of connections, which pycurl drives from the event loop."""

import asyncio
from typing import cast

import pycurl

# Shorter than servers wait: a connection closed just as it is reused puts a call in doubt.
IDLE_S = 1
_MOST_IDLE_CONNECTIONS = 4096


class Pool:
    """Closes by itself once it has been idle, so that it holds no connection for long."""

    def __init__(self) -> None:
        self._multi = pycurl.AsyncCurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, _MOST_IDLE_CONNECTIONS)
        self._was_used = True
        self._idle_check = asyncio.create_task(self._close_when_idle())

    @property
    def is_closed(self) -> bool:
        return self._multi.closed

    async def perform(self, curl: pycurl.Curl) -> tuple[int, str] | None:
        """libcurl's code and message if the transfer fails. Cancelling it drops its connection."""
        transfer, self._was_used = self._multi.add_handle(curl), True
        try:
            await transfer
        except pycurl.error as error:
            return cast("tuple[int, str]", error.args)
        return None

    async def close(self) -> None:
        self._idle_check.cancel()
        await self._multi.aclose()

    async def _close_when_idle(self) -> None:
        while self._was_used:
            self._was_used = bool(self._multi.futures())
            await asyncio.sleep(IDLE_S)
        await self._multi.aclose()
