"""Expressions as the first release understood them.

It ran them on Jinja itself, with floats, and compared text with numbers in silence.
"""

import json
from decimal import Decimal
from functools import lru_cache, reduce

from jinja2 import StrictUndefined, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from sagactl.core.plan import ExpressionError, MissingError, Names
from sagactl.core.values.model import plain
from sagactl.spec.language.expressions import Expression, look_up

_ROOTS = ("inputs", "steps", "secrets", "run", "step", "item", "index", "result")


def _with_floats(value: object) -> object:
    if type(value) is dict:
        return {key: _with_floats(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_with_floats, value))
    return float(value) if isinstance(value, Decimal) else value


class _Environment(ImmutableSandboxedEnvironment):
    def getitem(self, obj: object, argument: object) -> object:
        try:
            return _with_floats(look_up(obj, argument))
        except MissingError as error:
            return self.undefined(str(error))

    def getattr(self, obj: object, attribute: str) -> object:
        if isinstance(obj, str):
            return super().getattr(obj, attribute)
        return self.getitem(obj, attribute)


_JINJA = _Environment(undefined=StrictUndefined)
_JINJA.filters["tojson"] = lambda value: json.dumps(_with_floats(plain(value)), ensure_ascii=False)
_JINJA.filters["fromjson"] = json.loads
_compiled = lru_cache(maxsize=1024)(_JINJA.compile_expression)


def evaluate(expression: Expression, names: Names) -> object:
    if expression.path:
        return plain(_with_floats(plain(reduce(look_up, expression.path, names))))
    try:
        given = {root: _JINJA.getitem(names, root) for root in _ROOTS if root in expression.source}
        value = _compiled(expression.source, undefined_to_none=False)(given)
        if isinstance(value, Undefined):
            raise ExpressionError(value._undefined_message)
        return plain(value)
    except ExpressionError:
        raise
    except Exception as error:
        raise ExpressionError(str(error)) from None


def is_true(value: object, source: str) -> bool:
    if isinstance(value, str) and value.strip().lower() in ("false", "no", "0"):
        raise ExpressionError(
            f"{source} is the text '{value}', and any text counts as true; compare it"
        )
    return bool(value)
