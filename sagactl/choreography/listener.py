"""Fetches events from the broker beside a worker, with a durable pull consumer for each trigger.

Events are acknowledged only after `intake.py` has committed them to the journal.
"""

import asyncio
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy
from nats.js.errors import BadRequestError, NotFoundError

from sagactl.actions.nats.broker import OUTAGES, Broker, RefusedError, TooLargeError, reason
from sagactl.choreography.envelope import Message
from sagactl.choreography.intake import Participant, take_in
from sagactl.engine.local.runner import Runner
from sagactl.engine.local.scheduler import Scheduler
from sagactl.engine.run import ReadySaga
from sagactl.errors import UsageError
from sagactl.reports.words import clipped

_EVENTS_PER_COMMIT = 64
# If a listener dies before it acknowledges an event, another gets it after this long.
_ACK_WAIT_S = 5.0
# With more unfinished runs than this, a listener leaves new events to the others.
_LONGEST_BACKLOG = 256
# A dead letter must fit in a message, however large the event was.
_LONGEST_QUOTE, _LONGEST_REASON = 16 * 2**10, 1000


class Listener:
    def __init__(self, broker_url: str, runner: Runner, scheduler: Scheduler) -> None:
        self._runner, self._scheduler = runner, scheduler
        self._broker = Broker(broker_url, only_publishes=False)
        # Why the broker cannot be reached. Each reason is said once in an outage.
        self._reasons: set[str] = set()

    async def listen(self, sagas: Sequence[ReadySaga]) -> None:
        """Until the runner is stopping."""
        participants = [Participant(s, self._runner.journal, self._runner.runs) for s in sagas]
        consumers = [
            asyncio.create_task(self._consume(participant, role))
            for participant in participants
            for role in ("start", "compensate")
            if role in participant.trigger
        ]
        try:
            await asyncio.gather(*consumers)
        finally:
            for consumer in consumers:
                consumer.cancel()
            await self._broker.close()

    async def _consume(self, participant: Participant, role: str) -> None:
        note, broker = self._runner.observer.note, self._broker
        while not self._runner.is_stopping:
            try:
                await self._follow(participant, role)
            except RefusedError as error:
                raise UsageError(f"cannot listen on the broker {broker.name}: {error}") from None
            except OUTAGES as error:
                if (why := reason(error)) not in self._reasons:
                    self._reasons.add(why)
                    note(f"waiting for the broker {broker.name}: {why}")
                await asyncio.sleep(0.25)

    async def _follow(self, participant: Participant, role: str) -> None:
        """Takes events while one connection lasts. A new consumer starts from the first event."""
        broker, runner, event = self._broker, self._runner, participant.trigger[role]
        words = f"{participant.name} {role} {event}"
        name = f"{_token(words)[:60]}-{sha256(words.encode()).hexdigest()[:8]}"
        config = ConsumerConfig(
            ack_policy=AckPolicy.EXPLICIT, deliver_policy=DeliverPolicy.ALL, ack_wait=_ACK_WAIT_S
        )
        jetstream = await broker.jetstream()
        try:
            subscription = await jetstream.pull_subscribe(
                broker.subject(event), name, broker.stream, config
            )
        except NotFoundError:
            await broker.close()  # The next connection creates the stream again.
            raise
        self._reasons.clear()
        runner.observer.note(f"{participant.name} listens for {event}, to {role}")
        try:
            while not runner.is_stopping:
                broker.refuse_if_denied()
                if role == "start" and self._scheduler.backlog > _LONGEST_BACKLOG:
                    await asyncio.sleep(0.01)
                elif messages := await _fetch(subscription):
                    await self._handle(participant, role, messages)
        finally:
            with suppress(*OUTAGES):
                await subscription.unsubscribe()

    async def _handle(self, participant: Participant, role: str, messages: list[Msg]) -> None:
        journal = self._runner.journal
        events = [Message(message.data, message.headers or {}) for message in messages]
        taken = take_in(journal, participant, role, events, is_idle=not self._scheduler.backlog)
        runs = (run for _, run in taken if run)
        self._scheduler.feed(run for run in runs if role == "start" or not journal.is_driven(run))
        for message, (fault, _) in zip(messages, taken, strict=True):
            if fault is not None:
                await self._send_to_dead_letters(
                    participant, message, clipped(fault, _LONGEST_REASON)
                )
            await message.ack()

    async def _send_to_dead_letters(
        self, participant: Participant, message: Msg, fault: str
    ) -> None:
        sequence = message.metadata.sequence.stream
        letter = {
            "reason": fault,
            "saga": participant.name,
            "subject": message.subject,
            "sequence": sequence,
        }
        subject = f"{self._broker.stream}.dead.{_token(participant.name)}"
        headers = {"Nats-Msg-Id": f"{message.metadata.consumer}-{sequence}"}
        quote = message.data[:_LONGEST_QUOTE]
        while True:
            payload = json.dumps(letter | {"event": quote.decode(errors="replace")}).encode()
            try:
                await self._broker.publish(subject, payload, headers)
                break
            except (TooLargeError, BadRequestError):
                if not quote:
                    raise
                quote = quote[: len(quote) // 2]
        self._runner.observer.warn(f"{message.subject} #{sequence} went to {subject}: {fault}")


async def _fetch(subscription: JetStreamContext.PullSubscription) -> list[Msg]:
    """Waits for one message, then adds those behind it: a larger fetch may wait to be filled."""
    try:
        messages = await subscription.fetch(1, timeout=1)
    except TimeoutError:
        await subscription.consumer_info()  # Raises if the broker has lost the consumer.
        return []
    if behind := min(messages[0].metadata.num_pending, _EVENTS_PER_COMMIT - 1):
        with suppress(TimeoutError):  # Another listener was quicker.
            messages += await subscription.fetch(behind, timeout=0.1)
    return messages


def _token(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text, flags=re.ASCII)
