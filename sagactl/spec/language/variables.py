"""Writes each of a saga's `vars` out where it is used, so that nothing else need know of them."""

from collections.abc import Callable, Iterator
from typing import Any, cast

from sagactl.core.plan import ExpressionError
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.model import to_json
from sagactl.errors import did_you_mean
from sagactl.spec.kinds.table import KINDS
from sagactl.spec.language.expressions import Expression, expression
from sagactl.spec.language.templates import OPENING, bare_expression, expressions_in, split
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import Saga
from sagactl.spec.walking import all_actions

# Vars that name each other can double at each level.
MAX_CHARS = 2**20
MAX_CHAIN = 30
_BARE = {"when", "expect", "until", "absent", "foreach", "value", "assert"}
# Below these keys, a key is the user's own and no expression is bare.
_DATA = {*KINDS, "env", "with", "outputs", "foreach", "headers", "sleep"}
_LITERAL = {"description", *(key for key, kind in KINDS.items() if not kind.has_placeholders)}


def expand_vars(saga: Saga) -> list[Finding]:
    expander, document = _Expander(saga.pop("vars", {})), cast(Fields, saga)
    for name in expander.declared:
        expander.guarded(("vars", name), expander.source_of, name)
    if not expander.findings:
        for path, action in all_actions(saga):
            if isinstance(template := action.get("file", {}).get("template"), dict):
                expander.in_template(template, (*path, "file", "template"))
        for key in document.keys() - {"inputs", "name", "description"}:
            document[key] = expander.within(document[key], (key,), is_data=key == "outputs")
    return expander.findings


class _Expander:
    def __init__(self, declared: Fields) -> None:
        self.declared = declared
        self.findings: list[Finding] = []
        self._sources: dict[str, str] = {}
        self._open: list[str] = []

    def guarded(self, path: Path, expand: Callable[[str], str], text: str, line: str = "") -> str:
        try:
            return expand(text)
        except ExpressionError as error:
            self.findings.append(Finding(path, f"{line}{error}"))
            return f"{OPENING} none }}}}"

    def in_template(self, template: Any, path: Path) -> None:
        """Each tag stays one expression, even where a var is a text."""
        from sagactl.spec.language.documents import tags_in

        for tag, _ in tags_in(template["parts"]):
            line = f"{template['name']}:{tag['line']}: "
            if "vars" in tag["value"]:
                tag["value"] = self.guarded(path, self._bare, tag["value"], line)
            if "vars" in tag.get("only", ""):
                tag["only"] = self.guarded(path, self._bare, tag["only"], line)

    def within(self, value: Value, path: Path, is_data: bool) -> Value:
        if isinstance(value, list):
            return [self.within(item, (*path, n), is_data) for n, item in enumerate(value)]
        if isinstance(value, dict):
            return {
                self._text(key, (*path, key)): self._entry(item, (*path, key), is_data)
                for key, item in value.items()
            }
        return self._text(value, path) if isinstance(value, str) else value

    def _text(self, text: str, path: Path) -> str:
        expand = self._url if path[-2:] == ("http", "url") else self._template
        return self.guarded(path, expand, text) if OPENING in text and "vars" in text else text

    def _entry(self, value: Value, path: Path, is_data: bool) -> Value:
        key = path[-1]
        if (not is_data and key in _LITERAL) or path[-2:] == ("ssh", "script"):
            return value
        is_of_page = path[-3:-1] == ("http", "paginate") and key in ("next", "items")
        is_bare = is_of_page or (not is_data and key in _BARE)
        if is_bare and isinstance(value, str) and "vars" in value:
            return self.guarded(path, self._bare, value)
        return self.within(value, path, is_data or key in _DATA)

    def _bare(self, text: str) -> str:
        return f"{OPENING} {self._expanded(bare_expression(text).source)} }}}}"

    def _template(self, text: str) -> str:
        return _limited("".join(self._pieces(text, is_url=False)))

    def _url(self, text: str) -> str:
        return _limited("".join(self._pieces(text.strip(), is_url=True)))

    def _pieces(self, text: str, is_url: bool) -> Iterator[str]:
        for index, part in enumerate(split(text)):
            if isinstance(part, str):
                yield part
                continue
            root, _, name = part.source.partition(".")
            value = self.declared.get(name) if root == "vars" else None
            is_text = isinstance(value, str) and value and not _is_one_placeholder(value)
            # Further on in a URL it must stay a placeholder, to be encoded like any other.
            if is_text and not (is_url and index):
                # As a template, so that in a URL its own placeholders are encoded as usual.
                yield (self._url if is_url else self._template)(str(value))
            else:
                yield f"{OPENING} {self._expanded(part.source)} }}}}"

    def _expanded(self, source: str) -> str:
        if "vars" not in source:
            return source
        from sagactl.spec.language.syntax import tokens_of

        tokens = [text for _, text in tokens_of(source)]
        words = [(place, text) for place, text in enumerate(tokens) if text.strip()]
        for n, (place, text) in enumerate(words):
            if text != "vars" or (n and words[n - 1][1] == "."):
                continue
            after = words[n + 1 : n + 3]
            if len(after) < 2 or after[0][1] != ".":
                raise ExpressionError("name one of the vars, as in vars.NAME")
            tokens[place], tokens[after[0][0]], tokens[after[1][0]] = "", "", ""
            tokens[place] = self.source_of(after[1][1])
        return _limited("".join(tokens))

    def source_of(self, name: str) -> str:
        if name not in self.declared:
            raise ExpressionError(f"there is no var '{name}'{did_you_mean(name, self.declared)}")
        if name in self._open:
            cycle = [*self._open[self._open.index(name) :], name]
            raise ExpressionError(f"these vars need each other: {' -> '.join(cycle)}")
        if name not in self._sources:
            if len(self._open) == MAX_CHAIN:
                raise ExpressionError(f"vars name each other over the limit of {MAX_CHAIN} deep")
            # Before it is written out, which may make it long.
            for part in expressions_in(self.declared[name]):
                part.references()
            self._open.append(name)
            try:
                source = _limited(self._literal(self.declared[name]))
            finally:
                self._open.pop()
            self._sources[name] = source if expression(source).path else f"({source})"
        return self._sources[name]

    def _literal(self, value: Value) -> str:
        if isinstance(value, dict):
            pairs = (f"{self._literal(key)}: {self._literal(item)}" for key, item in value.items())
            return f"{{ {', '.join(pairs)} }}"
        if isinstance(value, list):
            return f"[{', '.join(map(self._literal, value))}]"
        if not isinstance(value, str):
            return "none" if value is None else to_json(value)
        if _is_one_placeholder(value):
            return self._expanded(bare_expression(value).source)
        parts = (
            f"({self._expanded(part.source)})" if isinstance(part, Expression) else ascii(part)
            for part in split(value)
        )
        return " ~ ".join(parts) or "''"


def _is_one_placeholder(text: str) -> bool:
    parts = split(text.strip())
    return len(parts) == 1 and isinstance(parts[0], Expression)


def _limited(text: str) -> str:
    if len(text) > MAX_CHARS:
        raise ExpressionError("with its vars written out, it is over the limit of 1 MiB")
    return text
