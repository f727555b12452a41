"""Comparing and arithmetic. Neither converts a value of one kind into another."""

import operator
from collections.abc import Callable, Hashable, Mapping
from decimal import (
    Context,
    Decimal,
    DecimalException,
    Inexact,
    InvalidOperation,
    Overflow,
    Underflow,
)
from fractions import Fraction

from sagactl.core.plan import ExpressionError
from sagactl.core.values.model import (
    MAX_DIGITS,
    Number,
    check_size,
    is_number,
    kind_of_value,
    plain,
)
from sagactl.spec.language.arguments import Numeric, as_number, as_whole, charged, is_list, need

EXACT = Context(MAX_DIGITS, Emax=MAX_DIGITS, Emin=-MAX_DIGITS, traps=[Inexact, InvalidOperation])
# For a quotient or a root that has no end.
_ROUNDED = Context(
    34, Emax=MAX_DIGITS, Emin=-MAX_DIGITS, traps=[Overflow, Underflow, InvalidOperation]
)
_LARGEST = 10**MAX_DIGITS
_TOO_LONG = f"the result is over the limit of {MAX_DIGITS:,} digits"
_SINGLE = ("text", "a number", "true or false")


def number_from(value: Numeric) -> Numeric:
    """A computed number, which is never written with an exponent."""
    if isinstance(value, Decimal):
        text = f"{value:zf}"
        return Number(text) if "." in text else number_from(int(value))
    if abs(value) >= _LARGEST:
        raise ExpressionError(_TOO_LONG)
    return value


def identity_of(value: object) -> Hashable:
    """Equal for equal values alone: to Python, true is also 1."""
    if isinstance(value := need(value), Mapping):
        return frozenset((key, identity_of(item)) for key, item in charged(dict(value)).items())
    if is_list(value):
        return tuple(map(identity_of, charged(list(value))))
    return (bool, value) if isinstance(value, bool) else plain(charged(value))


def _clash(left: object, right: object) -> ExpressionError:
    kinds = kind_of_value(left), kind_of_value(right)
    hint = ""
    if {*kinds} == {"text", "a number"}:
        hint = "; convert the text with `| int` or `| float`, or the number with `| string`"
    elif {*kinds} == {"text", "true or false"}:
        hint = "; compare it with 'true' or 'false', in quotes"
    elif {*kinds} == {"a number", "true or false"}:
        hint = "; convert true or false with `| int`"
    return ExpressionError(f"{kinds[0]} cannot be compared with {kinds[1]}{hint}")


def _is_mismatch(left: object, right: object) -> bool:
    kinds = kind_of_value(need(left)), kind_of_value(need(right))
    return kinds[0] != kinds[1] and kinds[0] in _SINGLE and kinds[1] in _SINGLE


def equal(left: object, right: object) -> bool:
    if type(left) is type(right) and type(left) in (str, int):
        return charged(left) == charged(right)
    if _is_mismatch(left, right):
        raise _clash(left, right)
    return kind_of_value(left) == kind_of_value(right) and identity_of(left) == identity_of(right)


def order(left: object, right: object) -> int:
    """Negative, zero or positive."""
    if is_list(left) and is_list(right):
        orders = (order(a, b) for a, b in zip(charged(left), right, strict=False))
        return next(filter(None, orders), len(left) - len(right))
    kind = kind_of_value(need(left))
    if kind != kind_of_value(need(right)) or kind not in _SINGLE:
        raise _clash(left, right)
    a, b = plain(left), plain(right)
    return int(a > b) - int(a < b)


