"""The filters of times. A time is text in ISO 8601, so it is a value like any other."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from sagactl.errors import did_you_mean
from sagactl.spec.durations import LONGEST_S, parse_datetime, parse_duration_s
from sagactl.spec.language.arguments import CALL_WORK, Present, spend

# Those that every C library writes alike.
_DIRECTIVE = "%[aAbBdDefFGHIjmMpRSTuUVwWyYzZ%]|%-[dHIjmMS]"


def _written(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones()) or "; write it as Europe/Lisbon"
        raise ValueError(f"'{name}' is not a time zone{hint}") from None


def add_time(value: Present, duration: str) -> str:
    if (seconds := parse_duration_s(duration.lstrip("+-"))) == LONGEST_S:
        raise ValueError("the duration is over the limit of 100 years")
    length = timedelta(seconds=seconds)
    return _written(parse_datetime(value) + (-length if duration.startswith("-") else length))


def in_zone(value: Present, zone: str) -> str:
    return _written(parse_datetime(value).astimezone(_zone(zone)))


def strftime(value: Present, format: str, zone: str | None = None) -> str:
    time = parse_datetime(value)
    time = time.astimezone(_zone(zone)) if zone else time

    def fill(field: re.Match[str]) -> str:
        spend(CALL_WORK)
        if field[0] == "%s":
            return str(timestamp(value))  # The C library works it out in this machine's zone.
        if not re.fullmatch(_DIRECTIVE, field[0]):
            raise ValueError(f"'{field[0]}' is not a part of a time; write %% for a percent sign")
        return time.strftime(field[0])

    return re.sub("%-?.?", fill, format)


def timestamp(value: Present) -> int:
    return (parse_datetime(value) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(seconds=1)
