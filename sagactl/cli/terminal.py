"""Writes text that stays text, to streams that may have gone away."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

# A piece of text, bare or with a rich style; a line is several.
Span = str | tuple[str, str]
Line = Sequence[Span]

# Controls, the marks that reorder text, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """One line, with nothing in it that a terminal or a CI system would obey."""
    if not text.isprintable():
        text = _UNSAFE.sub(_spell_out, text)
    # CI systems obey these forms anywhere in a line; `::` only at the start, which is ours.
    return re.sub(r"(##(?:vso)?)\[", r"\1\\[", text) if "##" in text else text


def _spell_out(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]


def plain(line: Line) -> str:
    return "".join([safe(span if isinstance(span, str) else span[0]) for span in line])


def styled(line: Line) -> "Text":
    from rich.text import Text

    return Text.assemble(*(safe(s) if isinstance(s, str) else (safe(s[0]), s[1]) for s in line))


def columns(rows: Sequence[Sequence[Span]], indent: str = "") -> list[Line]:
    """Lines up the cells. Nothing is ever wrapped or cut, so an id can always be copied."""
    lengths = [[len(plain([cell])) for cell in row] for row in rows]
    widths = [max(column) for column in zip(*lengths, strict=True)]
    lines: list[Line] = []
    for row, row_lengths in zip(rows, lengths, strict=True):
        used = max((index for index, length in enumerate(row_lengths) if length), default=0)
        line: list[Span] = [indent]
        for index in range(used):
            line += [row[index], " " * (widths[index] - row_lengths[index] + 2)]
        lines.append([*line, row[used]])
    return lines


class Stream:
    """Unbuffered, and silent about failure: a closed pipe or a full log must never stop a run."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self.encoding = "utf-8"

    def isatty(self) -> bool:
        return os.isatty(self._fd) and os.environ.get("TERM") != "dumb"

    def write(self, text: str) -> int:
        data = memoryview(text.encode(errors="backslashreplace"))
        with suppress(OSError):
            while data:
                try:
                    data = data[os.write(self._fd, data) :]
                except BlockingIOError:
                    import select

                    select.select([], [self._fd], [])
        return len(text)

    def flush(self) -> None:
        pass

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self, highlight=False, markup=False, emoji=False)  # type: ignore[arg-type]

    def show(self, lines: Iterable[Line], fit: bool = False) -> None:
        """`fit` cuts off the ends that a terminal would wrap. A pipe always gets whole lines."""
        if self.isatty():
            for line in lines:
                text = styled(line)
                if fit:
                    text.truncate(self.console.width, overflow="ellipsis")
                self.console.print(text, soft_wrap=True)
        else:
            self.write("".join([f"{plain(line)}\n" for line in lines]))

    def say(self, *spans: Span) -> None:
        self.show([spans])


def can_ask() -> bool:
    """A background job that reads the terminal is stopped, so it had better not ask."""
    try:
        return os.tcgetpgrp(0) in (0, os.getpgrp())
    except OSError:
        return os.isatty(0)


def reopen_closed_streams() -> None:
    """Otherwise the next file to be opened would take their place, and be written over."""
    for fd in range(3):
        try:
            os.fstat(fd)
        except OSError:
            with suppress(OSError):
                os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)


OUT, ERR = Stream(1), Stream(2)
