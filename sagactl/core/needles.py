"""Finds which of many texts (the needles) occur in another, without a pass over it for each."""

from functools import lru_cache

from sagactl.core.derived import to_bytes

# An automaton is given only a piece of each needle, since a needle may be megabytes long.
_PIECE_CHARS = 12
# The library lists every match, and in repetitive text each character can end several.
_BLOCK_CHARS = 2**16
# The quickest kind of automaton takes several kilobytes for each needle.
_MOST_FOR_DFA = 1000
# Up to these limits, searching for each needle in turn is quicker than making an automaton.
_FEW_NEEDLES = 1000
_FEW_COMPARISONS = 500_000
_MERGED_AT_ONCE = 8


class _Index:
    def __init__(self, needles: tuple[str, ...]) -> None:
        from ahocorasick_rs import BytesAhoCorasick, Implementation

        self.needles = needles
        by_piece: dict[str, list[int]] = {}
        for number, needle in enumerate(needles):
            # The first piece that no other needle has taken, since tokens tend to start alike.
            for start in range(0, max(len(needle) - _PIECE_CHARS, 0) + 1, len(needle) // 64 + 1):
                if (piece := needle[start : start + _PIECE_CHARS]) not in by_piece:
                    break
            by_piece.setdefault(piece, []).append(number)
        self._candidates = list(by_piece.values())
        kind = Implementation.DFA if len(needles) <= _MOST_FOR_DFA else Implementation.ContiguousNFA
        # In bytes, because the library refuses a text with half a surrogate pair in it.
        self._automaton = BytesAhoCorasick(map(to_bytes, by_piece), implementation=kind)

    def found_in(self, text: str) -> list[str]:
        pieces: set[int] = set()
        for start in range(0, len(text), _BLOCK_CHARS):
            block = to_bytes(text[start : start + _BLOCK_CHARS + _PIECE_CHARS])
            matches = self._automaton.find_matches_as_indexes(block, overlapping=True)
            pieces.update([piece for piece, _, _ in matches])
        numbers = sorted(number for piece in pieces for number in self._candidates[piece])
        return [self.needles[number] for number in numbers if self.needles[number] in text]


# The runs of a batch have the same secrets.
_index_of = lru_cache(maxsize=16)(_Index)


class Needles:
    __slots__ = ("_indexes", "_unindexed", "longest")

    def __init__(self) -> None:
        self._indexes: list[_Index] = []
        self._unindexed: list[str] = []
        self.longest = 0

    def add(self, *needles: str) -> None:
        self.longest = max([self.longest, *map(len, needles)])
        self._unindexed += needles

    def found_in(self, text: str) -> list[str]:
        """In the order in which they were added."""
        count = len(self._unindexed)
        if count > _FEW_NEEDLES or count * len(text) > _FEW_COMPARISONS:
            self._index()
        found = [needle for index in self._indexes for needle in index.found_in(text)]
        return [*found, *filter(text.__contains__, self._unindexed)]

    def _index(self) -> None:
        """An automaton cannot be added to, so there are several, and those of like size merge."""
        indexes = self._indexes
        needles, self._unindexed = tuple(self._unindexed), []
        others = _MERGED_AT_ONCE - 1
        while len(indexes) >= others and len(indexes[-others].needles) < 2 * len(needles):
            for _ in range(others):
                needles = indexes.pop().needles + needles
        indexes.append(_index_of(needles))
