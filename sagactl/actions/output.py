"""Reads a command's output file, in bounded memory whatever the command writes."""

import os

from sagactl.actions.results import KEPT_CHARS, MAX_RESULT_BYTES
from sagactl.core.vault import Vault

_LONGEST_LINE_CHARS = 8 * 2**10
_LONGEST_BACKLOG_BYTES = 2**20


def read_output(path: str, vault: Vault) -> tuple[str, bool]:
    """The output, or its two ends, and whether it is whole."""
    size = _size(path)
    if size <= MAX_RESULT_BYTES:
        return _decode(_read(path, 0, size)), True
    span = 4 * (KEPT_CHARS + vault.longest)
    head = vault.head(_decode(_read(path, 0, span)), KEPT_CHARS)
    tail = vault.tail(_decode(_read(path, max(size - span, 0), span)), KEPT_CHARS)
    return f"{head}\n[… the middle of {size:,} bytes is left out …]\n{tail}", False


class Follower:
    """Hands out an output file's lines as they come, masked."""

    def __init__(self, path: str, vault: Vault) -> None:
        self._path = path
        self._vault = vault
        self._position = 0
        # The rest of the current line is not to be shown.
        self._skipping = False

    def new_lines(self, is_last_look: bool = False) -> list[str]:
        lines = []
        size = _size(self._path)
        if size - self._position > _LONGEST_BACKLOG_BYTES:
            skipped = size - self._position - KEPT_CHARS
            lines.append(f"[… {skipped:,} bytes came too fast to show …]")
            self._position, self._skipping = self._position + skipped, True
        data = _read(self._path, self._position, size - self._position)
        *whole, rest = data.split(b"\n")
        if rest and (is_last_look or len(rest) > 4 * (_LONGEST_LINE_CHARS + self._vault.longest)):
            whole, rest = [*whole, rest], b""
        if not whole:
            return lines
        self._position += len(data) - len(rest)
        whole = whole[self._skipping :]
        self._skipping = not rest and not data.endswith(b"\n")
        if whole:
            masked = self._vault.mask(_decode(b"\n".join(whole))).split("\n")
            if self._skipping and not is_last_look:
                # The last line goes on, so it may end in half a secret.
                masked[-1] = f"{self._vault.head(_decode(whole[-1]), _LONGEST_LINE_CHARS)}…"
            lines += [_shorten(line.removesuffix("\r")) for line in masked]
        return lines


def _shorten(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE_CHARS else f"{line[:_LONGEST_LINE_CHARS]}…"


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def _read(path: str, start: int, length: int) -> bytes:
    if length <= 0:
        return b""
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(length)


def _decode(data: bytes) -> str:
    """Bytes that are not UTF-8 survive, so a later command gets exactly what this one wrote."""
    return data.decode(errors="surrogateescape")
