"""Says, by file and line, what a target cannot express."""

import os
from collections.abc import Callable, Iterable, Iterator

from sagactl.errors import UsageError
from sagactl.spec.definition import Definition, read_source
from sagactl.spec.problems import Finding, InvalidFileError, Problem
from sagactl.spec.reading.yaml_nodes import read_yaml
from sagactl.spec.saga import Saga
from sagactl.spec.walking import all_steps


def refuse(definition: Definition, check: Callable[[Saga], Iterable[Finding]]) -> None:
    """Raises all that `check` finds in the saga and its children."""
    problems: list[Problem] = []
    for file, document in definition.documents.items():
        if findings := list(check(document)):
            problems += _placed(file, findings)
    if problems:
        raise InvalidFileError(sorted(set(problems)))


def _placed(file: str, findings: list[Finding]) -> Iterator[Problem]:
    """Gives findings their lines. A definition keeps no positions, so the file is read again."""
    near = os.path.relpath(file)
    name = file if near.startswith("..") else near
    if not os.path.isfile(file):
        raise UsageError("\n".join(f"{name}: {finding.message}" for finding in findings))
    root = read_yaml(read_source(file), name)[0]
    for finding in findings:
        at = root.locate(finding.path, finding.at_key)
        yield Problem(name, at.line, at.column, finding.message)


def beyond_the_graph(document: Saga, target: str) -> Iterator[Finding]:
    """What the graph has no edges for, and so no target can express."""
    for key in ("trigger", "limits"):
        if key in document:
            yield Finding((key,), f"{target} has no `{key}`", at_key=True)
    alone = f"{target} cannot undo one part of a run and go on"
    for path, block in (((), document), *all_steps(document)):
        if block.get("on_failure") == "undo":
            yield Finding((*path, "on_failure"), f"{alone}; use `compensate` or `pause`")
        own = ("finally", "snapshot", "file") if path else ("expect",)
        for key in block.keys() & {"max_failures", "on_change", *own}:
            yield Finding((*path, key), f"{target} has no `{key}`", at_key=True)
        if isinstance(block.get("concurrency"), str):
            yield Finding((*path, "concurrency"), f"{target} needs a number for `concurrency`")
        if block.get("compensate") == "restore":
            why = f"{target} has no `restore`; read the thing in a step, and write its undo"
            yield Finding((*path, "compensate"), why)
