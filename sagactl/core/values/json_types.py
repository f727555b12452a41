"""The types of the value model, for annotations. `model.py` has its rules."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

# A float is only ever a time or a length of time of sagactl's own.
Value: TypeAlias = (
    "bool | int | float | Decimal | str | Sequence[Value] | Mapping[str, Value] | None"
)
Fields: TypeAlias = dict[str, Value]
# A JSON Schema that has been checked, so that each keyword has a value of the right type.
Schema: TypeAlias = Mapping[str, Any]
