"""The tokens that stand for secrets in sealed data, and how they are shown. A stored format.

| A token | Stands for a spelling of |
| `NAME:SPELLING:CHECK` | One of the saga's secrets |
| `$NAME:SPELLING:CHECK` | A credential that its commands only inherit |
| `SEQ.PART:SPELLING:` | A part of a sensitive result |
| `SEQ.rPART:SPELLING:` | A part of a snapshot's reading, which has fewer spellings |
| `SOURCE+SOURCE::CIPHERTEXT` | A text that an expression made of any of these |
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sagactl.core.events import Event
from sagactl.secrets.masking.marks import MARK_OPEN, without_marks

T = TypeVar("T")

MASK = "***"
# In a sealed result: the tokens of texts derived since the last one, for later processes to mask.
DERIVED = "derived"
# The fields of a result that only masking reads.
FOR_MASKING = (DERIVED, "handed")
# Private-use characters. A text's own opener is sealed as an empty token, so none can be forged.
OPEN, CLOSE = "\ue000", "\ue001"
TOKEN = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*){CLOSE}")
WAS_NUMBER = f"{OPEN}#{CLOSE}"
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]+@")


def token_for(name: str) -> str:
    """Stands for a secret, for those who must pass it on without knowing it."""
    return f"{OPEN}{name}:0:{CLOSE}"


def shown(value: T) -> T:
    """Sealed data, fit for people."""
    return map_leaves(value, _shown_leaf)


def shown_data(event: Event, without_result: bool = False) -> dict[str, Any]:
    """A sealed event's data, fit for people."""
    data = event.data
    if "earlier" in data:
        data = {name: value for name, value in data.items() if name != "earlier"}
    if any(field in data.get("result", ()) for field in FOR_MASKING):
        data = data | {"result": {k: v for k, v in data["result"].items() if k not in FOR_MASKING}}
    if without_result and "result" in data:
        data = data | {"result": {k: v for k, v in data["result"].items() if isinstance(v, int)}}
    elif data.get("sensitive") and "result" in data:
        result = {k: v if isinstance(v, int) else v and MASK for k, v in data["result"].items()}
        data = data | {"result": result}
    return shown(data)


def _shown_leaf(value: object) -> object:
    if not isinstance(value, str):
        return value
    if OPEN in value:
        value = TOKEN.sub(lambda t: MASK if t[1] else OPEN, value.removeprefix(WAS_NUMBER))
    if MARK_OPEN in value:
        value = without_marks(value, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", value) if "@" in value else value


def map_leaves(value: T, change: Callable[[object], object], depth: int = 0) -> T:
    """A copy of the same shape. The outermost keys are names from the saga file, and stay."""
    changed: object
    if isinstance(value, dict):
        changed = {
            change(key) if depth else key: map_leaves(item, change, depth + 1)
            for key, item in value.items()
        }
    elif isinstance(value, list):
        changed = [map_leaves(item, change, depth + 1) for item in value]
    else:
        changed = change(value)
    return cast(T, changed)
