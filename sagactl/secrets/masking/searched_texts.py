"""Which texts a vault searches for, and what the token of each one says."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from sagactl.secrets.masking.needles import Needles
from sagactl.secrets.masking.spellings import SHORTEST_PIECE, spellings

# For each spelling, its secret's name and its own number. A derived text has no number.
Meanings = dict[str, tuple[str, int | None]]

_ORDINARY_HEADERS = "content-.*|connection|date|server|vary|cache-control|transfer-.*"


@lru_cache(maxsize=256)
def meanings_of(name: str, value: str, is_derived: bool) -> Meanings:
    meanings: Meanings = {}
    for number, spelling in enumerate(spellings(value)):
        if spelling and spelling not in meanings:
            meanings[spelling] = name, None if is_derived else number
    return meanings


@lru_cache(maxsize=16)
def of_secrets(secrets: tuple[tuple[str, str], ...]) -> tuple[Meanings, Needles]:
    """Every run of a batch starts with the same ones. Neither may be added to."""
    meanings: Meanings = {}
    for name, value in secrets:
        for spelling, meaning in meanings_of(name, value, False).items():
            meanings.setdefault(spelling, meaning)
    needles = Needles()
    needles.add(*meanings)
    return meanings, needles


def sensitive_values(result: dict[str, Any]) -> Iterator[str]:
    text = result.get("text") or result.get("stdout") or ""
    headers = result.get("headers", {})
    parts = [v for name, v in headers.items() if not re.fullmatch(_ORDINARY_HEADERS, name)]
    try:
        stack = [json.loads(text)]
    except (ValueError, RecursionError):
        stack = []
    while stack:
        value = stack.pop()
        if isinstance(value, dict | list):
            stack += value.values() if isinstance(value, dict) else value
        elif type(value) in (str, int):
            parts.append(str(value))
    if text.strip():
        yield text
    yield from (part for part in parts if len(part) >= SHORTEST_PIECE)
