"""Limits on a pattern's size and time, and ECMA-262's `$` and `\\d` for a schema's patterns."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

TIMEOUT_S = 1
TOO_SLOW = f"takes over the limit of {TIMEOUT_S}s"
_MAX_WRITTEN_OUT = 100_000
_ESCAPE_OR_SET = r"\\.|\[\^?\]?(?:\\.|[^\\\]])*\]"
_TOKEN = re.compile(_ESCAPE_OR_SET + r"|\(\?#[^)]*\)|\{0*(\d+)(?:,\d*)?\}|.", re.DOTALL)
_VERBOSE = re.compile(r"\(\?\w*x")
_IGNORED = re.compile(rf"({_ESCAPE_OR_SET})|\s|#.*")
_ASCII_DIGITS = {r"\d": r"\p{PosixDigit}", r"\D": r"\P{PosixDigit}"}


class PatternError(ValueError):
    """The pattern gives no verdict."""


@lru_cache(maxsize=256)
def check_repeats(pattern: str) -> None:
    """The library writes out each counted repeat when it compiles, and that cannot be timed out."""
    if _VERBOSE.search(pattern):
        # There, spaces and comments may stand inside a count, or between it and what it repeats.
        _check_size(_IGNORED.sub(lambda match: match[1] or "", pattern))
    _check_size(pattern)


def _check_size(pattern: str) -> None:
    sizes, last_size = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            sizes.append(0)
        elif token[1]:
            sizes[-1] += last_size * max(int(token[1][:10]) - 1, 0)
        elif not token[0].startswith("(?#"):
            last_size = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last_size
        if sizes[-1] > _MAX_WRITTEN_OUT:
            raise PatternError(f"its repeats are over the limit of {_MAX_WRITTEN_OUT:,}")


def _as_ecma(token: re.Match[str]) -> str:
    if token[0] == "$":
        return r"\Z"
    return re.sub(r"\\.", lambda escape: _ASCII_DIGITS.get(escape[0], escape[0]), token[0])


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    import regex

    check_repeats(pattern)
    try:
        return regex.compile(_TOKEN.sub(_as_ecma, pattern))
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise PatternError(getattr(error, "msg", "it cannot be compiled")) from None


def matches(pattern: str, text: str) -> bool:
    try:
        return compile_pattern(pattern).search(text, timeout=TIMEOUT_S) is not None
    except TimeoutError:
        fix = "rewrite it without a repeat inside a repeat"
        raise PatternError(f"the pattern {pattern!r} {TOO_SLOW}; {fix}") from None
