"""What a piece of unquoted text means."""

import math
import re
from typing import Any

from sagactl.core.values import Number, is_number

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], None),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,999})|0x[0-9a-fA-F]{1,64}|0o[0-7]{1,64}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]{1,9})?")


def typed(text: str) -> Any:
    """YAML 1.2's reading, except that leading zeros, and what JSON cannot hold, stay text."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return Number(text)
    return text


def typed_if_lossless(text: str) -> Any:
    """As `typed`, but `1.10` stays text, since it is more likely a version than a number."""
    value = typed(text)
    shortest = repr(float(value)) if isinstance(value, Number) else str(value)
    return text if is_number(value) and shortest != text else value
