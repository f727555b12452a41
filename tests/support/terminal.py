"""Runs `sagactl` on a pseudo-terminal, and reads what it draws."""

import os
import pty
import re
import select
import termios
from contextlib import suppress

from tests.support.cli import wait_until

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")


class Terminal:
    def __init__(self, cli, *arguments, lines=24, columns=100):
        self._fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (lines, columns))
        env = {"TERM": "xterm", "LINES": str(lines), "COLUMNS": str(columns)}
        self.process = cli.start(*arguments, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.raw = b""

    @property
    def text(self):
        """All that has been drawn so far, one frame after another."""
        # Linux reports the end of a pseudo-terminal as an error.
        with suppress(OSError):
            while select.select([self._fd], [], [], 0)[0] and (data := os.read(self._fd, 2**16)):
                self.raw += data
        return _CONTROL.sub("", self.raw.decode(errors="replace"))

    def wait_for(self, pattern):
        try:
            return wait_until(lambda: re.search(pattern, self.text))
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{self.text[-2000:]}") from None

    def type(self, text):
        os.write(self._fd, text.encode())

    def finish(self, code):
        """Asserts that it exits so, and returns all that it drew."""
        wait_until(lambda: self.text is not None and self.process.poll() is not None, 60)
        text = self.text
        os.close(self._fd)
        assert self.process.returncode == code, text[-2000:]
        return text
