"""The filters that make and round numbers."""

import re
from contextlib import suppress
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from jinja2 import filters

from sagactl.core.values.model import MAX_DIGITS, Number, as_text, is_number, kind_of_value
from sagactl.spec.language.arguments import MaybeMissing, Missing, Numeric, Present, as_number, need
from sagactl.spec.language.operators import number_from

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,9})?")
_ROUNDINGS = {"common": ROUND_HALF_UP, "ceil": ROUND_CEILING, "floor": ROUND_FLOOR}
_NO_DEFAULT = Missing("")
NOT_A_NUMBER = (
    " is not a number; take the rest off first, as in `| replace('%', '')`, or give a default, as "
    "in `| int(0)`"
)


def to_float(value: MaybeMissing, default: MaybeMissing = _NO_DEFAULT) -> object:
    if isinstance(value, bool):
        return int(value)
    if is_number(value):
        return value
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        number = Number(value.strip())
        # As JSON would read it, so that it is the same after the journal.
        return int(as_number(number)) if str(number).lstrip("-").isdigit() else number
    return _instead(need(value), default)


def to_int(value: MaybeMissing, default: MaybeMissing = _NO_DEFAULT, base: int = 10) -> object:
    if isinstance(value, str) and base != 10:
        with suppress(ValueError):
            return number_from(int(value, base))
    elif (number := to_float(value, None)) is not None:
        return int(as_number(number))
    return _instead(value, default)


def _instead(value: object, default: object) -> object:
    if default is not _NO_DEFAULT:
        return default
    # A long text is left out, not cut: the cut could fall inside a secret.
    is_short = isinstance(value, str) and len(value) <= 100
    shown = f"'{as_text(value)}'" if is_short else kind_of_value(value)
    raise ValueError(shown + NOT_A_NUMBER)


def rounded(value: Numeric, precision: int = 0, method: str = "common") -> Numeric:
    if method not in _ROUNDINGS:
        raise ValueError(f"its method is one of {', '.join(_ROUNDINGS)}")
    if abs(precision) > MAX_DIGITS:
        raise ValueError(f"its precision is over the limit of {MAX_DIGITS:,} digits")
    context = Context(2 * MAX_DIGITS + 1, _ROUNDINGS[method])
    return number_from(context.quantize(Decimal(value), Decimal(f"1e{-precision}")))


def absolute(value: Numeric) -> Numeric:
    return number_from(value.copy_abs() if isinstance(value, Decimal) else abs(value))


def filesizeformat(value: Present, binary: bool = False) -> str:
    return filters.do_filesizeformat(float(Fraction(as_number(to_float(value)))), binary)
