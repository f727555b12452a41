"""One attempt at publishing an event, as a CloudEvent in JSON."""

import asyncio
import json

from nats.errors import MaxPayloadError
from nats.js.errors import BadRequestError, NoStreamResponseError

from sagactl.actions.broker import OUTAGES, Broker, reason
from sagactl.actions.results import not_started
from sagactl.core.calls import Call, Effect, Outcome
from sagactl.core.requests import Publication


async def publish(broker: Broker, call: Call, publication: Publication) -> Outcome:
    """The call's key is the event's id, so every retry is the same event."""
    event = {
        "specversion": "1.0",
        "id": call.key,
        "source": publication.source,
        "type": publication.event,
        "datacontenttype": "application/json",
        "correlationid": publication.correlation,
        "traceparent": call.traceparent,
        "data": publication.data,
    }
    headers = {"Nats-Msg-Id": call.key, "Content-Type": "application/cloudevents+json"}
    subject, effect = broker.subject(publication.event), Effect.NONE
    try:
        payload = json.dumps(event, allow_nan=False, separators=(",", ":")).encode()
        async with asyncio.timeout(call.timeout_s):
            await broker.jetstream()
            effect = Effect.IN_DOUBT
            receipt = await broker.publish(subject, payload, headers)
    except (MaxPayloadError, BadRequestError, ValueError) as error:
        return not_started(f"the broker will not take the event: {reason(error)}")
    except NoStreamResponseError:
        return Outcome(Effect.NONE, error=f"no stream at {broker.name} takes it", retryable=True)
    except OUTAGES as error:
        return Outcome(effect, error=f"no word from {broker.name}: {reason(error)}", retryable=True)
    return Outcome(
        Effect.APPLIED, {"event": publication.event, "id": call.key, "sequence": receipt.seq}
    )