def contains(value: object, whole: object) -> bool:
    if isinstance(whole := need(whole), str):
        if not isinstance(value := need(value), str):
            raise _clash(value, whole)
        return value in charged(whole)
    if isinstance(whole, Mapping) and isinstance(value, str) and value in whole:
        return True
    if not (is_list(whole) or isinstance(whole, Mapping)):
        raise ExpressionError(
            f"`in` looks in text, a list or a mapping, not {kind_of_value(whole)}"
        )
    items, kind = charged(list(whole)), kind_of_value(need(value))
    alike = [item for item in items if kind_of_value(need(item)) == kind]
    if not alike and (clashing := [item for item in items if _is_mismatch(value, item)]):
        raise _clash(value, clashing[0])
    return identity_of(value) in map(identity_of, alike)


COMPARISONS: dict[str, Callable[[object, object], bool]] = {
    "eq": equal,
    "ne": lambda left, right: not equal(left, right),
    "lt": lambda left, right: order(left, right) < 0,
    "lteq": lambda left, right: order(left, right) <= 0,
    "gt": lambda left, right: order(left, right) > 0,
    "gteq": lambda left, right: order(left, right) >= 0,
    "in": contains,
    "notin": lambda left, right: not contains(left, right),
}


def _exactly(
    sign: str,
    of_whole: Callable[[int, int], int],
    of_decimals: Callable[[Numeric, Numeric], Decimal],
) -> Callable[[object, object], Numeric]:
    def compute(left: object, right: object) -> Numeric:
        a, b = _operands(sign, left, right)
        try:
            if isinstance(a, int) and isinstance(b, int):
                return number_from(of_whole(a, b))
            return number_from(of_decimals(a, b))
        except DecimalException:
            raise ExpressionError(_TOO_LONG) from None

    return compute


def _operands(sign: str, left: object, right: object) -> tuple[Numeric, Numeric]:
    a, b = as_number(left, f"the left of {sign}"), as_number(right, f"the right of {sign}")
    if not b and sign in ("/", "//", "%"):
        raise ExpressionError("division by zero")
    return a, b


_add = _exactly("+", operator.add, EXACT.add)
_multiply = _exactly("*", operator.mul, EXACT.multiply)
subtract = _exactly("-", operator.sub, EXACT.subtract)


def add(left: object, right: object) -> object:
    if isinstance(left, str) and isinstance(right, str):
        return charged(left + right)
    return charged([*left, *right]) if is_list(left) and is_list(right) else _add(left, right)


def multiply(left: object, right: object) -> object:
    part, times = (right, left) if is_number(left) else (left, right)
    if not (is_number(times) and (isinstance(part, str) or is_list(part))):
        return _multiply(left, right)
    count = max(as_whole(times), 0) if part else 0
    if isinstance(part, str):
        check_size(chars=len(part) * count)
        return charged(part * count)
    check_size(parts=len(part) * count)
    return charged(plain(list(part) * count))


def divide(left: object, right: object) -> Numeric:
    return _exact_or_rounded("divide", *_operands("/", left, right))


def _exact_or_rounded(operation: str, a: Numeric, b: Numeric) -> Numeric:
    try:
        try:
            return number_from(getattr(EXACT, operation)(a, b))
        except Inexact:
            return number_from(getattr(_ROUNDED, operation)(a, b))
    except DecimalException:
        raise ExpressionError(_TOO_LONG) from None


def floor_divide(left: object, right: object) -> Numeric:
    a, b = _operands("//", left, right)
    return number_from(Fraction(a) // Fraction(b))


def remainder(left: object, right: object) -> Numeric:
    a, b = _operands("%", left, right)
    return subtract(a, _multiply(floor_divide(a, b), b))


def power(left: object, right: object) -> Numeric:
    a, b = _operands("**", left, right)
    if (b != int(b) and a < 0) or (b < 0 and not a):
        raise ExpressionError(f"{a} ** {b} has no value")
    if b == int(b) and b > 0 and a != int(a):
        return _exact_or_rounded("power", a, b)
    try:
        if b == int(b) and b >= 0:
            return number_from(EXACT.power(a, b)) if b else 1
        return number_from(_ROUNDED.power(a, b).normalize(_ROUNDED))
    except DecimalException:
        raise ExpressionError(_TOO_LONG) from None
