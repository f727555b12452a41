"""An export's lines, written and read without holding all of a run's long texts at once.

A line is plain JSON. An event with a long text has a tab on each side, which JSON passes over and
holds nowhere else, so a reader can find it without parsing the line.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from hashlib import sha256
from itertools import chain, count
from typing import IO, Any, NamedTuple

from msgspec.structs import asdict

from sagactl.core.events import Event, stored_event
from sagactl.core.values.model import from_stored_json, to_json
from sagactl.core.values.stored_text import StoredText, loaded, long_texts_in, with_fields
from sagactl.errors import UsageError

MAX_LINE_BYTES = 2**30
NOT_A_RUN = "this is not a whole run as `sagactl export` writes it"
_PIECE_BYTES = 2**20
_LINE_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"sagactl_export"')
_FENCE = "\t"
_TAB = re.compile(_FENCE.encode())


def _pieces(head: Mapping[str, object], events: Iterable[Event]) -> Iterator[str]:
    """All of the line but its end, which has the checksum."""
    yield f'{to_json(head)[:-1]},"events":['
    for number, event in enumerate(map(loaded, events)):
        text, comma = to_json(asdict(event)), "," if number else ""
        yield from (comma, _FENCE, text, _FENCE) if long_texts_in(event) else (comma + text,)
    yield "]"


def checksum_and_size(head: Mapping[str, object], events: Iterable[Event]) -> tuple[str, int]:
    """An edited history can still replay, and then skip a compensation or break a report."""
    digest, size = sha256(), 0
    for piece in _pieces(head, events):
        size += len(piece)
        if piece != _FENCE:
            digest.update(piece.encode())
    digest.update(b"}")
    return digest.hexdigest()[:32], size


def line_of(head: Mapping[str, object], events: list[Event]) -> Iterator[str]:
    """A run's line, in pieces. Whatever is wrong with the run is raised before the first."""
    checksum, size = checksum_and_size(head, events)
    end = f',"checksum":"{checksum}"}}\n'
    if size + len(end) > MAX_LINE_BYTES:
        raise UsageError(f"run {head['id']} is over the limit of 1 GiB for an exported run")
    return chain(_pieces(head, events), [end])


class Line(NamedTuple):
    """A line of a file that stays open."""

    place: str
    file: IO[bytes]
    # Where each of its parts between tabs starts, and then where the next line does.
    bounds: list[int]

    def _part(self, number: int) -> bytes:
        start, end = self.bounds[number : number + 2]
        return os.pread(self.file.fileno(), end - start, start)

    def read(self) -> dict[str, Any]:
        """The line's JSON, with None for each event that has a long text. `events` reads those."""
        outside = b"null".join(map(self._part, range(0, len(self.bounds) - 1, 2)))
        whole: dict[str, Any] = from_stored_json(outside.decode("utf-8-sig"))
        return whole

    def events(self, listed: list[dict[str, Any] | None]) -> list[Event]:
        fenced = count(1, 2)
        return [self._fenced(next(fenced)) if e is None else stored_event(**e) for e in listed]

    def _event(self, part: int) -> Event:
        return stored_event(**from_stored_json(self._part(part).decode()))

    def _text(self, part: int, field: str) -> str:
        return long_texts_in(self._event(part))[field]

    def _fenced(self, part: int) -> Event:
        event = self._event(part)
        texts = {f: StoredText(partial(self._text, part, f)) for f in long_texts_in(event)}
        return with_fields(event, texts)


def lines_in(name: str, copy: IO[bytes]) -> Iterator[Line]:
    """The lines, other than blank ones, of a file that `copy_export` has written."""
    position = copy.seek(0)
    for number in count(1):
        bounds, is_blank = [position], True
        while piece := copy.readline(_PIECE_BYTES):
            start = len(piece) - len(piece.lstrip()) if is_blank else 0
            bounds += [position + tab.end() for tab in _TAB.finditer(piece, start)]
            position, is_blank = position + len(piece), is_blank and piece.isspace()
            if piece.endswith(b"\n"):
                break
        if not is_blank:
            yield Line(f"{name}:{number}", copy, [*bounds, position])
        if not piece:
            return


def copy_export(name: str, source: IO[bytes], copy: IO[bytes]) -> None:
    """Stops at the first line that cannot be a run, since the source may have no end."""
    number, size = 1, 0
    while piece := source.readline(_PIECE_BYTES):
        is_blank = piece.isspace() and len(piece) < _PIECE_BYTES
        if not size and not is_blank and not _LINE_START.match(piece):
            raise UsageError(f"{name}:{number}: {NOT_A_RUN}\nnothing was imported")
        size += len(piece)
        if size > MAX_LINE_BYTES:
            raise UsageError(
                f"{name}:{number}: the line is over the limit of 1 GiB\nnothing was imported"
            )
        copy.write(piece)
        if piece.endswith(b"\n"):
            number, size = number + 1, 0
    copy.flush()
