"""A batch's rows, from JSON Lines or from CSV as spreadsheets save it."""

import csv
import io
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, NamedTuple

from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import json_reader
from sagactl.errors import UsageError
from sagactl.spec.inputs.cells import cell_reader
from sagactl.spec.inputs.header import DELIMITERS, TOP_LINES, Header, find_header
from sagactl.spec.inputs.values import Inputs, json_fault
from sagactl.spec.reading.scalars import no_duplicates

if TYPE_CHECKING:
    from _csv import Reader

MAX_ROWS = 1_000_000
MAX_LINE_CHARS = 2**20
_BLOCK_CHARS = 2**14
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
# What a database's client or a chat puts around a table: a count, a rule or a fence.
_DECORATION = re.compile(r"\(\d+ (rows?|row\(s\))( affected)?\)|---[-+ ]*|```\w*")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    # JSON gives values; CSV gives text, which each input reads by its type.
    values: Fields
    texts: dict[str, str]
    fault: str | None = None


def read_rows(file: str, inputs: Inputs, notes: list[str]) -> Iterator[Row]:
    """What is ignored is added to `notes`."""
    csv.field_size_limit(MAX_LINE_CHARS)
    try:
        with _open(file) as stream:
            lines: Iterator[str] = chain.from_iterable(_blocks(stream, file))
            skipped, first = next(((n, s) for n, s in enumerate(lines) if _has_data(s)), (0, ""))
            if first.strip() in ("{", "["):
                raise UsageError(f"{file}:{skipped + 1}: write one whole JSON object on each line")
            if re.match(r'\s*(\{|\[\s*[\[\]{"\d])', first):
                lines = _within_limit(
                    chain([first], lines), file, skipped, partial(filter, str.strip)
                )
                rows = _json_rows(lines, skipped)
            elif first:
                rows = _csv_rows(first, lines, skipped, inputs, file, notes)
            else:
                return
            yield from islice(rows, MAX_ROWS)
            if next(rows, None):
                raise _too_long(file)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None


def _open(file: str) -> IO[str]:
    return open(file, encoding="utf-8-sig", errors="surrogateescape", newline="")


def _too_long(file: str) -> UsageError:
    return UsageError(f"{file} is over the limit of {MAX_ROWS:,} rows; split it")


def _within_limit(
    lines: Iterator[str],
    file: str,
    skipped: int,
    rows_in: Callable[[Iterator[str]], Iterator[object]],
) -> Iterator[str]:
    """The same lines, once their rows have been counted, which is far quicker than checking them.

    `skipped` is how many lines of the file come before them.
    """

    def check(source: Iterator[str]) -> None:
        # A fault in the CSV is reported, with its line, when the rows are read.
        with suppress(csv.Error):
            if next(islice(rows_in(source), MAX_ROWS, None), None):
                raise _too_long(file)

    if not os.path.isfile(file) or file == "/dev/stdin":
        # A pipe cannot be read twice. The copy is bounded, as it may send blank lines for ever.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as copy:
            check(chain.from_iterable(_copied(islice(lines, 3 * MAX_ROWS), copy)))
            copy.seek(0)
            yield from copy
    elif _has_many_lines(file):
        with _open(file) as stream:
            check(islice(chain.from_iterable(_blocks(stream, file)), skipped, None))
    yield from lines


def _copied(lines: Iterator[str], copy: IO[str]) -> Iterator[list[str]]:
    while some := list(islice(lines, 64)):
        copy.write("".join(some))
        yield some


def _has_many_lines(file: str) -> bool:
    line_ends = 0
    with open(file, "rb") as raw:
        while line_ends < MAX_ROWS and (block := raw.read(2**20)):
            line_ends += block.count(b"\n") or block.count(b"\r")
    return line_ends >= MAX_ROWS


def _has_data(line: str) -> bool:
    return bool(line.strip().strip(f'{DELIMITERS}" '))


def _blocks(stream: IO[str], file: str) -> Iterator[Iterable[str]]:
    """Its lines, many at a time, so that the usual line is never looked at by itself."""
    number = 1
    while text := stream.read(_BLOCK_CHARS) + stream.readline(MAX_LINE_CHARS + 1):
        lines = io.StringIO(text, newline="").readlines()
        if len(text) <= MAX_LINE_CHARS and "\ufeff" not in text and not _NOT_TEXT.search(text):
            yield lines
        else:
            yield (_checked(line, f"{file}:{n}") for n, line in enumerate(lines, number))
        number += len(lines)


def _checked(line: str, place: str) -> str:
    if _NOT_TEXT.search(line):
        fix = "save it as 'CSV UTF-8'" + (", with no NUL characters" if "\0" in line else "")
        raise UsageError(f"{place}: this is not UTF-8 text; {fix}")
    if len(line) > MAX_LINE_CHARS:
        raise UsageError(f"{place}: the line is over the limit of 1 MiB")
    # Files that were joined with `cat` each bring their byte-order mark.
    return line.removeprefix("\ufeff")


