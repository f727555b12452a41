"""Checks a value against an input's JSON Schema: exact numbers, patterns and formats."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache, partial
from typing import Any

import uri_template
from fqdn import FQDN
from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.validators import extend
from referencing import Registry
from referencing.exceptions import Unresolvable
from rfc3339_validator import validate_rfc3339  # type: ignore[import-untyped]
from rfc3986_validator import validate_rfc3986  # type: ignore[import-untyped]

from sagactl.core.values.json_types import Fields, Schema
from sagactl.core.values.model import is_number
from sagactl.spec.inputs.patterns import PatternError, compile_pattern, matches
from sagactl.spec.reading.durations import parse_duration_s

Errors = Iterator[ValidationError]

_EXAMPLES = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T02:00:00Z",
    "time": "02:00:00Z",
    "duration": "1h30m",
    "email": "ada@example.com",
    "hostname": "db.example.com",
    "uri": "https://example.com/a%20b",
}
_USUAL_ADDRESS = re.compile(r"[\w+-]+(\.[\w+-]+)*@[\w-]+(\.[\w-]+)*", re.ASCII)
_STANDARD = Draft202012Validator.VALIDATORS


def _is_date_time(text: str) -> object:
    return validate_rfc3339(text.upper())


def _is_email(text: str) -> object:
    # The library is slow, and a batch may hold a million addresses.
    if _USUAL_ADDRESS.fullmatch(text):
        return True
    from email.errors import MessageError
    from email.headerregistry import Address

    try:
        return len(text) < 255 and Address(addr_spec=text).domain
    except (MessageError, IndexError, AttributeError):
        # The last two are how it fails on some text that is cut short.
        return False


def _check_format(check: Callable[[str], object], value: object) -> bool:
    if not isinstance(value, str):
        return True
    # The packages' own patterns let a final line break through, and digits of any script.
    return value.isascii() and value == value.strip() and bool(check(value))


def _format_checker() -> FormatChecker:
    checks: dict[str, Callable[[str], object]] = {
        "date-time": _is_date_time,
        "time": lambda text: _is_date_time(f"1970-01-01T{text}"),
        "email": _is_email,
        "hostname": lambda text: FQDN(text, min_labels=1).is_valid,
        "uri": validate_rfc3986,
        "uri-reference": partial(validate_rfc3986, rule="URI_reference"),
        "uri-template": uri_template.validate,
    }
    formats = FormatChecker()
    for name, check in checks.items():
        formats.checks(name, ValueError)(partial(_check_format, check))
    formats.checks("regex", PatternError)(
        lambda v: not isinstance(v, str) or bool(compile_pattern(v))
    )
    # As a saga writes them, and not as ISO 8601 does: such an input is meant for a `sleep`.
    formats.checks("duration", ValueError)(lambda value: parse_duration_s(value) >= 0)
    return formats


def _is_multiple(value: object, unit: object) -> bool:
    """On digits and exponents apart, so that 1e999999999 is never written out."""
    if isinstance(value, int) and isinstance(unit, int):
        return value % unit == 0
    (digits, exponent), (unit_digits, unit_exponent) = _scaled(value), _scaled(unit)
    shift = exponent - unit_exponent
    if shift >= 0 or not digits:
        return digits * pow(10, abs(shift), unit_digits) % unit_digits == 0
    return -shift < digits.bit_length() and digits % (unit_digits * pow(10, -shift)) == 0


def _scaled(number: object) -> tuple[int, int]:
    _, digits, exponent = Decimal(str(number)).as_tuple()
    return int(Decimal((0, digits, 0))), int(exponent)


def _multiple_of(_: object, unit: object, value: object, schema: Schema) -> Errors:
    if is_number(value) and not _is_multiple(value, unit):
        yield ValidationError(f"{value} is not a multiple of {unit}")


def _pattern(_: object, pattern: str, value: object, schema: Schema) -> Errors:
    if isinstance(value, str) and not matches(pattern, value):
        hint = "; remove the line break at its end" if value.endswith("\n") else ""
        yield ValidationError(f"{value[:100]!r} does not match {pattern!r}{hint}")


def _pattern_properties(validator: Any, rules: Schema, value: object, schema: Schema) -> Errors:
    for key, item in value.items() if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if matches(pattern, key):
                yield from validator.descend(item, rule, path=key)


def _additional_properties(validator: Any, rule: object, value: object, schema: Schema) -> Errors:
    if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
        matched = [key for key in value if any(matches(pattern, key) for pattern in patterns)]
        schema = {"properties": {*schema.get("properties", ()), *matched}}
    yield from _STANDARD["additionalProperties"](validator, rule, value, schema)


def _unevaluated_properties(validator: Any, rule: object, value: object, schema: Schema) -> Errors:
    """The library's own would match `patternProperties` with no limit on the time."""
    if isinstance(value, dict):
        evaluated = set(_evaluated_keys(validator, value, schema))
        rest = {key: item for key, item in value.items() if key not in evaluated}
        yield from _STANDARD["unevaluatedProperties"](validator, rule, rest, {})


