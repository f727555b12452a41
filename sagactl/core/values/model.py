"""The one model of values: JSON's types, exact numbers, one way to be text and one to be true."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, Self, TypeGuard

from sagactl.core.plan import ExpressionError
from sagactl.core.values.json_types import Value

MAX_DEPTH = 100
TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
MAX_DIGITS = 1000
# Of one value, with all that is inside it.
MAX_CHARS = 32 * 2**20
MAX_PARTS = 2_500_000

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# How programs print "no". As text, each would count as true.
_LOOKS_FALSE = r"(?i)\s*(false|f|no|n|off|null|none|nil|0+(\.0*)?|\[\]|\{\}|)\s*"


class TooLongError(ExpressionError, ValueError):
    """It is JSON, so no default may stand in for it."""


class Number(Decimal):
    """A number with a fraction or an exponent. It is written again exactly as it was read."""

    __slots__ = ("_text",)
    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        # JSON has no `.5` or `+1.5`.
        number._text = text if _JSON_NUMBER.fullmatch(text) else Decimal.__str__(number)
        return number

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__

    def __format__(self, specifier: str, /, *_: object) -> str:
        return super().__format__(specifier) if specifier else self._text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._text,)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def is_number(value: object) -> TypeGuard[int | Decimal | float]:
    return isinstance(value, int | Decimal | float) and not isinstance(value, bool)


def kind_of_value(value: object) -> str:
    """As a message names it."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true or false"
    if isinstance(value, str):
        return "text"
    return (
        "a number" if is_number(value) else "a mapping" if isinstance(value, Mapping) else "a list"
    )


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _number(text: str) -> Number:
    try:
        return Number(text)
    except ArithmeticError:
        raise ValueError("a number's exponent is too large") from None


def json_reader(
    object_pairs_hook: Callable[[list[tuple[str, Value]]], Value] | None = None,
) -> json.JSONDecoder:
    return json.JSONDecoder(
        parse_float=_number, parse_constant=_refuse_constant, object_pairs_hook=object_pairs_hook
    )


_decode = json_reader().decode


def from_json(text: str) -> Any:
    try:
        return _decode(text)
    except ValueError as error:
        if "int_max_str_digits" not in str(error):
            raise
        limit = sys.get_int_max_str_digits()
        raise TooLongError(f"a whole number is over the limit of {limit:,} digits") from None


# The first release let NaN into inputs and items, and its journals must still open.
from_stored_json = json.JSONDecoder(parse_float=Number).decode


class JsonWriter:
    def __init__(self, is_ascii: bool, is_compact: bool, allow_nan: bool = True) -> None:
        self._comma, self._colon = separators = (",", ":") if is_compact else (", ", ": ")
        self._encode = json.JSONEncoder(
            ensure_ascii=is_ascii, allow_nan=allow_nan, separators=separators, check_circular=False
        ).encode

    def __call__(self, value: object) -> str:
        try:
            text = self._encode(value)
        except TypeError:
            # The library cannot write a number's own digits.
            text = self._with_numbers(value)
        # Half a surrogate pair has no UTF-8, and JSON can hold it only as an escape.
        return text if text.isascii() else text.encode(errors="backslashreplace").decode()

    def _with_numbers(self, value: object) -> str:
        if isinstance(value, Decimal):
            return str(value)
        if isinstance(value, dict):
            pairs = (
                self._encode(str(key)) + self._colon + self._with_numbers(item)
                for key, item in value.items()
            )
            return f"{{{self._comma.join(pairs)}}}"
        if isinstance(value, list | tuple):
            return f"[{self._comma.join(map(self._with_numbers, value))}]"
        return self._encode(value)


# In ASCII, so that bytes which were not UTF-8 can be stored too.
to_json = JsonWriter(is_ascii=True, is_compact=True)
to_printed_json = JsonWriter(is_ascii=True, is_compact=False)
to_readable_json = JsonWriter(is_ascii=False, is_compact=False)


def fingerprint_json(value: object) -> str:
    """The same for equal values, however their keys are ordered or their numbers written."""

    def shortest(number: Decimal) -> float | list[str]:
        is_exact = Decimal(repr(float(number))) == number
        return float(number) if is_exact else [re.sub(r"(\.\d*?)0+$", r"\1", str(number))]

    return json.dumps(value, sort_keys=True, default=shortest)


def as_text(value: object, source: str = "a value", fix: str = "") -> str:
    """`source` is the expression that gave it, unless `fix` says what to write for a null."""
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    if value is None:
        fix = fix or ("`(… or '')`" if source == "a value" else f"`({source} or '')`")
        raise ExpressionError(f"{source} is null; to allow that, write {fix}")
    return to_readable_json(plain(value))


def is_true(value: object, source: str = "a value") -> bool:
    if isinstance(value, str) and value and len(value) < 100 and re.fullmatch(_LOOKS_FALSE, value):
        raise ExpressionError(
            f"{source} is the text '{value}', and any text counts as true; compare it, as in "
            f"`{source} != '{value}'`"
        )
    return bool(value)


def plain(value: object) -> Any:
    """The value as JSON's types alone, with no view left in it, if it is within the limits."""
    if value is None or isinstance(value, str | int | Number):
        return value
    parts = chars = 0

    def copy(value: object, depth: int) -> object:
        nonlocal parts, chars
        parts += 1
        if isinstance(value, str):
            chars += len(value)
            return value
        if value is None or isinstance(value, int | Number):
            return value
        if isinstance(value, float | Decimal):
            if not Decimal(value).is_finite():
                raise ExpressionError(f"{value} is not a number that JSON can hold")
            return Number(str(value))
        if depth == MAX_DEPTH:
            raise ExpressionError(TOO_DEEP)
        check_size(parts, chars)
        if isinstance(value, Mapping):
            return {copy(as_text(k), 0): copy(v, depth + 1) for k, v in value.items()}
        assert isinstance(value, Iterable)
        return [copy(item, depth + 1) for item in value]

    copied = copy(value, 0)
    check_size(parts, chars)
    return copied


def check_size(parts: int = 0, chars: int = 0) -> None:
    if parts > MAX_PARTS:
        raise ExpressionError(f"it is over the limit of {MAX_PARTS:,} values")
    if chars > MAX_CHARS:
        raise ExpressionError(f"it is over the limit of {MAX_CHARS // 2**20} MiB of text")
