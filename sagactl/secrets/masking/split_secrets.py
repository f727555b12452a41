"""Finds secrets that a command prints in pieces: around colours, over lines, on both streams."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from sagactl.secrets.masking.derived import Derivation
from sagactl.secrets.masking.needles import places_of
from sagactl.secrets.masking.screen import INVISIBLE
from sagactl.secrets.masking.spellings import SHORTEST_PIECE
from sagactl.secrets.masking.tokens import MASK, TOKEN
from sagactl.secrets.masking.vault import Vault

# The second also skips the states of a line that a later one overwrites.
_GAPS = f"({INVISIBLE})", rf"((?<![^\n])[^\n]*\r(?=[^\r\n])|{INVISIBLE})"
# A longer secret has lines, which are masked one by one.
_LONGEST_SECRET_CHARS = 1024


class Piece(NamedTuple):
    start: int
    end: int
    secret: str


def pieces_in(text: str, other: str, vault: Vault) -> list[Piece]:
    """None if plain masking is enough. `other` is what was printed on the other stream."""
    if vault.is_empty or not text:
        return []
    pieces = []
    for gap in _GAPS[: 1 + ("\r" in text)]:
        joined = re.sub(gap, "", text)
        wanted = {secret: secret for secret in _secrets_in(joined, vault)} if joined != text else {}
        if other:
            wanted |= dict(_shared(joined, without_gaps(other), vault))
        if not wanted:
            continue
        parts = re.split(gap, text)
        # Where each part between two gaps starts, in the joined text and in the printed one.
        starts = [0, *accumulate(map(len, parts[::2]))]
        places = [0, *accumulate(map(len, parts))][::2]
        for start, part in places_of(joined, wanted):
            first, last = (
                places[number := bisect_right(starts, at) - 1] + at - starts[number]
                for at in (start, start + len(part) - 1)
            )
            pieces.append(Piece(first, last + 1, wanted[part]))
    return pieces if any(text[start:end] != secret for start, end, secret in pieces) else []


def learn_pieces(stdout: str, stderr: str, vault: Vault) -> None:
    """From now on the vault seals them as they were printed, so later steps lose nothing."""
    for text, other in ((stdout, stderr), (stderr, stdout)):
        found = {text[start:end]: secret for start, end, secret in pieces_in(text, other, vault)}
        for printed, secret in found.items():
            vault.derive(Derivation([secret], [printed]), 0)


def without_pieces(text: str, pieces: list[Piece], start: int, end: int) -> str:
    """That part of the text, with as many lines."""
    parts = []
    for piece in sorted(pieces):
        first, last = max(piece.start, start), min(piece.end, end)
        if first < last:
            parts += [text[start:first], re.sub("[^\n]+", MASK, text[first:last])]
            start = last
    return "".join(parts) + text[start:end]


def unfinished_from(text: str, vault: Vault) -> int:
    """Where the text starts on a secret that it has yet to finish, or else its length."""
    joined = without_gaps(text) if vault.secrets else ""
    for size, secret in sorted(_begun(joined, vault), reverse=True):
        gaps = f"(?:{INVISIBLE})*"
        if match := re.search(gaps.join(map(re.escape, secret[:size])) + rf"{gaps}\Z", text):
            return match.start()
    return len(text)


def _begun(joined: str, vault: Vault) -> Iterator[tuple[int, str]]:
    for secret in plain_secrets(vault):
        at = max(len(joined) - len(secret), -1)
        while (at := joined.find(secret[:SHORTEST_PIECE], at + 1)) >= 0:
            if secret.startswith(joined[at:]):
                yield len(joined) - at, secret


def without_gaps(text: str) -> str:
    return re.sub(INVISIBLE, "", text)


def joinings(text: str) -> set[str]:
    """The text without its gaps: as it was printed, and as it is left on a screen."""
    return {re.sub(gap, "", text) for gap in _GAPS[: 1 + ("\r" in text)]}


def plain_secrets(vault: Vault) -> list[str]:
    secrets = (secret.strip() for secret in vault.secrets.values())
    return [secret for secret in secrets if SHORTEST_PIECE < len(secret) <= _LONGEST_SECRET_CHARS]


def _secrets_in(text: str, vault: Vault) -> set[str]:
    tokens = {token[0] for token in TOKEN.finditer(vault.seal(text)) if token[1]}
    return {*map(vault.unseal, tokens), *(vault.fetched.found_in(text) if vault.fetched else ())}


def _shared(text: str, other: str, vault: Vault) -> Iterator[tuple[str, str]]:
    """The text's parts of each secret that is whole only in the two together."""
    for secret in plain_secrets(vault):
        if secret in text or secret in other:
            continue
        parts, end = [], 0
        while end < len(secret):
            start = min(end, len(secret) - SHORTEST_PIECE)
            end = start + SHORTEST_PIECE
            if secret[start:end] not in text and secret[start:end] not in other:
                break
            while end < len(secret) and any(secret[start : end + 1] in t for t in (text, other)):
                end += 1
            parts.append(secret[start:end])
        else:
            yield from ((part, secret) for part in parts if part in text)
