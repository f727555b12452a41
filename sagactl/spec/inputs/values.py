"""A run's inputs: from text and files to checked values."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from sagactl.core.values.json_types import Fields, Schema, Value
from sagactl.core.values.model import (
    MAX_DEPTH,
    MAX_DIGITS,
    TOO_DEEP,
    Number,
    json_reader,
    to_readable_json,
)
from sagactl.errors import did_you_mean
from sagactl.spec.reading.scalars import (
    TOO_MANY_DIGITS,
    has_too_many_digits,
    no_duplicates,
    typed_if_lossless,
    typed_input,
)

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
_TOO_LARGE = 10**MAX_DIGITS
_from_json = json_reader(object_pairs_hook=no_duplicates).decode


def json_fault(error: Exception) -> str:
    """Why one line of JSON could not be read."""
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if "integer string conversion" in str(error):
        return TOO_MANY_DIGITS
    return str(error).replace("line 1 ", "").partition(" (char")[0]


def _limit_fault(value: Value, depth: int = 0) -> str | None:
    if type(value) is int:
        return TOO_MANY_DIGITS if abs(value) >= _TOO_LARGE else None
    if type(value) is Number:
        return TOO_MANY_DIGITS if has_too_many_digits(str(value)) else None
    if type(value) is float and not math.isfinite(value):
        return f"{to_readable_json(value)} is not a number that JSON can hold"
    if isinstance(value, list | dict):
        if depth == MAX_DEPTH:
            return TOO_DEEP
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) is not str and (fault := _limit_fault(item, depth + 1)):
                return fault
    return None


def _as_data(word: str) -> Value:
    value: Value = _from_json(word) if word.startswith(("[", "{")) else typed_input(word)
    return value


class Input:
    def __init__(self, name: str, schema: Schema) -> None:
        self.name = name
        self.schema = schema
        declared = schema.get("type", [])
        self.kinds: list[str] = [declared] if isinstance(declared, str) else declared
        self._types = {python for kind in self.kinds for python in _TYPES[kind]}
        self._only_typed = schema.keys() <= _ANNOTATIONS
        self._only_enum = schema.keys() - _ANNOTATIONS == {"enum"}

    def parse(self, text: str) -> Value:
        """The value that the text stands for. Text that fits no type is left for `faults`."""
        kinds, word = self.kinds, text.strip()
        if not kinds:
            examples = [*self.schema.get("enum", ()), self.schema.get("default")]
            is_text = text in examples or all(isinstance(e, str) for e in examples)
            return text if is_text or not word else typed_if_lossless(text)
        if "string" in kinds:
            return text
        if "boolean" in kinds and word.lower() in _BOOLEANS:
            return _BOOLEANS[word.lower()]
        try:
            value = _as_data(word) if word else word
        except (ValueError, RecursionError):
            return text
        return text if isinstance(value, str) else self.adopt(value)

    def wants_parsing(self, value: Value) -> bool:
        is_scalar = isinstance(value, str | int | Number)
        return is_scalar and bool(self._types) and type(value) not in self._types

    def adopt(self, value: Value) -> Value:
        """JSON Schema counts 2.0 as an integer; a script that counts with it would not."""
        if type(value) is not Number or Number in self._types or int not in self._types:
            return value
        is_whole = value.adjusted() < MAX_DIGITS and value == value.to_integral()
        return int(value) if is_whole else value

    def faults(self, value: Value) -> Sequence[str]:
        if type(value) is not str and (fault := _limit_fault(value)):
            return [fault]
        if self._types and type(value) not in self._types:
            shown = to_readable_json(value)[:60]
            return [f"{shown} is not of type {' or '.join(self.kinds)}{self._type_hint(value)}"]
        return () if self._only_typed or self._is_listed(value) else self.schema_faults(value)

    def _type_hint(self, value: Value) -> str:
        hint = ", written as JSON" if {"array", "object"} & {*self.kinds} else ""
        if isinstance(value, Number) and int in self._types and value.adjusted() >= MAX_DIGITS:
            return f": {TOO_MANY_DIGITS}"
        if not isinstance(value, str):
            return hint
        try:
            _as_data(value.strip())
        except (ValueError, RecursionError) as error:
            return f"{hint}: {json_fault(error)}"
        if type(meant := self.parse(value)) in self._types and not _limit_fault(meant):
            return f"; write {to_readable_json(meant)[:60]}, with no quotes"
        return hint

    def _is_listed(self, value: Value) -> bool:
        """Spares the commonest constraint, a choice of words, from loading jsonschema."""
        return self._only_enum and isinstance(value, str) and value in self.schema["enum"]

    @cached_property
    def schema_faults(self) -> Callable[[Value], list[str]]:
        from sagactl.spec.inputs.constraints import checker_of

        return checker_of(self.schema)


class Inputs:
    def __init__(self, schemas: Mapping[str, Schema], owner: str = "the saga") -> None:
        self._owner = owner
        self.declared = {name: Input(name, schema) for name, schema in schemas.items()}

    def resolve(
        self, values: Mapping[str, Value], texts: Mapping[str, str], environ: Mapping[str, str]
    ) -> tuple[Fields, list[tuple[str, str]]]:
        """The inputs, and for each fault the input's name and a message.

        Text wins over a value, then comes the input's variable, then its default.
        """
        resolved = {}
        faults = [
            (name, f"{self._owner} has no such input{self._suggestion(name)}")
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
            for fault in declared.faults(value):
                faults.append((name, fault + origin))
            resolved[name] = value
        return resolved, faults

    @property
    def required(self) -> list[str]:
        return [name for name, its in self.declared.items() if "default" not in its.schema]

    def as_arguments(self, given: Mapping[str, Value]) -> tuple[Fields, dict[str, str]]:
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
