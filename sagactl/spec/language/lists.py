"""The filters of lists and mappings."""

from collections.abc import Callable, Mapping
from functools import cmp_to_key, reduce
from typing import Any

from jinja2 import filters

from sagactl.core.values import check_size, is_number, kind_of_value, plain
from sagactl.spec.expressions import look_up
from sagactl.spec.language import texts
from sagactl.spec.language.arguments import (
    CALL_WORK,
    Missing,
    as_list,
    charged,
    is_list,
    need,
    or_missing,
    spend,
)
from sagactl.spec.language.operators import add, identity_of, order

_EMPTY = Missing("the list is empty")
_BY_ORDER = cmp_to_key(order)


def part_of(item: Any, attribute: Any) -> Any:
    """`attribute` is a key, or a path of keys such as `json.id`."""
    if isinstance(attribute, Mapping) or is_list(attribute):
        raise ValueError(f"an attribute is text or a number, not {kind_of_value(attribute)}")
    keys = attribute.split(".") if isinstance(attribute, str) else [attribute]
    for key in keys if attribute is not None else ():
        is_index = isinstance(key, str) and key.isdigit() and not isinstance(item, Mapping)
        item = or_missing(look_up, item, int(key) if is_index else key)
    return item


def _sized(value: Any) -> Any:
    return value if isinstance(value, str) else as_list(value)


def length(value: Any) -> int:
    return len(_sized(value))


def first(value: Any) -> Any:
    return next(iter(_sized(value)), _EMPTY)


def last(value: Any) -> Any:
    return next(reversed(_sized(value)), _EMPTY)


def to_list(value: Any) -> list[Any]:
    return list(_sized(value))


def reverse(value: Any) -> Any:
    return _sized(value)[::-1]


def join(value: list[Any], d: str = "", attribute: Any = None) -> str:
    return texts.join(d, [part_of(item, attribute) for item in value])


def _folded(value: Any, case_sensitive: bool) -> Any:
    return charged(value.lower()) if isinstance(need(value), str) and not case_sensitive else value


def _sort_keys(items: list[Any], case_sensitive: bool, attribute: Any) -> list[Any]:
    spend(len(items) * len(items).bit_length() // 4)
    attributes = attribute.split(",") if isinstance(attribute, str) else [attribute]
    keys = [[_folded(part_of(item, a), case_sensitive) for a in attributes] for item in items]
    # Python orders these as the model does, and much faster.
    if all(isinstance(part, str) for key in keys for part in key):
        return keys
    is_numbers = all(is_number(part) for key in keys for part in key)
    return plain(keys) if is_numbers else list(map(_BY_ORDER, keys))


def sort(
    value: list[Any], reverse: bool = False, case_sensitive: bool = False, attribute: Any = None
) -> list[Any]:
    keys = _sort_keys(value, case_sensitive, attribute)
    return [value[n] for n in sorted(range(len(value)), key=keys.__getitem__, reverse=reverse)]


def _extreme(pick: Callable[..., int]) -> Callable[..., Any]:
    def extreme(value: list[Any], case_sensitive: bool = False, attribute: Any = None) -> Any:
        keys = _sort_keys(value, case_sensitive, attribute)
        return value[pick(range(len(value)), key=keys.__getitem__)] if value else _EMPTY

    return extreme


least, greatest = _extreme(min), _extreme(max)


def unique(value: list[Any], case_sensitive: bool = True, attribute: Any = None) -> list[Any]:
    firsts: dict[Any, Any] = {}
    for item in value:
        firsts.setdefault(identity_of(_folded(part_of(item, attribute), case_sensitive)), item)
    return list(firsts.values())


def total(value: list[Any], attribute: Any = None, start: Any = 0) -> Any:
    spend(len(value) * CALL_WORK)
    return reduce(add, (need(part_of(item, attribute)) for item in value), start)


def items(value: Mapping[Any, Any]) -> list[Any]:
    return [[key, item] for key, item in value.items()]


def dictsort(
    value: Mapping[Any, Any], case_sensitive: bool = False, by: str = "key", reverse: bool = False
) -> list[Any]:
    if by not in ("key", "value"):
        raise ValueError("it sorts by key or by value")
    return sort(items(value), reverse, case_sensitive, int(by == "value"))


class _Group(list[Any]):
    """A pair whose two parts also have names."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__({"grouper": 0, "list": 1}[key] if isinstance(key, str) else key)


def groupby(
    value: list[Any], attribute: Any, default: Any = None, case_sensitive: bool = True
) -> list[Any]:
    groups: dict[Any, _Group] = {}
    for item in value:
        key = part_of(item, attribute)
        key = default if type(key) is Missing and default is not None else key
        identity = identity_of(_folded(key, case_sensitive))
        groups.setdefault(identity, _Group([key, []]))[1].append(item)
    return sort(list(groups.values()), attribute=0)


def batch(value: list[Any], linecount: int, fill_with: Any = None) -> list[Any]:
    _check_count(linecount)
    spend(linecount)
    return list(filters.do_batch(value, linecount, fill_with))


def columns(value: list[Any], slices: int, fill_with: Any = None) -> list[Any]:
    _check_count(slices)
    spend(slices * CALL_WORK)
    return list(filters.sync_do_slice(value, slices, fill_with))


def _check_count(count: int) -> None:
    if count < 1:
        raise ValueError("the count must be at least 1")
    check_size(parts=count)


def combine(value: Mapping[Any, Any], *others: Any, recursive: bool = False) -> dict[Any, Any]:
    combined = dict(value)
    for other in others:
        if not isinstance(other, Mapping):
            raise ValueError(f"it takes mappings, not {kind_of_value(other)}")
        for key, item in other.items():
            is_nested = isinstance(item, Mapping) and isinstance(combined.get(key), Mapping)
            if recursive and is_nested:
                item = combine(combined[key], item, recursive=True)
            combined[key] = item
    return combined


def numbers_in_range(*bounds: int) -> list[int]:
    numbers = range(*bounds)
    check_size(parts=abs((numbers.stop - numbers.start) // numbers.step))
    return list(numbers)
