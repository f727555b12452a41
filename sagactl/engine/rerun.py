"""Works out the run that repeats an earlier one: its saga, its steps, its inputs and its key."""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from sagactl.core.identity import CORRELATION_KEY
from sagactl.core.plan import ExpressionError
from sagactl.core.transitions import RunStatus, Status
from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import from_stored_json
from sagactl.engine.protocol import Engine, Feature
from sagactl.engine.run import ReadySaga, Run
from sagactl.engine.transfer import refuse_if_moved
from sagactl.errors import UsageError
from sagactl.journal.records import RunRecord
from sagactl.journal.reruns import gives_up_key, key_is_kept, refuse_unless_rerunnable
from sagactl.secrets.environment.reading import available_secrets
from sagactl.secrets.masking.vault import ChangedSecretError, Vault
from sagactl.spec.choice import Choice
from sagactl.spec.definition import Definition
from sagactl.spec.leaving_out import leave_out

T = TypeVar("T")


class Rerun:
    def __init__(
        self, engine: Engine, old: Run, file: str | None, choice: Choice | None, all_steps: bool
    ) -> None:
        """With no `choice` it takes the steps that the old run took, unless told `all_steps`."""
        self._engine, self._old = engine, old
        record = old.record
        if choice and all_steps:
            raise UsageError("--all-steps does not go with --from, --only or --skip")
        if record.is_drill:
            raise UsageError(f"run {record.id} is a drill's; repeat it with `sagactl drill`")
        refuse_if_moved(old)
        refuse_unless_rerunnable(record, old.status)
        if file is None and not os.path.isfile(old.definition.file):
            raise UsageError(
                f"the saga of run {record.id} is not at {old.definition.file}; say where it is "
                "with --file FILE"
            )
        file = old.definition.file if file is None else file
        if record.choice and not (choice or all_steps):
            choice = Choice.from_text(record.choice)
        self.definition, left_out, notes = leave_out(engine.load(file), choice)
        # What to tell whoever starts it.
        self.notes = [*_differences(old, self.definition, left_out), *notes]
        # Only the present file's secrets: the value of any other would be stored in clear.
        self._vault = Vault(available_secrets(self.definition.secrets))

    def kept_inputs(self, given: Collection[str]) -> Fields:
        """The old run's inputs, except those that are given anew or are no longer declared."""
        old: Fields = from_stored_json(self._old.record.inputs)
        declared, run_id = self.definition.inputs.declared, self._old.record.id
        gone = ", ".join(name for name in old if name not in declared)
        added = [name for name in declared if name not in old and name not in given]
        if gone and added:
            # If it was renamed, its default would silently take the place of the old value.
            raise UsageError(
                f"the saga no longer has the input {gone} of run {run_id}, and has gained "
                f"{', '.join(added)}; add {' '.join(f'-i {name}=VALUE' for name in added)}"
            )
        if gone:
            self.notes.append(f"the saga no longer has the input {gone}")
        return {
            name: self._unsealed(value, f"input {name}", f"-i {name}=VALUE")
            for name, value in old.items()
            if name in declared and name not in given
        }

    def record(self, saga: ReadySaga, inputs: Fields, key: str | None) -> RunRecord:
        old = self._old.record
        if key is None and old.key is not None and not self._has_its_sagas_key():
            if old.key.startswith(CORRELATION_KEY) and self.definition.publishes:
                raise UsageError(
                    f"an event started run {old.id}, and listeners would take its rerun's events "
                    "for repeats; publish a new event, or begin a new cascade with --key NEW"
                )
            key = self._unsealed(old.key, "the key", "--key TEXT")
        new = replace(saga.record(inputs, key), rerun_of=old.id)
        if new.key != old.key or (new.key is not None and new.saga != old.saga):
            self._engine.require(Feature.OTHER_KEY)
        elif new.key is not None and not gives_up_key(old, new):
            error = key_is_kept(new, old.id, old.status)
            if old.choice:
                error.ways_out.append(f"rerun {old.id} --all-steps")
            raise error
        return new

    def _has_its_sagas_key(self) -> bool:
        """Whether the old key came from the saga, and so follows the inputs, or from `--key`."""
        record, template = self._old.record, self._old.definition.plan.key
        with suppress(ExpressionError):
            inputs = from_stored_json(record.inputs)
            return template is not None and template({"inputs": inputs}) == record.key
        return False

    def _unsealed(self, value: T, what: str, option: str) -> T:
        try:
            return self._vault.unseal([value])[0]
        except ChangedSecretError as secret:
            raise UsageError(
                f"{what} of run {self._old.record.id} holds the value that secret {secret} had "
                f"then, which the saga does not have here; set it to that value, or add {option}"
            ) from None


def _differences(old: Run, new: Definition, left_out: list[str]) -> list[str]:
    run_id, notes = old.record.id, []
    if new.name != old.definition.name:
        notes.append(f"run {run_id} was of {old.definition.name}, and this is {new.name}")
    elif list(new.digests.values()) != list(old.definition.digests.values()):
        notes.append(f"{new.file} has changed since run {run_id}")
    if old.status is RunStatus.ABANDONED:
        notes.append(f"run {run_id} was abandoned, so what it did may still be in place")
    undone = {s.plan.id for s in old.state.steps.values() if s.status is Status.COMPENSATED}
    if names := ", ".join(name for name in left_out if name in undone):
        notes.append(f"run {run_id} undid {names}, which this run does not do again")
    return notes
