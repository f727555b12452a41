"""Serves the runs that have been fetched from Step Functions, and exports them to a journal."""

from msgspec.structs import replace

from sagactl.core.transitions import RunStatus
from sagactl.engine.hosted import encryption
from sagactl.engine.hosted.source import FetchedRuns
from sagactl.engine.hosted.step_functions.remote import Remote
from sagactl.engine.people import who
from sagactl.engine.run import Run
from sagactl.engine.waiting import wait_for
from sagactl.errors import UsageError
from sagactl.journal.records import RunRecord
from sagactl.secrets.environment.reading import read_secrets
from sagactl.secrets.masking.vault import ChangedSecretError, Vault


class Executions(FetchedRuns):
    def __init__(self, place: str, remotes: dict[str, Remote]) -> None:
        runs = {name: (remote.as_it_stands(), remote.stored) for name, remote in remotes.items()}
        super().__init__(place, runs)
        self._ended = {remote.id: remote for remote in remotes.values() if remote.has_ended}

    def to_export(self, record: RunRecord) -> Run:
        """An execution that is stuck or paused has ended, so its run can go on in a journal."""
        run = self.inspect(record)
        if record.id not in self._ended:
            raise UsageError(
                f"run {record.id} is {run.status}, and would go on both on Step Functions and "
                "where it is imported; wait until its execution has ended"
            )
        stored = self._sealed[run]
        if not encryption.keys_for(run.definition.sensitive_step, encryption.HERE):
            return replace(run, events=stored)
        secrets = read_secrets(run.definition.secrets)
        opening, sealing = Vault(secrets), Vault(secrets)
        try:
            exact = [opening.unseal_event(encryption.decrypted_event(e, sealing)) for e in stored]
        except ChangedSecretError as error:
            raise UsageError(encryption.changed_secret(error, f"run {record.id}")) from None
        return replace(run, events=list(map(sealing.seal_event, exact)))

    def hand_over(self, record: RunRecord, where: str, is_named: bool) -> str | None:
        """Notes that the run has moved, since no journal can tell the service what it does."""
        remote = self._ended[record.id]
        run = remote.run
        if not run.moved:
            if run.status in (RunStatus.COMPENSATED, RunStatus.ABANDONED):
                return None
            if run.status is RunStatus.COMPLETED and not is_named:
                return "completed runs are only copied; to undo one on a journal, name it by its id"
            if wait_for(remote.note_move(where, who())):
                return f"run {record.id} has moved, and goes on in the journal that imports it"
        return f"run {record.id} has already moved {run.moved}; go on in only one journal"
