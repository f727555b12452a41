"""The secrets that a process has fetched, and the marks that stand for them in results.

A later process may fetch another value, so it cannot be asked to unseal these. A mark is plain
text instead: the JSON around it still parses, and only a call that would send the mark itself
needs the value back.
"""

import re
from collections.abc import Iterable

from sagactl.secrets.masking.needles import Needles
from sagactl.secrets.masking.spellings import check_of, spellings

# Private-use characters. An opener from outside is kept as an empty mark, so none can be forged.
MARK_OPEN, _CLOSE = "\ue002", "\ue003"
_MARK = f"{MARK_OPEN}(?:([^{MARK_OPEN}{_CLOSE}:]+):[0-9]+:[0-9a-fA-F]+)?{_CLOSE}"


class Fetched:
    __slots__ = ("_marks", "_needles", "_spellings", "_values")

    def __init__(self) -> None:
        self._values: set[tuple[str, str]] = set()
        self._marks: dict[str, str] = {}
        self._spellings: dict[str, str | None] = {}
        self._needles = Needles()

    @property
    def longest(self) -> int:
        return self._needles.longest

    def spellings(self) -> Iterable[str]:
        return self._marks

    def add(self, name: str, value: str) -> None:
        if (name, value) in self._values:
            return
        self._values.add((name, value))
        check = check_of(name, value)
        for number, spelling in enumerate(spellings(value)):
            mark = f"{MARK_OPEN}{name}:{number}:{check}{_CLOSE}"
            if self._spellings.setdefault(mark, spelling) != spelling:
                # The check is short. Where two values share one, neither is handed out.
                self._spellings[mark] = None
            if spelling and spelling not in self._marks:
                self._marks[spelling] = mark
                self._needles.add(spelling)

    def has(self, name: str, check: str) -> bool:
        return f"{MARK_OPEN}{name}:0:{check}{_CLOSE}" in self._spellings

    def found_in(self, text: str) -> list[str]:
        return self._needles.found_in(text)

    def name_of(self, spelling: str) -> str:
        return marked_in(self._marks[spelling])[0]

    def withhold(self, text: str, kept: Iterable[str], is_from_outside: bool) -> str:
        """`kept` are texts to leave whole, even if a secret is part of one."""
        if is_from_outside:
            text = text.replace(MARK_OPEN, MARK_OPEN + _CLOSE)
        if not (found := self._needles.found_in(text)):
            return text
        longest_first = sorted([*found, *kept], key=len, reverse=True)
        pattern = "|".join([_MARK, *map(re.escape, longest_first)])
        return re.sub(pattern, lambda match: self._marks.get(match[0], match[0]), text)

    def reveal(self, text: str, is_as_received: bool) -> str:
        """The marks of values that this process has not fetched stay."""

        def spelling(match: re.Match[str]) -> str:
            if not match[1]:
                return MARK_OPEN
            known = self._spellings.get(match[0])
            # In a text that was taken out of JSON, an escape may or may not have been meant.
            return known if known and (is_as_received or "\\" not in known) else match[0]

        return re.sub(_MARK, spelling, text) if MARK_OPEN in text else text


def marked_in(text: str) -> list[str]:
    """The names of the secrets whose marks it holds."""
    return [name for name in re.findall(_MARK, text) if name]


def without_marks(text: str, mask: str) -> str:
    return re.sub(_MARK, lambda match: mask if match[1] else MARK_OPEN, text)
