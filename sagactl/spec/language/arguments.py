"""Checks what a filter or an operator is given, and keeps one expression's work within a limit."""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Annotated, NoReturn, TypeGuard, TypeVar

from sagactl.core.plan import ExpressionError, MissingError
from sagactl.core.values.model import (
    MAX_DIGITS,
    as_text,
    check_size,
    is_number,
    is_true,
    kind_of_value,
)
from sagactl.spec.language.paths import look_up

T = TypeVar("T")
# A filter's annotations say what `Checked` makes of each argument. Besides `str`, `int` and `bool`:
Numeric = int | Decimal
Items = list[object]
Entries = Mapping[object, object]
Present = Annotated[object, "any value; a name that is not there is an error"]
MaybeMissing = Annotated[object, "any value, or Missing"]
Function = Callable[..., object]

# A unit is one value, or 16 characters, that an operation goes through or makes.
MAX_WORK = 10_000_000
CALL_WORK = 10
_work = threading.local()


class Missing:
    """What a name that is not there gives. Only `default` and `is defined` can take it."""

    __slots__ = ("_why",)

    def __init__(self, why: str) -> None:
        self._why = why

    def fail(self) -> NoReturn:
        raise ExpressionError(self._why)

    def __iter__(self) -> Iterator[object]:
        self.fail()


def need(value: T) -> T:
    if isinstance(value, Missing):
        value.fail()
    return value


def look_up_or_missing(value: object, key: object) -> object:
    try:
        return value if type(value) is Missing else look_up(value, key)
    except MissingError as error:
        return Missing(str(error))


def start_work() -> None:
    _work.left = MAX_WORK


def spend(units: int) -> None:
    _work.left -= units
    if _work.left < 0:
        raise ExpressionError(f"it takes more than the limit of {MAX_WORK:,} operations")


def charged(value: T) -> T:
    """Counts the value towards the expression's work, and checks its size."""
    if isinstance(value, str):
        check_size(chars=len(value))
        spend(len(value) // 16 + 1)
    elif isinstance(value, list | dict):
        check_size(parts=len(value))
        spend(len(value) + 1)
    return value


def is_list(value: object) -> TypeGuard[Sequence[object]]:
    return isinstance(value, Sequence) and not isinstance(value, str)


def as_number(value: object, source: str = "a value") -> Numeric:
    if not is_number(value := need(value)):
        hint = "; convert it with `| int` or `| float`" if isinstance(value, str) else ""
        raise ExpressionError(f"{source} is {kind_of_value(value)}, not a number{hint}")
    number: Numeric = Decimal(repr(value)) if isinstance(value, float) else value
    if isinstance(number, Decimal) and (not number.is_finite() or _is_vast(number)):
        raise ExpressionError(f"{source} is over the limit of {MAX_DIGITS:,} digits")
    return number


def _is_vast(number: Decimal) -> bool:
    return abs(number.adjusted()) >= MAX_DIGITS


def as_whole(value: object, source: str = "a value") -> int:
    if (number := as_number(value, source)) != int(number):
        raise ExpressionError(f"{source} is {number}, not a whole number; add `| int` or `| round`")
    return int(number)


def as_list(value: object, source: str = "a value") -> Items:
    """Of a mapping, its keys."""
    if not (is_list(value := need(value)) or isinstance(value, Mapping)):
        hint = "; write .splitlines(), `| fromjson` or `| list`" if isinstance(value, str) else ""
        raise ExpressionError(f"{source} is {kind_of_value(value)}, not a list{hint}")
    return value if type(value) is list else list(value)


def as_mapping(value: object, source: str = "a value") -> Entries:
    if not isinstance(value := need(value), Mapping):
        raise ExpressionError(f"{source} is {kind_of_value(value)}, not a mapping")
    return dict(value)


def _text(value: object, source: str) -> str:
    return as_text(need(value), source, "`(… or '')` around it")


_CONVERSIONS: dict[object, Callable[[object, str], object]] = {
    str: _text,
    str | None: lambda value, source: None if value is None else _text(value, source),
    int: as_whole,
    bool: lambda value, source: is_true(need(value), source),
    Numeric: as_number,
    Items: as_list,
    Entries: as_mapping,
    Present: lambda value, source: need(value),
    MaybeMissing: lambda value, source: value,
}


class Checked:
    """A filter, a test or a method. Its annotations say what each argument must be."""

    def __init__(self, name: str, function: Function) -> None:
        self._name, self._function = name, function

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._function)

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        parameters = self._signature.parameters.values()
        return [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.VAR_POSITIONAL)]

    def check_arguments(self, count: int, keywords: Sequence[str]) -> None:
        try:
            self._signature.bind(*[None] * count, **dict.fromkeys(keywords))
        except TypeError as error:
            raise ExpressionError(f"{self._name}: {error}") from None

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        parameters, known = self._parameters, self._signature.parameters
        spend(CALL_WORK)
        last = len(parameters) - 1
        given = [self._convert(parameters[min(n, last)], v) for n, v in enumerate(arguments)]
        named = {
            k: self._convert(known[k], v) if k in known else need(v) for k, v in keywords.items()
        }
        try:
            return charged(self._function(*given, **named))
        except OverflowError:
            raise ExpressionError(f"{self._name}: a number or a time is out of range") from None
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise ExpressionError(f"{self._name}: {error}") from None

    def _convert(self, parameter: inspect.Parameter, value: object) -> object:
        is_first = parameter is self._parameters[0]
        source = (
            f"the value given to {self._name}" if is_first else f"{self._name}'s {parameter.name}"
        )
        return charged(_CONVERSIONS[parameter.annotation](value, source))
