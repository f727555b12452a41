"""What a piece of unquoted text means."""

import math
import re
from collections import Counter
from typing import TypeVar

from sagactl.core.values.json_types import Value
from sagactl.core.values.model import MAX_DIGITS, Number, is_number

T = TypeVar("T")

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], None),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,999})|0x[0-9a-fA-F]{1,64}|0o[0-7]{1,64}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]{1,9})?")
_NOT_FINITE = r"[-+]?(\.(inf|Inf|INF|nan|NaN|NAN)|NaN|Infinity)"
_DECIMAL = r"-?(0|[1-9][0-9]*)\.[0-9]*[1-9]"
TOO_MANY_DIGITS = f"the number is over the limit of {MAX_DIGITS:,} digits"


def typed(text: str) -> Value:
    """YAML 1.2's reading, except that leading zeros, and what JSON cannot hold, stay text."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return Number(text)
    return text


def typed_if_lossless(text: str) -> Value:
    """As `typed`, but `1.10` stays text, since it is more likely a version than a number."""
    value = typed(text)
    if re.fullmatch(_DECIMAL, text):
        return value
    shortest = repr(float(value)) if isinstance(value, Number) else str(value)
    return text if is_number(value) and shortest != text else value


def typed_input(text: str) -> Value:
    """As `typed`, but what is written as a number is one, or raises ValueError."""
    value = typed(text)
    if not isinstance(value, str):
        return value
    if re.fullmatch(_NOT_FINITE, text):
        raise ValueError(f"{text} is not a number that JSON can hold")
    if not _FLOAT.fullmatch(text):
        return text
    if has_too_many_digits(text):
        raise ValueError(TOO_MANY_DIGITS)
    return Number(text)


def has_too_many_digits(number: str) -> bool:
    return len(number) > MAX_DIGITS and sum(map(str.isdigit, number)) > MAX_DIGITS


def no_duplicates(pairs: list[tuple[str, T]]) -> dict[str, T]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"'{name}' is given twice")
    return value
