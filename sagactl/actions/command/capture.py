"""Writes a command's output to files of bounded size. The supervisor loads it, so it is light.

The first file has the start of the stream. What follows goes to two more files in turn, each of
which begins with its position in the stream. They are only appended to, or replaced whole, so they
can be read at any moment. So the first 4 MiB are kept, and the last 1 to 2 MiB.
"""

import os

HEAD_BYTES = 4 * 2**20
PIECE_BYTES = 2**20
POSITION_BYTES = 8
# Output this short is also kept in the status file, whose one block is there on a full disk too.
SHORT_BYTES = 1500


def pieces_of(path: str) -> tuple[str, str]:
    return f"{path}.0", f"{path}.1"


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


class Capture:
    def __init__(self, path: str) -> None:
        self._path = path
        self.size = 0
        # All of the output, or nothing if it is long.
        self.short = b""
        self._has_failed = False

    def take(self, data: bytes) -> None:
        """Never fails: a reader learns of a loss by comparing the files with `size`."""
        position = self.size
        self.size += len(data)
        self.short = self.short + data if self.size <= SHORT_BYTES else b""
        try:
            while data and not self._has_failed:
                written = self._store(data, position)
                data, position = data[written:], position + written
        except OSError:
            # Anything written after a gap would be read as if there were none.
            self._has_failed = True

    def _store(self, data: bytes, position: int) -> int:
        if position < HEAD_BYTES:
            path, used, data, header = self._path, position, data[: HEAD_BYTES - position], b""
        else:
            number, used = divmod(position - HEAD_BYTES, PIECE_BYTES)
            path, data = pieces_of(self._path)[number % 2], data[: PIECE_BYTES - used]
            header = b"" if used else position.to_bytes(POSITION_BYTES)
            if header and os.path.exists(path):
                os.unlink(path)
        # Opened for each write, so that a quiet command costs no descriptor for it.
        fd = os.open(path, os.O_WRONLY | os.O_APPEND | (0 if used else os.O_CREAT), 0o600)
        try:
            write_all(fd, header + data)
        finally:
            os.close(fd)
        return len(data)
