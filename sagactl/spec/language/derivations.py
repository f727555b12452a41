"""Tells a run's vault what an expression read and made, so that pieces of secrets are masked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from jinja2 import nodes

from sagactl.core.plan import ExpressionError, Template
from sagactl.core.values.names import RunNames
from sagactl.secrets.masking.derived import Derivation
from sagactl.secrets.masking.tokens import MASK
from sagactl.spec.language.arguments import start_work
from sagactl.spec.language.evaluation import compile_node
from sagactl.spec.language.numbers import NOT_A_NUMBER
from sagactl.spec.language.syntax import call_in, parse

_QUOTED = re.compile(r"""['"].*['"]""", re.DOTALL)
_NUMBER = re.compile(r"(?<![A-Za-z])\d[\w.,+-]*")


class _Parts(NamedTuple):
    literals: list[object]
    reads: list[Template[object]]
    joined: list[Template[object]]


def report(source: str, names: RunNames, value: object) -> None:
    if isinstance(value, bool | None):
        return
    parts, names = _parts_of(source), names.at_hand()
    given = [*parts.literals, *_values(parts.reads, names)]
    if names.may_hold_secret(given):
        names.report(Derivation(given, [*_values(parts.joined, names), value]))


def without_pieces(message: str, source: str, names: RunNames) -> str:
    """An error quotes the value that it failed on, which no vault has been told of."""
    names = names.at_hand()
    if not names.may_hold_secret(_values(_parts_of(source).reads, names)):
        return message

    def unless_written(match: re.Match[str]) -> str:
        return match[0] if match[0].strip("'\"") in source else MASK

    if "the limit of" in message:
        return message
    # The quotes and the digit in this advice are our own.
    quoting = message.removesuffix(NOT_A_NUMBER)
    masked = _NUMBER.sub(unless_written, _QUOTED.sub(unless_written, quoting))
    return masked + message[len(quoting) :]


@lru_cache(maxsize=4096)
def _parts_of(source: str) -> _Parts:
    tree = parse(source)
    every = [tree, *tree.find_all(nodes.Node)]
    joined: list[nodes.Node] = []
    for node in every:
        if isinstance(node, nodes.Concat):
            joined += node.nodes
        elif isinstance(node, nodes.List | nodes.Tuple):
            joined += node.items
        elif isinstance(node, nodes.Add):
            joined += [node.left, node.right]
        elif isinstance(node, nodes.Filter | nodes.Call) and (call := call_in(node)):
            joined += call[2][1:] if call[1] in ("format", "replace") else ()
    literals = [node.value for node in every if isinstance(node, nodes.Const)]
    # Innermost first, so that a longer text is seen to consist of known ones.
    return _Parts(
        literals, [*map(compile_node, _reads(tree))], [*map(compile_node, reversed(joined))]
    )


def _reads(node: nodes.Node) -> Iterator[nodes.Node]:
    """Each path from a name, also one with keys that are worked out."""
    start, keys = node, []
    while isinstance(start, nodes.Getattr | nodes.Getitem):
        if isinstance(start, nodes.Getitem):
            if isinstance(start.arg, nodes.Slice):
                break
            keys.append(start.arg)
        start = start.node
    inner: list[nodes.Node] = [*node.iter_child_nodes()]
    if isinstance(start, nodes.Name):
        yield node
        inner = [*keys]
        # A number may pick one character of a text, which alone would not look like a secret.
        if isinstance(node, nodes.Getitem):
            yield nodes.CondExpr(_is_text(node.node), node.node, None)
    elif isinstance(node, nodes.Call) and (call := call_in(node)):
        inner = [*call[2], *node.kwargs]
    for child in inner:
        yield from _reads(child)


def _is_text(node: nodes.Expr) -> nodes.Test:
    return nodes.Test(node, "string", [], [], None, None)


def _values(parts: list[Template[object]], names: RunNames) -> list[object]:
    """Less those that have none, such as in a branch that was not taken."""
    values = []
    for part in parts:
        with suppress(ExpressionError, RecursionError):
            start_work()
            values.append(_as_data(part(names)))
    return values


def _as_data(value: object) -> object:
    """Unlike `plain`, it passes over the parts of a step that cannot be used."""
    if isinstance(value, str | dict | list):
        return value
    if isinstance(value, Sequence):
        return list(map(_as_data, value))
    if not isinstance(value, Mapping):
        return value
    data = {}
    for key in value:
        with suppress(ExpressionError):
            data[key] = _as_data(value[key])
    return data
