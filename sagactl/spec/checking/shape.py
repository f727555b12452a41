"""Checks a document against the JSON Schema, and puts the findings in plain words."""

from collections.abc import Iterator
from typing import cast

from jsonschema import Draft202012Validator, ValidationError

from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.model import Number, to_readable_json
from sagactl.errors import did_you_mean
from sagactl.spec.checking.schema import SCHEMA, STEP_PROPERTIES
from sagactl.spec.inputs.constraints import PATTERNS_ONLY
from sagactl.spec.problems import Finding, Path
from sagactl.spec.reading.scalars import typed

_VALIDATOR = Draft202012Validator(SCHEMA)
_TYPE_NAMES = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
# What people bring from other tools, or put one level off.
_KEY_HINTS = {
    **dict.fromkeys(["run", "command", "cmd", "script"], "did you mean 'shell'?"),
    **dict.fromkeys(["undo", "rollback", "compensation"], "did you mean 'compensate'?"),
    **dict.fromkeys(["url", "method", "headers", "json", "query"], "it belongs inside 'http'"),
    "if": "did you mean 'when'?",
    "name": "did you mean 'id'?",
}


def check_shape(document: Value, validator: Draft202012Validator = _VALIDATOR) -> list[Finding]:
    return [finding for error in validator.iter_errors(document) for finding in _explain(error)]


def check_input_schema(schema: Fields, path: Path) -> list[Finding]:
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=PATTERNS_ONLY)
    findings = []
    for error in meta.iter_errors(schema):
        message = f"{error.message}: {error.cause}" if error.cause else error.message
        if list(error.path)[-1:] == ["type"]:
            known = f'; known: {", ".join(_TYPE_NAMES)}, and "null" in quotes'
            close = isinstance(error.instance, str) and did_you_mean(error.instance, _TYPE_NAMES)
            message = f"{to_readable_json(error.instance)} is not a type{close or known}"
        elif list(error.path) == ["required"]:
            message = "an input is required unless it has a default; remove 'required'"
        findings.append(Finding((*path, *error.path), message))
    keywords = {*meta.VALIDATORS, "default", "description", "title", "examples", "env", "$defs"}
    keywords |= {"then", "else", "minContains", "maxContains", "$comment", "deprecated"}
    for key in schema.keys() - keywords:
        message = f"unknown key '{key}'{did_you_mean(key, keywords)}"
        findings.append(Finding((*path, key), message, at_key=True))
    return list(dict.fromkeys(findings))


def _explain(error: ValidationError) -> Iterator[Finding]:
    path: Path = tuple(error.absolute_path)
    schema, value = cast(Fields, error.schema), cast(Value, error.instance)
    # The names that a `type` or an `enum` allows.
    allowed = cast("str | list[str]", error.validator_value)
    name = next((f"'{part}'" for part in reversed(path) if isinstance(part, str)), "the file")
    if path and isinstance(path[-1], int):
        name = f"this entry of {name}"
    hint = f"; {schema['x-hint']}" if "x-hint" in schema else ""

    if error.validator == "additionalProperties":
        known = cast(Fields, schema["properties"])
        for key in cast(Fields, value):
            if key not in known and (path or not key.startswith("x-")):
                yield Finding((*path, key), _unknown_key(key, known, path), at_key=True)
    elif error.validator == "required":
        missing = error.message.split("'")[1]
        yield Finding((*path, missing), f"{name} needs '{missing}'")
    elif "propertyNames" in error.absolute_schema_path:
        yield Finding((*path, str(value)), f"'{value}' cannot be a name here{hint}", at_key=True)
    elif value in (None, "", []):
        yield Finding(path, f"{name} is empty{hint}")
    elif error.validator == "type":
        kinds = [allowed] if isinstance(allowed, str) else allowed
        kinds = [kind for kind in kinds if "string" not in kinds or kind in _CONTAINERS_AND_TEXT]
        expected = " or ".join(_TYPE_NAMES[kind] for kind in kinds)
        if isinstance(value, str) and type(typed(value)) in (int, Number, bool) and not hint:
            hint = "; remove the quotes"
        yield Finding(path, f"{name} must be {expected}, not {_describe(value)}{hint}")
    elif error.validator == "enum":
        suggestion = did_you_mean(value, allowed) or hint
        yield Finding(path, f"{name} must be one of {', '.join(allowed)}{suggestion}")
    elif error.validator == "pattern" or (hint and error.validator == "minimum"):
        yield Finding(path, f"{name} cannot be {_describe(value)}{hint}")
    else:
        yield Finding(path, f"{name}: {error.message}")


_CONTAINERS_AND_TEXT = ("string", "array", "object")


def _unknown_key(key: str, known: Fields, path: Path) -> str:
    if path[-1:] == ("http",) and key in STEP_PROPERTIES:
        return f"unknown key '{key}'; it belongs beside 'http', not inside it"
    if key in _KEY_HINTS and "shell" in known:
        return f"unknown key '{key}'; {_KEY_HINTS[key]}"
    return f"unknown key '{key}'" + (did_you_mean(key, known) or f"; known: {', '.join(known)}")


def _describe(value: Value) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return f"'{value[:60]}'" if isinstance(value, str) else to_readable_json(value)
