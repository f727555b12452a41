"""Sends requests with libcurl, and never mistakes a dropped request for an unsent one.

libcurl calls back just before it sends, so a failure before that call counts as never sent.
httpx's own transport slows with the square of its connections, and refuses replies that curl reads.
"""

import math
import os
import re
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Protocol

import pycurl
from msgspec import Struct

from sagactl import __version__
from sagactl.actions.http.pool import IDLE_S, Pool
from sagactl.actions.http.replies import Collector, Reply
from sagactl.actions.http.trust import tls_options
from sagactl.core.outcomes import Outcome
from sagactl.core.rendered import Tls

# In TLS 1.3 a server turns a client's certificate down only after the client has begun to send.
_CLIENT_REJECTED = r" alert (\w* ?certificate|unknown ca)"
_BAD_TLS_FILE = (
    pycurl.E_SSL_CACERT_BADFILE,
    pycurl.E_SSL_CERTPROBLEM,
    pycurl.E_BAD_FUNCTION_ARGUMENT,
)
_STREAM_BUFFER_BYTES = 2**18
_OPTIONS = {
    pycurl.USERAGENT: f"sagactl/{__version__}",
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.ACCEPT_ENCODING: "gzip",
    pycurl.BUFFERSIZE: _STREAM_BUFFER_BYTES,
    pycurl.MAXAGE_CONN: IDLE_S,
    # So that a retry finds a service that has moved.
    pycurl.DNS_CACHE_TIMEOUT: 1,
    pycurl.NOSIGNAL: True,
    pycurl.PATH_AS_IS: True,
}


class NotConnectedError(Exception):
    """Nothing was sent."""


class TimedOutError(Exception):
    """The exchange outlasted the request's timeout."""


class Source(Protocol):
    """A body that is read as it is sent."""

    size: int

    def read(self, most: int) -> bytes | None:
        """Returning None ends the transfer."""


class Sink(Protocol):
    """Takes a reply's body as it arrives, if it accepts that reply."""

    def accepts(self, status: int, length: int) -> bool: ...

    def write(self, chunk: bytes) -> int:
        """Taking less than the whole chunk ends the transfer."""


class WireRequest(Struct, frozen=True):
    method: str
    url: str
    # The names are in lower case.
    headers: dict[str, str]
    body: bytes
    # For the whole exchange.
    timeout_s: float
    source: Source | None = None
    sink: Sink | None = None
    # Whether libcurl may hold a large source back until the service agrees to take it.
    may_ask_first: bool = True


Send = Callable[[WireRequest], Awaitable[Outcome]]


