"""A running command's latest lines, masked by its runner, for readers that have no secrets.

The file is replaced whole, so it can be read at any moment. It is never synced: the journal gets
the output when the attempt ends.
"""

import json
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, TimerHandle

# Takes a stream's name and its new lines.
OnOutput = Callable[[str, list[str]], None]

# A command that ends sooner gets no file.
_WRITE_EVERY_S = 0.5
_MOST_CHARS, _CHARS_PER_LINE = 2**17, 16


class LiveLine(NamedTuple):
    # Counted from 0, over both streams. A line that has not ended has -1.
    number: int
    stream: str
    text: str


def live_files(base: str) -> tuple[str, str]:
    """The file to read, and the temporary one that is renamed over it."""
    return f"{base}.live", f"{base}.live.new"


def read_live(folder: str, run_id: str, seq: int) -> list[LiveLine]:
    try:
        with open(live_files(f"{folder}/{run_id}-{seq}")[0], "rb") as file:
            return [LiveLine(*line) for line in json.load(file)]
    except (OSError, ValueError):
        return []


class LiveFile:
    """An `OnOutput`, which passes the lines on to `also`."""

    def __init__(self, base: str, loop: "AbstractEventLoop", also: OnOutput | None) -> None:
        self._base, self._loop, self._also = base, loop, also
        self._began_at = time.monotonic()
        self._lines: deque[LiveLine] = deque()
        self._open_lines: dict[str, Callable[[], str]] = {}
        self._count = self._chars = 0
        self._timer: TimerHandle | None = None
        self._was_written = False

    @property
    def is_wanted(self) -> bool:
        return self._also is not None or time.monotonic() - self._began_at > _WRITE_EVERY_S

    def __call__(self, stream: str, lines: list[str]) -> None:
        if self._also:
            self._also(stream, lines)
        for line in lines:
            self._lines.append(LiveLine(self._count, stream, line))
            self._count += 1
            self._chars += len(line) + _CHARS_PER_LINE
        while self._chars > _MOST_CHARS:
            self._chars -= len(self._lines.popleft().text) + _CHARS_PER_LINE
        self._write_soon()

    def redraw(self, stream: str, open_line: Callable[[], str]) -> None:
        """`open_line` gives the unfinished line. Masking is slow, so only a write calls it."""
        self._open_lines[stream] = open_line
        self._write_soon()

    def _write_soon(self) -> None:
        self._timer = self._timer or self._loop.call_later(_WRITE_EVERY_S, self._write)

    def _write(self) -> None:
        self._timer, self._was_written = None, True
        path, new = live_files(self._base)
        unended = [
            LiveLine(-1, name, text) for name, ask in self._open_lines.items() if (text := ask())
        ]
        # No display may stop a run.
        with suppress(OSError):
            with open(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                file.write(json.dumps([*self._lines, *unended]))
            os.replace(new, path)

    def close(self, is_adopted: bool) -> None:
        if self._timer:
            self._timer.cancel()
        for path in live_files(self._base) if self._was_written or is_adopted else ():
            with suppress(OSError):
                os.unlink(path)


def is_wanted(on_output: OnOutput | None) -> bool:
    """Whether output is worth reading yet."""
    return on_output.is_wanted if isinstance(on_output, LiveFile) else on_output is not None
