"""What can be read from a step's compensations, as they are written, about what they would do."""

import re
from collections.abc import Iterator

from sagactl.core.plan import Step
from sagactl.spec.credentials import CREDENTIAL_HEADER
from sagactl.spec.definition import Definition
from sagactl.spec.request_templates import method_of
from sagactl.spec.templates import references_in
from sagactl.spec.undoing import needs_own_result
from sagactl.spec.walking import Document, all_steps, compensations_of

_REMOVES = re.compile(
    r"(?<![a-z])(?:rmi?|rmdir|unlink|(?:user|group)?del|deluser|(?:delete|drop|remove)[a-z]*"
    r"|destroy|purge|terminate|uninstall|revoke)(?![a-z])",
    re.IGNORECASE,
)
_RESTORES = re.compile(
    r"(?<![\w./-])(?:mv|cp|ln|rsync|(?:pg_)?restore|revert|rollback)(?![\w./-])", re.IGNORECASE
)
_PLACEHOLDER = re.compile(r"\$\{\{.*?\}\}", re.DOTALL)
_RUN_IDS = {("run", "id"), ("run", "trace_id")}
_NOT_RESULTS = (("state",), ("error",), ("key",), ("item",), ("index",))


class Undos:
    def __init__(self, definition: Definition) -> None:
        # For each step as it is written, the defaults and the steps of its own file.
        self._files: dict[int, tuple[Document, dict[str, Document]]] = {}
        for document in definition.documents.values():
            steps = {step["id"]: step for _, step in all_steps(document)}
            self._files |= dict.fromkeys(
                map(id, steps.values()), (document.get("defaults", {}), steps)
            )

    def can_remove_what_was_there(self, step: Step) -> bool:
        return bool(self._removals(step))

    def removes_by_name_unasked(self, step: Step) -> bool:
        """Nothing in the file makes sure that what it removes is the run's own."""
        return step.if_exists is None and any(
            "when" not in undo and not needs_own_result(undo, step.id)
            for undo in self._removals(step)
        )

    def uses_login(self, step: Step) -> bool:
        for _, undo in compensations_of(step.spec):
            for is_credential, value in self._parts(step, undo):
                for other in self._results_in(step, value):
                    if is_credential or other.get("sensitive"):
                        return True
        return False

    def _removals(self, step: Step) -> list[Document]:
        """The undos that remove a thing which is not named after the run, if none restores one."""
        undos = [undo for _, undo in compensations_of(step.spec)]
        if step.is_undone_by_key or any(_RESTORES.search(_command_of(undo)) for undo in undos):
            return []
        return [undo for undo in undos if _removes(undo) and not self._names_run(step, undo)]

    def _names_run(self, step: Step, undo: Document) -> bool:
        http = {key: value for key, value in undo.get("http", {}).items() if key != "headers"}
        words = _words_of(undo)
        env = {name: text for name, text in self._env(step).items() if name in words}
        aim = [http, env, *(undo.get(key) for key in ("env", "exec", "stdin", "cwd"))]
        if "http" not in undo:
            aim.append(step.spec.get("cwd"))
        return "SAGA_ID" in words or not _RUN_IDS.isdisjoint(references_in(aim))

    def _env(self, step: Step) -> Document:
        defaults, _ = self._files[id(step.spec)]
        return {**defaults.get("env", {}), **step.spec.get("env", {})}

    def _parts(self, step: Step, undo: Document) -> Iterator[tuple[bool, object]]:
        """All that the undo sends, each part with whether it stands where a credential does."""
        yield False, [undo.get(key) for key in ("http", "exec", "stdin", "env", "publish")]
        if "http" in undo:
            defaults, _ = self._files[id(step.spec)]
            headers = (
                *defaults.get("headers", {}).items(),
                *undo["http"].get("headers", {}).items(),
            )
            for name, value in {name.lower(): value for name, value in headers}.items():
                yield bool(CREDENTIAL_HEADER.search(name)), value
            yield True, undo["http"].get("auth")
        elif "publish" not in undo:
            words = _words_of(undo)
            for name, value in (self._env(step) | undo.get("env", {})).items():
                # A program may read a variable such as VAULT_TOKEN without being told to.
                if name in words or CREDENTIAL_HEADER.search(name):
                    yield False, value

    def _results_in(self, step: Step, value: object) -> Iterator[Document]:
        """The other steps whose results it reads."""
        _, steps = self._files[id(step.spec)]
        for root, *keys in references_in(value):
            is_result = root == "steps" and keys and tuple(keys[1:2]) not in _NOT_RESULTS
            if is_result and keys[0] != step.id and keys[0] in steps:
                yield steps[str(keys[0])]


def _command_of(undo: Document) -> str:
    return _PLACEHOLDER.sub("", " ".join([undo.get("shell", ""), *undo.get("exec", ())]))


def _words_of(undo: Document) -> set[str]:
    return set(re.findall(r"\w+", _command_of(undo)))


def _removes(undo: Document) -> bool:
    if "http" in undo:
        last = _PLACEHOLDER.sub("", undo["http"]["url"]).rpartition("/")[2]
        return method_of(undo["http"]) == "DELETE" or bool(_REMOVES.search(last))
    return bool(_REMOVES.search(f"{_command_of(undo)} {undo.get('stdin', '')}"))
