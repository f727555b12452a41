"""The filters and methods of text."""

import base64
import hashlib
import re
import string
import time
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any
from urllib import parse

from jinja2 import Environment, filters
from markupsafe import Markup, escape

from sagactl.core.values.model import (
    as_text,
    check_size,
    from_json,
    is_number,
    plain,
    to_readable_json,
)
from sagactl.spec.inputs.patterns import PatternError, check_repeats
from sagactl.spec.language.arguments import (
    MAX_WORK,
    Function,
    Items,
    Present,
    as_list,
    as_number,
    as_whole,
    charged,
    is_list,
    need,
    spend,
)
from sagactl.spec.language.numbers import rounded
from sagactl.spec.language.paths import look_up

PATTERN_TIMEOUT_S = 2.0
_JINJA = Environment()
_HASHES = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")
_PERCENT = re.compile(r"%(?:\((\w+)\))?([-+ 0#]*)(\d*)(?:\.(\d+))?(.?)", re.DOTALL)
# In an expression's quotes, `\1` and `\b` have already become control characters.
_ESCAPES_MEANT = {number: f"\\{number}" for number in range(1, 8)} | {8: "\\b"}
_GROUP = re.compile(r"\\\\|([\x01-\x07])|\\([1-9])(\d*)")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def same(value: str) -> str:
    return value


def trim(value: str, chars: str | None = None) -> str:
    return str(METHODS["strip"](value, chars))


def title(value: str) -> str:
    return filters.do_title(value)


def replace(value: str, old: str, new: str, count: int = -1) -> str:
    check_size(chars=len(value) + value.count(old) * (len(new) - len(old)))
    return value.replace(old, new, count)


def center(value: str, width: int = 80) -> str:
    check_size(chars=width)
    return value.center(width)


def indent(value: str, width: Present = 4, first: bool = False, blank: bool = False) -> str:
    lead = width if isinstance(width, str) else center("", as_whole(width))
    check_size(chars=len(lead) * len(value.splitlines()))
    return filters.do_indent(value, lead, first, blank)


def truncate(
    value: str, length: int = 255, killwords: bool = False, end: str = "...", leeway: int = 5
) -> str:
    if length < len(end) or leeway < 0:
        raise ValueError("the length is shorter than the ending")
    return filters.do_truncate(_JINJA, value, length, killwords, end, leeway)


