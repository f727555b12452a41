"""From YAML nodes to plain data. The place of an unquoted value decides its type."""

from collections.abc import Callable

from sagactl.core.values.json_types import Value
from sagactl.spec.kinds.table import KINDS
from sagactl.spec.reading.scalars import typed, typed_if_lossless, typed_input
from sagactl.spec.reading.yaml_nodes import Node

Faults = list[tuple[Node, str]]

# Under these keys `on`, `0755` and `1.10` arrive as typed.
_TEXT_KEYS = frozenset(
    "name description id key lock env cwd stdin saga prompt when assert expect until absent "
    "secrets value trigger host".split()
)
_READINGS: dict[str, Callable[[str], Value]] = {
    **dict.fromkeys(_TEXT_KEYS, str),
    **{key: str for key, kind in KINDS.items() if kind.schema.get("type") != "object"},
    "headers": lambda text: None if text in ("", "null", "~") else text,
    "auth": str,
    "json": typed,
    "data": typed,
    "overwrite": typed,
    "paginate": typed,
    "outputs": typed,
    "vars": typed,
    # These may end up as text or as JSON, so they must survive both.
    "foreach": typed_if_lossless,
    "with": typed_if_lossless,
}
_IN_BODY = _READINGS | dict.fromkeys(("absent", "directory", "new_login"), typed)


def saga_document(root: Node, faults: Faults) -> Value:
    if not isinstance(root.value, dict):
        return _structure(root, faults)
    return {
        key: _entry(key, node, faults)
        for key, node in root.value.items()
        if not key.startswith("x-")
    }


def data(node: Node, reading: Callable[[str], Value] = typed) -> Value:
    if isinstance(node.value, dict):
        return {key: data(child, reading) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [data(child, reading) for child in node.value]
    return reading(node.value) if node.is_plain else node.value


def data_for(node: Node, schema: Value, faults: Faults) -> Value:
    """An input's value. What the JSON Schema calls a string stays as typed."""
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(node.value, list):
        return [data_for(child, schema.get("items"), faults) for child in node.value]
    if isinstance(node.value, dict):
        properties = schema.get("properties")
        known = properties if isinstance(properties, dict) else {}
        other = schema.get("additionalProperties")
        return {k: data_for(child, known.get(k, other), faults) for k, child in node.value.items()}
    if not node.is_plain:
        return node.value
    if schema.get("type") in ("string", ["string", "null"], ["null", "string"]):
        return None if typed(node.value) is None else node.value
    try:
        return typed_input(node.value)
    except ValueError as error:
        faults.append((node, f"{error}; if it is text, put it in quotes"))
        return node.value


def _entry(key: str, node: Node, faults: Faults) -> Value:
    if key == "inputs":
        return _input_schemas(node, faults)
    if key == "secrets" and isinstance(node.value, dict):
        return {name: _structure(source, faults) for name, source in node.value.items()}
    if key in KINDS and isinstance(node.value, dict):
        body = {name: data(child, _IN_BODY.get(name, str)) for name, child in node.value.items()}
        return body | ({"auth": None} if body.get("auth") in ("null", "~") else {})
    reading = _READINGS.get(key)
    return _structure(node, faults) if reading is None else data(node, reading)


def _structure(node: Node, faults: Faults) -> Value:
    if isinstance(node.value, dict):
        return {key: _entry(key, child, faults) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_structure(child, faults) for child in node.value]
    return data(node)


def _input_schemas(inputs: Node, faults: Faults) -> Value:
    if not isinstance(inputs.value, dict):
        return data(inputs)
    return {name: _input_schema(node, faults) for name, node in inputs.value.items()}


def _input_schema(node: Node, faults: Faults) -> Value:
    schema = data(node)
    if isinstance(schema, dict) and isinstance(node.value, dict):
        for key in node.value.keys() & {"default", "const"}:
            schema[key] = data_for(node.value[key], schema, faults)
        for key in node.value.keys() & {"enum", "examples"}:
            schema[key] = data_for(node.value[key], {"items": schema}, faults)
    return schema
