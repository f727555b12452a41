"""Turns a parsed expression into a function of the run's names."""

from collections.abc import Callable

from jinja2 import nodes

from sagactl.core.plan import ExpressionError, Names, Placeholder, Template, UnknownYetError
from sagactl.core.values.model import as_text, is_true, kind_of_value, plain
from sagactl.spec.language import operators
from sagactl.spec.language.arguments import (
    Missing,
    as_whole,
    charged,
    is_list,
    look_up_or_missing,
    need,
    start_work,
)
from sagactl.spec.language.library import find
from sagactl.spec.language.paths import spelt
from sagactl.spec.language.syntax import call_in, reference_of
from sagactl.spec.language.texts import METHODS


def _percent(left: object, right: object) -> object:
    if not isinstance(left, str):
        return operators.remainder(left, right)
    return find("filter", "format")(left, *(right if isinstance(right, tuple) else [right]))


_ARITHMETIC: dict[str, Callable[[object, object], object]] = {
    "+": operators.add,
    "-": operators.subtract,
    "*": operators.multiply,
    "/": operators.divide,
    "//": operators.floor_divide,
    "%": _percent,
    "**": operators.power,
}


def compile_expression(tree: nodes.Node) -> Template[object]:
    compiled = _needed(tree)

    def evaluate(names: Names) -> object:
        start_work()
        return plain(compiled(names))

    return evaluate


def _needed(node: nodes.Node) -> Template[object]:
    evaluate = compile_node(node)
    return lambda names: need(evaluate(names))


def compile_node(node: nodes.Node) -> Template[object]:
    """The function that it returns may give `Missing`."""
    match node:
        case nodes.Const():
            return lambda names: node.value
        case nodes.Name():
            return lambda names: _part(names, node.name)
        case nodes.Getattr():
            whole = compile_node(node.node)
            return lambda names: _part(whole(names), node.attr)
        case nodes.Getitem(arg=nodes.Slice() as bounds):
            return _slice(_needed(node.node), bounds)
        case nodes.Getitem():
            whole, key = compile_node(node.node), _needed(node.arg)
            return lambda names: _part(whole(names), _key(key(names)))
        case nodes.List() | nodes.Tuple():
            items = list(map(_needed, node.items))
            kind = list if isinstance(node, nodes.List) else tuple
            return lambda names: kind(item(names) for item in items)
        case nodes.Dict():
            pairs = [(_needed(pair.key), _needed(pair.value)) for pair in node.items]
            return lambda names: {_key(key(names)): value(names) for key, value in pairs}
        case nodes.Concat():
            parts = [(_needed(part), _name_of(part)) for part in node.nodes]
            return lambda names: charged("".join([as_text(p(names), name) for p, name in parts]))
        case nodes.Compare():
            return _comparison(node)
        case nodes.Filter() | nodes.Test() | nodes.Call():
            return _call(node)
        case nodes.Neg() | nodes.Pos():
            number, sign = _needed(node.node), _ARITHMETIC[node.operator]
            return lambda names: sign(0, number(names))
        case nodes.BinExpr() if node.operator in _ARITHMETIC:
            compute = _ARITHMETIC[node.operator]
            left, right = _needed(node.left), _needed(node.right)
            return lambda names: compute(left(names), right(names))
    return _choice(node)


def _choice(node: nodes.Node) -> Template[object]:
    match node:
        case nodes.Not():
            holds = _truth(node.node)
            return lambda names: not holds(names)
        case nodes.And():
            left, right, name = _needed(node.left), compile_node(node.right), _name_of(node.left)
            return lambda names: right(names) if is_true(value := left(names), name) else value
        case nodes.Or():
            # Text such as `0` is passed on as it is, and whatever asks if it is true refuses it.
            left, right = _needed(node.left), compile_node(node.right)
            return lambda names: left(names) or right(names)
        case nodes.CondExpr():
            holds, then = _truth(node.test), compile_node(node.expr1)
            otherwise = compile_node(node.expr2) if node.expr2 else _no_else
            return lambda names: then(names) if holds(names) else otherwise(names)
    raise ExpressionError("a slice can stand only directly inside [ ]")


def _no_else(names: Names) -> object:
    return Missing("its `if` is false, and it has no `else`; add `else ''`")


def _truth(node: nodes.Node) -> Template[object]:
    evaluate, name = _needed(node), _name_of(node)
    return lambda names: is_true(evaluate(names), name)


def _name_of(node: nodes.Node) -> str:
    return spelt(reference_of(node))


def _part(whole: object, key: object) -> object:
    if isinstance(whole, str) and key in METHODS:
        raise ExpressionError(f"{key} is a method, not a value; call it with ()")
    if isinstance(part := look_up_or_missing(whole, key), Placeholder):
        raise UnknownYetError(key)
    return part


def _key(value: object) -> object:
    if isinstance(value, bool | None):
        return value
    return value if isinstance(value, str) else as_whole(value, "a key")


def _slice(whole: Template[object], bounds: nodes.Slice) -> Template[object]:
    parts = [part and _needed(part) for part in (bounds.start, bounds.stop, bounds.step)]

    def evaluate(names: Names) -> object:
        value, given = whole(names), [part(names) if part else None for part in parts]
        if not (is_list(value) or isinstance(value, str)) or given[2] == 0:
            raise ExpressionError(f"{kind_of_value(value)} cannot be sliced so")
        return charged(value[slice(*(n if n is None else as_whole(n, "a bound") for n in given))])

    return evaluate


def _comparison(node: nodes.Compare) -> Template[object]:
    first = _needed(node.expr)
    rest = [(operators.COMPARISONS[operand.op], _needed(operand.expr)) for operand in node.ops]

    def evaluate(names: Names) -> bool:
        left = first(names)
        for holds, operand in rest:
            if not holds(left, right := operand(names)):
                return False
            left = right
        return True

    return evaluate


def _call(node: nodes.Filter | nodes.Test | nodes.Call) -> Template[object]:
    call = call_in(node)
    assert call is not None
    kind, name, given = call
    function, arguments = find(kind, name), list(map(compile_node, given))
    keywords = {str(keyword.key): compile_node(keyword.value) for keyword in node.kwargs}
    return lambda names: function(
        *[argument(names) for argument in arguments],
        **{key: value(names) for key, value in keywords.items()},
    )
