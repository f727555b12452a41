"""The filters of lists and mappings."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cmp_to_key, reduce
from typing import Any

from jinja2 import filters

from sagactl.core.values.model import check_size, is_number, kind_of_value, plain
from sagactl.spec.language import texts
from sagactl.spec.language.arguments import (
    CALL_WORK,
    Entries,
    Function,
    Items,
    Missing,
    Present,
    as_list,
    charged,
    is_list,
    look_up_or_missing,
    need,
    spend,
)
from sagactl.spec.language.operators import add, identity_of, order

_EMPTY = Missing("the list is empty")
_BY_ORDER = cmp_to_key(order)


def part_of(item: object, attribute: object) -> object:
    """`attribute` is a key, or a path of keys such as `json.id`."""
    if isinstance(attribute, Mapping) or is_list(attribute):
        raise ValueError(f"an attribute is text or a number, not {kind_of_value(attribute)}")
    keys = attribute.split(".") if isinstance(attribute, str) else [attribute]
    for key in keys if attribute is not None else ():
        if isinstance(key, str) and key.isdigit() and not isinstance(item, Mapping):
            key = int(key)
        item = look_up_or_missing(item, key)
    return item


def _sized(value: object) -> Sequence[object]:
    return value if isinstance(value, str) else as_list(value)


def length(value: Present) -> int:
    return len(_sized(value))


def first(value: Present) -> object:
    return next(iter(_sized(value)), _EMPTY)


def last(value: Present) -> object:
    return next(reversed(_sized(value)), _EMPTY)


def to_list(value: Present) -> Items:
    return list(_sized(value))


def reverse(value: Present) -> object:
    return _sized(value)[::-1]


def join(value: Items, d: str = "", attribute: Present = None) -> str:
    return texts.join(d, [part_of(item, attribute) for item in value])


def _folded(value: object, case_sensitive: bool) -> object:
    return charged(value.lower()) if isinstance(value, str) and not case_sensitive else need(value)


def _sort_keys(items: Items, case_sensitive: bool, attribute: object) -> Sequence[Any]:
    spend(len(items) * len(items).bit_length() // 4)
    attributes = attribute.split(",") if isinstance(attribute, str) else [attribute]
    keys = [[_folded(part_of(item, a), case_sensitive) for a in attributes] for item in items]
    # Python orders these as the model does, and much faster.
    if all(isinstance(part, str) for key in keys for part in key):
        return keys
    is_numbers = all(is_number(part) for key in keys for part in key)
    return plain(keys) if is_numbers else list(map(_BY_ORDER, keys))


def sort(
    value: Items, reverse: bool = False, case_sensitive: bool = False, attribute: Present = None
) -> Items:
    keys = _sort_keys(value, case_sensitive, attribute)
    return [value[n] for n in sorted(range(len(value)), key=keys.__getitem__, reverse=reverse)]


def _extreme(pick: Callable[..., int]) -> Function:
    def extreme(value: Items, case_sensitive: bool = False, attribute: Present = None) -> object:
        keys = _sort_keys(value, case_sensitive, attribute)
        return value[pick(range(len(value)), key=keys.__getitem__)] if value else _EMPTY

    return extreme


least, greatest = _extreme(min), _extreme(max)


def unique(value: Items, case_sensitive: bool = True, attribute: Present = None) -> Items:
    firsts: dict[Hashable, object] = {}
    for item in value:
        firsts.setdefault(identity_of(_folded(part_of(item, attribute), case_sensitive)), item)
    return list(firsts.values())


def total(value: Items, attribute: Present = None, start: Present = 0) -> object:
    spend(len(value) * CALL_WORK)
    return reduce(add, (need(part_of(item, attribute)) for item in value), start)


def items(value: Entries) -> Items:
    return [[key, item] for key, item in value.items()]


def dictsort(
    value: Entries, case_sensitive: bool = False, by: str = "key", reverse: bool = False
) -> Items:
    if by not in ("key", "value"):
        raise ValueError("it sorts by key or by value")
    return sort(items(value), reverse, case_sensitive, int(by == "value"))


class _Group(list[object]):
    """A pair whose two parts also have names."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__({"grouper": 0, "list": 1}[key] if isinstance(key, str) else key)


def groupby(
    value: Items, attribute: Present, default: Present = None, case_sensitive: bool = True
) -> Items:
    groups: dict[Hashable, _Group] = {}
    for item in value:
        key = part_of(item, attribute)
        key = default if type(key) is Missing and default is not None else key
        identity = identity_of(_folded(key, case_sensitive))
        groups.setdefault(identity, _Group([key, []]))[1].append(item)
    return sort(list(groups.values()), attribute=0)


def batch(value: Items, linecount: int, fill_with: Present = None) -> Items:
    _check_count(linecount)
    spend(linecount)
    return list(filters.do_batch(value, linecount, fill_with))


def columns(value: Items, slices: int, fill_with: Present = None) -> Items:
    _check_count(slices)
    spend(slices * CALL_WORK)
    return list(filters.sync_do_slice(value, slices, fill_with))


def _check_count(count: int) -> None:
    if count < 1:
        raise ValueError("the count must be at least 1")
    check_size(parts=count)


def combine(value: Entries, *others: Present, recursive: bool = False) -> dict[object, object]:
    combined = dict(value)
    for other in others:
        if not isinstance(other, Mapping):
            raise ValueError(f"it takes mappings, not {kind_of_value(other)}")
        for key, item in other.items():
            earlier = combined.get(key)
            if recursive and isinstance(item, Mapping) and isinstance(earlier, Mapping):
                item = combine(earlier, item, recursive=True)
            combined[key] = item
    return combined


def numbers_in_range(*bounds: int) -> list[int]:
    numbers = range(*bounds)
    check_size(parts=abs((numbers.stop - numbers.start) // numbers.step))
    return list(numbers)
