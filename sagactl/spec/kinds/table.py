"""The table of action kinds."""

from importlib import import_module
from typing import Any

from sagactl.spec.kinds.base import ActionKind
from sagactl.spec.saga import ActionSpec

# Each is a module of this package and a class in it. Messages list the kinds in this order.
_TABLE = [
    ("http", "Http"),
    ("command", "Shell"),
    ("command", "Exec"),
    ("ssh", "Ssh"),
    ("file", "File"),
    ("publish", "Publish"),
]

# Every kind has types of its own for its body and its request, which only its module reads.
SomeKind = ActionKind[Any, Any]
_CLASSES = [getattr(import_module(f"{__package__}.{module}"), name) for module, name in _TABLE]
KINDS: dict[str, SomeKind] = {kind.key: kind() for kind in _CLASSES}
# The keys of which a step has exactly one.
BODY_KEYS = (*KINDS, "steps", "parallel", "saga", "sleep", "approval", "assert")


def body_key(step: ActionSpec) -> str | None:
    return next((key for key in BODY_KEYS if key in step), None)


def kind_of(action: ActionSpec) -> SomeKind | None:
    """None for a step that is no action, such as a group."""
    return KINDS.get(body_key(action) or "")


def program_of(action: ActionSpec) -> str:
    kind = kind_of(action)
    return kind.program(action) if kind else ""


def takes_place(action: ActionSpec) -> bool:
    return (kind := kind_of(action)) is not None and kind.takes_place
