"""The filters of times. A time is text in ISO 8601, so it is a value like any other."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from sagactl.errors import did_you_mean
from sagactl.spec.language.arguments import CALL_WORK, Present, spend
from sagactl.spec.reading.durations import LONGEST_S, parse_datetime, parse_duration_s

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


def is_date(value: object) -> bool:
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", str(value)))


def _time_in(value: object, zone: str | None) -> datetime:
    """A bare date is that day wherever it is read, so it starts at the zone's own midnight."""
    time = parse_datetime(value)
    if zone is None:
        return time
    time = time.replace(tzinfo=_zone(zone)) if is_date(value) else time
    # By way of UTC, a time that the clocks skip becomes one that exists.
    return time.astimezone(UTC).astimezone(_zone(zone))


def add_time(value: Present, duration: str, zone: str | None = None) -> str:
    if (seconds := parse_duration_s(duration.lstrip("+-"))) == LONGEST_S:
        raise ValueError("the duration is over the limit of 100 years")
    sign, time = -1 if duration.startswith("-") else 1, _time_in(value, zone)
    days = timedelta(sign * int(sum(map(float, re.findall(r"([\d.]+)d", duration)))))
    rest = timedelta(seconds=sign * seconds) - days
    # Python adds to what the clock shows, which is right for days and wrong for hours.
    time = time + days if days else time
    if is_date(value) and not rest and duration.rstrip().endswith("d"):
        return time.date().isoformat()
    return _written((time.astimezone(UTC) + rest).astimezone(time.tzinfo))


def in_zone(value: Present, zone: str) -> str:
    return _written(_time_in(value, zone))


def strftime(value: Present, format: str, zone: str | None = None) -> str:
    time = _time_in(value, zone or None)

    def fill(field: re.Match[str]) -> str:
        spend(CALL_WORK)
        if field[0] == "%s":
            # The C library works it out in this machine's zone.
            return str(timestamp(_written(time)))
        if not re.fullmatch(_DIRECTIVE, field[0]):
            raise ValueError(f"'{field[0]}' is not a part of a time; write %% for a percent sign")
        return time.strftime(field[0])

    return re.sub("%-?.?", fill, format)


def timestamp(value: Present) -> int:
    return (parse_datetime(value) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(seconds=1)
