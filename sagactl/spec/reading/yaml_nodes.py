"""Strict YAML, read into nodes that remember their place and their text as typed."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

import yaml

from sagactl.core.values import model as values
from sagactl.spec.problems import InvalidFileError, Path, Problem
from sagactl.spec.reading.scalars import no_duplicates, typed_input

MAX_DEPTH = 64
# With every alias written out, and eight for each value besides its characters.
MAX_EXPANDED_SIZE = 32 * 2**20
_PLACEHOLDER_IN_FLOW = re.compile(r"""[\[{,][^'"]*\$\{\{""")
_JSON_ESCAPES = re.compile(rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_TOP = yaml.Mark("", 0, 0, 0, None, 0)


class Node:
    __slots__ = ("column", "depth", "is_plain", "key", "line", "size", "value")

    def __init__(self, value: "str | list[Node] | dict[str, Node]", mark: Any) -> None:
        self.value = value
        self.line: int = mark.line + 1
        self.column: int = mark.column + 1
        # An unquoted scalar, whose type depends on where it stands.
        self.is_plain = False
        self.key: Node | None = None
        self.size = 8 + (len(value) if isinstance(value, str) else 0)
        self.depth = 1

    def locate(self, path: Path, at_key: bool = False) -> "Node":
        """The node at the path, or the last one on the way there."""
        node = self
        for part in path:
            try:
                node = node.value[part]  # type: ignore[index, assignment]
            except (LookupError, TypeError):
                break
        is_block = not isinstance(node.value, str) or not node.value
        return node.key if node.key and (at_key or is_block) else node


def read_data(source: bytes, file: str) -> tuple[Node, list[Problem]]:
    """As `read_yaml`, for a mapping of values, which may be nested as deeply as any value.

    YAML reads most JSON, but it folds or refuses some characters that JSON's strings may hold.
    So it gets only what is not sound JSON, and then it also says where the fault is.
    """
    try:
        parsed = json.loads(
            source,
            parse_int=_json_word,
            parse_float=_json_word,
            parse_constant=_json_word,
            object_pairs_hook=no_duplicates,
        )
        return _json_node(parsed, 0), []
    except (ValueError, RecursionError):
        return read_yaml(source, file, levels_free=1, max_depth=values.MAX_DEPTH)


def _json_word(text: str) -> Node:
    typed_input(text)
    node = Node(text, _TOP)
    node.is_plain = True
    return node


def _json_node(value: object, depth: int) -> Node:
    if not isinstance(value, dict | list):
        if isinstance(value, str):
            return Node(value, _TOP)
        return value if isinstance(value, Node) else _json_word(json.dumps(value))
    if depth > values.MAX_DEPTH:
        raise ValueError(values.TOO_DEEP)
    if isinstance(value, list):
        return Node([_json_node(item, depth + 1) for item in value], _TOP)
    return Node({key: _json_node(item, depth + 1) for key, item in value.items()}, _TOP)


def read_yaml(
    source: bytes, file: str, levels_free: int = 0, max_depth: int = MAX_DEPTH
) -> tuple[Node, list[Problem]]:
    """The file's one document, and the faults that did not stop the reading."""
    if file.lower().endswith(".json"):
        source = _JSON_ESCAPES.sub(_as_yaml_escape, source)
    reader = _Reader(source, file, levels_free, max_depth)
    try:
        return reader.document(), reader.problems
    except yaml.MarkedYAMLError as error:
        raise InvalidFileError([*reader.problems, _syntax_problem(error, source, file)]) from None
    except yaml.reader.ReaderError as error:
        line = source.count(b"\n", 0, error.position) + 1
        column = error.position - source.rfind(b"\n", 0, error.position)
        fix = "remove it, or " if error.reason.startswith(("control", "special")) else ""
        message = f"{error.reason}; {fix}save the file as UTF-8"
        raise InvalidFileError([Problem(file, line, column, message)]) from None


def _as_yaml_escape(match: re.Match[bytes]) -> bytes:
    """JSON spells an emoji as two escapes, which is the one thing in it that YAML refuses."""
    return b"\\U%08x" % ord(json.loads(b'"%s"' % match[0]))


def _syntax_problem(error: yaml.MarkedYAMLError, source: bytes, file: str) -> Problem:
    # An open quote is noticed at the end of the file, but is mended where it opens.
    is_unclosed = "quoted scalar" in str(error.context) and "unexpected" in str(error.problem)
    mark = error.context_mark if is_unclosed else error.problem_mark or error.context_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    lines = source.decode(errors="replace").splitlines()
    text = "".join(lines[line : line + 1])
    message = " ".join(filter(None, [error.problem, error.context]))
    if is_unclosed:
        message = "this quote is never closed"
    elif any(":\xa0" in earlier or earlier[:1] == "\xa0" for earlier in lines[: line + 1]):
        message += "; the file has no-break spaces, as text from a web page may: retype them"
    elif text.startswith("```"):
        message += "; remove the Markdown fence"
    elif any(earlier.lstrip().startswith("//") for earlier in lines[: line + 1]):
        message += "; a comment starts with #, not with //"
    elif "escape" in message:
        message += '; inside "…" a backslash is special: double it, or use single quotes'
    elif _PLACEHOLDER_IN_FLOW.search(text):
        message += '; inside {…} or […], a placeholder needs quotes: "${{ … }}"'
    elif "\t" in text[: column + 1]:
        message += "; indent with spaces, not tabs"
    elif "mapping values" in message:
        message += "; check the indentation, and quote a value that holds ': ' or write it after |"
    elif "flow" in message:
        message += "; inside {…} or […], an expression needs quotes"
    elif re.search(r""": +["'\[{&*%@`]""", text[: column + 1]):
        message += "; to start a value with that character, write | and put it on the next line"
    elif "block" in message:
        message += "; check the indentation"
    return Problem(file, line + 1, column + 1, message)


class _Reader:
    def __init__(self, source: bytes, file: str, levels_free: int, max_depth: int) -> None:
        self._file, self._levels_free, self._max_depth = file, levels_free, max_depth
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self._events: Iterator[Any] = yaml.parse(source, loader)
        self._anchors: dict[str, Node] = {}
        self.problems: list[Problem] = []

    def document(self) -> Node:
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), depth=1 - self._levels_free)
                if node.value != "":
                    documents.append(node)
        if not documents:
            name = os.path.basename(self._file)
            raise InvalidFileError([Problem(self._file, 1, 1, f"{name} is empty")])
        if len(documents) > 1:
            raise self._refusal(documents[1], "a file holds one document; remove the `---`")
        return documents[0]

    def _report(self, node: Node, message: str) -> None:
        self.problems.append(Problem(self._file, node.line, node.column, message))

    def _refusal(self, node: Node, message: str) -> InvalidFileError:
        self._report(node, message)
        return InvalidFileError(self.problems)

    def _node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, event.start_mark)
            node.is_plain = not event.style and event.tag is None
        elif isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        elif depth > self._max_depth:
            raise self._too_deep(Node("", event.start_mark))
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._sequence(event, depth)
        else:
            node = self._mapping(event, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            message = f"YAML takes '{event.tag}' for a tag and drops it; quote the value"
            self._report(node, f"{message}, or write | and put it on the next line")
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _too_deep(self, node: Node) -> InvalidFileError:
        return self._refusal(node, f"nested deeper than the limit of {self._max_depth} levels")

    def _alias(self, event: yaml.AliasEvent, depth: int) -> Node:
        node, target = Node("", event.start_mark), self._anchors.get(str(event.anchor))
        if target is None:
            message = f"*{event.anchor} names no anchor that ends before it (a cycle, or a typo)"
            raise self._refusal(node, f"{message}; quote a value that starts with *")
        node.value, node.is_plain = target.value, target.is_plain
        node.size, node.depth = target.size, target.depth
        if depth + node.depth > self._max_depth + 1:
            raise self._too_deep(node)
        return node

    def _grow(self, parent: Node, child: Node) -> None:
        parent.size += child.size
        if child.depth >= parent.depth:
            parent.depth = child.depth + 1
        if parent.size > MAX_EXPANDED_SIZE:
            limit = f"the limit of {MAX_EXPANDED_SIZE // 2**20} MiB"
            raise self._refusal(child, f"with its aliases written out, the file is over {limit}")

    def _sequence(self, start: yaml.Event, depth: int) -> Node:
        items: list[Node] = []
        node = Node(items, start.start_mark)
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._node(event, depth + 1))
            self._grow(node, items[-1])
        return node

    def _mapping(self, start: yaml.Event, depth: int) -> Node:
        entries: dict[str, Node] = {}
        merged: list[Node] = []
        node = Node(entries, start.start_mark)
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, depth + 1)
            value = self._node(next(self._events), depth + 1)
            value.key = key
            self._grow(node, value)
            if not isinstance(key.value, str):
                self._report(key, "a key must be text; a placeholder is written ${{ … }}")
            elif key.value == "<<" and key.is_plain:
                merged += value.value if isinstance(value.value, list) else [value]
            elif first := entries.get(key.value):
                message = f"duplicate key '{key.value}', first at line {(first.key or first).line}"
                self._report(key, f"{message}; is a '-' missing before a step?")
            else:
                entries[key.value] = value
        for source in merged:
            if isinstance(source.value, dict):
                entries.update({k: v for k, v in source.value.items() if k not in entries})
            else:
                self._report(source, "<< takes a mapping, or a list of mappings")
        return node
