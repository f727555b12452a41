"""One attempt at publishing an event, as a CloudEvent in JSON."""

import asyncio

from nats.js.errors import BadRequestError, NoStreamResponseError

from sagactl.actions.nats.broker import OUTAGES, Broker, RefusedError, reason
from sagactl.actions.results import not_started
from sagactl.core.calls import Call
from sagactl.core.outcomes import Ending, Outcome
from sagactl.core.rendered import Publication
from sagactl.core.values.model import to_json
from sagactl.secrets.masking.vault import Vault


async def publish(broker: Broker, call: Call, publication: Publication, vault: Vault) -> Outcome:
    """The call's key is the event's id, so every retry is the same event."""
    data = publication.data
    if isinstance(data, dict) and "error" in data:
        # It quotes what a service said, which may have echoed a secret.
        data = data | {"error": vault.mask(data["error"])}
    event = {
        "specversion": "1.0",
        "id": call.key,
        "source": publication.source,
        "type": publication.event,
        "datacontenttype": "application/json",
        "correlationid": publication.correlation,
        "traceparent": call.traceparent,
        "data": data,
    }
    if call.run.trace_state:
        event["tracestate"] = call.run.trace_state
    headers = {"Nats-Msg-Id": call.key, "Content-Type": "application/cloudevents+json"}
    subject, ending = broker.subject(publication.event), Ending.UNAVAILABLE
    try:
        payload = to_json(event).encode()
    except ValueError as error:
        return not_started(f"cannot build the event: {error}")
    try:
        async with asyncio.timeout(call.timeout_s):
            await broker.jetstream()
            ending = Ending.UNCLEAR
            receipt = await broker.publish(subject, payload, headers)
    except (RefusedError, BadRequestError) as error:
        return not_started(f"the broker will not take the event: {reason(error)}")
    except OUTAGES as error:
        ending = Ending.UNAVAILABLE if isinstance(error, NoStreamResponseError) else ending
        return Outcome(ending, error=f"broker {broker.name}: {reason(error)}")
    except (ValueError, TypeError):
        return Outcome(ending, error=f"broker {broker.name}: its confirmation cannot be read")
    return Outcome(
        Ending.DONE, {"event": publication.event, "id": call.key, "sequence": receipt.seq}
    )
