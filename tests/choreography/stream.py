"""Another team's view of the broker: it sends events, and reads all that the stream holds."""

import asyncio
import json
from contextlib import suppress
from uuid import uuid4

import nats
from nats.js.errors import NotFoundError

NAME = "sagactl"


def cloud_event(type, correlation, data=None, **more):
    event = {"specversion": "1.0", "id": str(uuid4()), "source": "/tests", "type": type}
    return event | {"correlationid": correlation, "data": data} | more


class Stream:
    def __init__(self, url):
        self._url = url

    def do(self, work):
        """Calls it with JetStream, on a connection of its own."""

        async def connected():
            async with await nats.connect(self._url, allow_reconnect=False) as client:
                return await work(client.jetstream())

        return asyncio.run(connected())

    def send(self, type, correlation, data=None, **more):
        self.send_raw((type, cloud_event(type, correlation, data, **more)))

    def send_raw(self, *events):
        """Pairs of a name and a body. They have no message id, so the broker drops no duplicate."""

        async def work(jetstream):
            try:
                await jetstream.stream_info(NAME)
            except NotFoundError:
                subjects = [f"{NAME}.events.>", f"{NAME}.dead.>"]
                await jetstream.add_stream(name=NAME, subjects=subjects)
            for name, body in events:
                payload = body if isinstance(body, bytes) else json.dumps(body).encode()
                await jetstream.publish(f"{NAME}.events.{name}", payload)

        self.do(work)

    def messages(self, subject, after=0):
        async def work(jetstream):
            with suppress(NotFoundError):
                last = (await jetstream.stream_info(NAME)).state.last_seq
                return [await jetstream.get_msg(NAME, n) for n in range(after + 1, last + 1)]
            return []

        return [m for m in self.do(work) if m.subject.startswith(f"{NAME}.{subject}")]

    def events(self):
        return [json.loads(message.data) for message in self.messages("events.")]

    def dead_letters(self):
        return [json.loads(message.data) for message in self.messages("dead.")]

    def consumers(self):
        async def work(jetstream):
            with suppress(NotFoundError):
                return await jetstream.consumers_info(NAME)
            return []

        return self.do(work)

    def is_drained(self, count):
        """Whether there are so many consumers, and they have acknowledged every event."""
        consumers = self.consumers()
        is_busy = any(c.num_pending or c.num_ack_pending for c in consumers)
        return len(consumers) == count and not is_busy
