"""Fills in a template, as `jinja_files.py` has stored it with its saga."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from sagactl.core.plan import ExpressionError, Names, Placeholder, Template
from sagactl.core.values.model import as_text, check_size, is_true, kind_of_value
from sagactl.core.values.names import RunNames
from sagactl.spec.language.expressions import Expression
from sagactl.spec.language.templates import bare_expression

Locals = dict[str, object]
_MOST_ITEMS = 200_000


class Tag(TypedDict, total=False):
    """Its expressions are written as placeholders, so all that searches a saga finds them."""

    # `show`, `set`, `if` or `for`.
    does: str
    line: int
    value: str
    # The variables that it sets.
    names: list[str]
    # Only of a loop: which items it takes.
    only: str
    then: "list[str | Tag]"
    otherwise: "list[str | Tag]"


class Document(TypedDict):
    name: str
    parts: list[str | Tag]


class _UnknownError(Exception):
    """In a preview: which way the template goes is not known yet."""


def document_template(document: Document) -> Template[str]:
    expressions = {
        text: bare_expression(text)
        for tag, _ in tags_in(document["parts"])
        for text in (tag["value"], tag.get("only"))
        if text
    }

    def render(names: Names) -> str:
        filling = _Filling(names, expressions)
        try:
            filling.fill(document["parts"], {})
        except _UnknownError:
            return Placeholder(f"‹{document['name']}›")
        except ExpressionError as error:
            raise ExpressionError(f"{document['name']}:{filling.line}: {error}") from None
        text = "".join(filling.texts)
        return Placeholder(text) if Placeholder in map(type, filling.texts) else text

    return render


def tags_in(
    parts: list[str | Tag], bound: frozenset[str] = frozenset()
) -> Iterator[tuple[Tag, frozenset[str]]]:
    """Each tag, with the variables that may have been set where it stands."""
    for tag in (part for part in parts if not isinstance(part, str)):
        yield tag, bound
        own = frozenset([*tag.get("names", ()), *["loop"] * (tag["does"] == "for")])
        for inner, seen in tags_in([*tag.get("then", ()), *tag.get("otherwise", ())], bound | own):
            yield inner, seen
            if tag["does"] == "if" and inner["does"] == "set":
                bound |= set(inner["names"])
        bound |= own if tag["does"] == "set" else set()


class _Filling:
    def __init__(self, names: Names, expressions: Mapping[str, Expression]) -> None:
        self._names, self._expressions = names, expressions
        self.texts: list[str] = []
        self.line = self._items = self._turns = self._chars = 0

    def fill(self, parts: list[str | Tag], own: Locals) -> None:
        for part in parts:
            if isinstance(part, str):
                self._write(part)
                continue
            self.line, source = part["line"], part["value"]
            value = self._value(source, own)
            if part["does"] == "show":
                self._write(as_text(value, self._expressions[source].source))
            elif part["does"] == "set":
                own |= _bound(part["names"], value)
            elif part["does"] == "if":
                self.fill(part["then" if self._holds(value, source) else "otherwise"], own)
            else:
                self._loop(part, value, own)

    def _loop(self, tag: Tag, items: Any, own: Locals) -> None:
        if isinstance(items, Placeholder):
            raise _UnknownError
        if not isinstance(items, list | dict):
            raise ExpressionError(f"`for` takes a list or a mapping, not {kind_of_value(items)}")
        self._items += len(items)
        if self._items > _MOST_ITEMS:
            raise ExpressionError(f"its loops are over the limit of {_MOST_ITEMS:,} items in all")
        each = [(item, own | _bound(tag["names"], item)) for item in items]
        if only := tag.get("only"):
            each = [pair for pair in each if self._holds(self._value(only, pair[1]), only)]
        for place, (_, inner) in enumerate(each):
            left = len(each) - place
            inner["loop"] = {
                "index": place + 1,
                "index0": place,
                "revindex": left,
                "revindex0": left - 1,
                "first": place == 0,
                "last": left == 1,
                "length": len(each),
            }
            self.fill(tag["then"], inner)
        if not each:
            self.fill(tag["otherwise"], dict(own))

    def _holds(self, value: object, source: str) -> bool:
        if isinstance(value, Placeholder):
            raise _UnknownError
        return is_true(value, self._expressions[source].source)

    def _value(self, source: str, own: Locals) -> Any:
        self._write("")
        names, expression = self._names, self._expressions[source]
        if not isinstance(names, RunNames):
            return expression(ChainMap(own, names))  # type: ignore[arg-type]
        value = expression(inner := names.with_locals(own))
        names.met_sensitive |= inner.met_sensitive
        return value

    def _write(self, text: str) -> None:
        """Each call counts against the limit, so that tags which write nothing do too."""
        self._turns, self._chars = self._turns + 1, self._chars + len(text)
        check_size(self._turns, self._chars)
        if text:
            self.texts.append(text)


def _bound(names: list[str], value: object) -> Locals:
    if len(names) == 1 or isinstance(value, Placeholder):
        return dict.fromkeys(names, value)
    if not isinstance(value, list) or len(value) != len(names):
        hint = "; for the keys and values of a mapping, write `| items`" * isinstance(value, str)
        raise ExpressionError(f"{', '.join(names)} take a list of {len(names)}{hint}")
    return dict(zip(names, value, strict=True))
