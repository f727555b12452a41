"""A connection to NATS JetStream. It is made, and the stream is created, on first use."""

import asyncio
import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

from nats.aio.client import Client
from nats.errors import Error as NatsError
from nats.js import JetStreamContext
from nats.js.api import PubAck
from nats.js.errors import APIError, NoStreamResponseError, NotFoundError, ServiceUnavailableError

from sagactl.errors import UsageError

# What a broker that is down, or on its way up or down, can raise.
OUTAGES = (NatsError, OSError)
# For a connection, and for each reply. The client does not fail a call whose connection has gone.
_PATIENCE_S = 5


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
    """A server that refuses a log-in hangs up at once, and its reset often overtakes its words."""
    is_reset = isinstance(error, ConnectionResetError | BrokenPipeError)
    if is_reset or "authorization violation" in str(error).lower():
        return "it hung up at the log-in; check the credentials in its URL, or NATS_CREDS"
    return reason(error)


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("nats", "tls") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


class Broker:
    def __init__(self) -> None:
        given = [url.strip() for url in os.environ["SAGACTL_BROKER"].split(",")]
        self._urls = [url if "://" in url else f"nats://{url}" for url in given]
        if not all(map(_is_address, self._urls)):
            raise UsageError("the broker's URL must be like nats://[USER:PASSWORD@]HOST[:PORT]")
        self.name = re.sub(r"//.*@", "//", ",".join(self._urls), flags=re.DOTALL)
        self.stream = os.environ.get("SAGACTL_STREAM") or "sagactl"
        if not re.fullmatch(r"[\w-]+", self.stream, re.ASCII):
            raise UsageError("SAGACTL_STREAM must be made of letters, digits, _ and -")
        self._client: Client | None = None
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

    async def _connect(self) -> Client:
        errors: list[Exception] = []

        async def note(error: Exception) -> None:
            errors[:] = [error]

        client = Client()
        try:
            await client.connect(
                self._urls,
                name="sagactl",
                error_cb=note,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=_PATIENCE_S,
                user_credentials=os.environ.get("NATS_CREDS"),
                # So that a link which has gone silent is noticed in seconds.
                ping_interval=5,
            )
            jetstream = client.jetstream()
            try:
                await jetstream.stream_info(self.stream)
            except NotFoundError:
                subjects = [f"{self.stream}.events.>", f"{self.stream}.dead.>"]
                await jetstream.add_stream(name=self.stream, subjects=subjects)
        except BaseException as error:
            with suppress(Exception):
                await client.close()
            if isinstance(error, Exception):
                raise ConnectionError(_why_not_connected(errors[0] if errors else error)) from None
            raise
        return client

    async def publish(self, subject: str, payload: bytes, headers: dict[str, str]) -> PubAck:
        try:
            jetstream = await self.jetstream()
            return await jetstream.publish(subject, payload, _PATIENCE_S, headers=headers)
        except NoStreamResponseError:
            await self.close()  # The next connection creates the stream again.
            raise

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(*OUTAGES):
                await client.close()
