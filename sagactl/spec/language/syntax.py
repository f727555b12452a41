"""Parses an expression, checks the names in it, and works out what it reads."""

import re
from collections.abc import Iterator

from jinja2 import Environment, TemplateError, nodes
from jinja2.lexer import TOKEN_FLOAT, TOKEN_STRING, TokenStream
from jinja2.parser import Parser

from sagactl.core.plan import ExpressionError
from sagactl.core.values.model import Number
from sagactl.spec.language.arguments import start_work
from sagactl.spec.language.library import NAMING, SAMPLES, find
from sagactl.spec.language.paths import Reading, Reference

_ENVIRONMENT = Environment()
# These give text whatever they are given.
_GIVE_TEXT = ("trim", "lower", "upper", "string", "replace", "strip", "rstrip", "lstrip")
_GROUP_OR_OCTAL = re.compile(r"\\\\|\\([1-7])([0-7]{1,2})")
_MATCH_OR_NUL = re.compile(r"\\\\|(\x00|\\0(?![0-7]))")


def tokens_of(source: str) -> list[tuple[str, str]]:
    """Each token's type and its text as written. Together they are the source."""
    try:
        raw = _ENVIRONMENT.lexer.tokeniter(source, None, None, "variable")
        return [(kind, text) for _, kind, text in raw]
    except TemplateError as error:
        raise _syntax_error(error, source) from None


def parse(source: str) -> nodes.Expr:
    if not source:
        raise ExpressionError("the placeholder is empty")
    # Jinja would round each to a float.
    decimals = (text.replace("_", "") for kind, text in tokens_of(source) if kind == TOKEN_FLOAT)
    try:
        parser = Parser(_ENVIRONMENT, source, state="variable")
        tokens = (
            token._replace(value=Number(next(decimals))) if token.type == TOKEN_FLOAT else token  # type: ignore[arg-type]
            for token in parser.stream
        )
        parser.stream = TokenStream(tokens, None, None)
        tree = parser.parse_expression()
    except TemplateError as error:
        raise _syntax_error(error, source) from None
    except (RecursionError, ValueError, ArithmeticError):
        raise ExpressionError("it is too long, or nested too deeply") from None
    if not parser.stream.eos:
        raise ExpressionError(f"unexpected '{parser.stream.current.value}'")
    return tree


def _syntax_error(error: TemplateError, source: str) -> ExpressionError:
    hint = "; write and, or, not" if re.search(r"&&|\|\||!(?!=)", source) else ""
    return ExpressionError(f"{error.message}{hint}")


def read(source: str) -> Reading:
    tree = parse(source)
    try:
        every = [tree, *tree.find_all(nodes.Node)]
        references = list(_references(tree))
    except RecursionError:
        raise ExpressionError("it is too long, or nested too deeply") from None
    calls = [call for node in every if (call := call_in(node))]
    for node in every:
        _check_call(node)
    has_fallback = any(isinstance(node, nodes.CondExpr) for node in every) or any(
        name in ("d", "default", "defined", "undefined") for _, name, _ in calls
    )
    last = call_in(tree)
    compared = [pair for node in every for pair in _comparisons(node)]
    ambiguity = next(_ambiguities(source, every), None)
    return Reading(references, has_fallback, last[1] if last else None, compared, ambiguity)


def _ambiguities(source: str, every: list[nodes.Node]) -> Iterator[str]:
    """The escapes that are a group to sed, but a character to an expression's quotes."""
    replacements = [part for node in every for part in _replacement_in(node)]
    for kind, text in tokens_of(source) if replacements else ():
        for escape in _GROUP_OR_OCTAL.finditer(text) if kind == TOKEN_STRING else ():
            if escape[1]:
                yield (
                    f"{escape[0]} could be a group or a character's code; write "
                    rf"\g<{escape[1]}>{escape[2]} for group {escape[1]} and then {escape[2]}, "
                    rf"or \x{int(escape[0][1:], 8) % 256:02x} for the character"
                )
    for part in replacements:
        if isinstance(part, nodes.Const) and any(_MATCH_OR_NUL.findall(str(part.value))):
            yield r"\0 could be the whole match or a NUL; write \g<0> for the match, or \\x00"


