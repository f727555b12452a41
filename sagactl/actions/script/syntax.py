"""Lists the commands in a script, as tree-sitter parses it.

That grammar is made for editors: it can join two lines into one command, miss a substitution, or
accept what bash would not. So each token is checked, and so is the space between tokens.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_DEEPEST, _MOST_REPAIRS = 60, 8
_NO_FILES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SIMPLE = _names(
    "command declaration_command unset_command variable_assignment variable_assignments"
)
_COMPOUND = _names(
    """c_style_for_statement case_statement compound_statement for_statement function_definition
    if_statement subshell test_command while_statement"""
)
# These only hold commands together, and not always as bash does, so their tokens are read in turn.
_JOINING = _names(
    """case_item do_group elif_clause else_clause list negated_command pipeline program
    redirected_statement"""
)
_REDIRECTS = _names("file_redirect heredoc_redirect herestring_redirect")
_EXPANSIONS = _names("arithmetic_expansion expansion simple_expansion")
_WORD_PARTS = _EXPANSIONS | _names(
    """ansi_c_string array binary_expression brace_expression command_name concatenation
    extglob_pattern file_descriptor number parenthesized_expression postfix_expression raw_string
    regex special_variable_name string string_content subscript ternary_expression test_operator
    translated_string unary_expression variable_assignment variable_name word"""
)
_RESERVED = _names(
    "! [[ ]] { } case coproc do done elif else esac fi for function if in select then until while"
)
_ALWAYS_SET = _names("$? $$ $# $0 $SAGA_ID $SAGA_STEP $SAGA_ATTEMPT $SAGA_DIRECTION")


class Word(NamedTuple):
    text: str
    # Without its quotes. None if that is known only when it runs.
    value: str | None


@dataclass(eq=False)
class Command:
    # `simple`, `test`, `substitution`, or tree-sitter's name for a compound command.
    kind: str
    start: int
    parent: "Command | None"
    pipeline: "list[Command]"
    # For a function's definition, just its name.
    words: list[Word] = field(default_factory=list)
    assigns: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    # Whether an expansion or a redirection of its own can fail.
    may_not_start: bool = False
    has_input: bool = False
    is_negated: bool = False
    is_conditional: bool = False
    is_background: bool = False
    # As in `[[ a > b ]]`, which writes to a file under sh.
    needs_bash: bool = False

    @property
    def name(self) -> str | None:
        return self.words[0].value if self.words else None

    def ancestors(self) -> "Iterator[Command]":
        command = self
        while command.parent:
            yield (command := command.parent)


class _NotUnderstoodError(Exception):
    pass


def extends_path(assignment: str) -> bool:
    """A folder at the end of PATH changes the meaning of no name that had one."""
    return assignment.startswith(("PATH=$PATH:", 'PATH="$PATH:', "PATH=${PATH}:", 'PATH="${PATH}:'))


def commands_in(script: str) -> list[Command] | None:
    """Every command at any depth, each before those inside it. None if it is not understood."""
    source = script.encode(errors="replace") + b"\n"
    for _ in range(_MOST_REPAIRS):
        if (root := _parse(source)) is None:
            break
        repairs = sorted(set(_repairs(root, source)))
        if not repairs:
            try:
                _require(not root.has_error and b"\0" not in source)
                return _Reader(source).read(root)
            except _NotUnderstoodError:
                break
        spans = pairwise([(0, b""), *repairs, (len(source), b"")])
        source = b"".join(added + source[start:end] for (start, added), (end, _) in spans)
    return None


def _parse(source: bytes) -> Node | None:
    """None if the parser goes over the same text so often that its time would not be linear."""
    reads_left = 20_000 + len(source) // 2

    def read(start: int, _: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        return source[start : start + 256] if reads_left > 0 else b""

    root = Parser(_BASH).parse(read).root_node
    return root if reads_left > 0 else None


def _repairs(root: Node, source: bytes) -> Iterator[tuple[int, bytes]]:
    """Insertions that change no command, where the parser is known to go wrong."""
    nodes = [root]
    while nodes:
        node = nodes.pop()
        nodes += (children := node.children)
        if node.type in _SIMPLE or node.type in ("file_redirect", "redirected_statement"):
            # It has read on past the end of a line.
            for one, other in pairwise(child for child in children if child.type != "comment"):
                between = source[one.end_byte : other.start_byte + 1]
                if b"\n" in between.replace(b"\\\n", b"") or b"#" in between[:-1]:
                    yield one.end_byte, b";"
        elif node.type == "heredoc_body":
            # It skips a `$` that only blanks come before.
            for start, end in _gaps(node):
                while (start := source.find(b"$(", start, end) + 1) > 0:
                    if source[start - 2 : start - 1].isspace():
                        yield start - 1, b"_"


def _gaps(body: Node) -> list[tuple[int, int]]:
    """The parts of a here-document that were taken for plain text."""
    parts = [child.byte_range for child in body.children if child.type != "heredoc_content"]
    edges = [body.start_byte, *(edge for part in parts for edge in part), body.end_byte]
    return list(zip(edges[::2], edges[1::2], strict=True))


def _require(condition: object) -> None:
    if not condition:
        raise _NotUnderstoodError


def _unescaped(text: str) -> str:
    """With `_` in place of each character that has a backslash before it."""
    first, *rest = text.replace("\\\\", "_").replace("\\\n", "").split("\\")
    return "_".join([first, *(part[1:] for part in rest)])


def _hides_command(text: str) -> bool:
    return any(map(_unescaped(text).__contains__, ("$(", "`", "@P}", "${ ", "${|")))


def _without_backslashes(text: str, escapable: str) -> str:
    parts = [part.replace("\\\n", "") for part in text.split("\\\\")]
    for character in escapable:
        parts = [part.replace(f"\\{character}", character) for part in parts]
    return "\\".join(parts)


class _Reader:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._commands: list[Command] = []
        self._position = self._depth = 0

    def read(self, root: Node) -> list[Command]:
        self._statements([root], None)
        self._skip_to(len(self._source))
        for command in self._commands:
            if command.kind == "simple":
                while command.words and command.words[0].text == "time":
                    is_posix = [word.text for word in command.words[1:2]] == ["-p"]
                    del command.words[: 1 + is_posix]
                    _require(not command.words or command.words[0].text != "time")
                _require(not command.words or command.words[0].text not in _RESERVED)
        return self._commands

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")

    def _skip_to(self, position: int) -> None:
        between = self._source[self._position : position]
        _require(not between.replace(b"\\\n", b"").strip(b" \t\n"))
        self._position = position

    def _token(self, node: Node) -> None:
        start = node.start_byte
        if node.type == "comment":
            is_joined = self._source.endswith(b"\\\n", self._position, start)
            is_joined &= self._source[start - 3 : start - 2] not in b" \t"
            _require(self._source[start - 1 : start] in b" \t\n;&|(" and not is_joined)
        self._skip_to(start)
        self._position = node.end_byte

    def _add(self, kind: str, node: Node, parent: Command | None, pipe: list[Command]) -> Command:
        pipe.append(command := Command(kind, node.start_byte, parent, pipe))
        self._commands.append(command)
        return command

    def _statements(self, nodes: list[Node], parent: Command | None) -> None:
        self._depth += 1
        _require(self._depth < _DEEPEST)
        todo, before = nodes[::-1], ""
        pipeline: list[Command] = []
        while todo:
            node = todo.pop()
            kind = node.type
            is_bare = kind in _REDIRECTS and (before or not pipeline or self._is_new_line(node))
            if kind in _SIMPLE or kind in _COMPOUND or is_bare:
                pipeline = pipeline if before in ("|", "|&") else []
                command = self._add("simple", node, parent, pipeline)
                command.is_negated, command.is_conditional = before == "!", before in ("&&", "||")
                before = ""
            if kind in _JOINING:
                todo += node.children[::-1]
            elif kind in _SIMPLE:
                self._simple(node, pipeline[-1])
            elif kind in _COMPOUND:
                self._compound(node, pipeline[-1])
            elif kind in _REDIRECTS:
                todo += self._redirect(node, pipeline[-1])[::-1]
            elif kind == "heredoc_body":
                self._here_document(node, todo.pop(), parent)
            elif kind == "comment":
                self._token(node)
            elif node.is_named:
                _require(parent and parent.kind != "simple")
                assert parent is not None
                self._expand(node, parent)
            else:
                self._token(node)
                _require(kind != ";;" or (parent and parent.kind == "case_statement"))
                for each in pipeline if kind == "&" else ():
                    each.is_background = True
                before = kind
        self._depth -= 1

    def _is_new_line(self, node: Node) -> bool:
        return b"\n" in self._source[self._position : node.start_byte].replace(b"\\\n", b"")

    def _simple(self, node: Node, command: Command) -> None:
        for child in [node] if node.type == "variable_assignment" else node.children:
            if child.type in _REDIRECTS:
                _require(not self._redirect(child, command))
            elif child.type == "variable_assignment" and not command.words:
                self._expand(child, command)
            else:
                self._word(child, command)

    def _word(self, node: Node, command: Command) -> None:
        between = self._source[self._position : node.start_byte]
        word = Word(self._text(node), self._value(node))
        if node.type == "comment":
            return self._token(node)
        _require(command.kind == "simple" and not (command.words and self._is_new_line(node)))
        if command.words and not between.replace(b"\\\n", b""):
            _require(len(command.words[-1].text) < 1000)
            word = Word(command.words.pop().text + word.text, None)
        command.words.append(word)
        return self._expand(node, command)

    def _value(self, node: Node) -> str | None:
        text, kind = self._text(node), node.type
        if kind in ("command_name", "concatenation"):
            values = [self._value(child) for child in node.children]
            return None if None in values else "".join(map(str, values))
        if kind == "raw_string":
            return text[1:-1]
        if kind == "string" and not {"$", "`"} & set(_unescaped(text)):
            return _without_backslashes(text[1:-1], '$`"')
        if node.child_count or kind == "ansi_c_string" or set("*?[{~$") & set(_unescaped(text)):
            return None
        return _without_backslashes(text, "".join(set(text) - {"\\"}) if "\\" in text else "")

    def _compound(self, node: Node, command: Command) -> None:
        command.kind, children = node.type, node.children
        opening = children[0].type
        if opening in ("[", "[[", "(("):
            command.kind = "test"
            for child in children:
                self._expand(child, command, opening)
        elif node.type == "function_definition":
            name = children[opening == "function"]
            command.words.append(Word(self._text(name), self._value(name)))
            self._statements(children, command)
        elif node.type == "c_style_for_statement":
            for child in children[:-1]:
                self._expand(child, command, "((")
            self._statements(children[-1:], command)
        else:
            if node.type == "for_statement":
                command.assigns.append(self._text(children[1]))
            self._statements(children, command)

    def _redirect(self, node: Node, command: Command) -> list[Node]:
        """Returns the rest of the line, which the parser puts inside a here-document."""
        children = node.children
        if children[0].type == "file_descriptor":
            self._token(children.pop(0))
        operator, *rest = children
        self._token(operator)
        command.has_input |= "<" in operator.type
        if node.type == "heredoc_redirect":
            return self._here_line(node, rest, command)
        if operator.type in (">&-", "<&-"):
            command.may_not_start = True
        else:
            target = rest.pop(0)
            _require(not self._is_new_line(target))
            self._expand(target, command)
            _require(not rest or self._source[target.end_byte] in b" \t")
            value = self._value(target) or ""
            is_copy = operator.type in (">&", "<&") and value.isdigit()
            is_plain = value in ("1", "2") if is_copy else value in _NO_FILES[:3]
            command.may_not_start |= not is_plain or "<" in operator.type
            is_file = not (is_copy or value in _NO_FILES or target.type == "process_substitution")
            if ">" in operator.type and is_file:
                command.writes.append(self._text(target))
        # To sh, `&>` ends the command, and these words are another.
        command.needs_bash |= bool(rest) and operator.type.startswith("&")
        for word in rest:
            self._word(word, command)
        return []

    def _here_line(self, node: Node, parts: list[Node], command: Command) -> list[Node]:
        start, *rest = parts
        _require([part.type for part in rest[-2:]] == ["heredoc_body", "heredoc_end"])
        self._token(start)
        body, end = rest[-2:]
        ending = self._text(start).strip("'\"\\")
        _require(ending.replace("-", "_").replace(".", "_").isidentifier())
        # It must end where bash ends it.
        first = self._source.rfind(b"\n", 0, body.start_byte) + 1
        lines = self._source[first : end.end_byte + 1].decode(errors="replace").split("\n")
        if any(child.type == "<<-" for child in node.children):
            lines = [line.lstrip("\t") for line in lines]
        _require(lines[-2:] == [ending, ""] and lines.count(ending) == 1)
        if ending == self._text(start):
            _require(not any(_hides_command(self._source[a:b].decode()) for a, b in _gaps(body)))
            joined = "\n".join(lines).replace("\\\\", "_").replace("\\\n", "").split("\n")
            _require(joined[-2:] == [ending, ""] and joined.count(ending) == 1)
            command.may_not_start |= "$" in self._text(body)
        while rest[0].type in _WORD_PARTS:
            self._word(rest.pop(0), command)
        return rest

    def _here_document(self, body: Node, end: Node, parent: Command | None) -> None:
        self._skip_to(body.start_byte)
        owner = Command("simple", body.start_byte, parent, [])
        for child in body.children:
            if child.type != "heredoc_content":
                self._position = child.start_byte
                self._expand(child, owner, "<<")
        self._position = end.end_byte

    def _expand(self, node: Node, command: Command, within: str = "") -> None:
        """Checks a word or an expression, and reads the commands that are substituted into it."""
        todo = [(node, within)]
        while todo:
            node, within = todo.pop()
            kind = node.type
            if kind in ("command_substitution", "process_substitution"):
                # Bash takes a layer of backslashes off before it reads these.
                is_old = node.children[0].type.endswith("`")
                _require(not is_old or not {"\\", "`", "#"} & set(self._text(node)[2:-1]))
                self._statements(node.children, self._add("substitution", node, command, []))
            elif kind == "comment":
                _require(within in ("", "[["))
                self._token(node)
            elif not node.child_count:
                self._leaf(node, command, within)
            else:
                _require(kind in _WORD_PARTS)
                if kind in _EXPANSIONS:
                    # In `$ $(a)` it takes the second `$` for a name.
                    _require(not self._source.startswith((b"$(", b"${"), node.end_byte - 1))
                    is_short = node.end_byte - node.start_byte < 20
                    command.may_not_start |= not (is_short and self._text(node) in _ALWAYS_SET)
                elif kind == "variable_assignment" and not extends_path(self._text(node)):
                    command.assigns.append(self._text(node.children[0]))
                elif kind == "array":
                    within = within or "("
                if kind in _EXPANSIONS or kind in ("string", "subscript"):
                    within = '"' if kind == "string" else "$"
                todo += [(child, within) for child in node.children[::-1]]

    def _leaf(self, node: Node, command: Command, within: str) -> None:
        kind, text = node.type, self._text(node)
        _require(within != "[" or kind == "[" or not self._is_new_line(node))
        self._token(node)
        if kind == "ansi_c_string":
            command.needs_bash |= "\\'" in text
        if not node.is_named:
            _require(kind not in ("P", "``"))
            _require(within not in ("", "[") or not set("<>&|;()") & set(kind))
            command.needs_bash |= within in ("[[", "((") and ">" in kind
        elif kind not in ("raw_string", "ansi_c_string") or within not in ("", "[", "[[", "("):
            _require(kind in _WORD_PARTS and not _hides_command(text))
            if within in ("", "[", "("):
                _require(not set(" \t\n<>&|;()'\"") & set(_unescaped(text)))
            elif within != '"':
                _require("<(" not in text and ">(" not in text)
