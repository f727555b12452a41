"""A connection to NATS JetStream. It is made, and the stream is created, on first use."""

import asyncio
import os
import random
import re
from contextlib import suppress
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js import JetStreamContext
from nats.js.api import PubAck, RetentionPolicy
from nats.js.errors import APIError, NoStreamResponseError, NotFoundError, ServiceUnavailableError

from sagactl.actions.nats.url import Server, servers_in, without_credentials
from sagactl.errors import UsageError

# What a broker that is down, or on its way up or down, can raise.
OUTAGES = (NatsError, OSError)
# For a connection, and for each reply. The client does not fail a call whose connection has gone.
_PATIENCE_S = 5
# The client puts the server's errors in lower case.
_DENIAL = r'permissions violation for (publish|subscription) to "(.*?)"'


class RefusedError(UsageError):
    """The broker is there, and is set up so that trying again cannot help."""


class _DeniedError(RefusedError):
    """The user may not publish to a subject."""


class TooLargeError(RefusedError):
    def __init__(self, size: int, most: int) -> None:
        super().__init__(f"it is {size:,} bytes with its headers, and max_payload is {most:,}")


class _Client(Client):
    """The server reports a denial apart from the request, which would be left to time out."""

    def __init__(self) -> None:
        super().__init__()
        self.trouble: Exception | None = None
        self.denied: str | None = None
        self._cannot_subscribe = False
        self._waiting: dict[asyncio.Timeout, str] = {}

    async def note(self, error: Exception) -> None:
        self.trouble = error
        if not (denial := re.search(_DENIAL, str(error))):
            return
        if denial[1] == "subscription":
            self._cannot_subscribe = True
            waiting = list(self._waiting)
        else:
            self.denied = denial[2]
            waiting = [cutoff for cutoff, subject in self._waiting.items() if subject == denial[2]]
        # It does not say which of several was denied, so the others get time for their replies.
        at = asyncio.get_running_loop().time() + (1 if len(waiting) > 1 else 0)
        for cutoff in waiting:
            if cutoff.when() is None:
                cutoff.reschedule(at)

    async def request(self, subject: str, *arguments: Any, **options: Any) -> Msg:
        try:
            async with asyncio.timeout(None) as cutoff:
                self._waiting[cutoff] = subject.lower()
                try:
                    return await super().request(subject, *arguments, **options)
                finally:
                    del self._waiting[cutoff]
        except TimeoutError:
            if not cutoff.expired():
                raise
        if self._cannot_subscribe:
            raise RefusedError("its user may not subscribe to _INBOX.>, where confirmations come")
        raise _DeniedError(f"its user may not publish to {subject}")


def reason(error: BaseException) -> str:
    if isinstance(error, APIError) and error.description:
        return error.description
    if isinstance(error, ServiceUnavailableError):
        return "JetStream does not answer; was nats-server started with -js?"
    if isinstance(error, NoStreamResponseError):
        return "no stream takes the subject"
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return str(error).removeprefix("nats: ") or type(error).__name__


def _why_not_connected(error: Exception) -> str:
    """A server that refuses a log-in hangs up at once, often before its error can be read."""
    is_reset = isinstance(error, ConnectionResetError | BrokenPipeError)
    if is_reset or "authorization violation" in str(error).lower():
        return "it hung up at the log-in; check the credentials in its URL, or NATS_CREDS"
    return reason(error)


class Broker:
    def __init__(self, url: str, only_publishes: bool = True) -> None:
        self._only_publishes = only_publishes
        self._servers = servers_in(url)
        self.name = without_credentials(url)
        self.stream = os.environ.get("SAGACTL_STREAM") or "sagactl"
        if not re.fullmatch(r"[\w-]+", self.stream, re.ASCII):
            raise UsageError("SAGACTL_STREAM must be made of letters, digits, _ and -")
        self._client: _Client | None = None
        self._connecting = asyncio.Lock()

    def subject(self, event: str) -> str:
        return f"{self.stream}.events.{event}"

    async def jetstream(self) -> JetStreamContext:
        """The client never reconnects by itself: it would buffer calls whose fate must be known."""
        async with self._connecting:
            if self._client is None or not self._client.is_connected:
                await self.close()
                self._client = await self._connect()
            return self._client.jetstream()

    async def _connect(self) -> _Client:
        *others, last = random.sample(self._servers, len(self._servers))
        for server in others:
            with suppress(ConnectionError):
                return await self._connect_to(server)
        return await self._connect_to(last)

    async def _connect_to(self, server: Server) -> _Client:
        client = _Client()
        log_in: dict[str, Any] = server.log_in
        if file := os.environ.get("NATS_CREDS"):
            log_in = {"user_credentials": file}
        try:
            await client.connect(
                [server.url],
                name="sagactl",
                error_cb=client.note,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=_PATIENCE_S,
                # So that a link which has gone silent is noticed in seconds.
                ping_interval=5,
                **log_in,
            )
            try:
                await self._prepare_stream(client.jetstream())
            except _DeniedError:
                # A user who may only publish relies on others for the stream.
                if not self._only_publishes:
                    raise
        except BaseException as error:
            with suppress(Exception):
                await client.close()
            if isinstance(error, Exception) and not isinstance(error, RefusedError):
                raise ConnectionError(_why_not_connected(client.trouble or error)) from None
            raise
        client.denied = None
        return client

    async def _prepare_stream(self, jetstream: JetStreamContext) -> None:
        try:
            stream = await jetstream.stream_info(self.stream)
        except NotFoundError:
            subjects = [f"{self.stream}.events.>", f"{self.stream}.dead.>"]
            stream = await jetstream.add_stream(name=self.stream, subjects=subjects)
        retention = RetentionPolicy(stream.config.retention or RetentionPolicy.LIMITS)
        if retention is not RetentionPolicy.LIMITS:
            raise RefusedError(
                f"the stream {self.stream} has {retention.value} retention, which does not keep "
                "each event for every participant; use a stream with limits retention"
            )

    def refuse_if_denied(self) -> None:
        """Raises if the server denied a message that gets no reply, such as an acknowledgement."""
        if self._client is not None and self._client.denied:
            subject = re.sub(
                r"^\$js\.(ack|api\.consumer\.msg\.next)",
                lambda m: m[0].upper(),
                self._client.denied,
            )
            raise RefusedError(f"its user may not publish to {subject}")

    async def publish(self, subject: str, payload: bytes, headers: dict[str, str]) -> PubAck:
        jetstream = await self.jetstream()
        # The client leaves the headers out of its own check. The server counts them, and hangs up.
        lines = ["NATS/1.0", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        size = len("\r\n".join(lines).encode()) + len(payload)
        if self._client is not None and size > self._client.max_payload:
            raise TooLargeError(size, self._client.max_payload)
        try:
            return await jetstream.publish(subject, payload, _PATIENCE_S, headers=headers)
        except NoStreamResponseError:
            await self.close()  # The next connection creates the stream again.
            raise

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(*OUTAGES):
                await client.close()
