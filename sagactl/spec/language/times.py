"""The filters of times. A time is text in ISO 8601, so it is a value like any other."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from sagactl.errors import did_you_mean
from sagactl.spec.durations import parse_datetime, parse_duration_s


def _written(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones()) or "; write it as Europe/Lisbon"
        raise ValueError(f"'{name}' is not a time zone{hint}") from None


def add_time(value: Any, duration: str) -> str:
    length = timedelta(seconds=parse_duration_s(duration.lstrip("+-")))
    return _written(parse_datetime(value) + (-length if duration.startswith("-") else length))


def in_zone(value: Any, zone: str) -> str:
    return _written(parse_datetime(value).astimezone(_zone(zone)))


def strftime(value: Any, format: str, zone: str | None = None) -> str:
    time = parse_datetime(value)
    # The C library works `%s` out in this machine's zone.
    format = re.sub("%.", lambda m: str(timestamp(value)) if m[0] == "%s" else m[0], format)
    return (time.astimezone(_zone(zone)) if zone else time).strftime(format)


def timestamp(value: Any) -> int:
    return (parse_datetime(value) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(seconds=1)
