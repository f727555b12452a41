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
        self._place_of: dict[str, str] = {}
        for file in files or ():
            from sagactl.spec.loader import load_inputs

            self.add(load_inputs(file, inputs), file)

    def add(self, values: Fields, place: str) -> None:
        """`place`, a file or an earlier run, is named if one of these values is refused."""
        self.values |= values
        self._place_of |= dict.fromkeys(values, place)

    def resolve(self, require_all: bool = True) -> Fields:
        """A batch supplies the missing inputs row by row, so it does not `require_all`."""
        resolved, faults = self._inputs.resolve(self.values, self.texts, os.environ)
        lines = []
        for name, fault in faults:
            has_place = name in self.values and name not in self.texts
            place = f"{self._place_of[name]}: " if has_place else ""
            is_missing = name in self._inputs.declared and name not in resolved
            if require_all or not is_missing:
                hint = f"; add -i {name}=VALUE" if is_missing else ""
                lines.append(f"{place}input {name}: {fault}{hint}")
        if lines:
            raise UsageError("\n".join(lines))
        return resolved
