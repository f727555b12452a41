"""Reads a saga file and its children, and reports all their problems at once."""

import os
import shlex
from collections.abc import Callable, Iterable
from functools import partial

from sagactl.core.values.json_types import Fields
from sagactl.errors import UsageError
from sagactl.spec.checking.checks import Checks
from sagactl.spec.definition import Definition, absolute, digest_of, folder_of, read_source
from sagactl.spec.inputs.values import Inputs
from sagactl.spec.problems import Finding, InvalidFileError, Problem
from sagactl.spec.reading.document import Faults, data_for, saga_document
from sagactl.spec.reading.yaml_nodes import Node, read_data, read_yaml
from sagactl.spec.saga import Saga
from sagactl.spec.walking import all_steps, sources_of

MAX_SAGA_DEPTH = 10


def load_saga(
    file: str,
    source: bytes | None = None,
    lint: Callable[[Definition], Iterable[tuple[str, Finding]]] = lambda _: (),
) -> tuple[Definition, list[Problem]]:
    """The definition and its warnings, after those that `lint` finds in each of its files."""
    loader = _Loader()
    loader.load(file, read_source(file) if source is None else source, ())
    problems = sorted(dict.fromkeys(loader.problems), key=lambda p: (p.file != file, p))
    if not all(problem.is_warning for problem in problems):
        raise InvalidFileError(problems)
    from_environment = sorted(loader.secrets - sources_of(loader.root).keys())
    definition = Definition(absolute(file), loader.sound, loader.digests, from_environment)
    return definition, [*(loader.placed(*found) for found in lint(definition)), *problems]


def load_inputs(file: str, inputs: Inputs) -> Fields:
    """A YAML or JSON mapping of inputs."""
    root, problems = read_data(read_source(file), file)
    if not isinstance(root.value, dict):
        problems.append(Problem(file, root.line, root.column, "write a mapping of NAME: VALUE"))
    schemas = {name: declared.schema for name, declared in inputs.declared.items()}
    faults: Faults = []
    values = data_for(root, {"properties": schemas}, faults)
    if problems := problems + _placed(faults, file):
        raise InvalidFileError(problems)
    assert isinstance(values, dict)
    return values


def _placed(faults: Faults, file: str) -> list[Problem]:
    return [Problem(file, node.line, node.column, message) for node, message in faults]


class _Loader:
    def __init__(self) -> None:
        self.root: Saga = {}
        self.sound: dict[str, Saga] = {}
        self.digests: dict[str, str] = {}
        self.secrets: set[str] = set()
        self.problems: list[Problem] = []
        # For each file, its name as it was given and its nodes.
        self._read: dict[str, tuple[str, Node]] = {}

    def placed(self, path: str, finding: Finding) -> Problem:
        file, root = self._read[path]
        at = root.locate(finding.path, finding.at_key)
        return Problem(file, at.line, at.column, finding.message, finding.is_warning)

    def load(self, file: str, source: bytes, parents: tuple[str, ...]) -> None:
        path = absolute(file)
        self.digests[path] = digest_of(source)
        root, problems = read_yaml(source, file)
        self._read[path] = file, root
        if isinstance(root.value, dict) and "cases" in root.value and "steps" not in root.value:
            hint = f"these are test cases, not a saga; run `sagactl test {shlex.quote(file)}`"
            raise InvalidFileError([Problem(file, root.line, root.column, hint)])
        faults: Faults = []
        checks = Checks(saga_document(root, faults), partial(self._read_beside, file))
        problems += _placed(faults, file)
        document = checks.document
        if not parents:
            self.root = document
        for step_path, step in all_steps(document):
            if "saga" in step:
                child = os.path.join(folder_of(file), step["saga"])
                step["saga"] = absolute(child)
                if fault := self._load_child(child, (*parents, path)):
                    checks.findings.append(Finding((*step_path, "saga"), fault))
        checks.check_meaning(lambda step: self.sound.get(step["saga"]), self.root)

        problems += [self.placed(path, finding) for finding in checks.findings]
        self.problems += problems
        self.secrets |= checks.secrets
        if all(problem.is_warning for problem in problems):
            document.setdefault("name", os.path.splitext(os.path.basename(file))[0])
            self.sound[path] = document

    def _read_beside(self, file: str, name: str) -> bytes:
        """A template. Its digest is kept, so that a change to it is noticed as one to the saga."""
        path = os.path.join(folder_of(file), os.path.expanduser(name))
        source = read_source(path)
        self.digests[absolute(path)] = digest_of(source)
        return source

    def _load_child(self, file: str, parents: tuple[str, ...]) -> str | None:
        path = absolute(file)
        if path in parents:
            cycle = [*parents[parents.index(path) :], path]
            return f"child sagas form a cycle: {' -> '.join(map(os.path.basename, cycle))}"
        if len(parents) > MAX_SAGA_DEPTH:
            return f"child sagas are nested deeper than the limit of {MAX_SAGA_DEPTH}"
        try:
            if path not in self.digests:
                self.load(file, read_source(file), parents)
        except InvalidFileError as error:
            self.problems += error.problems
        except UsageError as error:
            return str(error)
        return None
