"""Reads files of test cases, and checks each against its saga before anything is played."""

import os
from collections.abc import Callable, Iterable
from typing import cast

from jsonschema import Draft202012Validator

from sagactl.core.plan import ExpressionError, Step
from sagactl.core.values.json_types import Fields, Value
from sagactl.errors import did_you_mean
from sagactl.rehearsal.cases.answers import objection_to
from sagactl.rehearsal.cases.case import Answer, Case, Expectation, Given, Suite
from sagactl.rehearsal.cases.files import entries_of, find_files, read_file, saga_of
from sagactl.rehearsal.cases.matching import EXACTLY
from sagactl.rehearsal.cases.names import Name, StepIndex
from sagactl.rehearsal.cases.schema import SCHEMA, Word
from sagactl.spec.checking.shape import check_shape
from sagactl.spec.definition import Definition, absolute
from sagactl.spec.inputs.approvals import inputs_asked_by
from sagactl.spec.inputs.values import Inputs
from sagactl.spec.loader import load_saga
from sagactl.spec.problems import InvalidFileError, Problem
from sagactl.spec.reading.document import Faults, data, data_for
from sagactl.spec.reading.scalars import typed
from sagactl.spec.reading.yaml_nodes import Node
from sagactl.spec.walking import sources_of

_VALIDATOR = Draft202012Validator(SCHEMA)
# Under any other key, `on`, `0755` and `1.10` stay as typed.
_FLAGS = ("overwrite", "directory", "absent", "restore", "new_login")
_TYPED_KEYS = ("json", "data", "status", "exit_code", "inputs", "seconds", "size", *_FLAGS)


def load_suites(arguments: Iterable[str]) -> list[Suite]:
    """The problems of all the files are reported at once."""
    files = {absolute(file): file for argument in arguments for file in find_files(argument)}
    suites, problems = [], list[Problem]()
    for file in files.values():
        try:
            suites.append(_load_suite(file))
        except InvalidFileError as error:
            problems += error.problems
    if problems:
        raise InvalidFileError(list(dict.fromkeys(problems)))
    return suites


def _items(node: Node) -> list[Node]:
    return node.value if isinstance(node.value, list) else [node]


def _fields(node: Node) -> Fields:
    return {
        key: data(child, typed if key in _TYPED_KEYS else str)
        for key, child in entries_of(node).items()
    }


def _load_suite(file: str) -> Suite:
    root = read_file(file)
    faults = [
        (root.locate(f.path, f.at_key), f.message) for f in check_shape(data(root), _VALIDATOR)
    ]
    if not faults:
        saga = str(saga_of(file, root))
        if os.path.isfile(saga):
            suite = _Reader(file, load_saga(saga)[0], faults).suite(root)
            if not faults:
                return suite
        else:
            faults.append((root.locate(("saga",)), f"there is no file {saga}"))
    raise InvalidFileError(sorted({Problem(file, n.line, n.column, why) for n, why in faults}))


class _Reader:
    """Reads a file that has passed the schema, adding to `faults` what does not fit the saga."""

    def __init__(self, file: str, definition: Definition, faults: Faults) -> None:
        self._file, self._definition, self._faults = file, definition, faults
        self._index = StepIndex(definition.plan)

    def suite(self, root: Node) -> Suite:
        top, cases = entries_of(root), dict[str, Case]()
        for node in _items(top["cases"]):
            case = self._case(node, top)
            if cases.setdefault(case.name, case) is not case:
                self._faults.append((node, f"another case is named '{case.name}'"))
        return Suite(self._file, self._definition, self._given(top), list(cases.values()))

    def _case(self, node: Node, top: dict[str, Node]) -> Case:
        own = entries_of(node)
        inputs, secrets = (
            entries_of(top.get(key)) | entries_of(own.get(key)) for key in ("inputs", "secrets")
        )
        stand_ins = self._secrets(secrets)
        return Case(
            str(own["name"].value),
            node.line,
            self._inputs(inputs, stand_ins, node),
            stand_ins,
            self._given(own),
            [str(word.value) for word in _items(own["then"])] if "then" in own else [],
            self._expectation(entries_of(own["expect"])),
        )

    def _values(self, nodes: dict[str, Node], asked: Inputs, around: Node) -> Fields:
        schemas = {name: declared.schema for name, declared in asked.declared.items()}
        values = {n: data_for(node, schemas.get(n), self._faults) for n, node in nodes.items()}
        resolved, faults = asked.resolve(values, {}, environ={})
        self._faults += [(nodes.get(name, around), f"input {name}: {why}") for name, why in faults]
        return resolved

    def _inputs(self, nodes: dict[str, Node], secrets: dict[str, str], case: Node) -> Fields:
        definition = self._definition
        inputs = self._values(nodes, definition.inputs, case)
        if not self._faults:
            try:
                definition.home_origin.check_before_run(inputs, secrets)
                for template in filter(None, (definition.plan.key, definition.plan.lock)):
                    template({"inputs": inputs})
            except ExpressionError as error:
                self._faults.append((case, f"the run would be refused: {error}"))
        return inputs

    def _secrets(self, nodes: dict[str, Node]) -> dict[str, str]:
        names = [*self._definition.secrets, *sources_of(self._definition.root)]
        self._refuse_unknown("secret", nodes, names)
        return {name: str(nodes[name].value) if name in nodes else name for name in names}

    def _refuse_unknown(self, what: str, nodes: dict[str, Node], known: Iterable[str]) -> None:
        for name in nodes.keys() - set(known):
            message = f"the saga has no {what} '{name}'{did_you_mean(name, known)}"
            self._faults.append((nodes[name].key or nodes[name], message))

    def _steps(self, name: Name, node: Node) -> list[Step]:
        try:
            return self._index.find(name)
        except ValueError as error:
            self._faults.append((node, str(error)))
            return []

    def _given(self, parent: dict[str, Node]) -> list[Given]:
        given = []
        for text, node in entries_of(parent.get("given")).items():
            name, key = Name.read(text), node.key or node
            steps, answers = self._steps(name, key), list[Answer]()
            for item in _items(node):
                answer = Word(item.value) if isinstance(item.value, str) else _fields(item)
                if steps and (why := objection_to(answer, steps, name.role)):
                    self._faults.append((item, f"{name}: {why}"))
                elif steps and isinstance(answer, dict) and "inputs" in answer:
                    nodes = entries_of(entries_of(item)["inputs"])
                    answer["inputs"] = self._values(nodes, inputs_asked_by(steps[0]), item)
                answers.append(answer)
            given.append(Given(name, answers, f"{self._file}:{key.line}:{key.column}"))
        return given

    def _expectation(self, nodes: dict[str, Node]) -> Expectation:
        def value(key: str, reading: Callable[[str], Value] = typed) -> Value:
            return data(nodes[key], reading) if key in nodes else None

        def names(key: str, prefix: str = "") -> list[Name] | None:
            if key not in nodes:
                return None
            return [
                self._name(prefix + str(node.value).removeprefix(prefix), node)
                for node in _items(nodes[key])
            ]

        expect = Expectation(
            str(value("status")),
            cast("str | None", value("error", str)),
            names("calls"),
            names("undone", "undo "),
            cast("int | None", value("at_once")),
            outputs=cast("Fields | None", value("outputs")),
        )
        for text, node in entries_of(nodes.get("sent")).items():
            name = self._name(text, node.key or node)
            for request in _items(node):
                self._check_exactly(request, is_whole=True)
            if isinstance(node.value, list):
                expect.sent[name] = list(map(_fields, node.value))
            else:
                expect.sent[name] = cast(int, data(node)) if node.is_plain else _fields(node)
        for node in entries_of(nodes.get("outputs")).values():
            self._check_exactly(node)
        outputs = self._definition.root.get("outputs", {})
        self._refuse_unknown("output", entries_of(nodes.get("outputs")), outputs)
        return expect

    def _check_exactly(self, node: Node, is_whole: bool = False) -> None:
        entries = entries_of(node)
        if EXACTLY in entries and (is_whole or len(entries) > 1):
            why = f"{EXACTLY} stands alone, for one value, as in `json: {{{EXACTLY}: {{id: 7}}}}`"
            self._faults.append((entries[EXACTLY].key or node, why))
        for child in node.value if isinstance(node.value, list) else entries.values():
            self._check_exactly(child)

    def _name(self, text: str, node: Node) -> Name:
        self._steps(name := Name.read(text), node)
        return name
