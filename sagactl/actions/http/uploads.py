"""Streams a request's body from files."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, cast

import httpx
from msgspec.structs import replace

from sagactl.actions.http.transport import WireRequest
from sagactl.core.calls import Call
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.values.json_types import Fields

_CHUNK_BYTES = 2**18


class _File:
    """Reading fails once the file has changed, so no service gets a mix of two versions whole."""

    def __init__(self, path: str, opened: ExitStack) -> None:
        self._path, self.digest = path, hashlib.sha256()
        try:
            # Opening a pipe would otherwise wait for a writer.
            self._fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from None
        opened.callback(os.close, self._fd)
        self._first = os.fstat(self._fd)
        self.size = self.left = self._first.st_size
        # Files under /proc claim to be empty.
        if not stat.S_ISREG(self._first.st_mode) or (not self.size and os.read(self._fd, 1)):
            raise ValueError(f"cannot read {path}: it is not a regular file")

    def fileno(self) -> int:
        return self._fd

    def read(self, most: int = _CHUNK_BYTES) -> bytes:
        try:
            chunk, now = os.read(self._fd, min(most, self.left)), os.fstat(self._fd)
        except OSError as error:
            raise ValueError(f"cannot read {self._path}: {error.strerror}") from None
        is_same = (now.st_size, now.st_mtime_ns) == (self.size, self._first.st_mtime_ns)
        if not is_same or (self.left and not chunk):
            raise ValueError(f"{self._path} changed while it was being sent")
        self.left -= len(chunk)
        self.digest.update(chunk)
        return chunk


class Upload:
    """Raises `ValueError` if a file cannot be read. `opened` closes the files."""

    def __init__(self, call: Call, payload: Fields, opened: ExitStack) -> None:
        self._file: _File | None = None
        self._fault: str | None = None
        self._unsent = memoryview(b"")
        self._boundary = ""
        self._chunks: Iterator[bytes]
        if "body_file" in payload:
            self._file = _File(str(payload["body_file"]), opened)
            self.size, self._chunks = self._file.size, iter(self._file.read, b"")
            return
        # A repeat under the same key must be the same bytes.
        self._boundary = hashlib.sha256(call.key.encode()).hexdigest()[:32]
        parts = cast("list[dict[str, str]]", payload["multipart"])
        form = httpx.Request(
            "POST",
            "",
            headers={"content-type": f"multipart/form-data; boundary={self._boundary}"},
            # As files even if they are text, since httpx would put text first.
            files=[
                (part["name"], (part.get("filename"), _content(part, opened), part.get("type")))
                for part in parts
            ],
        )
        self.size = int(form.headers["content-length"])
        self._chunks = filter(None, cast(httpx.SyncByteStream, form.stream))

    def added_to(self, request: WireRequest) -> WireRequest:
        headers = request.headers.copy()
        if (length := headers.pop("content-length", str(self.size))) != str(self.size):
            raise ValueError(f"Content-Length is {length}, and the body has {self.size} bytes")
        given = headers.setdefault("content-type", "application/octet-stream")
        if self._boundary:
            if "boundary=" in given.lower():
                raise ValueError("leave the boundary out of Content-Type, since sagactl adds it")
            # Any other type is one that `defaults` sets for the saga's other requests.
            kind = given if given.lower().startswith("multipart/") else "multipart/form-data"
            headers["content-type"] = f"{kind}; boundary={self._boundary}"
        return replace(request, headers=headers, source=self)

    def read(self, most: int) -> bytes | None:
        try:
            chunk = self._unsent or memoryview(next(self._chunks, b""))
        except ValueError as error:
            self._fault = str(error)
            return None
        self._unsent = chunk[most:]
        return bytes(chunk[:most])

    def judge(self, outcome: Outcome) -> Outcome:
        if self._fault:
            # The service may have kept the part that it got.
            return Outcome(Ending.UNCLEAR, error=self._fault)
        file = self._file
        if file and not file.left and outcome.result and outcome.effect is Effect.APPLIED:
            outcome.result.update({"size": file.size, "sha256": file.digest.hexdigest()})
        return outcome


def _content(part: dict[str, str], opened: ExitStack) -> IO[bytes] | bytes:
    if not part.get("type", "").isprintable():
        raise ValueError(f"the type of part {part['name']} has a control character in it")
    if "file" in part:
        return cast("IO[bytes]", _File(part["file"], opened))
    return part["text"].encode(errors="surrogateescape")
