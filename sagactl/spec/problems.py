"""What is wrong with a file, and where."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from sagactl.errors import UsageError

# The keys and indexes that lead to a value in a document.
Path = tuple[str | int, ...]


class Finding(NamedTuple):
    path: Path
    message: str
    is_warning: bool = False
    # Point at the key, not at its value.
    at_key: bool = False


def at_most_one(given: Iterable[str], path: Path, keys: Container[str]) -> Iterator[Finding]:
    present = [key for key in given if key in keys]
    for key in present[1:]:
        yield Finding((*path, key), f"'{key}' and '{present[0]}' exclude each other", at_key=True)


class Problem(NamedTuple):
    file: str
    line: int
    column: int
    message: str
    is_warning: bool = False

    def __str__(self) -> str:
        severity = "warning" if self.is_warning else "error"
        return f"{self.file}:{self.line}:{self.column}: {severity}: {self.message}"


class InvalidFileError(UsageError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems
