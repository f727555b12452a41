"""Text and data with placeholders. Whatever a placeholder gives stays data."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, reduce
from urllib.parse import quote, urlsplit

from sagactl.core.plan import ExpressionError, Names, Placeholder
from sagactl.core.rendered import GuessedUrl
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.model import as_text
from sagactl.secrets.masking.marks import without_marks
from sagactl.secrets.masking.tokens import MASK
from sagactl.spec.language.expressions import (
    PARSE,
    Expression,
    Reference,
    expression,
    look_up,
)
from sagactl.spec.problems import Path
from sagactl.spec.saga import StepSpec
from sagactl.spec.walking import actions_of, page_expressions

OPENING = "${{"
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}]""", re.DOTALL)

Parts = Sequence[str | Expression]


def split(text: str) -> Parts:
    """The literal pieces and the placeholders of a text, in order."""
    return _split(text, PARSE.get())


# Checking or compiling a step splits each of its texts several times.
@lru_cache(maxsize=64)
def _split(text: str, parse: Callable[[str], Expression]) -> Parts:
    parts: list[str | Expression] = []
    position = 0
    while (start := text.find(OPENING, position)) >= 0:
        end = _closing(text, start + len(OPENING))
        parts += [text[position:start], parse(text[start + len(OPENING) : end].strip())]
        position = end + 2
    return tuple(part for part in (*parts, text[position:]) if part != "")


def without_placeholders(text: str) -> str:
    return "".join(part for part in split(text) if isinstance(part, str))


def _closing(text: str, position: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, position):
        if not depth and text.startswith("}}", token.start()):
            return token.start()
        depth += (token[0] == "{") - (token[0] == "}")
    raise ExpressionError("a placeholder is not closed with }}")


def texts_in(value: object, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Every text with a placeholder in it."""
    if isinstance(value, str):
        if OPENING in value:
            yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str) and OPENING in key:
                yield (*path, key), key
            yield from texts_in(item, (*path, key))


def expressions_in(value: object) -> Iterator[Expression]:
    for _, text in texts_in(value):
        yield from (part for part in split(text) if isinstance(part, Expression))


def conditions_of(step: StepSpec, path: Path = ()) -> Iterator[Expression]:
    """The expressions of a step that may be written bare. None can have a secret fetched."""
    for _, action in actions_of(step, path):
        texts = [
            action.get(key) for key in ("when", "foreach", "assert", "expect", "absent", "value")
        ]
        texts += page_expressions(action).values()
        for text in (*texts, action.get("poll", {}).get("until")):
            if isinstance(text, str):
                yield bare_expression(text)


def references_in(value: object) -> Iterator[Reference]:
    """What its placeholders read."""
    for part in expressions_in(value):
        yield from part.references()


def reads(value: object, *roots: str) -> bool:
    return any(part.reads(*roots) for part in expressions_in(value))


def text_template(text: str) -> Callable[[Names], str]:
    parts = split(text)
    if all(isinstance(part, str) for part in parts):
        return lambda names: text

    def render(names: Names) -> str:
        texts = [
            part if isinstance(part, str) else as_text(part(names), part.source) for part in parts
        ]
        return Placeholder("".join(texts)) if Placeholder in map(type, texts) else "".join(texts)

    return render


def texts_template(texts: Mapping[str, str]) -> Callable[[Names], dict[str, str]]:
    templates = {name: text_template(text) for name, text in texts.items()}
    return lambda names: {name: template(names) for name, template in templates.items()}


def fields_template(fields: Fields) -> Callable[[Names], Fields]:
    """Its keys may have placeholders too."""
    if not any(texts_in(fields)):
        return lambda names: fields
    entries = [(text_template(key), data_template(item)) for key, item in fields.items()]
    return lambda names: {key(names): item(names) for key, item in entries}


def data_template(value: Value) -> Callable[[Names], Value]:
    """A value that is one whole placeholder keeps its type."""
    if isinstance(value, dict):
        return fields_template(value)
    if isinstance(value, list) and any(texts_in(value)):
        items = [data_template(item) for item in value]
        return lambda names: [item(names) for item in items]
    if not isinstance(value, str) or OPENING not in value:
        return lambda names: value
    # Blank space around a lone placeholder is what YAML's `>` and `|` leave.
    first, *rest = split(value.strip())
    return first if isinstance(first, Expression) and not rest else text_template(value)


def bare_expression(text: str) -> Expression:
    """An expression written with or without `${{ }}`."""
    if OPENING not in text:
        return expression(text)
    first, *rest = split(text.strip())
    if rest or isinstance(first, str):
        raise ExpressionError("put the whole expression inside one ${{ }}, or leave them out")
    return first


class Truth:
    """An expression that is asked for yes or no."""

    def __init__(self, text: str) -> None:
        self._expression = bare_expression(text)
        self.source = self._expression.source

    def __call__(self, names: Names) -> bool:
        return self._expression.holds(names)

    def is_known(self, names: Names) -> bool:
        return not isinstance(self._expression(names), Placeholder)

    def evidence(self, names: Names, *roots: str) -> list[tuple[str, Value]]:
        found = {}
        for path in self._expression.references():
            with suppress(ExpressionError):
                if path[0] in roots:
                    found[".".join(map(str, path))] = reduce(look_up, path, names)
        return [
            (name, without_marks(value, MASK) if isinstance(value, str) else value)
            for name, value in found.items()
            if isinstance(value, str | int | Decimal | None)
        ]


def url_template(text: str) -> Callable[[Names], str]:
    """Placeholders are percent-encoded, except one that opens the URL."""
    parts = split(text.strip())

    def render(names: Names) -> str:
        url, is_known = "", True
        suspects, guess = [], None
        for index, part in enumerate(parts):
            if isinstance(part, str):
                url = (url.rstrip("/") if index == 1 and part[0] == "/" and opens else url) + part
                continue
            value = as_text(part(names), part.source)
            if index and value in ("", ".", ".."):
                suspects.append((len(url), part.source, value))
            if isinstance(value, Placeholder):
                url, is_known = url + value, False
            elif not index:
                url = value
            elif part.is_encoded:
                url = (url.removesuffix("/") if value.startswith("/") else url) + value
            else:
                if "/" in value and "?" not in url and "#" not in url:
                    _refuse_reference(url, value, part, parts[:index])
                    guess = _operand(part)
                try:
                    url += quote(value, safe="", errors="surrogateescape")
                except UnicodeError:
                    raise ExpressionError(f"{part.source} holds half a character") from None
        for position, source, value in suspects:
            _check_segment(url, position, f"{source} is '{value}'")
        if not is_known:
            return Placeholder(url)
        return url if guess is None else GuessedUrl(url, guess)

    opens = bool(parts) and isinstance(parts[0], Expression)
    return render


def _operand(part: str | Expression) -> str:
    """As it must be written for an operator or a filter to take all of it."""
    if isinstance(part, str):
        return repr(part)
    return part.source if part.path else f"({part.source})"


def _refuse_reference(url: str, value: str, part: Expression, before: Parts) -> None:
    """Such as a `Location` that is written after a base URL."""
    if (value.startswith("/") and not url.endswith("/")) or (
        "://" in value and isinstance(before[-1], Expression)
    ):
        base, source = " ~ ".join(map(_operand, before)), _operand(part)
        raise ExpressionError(
            f"{source} is a path or a URL, which would be percent-encoded here; write "
            f"`${{{{ urljoin({base}, {source}) }}}}`, or `{source} | path` to add it as it is"
        )


def _check_segment(url: str, position: int, cause: str) -> None:
    path = re.split("[?#]", url, maxsplit=1)[0]
    segment = path[path.rfind("/", 0, position) + 1 :].partition("/")[0]
    if position <= len(path) and segment in ("", ".", ".."):
        raise ExpressionError(f"{cause}, which would aim the request at another path")


def origin_text(url: str) -> str:
    """The start of a URL template, as far as it can bear on the origin."""
    text = ""
    for part in split(url.strip()):
        if isinstance(part, Expression):
            text += f"{OPENING} {part.source} }}}}"
        elif end := re.search(r"(?<!:)(?<!:/)/|[?#]", part):
            return text + part[: end.start()]
        else:
            text += part
    return text


def origin_template(url: str) -> Callable[[Names], str]:
    first, *rest = split(origin_text(url)) or [""]
    if rest:
        start = url_template(origin_text(url))
        return lambda names: origin_of(start(names))
    # As nearly always, it is one literal or one placeholder.
    return lambda names: origin_of(first if isinstance(first, str) else str(first(names)))


def is_known_before_run(text: str) -> bool:
    """Whether its placeholders need only inputs and secrets."""
    return not reads(text, "steps", "item", "index", "step", "run")


@lru_cache(maxsize=1024)
def origin_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise ExpressionError("the URL has no valid host and port") from None
    return f"{parts.scheme}://{parts.hostname}:{port}"
