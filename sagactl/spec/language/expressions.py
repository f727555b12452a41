"""Expressions: the text between `${{` and `}}`.

Nearly all are a plain path such as `steps.flight.json.id`. Those are followed directly, so that
most runs never load Jinja.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any

from sagactl.core.plan import ExpressionError, Names, Placeholder, UnknownYetError
from sagactl.core.values.model import TOO_DEEP, is_true, plain
from sagactl.core.values.names import RunNames
from sagactl.spec.language.paths import Reading, Reference, look_up

__all__ = ["PARSE", "Expression", "Reference", "expression", "look_up"]

_ROOTS = "inputs|steps|secrets|run|step|item|index|result"
_PART = re.compile(r"""\.([A-Za-z_]\w*)|\[(0|-?[1-9]\d{0,9})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")
_PATH = re.compile(rf"({_ROOTS})((?:{_PART.pattern})*)")


class Expression:
    def __init__(self, source: str) -> None:
        self.source = source
        self.path: Reference | None = None
        if match := _PATH.fullmatch(source):
            parts = _PART.findall(match[2])
            self.path = (match[1], *(int(n) if n else key or a or b for key, n, a, b in parts))

    def __call__(self, names: Names) -> Any:
        """The value, as plain data."""
        try:
            return self._value(names)
        except UnknownYetError:
            return Placeholder(f"‹{self.source}›")
        except ExpressionError as error:
            raise ExpressionError(f"{self.source}: {error}") from None
        except RecursionError:
            raise ExpressionError(f"{self.source}: {TOO_DEEP}") from None

    def holds(self, names: Names) -> bool:
        return is_true(self(names), self.source)

    @property
    def is_encoded(self) -> bool:
        """Whether it gives percent-encoded text, which a URL takes as it is."""
        return self.reading.last_call in ("path", "urlencode")

    def _value(self, names: Names) -> object:
        if self.path is None:
            return self._compute(names)
        value: object = names
        for key in self.path:
            value = look_up(value, key)
        return value if type(value) is str else plain(value)

    def _compute(self, names: Names) -> object:
        """A path gives a secret whole. Anything else can make a new text of one."""
        evaluate = self._compiled
        try:
            value = evaluate(names)
        except UnknownYetError:
            raise
        except ExpressionError as error:
            if not (isinstance(names, RunNames) and names.has_secrets):
                raise
            from sagactl.spec.language.derivations import without_pieces

            raise ExpressionError(without_pieces(str(error), self.source, names)) from None
        if isinstance(names, RunNames) and names.has_secrets:
            from sagactl.spec.language.derivations import report

            report(self.source, names, value)
        return value

    @cached_property
    def reading(self) -> Reading:
        """Also checks the syntax, and the names of filters and tests."""
        if self.path is not None:
            return Reading([self.path])
        from sagactl.spec.language import syntax

        return syntax.read(self.source)

    def references(self) -> list[Reference]:
        return self.reading.references

    def reads(self, *roots: str) -> bool:
        """One that does not parse reads nothing: `validate` reports it."""
        if not any(root in self.source for root in roots):
            return False  # Which spares loading the parser.
        try:
            return any(reference[0] in roots for reference in self.references())
        except ExpressionError:
            return False

    @cached_property
    def _compiled(self) -> Callable[[Names], object]:
        from sagactl.spec.language import evaluation, syntax

        return evaluation.compile_expression(syntax.parse(self.source))


# A stored saga is compiled with the expressions of the release that checked it.
PARSE = ContextVar[Callable[[str], Expression]]("parse", default=lru_cache(4096)(Expression))  # noqa: B039


def expression(source: str) -> Expression:
    return PARSE.get()(source.strip())