def _evaluated_keys(validator: Any, value: Fields, schema: Schema | bool) -> Iterator[str]:
    """The keys that the schema, or one that applies in its place, has a rule for."""
    if isinstance(schema, bool):
        return

    def fits(item: object, rule: object) -> bool:
        return next(validator.descend(item, rule), None) is None

    yield from schema.get("properties", ())
    for pattern in schema.get("patternProperties", ()):
        yield from (key for key in value if matches(pattern, key))
    for keyword in schema.keys() & {"additionalProperties", "unevaluatedProperties"}:
        yield from (key for key, item in value.items() if fits(item, schema[keyword]))
    for keyword in schema.keys() & {"$ref", "$dynamicRef"}:
        # The library has no public way to follow a reference from inside a keyword.
        target = validator._resolver.lookup(schema[keyword])
        there = validator.evolve(schema=target.contents, _resolver=target.resolver)
        yield from _evaluated_keys(there, value, target.contents)
    applied = [rule for key, rule in schema.get("dependentSchemas", {}).items() if key in value]
    for keyword in ("allOf", "anyOf", "oneOf"):
        applied += [rule for rule in schema.get(keyword, ()) if fits(value, rule)]
    if "if" in schema:
        branch = ("if", "then") if fits(value, schema["if"]) else ("else",)
        applied += [schema[keyword] for keyword in branch if keyword in schema]
    for rule in applied:
        yield from _evaluated_keys(validator, value, rule)


def _is_integer(_: object, value: object) -> bool:
    return type(value) is int or (is_number(value) and _is_multiple(value, 1))


FORMATS = _format_checker()
# For checking a schema itself.
PATTERNS_ONLY = FormatChecker(())
PATTERNS_ONLY.checkers["regex"] = FORMATS.checkers["regex"]
_OWN_KEYWORDS = {
    "multipleOf": _multiple_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
}


@cache
def _with_own_keywords(draft: Any) -> Any:
    own = extend(  # type: ignore[no-untyped-call]
        draft,
        {name: check for name, check in _OWN_KEYWORDS.items() if name in draft.VALIDATORS},
        type_checker=draft.TYPE_CHECKER.redefine("integer", _is_integer),
    )
    library_evolve = own.evolve

    def evolve(validator: Any, **changes: Any) -> Any:
        """For a subschema that has a `$schema`, the library goes back to a class of its own."""
        new = library_evolve(validator, **changes)
        if type(new) is own:
            return new
        kind = _with_own_keywords(new.__class__)
        return kind(new.schema, format_checker=FORMATS, _resolver=new._resolver)

    own.evolve = evolve
    return own


_Validator = _with_own_keywords(Draft202012Validator)


def checker_of(schema: Schema) -> Callable[[object], list[str]]:
    """A function that lists a value's faults."""
    # An empty registry, so that a `$ref` is never fetched.
    validator = _Validator(schema, format_checker=FORMATS, registry=Registry())
    return partial(faults_by, validator)


def faults_by(validator: Any, value: object) -> list[str]:
    try:
        return [_explain(error) for error in validator.iter_errors(value)]
    except (PatternError, re.error) as error:
        return [str(error)]
    except (Unresolvable, RecursionError, TypeError, AttributeError) as error:
        # The last two come of a `$ref` to something that is not a schema.
        return [f"its schema has a $ref that leads nowhere ({error})"]


def _explain(error: ValidationError) -> str:
    message = (f"at {error.json_path[1:]}: " if error.path else "") + error.message[:300]
    if error.validator != "format":
        return message
    name = str(error.validator_value)
    like = f"write it like {_EXAMPLES[name]}" if name in _EXAMPLES else "correct it"
    return f"{message}; {like}, or remove `format: {name}` from the input"
