"""The inputs that an approval asks for."""

from typing import cast

from sagactl.core.plan import Step
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.model import to_readable_json
from sagactl.spec.inputs.values import Input, Inputs
from sagactl.spec.saga import StepSpec


def inputs_asked_by(step: Step) -> Inputs:
    schemas = cast(StepSpec, step.spec).get("approval", {}).get("inputs", {})
    return Inputs(schemas, owner=f"step {step.id}")


def about(asked: Input) -> str:
    """What follows an input's name when a person is asked for it."""
    schema = asked.schema
    options = map(to_readable_json, schema["enum"]) if "enum" in schema else asked.kinds
    default = f"default {to_readable_json(schema['default'])}" if "default" in schema else ""
    rules = [
        f"{name} {rule if isinstance(rule, str) else to_readable_json(rule)}"
        for name, rule in schema.items()
        if name not in ("type", "enum", "default", "description", "title", "examples")
    ]
    form = "; ".join(filter(None, [" or ".join(options), *rules, default]))
    return (f" ({form})" if form else "") + (
        f": {schema['description']}" if "description" in schema else ""
    )


def example_answer(inputs: Inputs) -> Fields:
    """For a rehearsal, which has nobody to ask. An input that offers no value is left out."""
    offers = {name: _offered(asked) for name, asked in inputs.declared.items()}
    return {name: values[0] for name, values in offers.items() if values}


def _offered(asked: Input) -> list[Value]:
    schema = asked.schema
    if "default" in schema:
        return [schema["default"]]
    values = [*schema.get("examples", ()), *schema.get("enum", ())]
    return [value for value in values if not asked.faults(value)]