def _replacement_in(node: nodes.Node) -> list[nodes.Node]:
    """Every part of the replacement, if the node calls regex_replace or maps it."""
    if not isinstance(node, nodes.Filter | nodes.Call) or not (call := call_in(node)):
        return []
    _, name, arguments = call
    if name == "map" and arguments[1:]:
        name, arguments = getattr(arguments[1], "value", ""), arguments[1:]
    named = [keyword.value for keyword in node.kwargs if keyword.key == "replacement"]
    given = [*arguments[2:3], *named] if name == "regex_replace" else []
    return [part for whole in given for part in (whole, *whole.find_all(nodes.Const))]


def call_in(node: nodes.Node) -> tuple[str, str, list[nodes.Expr]] | None:
    """The kind and the name of what the node calls, and all its arguments but the named ones."""
    if isinstance(node, nodes.Filter | nodes.Test):
        assert node.node is not None
        return type(node).__name__.lower(), node.name, [node.node, *node.args]
    if not isinstance(node, nodes.Call):
        return None
    if isinstance(node.node, nodes.Getattr):
        return "method", node.node.attr, [node.node.node, *node.args]
    if isinstance(node.node, nodes.Name):
        return "function", node.node.name, node.args
    raise ExpressionError("only a function or a method of text can be called")


def _check_call(node: nodes.Node) -> None:
    if not isinstance(node, nodes.Filter | nodes.Test | nodes.Call) or not (call := call_in(node)):
        return
    if node.dyn_args or node.dyn_kwargs:
        raise ExpressionError("write the arguments out, with no * before them")
    kind, name, arguments = call
    keywords = {str(keyword.key): keyword.value for keyword in node.kwargs}
    _check_arguments(kind, name, arguments[1:], len(arguments), keywords)
    if kind == "filter" and name in NAMING:
        inner_kind, place = NAMING[name]
        named = arguments[place + 1 :]
        if named and isinstance(named[0], nodes.Const):
            _check_arguments(inner_kind, named[0].value, named[1:], len(named), keywords)


def _check_arguments(
    kind: str, name: str, further: list[nodes.Expr], count: int, keywords: dict[str, nodes.Expr]
) -> None:
    function = find(kind, name)
    function.check_arguments(count, list(keywords))
    values = [node.value for node in further if isinstance(node, nodes.Const)]
    named = {key: node.value for key, node in keywords.items() if isinstance(node, nodes.Const)}
    if name in SAMPLES and len(values) == count - 1 and len(named) == len(keywords):
        start_work()
        function(SAMPLES[name], *values, **named)


def _references(node: nodes.Node) -> Iterator[Reference]:
    if reference := reference_of(node):
        yield reference
    elif isinstance(node, nodes.Call) and (call := call_in(node)):
        for child in (*call[2], *node.kwargs):
            yield from _references(child)
    else:
        for inner in node.iter_child_nodes():
            yield from _references(inner)


def reference_of(node: nodes.Node) -> Reference | None:
    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getattr):
        key = node.attr
    elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        key = node.arg.value
    else:
        return None
    start = reference_of(node.node)
    return start and (*start, key)


def _comparisons(node: nodes.Node) -> Iterator[tuple[Reference | None, object]]:
    if not isinstance(node, nodes.Compare):
        return
    sides = [node.expr, *(operand.expr for operand in node.ops)]
    for left, operand in zip(sides, node.ops, strict=False):
        right = operand.expr
        if operand.op not in ("in", "notin"):
            pairs = [(left, right), (right, left)]
        elif isinstance(right, nodes.List | nodes.Tuple) and right.items:
            kinds = {type(getattr(item, "value", None)) for item in right.items}
            pairs = [(left, right.items[0])] if len(kinds) == 1 else []
        else:
            continue
        for one, other in pairs:
            other = other.node if isinstance(other, nodes.Neg) else other
            call = call_in(one)
            is_text = call is not None and call[0] != "test" and call[1] in _GIVE_TEXT
            if isinstance(other, nodes.Const) and (is_text or reference_of(one)):
                yield reference_of(one), other.value
