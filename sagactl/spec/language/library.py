"""Every filter, test, function and method that an expression can name."""

from collections.abc import Callable, Mapping

from sagactl.core.plan import ExpressionError
from sagactl.core.values.model import is_number, is_true, kind_of_value
from sagactl.errors import did_you_mean
from sagactl.spec.language import lists, numbers, texts, times
from sagactl.spec.language.arguments import (
    Checked,
    Function,
    Items,
    MaybeMissing,
    Missing,
    Present,
    is_list,
    need,
)
from sagactl.spec.language.operators import COMPARISONS, equal

# The filters that name a test or a filter, and which of their arguments does.
NAMING = {
    "select": ("test", 0),
    "reject": ("test", 0),
    "selectattr": ("test", 1),
    "rejectattr": ("test", 1),
    "map": ("filter", 0),
}
# Their further arguments are a language of their own, and can be tried out on any fitting value.
SAMPLES = {
    **dict.fromkeys(("add_time", "in_zone", "strftime"), "2030-01-31T02:00:00Z"),
    **dict.fromkeys(("hash", "match", "regex_replace", "regex_search"), ""),
    "round": 1,
}
_NO_DEFAULT = Missing("")
# Jinja has these, but they are about Python's objects or about HTML pages.
_INSTEAD = {
    "attr": "write [NAME]",
    "pprint": "write tojson",
    "safe": "leave it out",
    "encode": "write b64encode, urlencode or hash, which all take text",
    "expandtabs": "write replace",
    "format_map": "write `TEXT % MAPPING`, with %(NAME)s",
    "translate": "write replace",
    "random": "every retry must send the same",
    "urlize": "write regex_replace",
    "xmlattr": "write items, escape and join",
}


def find(kind: str, name: object) -> Checked:
    if isinstance(name, Checked):
        return name  # An older release's, put into the parsed expression.
    known = _KNOWN[kind]
    if not isinstance(name, str) or name not in known:
        hint = f"; {_INSTEAD[str(name)]}" if str(name) in _INSTEAD else did_you_mean(name, known)
        if kind == "method" and name in ("items", "keys", "values", "get"):
            hint = "; only text has methods, so write `| items`, `| list` or `| default(…)`"
        raise ExpressionError(f"unknown {kind} '{name}'{hint}")
    return known[name]


def _default(
    value: MaybeMissing, default_value: MaybeMissing = "", boolean: bool = False
) -> object:
    return default_value if type(value) is Missing or (boolean and not value) else value


def _map(
    value: Items,
    *arguments: MaybeMissing,
    attribute: Present = None,
    default: MaybeMissing = _NO_DEFAULT,
    **named: Present,
) -> Items:
    if arguments:
        named |= {} if attribute is None else {"attribute": attribute}
        named |= {} if default is _NO_DEFAULT else {"default": default}
        change = find("filter", arguments[0])
        return [change(item, *arguments[1:], **named) for item in value]
    if attribute is None:
        raise ValueError("give it a filter's name, or attribute=")
    parts = [lists.part_of(item, attribute) for item in value]
    return parts if default is _NO_DEFAULT else [_default(part, default) for part in parts]


def _selecting(wanted: bool) -> tuple[Function, Function]:
    def by_attribute(
        value: Items, attribute: Present, *arguments: Present, **named: Present
    ) -> Items:
        test = find("test", arguments[0]) if arguments else lambda item: is_true(need(item))
        parts = ((item, lists.part_of(item, attribute)) for item in value)
        return [item for item, part in parts if test(part, *arguments[1:], **named) is wanted]

    def by_item(value: Items, *arguments: Present, **named: Present) -> Items:
        return by_attribute(value, None, *arguments, **named)

    return by_item, by_attribute


def _of_kind(holds: Callable[[object], bool]) -> Callable[..., bool]:
    def test(value: MaybeMissing) -> bool:
        return type(value) is not Missing and holds(value)

    return test


def _comparing(compare: Callable[[object, object], bool]) -> Callable[..., bool]:
    def test(value: Present, other: Present) -> bool:
        return compare(value, other)

    return test


def _is_undefined(value: MaybeMissing) -> bool:
    return type(value) is Missing


def _is_none(value: MaybeMissing) -> bool:
    """Either answer for what is missing would mislead someone."""
    try:
        return need(value) is None
    except ExpressionError as error:
        raise ExpressionError(f"{error}; write `| default(none) is none`") from None


