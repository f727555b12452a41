"""From the bytes of an HTTP reply to its status, headers and text."""

import codecs
import re
import zlib

from msgspec import Struct

from sagactl.actions.results import MAX_RESULT_BYTES, TOO_LONG

# The last head: those before it are interim ones, such as `100 Continue`, and trailers may follow.
_HEAD = re.compile(rb"^HTTP/\S+\s+(?!1(?!01))(\d{3})[^\n]*\n((?:[^\r\n][^\n]*\n)*)\r?\n", re.M)
_FOLD = rb"\r?\n[ \t]+"
_CHARSET = r"""(?i);\s*charset\s*=\s*["']?([^\s;,"']+)"""
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class NoReplyError(Exception):
    """The request may have been sent, and no head of a reply came."""


class Reply(Struct, frozen=True):
    status: int
    # The names are in lower case, and the values of a repeated one are joined.
    headers: dict[str, str]
    body: bytes
    # Why the body is only a start: it was too long, or broke off.
    incomplete: str | None

    def text(self) -> tuple[str, str | None]:
        """The body as text, and the reason if that text is only fit to be looked at."""
        body = self.body
        # Plain ASCII reads the same in every charset. NUL and ESC may be UTF-16 or ISO-2022.
        if body.isascii() and b"\0" not in body and b"\x1b" not in body:
            return body.decode(), None
        declared = re.search(_CHARSET, self.headers.get("content-type", ""))
        charset = _charset(body, declared[1] if declared else "utf-8")
        try:
            return body.decode(charset), None
        except UnicodeError:
            name = charset.removesuffix("-sig").upper()
            return body.decode(charset, "replace"), f"the body is not valid {name}"


class Collector:
    """Gathers a reply as it arrives."""

    def __init__(self) -> None:
        self.head: list[bytes] = []
        # Whether its Content-Encoding is undone already.
        self.is_decoded = False
        self._chunks: list[bytes] = []
        self._size = 0

    def add(self, chunk: bytes) -> int:
        """Taking less than the whole chunk ends the transfer."""
        self._chunks.append(chunk)
        self._size += len(chunk)
        return len(chunk) if self._size <= MAX_RESULT_BYTES else 0

    def announced(self) -> tuple[int, int]:
        """The status, and the body's length or else 0. Both are 0 until the head is whole."""
        if (head := _HEAD.search(b"".join(self.head))) is None:
            return 0, 0
        length = _headers(head[2]).get("content-length", "")
        return int(head[1]), int(length) if length.isdecimal() else 0

    def take(self, error: str | None = None) -> Reply:
        """Empties the collector for the next reply. `error` is why the transfer ended early."""
        head, body = _HEAD.search(b"".join(self.head)), b"".join(self._chunks)
        self.head.clear()
        self._chunks, self._size = [], 0
        if head is None:
            raise NoReplyError(error or "the connection was closed within the headers")
        headers = _headers(head[2])
        encoding = headers.pop("content-encoding", "").lower()
        is_too_long = len(body) > MAX_RESULT_BYTES
        if body and not self.is_decoded and encoding in ("gzip", "x-gzip", "deflate"):
            body, fault = _inflate(body)
            error = error or fault
        if is_too_long or len(body) > MAX_RESULT_BYTES:
            incomplete: str | None = TOO_LONG
        else:
            incomplete = error and f"it broke off ({error})"
        return Reply(int(head[1]), headers, body, incomplete)


def _headers(raw: bytes) -> dict[str, str]:
    if b"\n " in raw or b"\n\t" in raw:
        raw = re.sub(_FOLD, b" ", raw)
    lines = raw.decode().split("\n") if raw.isascii() else [*map(_header_text, raw.split(b"\n"))]
    headers: dict[str, str] = {}
    for line in lines[:-1]:
        name, _, value = line.partition(":")
        name, value = name.rstrip().lower(), value.strip(" \t\r")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _inflate(packed: bytes) -> tuple[bytes, str | None]:
    """Stops just past the limit on a result, however much more the data would grow."""
    body = bytearray()
    # A gzip body may be several streams, one after another.
    while packed and len(body) <= MAX_RESULT_BYTES:
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            body += inflater.decompress(packed, MAX_RESULT_BYTES + 1 - len(body))
        except zlib.error as error:
            return bytes(body), str(error)
        if not inflater.eof:
            return bytes(body), "the compressed data ends too soon"
        packed = inflater.unused_data
    return bytes(body), None


def _header_text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")


def _charset(content: bytes, declared: str) -> str:
    for mark, charset in _MARKS.items():
        if content.startswith(mark):
            return charset
    try:
        charset = codecs.lookup(declared).name
        b"a".decode(charset, "replace")  # Not every codec is a charset.
    except (LookupError, ValueError):
        return "utf-8"
    if charset in ("utf-16", "utf-32"):
        # With no mark, the zeros in ASCII characters give the byte order away.
        width = 2 if charset == "utf-16" else 4
        is_little = content[width - 1 :: width].count(0) > content[::width].count(0)
        return f"{charset}-{'le' if is_little else 'be'}"
    return charset
