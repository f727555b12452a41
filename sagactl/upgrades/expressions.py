"""The expressions of a saga that 0.1.0 or 0.2.0 stored, so that an undo aims where its step did.

Nothing in a definition says which of the two it was. So they have the meaning of 0.2.0, except
while a run that is known to be the first release's asks for that of 0.1.0.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Literal

from jinja2 import nodes

from sagactl.core.plan import ExpressionError, Names, Template
from sagactl.spec.language import evaluation, syntax, texts, times
from sagactl.spec.language.arguments import Checked, Function, Present
from sagactl.spec.language.expressions import PARSE, Expression
from sagactl.upgrades import first_expressions

_AS_FIRST = ContextVar[Literal["no", "only", "if it has a value"]]("as_first", default="no")


@contextmanager
def as_first_released(or_as_now: bool = False) -> Iterator[None]:
    """With `or_as_now`, what had no value then has its present one: an amendment may use it."""
    token = _AS_FIRST.set("if it has a value" if or_as_now else "only")
    try:
        yield
    finally:
        _AS_FIRST.reset(token)


class _Earlier(Expression):
    def _value(self, names: Names) -> object:
        if _AS_FIRST.get() != "no":
            try:
                return first_expressions.evaluate(self, names)
            except ExpressionError:
                if _AS_FIRST.get() == "only":
                    raise
        return super()._value(names)

    def holds(self, names: Names) -> bool:
        if _AS_FIRST.get() == "no":
            return super().holds(names)
        return first_expressions.is_true(self(names), self.source)

    @property
    def is_encoded(self) -> bool:
        """The first release encoded what `urlencode` gave once more."""
        is_encoded_twice = _AS_FIRST.get() != "no" and self.reading.last_call == "urlencode"
        return super().is_encoded and not is_encoded_twice

    @cached_property
    def _compiled(self) -> Template[object]:
        tree = syntax.parse(self.source)
        for node in [tree, *tree.find_all((nodes.Filter, nodes.Call))]:
            if isinstance(node, nodes.Filter) and node.name == "map" and node.args:
                _swap(node.args[0], "value")
            elif isinstance(node, nodes.Filter | nodes.Call):
                _swap(node if isinstance(node, nodes.Filter) else node.node, "name")
        return evaluation.compile_expression(tree)


_parse = lru_cache(4096)(_Earlier)


@contextmanager
def earlier_expressions() -> Iterator[None]:
    """What is compiled meanwhile gets them."""
    token = PARSE.set(_parse)
    try:
        yield
    finally:
        PARSE.reset(token)


def _swap(node: nodes.Node, field: str) -> None:
    if (name := getattr(node, field, None)) in _CHANGED:
        setattr(node, field, Checked(name, _CHANGED[name]))


def _regex_replace(value: str, pattern: str, replacement: str, ignorecase: bool = False) -> str:
    """Every empty match counted, and digits after a group were part of its number."""
    return texts.substitute(value, pattern, lambda _: replacement, ignorecase)


def _in_utc(value: object) -> object:
    """A bare date was midnight in UTC."""
    return times.in_zone(value, "UTC") if times.is_date(value) else value


def _add_time(value: Present, duration: str, zone: str | None = None) -> str:
    return times.add_time(_in_utc(value), duration, zone)


def _in_zone(value: Present, zone: str) -> str:
    return times.in_zone(_in_utc(value), zone)


def _strftime(value: Present, format: str, zone: str | None = None) -> str:
    return times.strftime(_in_utc(value), format, zone)


_CHANGED: dict[str, Function] = {
    "regex_replace": _regex_replace,
    "add_time": _add_time,
    "in_zone": _in_zone,
    "strftime": _strftime,
}
