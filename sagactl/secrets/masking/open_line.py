"""A line that a command has yet to end, masked more warily than a whole one.

What follows may complete a secret, so its first character is already held back.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from sagactl.secrets.masking.spellings import SHORTEST_PIECE
from sagactl.secrets.masking.split_secrets import joinings, plain_secrets, without_gaps
from sagactl.secrets.masking.tokens import MASK
from sagactl.secrets.masking.vault import Vault

# Half a colour code or half a character would keep the start of a secret from being seen as one.
_BROKEN_OFF = r"(?:\x1b(?:\][^\a\x1b\n]*\x1b?|\[[0-?]*[ -/]*|\()?|[\udc80-\udcff]{1,3})\Z"
# It is known for a password only once its @ has come. A number and then dots is a port.
_URL_PASSWORD = r"://[^\s/:@]*:(?!\d+\.{2,}\Z)([^\s/]+)\Z"
# Each is searched for in turn, which must not hold up the run.
_MOST_SPELLINGS = 20_000


def open_line(text: str, other: str, vault: Vault, has_start: bool) -> str:
    """The latest state of the text's last line. `other` was printed on the other stream.

    Unless the text `has_start` of that line, the line's first state may begin inside a secret.
    """
    earlier, end, line = text.rpartition("\n")
    states = re.sub(_BROKEN_OFF, "", line).split("\r")
    while states and not without_gaps(states[-1]):
        states.pop()
    if len(states) < (1 if has_start else 2) or len(known := vault.spellings()) > _MOST_SPELLINGS:
        return ""
    state = without_gaps(states.pop())
    before = earlier + end + "".join(f"{each}\r" for each in states)
    befores = {*joinings(before), *joinings(earlier + end), without_gaps(other)}
    covers: list[str | None] = [None] * len(state)
    for cover, first, last in _hidden(state, befores, known, vault):
        covers[max(first, 0) : last] = [cover] * (last - max(first, 0))
    stretches = groupby(zip(covers, state, strict=True), lambda pair: pair[0])
    return str(vault.mask("".join(c or "".join(p[1] for p in pairs) for c, pairs in stretches)))


def _hidden(
    state: str, befores: set[str], spellings: list[str], vault: Vault
) -> Iterator[tuple[str, int, int]]:
    """What stands in for each span of the state. A later one goes over an earlier one."""
    if match := re.search(_URL_PASSWORD, state):
        yield "…", *match.span(1)
    whole = []
    for spelling in spellings:
        spelling = spelling if spelling.isprintable() else without_gaps(spelling)
        for before in befores if spelling else ():
            lead = before[max(len(before) - len(spelling) + 1, 0) :]
            for at in _starts_of(spelling, lead + state):
                first, last = at - len(lead), at - len(lead) + len(spelling)
                if last > len(state):
                    yield "…", first, len(state)
                else:
                    whole.append((MASK, first, last))
    # The rest of a secret may yet come after other text, or on the other stream.
    secrets = "\n".join(plain_secrets(vault))
    for at in range(len(state) - SHORTEST_PIECE + 1) if secrets else ():
        if state[at : at + SHORTEST_PIECE] in secrets:
            yield MASK, at, at + SHORTEST_PIECE
    yield from whole


def _starts_of(spelling: str, text: str) -> Iterator[int]:
    """Where the text has it, whole or as far as the text goes."""
    head, at = spelling[:SHORTEST_PIECE], -1
    while (at := text.find(head, at + 1)) >= 0:
        if spelling.startswith(text[at : at + len(spelling)]):
            yield at
    yield from (len(text) - size for size in range(1, len(head)) if text.endswith(head[:size]))
