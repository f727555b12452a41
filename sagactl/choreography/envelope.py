"""Reads a CloudEvent in JSON, as anyone may have sent it."""

import json
from typing import Any, NamedTuple

from sagactl.errors import UsageError

_LONGEST_CORRELATION = 200
# Far less than would overflow the stack of whatever later walks the data.
_DEEPEST = 64


class Envelope(NamedTuple):
    correlation: str
    traceparent: str
    data: Any


def open_envelope(payload: bytes, may_begin: bool) -> Envelope:
    """An event that `may_begin` a cascade needs no correlation id: its own id becomes that."""
    try:
        event = json.loads(payload)
        json.dumps(event, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not JSON: {error}") from None
    if not isinstance(event, dict) or not all(
        isinstance(event.get(name), str) for name in ("id", "type")
    ):
        raise UsageError("it is not a CloudEvent in JSON, with an id and a type")
    if _is_too_deep(event):
        raise UsageError(f"it is nested more than {_DEEPEST} deep")
    # In CloudEvents, null stands for an attribute that is not set.
    correlation = event.get("correlationid")
    if correlation is None and may_begin:
        correlation = event["id"]
    if not (
        isinstance(correlation, str)
        and 0 < len(correlation) <= _LONGEST_CORRELATION
        and correlation.isprintable()
    ):
        raise UsageError(
            f"it needs a correlationid: printable text of up to {_LONGEST_CORRELATION} characters"
        )
    return Envelope(correlation, str(event.get("traceparent")), event.get("data"))


def _is_too_deep(event: dict[str, Any]) -> bool:
    level: list[Any] = [event]
    for _ in range(_DEEPEST):
        values = (v for item in level for v in (item.values() if isinstance(item, dict) else item))
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return False
    return True
