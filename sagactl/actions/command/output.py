"""Reads a command's output file, in bounded memory whatever the command writes."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations
from typing import BinaryIO

from sagactl.actions.command.capture import HEAD_BYTES, PIECE_BYTES, POSITION_BYTES, pieces_of
from sagactl.actions.command.live_file import LiveFile, OnOutput
from sagactl.actions.command.outcomes import NOT_KEPT
from sagactl.actions.results import KEPT_CHARS, MAX_RESULT_BYTES, TOO_LONG, start_of_unfinished
from sagactl.secrets.masking.open_line import open_line
from sagactl.secrets.masking.screen import as_seen
from sagactl.secrets.masking.split_secrets import pieces_in, unfinished_from, without_pieces
from sagactl.secrets.masking.vault import Vault

_LONGEST_LINE_CHARS = 8 * 2**10
_LONGEST_BACKLOG_BYTES = PIECE_BYTES
# The pieces of a secret are recognised up to this far apart.
_RECENT_CHARS = 8 * 2**10


def read_output(
    path: str, vault: Vault, size: int | None = None, content: bytes | None = None
) -> tuple[str, str | None]:
    """The output, or its ends and why it is not whole. `size` is how much the command wrote."""
    if content is not None:
        return _decode(content), None
    stored, span = _size(path), 4 * (KEPT_CHARS + vault.longest)
    size = stored if size is None else size
    if stored == size <= MAX_RESULT_BYTES and len(data := _read(path, 0, size)) == size:
        return _decode(data), None
    start, end = _decode(_read(path, 0, span)), _read(path, max(size - span, 0), span)
    if stored == size and len(end) == min(span, size):
        head, tail = vault.head(start, KEPT_CHARS), vault.tail(_decode(end), KEPT_CHARS)
        return f"{head}\n[… the middle of {size:,} bytes is left out …]\n{tail}", TOO_LONG
    head = start_of_unfinished(start, vault)
    return f"{head}\n[… the rest of {size:,} bytes was not kept …]", NOT_KEPT


class Follower:
    """Hands out an output file's lines as they come, masked."""

    def __init__(self, path: str, vault: Vault) -> None:
        self._path = path
        self._vault = vault
        self._position = 0
        # The rest of the current line is not to be shown.
        self._skipping = False
        # Unmasked: the end of what has been handed out, and the end of all that has been read.
        self._recent = self._seen = ""
        # Whether `_seen` has the start of its last line.
        self._has_start = True
        # The command's other stream, which may hold another piece of the same secret.
        self._other: Follower | None = None

    @classmethod
    def of_streams(cls, paths: dict[str, str], vault: Vault) -> "dict[str, Follower]":
        followers = {name: cls(path, vault) for name, path in paths.items()}
        for one, other in permutations(followers.values(), 2):
            one._other = other
        return followers

    def new_lines(self, is_last_look: bool = False, content: bytes | None = None) -> list[str]:
        """`content` is the whole output, where it is known without the file."""
        lines = []
        size = _size(self._path) if content is None else len(content)
        if size - self._position > _LONGEST_BACKLOG_BYTES:
            skipped = size - self._position - KEPT_CHARS
            lines.append(f"[… {skipped:,} bytes came too fast to show …]")
            self._position, self._skipping = self._position + skipped, True
        if content is None:
            data = _read(self._path, self._position, size - self._position)
        else:
            data = content[self._position :]
        self._seen = self._recent + _decode(data[-_RECENT_CHARS:])
        *whole, rest = data.split(b"\n")
        self._has_start = len(rest) < _RECENT_CHARS and (bool(whole) or not self._skipping)
        if rest and (is_last_look or len(rest) > 4 * (_LONGEST_LINE_CHARS + self._vault.longest)):
            whole, rest = [*whole, rest], b""
        if not whole:
            return lines
        self._position += len(data) - len(rest)
        whole = whole[self._skipping :]
        self._skipping = not rest and not data.endswith(b"\n")
        if whole:
            masked = self._masked(whole, may_wait=not (is_last_look or self._skipping))
            if self._skipping and not is_last_look:
                # The last line goes on, so it may end in half a secret.
                line = masked.pop()
                limit = min(_LONGEST_LINE_CHARS, max(len(line) - self._vault.longest, 0))
                start = self._vault.head(line, limit)
                masked.append(f"{start[: unfinished_from(start, self._vault)]}…")
            if masked:
                seen = as_seen(self._vault.mask("\n".join(masked)))
                lines += map(_shorten, self._vault.mask(seen).split("\n"))
        return lines

    def show(self, on_output: OnOutput, name: str, is_last: bool, content: bytes | None) -> None:
        before = self._seen
        if lines := self.new_lines(is_last, content):
            on_output(name, lines)
        if isinstance(on_output, LiveFile) and self._seen != before:
            on_output.redraw(name, self.progress)

    def progress(self) -> str:
        """What can be shown of a line that has not ended."""
        other = self._other._seen if self._other else ""
        return open_line(self._seen, other, self._vault, self._has_start and not self._skipping)

    def _masked(self, whole: list[bytes], may_wait: bool) -> list[str]:
        """Masks secrets that come in pieces. Lines that may end in the start of one can wait."""
        start, vault = len(self._recent), self._vault
        text = self._recent + _decode(b"\n".join(whole)) + "\n"
        end = len(text)
        if may_wait:
            tail = max(end - _RECENT_CHARS, 0)
            end = max(text.rfind("\n", 0, tail + unfinished_from(text[tail:], vault)) + 1, start)
            waiting = whole[len(whole) - text.count("\n", end) :]
            self._position -= sum(len(line) + 1 for line in waiting)
        pieces = pieces_in(text, self._other._seen if self._other else "", vault)
        self._recent = text[:end][-_RECENT_CHARS:]
        return without_pieces(text, pieces, start, end).split("\n")[:-1]


def _shorten(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE_CHARS else f"{line[:_LONGEST_LINE_CHARS]}…"


def _size(path: str) -> int:
    """How far into the stream the files reach."""
    try:
        size = os.stat(path).st_size
    except FileNotFoundError:
        return 0
    if size != HEAD_BYTES:
        return size
    return max((end for _, _, end in _files(path)), default=0)


def _read(path: str, start: int, length: int) -> bytes:
    """Reads a span of the stream, up to the first part that is not stored."""
    if length <= 0:
        return b""
    parts = []
    for file, first, end in _files(path):
        if first < start + length and start < end:
            file.seek(max(start - first, 0), os.SEEK_CUR)
            begin = max(start, first)
            parts.append((begin, file.read(min(end, start + length) - begin)))
    data = b""
    for begin, part in sorted(parts):
        if begin == start + len(data):
            data += part
    return data


def _files(path: str) -> Iterator[tuple[BinaryIO, int, int]]:
    """Each file of a stream, at its first byte of output, with the span that it holds."""
    for name in (path, *pieces_of(path)):
        with suppress(FileNotFoundError), open(name, "rb") as file:
            header = file.read(0 if name == path else POSITION_BYTES)
            if name == path or len(header) == POSITION_BYTES:
                first = int.from_bytes(header)
                yield file, first, first + os.fstat(file.fileno()).st_size - len(header)


def _decode(data: bytes) -> str:
    """Bytes that are not UTF-8 survive, so a later command gets exactly what this one wrote."""
    return data.decode(errors="surrogateescape")
