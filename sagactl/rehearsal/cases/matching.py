"""Compares what a case expects with what happened: values in part, and calls in order."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase

from sagactl.core.values.json_types import Value
from sagactl.core.values.model import to_readable_json
from sagactl.errors import did_you_mean
from sagactl.rehearsal.cases.host import MadeCall
from sagactl.rehearsal.cases.names import Name

# Stands in a case for the step's idempotency key.
KEY = "<key>"
# As a mapping's only key, it stands for its value with nothing left out and no wildcards.
EXACTLY = "<exactly>"
_CONTEXT_LINES = 3


def mismatches(
    wanted: Value, got: Value, at: str, key: str = KEY, is_exact: bool = False
) -> Iterator[list[str]]:
    """Each is a place, then the lines that differ. `got` may have keys that `wanted` omits."""
    if isinstance(wanted, Mapping) and EXACTLY in wanted:
        yield from mismatches(wanted[EXACTLY], got, at, key, is_exact=True)
    elif isinstance(wanted, Mapping) and isinstance(got, Mapping):
        if at.endswith(": headers"):
            wanted, got = ({n.lower(): v for n, v in side.items()} for side in (wanted, got))
        for name in {**wanted, **got} if is_exact or not wanted else wanted:
            place = f"{at}.{name}" if ": " in at else f"{at}: {name}"
            if name not in wanted:
                yield [f"{place} is not expected", f"+ {_shown(got[name], key)}"]
            elif name in got:
                yield from mismatches(wanted[name], got[name], place, key, is_exact)
            else:
                hint = did_you_mean(name, got) or f"; there is: {', '.join(got) or 'nothing'}"
                yield [f"{place} is missing{hint}", f"- {to_readable_json(wanted[name])}"]
    elif isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        for index, pair in enumerate(zip(wanted, got, strict=True)):
            yield from mismatches(*pair, f"{at}[{index}]", key, is_exact)
    elif not _is_same(wanted, got, key, is_exact):
        yield [at, f"- {to_readable_json(wanted)}", f"+ {_shown(got, key)}"]


def _shown(got: Value, key: str) -> str:
    return to_readable_json(got).replace(key, KEY)


def _is_same(wanted: Value, got: Value, key: str, is_exact: bool) -> bool:
    if isinstance(wanted, str) and isinstance(got, str):
        wanted = wanted.replace(KEY, key)
        return wanted == got if is_exact else _fits(wanted, got)
    return wanted == got and isinstance(wanted, bool) == isinstance(got, bool)


def _fits(pattern: str, text: str) -> bool:
    """`*` stands for any text, and no other character is special."""
    return fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern))


def order_difference(wanted: Sequence[Name], made: Sequence[MadeCall]) -> tuple[str, ...]:
    """Nothing if the calls are as wanted, or differ only in what runs side by side."""
    left, arranged, shown = list(made), list[MadeCall](), list[str]()
    for name in wanted:
        place = next((n for n, c in enumerate(left) if name.covers(c.role, c.step)), None)
        shown.append(str(name if place is None else left[place].name))
        if place is not None:
            # Calls that had to precede this one stay before it, so the difference shows them.
            calls = [left.pop(place)]
            for earlier in reversed(range(place)):
                if not all(_are_side_by_side(left[earlier], call) for call in calls):
                    calls.append(left[earlier])
            arranged += reversed(calls)
    got = [str(call.name) for call in dict.fromkeys([*arranged, *left])]
    return () if got == shown else tuple(_difference(shown, got))


def _difference(wanted: list[str], got: list[str]) -> list[str]:
    lines: list[str] = []
    for group in SequenceMatcher(None, wanted, got, False).get_grouped_opcodes(_CONTEXT_LINES):
        lines += ["  …"] * (group[0][1] > 0)
        for tag, first, end, got_first, got_end in group:
            lines += [f"{' ' if tag == 'equal' else '-'} {line}" for line in wanted[first:end]]
            lines += [f"+ {line}" for line in got[got_first:got_end] if tag != "equal"]
    return lines


def _are_side_by_side(one: MadeCall, other: MadeCall) -> bool:
    if one.stage != other.stage:
        return False
    around = set(one.step.outwards())
    nearest = next((block for block in other.step.outwards() if block in around), None)
    return nearest is not None and nearest.concurrency > 1
