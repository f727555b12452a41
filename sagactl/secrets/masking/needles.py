"""Finds which of many texts (the needles) occur in another, without a pass over it for each.

An automaton searches fastest, but is slow to make and cannot be added to. So new needles go
without one, until searching for them has cost as much as making it would.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from threading import Lock

# A needle may be megabytes long, so it is filed under a piece, of the first size that fits.
_PIECE_SIZES = (12, 6, 4, 1)
_MERGED_AT_ONCE = 8
# For more, it is quicker to look up each piece of the text than to search for each needle.
_FEW_NEEDLES = 400
# Costs, in characters of a search for one needle.
_SEARCH_COST, _AUTOMATON_COST, _COST_PER_NEEDLE = 100, 3_000_000, 15_000


class _Index:
    def __init__(self, pieces: tuple[str, ...]) -> None:
        from ahocorasick import Automaton  # type: ignore[import-not-found]

        self.size, self._automaton = len(pieces), Automaton()
        for piece in pieces:
            self._automaton.add_word(piece, piece)
        self._automaton.make_automaton()

    def pieces_in(self, text: str) -> set[str]:
        return {piece for _, piece in self._automaton.iter(text)}


# The runs of a batch tend to add the same needles.
_index_of = lru_cache(maxsize=16)(_Index)


class Needles:
    __slots__ = (
        "_by_piece",
        "_indexed",
        "_indexes",
        "_lock",
        "_needles",
        "_pieces",
        "_shared",
        "_sizes",
        "_spent",
        "longest",
    )

    def __init__(self, shared: "Needles | None" = None) -> None:
        """It starts with the needles of `shared`, which must get no more."""
        self._shared = shared
        self.longest: int = shared.longest if shared else 0
        self._needles: list[str] = []
        # The piece of each needle that has been filed, and the numbers of those under each piece.
        self._pieces: list[str] = []
        self._by_piece: dict[str, tuple[int, ...]] = {}
        self._sizes: set[int] = set()
        self._indexes: list[_Index] = []
        self._indexed = self._spent = 0
        # A search may file and index, and runs in several threads can share one.
        self._lock = Lock()

    def add(self, *needles: str) -> None:
        self.longest = max([self.longest, *map(len, needles)])
        self._needles += needles

    def found_in(self, text: str) -> list[str]:
        """In the order in which they were added."""
        return list(filter(text.__contains__, self.likely_in(text)))

    def likely_in(self, text: str) -> list[str]:
        """All that are in it, and maybe more. To be sure of one takes a pass over the text."""
        likely = self._shared.likely_in(text) if self._shared else []
        if self._needles:
            with self._lock:
                likely += self._candidates(text)
        return likely

    def _candidates(self, text: str) -> list[str]:
        if new := len(self._needles) - self._indexed:
            self._spent += (len(text) + _SEARCH_COST) * min(new, _FEW_NEEDLES)
            if self._spent > _AUTOMATON_COST + new * _COST_PER_NEEDLE:
                self._index()
            elif new > _FEW_NEEDLES:
                self._file()
                pieces = {text[at : at + size] for size in self._sizes for at in range(len(text))}
                return self._filed_under(self._by_piece.keys() & pieces, len(self._needles))
        pieces = set()
        for index in self._indexes:
            pieces |= index.pieces_in(text)
        older = self._filed_under(pieces, self._indexed) if pieces else []
        return older + self._needles[self._indexed :]

    def _filed_under(self, pieces: Iterable[str], end: int) -> list[str]:
        numbers = sorted(number for piece in pieces for number in self._by_piece[piece])
        return [self._needles[number] for number in numbers if number < end]

    def _file(self) -> None:
        by_piece, pieces = self._by_piece, self._pieces
        for number, needle in enumerate(self._needles[len(pieces) :], len(pieces)):
            for size in _PIECE_SIZES:
                if size <= len(needle):
                    break
            # A piece that no other needle has taken, since tokens tend to start or end alike.
            if (piece := needle[:size]) in by_piece:
                for start in range(len(needle) - size, 0, -(len(needle) // 16 + 1)):
                    if (piece := needle[start : start + size]) not in by_piece:
                        break
            by_piece[piece] = (*by_piece.get(piece, ()), number)
            pieces.append(piece)
            self._sizes.add(size)

    def _index(self) -> None:
        """Indexes of like size merge, so that there are few."""
        self._file()
        indexes, start, end = self._indexes, self._indexed, len(self._needles)
        others = _MERGED_AT_ONCE - 1
        while len(indexes) >= others and indexes[-others].size < 2 * (end - start):
            start -= sum(indexes.pop().size for _ in range(others))
        indexes.append(_index_of(tuple(self._pieces[start:])))
        self._indexed, self._spent = end, 0


def replaced(text: str, needles: list[str], replace: Callable[[str], str]) -> str:
    """From left to right, and the longest where several start at one place."""
    if len(needles) > _FEW_NEEDLES:
        return _replaced_by_lookup(text, needles, replace)
    if text in (found := [needle for needle in needles if needle in text]):
        return replace(text)
    pattern = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    return re.sub(pattern, lambda match: replace(match[0]), text) if found else text


def places_of(text: str, needles: Collection[str]) -> Iterator[tuple[int, str]]:
    """Where each starts. One may be left out where a longer one starts too."""
    if len(needles) > _FEW_NEEDLES:
        return _looked_up(text, needles, may_overlap=True)
    return ((m.start(), needle) for needle in needles for m in re.finditer(re.escape(needle), text))


def _replaced_by_lookup(text: str, needles: list[str], replace: Callable[[str], str]) -> str:
    parts, done = [], 0
    for at, needle in _looked_up(text, needles, may_overlap=False):
        parts += [text[done:at], replace(needle)]
        done = at + len(needle)
    return "".join([*parts, text[done:]])


def _looked_up(text: str, needles: Collection[str], may_overlap: bool) -> Iterator[tuple[int, str]]:
    """The longest at each place. A pattern would try each of its alternatives at each place."""
    known, size = set(needles), min(map(len, needles))
    lengths: dict[str, dict[int, None]] = {}
    for needle in sorted(known, key=len, reverse=True):
        lengths.setdefault(needle[:size], {})[len(needle)] = None
    done = 0
    for at in range(len(text)):
        for length in lengths.get(text[at : at + size], ()) if at >= done else ():
            # A whole reading is a needle too, and would be copied at each line that starts like it.
            if at + length <= len(text) and (piece := text[at : at + length]) in known:
                yield at, piece
                done = 0 if may_overlap else at + length
                break
