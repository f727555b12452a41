"""Pieces of JSON Schema. `x-hint` is what to tell someone who got that value wrong."""

Schema = dict[str, object]


def record(properties: Schema, *required: str, hint: str = "") -> Schema:
    """A mapping with these keys and no others."""
    schema: Schema = {"type": "object", "properties": properties, "additionalProperties": False}
    if hint:
        schema["x-hint"] = hint
    if required:
        schema["required"] = list(required)
    return schema


def about(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema}


def hinted(schema: Schema, hint: str) -> Schema:
    return schema | {"x-hint": hint}


def list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items, "minItems": 1}


def map_of(values: Schema, names: Schema | None = None) -> Schema:
    schema: Schema = {"type": "object", "additionalProperties": values}
    return schema | ({"propertyNames": names} if names else {})


SCALAR = ["string", "number", "boolean"]
TEXT: Schema = {"type": SCALAR}
# Text that is not empty.
WORDS: Schema = {"type": SCALAR, "minLength": 1}
HEADERS = about(
    "Headers by name; `null` drops one that `defaults` sets.",
    map_of(
        {"type": [*SCALAR, "null"]},
        {"pattern": "^[-!#$%&'*+.^_`|~0-9A-Za-z]+$", "x-hint": "it is not a header name"},
    ),
)
EVENT: Schema = {
    "type": "string",
    "pattern": r"^[A-Za-z][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*$",
    "maxLength": 100,
    "x-hint": "an event's name is letters, digits, _, - and dots, with no placeholder",
}
AUTH = record({"username": TEXT, "password": TEXT}, "username", "password")
LOGIN: Schema = {
    "user": about("Whom to log in as.", TEXT),
    "port": about("The port of the host's sshd.", TEXT),
    "config": about("A file to use in place of ~/.ssh/config.", TEXT),
}
