"""Expressions that are more than a path, on sandboxed Jinja."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateError, Undefined, nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from sagactl.core.plan import ExpressionError, MissingError, Names
from sagactl.errors import did_you_mean
from sagactl.spec.expressions import Reference, look_up, plain


class _Environment(ImmutableSandboxedEnvironment):
    def getitem(self, obj: Any, argument: Any) -> Any:
        try:
            return look_up(obj, argument)
        except MissingError as error:
            return self.undefined(str(error))

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Only text has methods: of a mapping, `json.items` is the key.
        if isinstance(obj, str):
            return super().getattr(obj, attribute)
        return self.getitem(obj, attribute)


_ENVIRONMENT = _Environment(undefined=StrictUndefined)
_ENVIRONMENT.globals = {"range": _ENVIRONMENT.globals["range"]}
_ENVIRONMENT.filters["tojson"] = lambda value: json.dumps(plain(value), ensure_ascii=False)
_ENVIRONMENT.filters["fromjson"] = json.loads
# Every retry must send the same bytes.
del _ENVIRONMENT.filters["random"]


def compile_expression(source: str) -> Callable[[Names], Any]:
    compiled = _ENVIRONMENT.compile_expression(source, undefined_to_none=False)
    roots = {str(reference[0]) for reference in references(source)}

    def evaluate(names: Names) -> Any:
        try:
            value = compiled({root: _ENVIRONMENT.getitem(names, root) for root in roots})
            if isinstance(value, Undefined):
                raise ExpressionError(value._undefined_message)
            return plain(value)
        except ExpressionError:
            raise
        except Exception as error:
            # A filter or an operator given the wrong kind of value can raise anything.
            raise ExpressionError(str(error)) from None

    return evaluate


def references(source: str) -> list[Reference]:
    if not source:
        raise ExpressionError("the placeholder is empty")
    found: list[Reference] = []
    try:
        parser = Parser(_ENVIRONMENT, source, state="variable")
        tree = parser.parse_expression()
        if not parser.stream.eos:
            raise ExpressionError(f"unexpected '{parser.stream.current.value}'")
        _collect(tree, found)
    except TemplateError as error:
        hint = "; write and, or, not" if re.search(r"&&|\|\||!(?!=)", source) else ""
        raise ExpressionError(f"{error.message}{hint}") from None
    except (RecursionError, ValueError):
        raise ExpressionError("it is too long, or nested too deeply") from None
    return [reference for reference in found if reference[0] not in _ENVIRONMENT.globals]


def _collect(node: nodes.Node, found: list[Reference]) -> None:
    if isinstance(node, nodes.Filter | nodes.Test):
        known: Mapping[str, Any] = (
            _ENVIRONMENT.filters if isinstance(node, nodes.Filter) else _ENVIRONMENT.tests
        )
        if node.name not in known:
            kind = type(node).__name__.lower()
            raise ExpressionError(f"unknown {kind} '{node.name}'{did_you_mean(node.name, known)}")
    if reference := _as_reference(node):
        found.append(reference)
    else:
        for child in node.iter_child_nodes():
            _collect(child, found)


def _as_reference(node: nodes.Node) -> Reference | None:
    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getattr):
        key = node.attr
    elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        key = node.arg.value
    else:
        return None
    start = _as_reference(node.node)
    return start and (*start, key)