def wordwrap(
    value: str,
    width: int = 79,
    break_long_words: bool = True,
    wrapstring: str = "\n",
    break_on_hyphens: bool = True,
) -> str:
    # Each cut copies the rest of its word.
    spend(len(value) + sum(len(word) ** 2 for word in value.split()) // max(width, 1) // 1000)
    check_size(chars=len(value) * len(wrapstring))
    return filters.do_wordwrap(_JINJA, value, width, break_long_words, wrapstring, break_on_hyphens)


def wordcount(value: str) -> int:
    return filters.do_wordcount(value)


def html_escape(value: str) -> str:
    return str(escape(value))


def striptags(value: str) -> str:
    # Each tag that goes copies the rest of the text.
    spend(value.count("<") * len(value) // 1000)
    return Markup(value).striptags()


def tojson(value: Present) -> str:
    return to_readable_json(plain(value))


def fromjson(value: str) -> object:
    return from_json(value)


def b64encode(value: str) -> str:
    return base64.b64encode(_bytes(value)).decode()


def b64decode(value: str) -> str:
    """It takes the URL-safe alphabet too, and does without padding, as tokens do."""
    digits = "".join(value.split()).rstrip("=")
    decoded = base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_", validate=True)
    try:
        return decoded.decode()
    except UnicodeDecodeError:
        raise ValueError("it decodes to bytes that are not UTF-8 text") from None


def digest(value: str, algorithm: str = "sha256") -> str:
    if algorithm not in _HASHES:
        raise ValueError(f"its algorithm is one of {', '.join(_HASHES)}")
    return hashlib.new(algorithm, _bytes(value), usedforsecurity=False).hexdigest()


def urlencode(value: Present) -> str:
    if not (isinstance(value, Mapping) or is_list(value)):
        return parse.quote(_bytes(as_text(value)), safe="")
    pairs = value.items() if isinstance(value, Mapping) else map(as_list, value)
    return parse.urlencode([(_bytes(as_text(k)), _bytes(charged(as_text(v)))) for k, v in pairs])


def path(value: str) -> str:
    if {".", ".."} & {*value.split("/")} or "//" in value or value.endswith("/"):
        raise ValueError("it has an empty part, . or .., which would aim at another path")
    return parse.quote(_bytes(value))


def urljoin(base: str, reference: str) -> str:
    if not reference.strip():
        raise ValueError("the reference is empty, which would aim at the base itself")
    return parse.urljoin(base, reference)


def _with_pattern(method: str, pattern: str, ignorecase: bool, *arguments: object) -> Any:
    """The standard library cannot stop a pattern that backtracks without end."""
    import regex

    pattern = pattern.translate(_ESCAPES_MEANT)
    flags, started_at = regex.IGNORECASE if ignorecase else 0, time.monotonic()
    try:
        check_repeats(pattern)
        found = getattr(regex.compile(pattern, flags), method)(
            *arguments, timeout=PATTERN_TIMEOUT_S
        )
    except (regex.error, PatternError) as error:
        raise ValueError(f"the pattern is not valid: {error}") from None
    except TimeoutError:
        raise ValueError(f"the pattern takes over the limit of {PATTERN_TIMEOUT_S:g}s") from None
    spend(int((time.monotonic() - started_at) * MAX_WORK / 20))
    return found


def regex_search(value: str, pattern: str, group: Present = 0, ignorecase: bool = False) -> object:
    found = _with_pattern("search", pattern, ignorecase, value)
    return None if found is None else found[group]


def _template(replacement: str, groups: int) -> str:
    """The library would read a group and the digits that follow it as one number."""

    def closed(escape: re.Match[str]) -> str:
        control, digit, rest = escape.groups()
        if control:
            return rf"\g<{ord(control)}>"
        is_followed = digit and int(digit) <= groups < int(digit + rest[:2])
        return rf"\g<{digit}>{rest}" if is_followed else escape[0]

    return _GROUP.sub(closed, replacement)


def _expanded(found: re.Match[str], template: str) -> str:
    import regex

    try:
        return found.expand(template.translate(_ESCAPES_MEANT))
    except (regex.error, IndexError) as error:
        raise ValueError(
            f"the replacement is not valid: {error}; a backslash in it names a group of the "
            "pattern, so double each one that is meant as it is"
        ) from None


def regex_replace(value: str, pattern: str, replacement: str, ignorecase: bool = False) -> str:
    template, last_end = None, None

    def template_for(found: re.Match[str]) -> str:
        nonlocal template, last_end
        # As in sed, an empty match does not count where another has just ended.
        if found.end() == last_end:
            return ""
        template, last_end = template or _template(replacement, found.re.groups), found.end()
        return template

    return substitute(value, pattern, template_for, ignorecase)


def substitute(
    value: str, pattern: str, template_for: Callable[[re.Match[str]], str], ignorecase: bool
) -> str:
    size = len(value)

    def expand(found: re.Match[str]) -> str:
        nonlocal size
        text = _expanded(found, template_for(found))
        check_size(chars=(size := size + len(text) - len(found[0])))
        spend(1)
        return text

    return str(_with_pattern("sub", pattern, ignorecase, expand, value))


def match(value: str, pattern: str, ignorecase: bool = False) -> bool:
    return _with_pattern("match", pattern, ignorecase, value) is not None


def _formatted(value: object, specifier: str) -> str:
    if any(len(digits) > 3 for digits in re.findall(r"\d+", specifier)):
        raise ValueError("a width or a precision is over the limit of 999")
    kind = specifier[-1:]
    if kind in ("d", "x", "X", "o", "b"):
        return format(as_whole(value, f"the value for {kind}"), specifier)
    if kind and kind in "fFeEgG%,":
        number = as_number(value, f"the value for {kind}")
        if kind in "fF":
            precision = re.search(r"\.(\d+)", specifier)
            number = rounded(number, int(precision[1]) if precision else 6)
        # Decimal writes an exponent unlike printf does.
        return format(float(Fraction(number)) if kind in "eEgG" else Decimal(number), specifier)
    return format(
        value if is_number(value) and kind not in ("", "s") else as_text(value), specifier
    )


def percent_format(template: str, *values: Present, **named: Present) -> str:
    left = list(reversed(values))
    if len(values) == 1 and isinstance(values[0], Mapping) and "%(" in template:
        named, left = dict(values[0]), []

    def fill(field: re.Match[str]) -> str:
        name, flags, width, precision, kind = field.groups()
        if kind == "%":
            return "%"
        if not kind or kind not in "sdixXofeEgG" or not (name or left):
            raise ValueError(f"there is no value for '{field[0]}', or it is not a format")
        value, kind = look_up(named, name) if name else left.pop(), kind.replace("i", "d")
        if precision is None and kind in "feEgG":
            precision = "6"
        zero = "0" if "0" in flags and "-" not in flags and kind != "s" else ""
        align = "<" if "-" in flags else "" if zero else ">"
        signs = "".join(flag for flag in "+ #" if flag in flags and kind != "s")
        places = f".{precision}" if precision else ""
        return charged(_formatted(value, f"{align}{signs}{zero}{width}{places}{kind}"))

    text = _PERCENT.sub(fill, template)
    if left:
        raise ValueError("it has more values than places")
    return text


class _Formatter(string.Formatter):
    def get_field(self, name: str, values: Sequence[object], named: Mapping[str, object]) -> object:
        """Python's own would follow `.` and `[` into an object's attributes."""
        return look_up(values, int(name)) if name.isdigit() else look_up(named, name), name

    def convert_field(self, value: object, conversion: str | None) -> object:
        return as_text(value) if conversion else value

    def format_field(self, value: object, specifier: str) -> str:
        return charged(_formatted(value, specifier))


def _brace_format(template: str, *values: Present, **named: Present) -> str:
    return _Formatter().vformat(template, values, named)


def _split(value: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    return (value.replace("\r\n", "\n") if sep == "\n" else value).split(sep, maxsplit)


def _splitlines(value: str, keepends: bool = False) -> list[str]:
    """Python's own also splits at form feeds and other marks that end no line of output."""
    lines = re.findall(r"[^\r\n]*(?:\r\n|[\r\n])|[^\r\n]+", value)
    return lines if keepends else [line.rstrip("\r\n") for line in lines]


def join(separator: str, items: Items) -> str:
    fix = "`| reject('none')` before it"
    texts = [charged(as_text(need(item), "an item to join", fix)) for item in items]
    check_size(chars=sum(map(len, texts)) + len(separator) * len(texts))
    return separator.join(texts)


def python_method(name: str) -> Function:
    def call(value: str, *arguments: Present, **named: Present) -> object:
        if name in ("center", "ljust", "rjust", "zfill") and arguments:
            check_size(chars=as_whole(arguments[0]))
        if arguments and isinstance(arguments[0], str):
            # Stripping, and searching from the right, may try all of it at each place.
            spend(len(value) * len(arguments[0]) // 1000)
        given = [tuple(a) if is_list(a) else a for a in arguments]
        result = getattr(value, name)(*given, **named)
        return list(result) if isinstance(result, tuple) else result

    return call


METHODS: dict[str, Function] = {
    name: python_method(name)
    for name in """capitalize casefold center count endswith find index isalnum isalpha isascii
    isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper ljust lower
    lstrip partition removeprefix removesuffix rfind rindex rjust rpartition rsplit rstrip
    startswith strip swapcase title upper zfill""".split()
} | {
    "format": _brace_format,
    "join": join,
    "replace": replace,
    "split": _split,
    "splitlines": _splitlines,
}
