"""Reads the parameters of a page's address, and makes links that change some of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Generic, TypeVar
from urllib.parse import urlencode

from sagactl.errors import UsageError

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    """A part of a list that may be too long to show."""

    # The parameter that holds its number.
    name: str
    rows: Sequence[T]
    number: int
    last: int
    skipped: int
    total: int


class Query:
    def __init__(self, parameters: Mapping[str, str]) -> None:
        self._parameters = dict(parameters)

    def text(self, name: str) -> str:
        return self._parameters.get(name, "").strip()

    def number(self, name: str, least: int, most: int) -> int:
        try:
            return min(max(int(self.text(name) or least), least), most)
        except ValueError:
            raise UsageError(f"{name} must be a whole number") from None

    def moment(self, name: str) -> float | None:
        """A date stands for its start, in UTC."""
        if not (text := self.text(name)):
            return None
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise UsageError(f"{name} must be a date, such as 2030-01-31") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    def page(self, name: str, rows: Sequence[T], size: int) -> Page[T]:
        last = max(-(-len(rows) // size), 1)
        number = self.number(name, 1, last)
        skipped = (number - 1) * size
        return Page(name, rows[skipped : skipped + size], number, last, skipped, len(rows))

    def link(self, **changes: object) -> str:
        """A link to the same page. An empty value removes its parameter."""
        return "?" + urlencode({k: v for k, v in (self._parameters | changes).items() if v})
