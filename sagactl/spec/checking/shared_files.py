"""Finds `file` steps that would change one path at the same time.

Each would use up the others' retries. And as an undo puts back a whole file, none could be undone
alone.
"""

from collections.abc import Iterator

from sagactl.spec.language.templates import reads
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import StepSpec
from sagactl.spec.walking import children_of, remote_of

_CANNOT = "and they would get in each other's way"


def check_shared_files(step: StepSpec, path: Path) -> Iterator[Finding]:
    if path[0] != "steps":
        return
    items = step.get("foreach", [])
    if (isinstance(items, str) or len(items) > 1) and step.get("concurrency", 1) != 1:
        for at, _ in _fixed_files(step, path):
            message = f"the items of {step.get('id')} would change this path at once, {_CANNOT}; "
            yield Finding(at, message + "change it outside the loop, or remove `concurrency`")
    if "foreach" in step or step.get("concurrency") != 1:
        owners: dict[tuple[str, str], Path] = {}
        for branch_path, branch in children_of(step, path, "parallel"):
            for at, place in () if "when" in branch else _fixed_files(branch, branch_path):
                if owners.setdefault(place, branch_path) != branch_path:
                    message = f"another branch changes this path at the same time, {_CANNOT}; "
                    yield Finding(at, message + "put the two steps one after the other")


def _fixed_files(step: StepSpec, path: Path) -> Iterator[tuple[Path, tuple[str, str]]]:
    """Those that always run and are undone, at a host and a path that are the same all run long."""
    if "path" in step.get("file", {}) and step.get("compensate") != "none":
        place = remote_of(step).get("host", ""), str(step["file"]["path"])
        if not reads([*place, remote_of(step)], "item", "index", "step", "steps"):
            yield (*path, "file", "path"), place
    for child_path, child in children_of(step, path, "steps", "parallel"):
        if "when" not in child:
            yield from _fixed_files(child, child_path)
