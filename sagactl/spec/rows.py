"""A batch's rows, from JSON Lines or from CSV as spreadsheets save it."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import chain, count
from typing import IO, Any, NamedTuple

from sagactl.core.values import json_reader
from sagactl.errors import UsageError, did_you_mean
from sagactl.spec.inputs import Input, Inputs

MAX_ROWS = 1_000_000
MAX_LINE_CHARS = 2**20
_DELIMITERS = ",;\t|"
# Where `;` parts the cells, a comma is the decimal mark and a point may part the thousands.
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    line: int
    # JSON gives values; CSV gives text, which each input reads by its type.
    values: dict[str, Any]
    texts: dict[str, str]
    fault: str | None = None


def read_rows(file: str, inputs: Inputs) -> Iterator[Row]:
    try:
        with open(file, encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
            lines = _lines(stream, file)
            skipped, first = next(((n, s) for n, s in enumerate(lines) if _has_data(s)), (0, ""))
            if first.strip() in ("{", "["):
                raise UsageError(f"{file}:{skipped + 1}: write one whole JSON object on each line")
            if first.lstrip().startswith(("{", "[")):
                rows = _json_rows(chain([first], lines), skipped)
            else:
                rows = _csv_rows(first, lines, skipped, inputs, file) if first else iter(())
            for number, row in enumerate(rows):
                if number == MAX_ROWS:
                    raise UsageError(f"{file} is over the limit of {MAX_ROWS:,} rows")
                yield row
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None


def _has_data(line: str) -> bool:
    return bool(line.strip().strip(f'{_DELIMITERS}" '))


def _lines(stream: IO[str], file: str) -> Iterator[str]:
    for number in count(1):
        line = stream.readline(MAX_LINE_CHARS + 1)
        if not line:
            return
        if re.search("[\0\udc80-\udcff]", line):
            raise UsageError(f"{file}:{number}: this is not UTF-8 text; save it as 'CSV UTF-8'")
        if len(line) > MAX_LINE_CHARS:
            raise UsageError(f"{file}:{number}: the line is over the limit of 1 MiB")
        # Files that were joined with `cat` each bring their byte-order mark.
        yield line.removeprefix("\ufeff")


def _json_rows(lines: Iterator[str], skipped: int) -> Iterator[Row]:
    decode = json_reader(object_pairs_hook=_no_duplicates).decode
    for number, line in enumerate(lines, skipped + 1):
        if not line.strip():
            continue
        try:
            value = decode(line.rstrip())
            if not isinstance(value, dict):
                raise ValueError("it is not an object")
            yield Row(number, value, {})
        except (ValueError, RecursionError) as error:
            is_syntax = isinstance(error, json.JSONDecodeError)
            cause = str(error).replace("line 1 ", "").partition(" (char")[0] if is_syntax else error
            yield Row(number, {}, {}, f"{cause}; write one JSON object on each line")


def _no_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"'{next(n for n in names if names.count(n) > 1)}' is given twice")
    return value


def _csv_rows(
    first: str, lines: Iterator[str], skipped: int, inputs: Inputs, file: str
) -> Iterator[Row]:
    if announced := re.fullmatch(r'"?sep=(.)"?\s*', first):
        delimiter, skipped = announced[1], skipped + 1
    else:
        delimiter, lines = max(_DELIMITERS, key=first.count), chain([first], lines)
    csv.field_size_limit(MAX_LINE_CHARS)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    columns: list[Input | None] = []
    line = skipped + 1
    try:
        for raw in reader:
            cells = [cell.strip().replace("\r\n", "\n") for cell in raw]
            if any(cells) and not header:
                header, columns = cells, _columns(cells, inputs, f"{file}:{line}")
            elif any(cells) and (cells != header or len(header) == 1):
                yield _csv_row(line, cells, columns, delimiter)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{file}:{line}: {error}; is a quotation mark missing?") from None


def _columns(header: list[str], inputs: Inputs, place: str) -> list[Input | None]:
    by_name = {name.lower(): declared for name, declared in inputs.declared.items()}
    columns = [by_name.get(re.sub(r"[\s-]+", "_", cell.lower())) for cell in header]
    faults = []
    for number, (cell, column) in enumerate(zip(header, columns, strict=True), 1):
        if cell and column is None:
            known = f"; the first row must name inputs: {', '.join(inputs.declared) or 'none'}"
            hint = did_you_mean(cell, inputs.declared) or known
            faults.append(f"{place}: column {number}: the saga has no input '{cell[:60]}'{hint}")
        elif column is not None and columns.index(column) < number - 1:
            faults.append(f"{place}: column {number}: '{cell}' is there twice")
    if faults:
        raise UsageError("\n".join(faults[:20]))
    return columns


def _csv_row(line: int, cells: list[str], columns: list[Input | None], delimiter: str) -> Row:
    """An empty cell gives no value, so that the input's default applies."""
    texts = {}
    for index, cell in enumerate(cells):
        column = columns[index] if index < len(columns) else None
        if not cell:
            continue
        if column is None:
            hint = f"put quotes around a cell with '{delimiter}' in it"
            return Row(line, {}, {}, f"column {index + 1} has no name in the first row; {hint}")
        if delimiter == ";" and column.schema.get("type") in ("number", "integer"):
            if _EITHER_MARK.fullmatch(cell):
                fault = f"'{cell}' could have decimals or thousands; write it another way"
                return Row(line, {}, {}, f"column {column.name}: {fault}")
            cell = cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell
        texts[column.name] = cell
    return Row(line, {}, texts)
