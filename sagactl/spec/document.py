"""From YAML nodes to plain data. The place of an unquoted value decides its type."""

from collections.abc import Callable
from typing import Any

from sagactl.spec.scalars import typed, typed_if_lossless, typed_input
from sagactl.spec.yaml_reader import Node

Faults = list[tuple[Node, str]]

# Under these keys `on`, `0755` and `1.10` arrive as typed.
_TEXT_KEYS = frozenset(
    "name description id key lock shell exec env cwd stdin url method query form body auth tls "
    "saga prompt when assert expect until absent secrets value event correlation trigger".split()
)
_READINGS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(_TEXT_KEYS, str),
    "headers": lambda text: None if text in ("", "null", "~") else text,
    "json": typed,
    "data": typed,
    "outputs": typed,
    "vars": typed,
    # These may end up as text or as JSON, so they must survive both.
    "foreach": typed_if_lossless,
    "with": typed_if_lossless,
}


def saga_document(root: Node, faults: Faults) -> Any:
    if not isinstance(root.value, dict):
        return _structure(root)
    return {
        key: _input_schemas(node, faults) if key == "inputs" else _entry(key, node)
        for key, node in root.value.items()
        if not key.startswith("x-")
    }


def data(node: Node, reading: Callable[[str], Any] = typed) -> Any:
    if isinstance(node.value, dict):
        return {key: data(child, reading) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [data(child, reading) for child in node.value]
    return reading(node.value) if node.is_plain else node.value


def data_for(node: Node, schema: Any, faults: Faults) -> Any:
    """An input's value. What the JSON Schema calls a string stays as typed."""
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(node.value, list):
        return [data_for(child, schema.get("items"), faults) for child in node.value]
    if isinstance(node.value, dict):
        known = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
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


def _entry(key: str, node: Node) -> Any:
    if key == "secrets" and isinstance(node.value, dict):
        return {name: _structure(source) for name, source in node.value.items()}
    reading = _READINGS.get(key)
    return _structure(node) if reading is None else data(node, reading)


def _structure(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _entry(key, child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_structure(child) for child in node.value]
    return data(node)


def _input_schemas(inputs: Node, faults: Faults) -> Any:
    schemas = data(inputs)
    for name, node in inputs.value.items() if isinstance(inputs.value, dict) else ():
        if not isinstance(node.value, dict):
            continue
        schema = schemas[name]
        for key in node.value.keys() & {"default", "const"}:
            schema[key] = data_for(node.value[key], schema, faults)
        if "enum" in schema:
            schema["enum"] = data_for(node.value["enum"], {"items": schema}, faults)
    return schemas
