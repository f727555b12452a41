"""Runs that have been read from Step Functions, as a source of runs."""

from dataclasses import replace

from sagactl.core.vault import ChangedSecretError, Vault
from sagactl.engine import encryption
from sagactl.engine.fetched import FetchedRuns
from sagactl.engine.run import Run
from sagactl.engine.step_functions.remote import Remote
from sagactl.errors import UsageError
from sagactl.journal.records import RunRecord
from sagactl.secrets.reading import read_secrets


class Executions(FetchedRuns):
    def __init__(self, place: str, remotes: dict[str, Remote]) -> None:
        runs = {name: (remote.as_it_stands(), remote.stored) for name, remote in remotes.items()}
        super().__init__(place, runs)
        self._ended = {remote.id for remote in remotes.values() if remote.has_ended}

    def to_export(self, record: RunRecord) -> Run:
        """An execution that is stuck or paused has ended, so its run can go on in a journal."""
        run = self.inspect(record)
        if record.id not in self._ended:
            raise UsageError(
                f"run {record.id} is {run.status}, and would go on both on Step Functions and "
                "where it is imported; wait until its execution has ended"
            )
        stored, step = self._sealed[run], run.definition.sensitive_step
        if step is None:
            return replace(run, events=stored)
        if not encryption.read_keys():
            raise encryption.missing_key(step, "here, to the workers' key")
        secrets = read_secrets(run.definition.secrets)
        opening, sealing = Vault(secrets), Vault(secrets)
        try:
            exact = [opening.unseal_event(encryption.decrypted_event(e, sealing)) for e in stored]
        except ChangedSecretError as error:
            why = f"run {record.id} holds the value that secret {error} had before"
            raise UsageError(f"{why}; set it to that value") from None
        return replace(run, events=list(map(sealing.seal_event, exact)))