def _is_divisible(value: int, num: int) -> bool:
    return value % num == 0


def _is_odd(value: int) -> bool:
    return value % 2 == 1


def _is_even(value: int) -> bool:
    return value % 2 == 0


def _is_whole(value: object) -> bool:
    return type(value) is int


_select, _selectattr = _selecting(True)
_reject, _rejectattr = _selecting(False)

# These can also be written as functions, as in `urljoin(a, b)`.
_FUNCTIONS: dict[str, Function] = {
    "add_time": times.add_time,
    "b64decode": texts.b64decode,
    "b64encode": texts.b64encode,
    "combine": lists.combine,
    "hash": texts.digest,
    "in_zone": times.in_zone,
    "match": texts.match,
    "path": texts.path,
    "regex_replace": texts.regex_replace,
    "regex_search": texts.regex_search,
    "strftime": times.strftime,
    "timestamp": times.timestamp,
    "urljoin": texts.urljoin,
}
_FILTERS: dict[str, Function] = {
    "abs": numbers.absolute,
    "batch": lists.batch,
    "center": texts.center,
    "count length": lists.length,
    "d default": _default,
    "dictsort": lists.dictsort,
    "e escape forceescape": texts.html_escape,
    "filesizeformat": numbers.filesizeformat,
    "first": lists.first,
    "float": numbers.to_float,
    "format": texts.percent_format,
    "fromjson": texts.fromjson,
    "groupby": lists.groupby,
    "indent": texts.indent,
    "int": numbers.to_int,
    "items": lists.items,
    "join": lists.join,
    "last": lists.last,
    "list": lists.to_list,
    "map": _map,
    "max": lists.greatest,
    "min": lists.least,
    "reject": _reject,
    "rejectattr": _rejectattr,
    "replace": texts.replace,
    "reverse": lists.reverse,
    "round": numbers.rounded,
    "select": _select,
    "selectattr": _selectattr,
    "slice": lists.columns,
    "sort": lists.sort,
    "string": texts.same,
    "striptags": texts.striptags,
    "sum": lists.total,
    "title": texts.title,
    "tojson": texts.tojson,
    "trim": texts.trim,
    "truncate": texts.truncate,
    "unique": lists.unique,
    "urlencode": texts.urlencode,
    "wordcount": texts.wordcount,
    "wordwrap": texts.wordwrap,
    **{name: texts.METHODS[name] for name in ("capitalize", "lower", "upper")},
    **_FUNCTIONS,
}
_TESTS: dict[str, Function] = {
    "boolean": _of_kind(lambda value: isinstance(value, bool)),
    "defined": _of_kind(lambda value: True),
    "divisibleby": _is_divisible,
    "eq equalto ==": _comparing(equal),
    "even": _is_even,
    "false": _of_kind(lambda value: value is False),
    "float": _of_kind(lambda value: is_number(value) and not _is_whole(value)),
    "ge >=": _comparing(COMPARISONS["gteq"]),
    "gt greaterthan >": _comparing(COMPARISONS["gt"]),
    "in": _comparing(COMPARISONS["in"]),
    "integer": _of_kind(_is_whole),
    "iterable sequence": _of_kind(lambda value: is_list(value) or isinstance(value, str | Mapping)),
    "le <=": _comparing(COMPARISONS["lteq"]),
    "lower": texts.METHODS["islower"],
    "lt lessthan <": _comparing(COMPARISONS["lt"]),
    "mapping": _of_kind(lambda value: isinstance(value, Mapping)),
    "match": texts.match,
    "ne !=": _comparing(COMPARISONS["ne"]),
    "none": _is_none,
    "number": _of_kind(is_number),
    "odd": _is_odd,
    "sameas": _comparing(lambda a, b: kind_of_value(a) == kind_of_value(b) and equal(a, b)),
    "string": _of_kind(lambda value: isinstance(value, str)),
    "true": _of_kind(lambda value: value is True),
    "undefined": _is_undefined,
    "upper": texts.METHODS["isupper"],
}
_KNOWN = {
    kind: {name: Checked(name, call) for names, call in table.items() for name in names.split()}
    for kind, table in {
        "filter": _FILTERS,
        "test": _TESTS,
        "function": _FUNCTIONS | {"range": lists.numbers_in_range},
        "method": texts.METHODS,
    }.items()
}
