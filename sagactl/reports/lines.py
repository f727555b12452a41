"""Lines of styled text, escaped so that no terminal or CI system takes them for commands."""

import re
from collections.abc import Sequence

# A piece of text, bare or with a rich style; a line is several.
Span = str | tuple[str, str]
Line = Sequence[Span]
# The cells that `columns` lines up.
Row = list[Span]

# Controls, the marks that reorder text, bytes that were not UTF-8, and two that XML forbids.
# Compiled on first use, as that is slow and most commands never need it.
_UNSAFE = "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def safe(text: str) -> str:
    """One line, with nothing in it that a terminal or a CI system would obey."""
    if not text.isprintable():
        text = re.sub(_UNSAFE, _spell_out, text)
    # CI systems obey these forms anywhere in a line; `::` only at its start, which we write.
    return re.sub(r"(##(?:vso)?)\[", r"\1\\[", text) if "##" in text else text


def _spell_out(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]


def _text(span: Span) -> str:
    return span if isinstance(span, str) else span[0]


def unstyled(line: Line) -> str:
    return "".join([safe(_text(span)) for span in line])


def _width(cell: Span) -> int:
    """In a terminal's columns, of which a wide character takes two and a combining one none."""
    text = safe(_text(cell))
    if text.isascii():
        return len(text)  # So most commands need not load rich.
    from rich.cells import cell_len

    return cell_len(text)


def next_rows(commands: Sequence[tuple[str, str]]) -> list[Row]:
    """The commands to type next, each with what it would do as a comment."""
    width = max((len(command) for command, _ in commands), default=0)
    return [
        [("" if number else "next:", "cyan"), f"{command:{width}}  # {why}"]
        for number, (command, why) in enumerate(commands)
    ]


def columns(rows: Sequence[Sequence[Span]], indent: str = "") -> list[Line]:
    """Lines up the cells. Nothing is ever wrapped or cut, so an id can always be copied.

    It gives lines, not a `rich.table.Table`, since pipes and pages show them too, and a table takes
    many times as long to draw.
    """
    lengths = [[_width(cell) for cell in row] for row in rows]
    widths = [max(column) for column in zip(*lengths, strict=True)]
    lines: list[Line] = []
    for row, row_lengths in zip(rows, lengths, strict=True):
        used = max((index for index, cell in enumerate(row) if _text(cell)), default=0)
        line: list[Span] = [indent]
        for index in range(used):
            line += [row[index], " " * (widths[index] - row_lengths[index] + 2)]
        lines.append([*line, row[used]])
    return lines
