"""Durable consumers: one for each event that each participant reacts to."""

import asyncio
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy

from sagactl.actions.broker import OUTAGES, Broker, reason
from sagactl.choreography.intake import Participant, take_in
from sagactl.core.vault import Vault
from sagactl.runtime.crowd import Crowd
from sagactl.runtime.run import NewRuns
from sagactl.runtime.runner import Runner

_EVENTS_PER_COMMIT = 64
# So soon after a listener dies with an event in hand, another gets it.
_ACK_WAIT_S = 5.0
# While it has so many runs in hand, a listener leaves new events to the others.
_LONGEST_BACKLOG = 256
_LONGEST_QUOTE = 64 * 2**10


class Listener:
    def __init__(self, runner: Runner, crowd: Crowd) -> None:
        self._runner, self._crowd = runner, crowd
        self._broker = Broker()
        self._is_in_outage = False

    async def listen(self, sagas: Sequence[NewRuns]) -> None:
        """Until it is cancelled."""
        journal, consumers = self._runner.journal, []
        for new_runs in sagas:
            definition = new_runs.definition
            number = journal.store_definition(definition.fingerprint, definition.to_json())
            for role in ("start", "compensate"):
                if event := definition.trigger.get(role):
                    consumers.append(self._consume(Participant(new_runs, number), role, event))
        try:
            await asyncio.gather(*consumers)
        finally:
            await self._broker.close()

    async def _consume(self, participant: Participant, role: str, event: str) -> None:
        note, broker = self._runner.observer.note, self._broker
        while True:
            try:
                await self._follow(participant, role, event)
            except OUTAGES as error:
                if not self._is_in_outage:
                    self._is_in_outage = True
                    note(f"waiting for the broker {broker.name}: {reason(error)}")
                await asyncio.sleep(0.25)

    async def _follow(self, participant: Participant, role: str, event: str) -> None:
        """For as long as one connection lasts. A new consumer starts from the first event."""
        broker, runner = self._broker, self._runner
        words = f"{participant.name} {role} {event}"
        name = f"{_token(words)[:60]}-{sha256(words.encode()).hexdigest()[:8]}"
        config = ConsumerConfig(
            ack_policy=AckPolicy.EXPLICIT, deliver_policy=DeliverPolicy.ALL, ack_wait=_ACK_WAIT_S
        )
        jetstream = await broker.jetstream()
        subscription = await jetstream.pull_subscribe(
            broker.subject(event), name, broker.stream, config
        )
        self._is_in_outage = False
        runner.observer.note(f"{participant.name} listens for {event}, to {role}")
        try:
            while True:
                if runner.is_stopping or (
                    role == "start" and self._crowd.backlog > _LONGEST_BACKLOG
                ):
                    await asyncio.sleep(0.01)
                    continue
                try:
                    messages = await subscription.fetch(_EVENTS_PER_COMMIT, timeout=1)
                except TimeoutError:
                    await subscription.consumer_info()  # Raises if the broker has lost it.
                    continue
                await self._handle(participant, role, messages)
        finally:
            with suppress(*OUTAGES):
                await subscription.unsubscribe()

    async def _handle(self, participant: Participant, role: str, messages: list[Msg]) -> None:
        payloads = [message.data for message in messages]
        taken = take_in(self._runner.journal, participant, role, payloads)
        self._crowd.feed(run for _, run in taken if run and not self._runner.journal.is_driven(run))
        for message, (fault, _) in zip(messages, taken, strict=True):
            if fault is not None:
                await self._bury(participant, message, fault)
            await message.ack()

    async def _bury(self, participant: Participant, message: Msg, fault: str) -> None:
        vault, sequence = Vault(participant.new_runs.secrets), message.metadata.sequence.stream
        letter = {
            "reason": vault.mask(fault),
            "saga": participant.name,
            "subject": message.subject,
            "sequence": sequence,
            "event": message.data[:_LONGEST_QUOTE].decode(errors="replace"),
        }
        subject = f"{self._broker.stream}.dead.{_token(participant.name)}"
        headers = {"Nats-Msg-Id": f"{message.metadata.consumer}-{sequence}"}
        await self._broker.publish(subject, json.dumps(letter).encode(), headers)
        self._runner.observer.warn(
            f"{message.subject} #{sequence} went to {subject}: {letter['reason']}"
        )


def _token(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text, flags=re.ASCII)
