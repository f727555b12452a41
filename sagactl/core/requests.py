"""What an action's template renders to."""

import re
from typing import NamedTuple

from sagactl.core.json_types import Fields


class Tls(NamedTuple):
    ca: str | None = None
    cert: str | None = None
    key: str | None = None


class GuessedUrl(str):
    """A URL in whose path a value's slashes were encoded, which its author may not have meant."""

    # The expression that gave the value.
    source: str

    def __new__(cls, url: str, source: str) -> "GuessedUrl":
        guessed = super().__new__(cls, url)
        guessed.source = source
        return guessed


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    query: dict[str, str | list[str]]
    # At most one entry: `json`, `form` or `body`.
    payload: Fields
    auth: tuple[str, str] | None
    tls: Tls


class Command(NamedTuple):
    # A script for the shell, or an argument list.
    program: str | list[str]
    env: dict[str, str]
    inputs: dict[str, str]
    cwd: str
    stdin: str | None

    def words(self) -> set[str]:
        """Among them are the names of the variables that it reads."""
        text = self.program if isinstance(self.program, str) else " ".join(self.program)
        return set(re.findall(r"\w+", text))


class Publication(NamedTuple):
    event: str
    # Text is a placeholder, in a preview.
    data: Fields | str
    correlation: str
    source: str
