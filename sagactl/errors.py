"""The kinds of error that end a command, their exit codes, and help with wording them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    INTERNAL = 1
    USAGE = 2
    COMPENSATED = 3
    NEEDS_PERSON = 4
    WAITING = 5
    BUSY = 6
    FALLS_SHORT = 7


class SagactlError(Exception):
    """The base of them all. Its text is fit to show to the user."""

    exit_code: int = ExitCode.INTERNAL


class JournalError(SagactlError):
    """The journal cannot be opened, read or written."""


class UsageError(SagactlError):
    """A bad file, input or request. Nothing ran."""

    exit_code = ExitCode.USAGE


class InputError(UsageError):
    """The values do not fit what a saga or an approval asks for."""


class NoSuchRunError(UsageError):
    """No run has that id or key, or it has been pruned."""


class BusyError(SagactlError):
    """Another process holds the run, or another run holds its lock."""

    exit_code = ExitCode.BUSY


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Wraps the import of an optional library, to say how to install it if it is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"this needs {error.name}; in a clone of sagactl, run: pip install '.[{extra}]'"
        ) from None


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing if no choice is close."""
    from difflib import get_close_matches

    spellings = {choice.lower(): choice for choice in choices}
    close = get_close_matches(str(word).lower(), spellings, n=1)
    return f"; did you mean '{spellings[close[0]]}'?" if close else ""


def some_of(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
