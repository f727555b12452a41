"""Works out what a pasted text could stand for. Every engine searches by this."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from sagactl.core.identity import ALPHABET, CORRELATION_KEY, ID_LENGTH, spell_id
from sagactl.core.values.json_types import Value
from sagactl.core.values.model import json_reader
from sagactl.journal.records import storable
from sagactl.journal.search.terms import (
    ESCAPE,
    ITEM,
    LONGEST_ERROR_CHARS,
    OWN_NAMES,
    folded,
    terms_for,
)
from sagactl.secrets.masking.tokens import shown

_TRACE = re.compile(r"\b[0-9a-f]{32}\b")
_UUID = re.compile(r"\b([0-9a-f]{8})-([0-9a-f]{4})-8([0-9a-f]{3})-8[0-9a-f]{3}-[0-9a-f]{12}\b")
_ID = re.compile(rf"\b[{ALPHABET}]{{{ID_LENGTH}}}\b")
# A shorter one would start too many ids to mean any.
_ID_START = re.compile(f"[{ALPHABET}]{{3,{ID_LENGTH}}}")
_LABELLED = re.compile(r"""["']?([\w.-]+)["']?(?:\s*[:=]|\s\s|\t)\s*(.+)""", re.DOTALL)
_QUOTED = re.compile(r"""["'`“‘](.+)["'`”’][,;]?""", re.DOTALL)  # noqa: RUF001
# Few searches need the patterns below, so `re` compiles them on first use.
_FIELD = r'(?:inputs\b)?[{,\s]*"([^"]+)":\s*'
# The columns and the words that a summary, an event or the timeline puts before an error or a note.
_HEADING = (
    r"(?:.*?(?:\s\s|\t))??(?:attempt |run |request )?(?:failed(?:, and [a-z ]+)?|stuck|in doubt"
    r"|paused|cancelled|refused|answered late|stops going forward|gave up|escalate:\s+\S+ failed"
    r"|(?:waiting:\s+)?(?:\S+ )?asks(?: until \S+)?|expired):?(?:(?<=:)\s|\s\s|\n)\s*(?=\S)"
)
# What an event puts after a question, and between a person and their note.
_DEADLINE = r" \(until \d[\dtz:.-]+\)$"
_NOTE = r"(?s)(?:^|\s)by (.+?)(?: with \{.*?\}|, with --force)?(: .+)"
# A step's path, as far as the bracket that opens its item.
_BEFORE_ITEM = r"(?<!\S)(\S*\[\d+\]\S*) \("
_MOST_IDS = _MOST_BRACKETS = 8
_MOST_FIELDS = 32
# Colour codes take room in a stored error, so less of it may be left than a page shows.
_LOOSE_CHARS, _FEWEST_LOOSE_WORDS = 200, 3
_read_json = json_reader().raw_decode


class ErrorPattern(NamedTuple):
    # An error has these in this order.
    pieces: list[str]
    # Its run has one of these terms, if it was shown with an item.
    item_terms: set[int] | None = None


class Pasted(NamedTuple):
    # As it was given, and without its quotes. A run that has one for its id or key is the answer.
    wholes: list[str]
    # The two sides of `name=value`, of `Header: value` or of two columns.
    label: str | None
    values: list[str]

    @classmethod
    def of(cls, text: str) -> "Pasted":
        wholes = _readings(storable(text.strip()))
        parts = _LABELLED.fullmatch(wholes[0]) or _LABELLED.fullmatch(wholes[-1])
        return cls(wholes, parts[1], _readings(parts[2])) if parts else cls(wholes, None, [])

    def run_keys(self, is_whole: bool = False) -> list[str]:
        texts = self.wholes if is_whole else [*self.wholes, *self.values]
        texts = list(dict.fromkeys([*texts, *map(folded, texts)]))
        return [start + text for text in texts for start in ("", CORRELATION_KEY)]

    @property
    def ids(self) -> list[str]:
        """Whole ids and starts of ids, also those that idempotency keys spell out."""
        lower = self.wholes[-1].lower()
        ids = [spell_id(int("".join(digits), 16)) for digits in _UUID.findall(lower)]
        ids += _ID.findall(lower)
        return list(dict.fromkeys([lower] if _ID_START.fullmatch(lower) else ids))[:_MOST_IDS]

    @property
    def traces(self) -> list[str]:
        return _TRACE.findall(self.wholes[-1].lower())[:_MOST_IDS]

    def term_choices(self, names: Collection[str]) -> list[list[set[int]]]:
        """A run is found if, in any one of the lists, it has a term of each set."""
        names = {*names, *OWN_NAMES}
        terms = terms_for(names, *self.wholes)
        if self.label:
            terms |= terms_for([self.label], *self.values)
        if (step := re.search(_BEFORE_ITEM, text := self.wholes[-1])) and "): " not in text:
            ends = islice(re.finditer(r"\)", rest := text[step.end() :]), _MOST_BRACKETS)
            terms |= terms_for([ITEM], *(rest[: end.start()] for end in ends))
        fields = [
            terms_for([name] if name in names else names, value)
            for name, value in islice(_fields_in(self.wholes[0]), _MOST_FIELDS)
        ]
        return [[terms], fields] if fields else [[terms]]

    @property
    def error_patterns(self) -> list[ErrorPattern]:
        """The patterns to look for among errors. The first that any error fits is used.

        The later ones are for an error as it was shown: with its item, cut short, rewrapped or
        without its colours. The last is for a note.
        """
        text = whole = re.sub(_DEADLINE, "", shown(self.wholes[-1]).lower())
        text = text[heading.end() :] if (heading := re.match(_HEADING, text)) else text
        readings: list[tuple[str, set[int] | None]] = [(text, None)]
        if step := re.search(_BEFORE_ITEM, text):
            item, _, error = text[step.end() :].partition("): ")
            readings += [(f"{step[1]}: {error}", terms_for([ITEM], item))] if error else []
        exact, loose = [], []
        for reading, terms in readings:
            start = reading.removesuffix("…")
            exact.append(ErrorPattern([start[:LONGEST_ERROR_CHARS] or "…"], terms))
            words = re.findall(r"\w+", re.sub(ESCAPE, " ", start)[:_LOOSE_CHARS])
            loose += [ErrorPattern(words, terms)] if len(words) >= _FEWEST_LOOSE_WORDS else []
        note = re.search(_NOTE, whole)
        notes = [ErrorPattern([(note[1] + note[2])[:LONGEST_ERROR_CHARS]])] if note else []
        return exact + loose[::-1] + notes


def fits(error: str, pieces: list[str]) -> bool:
    for piece in pieces:
        _, found, error = error.partition(piece)
        if not found:
            return False
    return True


def _readings(text: str) -> list[str]:
    """The text as given and, if it is quoted, without its escapes and, last, without its quotes."""
    if not (quoted := _QUOTED.fullmatch(text)):
        return [text]
    readings = [text, quoted[1]]
    with suppress(ValueError):
        unescaped, end = _read_json(text)
        readings[1:1] = [storable(unescaped)] if end > quoted.end(1) else []
    return list(dict.fromkeys(readings))


def _fields_in(text: str) -> Iterator[tuple[str, Value]]:
    """The names and values in a JSON object, or in a piece of one."""
    at = 0
    with suppress(ValueError, RecursionError):
        while name := re.compile(_FIELD).match(text, at):
            value, at = _read_json(text, name.end())
            yield name[1], value