def _json_rows(lines: Iterator[str], skipped: int) -> Iterator[Row]:
    decode = json_reader(object_pairs_hook=no_duplicates).decode
    for number, line in enumerate(lines, skipped + 1):
        if not line.strip():
            continue
        try:
            value = decode(line.rstrip())
            if not isinstance(value, dict):
                raise ValueError("it is not an object")
            yield Row(number, value, {})
        except (ValueError, RecursionError) as error:
            is_form = isinstance(error, json.JSONDecodeError) or "an object" in str(error)
            hint = "; write one JSON object on each line" if is_form else ""
            yield Row(number, {}, {}, json_fault(error) + hint)


def _csv_rows(
    first: str, lines: Iterator[str], skipped: int, inputs: Inputs, file: str, notes: list[str]
) -> Iterator[Row]:
    if announced := re.fullmatch(r'"?sep=(.)"?\s*', first):
        delimiters, skipped = announced[1], skipped + 1
    else:
        delimiters, lines = DELIMITERS, chain([first], lines)
    top = list(islice(lines, TOP_LINES))
    numbered = {number: text for number, text in enumerate(top, skipped + 1) if _has_data(text)}
    if not numbered:
        return
    header = find_header(numbered, delimiters, inputs, file)
    for number, text in numbered.items():
        if number < header.line:
            notes.append(f"{file}:{number}: ignored, above the header: {text.strip()[:60]}")

    def split(source: Iterator[str]) -> "Reader":
        return csv.reader(source, delimiter=header.delimiter, skipinitialspace=True, strict=True)

    def records(source: Iterator[str]) -> Iterator[str]:
        reader = split(source)
        names = next(reader)
        rows = reader if len(names) == 1 else filter(names.__ne__, reader)
        return filter(str.strip, map("".join, rows))

    lines = chain(top[header.line - skipped - 1 :], lines)
    reader = split(_within_limit(lines, file, header.line - 1, records))
    line, last_line, last = header.line, 0, [""]
    try:
        # A name may have a line break in it, so only now is the header seen whole.
        if len(names := [name.strip() for name in next(reader)]) != len(header.cells):
            raise UsageError(f"{file}:{line}: a column's name has a line break; remove it")
        if header.ignored:
            ignored = ", ".join(f"'{name[:60]}'" for name in header.ignored[:20])
            notes.append(f"{file}:{line}: ignored, as the saga has no such input: {ignored}")
        table, line = _Table(header), header.line + reader.line_num
        for raw in reader:
            cells = [cell.strip().replace("\r\n", "\n") for cell in raw]
            if any(cells) and (cells != names or len(names) == 1):
                last_line, last = line, cells
                yield table.row(line, cells)
            line = header.line + reader.line_num
    except csv.Error as error:
        raise UsageError(f"{file}:{line}: {error}; is a quotation mark missing?") from None
    if len(last) > 1 and _TOTAL.fullmatch(label := next(filter(None, last))):
        fix = "delete it, or move it up if it is meant to run"
        yield Row(last_line, {}, {}, f"'{label}' looks like a row of totals; {fix}")


class _Table:
    def __init__(self, header: Header) -> None:
        self._delimiter = header.delimiter
        self._readers = [
            (index, column.name, cell_reader(column, header.delimiter))
            for index, column in enumerate(header.columns)
            if column is not None
        ]
        self._width = max(index for index, name in enumerate(header.cells, 1) if name)
        self._unnamed = [index for index, name in enumerate(header.cells) if not name]
        self._size, self._ignores = len(header.cells), bool(header.ignored)

    def row(self, line: int, cells: list[str]) -> Row:
        """An empty cell gives no value, so that the input's default applies."""
        is_usual = len(cells) == self._size and not self._unnamed and cells[0][:1] not in "(-`"
        if not is_usual and (fault := self._shape_fault(cells)):
            return Row(line, {}, {}, fault)
        texts = {}
        for index, name, read in self._readers:
            if cell := cells[index]:
                try:
                    texts[name] = read(cell)
                except ValueError as error:
                    return Row(line, {}, {}, f"column {name}: {error}")
        if not texts:
            return Row(line, {}, {}, "only ignored columns are filled in; delete the row")
        return Row(line, {}, texts)

    def _shape_fault(self, cells: list[str]) -> str | None:
        if all(_DECORATION.fullmatch(cell) for cell in cells if cell):
            return f"'{self._delimiter.join(cells)[:60]}' is not a row; delete the line"
        if (missing := self._width - len(cells)) > 0:
            fix = f"if the rest are meant to be empty, add {self._delimiter * missing!r} at its end"
            return f"the row ends after {len(cells)} of {self._width} cells; {fix}"
        for index in chain(self._unnamed, range(self._size, len(cells))):
            # Even an empty cell too many may mean that half a value slid into an ignored column.
            if index < len(cells) and (cells[index] or (self._ignores and index >= self._size)):
                hint = f"put quotes around a cell with '{self._delimiter}' in it"
                return f"column {index + 1} has no name in the header; {hint}"
        return None
