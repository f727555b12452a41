"""Reads and checks a CloudEvent in JSON, which any program may have sent."""

from base64 import b64decode
from hashlib import sha256
from typing import Any, NamedTuple, cast
from urllib.parse import quote

from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.model import from_json
from sagactl.errors import UsageError

_LONGEST_CORRELATION = 200
# Far less than would overflow the stack of whatever later walks the data.
_DEEPEST = 64


class Message(NamedTuple):
    """As the broker delivers it."""

    payload: bytes
    headers: dict[str, str]


class Envelope(NamedTuple):
    correlation: str
    source: str | None
    traceparent: str
    data: Value
    # The event's id, if that is what its correlation id was made from.
    own_id: str | None = None


def open_envelope(message: Message, may_begin: bool) -> Envelope:
    """An event that `may_begin` a cascade needs no correlation id: one is made from its own id."""
    if "ce-specversion" in map(str.lower, message.headers):
        raise UsageError("it is a CloudEvent in binary mode; send it in structured mode, as JSON")
    event = _read_json(message.payload, "it")
    if not isinstance(event, dict) or not all(
        isinstance(event.get(name), str) for name in ("id", "type")
    ):
        raise UsageError("it is not a CloudEvent in JSON, with an id and a type")
    # In CloudEvents, null stands for an attribute that is not set.
    correlation, own_id = event.get("correlationid"), None
    source = None if event.get("source") is None else str(event["source"])
    if correlation is None and may_begin and event["id"]:
        own_id = event["id"]
        correlation = correlation_for(own_id, source)
    if not (isinstance(correlation, str) and _is_usable(correlation)):
        raise UsageError(
            f"it needs a correlationid: printable text of up to {_LONGEST_CORRELATION} characters"
        )
    data = _data_of(event) if may_begin else None
    return Envelope(correlation, source, str(event.get("traceparent")), data, own_id)


def correlation_for(event_id: str, source: str | None) -> str:
    """The correlation id for an event that has none. An id is unique only within its source."""
    if source is None:
        return event_id
    text = f"{event_id}@{quote(source, safe='/:', errors='surrogatepass')}"
    if _is_usable(text):
        return text
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


def _is_usable(correlation: str) -> bool:
    return 0 < len(correlation) <= _LONGEST_CORRELATION and correlation.isprintable()


def _data_of(event: Fields) -> Value:
    """Data that cannot be read must not pass for none, which would start a run on defaults."""
    data, encoded = event.get("data"), event.get("data_base64")
    if encoded is None:
        if data is None and event.get("dataref") is not None:
            raise UsageError("its data are behind a dataref, which is not fetched")
        return data
    if data is not None:
        raise UsageError("it has both data and data_base64")
    try:
        decoded = b64decode(cast(str, encoded), validate=True)
    except (ValueError, TypeError):
        raise UsageError("its data_base64 is not Base64") from None
    return _read_json(decoded, "its data_base64")


def _read_json(text: bytes, what: str) -> Value:
    try:
        value: Value = from_json(text.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{what} is not JSON: {error}") from None
    if isinstance(value, dict | list) and _is_too_deep(value):
        raise UsageError(f"{what} is nested more than {_DEEPEST} deep")
    return value


def _is_too_deep(document: object) -> bool:
    level: list[Any] = [document]
    for _ in range(_DEEPEST):
        values = (v for item in level for v in (item.values() if isinstance(item, dict) else item))
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return False
    return True
