"""Paths such as `steps.flight.json.id`, which can be followed without loading Jinja."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from sagactl.core.plan import MissingError
from sagactl.core.values.names import LoopResults

Reference = tuple[str | int, ...]


class Reading(Struct, frozen=True):
    """All that is known of an expression before it is evaluated."""

    # Every name that it reads, each with as many keys as are spelt out.
    references: list[Reference]
    # It allows for something that is missing.
    has_fallback: bool = False
    # The filter, function or method that gives its value.
    last_call: str | None = None
    # What it compares with a constant, and that constant. None stands for what is surely text.
    comparisons: Sequence[tuple[Reference | None, object]] = ()
    # A spelling that could mean two things. A file with one is refused, but a stored run goes on.
    ambiguity: str | None = None


def spelt(reference: Reference | None) -> str:
    """As it would be written. None stands for a part of an expression that is no plain name."""
    root, *keys = reference or ["VALUE"]
    return str(root) + "".join(f".{k}" if str(k).isidentifier() else f"[{k!r}]" for k in keys)


def look_up(value: Any, key: object) -> Any:
    """A key of a mapping or an index of a list, and never a Python attribute."""
    try:
        if isinstance(key, bool):
            raise TypeError  # To Python it is an index.
        return value[key]
    except MissingError:
        raise
    except (LookupError, TypeError):
        if key in ("state", "failed") and isinstance(value, LoopResults):
            return value.state if key == "state" else value.failed
        raise MissingError(_absence(value, key)) from None


def _absence(value: object, key: object) -> str:
    if isinstance(value, Mapping):
        keys = [str(name) for name in value]
        listed = ", ".join(keys[:8]) + (", …" if len(keys) > 8 else "")
        return f"there is no '{key}'" + (f" (there is: {listed})" if keys else "")
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"there is no '{key}' in a list of {len(value)}"
    return f"there is no '{key}' in {'null' if value is None else 'a single value'}"
