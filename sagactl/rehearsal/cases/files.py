"""Finds the files of test cases that an argument of `sagactl test` stands for."""

import os
from glob import glob

from sagactl.errors import UsageError
from sagactl.spec.definition import absolute, folder_of, read_source
from sagactl.spec.problems import InvalidFileError
from sagactl.spec.reading.yaml_nodes import Node, read_yaml

SUFFIX = ".test.yaml"
_SUFFIXES = (SUFFIX, ".test.yml")


def find_files(argument: str) -> list[str]:
    """The argument is a folder, a saga or a file of cases."""
    if os.path.isdir(argument):
        if not (files := _files_in(argument, "**")):
            raise UsageError(f"there is no *{SUFFIX} in {argument}")
        return files
    if argument.endswith(_SUFFIXES) or "steps" not in entries_of(read_file(argument)):
        return [argument]
    folder = folder_of(argument)
    near = [*_files_in(folder), *_files_in(os.path.join(folder, "tests"))]
    if not (files := [file for file in near if _is_about(file, argument)]):
        name = os.path.splitext(os.path.basename(argument))[0] + SUFFIX
        raise UsageError(
            f"{argument} has no test cases; write {name}, beside it or in a folder named tests"
        )
    return files


def _files_in(folder: str, *pattern: str) -> list[str]:
    near = glob(os.path.join(*pattern, "*.test.*"), root_dir=folder or ".", recursive=True)
    found = [file for file in near if file.endswith(_SUFFIXES)]
    return sorted(os.path.normpath(os.path.join(folder, file)) for file in found)


def _is_about(file: str, saga: str) -> bool:
    """A file that names no saga is taken, so that its fault is reported and not passed over."""
    named = saga_of(file, read_file(file))
    return named is None or absolute(named) == absolute(saga)


def read_file(file: str) -> Node:
    root, problems = read_yaml(read_source(file), file)
    if problems:
        raise InvalidFileError(problems)
    return root


def saga_of(file: str, root: Node) -> str | None:
    node = entries_of(root).get("saga")
    if node is None or not isinstance(node.value, str):
        return None
    return os.path.relpath(os.path.join(os.path.realpath(folder_of(file)), node.value))


def entries_of(node: Node | None) -> dict[str, Node]:
    return node.value if node and isinstance(node.value, dict) else {}
