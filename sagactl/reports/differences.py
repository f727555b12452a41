"""What differs between two readings of a snapshot, as JSON and as lines."""

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher, unified_diff
from functools import reduce
from itertools import islice
from typing import Any

from sagactl.core.values.changes import ABSENT, differences, part_at
from sagactl.core.values.model import is_number, to_readable_json
from sagactl.reports.lines import Line
from sagactl.secrets.masking.tokens import MASK

_COLOURS = {"-": "red", "+": "green", "@": "cyan"}
# One part that differs: its `field`, and its value `before` and `after` where it has one.
Change = dict[str, Any]


def changes_between(old: object, new: object, mask: Callable[[Any], Any]) -> list[Change]:
    """They are found before they are masked, so a secret that changed is listed as `***` twice."""
    changes = []
    for place in differences(old, new):
        sides = {"before": part_at(old, place), "after": part_at(new, place)}
        there = {side: value for side, value in sides.items() if value is not ABSENT}
        change = mask({"field": ".".join(place), **there})
        if len(there) == len(sides):
            before, after = change["before"], change["after"]
            change |= {"before": _masked_like(before, after), "after": _masked_like(after, before)}
        changes.append(change)
    return changes


def _masked_like(value: object, other: object) -> object:
    """What a secret replaces, or is replaced by, is taken for one too."""
    if isinstance(value, dict) and isinstance(other, dict):
        return {key: _masked_like(part, other.get(key)) for key, part in value.items()}
    if isinstance(value, list) and isinstance(other, list):
        own, others = ({to_readable_json(item): item for item in each} for each in (value, other))
        secret = [item for text, item in others.items() if MASK in text and text not in own]
        return [
            item if to_readable_json(item) in others else reduce(_masked_like, secret, item)
            for item in value
        ]
    if not (isinstance(other, str) and MASK in other):
        return value
    if isinstance(value, str) and "\n" in value:
        return "\n".join(_lines_masked_like(value.split("\n"), other.split("\n")))
    is_in_clear = is_number(value) or (isinstance(value, str) and value and MASK not in value)
    return MASK if is_in_clear else value


def _lines_masked_like(lines: list[str], others: list[str]) -> Iterator[str]:
    """Where a secret comes in, a line that goes is shown only if another takes over its name."""
    hunks = SequenceMatcher(None, lines, others).get_opcodes()
    for kind, start, end, other_start, other_end in hunks:
        coming = others[other_start:other_end] if kind == "replace" else []
        secret = {_name_in(line) for line in coming if MASK in line}
        plain = set(map(_name_in, coming)) - secret
        for line in lines[start:end]:
            is_shown = not secret or not line or MASK in line or _name_in(line) in plain
            yield line if is_shown else f"{MASK} (hidden, as a secret takes its place)"


def _name_in(line: str) -> str:
    return re.split(r"[\s=:]", line.strip(), maxsplit=1)[0]


def change_lines(changes: list[Change], indent: str) -> list[Line]:
    texts = (text for change in changes for text in _texts(change))
    return [[indent, (text, _COLOURS.get(text[:1], "dim"))] for text in texts]


def _texts(change: Change) -> Iterator[str]:
    old, new, name = change.get("before", ""), change.get("after", ""), change["field"]
    if isinstance(old, str) and isinstance(new, str) and "\n" in (old + new).rstrip("\n"):
        yield from [f"  {name}:"] if name else ()
        # A last line break shows, as an empty line, only where it is what differs.
        end = -1 if all(text.endswith("\n") for text in (old, new) if text) else None
        before, after = old.split("\n")[:end], new.split("\n")[:end]
        yield from islice(unified_diff(before, after, lineterm=""), 2, None)
        return
    for sign, side in (("-", "before"), ("+", "after")):
        if side in change:
            yield f"{sign} {name}{': ' if name else ''}{to_readable_json(change[side])}"
