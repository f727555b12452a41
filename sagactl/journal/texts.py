"""The table of long texts. Each is compressed, and its event holds a checksum in its place."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict
from zlib import crc32

from sagactl.core.events import Event
from sagactl.core.values.stored_text import StoredText, long_texts_in, texts_in, with_fields
from sagactl.errors import JournalError
from sagactl.journal.records import RunRecord
from sagactl.journal.store import Store, Tables
from sagactl.secrets.masking.tokens import OPEN, TOKEN

INSERT_TEXT = "INSERT INTO texts VALUES (?, ?, ?, ?)"
# On JSON and logs, the next few levels take longer and save nothing.
_LEVEL = 1


class TextRow(NamedTuple):
    run: int
    seq: int
    field: str
    body: bytes


class _Note(TypedDict):
    # Of the compressed text, so that neither a damaged one nor another's passes for it.
    crc: int
    tokens: NotRequired[list[str]]


# Gives the body with this run, `seq` and field, if there is one.
Fetch = Callable[[int, int, str], object]


def stored_body(db: Store | Tables, run: int, seq: int, field: str) -> object:
    sql = "SELECT body FROM texts WHERE run = ? AND seq = ? AND field = ?"
    return next((body for (body,) in db.rows(sql, [run, seq, field])), None)


def set_apart(run: RunRecord, event: Event) -> tuple[Event, list[TextRow]]:
    """A sealed event as it is stored, and the rows that must be in the same commit."""
    notes, rows = {}, []
    for field, text in long_texts_in(event).items():
        from zstandard import compress

        body = compress(text.encode(errors="surrogatepass"), _LEVEL)
        notes[field] = note = _Note(crc=crc32(body))
        if OPEN in text:
            note["tokens"] = list(dict.fromkeys(token[0] for token in TOKEN.finditer(text)))
        rows.append(TextRow(run.number, event.seq, field, body))
    return with_fields(event, notes), rows


def attached(run: RunRecord, event: Event, fetch: Fetch) -> Event:
    """A stored event, with a way to load each text that it has a note of."""
    texts = {
        field: StoredText(
            partial(_load, fetch, run, event.seq, event.step, field, note.get("crc")),
            note.get("tokens", ()),
        )
        for field, note in texts_in(event, dict).items()
    }
    return with_fields(event, texts)


def _load(fetch: Fetch, run: RunRecord, seq: int, step: str | None, field: str, crc: object) -> str:
    from zstandard import decompress

    body = fetch(run.number, seq, field)
    if not isinstance(body, bytes) or crc32(body) != crc:
        fault = "missing from" if body is None else "damaged in"
        raise JournalError(
            f"the {field} of {step} (run {run.id}, event {seq}) is {fault} the journal"
        )
    return decompress(body).decode(errors="surrogatepass")
