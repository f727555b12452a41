"""Finds a CSV file's header, and the input that each column is for."""

import csv
import re
from typing import NamedTuple

from sagactl.errors import UsageError, did_you_mean
from sagactl.spec.inputs.values import Input, Inputs

DELIMITERS = ",;\t|"
# How far down a header is looked for.
TOP_LINES = 30


class Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    columns: list[Input | None]

    @property
    def named(self) -> int:
        return len(set(self.columns) - {None})

    @property
    def ignored(self) -> list[str]:
        pairs = zip(self.cells, self.columns, strict=True)
        return [cell for cell, column in pairs if cell and column is None]


def find_header(top: dict[int, str], delimiters: str, inputs: Inputs, file: str) -> Header:
    """The first of these lines, given by number, that names an input."""
    by_name = {name.lower(): declared for name, declared in inputs.declared.items()}

    def read(line: int, delimiter: str) -> Header:
        raw = next(csv.reader([top[line]], delimiter=delimiter, skipinitialspace=True))
        cells = [cell.strip() for cell in raw]
        return Header(line, delimiter, cells, [by_name.get(_as_name(cell)) for cell in cells])

    readings = [
        max((read(line, mark) for mark in delimiters), key=lambda h: (h.named, len(h.cells)))
        for line in top
    ]
    header = next((reading for reading in readings if reading.named), readings[0])
    faults = _faults(header, inputs)
    if not header.named and (start := next((n for n in top if top[n].startswith('{"')), 0)):
        faults = [f"JSON Lines has no title, comment or fence; delete what is above line {start}"]
    for rival in readings if header.ignored and header.named else ():
        if rival.named >= header.named and rival.cells != header.cells:
            faults = [f"this or line {rival.line} could be the header; delete the one that is not"]
            break
    if faults:
        raise UsageError("\n".join(f"{file}:{header.line}: {fault}" for fault in faults[:20]))
    return header


def _as_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.lower())


def _faults(header: Header, inputs: Inputs) -> list[str]:
    absent = [name for name, declared in inputs.declared.items() if declared not in header.columns]
    faults, seen = [], set()
    for number, (cell, column) in enumerate(zip(header.cells, header.columns, strict=True), 1):
        if column is not None and column in seen:
            faults.append(f"column {number}: '{cell}' is there twice")
        elif column is None and cell and (hint := _resemblance(cell[:60], absent)):
            fix = "Rename the column, or delete it"
            faults.append(f"column {number}: the saga has no input '{cell[:60]}'{hint} {fix}")
        seen.add(column)
    if not header.named and not faults:
        known = ", ".join(inputs.declared) or "none"
        faults.append(f"no row near the top is a header; add one that names inputs: {known}")
    return faults


def _resemblance(cell: str, names: list[str]) -> str:
    """To ignore `Environment` or `Price (EUR)` would run every row with that input's default."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    for name in names:
        parts = name.lower().split("_")
        is_shortened = len(cell) > 2 and name.lower().startswith(cell.lower())
        has_name = all(any(word.startswith(part) for word in words) for part in parts)
        if is_shortened or has_name or (words and {*words} <= {*parts}):
            return f"; did you mean '{name}'?"
    return did_you_mean(cell, names)
