"""Finds which of many texts occur in another, in a time that does not grow with their number."""

from collections.abc import Iterator

_FEW = 256
_GRAM = 4


class Needles:
    __slots__ = ("_by_gram", "_direct", "longest")

    def __init__(self) -> None:
        # Up to a point, a search for each in turn is quicker than any index.
        self._direct: list[str] = []
        self._by_gram: dict[str, list[str]] = {}
        self.longest = 0

    def add(self, needle: str) -> None:
        self.longest = max(self.longest, len(needle))
        last = len(needle) - _GRAM
        if len(self._direct) < _FEW or last < 0:
            self._direct.append(needle)
            return
        # Filed under its least common piece, since tokens tend to start and end alike.
        grams = (needle[start : start + _GRAM] for start in range(0, last + 1, last // 16 + 1))
        rarest = min(grams, key=lambda gram: len(self._by_gram.get(gram, ())))
        self._by_gram.setdefault(rarest, []).append(needle)

    def found_in(self, text: str) -> Iterator[str]:
        yield from filter(text.__contains__, self._direct)
        if self._by_gram:
            grams = {text[start : start + _GRAM] for start in range(len(text) - _GRAM + 1)}
            for gram in sorted(self._by_gram.keys() & grams):
                yield from filter(text.__contains__, self._by_gram[gram])
