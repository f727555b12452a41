"""The inputs that a command line gives."""

import os
from typing import Any

from sagactl.cli.options import assignments
from sagactl.errors import UsageError
from sagactl.spec.definition import Definition


class GivenInputs:
    def __init__(self, definition: Definition, pairs: list[str] | None, file: str | None) -> None:
        self._inputs, self._file = definition.inputs, file
        self.texts = assignments("-i", pairs)
        self.values: dict[str, Any] = {}
        if file is not None:
            from sagactl.spec.loader import load_inputs

            self.values = load_inputs(file, definition)

    def resolve(self, are_all: bool = True) -> dict[str, Any]:
        """Unless they `are_all`, one that is missing is no fault: a batch's rows may give it."""
        resolved, faults = self._inputs.resolve(self.values, self.texts, os.environ)
        lines = []
        for name, fault in faults:
            place = f"{self._file}: " if name in self.values and name not in self.texts else ""
            is_missing = name in self._inputs.declared and name not in resolved
            if are_all or not is_missing:
                lines.append(
                    f"{place}input {name}: {fault}" + f"; add -i {name}=VALUE" * is_missing
                )
        if lines:
            raise UsageError("\n".join(lines))
        return resolved
