"""The ways in which a secret can turn up in a text."""

import json
import re
from base64 import b64encode
from functools import lru_cache
from hashlib import pbkdf2_hmac
from urllib.parse import quote, quote_plus

# A shorter piece of a secret says nothing about it, and would mask half the output.
SHORTEST_PIECE = 4
_SHORTEST_RUN = 8
# Each byte of such a secret adds a text to search all output for.
_LONGEST_WRAPPED_BYTES = 128
# Fewer characters would turn up by chance in other base64.
_SHORTEST_LINE = 6
# Each line of a hex dump adds a text to search for, too.
_LONGEST_DUMPED_BYTES = 4096
_ESCAPABLE = re.compile(r"[^\w@%+=:./-]", re.ASCII)


@lru_cache(maxsize=256)
def check_of(name: str, value: str) -> str:
    """Enough to notice that a secret was rotated, and too little and too slow to guess it by."""
    return pbkdf2_hmac("sha256", _encoded(value), name.encode(), 20_000, 2).hex()


@lru_cache(maxsize=256)
def spellings(value: str) -> tuple[str, ...]:
    """Tokens name these by position, so the order is part of the journal's format."""
    bare = value.strip() or value
    raw = _encoded(bare)
    pieces = _in_base64(raw)
    # `base64` wraps its output, and live output is masked a line at a time.
    pieces += [pieces[1][start : start + 76] for start in range(0, len(pieces[1]), 76)]
    # After other text the breaks can fall anywhere. For a short secret, every such line is known.
    for first_break, core in zip((0, 2, 1), pieces[1:7:2], strict=True):
        if len(raw) <= _LONGEST_WRAPPED_BYTES:
            breaks = range(first_break, len(core) + 76, 4)
            lines = (core[max(end - 76, 0) : end] for end in breaks)
            pieces += [line for line in lines if len(line) >= _SHORTEST_LINE]
        # Otherwise, and at other widths, each break spoils one short piece.
        pieces += [core[start : start + 16] for start in range(0, min(len(core) - 7, 4096), 16)]
    pieces += [*_lines(bare), *_escaped(bare), *_runs(bare)]
    if len(raw) <= _LONGEST_DUMPED_BYTES:
        pieces += _in_hex(raw)
    return (value, *_quoted(bare), *(p if len(p) >= SHORTEST_PIECE else "" for p in pieces))


@lru_cache(maxsize=16)
def usual_spellings(value: str) -> tuple[str, ...]:
    """For the texts of a snapshot's reading, which come by the thousand. Also a stored order."""
    bare = value.strip() or value
    # A document that is echoed in another spelling is masked by its parts.
    is_document = len(bare) > _LONGEST_DUMPED_BYTES
    others = [] if is_document else [*_quoted(bare), *_in_base64(_encoded(bare)), *_escaped(bare)]
    return tuple(dict.fromkeys([value, bare, *others, *_runs(bare), *_lines(bare)]))


def _lines(bare: str) -> list[str]:
    return [line.strip() for line in bare.splitlines()]


def _quoted(bare: str) -> list[str]:
    raw, in_json = _encoded(bare), json.dumps(bare)[1:-1]
    whole = [bare, in_url := quote(raw, safe=""), quote(raw), quote_plus(raw), in_json]
    whole += [json.dumps(bare, ensure_ascii=False)[1:-1], in_json.replace("/", "\\/")]
    whole.append(re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", in_json))
    whole.append(re.sub("%[0-9A-F]{2}", lambda match: match[0].lower(), in_url))
    return [*whole, quote(raw, safe="!*'()")]  # As JavaScript does it.


def _in_base64(raw: bytes) -> list[str]:
    pieces = [b64encode(raw).decode()]
    for offset in range(3):
        # Inside longer base64, only the characters that no neighbouring byte bears on are known.
        text = b64encode(bytes(offset) + raw).decode()
        core = text[(offset * 8 + 5) // 6 : (offset + len(raw)) * 8 // 6]
        pieces += [core, core.replace("+", "-").replace("/", "_")]
    return pieces


def _escaped(bare: str) -> list[str]:
    """As `set -x`, `printf %q`, JSON inside JSON, Python and HTML write it."""
    if not _ESCAPABLE.search(bare):
        return []
    import html

    in_shell = [bare.replace("'", "'\\''"), _ESCAPABLE.sub(r"\\\g<0>", bare)]
    twice_in_json = json.dumps(json.dumps(bare)[1:-1])[1:-1]
    return [*in_shell, twice_in_json, repr(bare)[1:-1], html.escape(bare)]


def _runs(bare: str) -> list[str]:
    """However else it is escaped, what lies between stays as it is. In JSON that would be keys."""
    if bare.startswith(("[", "{")) or not _ESCAPABLE.search(bare):
        return []
    return [run for run in _ESCAPABLE.split(bare) if len(run) >= _SHORTEST_RUN]


def _in_hex(raw: bytes) -> list[str]:
    """On one line, and wrapped as by `od` and `xxd -p`, whose last line may be too short alone."""
    texts = [digits := raw.hex()]
    for width in (32, 60):
        lines = [digits[start : start + width] for start in range(0, len(digits), width)]
        texts += ["\n".join(lines), *lines]
    texts = [text for text in texts if len(text) >= _SHORTEST_RUN]
    return [*dict.fromkeys([*texts, *map(str.upper, texts)])]


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
