"""An httpx transport on pyreqwest that never mistakes a dropped request for an unsent one.

httpx's own pool slows with the square of its connections. The transport that comes with pyreqwest
follows redirects. And pyreqwest calls a connection that drops or goes silent after sending a
`ConnectError` or a `ConnectTimeoutError`, so only the causes of its errors are believed.
"""

import asyncio
import re
from datetime import timedelta
from pathlib import Path

import httpx
from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import BuilderError, PyreqwestError
from pyreqwest.response import Response

from sagactl import __version__
from sagactl.actions.results import MAX_RESULT_BYTES, TOO_LONG
from sagactl.core.requests import Tls

# Shorter than servers wait: a connection closed just as it is reused puts a call in doubt.
_IDLE_S = 1.0
# In TLS 1.3 a server turns a client's certificate down only after the client has begun to send.
_CLIENT_REJECTED = re.compile(r"received fatal alert: (\w*Certificate\w*|UnknownCA)")


class Body(httpx.ByteStream):
    """A body that is whole in memory, and can be had without iterating."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self.content = content


def text_headers(message: httpx.Request | httpx.Response) -> list[tuple[str, str]]:
    """httpx's own ways to the same work out the encoding again for each header."""
    return [(name.decode(), value.decode()) for name, value in message.headers.raw]


class Transport(httpx.AsyncBaseTransport):
    """Honours the proxy variables and the system's trust store; keeps no cookies.

    Raises `httpx.ConnectError` only if nothing was sent, and `httpx.ReadTimeout` once the whole
    exchange outlasts the request's extension `timeout_s`. A body that is too long or breaks off is
    returned as far as it goes, with the reason in the extension `incomplete`.
    """

    def __init__(self, tls: Tls, connect_timeout_s: float) -> None:
        builder = (
            ClientBuilder()
            .follow_redirects(False)
            .user_agent(f"sagactl/{__version__}")
            .connect_timeout(timedelta(seconds=connect_timeout_s))
            .pool_idle_timeout(timedelta(seconds=_IDLE_S))
        )
        try:
            if tls.ca:
                pems = Path(tls.ca).read_bytes().split(b"-----END CERTIFICATE-----")[:-1]
                if not pems:
                    raise ValueError(f"{tls.ca} holds no PEM certificate")
                for pem in pems:
                    builder = builder.add_root_certificate_pem(pem + b"-----END CERTIFICATE-----")
            if tls.cert:
                files = filter(None, (tls.cert, tls.key))
                builder = builder.identity_pem(b"\n".join(Path(f).read_bytes() for f in files))
            self._client = builder.build()
        except (PyreqwestError, OSError, ValueError) as error:
            raise ValueError(f"cannot set up TLS: {_cause(error)}") from None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        assert isinstance(request.stream, Body)
        try:
            builder = self._client.request(request.method, str(request.url))
            builder = builder.headers(text_headers(request)).body_bytes(request.stream.content)
            # A cancellation would not do: it leaves the request under way and its connection open.
            builder = builder.timeout(timedelta(seconds=request.extensions["timeout_s"]))
            # With nothing read ahead, the status arrives even if the body then breaks off.
            prepared = builder.streamed_read_buffer_limit(0).build_streamed()
        except (BuilderError, ValueError) as error:
            raise httpx.InvalidURL(_cause(error)) from None
        try:
            async with prepared as response:
                body, fault = await _read_body(response)
                return httpx.Response(
                    response.status,
                    headers=_headers(response),
                    stream=Body(body),
                    extensions={"incomplete": fault},
                )
        except PyreqwestError as error:
            if _was_never_sent(error):
                raise httpx.ConnectError(_cause(error)) from None
            kind = httpx.ReadTimeout if _is_out_of_time(error) else httpx.ReadError
            raise kind(_cause(error)) from None

    async def aclose(self) -> None:
        await self._client.close()


async def _read_body(response: Response) -> tuple[bytes, str | None]:
    reader, chunks, size, fault = response.body_reader, [], 0, None
    task = asyncio.current_task()
    try:
        while fault is None:
            # pyreqwest may swallow a cancellation that comes together with data.
            if task and task.cancelling():
                raise asyncio.CancelledError
            if (chunk := await reader.read_chunk()) is None:
                break
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_RESULT_BYTES:
                fault = TOO_LONG
    except PyreqwestError as error:
        if _is_out_of_time(error):
            raise
        fault = f"it broke off ({_cause(error)})"
    return b"".join(chunks), fault


def _headers(response: Response) -> list[tuple[bytes, bytes]]:
    headers, readable = response.headers, []
    for name in dict.fromkeys(headers):
        try:
            # What is left of this one is no encoding that httpx should undo again.
            if name != "content-encoding":
                readable.append((name.encode(), ", ".join(headers.getall(name)).encode()))
        except (RuntimeError, ValueError):
            continue  # pyreqwest cannot hand over a value that is not ASCII.
    return readable


def _causes(error: Exception) -> list[str]:
    details = getattr(error, "details", None) or {}
    return [cause["message"] for cause in details.get("causes") or ()]


def _cause(error: Exception) -> str:
    """The innermost reason only: the outer ones quote the URL, password and all."""
    causes = [cause for cause in _causes(error) if "for url" not in cause]
    return causes[-1] if causes else str(getattr(error, "message", error))


def _was_never_sent(error: PyreqwestError) -> bool:
    is_rejected = _CLIENT_REJECTED.fullmatch(_cause(error)) is not None
    return is_rejected or "client error (Connect)" in _causes(error)


def _is_out_of_time(error: PyreqwestError) -> bool:
    return _cause(error) == "operation timed out"
