"""A checked saga with its children: what the journal stores, and all that a run needs."""

import json
import os
import re
from functools import cached_property
from hashlib import sha256

from sagactl import __version__
from sagactl.core.plan import Plan, Template
from sagactl.core.values import from_stored_json, to_json
from sagactl.errors import UsageError
from sagactl.spec.compiler import compile_plan
from sagactl.spec.inputs import Inputs
from sagactl.spec.templates import is_known_before_run, origin_template, origin_text
from sagactl.spec.walking import Document, actions_of, all_steps

MAX_FILE_BYTES = 8 * 2**20


class Definition:
    def __init__(
        self, file: str, documents: dict[str, Document], digests: dict[str, str], secrets: list[str]
    ) -> None:
        # Files go by absolute path. A command's default folder is that of its file.
        self.file = file
        self.documents = documents
        self.digests = digests
        self.secrets = secrets

    @classmethod
    def from_json(cls, text: str) -> "Definition":
        return cls(**from_stored_json(text))

    def to_json(self) -> str:
        fields = ("file", "documents", "digests", "secrets")
        return to_json({name: getattr(self, name) for name in fields})

    @property
    def name(self) -> str:
        return str(self.documents[self.file]["name"])

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.file, self.digests[self.file])

    @cached_property
    def plan(self) -> Plan:
        return compile_plan(self.documents, self.file)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.documents[self.file].get("inputs", {}))

    @cached_property
    def origins_by_input(self) -> list[Template]:
        """The origins of its requests, as far as a run's inputs tell."""
        starts = {
            origin_text(action["http"]["url"])
            for path, step in all_steps(self.documents[self.file])
            for _, action in actions_of(step, path)
            if "http" in action
        }
        return [origin_template(start) for start in sorted(starts) if is_known_before_run(start)]

    @property
    def trigger(self) -> dict[str, str]:
        return dict(self.documents[self.file].get("trigger", {}))

    @cached_property
    def publishes(self) -> bool:
        return "failed" in self.trigger or any(
            "publish" in action
            for document in self.documents.values()
            for path, step in all_steps(document)
            for _, action in actions_of(step, path)
        )

    def changed_files(self) -> list[str]:
        """The files that have been edited or removed since they were read."""
        return [file for file, digest in self.digests.items() if _digest_now(file) != digest]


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
