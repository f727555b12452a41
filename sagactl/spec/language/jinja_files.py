"""Reads a Jinja template. Jinja splits it into tags, and our own expressions give their values."""

import re
from collections.abc import Iterator

from jinja2 import Environment, TemplateSyntaxError

from sagactl.core.plan import ExpressionError
from sagactl.spec.language.documents import Document, Tag
from sagactl.spec.language.templates import OPENING

# As Ansible has them, so that a template written for it gives the same lines.
_ENVIRONMENT = Environment(trim_blocks=True, keep_trailing_newline=True)
# An `elif` is stored inside the branch before it, and so counts as a level.
_DEEPEST = 60
_NAMES = r"\(?\s*([A-Za-z_]\w*(?:\s*,\s*[A-Za-z_]\w*)*)\s*\)?"
_FORMS = {
    "for": (rf"{_NAMES}\s+in\b(.+)", "{% for NAME in LIST %}"),
    "set": (rf"{_NAMES}\s*=(.+)", "{% set NAME = VALUE %}"),
}
Token = tuple[str, str]


def read_template(source: bytes, name: str) -> Document:
    """Raises `ExpressionError`, with the file's name and the line."""
    reader = _Reader()
    try:
        for reader.line, kind, tokens in _pieces(source.decode("utf-8-sig")):
            reader.take(kind, tokens)
        if reader.open:
            reader.line, does = reader.open[-1][0]["line"], reader.open[-1][0]["does"]
            raise ExpressionError(f"this `{does}` has no {{% end{does} %}}")
    except UnicodeError:
        raise ExpressionError(f"{name} is not UTF-8; to copy it as it is, use `source`") from None
    except TemplateSyntaxError as error:
        raise ExpressionError(f"{name}:{error.lineno}: {error.message}") from None
    except ExpressionError as error:
        raise ExpressionError(f"{name}:{reader.line}: {error}") from None
    return {"name": name, "parts": reader.top}


def _pieces(text: str) -> Iterator[tuple[int, str, list[Token]]]:
    """Each text and each tag, with its line."""
    start, tokens = 0, list[Token]()
    for line, kind, word in _ENVIRONMENT.lex(text):
        if kind in ("variable_begin", "block_begin"):
            start, tokens = line, []
        elif kind in ("variable_end", "block_end"):
            yield start, kind, tokens
            start = 0
        elif kind == "data":
            yield line, kind, [(kind, word)]
        elif start:
            tokens.append((kind, word))
    if start:
        raise TemplateSyntaxError("this tag is not closed", start)


class _Reader:
    def __init__(self) -> None:
        self.top: list[str | Tag] = []
        self.line = 1
        # Each block that is open: its first tag, its latest `elif`, and where parts now go.
        self.open: list[tuple[Tag, Tag, list[str | Tag]]] = []
        self._depths = [0]

    def take(self, kind: str, tokens: list[Token]) -> None:
        parts = self.open[-1][2] if self.open else self.top
        text = "".join(word for _, word in tokens)
        if kind == "data":
            # Cut so that no piece can pass for a placeholder.
            parts += filter(None, re.split(r"(?<=\$)(?=\{\{)", text))
            return
        if kind == "variable_end":
            parts.append(self._tag("show", text))
            return
        word, rest = re.findall(r"(?s)\s*(\w*)(.*)", text)[0]
        if word == "set":
            parts.append(self._with_names(word, rest))
        elif word in ("if", "for"):
            tag = self._tag(word, rest) if word == "if" else self._loop(tokens)
            tag["then"], tag["otherwise"] = [], []
            parts.append(tag)
            self.open.append((tag, tag, tag["then"]))
            self._depths.append(self._depths[-1] + 1)
        elif word in ("elif", "else", "endif", "endfor"):
            self._go_on(word, rest)
        else:
            raise ExpressionError(f"a template has `if`, `for`, `set` and `raw`, and no `{word}`")
        if self._depths[-1] > _DEEPEST:
            raise ExpressionError(f"its blocks and `elif`s are over the limit of {_DEEPEST} deep")

    def _go_on(self, word: str, rest: str) -> None:
        does = {"elif": "if", "endif": "if", "endfor": "for"}.get(word)
        if not self.open or does not in (None, self.open[-1][0]["does"]):
            raise ExpressionError(f"this `{word}` belongs to no `{does or 'if'}`")
        first, latest, parts = self.open.pop()
        if word != "elif" and rest.strip():
            raise ExpressionError(f"nothing may follow `{word}`")
        if word in ("elif", "else") and parts is latest["otherwise"]:
            raise ExpressionError(f"this `{word}` comes after an `else`")
        if word == "elif":
            tag = self._tag("if", rest) | {"then": [], "otherwise": []}
            latest["otherwise"].append(tag)
            self.open.append((first, tag, tag["then"]))
            self._depths[-1] += 1
        elif word == "else":
            self.open.append((first, latest, latest["otherwise"]))
        else:
            self._depths.pop()

    def _loop(self, tokens: list[Token]) -> Tag:
        """An `if` outside all brackets picks the items."""
        depth, words = 0, [word for _, word in tokens]
        start, end = words.index("for") + 1, len(words)
        for place, (kind, word) in enumerate(tokens):
            depth += (word in "([{") - (word in ")]}") if kind == "operator" else 0
            if word == "if" and not depth:
                end = min(end, place)
        tag = self._with_names("for", "".join(words[start:end]))
        if end < len(words):
            tag["only"] = _placeholder("".join(words[end + 1 :]))
        return tag

    def _with_names(self, word: str, rest: str) -> Tag:
        form, example = _FORMS[word]
        if (found := re.fullmatch(form, rest.strip(), re.DOTALL | re.ASCII)) is None:
            raise ExpressionError(f"write {example}")
        tag = self._tag(word, found[2])
        tag["names"] = re.findall(r"\w+", found[1])
        return tag

    def _tag(self, does: str, source: str) -> Tag:
        return {"does": does, "line": self.line, "value": _placeholder(source)}


def _placeholder(source: str) -> str:
    return f"{OPENING} {source.strip()} }}}}"
