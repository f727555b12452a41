"""A schema's `pattern`, with ECMA-262's `$` and `\\d`, and with a limit on its time."""

import re
from functools import lru_cache
from typing import Any

TIMEOUT_S = 1
TOO_SLOW = f"takes over the limit of {TIMEOUT_S}s"
# The library writes out each counted repeat when it compiles, and that cannot be timed out.
_MAX_WRITTEN_OUT = 100_000
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\\\]])*\]|\{(\d+)(?:,\d*)?\}|.", re.DOTALL)
_ASCII_DIGITS = {r"\d": r"\p{PosixDigit}", r"\D": r"\P{PosixDigit}"}


class PatternError(ValueError):
    """The pattern gives no verdict."""


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    import regex

    parts, sizes, last_size = [], [0], 0
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        if text == "(":
            sizes.append(0)
        elif token[1]:
            sizes[-1] += last_size * max(int(token[1][:10]) - 1, 0)
        else:
            last_size = sizes.pop() if text == ")" and len(sizes) > 1 else 1
            sizes[-1] += last_size
        if sizes[-1] > _MAX_WRITTEN_OUT:
            raise PatternError(f"its repeats are over the limit of {_MAX_WRITTEN_OUT:,}")
        text = re.sub(r"\\.", lambda escape: _ASCII_DIGITS.get(escape[0], escape[0]), text)
        parts.append(r"\Z" if text == "$" else text)
    try:
        return regex.compile("".join(parts))
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise PatternError(getattr(error, "msg", "it cannot be compiled")) from None


def matches(pattern: str, text: str) -> bool:
    try:
        return compile_pattern(pattern).search(text, timeout=TIMEOUT_S) is not None
    except TimeoutError:
        fix = "rewrite it without a repeat inside a repeat"
        raise PatternError(f"the pattern {pattern!r} {TOO_SLOW}; {fix}") from None
