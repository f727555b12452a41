"""Ways to walk one saga file. While it is being checked, None stands for a faulty entry."""

from collections.abc import Iterator
from typing import Literal, cast

from sagactl.spec.problems import Path
from sagactl.spec.saga import ActionSpec, Saga, StepSpec

# The top-level lists of steps.
SECTIONS = ("steps", "finally", "escalate")
# The keys of a step whose actions only read.
READS: tuple[Literal["probe", "snapshot"], ...] = ("probe", "snapshot")
_ON_CHANGE: Literal["on_change"] = "on_change"


def children_of(block: Saga | StepSpec, path: Path, *keys: str) -> Iterator[tuple[Path, StepSpec]]:
    for key in keys or ("steps", "parallel", "finally"):
        for index, child in enumerate(cast("list[StepSpec | None]", block.get(key, ()))):
            if child is not None:
                yield (*path, key, index), child


def all_steps(block: Saga | StepSpec, path: Path = ()) -> Iterator[tuple[Path, StepSpec]]:
    """Every step of a saga, or inside the step at `path`, in the order of the file."""
    for child_path, child in children_of(block, path, *(() if path else SECTIONS)):
        yield child_path, child
        yield from all_steps(child, child_path)


def all_actions(saga: Saga) -> Iterator[tuple[Path, ActionSpec]]:
    for path, step in all_steps(saga):
        yield from actions_of(step, path)


def sources_of(saga: Saga) -> dict[str, ActionSpec]:
    """The secrets that are fetched, and not read from the environment."""
    secrets = saga.get("secrets")
    if not isinstance(secrets, dict):
        return {}
    return {name: source for name, source in secrets.items() if source is not None}


def compensations_of(step: StepSpec, path: Path = ()) -> list[tuple[Path, ActionSpec]]:
    undo = step.get("compensate")
    if isinstance(undo, list):
        return [((*path, "compensate", i), a) for i, a in enumerate(undo) if a is not None]
    return [((*path, "compensate"), undo)] if isinstance(undo, dict) else []


def page_expressions(action: ActionSpec, path: Path = ()) -> dict[Path, str]:
    """Those of `paginate`, which may be written bare, and see each page as `result`."""
    entries = action.get("http", {}).get("paginate", {}).items()
    return {(*path, "http", "paginate", k): str(v) for k, v in entries if k in ("next", "items")}


def actions_of(step: StepSpec, path: Path) -> list[tuple[Path, ActionSpec]]:
    """The step itself, its probe or its snapshot, its compensations and its `on_change`."""
    others = [((*path, key), step[key]) for key in (*READS, _ON_CHANGE) if key in step]
    return [(path, step), *others, *compensations_of(step, path)]


def remote_of(action: ActionSpec) -> dict[str, str]:
    """Its host and its sudo, as written. Empty if it runs on this machine, as this user."""
    own = {key: text for key, text in action.get("ssh", {}).items() if key != "script"}
    return action.get("remote", {}) | own


def is_restored(step: StepSpec) -> bool:
    return step.get("compensate") == "restore"


def has_snapshot(step: StepSpec) -> bool:
    return "snapshot" in step or "file" in step or is_restored(step)


def is_sensitive(step: StepSpec) -> bool:
    """Whether any of its actions has a result that must not be shown."""
    is_read = has_snapshot(step) and step.get("snapshot", {}).get("sensitive", "file" not in step)
    return is_read or any(action.get("sensitive") for _, action in actions_of(step, ()))
