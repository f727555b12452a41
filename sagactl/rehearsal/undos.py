"""Judges from the text of a step's compensations what they would remove, and what they rely on."""

import re
from collections.abc import Iterator

from sagactl.core.plan import Step
from sagactl.spec.default_headers import names_credential
from sagactl.spec.definition import Definition
from sagactl.spec.kinds.base import Surroundings
from sagactl.spec.kinds.command import CommandKind
from sagactl.spec.kinds.http import headers_of, is_download, method_of, path_of
from sagactl.spec.kinds.table import KINDS, kind_of
from sagactl.spec.language.templates import references_in, without_placeholders
from sagactl.spec.saga import ActionSpec, Saga, StepSpec
from sagactl.spec.snapshots import snapshot_of
from sagactl.spec.undoing import (
    NOT_RESULTS,
    needs_own_result,
    own_fields,
    words_of,
    written,
    written_undos,
)
from sagactl.spec.walking import all_steps

_REMOVES = re.compile(
    r"(?<![a-z])(?:rmi?|rmdir|unlink|(?:user|group)?del|deluser|(?:delete|drop|remove)[a-z]*"
    r"|destroy|purge|terminate|uninstall|revoke)(?![a-z])|^git\b.* -d\b",
    re.IGNORECASE | re.MULTILINE,
)
_RESTORES = re.compile(
    r"(?<![\w./-])(?:mv|cp|ln|rsync|(?:pg_)?restore|revert|rollback)(?![\w./-])", re.IGNORECASE
)
_OVERWRITES = re.compile(
    r"(?<![\w./-])(?:cp|mv|tee|rsync|sed|--force)(?![\w./-])|(?<![-=>])>>?\s*(?!\s|>|&|/dev/)"
)
_RUN_IDS = {("run", "id"), ("run", "trace_id")}


class Undos:
    def __init__(self, definition: Definition) -> None:
        # For each step as it is written, its own file and the steps of that file.
        self._files: dict[int, tuple[Saga, dict[str, StepSpec]]] = {}
        for saga in definition.documents.values():
            steps = {step["id"]: step for _, step in all_steps(saga)}
            self._files |= dict.fromkeys(map(id, steps.values()), (saga, steps))

    def can_remove_what_was_there(self, step: Step) -> bool:
        return bool(self._removals(step))

    def removes_by_name_unasked(self, step: Step) -> bool:
        """Whether nothing in the file makes sure that what the undo removes is the run's own."""
        if is_download(written(step)) and not written(step)["http"].get("overwrite"):
            return False
        # When such a request is in doubt, the run asks a person before it undoes it. With a probe
        # it does not ask: if the probe finds the thing, the run takes it to be its own.
        is_asked_about = step.deletes_by_name and step.probe is None
        return (
            step.if_exists is None
            and step.snapshot is None
            and not is_asked_about
            and any(
                "when" not in undo and not needs_own_result(undo, step.id)
                for undo in self._removals(step)
            )
        )

    def removes_what_it_updated(self, step: Step) -> bool:
        """A snapshot spares a thing that its step left alone, but not one that it wrote over."""
        spec, undos = written(step), written_undos(step)
        if step.snapshot is None or step.if_exists or step.action is None:
            return False
        if any("before" in own_fields(undo, step.id) for undo in undos):
            return False
        is_update = "http" in spec and method_of(spec["http"]) in ("PUT", "PATCH")
        overwrites = is_update or (
            step.action.is_command and _OVERWRITES.search(step.action.program)
        )
        return bool(overwrites) and any("when" not in undo for undo in self._removals(step))

    def uses_login(self, step: Step) -> bool:
        """Whether an undo sends a credential that another step's result supplied."""
        undos = written_undos(step)
        # It is read before the undo, and `restore` sends the same credentials.
        if step.compensations and (read := snapshot_of(written(step))):
            undos.append(read)
        for undo in undos:
            for is_credential, value in self._parts(step, undo):
                for other in self._results_in(step, value):
                    if is_credential or other.get("sensitive"):
                        return True
        return False

    def _removals(self, step: Step) -> list[ActionSpec]:
        """The undos that remove a thing which is not named after the run, if none restores one."""
        undos = written_undos(step)
        if step.is_undone_by_key or any(_RESTORES.search(_commands_of(undo)) for undo in undos):
            return []
        return [undo for undo in undos if _removes(undo) and not self._names_run(step, undo)]

    def _names_run(self, step: Step, undo: ActionSpec) -> bool:
        if "http" in undo:
            return not _RUN_IDS.isdisjoint(references_in(path_of(undo["http"])))
        commands, env = _commands_of(undo), self._around(step).env(undo)
        words = set(re.findall(r"\w+", commands))
        aim = [undo.get("exec"), undo.get("stdin"), undo.get("cwd", written(step).get("cwd"))]
        aim += [env[name] for name in words & env.keys()]
        return "SAGA_ID" in words or not _RUN_IDS.isdisjoint(references_in(aim))

    def _around(self, step: Step) -> Surroundings:
        return Surroundings(self._files[id(step.spec)][0], written(step))

    def _parts(self, step: Step, undo: ActionSpec) -> Iterator[tuple[bool, object]]:
        """All that the undo sends, each part with whether it stands where a credential does."""
        yield False, [undo.get(key) for key in (*KINDS, "stdin", "env")]
        if "http" in undo:
            for name, value in headers_of(undo["http"], self._around(step)).items():
                yield names_credential(name), value
            yield True, undo["http"].get("auth")
        elif (kind := kind_of(undo)) and kind.is_command:
            words = words_of(undo)
            for name, value in self._around(step).env(undo).items():
                # A program may read a variable such as VAULT_TOKEN without being told to.
                if name in words or names_credential(name):
                    yield False, value

    def _results_in(self, step: Step, value: object) -> Iterator[StepSpec]:
        """The other steps whose results the value reads."""
        _, steps = self._files[id(step.spec)]
        for root, *keys in references_in(value):
            is_result = root == "steps" and keys and NOT_RESULTS.isdisjoint(keys[1:2])
            if is_result and keys[0] != step.id and keys[0] in steps:
                yield steps[str(keys[0])]


def _commands_of(undo: ActionSpec) -> str:
    """The undo's commands that can change something, one to a line: no comment or message."""
    kind = kind_of(undo)
    if not isinstance(kind, CommandKind):
        return ""
    if (commands := kind.commands_in(undo)) is None:
        return kind.program(undo)
    text = "\n".join(map(" ".join, commands))
    return without_placeholders(text) if kind.key == "exec" else text


def _removes(undo: ActionSpec) -> bool:
    if "http" in undo:
        last = without_placeholders(undo["http"]["url"]).rpartition("/")[2]
        return method_of(undo["http"]) == "DELETE" or bool(_REMOVES.search(last))
    return bool(_REMOVES.search(f"{_commands_of(undo)} {undo.get('stdin', '')}"))
