"""Works out what a pasted text could stand for. Every engine searches by this."""

import re
from collections.abc import Collection
from typing import NamedTuple

from sagactl.core.identity import ALPHABET, CORRELATION_KEY, ID_LENGTH, spell_id
from sagactl.journal.indexes import LONGEST_ERROR_CHARS, input_term
from sagactl.journal.records import storable

_TRACE = re.compile(r"\b[0-9a-f]{32}\b")
_UUID = re.compile(r"\b([0-9a-f]{8})-([0-9a-f]{4})-8([0-9a-f]{3})-8[0-9a-f]{3}-[0-9a-f]{12}\b")
_ID = re.compile(rf"\b[{ALPHABET}]{{{ID_LENGTH}}}\b")
# A shorter one would start too many ids to mean any.
_ID_START = re.compile(f"[{ALPHABET}]{{3,{ID_LENGTH}}}")
_LABELLED = re.compile(r"""["']?([\w.-]+)["']?\s*[:=]\s*(.+)""", re.DOTALL)
_QUOTED = re.compile(r"""["'`“‘](.+)["'`”’][,;]?""", re.DOTALL)  # noqa: RUF001
# How a page spells out what it cannot show.
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|[nrt])")
_MOST_IDS = 8
# Colour codes take room in a stored error, so less of it may be left than a page shows.
_LOOSE_CHARS, _FEWEST_LOOSE_WORDS = 200, 3


class Pasted(NamedTuple):
    # As it was given, and without its quotes. A run that has one for its id or key is the answer.
    wholes: list[str]
    # The two sides of `name=value` or of `Header: value`.
    label: str | None
    value: str | None

    @classmethod
    def of(cls, text: str) -> "Pasted":
        text = storable(text.strip())
        wholes = list(dict.fromkeys([text, _unquoted(text)]))
        parts = _LABELLED.fullmatch(text) or _LABELLED.fullmatch(wholes[-1])
        return cls(wholes, parts[1], _unquoted(parts[2])) if parts else cls(wholes, None, None)

    def run_keys(self, is_whole: bool = False) -> list[str]:
        texts = self.wholes if is_whole or not self.value else [*self.wholes, self.value]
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

    def input_terms(self, names: Collection[str]) -> set[int]:
        terms = {input_term(name, text) for name in names for text in self.wholes}
        return terms | {input_term(self.label, self.value)} if self.label else terms

    @property
    def error_patterns(self) -> list[list[str]]:
        """Pieces that an error has in this order. The first pattern that any error fits is used.

        The second is for an error as it was shown: cut short, rewrapped or without its colours.
        """
        lower = self.wholes[-1].lower().removesuffix("…")
        words = re.findall(r"\w+", _ESCAPE.sub(" ", lower)[:_LOOSE_CHARS])
        whole = [lower[:LONGEST_ERROR_CHARS] or "…"]
        return [whole, words] if len(words) >= _FEWEST_LOOSE_WORDS else [whole]


def fits(error: str, pieces: list[str]) -> bool:
    rest = error.lower()
    for piece in pieces:
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return True


def _unquoted(text: str) -> str:
    return match[1] if (match := _QUOTED.fullmatch(text)) else text
