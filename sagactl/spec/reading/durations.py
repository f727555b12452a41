"""Lengths of time and points in time, as people write them."""

import re
from datetime import UTC, datetime
from decimal import Decimal

from sagactl.core.values.model import to_readable_json

_UNIT_S = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_NUMBER = r"\d{1,10}(?:\.\d+)?"
DURATION_PATTERN = rf"^(?:{_NUMBER}|(?:{_NUMBER}(?:ms|s|m|h|d) ?)+)$"
DURATION_HINT = "write 250ms, 30s, 5m, 1h30m, 7d or a number of seconds"
LONGEST_S = 100 * 365 * 86400


def parse_duration_s(value: object) -> float:
    is_fraction = isinstance(value, float | Decimal) and abs(Decimal(value).adjusted()) < 100
    text = f"{value:zf}" if is_fraction else str(value)
    if not re.match(DURATION_PATTERN, text):
        raise ValueError(f"{_shown(value)} is not a duration: {DURATION_HINT}")
    parts = re.findall(rf"({_NUMBER})(ms|s|m|h|d)?", text)
    return min(sum(float(number) * _UNIT_S[unit or "s"] for number, unit in parts), LONGEST_S)


def parse_time(value: object) -> float:
    """Seconds since the epoch."""
    return parse_datetime(value).timestamp()


def parse_datetime(value: object) -> datetime:
    """From seconds since the epoch, or from ISO 8601. No offset means UTC."""
    text = str(value)
    if re.fullmatch(r"\d{9,10}(\.\d+)?", text):
        return datetime.fromtimestamp(float(text), UTC)
    # Python would read some of these as a date and a time with nothing between them.
    if re.fullmatch(r"\d{11,}(\.\d+)?", text):
        raise ValueError(f"{text} is not a time in seconds; divide milliseconds by 1000")
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        hint = "write it as 2030-01-31T02:00:00Z, or as seconds since 1970 with 9 or 10 digits"
        raise ValueError(f"{_shown(value)} is not a time: {hint}") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _shown(value: object) -> str:
    return f"'{value if isinstance(value, str) else to_readable_json(value)}'"
