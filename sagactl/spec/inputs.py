"""A run's inputs: from text and files to checked values."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from sagactl.core.values import MAX_DIGITS, Number, from_json, to_readable_json
from sagactl.errors import did_you_mean
from sagactl.spec.durations import parse_duration_s
from sagactl.spec.scalars import typed, typed_if_lossless

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, Number),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_BOOLEANS = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(
    ["false", "no", "off", "0"], False
)
_ANNOTATIONS = {"type", "default", "description", "title", "examples", "env"}


class Input:
    def __init__(self, name: str, schema: dict[str, Any]) -> None:
        self.name = name
        self.schema = schema
        declared = schema.get("type", [])
        self._kinds: list[str] = [declared] if isinstance(declared, str) else declared
        self._types = {python for kind in self._kinds for python in _TYPES[kind]}
        self._only_typed = schema.keys() <= _ANNOTATIONS

    def parse(self, text: str) -> Any:
        """The value that the text stands for. Text that fits no type is left for `faults`."""
        kinds, word = self._kinds, text.strip()
        if not kinds:
            examples = [*self.schema.get("enum", ()), self.schema.get("default")]
            is_text = text in examples or all(isinstance(e, str) for e in examples)
            return text if is_text or not word else typed_if_lossless(text)
        if "string" in kinds:
            return text
        if "boolean" in kinds and word.lower() in _BOOLEANS:
            return _BOOLEANS[word.lower()]
        if word.startswith(("[", "{")):
            try:
                return from_json(word)
            except (ValueError, RecursionError):
                return text
        return self.adopt(typed(word)) if word and typed(word) != word else text

    def wants_parsing(self, value: Any) -> bool:
        is_scalar = isinstance(value, str | int | Number)
        return is_scalar and bool(self._types) and type(value) not in self._types

    def adopt(self, value: Any) -> Any:
        """JSON Schema counts 2.0 as an integer; a script that counts with it would not."""
        is_short = isinstance(value, Number) and value.adjusted() < MAX_DIGITS
        is_whole = is_short and value == value.to_integral() and Number not in self._types
        return int(value) if is_whole and int in self._types else value

    def faults(self, value: Any) -> Iterator[str]:
        if self._types and type(value) not in self._types:
            hint = ", written as JSON" if {"array", "object"} & {*self._kinds} else ""
            if isinstance(value, str) and type(meant := self.parse(value)) in self._types:
                hint = f"; write {to_readable_json(meant)[:60]}, with no quotes"
            shown = to_readable_json(value)[:60]
            yield f"{shown} is not of type {' or '.join(self._kinds)}{hint}"
        elif not self._only_typed and not self._is_listed(value):
            yield from self._schema_faults(value)

    def _is_listed(self, value: Any) -> bool:
        """Spares the commonest constraint, a choice of words, from loading jsonschema."""
        only_enum = self.schema.keys() - _ANNOTATIONS == {"enum"}
        return only_enum and isinstance(value, str) and value in self.schema["enum"]

    @cached_property
    def _schema_faults(self) -> Callable[[Any], list[str]]:
        from jsonschema import Draft202012Validator, FormatChecker
        from referencing import Registry
        from referencing.exceptions import Unresolvable

        formats = FormatChecker()
        # As a saga writes them, and not as ISO 8601 does: such an input is meant for a `sleep`.
        formats.checks("duration", ValueError)(lambda value: parse_duration_s(value) >= 0)
        # An empty registry, so that a `$ref` is never fetched.
        validator = Draft202012Validator(self.schema, format_checker=formats, registry=Registry())

        def faults(value: Any) -> list[str]:
            try:
                return [
                    (f"at {error.json_path[1:]}: " if error.path else "") + error.message[:300]
                    for error in validator.iter_errors(value)
                ]
            except (Unresolvable, RecursionError, TypeError, AttributeError) as error:
                # The last two come of a `$ref` to something that is not a schema.
                return [f"its schema has a $ref that leads nowhere ({error})"]

        return faults


class Inputs:
    def __init__(self, schemas: Mapping[str, dict[str, Any]]) -> None:
        self.declared = {name: Input(name, schema) for name, schema in schemas.items()}

    def resolve(
        self, values: Mapping[str, Any], texts: Mapping[str, str], environ: Mapping[str, str]
    ) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        """The inputs, and for each fault the input's name and a message.

        Text wins over a value, then comes the input's variable, then its default.
        """
        resolved = {}
        faults = [
            (name, f"the saga has no such input{self._suggestion(name)}")
            for name in (*values, *texts)
            if name not in self.declared
        ]
        for name, declared in self.declared.items():
            variable, origin = declared.schema.get("env", ""), ""
            if name in texts:
                value = declared.parse(texts[name])
            elif name in values:
                value = declared.adopt(values[name])
            elif environ.get(variable):
                value, origin = declared.parse(environ[variable]), f" (from ${variable})"
            elif "default" in declared.schema:
                resolved[name] = declared.schema["default"]
                continue
            else:
                faults.append((name, "it is required"))
                continue
            faults += [(name, fault + origin) for fault in declared.faults(value)]
            resolved[name] = value
        return resolved, faults

    def as_arguments(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """Parts values from text, so that a scalar of the wrong type is read as `-i` would."""
        texts = {
            name: value if isinstance(value, str) else to_readable_json(value)
            for name, value in given.items()
            if name in self.declared and self.declared[name].wants_parsing(value)
        }
        return {name: value for name, value in given.items() if name not in texts}, texts

    def _suggestion(self, name: str) -> str:
        known = ", ".join(self.declared) or "none"
        return did_you_mean(name, self.declared) or f" (it has: {known})"
