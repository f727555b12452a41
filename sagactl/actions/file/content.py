"""The bytes that a step wants in a file."""

import asyncio
import os
import re
import stat
from collections.abc import Iterator
from shlex import quote
from typing import NamedTuple

from sagactl.actions.file.checksums import checksum
from sagactl.core.plan import ExpressionError

# Up to this, content goes inside the order, and needs no connection of its own.
_MOST_INLINE_BYTES = 2**16
_CHUNK_BYTES = 2**18
# What `printf %b` takes as it is, in any shell and locale.
_ESCAPED = re.compile(rb"[^\t\n -\[\]-~]")
_MATCH_S = 5.0


class Content(NamedTuple):
    size: int
    checksum: str
    # None for a large source, which is read again as it is sent.
    data: bytes | None
    source: str = ""

    @classmethod
    def of(cls, data: bytes, has_sha256: bool) -> "Content":
        return cls(*checksum([data], has_sha256), data)

    @classmethod
    async def of_source(cls, source: str, has_sha256: bool) -> "Content":
        """Raises `ValueError` if it cannot be read."""
        try:
            if not stat.S_ISREG((found := os.stat(source)).st_mode):
                raise ValueError(f"cannot read {source}: it is not a regular file")
            if found.st_size <= _MOST_INLINE_BYTES:
                return cls.of(b"".join(_chunks_of(source)), has_sha256)
            size, digest = await asyncio.to_thread(checksum, _chunks_of(source), has_sha256)
            return cls(size, digest, None, source)
        except OSError as error:
            raise ValueError(f"cannot read {source}: {error.strerror}") from None

    def inline(self) -> str | None:
        """As a word for `_put`, unless it is to be streamed."""
        if self.data is None or self.size > _MOST_INLINE_BYTES:
            return None
        return quote(_ESCAPED.sub(lambda byte: b"\\0%03o" % byte[0][0], self.data).decode())

    def chunks(self) -> Iterator[bytes]:
        return _chunks_of(self.source) if self.data is None else iter([self.data])


def _chunks_of(source: str) -> Iterator[bytes]:
    with open(source, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def with_line(old: bytes, text: str, match: str | None) -> bytes:
    """Each line that matches becomes the text. If none does or is the text, it is added."""
    import regex  # Unlike the standard library's, its patterns can be given a timeout.

    whole = old.decode(errors="surrogateescape")
    lines = whole.split("\n")
    rest = lines.pop()
    is_found, carriage = False, "\r" if whole.count("\r\n") * 2 > len(lines) else ""
    lines += [rest] if rest else []
    try:
        pattern = None if match is None else regex.compile(match)
        for number, line in enumerate(lines):
            bare = line.removesuffix("\r")
            if bare == text or (pattern and pattern.search(bare, timeout=_MATCH_S)):
                lines[number], is_found = text + line[len(bare) :], True
    except (regex.error, TimeoutError) as error:
        raise ExpressionError(f"line.match: {error}") from None
    ending = "" if rest else "\n"
    if not is_found:
        lines[-1:] = [*(last + carriage * bool(rest) for last in lines[-1:]), text + carriage]
        ending = "\n"
    return ("\n".join(lines) + ending).encode(errors="surrogateescape")