class _Exchange:
    """A libcurl handle, which makes one request at a time and is kept for the next."""

    def __init__(self, options: dict[int, object]) -> None:
        self.reply, self.was_sent = Collector(), False
        self.curl = pycurl.Curl()
        for option, value in options.items():
            if value is None:
                self.curl.unsetopt(option)
            else:
                self.curl.setopt(option, value)
        self.curl.setopt(pycurl.PREREQFUNCTION, self._before_sending)
        self.curl.setopt(pycurl.HEADERFUNCTION, self.reply.head.append)
        self.curl.setopt(pycurl.WRITEFUNCTION, self.reply.add)

    def prepare(self, request: WireRequest, proxy: bytes) -> None:
        self.was_sent = False
        method, headers, body = request.method, request.headers, request.body
        setopt = self.curl.setopt
        # To libcurl, `Name;` is an empty header, and `Name:` keeps it from adding its own.
        lines = [f"{n.title()}: {v}" if v else f"{n.title()};" for n, v in headers.items()]
        if request.source:
            self._read_from(request.source)
            lines += [] if request.may_ask_first else ["expect:"]
        elif body or method in ("POST", "PUT", "PATCH"):
            setopt(pycurl.NOBODY, False)
            setopt(pycurl.POSTFIELDS, body)
            lines += [f"{name}:" for name in ("content-type", "expect") if name not in headers]
        else:
            setopt(pycurl.HTTPGET, True)
        if method == "HEAD":
            setopt(pycurl.NOBODY, True)
        if request.sink:
            self._write_to(request.sink)
        # libcurl drops a body whose encoding it does not know, so it decodes only if asked by name.
        self.reply.is_decoded = "accept-encoding" in headers
        setopt(pycurl.HTTP_CONTENT_DECODING, self.reply.is_decoded)
        setopt(pycurl.CUSTOMREQUEST, method)
        setopt(pycurl.URL, request.url)
        setopt(pycurl.HTTPHEADER, "\n".join(lines).encode().split(b"\n"))
        setopt(pycurl.PROXY, proxy)
        setopt(pycurl.TIMEOUT_MS, _milliseconds(request.timeout_s))

    def _read_from(self, source: Source) -> None:
        def read(most: int) -> bytes | int:
            chunk = source.read(most)
            return pycurl.READFUNC_ABORT if chunk is None else chunk

        self.curl.setopt(pycurl.UPLOAD, True)
        self.curl.setopt(pycurl.INFILESIZE_LARGE, source.size)
        self.curl.setopt(pycurl.UPLOAD_BUFFERSIZE, _STREAM_BUFFER_BYTES)
        self.curl.setopt(pycurl.READFUNCTION, read)

    def _write_to(self, sink: Sink) -> None:
        reply = self.reply
        taker = cache(lambda: sink.write if sink.accepts(*reply.announced()) else reply.add)
        self.curl.setopt(pycurl.WRITEFUNCTION, lambda chunk: taker()(chunk))
        # A file must be the bytes that its publisher hashed.
        self.curl.setopt(pycurl.ACCEPT_ENCODING, "identity")

    def _before_sending(self, *_addresses: object) -> int:
        # If a reused connection closes with no reply, libcurl sends again, even a POST.
        if self.was_sent:
            return pycurl.PREREQFUNC_ABORT
        self.was_sent = True
        self.reply.head.clear()  # It holds what a proxy said to CONNECT.
        return pycurl.PREREQFUNC_OK

    def failed(self, code: int, message: str) -> Reply:
        """As much of the reply as came, or else the error that says how far the request got."""
        message = message or pycurl.easy_strerror(code)
        if not self.was_sent:
            if code in _BAD_TLS_FILE:
                raise ValueError(f"cannot set up TLS: {message}")
            if code == pycurl.E_URL_MALFORMAT:
                raise ValueError(message)
            if message.startswith("Unsupported proxy"):
                # The rest quotes the variable, password and all.
                message = "the proxy variable does not hold the URL of a proxy"
            elif code == pycurl.E_COULDNT_CONNECT and (errno := self.curl.getinfo(pycurl.OS_ERRNO)):
                # libcurl's own words leave the reason out, and differ from one try to the next.
                message = os.strerror(errno) + (
                    " (by way of the proxy)" if "proxy" in message else ""
                )
            raise NotConnectedError(message)
        if code == pycurl.E_OPERATION_TIMEDOUT:
            raise TimedOutError(message)
        if code == pycurl.E_ABORTED_BY_CALLBACK:
            message = "the connection was closed"
        elif not self.reply.head and re.search(_CLIENT_REJECTED, message):
            raise NotConnectedError(message)
        return self.reply.take(message)


class Transport:
    """Honours the proxy variables and the system's trust store; keeps no cookies.

    Raises `NotConnectedError` or `ValueError` only if nothing was sent.
    """

    def __init__(self, tls: Tls, connect_timeout_s: float) -> None:
        self._proxies = _proxies()
        self._options: dict[int, object] = {
            **_OPTIONS,
            **tls_options(tls),
            pycurl.NOPROXY: self._proxies.get("no", b""),
            pycurl.CONNECTTIMEOUT_MS: _milliseconds(connect_timeout_s),
        }
        self._pool: Pool | None = None
        self._spare: list[_Exchange] = []

    async def send(self, request: WireRequest) -> Reply:
        try:
            if self._pool is None or self._pool.is_closed:
                self._spare.clear()
                self._pool = Pool()
        except (OSError, pycurl.error) as error:
            raise NotConnectedError(str(error)) from None
        # A handle that streams has options that must not reach the next request.
        is_plain = not (request.source or request.sink)
        exchange = self._spare.pop() if self._spare and is_plain else _Exchange(self._options)
        scheme = request.url.partition(":")[0]
        exchange.prepare(request, self._proxies.get(scheme) or self._proxies.get("all", b""))
        if failure := await self._pool.perform(exchange.curl):
            try:
                return exchange.failed(*failure)
            finally:
                exchange.curl.close()
        reply = exchange.reply.take()
        if is_plain:
            self._spare.append(exchange)
        else:
            exchange.curl.close()
        return reply

    def close(self) -> None:
        if self._pool:
            self._pool.close()


def _proxies() -> dict[str, bytes]:
    """By scheme. Left to itself, libcurl would pass over HTTP_PROXY in capitals."""
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return {}
    from urllib.request import getproxies_environment

    return {name: os.fsencode(url) for name, url in getproxies_environment().items()}


def _milliseconds(seconds: float) -> int:
    """Never 0, which to libcurl is no limit."""
    return max(math.ceil(min(seconds * 1000, 2**31 - 1)), 1)
