"""A checked saga with its children: what the journal stores, and all that a run needs."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from sagactl import __version__
from sagactl.core.plan import Plan, Template
from sagactl.core.values.model import from_stored_json, to_json, to_readable_json
from sagactl.errors import UsageError
from sagactl.spec.compiler import compile_plan
from sagactl.spec.default_headers import HomeOrigin
from sagactl.spec.inputs.values import Inputs
from sagactl.spec.kinds.table import kind_of
from sagactl.spec.language.expressions import Expression
from sagactl.spec.language.templates import (
    OPENING,
    conditions_of,
    expressions_in,
    is_known_before_run,
    origin_template,
    origin_text,
)
from sagactl.spec.saga import ActionSpec, Saga, StepSpec
from sagactl.spec.walking import actions_of, all_steps, has_snapshot, is_sensitive, sources_of

MAX_FILE_BYTES = 8 * 2**20


class PlacedAction(NamedTuple):
    file: str
    step_id: str
    is_undo: bool
    spec: ActionSpec


class Published(NamedTuple):
    event: str
    step_id: str
    is_undo: bool
    # The fields of its data, unless only a run can tell.
    fields: list[str] | None


class Definition:
    """`upgrades.definitions.read_definition` reads a stored one, of whichever release."""

    stored_fields: tuple[str, ...] = ("file", "documents", "digests", "rules", "secrets")
    # Stored, so that a later release can tell what its expressions meant.
    rules = 3

    def __init__(
        self, file: str, documents: dict[str, Saga], digests: dict[str, str], secrets: list[str]
    ) -> None:
        # Files go by absolute path. A command's default folder is that of its file.
        self.file = file
        self.documents = documents
        self.digests = digests
        self.secrets = secrets

    def to_json(self) -> str:
        # The secrets come last, where the journal finds them without parsing the rest.
        return to_json({name: getattr(self, name) for name in self.stored_fields})

    def copy(self) -> "Definition":
        """Its documents can be edited, as long as nothing has been compiled from them."""
        documents = from_stored_json(to_json(self.documents))
        return type(self)(self.file, documents, self.digests, self.secrets)

    @property
    def root(self) -> Saga:
        """The saga that is run, as opposed to its children."""
        return self.documents[self.file]

    @property
    def name(self) -> str:
        return self.root["name"]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.file, self.digests[self.file])

    @cached_property
    def plan(self) -> Plan:
        return compile_plan(self.documents, self.file)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.root.get("inputs", {}))

    @cached_property
    def home_origin(self) -> HomeOrigin:
        return HomeOrigin(self.root)

    @cached_property
    def origins_by_input(self) -> list[Template[str]]:
        """The origins of its requests, as far as a run's inputs tell."""
        own = (action.spec for action in self.actions() if action.file == self.file)
        starts = {origin_text(spec["http"]["url"]) for spec in own if "http" in spec}
        return [origin_template(start) for start in sorted(starts) if is_known_before_run(start)]

    @property
    def trigger(self) -> dict[str, str]:
        return dict(self.root.get("trigger", {}))

    @cached_property
    def publishes(self) -> bool:
        return "failed" in self.trigger or any(self.publications())

    @property
    def sensitive_step(self) -> str | None:
        """The id of the first step that has a sensitive action."""
        return next((step["id"] for step in self.steps() if is_sensitive(step)), None)

    @cached_property
    def text_if_it_has_snapshots(self) -> str:
        return to_readable_json(self.documents) if any(map(has_snapshot, self.steps())) else ""

    def steps(self) -> Iterator[StepSpec]:
        """Those of all its files. A child saga's come once, however often it is used."""
        return (step for document in self.documents.values() for _, step in all_steps(document))

    def actions(self) -> Iterator[PlacedAction]:
        """Every step of all its files, with the probes and the compensations."""
        for file, document in self.documents.items():
            for step_path, step in all_steps(document):
                for path, action in actions_of(step, step_path):
                    yield PlacedAction(file, step["id"], "compensate" in path, action)

    @cached_property
    def commands(self) -> list[ActionSpec]:
        """The actions that run a process, those that fetch secrets too."""
        actions = [*(action.spec for action in self.actions()), *sources_of(self.root).values()]
        return [action for action in actions if (kind := kind_of(action)) and kind.takes_place]

    def publications(self) -> Iterator[Published]:
        for _, step_id, is_undo, action in self.actions():
            if "publish" in action:
                data = action["publish"].get("data", {})
                is_known = isinstance(data, dict) and OPENING not in "".join(data)
                fields = list(data) if is_known else None
                yield Published(action["publish"]["event"], step_id, is_undo, fields)

    def needed_folders(self) -> list[str]:
        """The folders of the files whose actions cannot be made anywhere else."""
        files = (
            a.file for a in self.actions() if (k := kind_of(a.spec)) and k.needs_folder(a.spec)
        )
        return list(dict.fromkeys(map(os.path.dirname, files)))

    def expressions(self) -> Iterator[Expression]:
        """All of them, whether in a placeholder or bare."""
        yield from expressions_in(list(self.documents.values()))
        for step in (*self.steps(), self._whole()):
            yield from conditions_of(step)

    def _whole(self) -> StepSpec:
        """The saga's `expect`, as a step would have it."""
        return {"expect": self.root["expect"]} if "expect" in self.root else {}

    def machine_expressions(self) -> Iterator[tuple[str, Expression]]:
        """Those that are computed between calls, each with its place in words.

        A placeholder that only passes a value to or from a child saga computes nothing.
        """
        yield from (("the saga's `expect`", part) for part in conditions_of(self._whole()))
        for file, document in self.documents.items():
            passed: list[tuple[str, object]] = []
            if file != self.file:
                passed.append((f"an output of {file}", document.get("outputs")))
            for _, step in all_steps(document):
                place, items = f"step {step['id']}", step.get("foreach")
                data = [
                    step.get("sleep"),
                    step.get("concurrency"),
                    items if isinstance(items, list) else None,
                ]
                for part in (*conditions_of(step), *expressions_in(data)):
                    yield place, part
                passed.append((place, step.get("with")))
            for place, value in passed:
                yield from ((place, part) for part in expressions_in(value) if part.path is None)

    def moved_to(self, folder: str) -> "Definition":
        """With its main file in this folder, and the others where they were from there."""
        homes = {file: self._beside(file, folder) for file in self.documents}
        digests = {self._beside(file, folder): digest for file, digest in self.digests.items()}
        documents = self._documents_at(homes)
        return type(self)(homes[self.file], documents, digests, self.secrets)

    def in_place_of(self, old: "Definition", secrets: list[str]) -> "Definition":
        """As an amendment: wherever its files are kept, the name and the folders stay the old."""
        homes = {}
        for file in self.documents:
            twin = self._beside(file, os.path.dirname(old.file))
            homes[file] = twin if twin in old.documents and twin not in self.documents else file
        documents = self._documents_at(homes | {self.file: old.file})
        documents[old.file]["name"] = old.name
        return type(old)(old.file, documents, self.digests, secrets)

    def _beside(self, file: str, folder: str) -> str:
        relative = os.path.relpath(file, os.path.dirname(self.file))
        return os.path.normpath(os.path.join(folder, relative))

    def _documents_at(self, homes: Mapping[str, str]) -> dict[str, Saga]:
        documents = {homes[file]: deepcopy(document) for file, document in self.documents.items()}
        for document in documents.values():
            for _, step in all_steps(document):
                if "saga" in step:
                    step["saga"] = homes[step["saga"]]
        return documents

    def changed_files(self, but: str = "") -> list[str]:
        """The files that have been edited or removed since they were read."""
        digests = self.digests.items()
        return [file for file, digest in digests if file != but and _digest_now(file) != digest]


def fingerprint(file: str, digest: str) -> str:
    """Names a file's content as this release checks it, so that it need be checked only once."""
    return digest_of(json.dumps([__version__, file, digest]).encode())


def digest_of(source: bytes) -> str:
    return sha256(source).hexdigest()[:32]


def read_source(file: str) -> bytes:
    try:
        with open(file, "rb") as stream:
            source = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    if len(source) > MAX_FILE_BYTES:
        raise UsageError(f"{file} is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return source


def absolute(file: str) -> str:
    """With links in its folder resolved: `current/` may point elsewhere by the time of a resume."""
    return os.path.join(os.path.realpath(folder_of(file)), os.path.basename(file))


def folder_of(file: str) -> str:
    """A saga that comes through a pipe has no folder of its own, and gets the current one."""
    is_piped = re.fullmatch(r"/dev/stdin|/(dev|proc/self)/fd/\d+", file)
    return "" if is_piped else os.path.dirname(file)


def _digest_now(file: str) -> str | None:
    try:
        return digest_of(read_source(file)) if os.path.isfile(file) else None
    except UsageError:
        return None
