"""Expressions: the text between `${{` and `}}`.

Nearly all are a plain path such as `steps.flight.json.id`. Those are followed directly, so that
most runs never load Jinja.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from sagactl.core.names import LoopResults
from sagactl.core.plan import ExpressionError, MissingError, Names, Placeholder, UnknownYetError

Reference = tuple[str | int, ...]

_ROOTS = "inputs|steps|secrets|run|step|item|index|result"
_PART = re.compile(r"""\.([A-Za-z_]\w*)|\[(0|-?[1-9]\d{0,9})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")
_PATH = re.compile(rf"({_ROOTS})((?:{_PART.pattern})*)")
_SCALARS = (str, int, float, bool, type(None))


class Expression:
    def __init__(self, source: str) -> None:
        self.source = source
        self._path: Reference | None = None
        if match := _PATH.fullmatch(source):
            parts = _PART.findall(match[2])
            self._path = (match[1], *(int(n) if n else key or a or b for key, n, a, b in parts))

    def __call__(self, names: Names) -> Any:
        """The value, as plain data."""
        try:
            if self._path is None:
                return self._compiled(names)
            value: Any = names
            for key in self._path:
                value = look_up(value, key)
            return value if type(value) is str else plain(value)
        except UnknownYetError:
            return Placeholder(f"‹{self.source}›")
        except ExpressionError as error:
            raise ExpressionError(f"{self.source}: {error}") from None

    def references(self) -> list[Reference]:
        """Every name that it reads, each with as many keys as are spelt out. Checks the syntax."""
        if self._path is not None:
            return [self._path]
        from sagactl.spec import jinja

        return jinja.references(self.source)

    @cached_property
    def _compiled(self) -> Callable[[Names], Any]:
        from sagactl.spec import jinja

        return jinja.compile_expression(self.source)


@lru_cache(maxsize=4096)
def expression(source: str) -> Expression:
    return Expression(source.strip())


def look_up(value: Any, key: str | int) -> Any:
    """A key of a mapping or an index of a list, and never a Python attribute."""
    try:
        return value[key]
    except MissingError:
        raise
    except (LookupError, TypeError):
        if key == "state" and isinstance(value, LoopResults):
            return value.state
        raise MissingError(_absence(value, key)) from None


def _absence(value: Any, key: str | int) -> str:
    if isinstance(value, Mapping):
        keys = [str(name) for name in value]
        listed = ", ".join(keys[:8]) + (", …" if len(keys) > 8 else "")
        return f"there is no '{key}'" + (f" (there is: {listed})" if keys else "")
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"there is no '{key}' in a list of {len(value)}"
    return f"there is no '{key}' in {'null' if value is None else 'a single value'}"


def plain(value: Any) -> Any:
    """The value as JSON's types alone."""
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        # An undefined value of Jinja's ends here too: iterating it raises its error.
        return [plain(item) for item in value]
    raise ExpressionError("it is a method, not a value; call it with ()")
