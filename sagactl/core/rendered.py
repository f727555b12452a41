"""What an action's template renders to. They are tuples, so that masking can search them whole."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from sagactl.core.event_data import Result
from sagactl.core.values.json_types import Fields, Value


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


class Destination(NamedTuple):
    path: str
    may_replace: bool


class Paging(NamedTuple):
    # Each is given a page. With no `next`, the Link header names the next one.
    items: Callable[[Result], Value]
    next: Callable[[Result], Value] | None
    # The query parameter that takes `next`, if that is a cursor and not a URL.
    param: str
    max_pages: int
    # For a preview.
    shown: Fields


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    query: dict[str, str | list[str]]
    # At most one entry: `json`, `form`, `body`, `body_file` or `multipart`.
    payload: Fields
    auth: tuple[str, str] | None
    tls: Tls
    save_to: Destination | None = None
    paging: Paging | None = None
    # Gives it anew, with its secrets fetched again.
    renewed: "Callable[[], Awaitable[HttpRequest]] | None" = None


class Remote(NamedTuple):
    """Where a shell is to run, and as whom. What is empty is left to ssh's configuration."""

    # Empty for this machine.
    host: str = ""
    user: str = ""
    port: str = ""
    config: str = ""
    # The user whom sudo is to become.
    sudo: str = ""
    # It logs in anew, and shares no connection.
    new_login: bool = False


class FileRequest(NamedTuple):
    path: str
    remote: Remote
    # What `file` asks for, with its template filled in as `content`. A reading has only the keys.
    wanted: Fields
    # For a step's own actions: its snapshot's first and latest results.
    before: Mapping[str, object] | None = None
    now: Mapping[str, object] | None = None
    # It puts back what was there before.
    restores: bool = False
    # It only says what it would change.
    compares: bool = False
    is_undoable: bool = False
    # The step is known to have changed the file.
    has_changed: bool = False
    # Even if it reads as before, another step's undo may bring this step's change back.
    needs_old_copy: bool = False


class Command(NamedTuple):
    # A script for the shell, or an argument list.
    program: str | list[str]
    env: dict[str, str]
    inputs: dict[str, str]
    cwd: str
    stdin: str | None
    remote: Remote | None = None
    # Folders to put before `PATH`.
    path: tuple[str, ...] = ()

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
