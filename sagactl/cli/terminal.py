"""Standard output and error, for a terminal or a pipe, either of which may have gone away."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from sagactl.reports.lines import Line, Span, safe, unstyled

if TYPE_CHECKING:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text


def styled(line: Line) -> "Text":
    from rich.text import Text

    return Text.assemble(*(safe(s) if isinstance(s, str) else (safe(s[0]), s[1]) for s in line))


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

    def write_json(self, value: object) -> None:
        from sagactl.core.values.model import to_printed_json

        self.write(to_printed_json(value) + "\n")

    def flush(self) -> None:
        pass

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self, highlight=False, markup=False, emoji=False)  # type: ignore[arg-type]

    def live(self, transient: bool) -> "Live":
        """A part of the screen that is redrawn in place. A `transient` one is wiped at the end."""
        from rich.live import Live

        return Live(
            console=self.console,
            transient=transient,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def show(self, lines: Iterable[Line], fit: bool = False) -> None:
        """`fit` cuts off the ends that a terminal would wrap. A pipe always gets whole lines."""
        if self.isatty():
            for line in lines:
                text = styled(line)
                if fit:
                    text.truncate(self.console.width, overflow="ellipsis")
                self.console.print(text, soft_wrap=True)
        else:
            self.write("".join([f"{unstyled(line)}\n" for line in lines]))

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
