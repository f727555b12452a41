"""The table of action kinds."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any, cast

from sagactl.spec.kinds.base import ActionKind
from sagactl.spec.saga import ActionSpec

# Each is a key, a module of this package and a class in it. Messages list them in this order.
_TABLE = [
    ("http", "http", "Http"),
    ("shell", "command", "Shell"),
    ("exec", "command", "Exec"),
    ("ssh", "ssh", "Ssh"),
    ("file", "file", "File"),
    ("publish", "publish", "Publish"),
]
_PLACES = {key: place for key, *place in _TABLE}

# Every kind has types of its own for its body and its request, which only its module reads.
SomeKind = ActionKind[Any, Any]


@cache
def _load(key: str) -> SomeKind:
    module, name = _PLACES[key]
    return cast(SomeKind, getattr(import_module(f"{__package__}.{module}"), name)())


class _Kinds(Mapping[str, SomeKind]):
    """Loads each on first use, so that a run pays only for the kinds that it has."""

    def __getitem__(self, key: str) -> SomeKind:
        return _load(key)

    def __contains__(self, key: object) -> bool:
        return key in _PLACES

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


KINDS = _Kinds()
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
