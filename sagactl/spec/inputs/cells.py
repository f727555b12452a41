"""A CSV cell as a spreadsheet wrote it, turned into the text that `-i` would take."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial

from sagactl.core.values.model import Number
from sagactl.spec.inputs.values import Input
from sagactl.spec.reading.scalars import typed

_FORMULA_ERRORS = frozenset("#N/A #REF! #VALUE! #DIV/0! #NAME? #NUM! #NULL! #SPILL!".split())
# How a spreadsheet shows, and saves, a number of twelve digits or more.
_SHORTENED = re.compile(r"\d([.,]\d+)?E\+(1[1-9]|[2-9]\d)")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
# The mark between thousands, and then perhaps another before the decimals.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.' \xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def cell_reader(column: Input, delimiter: str) -> Callable[[str], str]:
    """The function raises ValueError for a cell that has lost its value, or could mean two."""
    kinds = set(column.kinds) - {"null"}
    if kinds and kinds <= {"integer", "number"}:
        return partial(_number, "number" not in kinds, delimiter)
    if column.schema.get("format") == "date":
        return _date
    return _date_time if column.schema.get("format") == "date-time" else _text


def _text(cell: str) -> str:
    if cell in _FORMULA_ERRORS:
        raise ValueError(f"'{cell}' is a spreadsheet's error; mend the formula, or empty the cell")
    if "E+" in cell and _SHORTENED.fullmatch(cell):
        raise _shortened(cell)
    return cell


def _shortened(cell: str) -> ValueError:
    fix = "write out every digit (in a spreadsheet, format the column as text)"
    return ValueError(f"'{cell}' may have lost digits; {fix}")


def _number(is_whole: bool, delimiter: str, cell: str) -> str:
    if cell.isdigit():
        return cell
    text = cell.replace("\N{MINUS SIGN}", "-")
    if _EITHER_MARK.fullmatch(text):
        # Where `;` parts the cells, a point may part the thousands.
        if delimiter == ";" or "," in text:
            whole, rest = re.split("[.,]", text)
            fix = f"write {whole}{rest} or {whole}.{rest}0"
            raise ValueError(f"'{cell}' could have decimals or thousands; {fix}")
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "").replace(",", ".")
    elif delimiter != "," and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    if is_whole and isinstance(value := typed(text), Number) and int(value.as_tuple().exponent) > 0:
        raise _shortened(cell)
    return text


@lru_cache(maxsize=4096)
def _date(cell: str) -> str:
    if _ISO_DATE.fullmatch(cell) or len(cell) > 40:
        return cell
    from dateutil.parser import parse

    read, is_year_first = partial(parse, cell, ignoretz=True), cell[:4].isdigit()
    try:
        # A part that the cell lacks comes from the default, so the two readings then differ.
        first = read(default=datetime(2000, 1, 1))
        other = read(default=datetime(2004, 12, 28))
        swapped = read(default=datetime(2000, 1, 1), dayfirst=not is_year_first)
    except (ValueError, ArithmeticError):
        return cell
    if first != other or first.time() != datetime.min.time() or str(first.year) not in cell:
        return cell
    if first != swapped:
        raise ValueError(f"'{cell}' could be two dates; write {first.date()} or {swapped.date()}")
    return first.date().isoformat()


def _date_time(cell: str) -> str:
    """Databases write a space for the `T`, and `+00` for the offset. No zone is ever guessed."""
    if cell[10:11] == " ":
        with suppress(ValueError):
            if (time := datetime.fromisoformat(cell)).tzinfo:
                return time.isoformat()
    return cell
