"""The inputs that a command line gives."""

import os

from sagactl.cli.options import assignments
from sagactl.core.values.json_types import Fields
from sagactl.errors import UsageError
from sagactl.spec.inputs.values import Inputs


class GivenInputs:
    def __init__(self, inputs: Inputs, pairs: list[str] | None, files: list[str] | None) -> None:
        self._inputs = inputs
        self.texts = assignments("-i", pairs)
        self.values: Fields = {}
        self._file_of: dict[str, str] = {}
        for file in files or ():
            from sagactl.spec.loader import load_inputs

            values = load_inputs(file, inputs)
            self.values |= values
            self._file_of |= dict.fromkeys(values, file)

    def keep(self, values: Fields, place: str) -> None:
        """Adds the inputs of an earlier run, whose faults are to name that place."""
        self.values |= values
        self._file_of |= dict.fromkeys(values, place)

    def resolve(self, are_all: bool = True) -> Fields:
        """A batch supplies the missing inputs row by row, so for it `are_all` is False."""
        resolved, faults = self._inputs.resolve(self.values, self.texts, os.environ)
        lines = []
        for name, fault in faults:
            is_from_file = name in self.values and name not in self.texts
            place = f"{self._file_of[name]}: " if is_from_file else ""
            is_missing = name in self._inputs.declared and name not in resolved
            if are_all or not is_missing:
                hint = f"; add -i {name}=VALUE" if is_missing else ""
                lines.append(f"{place}input {name}: {fault}{hint}")
        if lines:
            raise UsageError("\n".join(lines))
        return resolved
