"""Reads a stored definition. Those of 0.1.0 and 0.2.0 keep the meaning of their expressions."""

from functools import cached_property

from sagactl.core.plan import Plan
from sagactl.core.values.model import from_stored_json
from sagactl.spec.compiler import compile_plan
from sagactl.spec.definition import Definition


def read_definition(text: str) -> Definition:
    fields = {**from_stored_json(text)}
    return (Definition if fields.pop("rules", None) else _Earlier)(**fields)


class _Earlier(Definition):
    stored_fields = ("file", "documents", "digests", "secrets")

    @cached_property
    def plan(self) -> Plan:
        from sagactl.upgrades.expressions import earlier_expressions

        with earlier_expressions():
            return compile_plan(self.documents, self.file)
