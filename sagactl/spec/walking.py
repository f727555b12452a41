"""Ways to walk a saga document, shared by the checks and the compiler."""

from collections.abc import Iterator
from typing import Any

from sagactl.spec.problems import Path
from sagactl.spec.schema import BODY_KEYS

Document = dict[str, Any]

# The top-level lists of steps.
SECTIONS = ("steps", "finally", "escalate")


def kind_of(step: Document) -> str | None:
    return next((key for key in BODY_KEYS if key in step), None)


def children_of(step: Document, path: Path, *keys: str) -> Iterator[tuple[Path, Document]]:
    for key in keys or ("steps", "parallel"):
        for index, child in enumerate(step.get(key, ())):
            if child is not None:
                yield (*path, key, index), child


def all_steps(block: Document, path: Path = ()) -> Iterator[tuple[Path, Document]]:
    """Every step of a saga, or inside the step at `path`, in the order of the file."""
    for child_path, child in children_of(block, path, *(() if path else SECTIONS)):
        yield child_path, child
        yield from all_steps(child, child_path)


def sources_of(document: Document) -> dict[str, Document]:
    """The secrets that are fetched, and not read from the environment."""
    secrets = document.get("secrets")
    if not isinstance(secrets, dict):
        return {}
    return {name: source for name, source in secrets.items() if source is not None}


def compensations_of(step: Document, path: Path = ()) -> list[tuple[Path, Document]]:
    undo = step.get("compensate")
    if isinstance(undo, list):
        return [((*path, "compensate", i), a) for i, a in enumerate(undo) if a is not None]
    return [] if undo in (None, "none") else [((*path, "compensate"), undo)]


def actions_of(step: Document, path: Path) -> list[tuple[Path, Document]]:
    """The step itself, its probe and its compensations."""
    probe = [((*path, "probe"), step["probe"])] if "probe" in step else []
    return [(path, step), *probe, *compensations_of(step, path)]
