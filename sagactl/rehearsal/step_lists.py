"""Lists of an outline's steps that are counted and sliced without being written out."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from sagactl.rehearsal.outline import OutlineStep


class Span(NamedTuple):
    """Neighbouring leaves, as a slice of `Outline.leaves`."""

    first: int
    end: int
    # The path of a loop's item, if the span stands for these leaves in all the other items.
    item: str = ""


class _Stretch(NamedTuple):
    paths: list[str]
    indexes: range
    item: str

    def names(self, part: slice) -> list[str]:
        other = self.item and self.item.removesuffix("[*]") + "[other]"
        return [self.paths[index].replace(self.item, other) for index in self.indexes[part]]


class StepList(NamedTuple):
    """Some steps, in order, as stretches of one list; there may be too many to write out."""

    stretches: list[_Stretch]

    @property
    def total(self) -> int:
        return sum(len(stretch.indexes) for stretch in self.stretches)

    def first(self, most: int) -> list[str]:
        names: list[str] = []
        for stretch in self.stretches:
            if len(names) < most:
                names += stretch.names(slice(most - len(names)))
        return names

    def last(self) -> str:
        return [name for stretch in self.stretches for name in stretch.names(slice(-1, None))][-1]


class Subset:
    """The leaves that have some property, kept so that those in a span are found by bisection."""

    def __init__(self, leaves: list[OutlineStep], has: Callable[[OutlineStep], bool]) -> None:
        self._places = [place for place, leaf in enumerate(leaves) if has(leaf)]
        self._paths = [leaves[place].path for place in self._places]

    def within(self, span: Span) -> range:
        return range(bisect_left(self._places, span.first), bisect_left(self._places, span.end))

    def stretch(self, span: Span, backwards: bool = False) -> _Stretch:
        return _Stretch(self._paths, self.within(span)[:: -1 if backwards else 1], span.item)
