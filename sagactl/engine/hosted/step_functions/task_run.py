"""Rebuilds a task's run from the logs in its input, and seals the events that the task adds."""

from functools import lru_cache

from msgspec.structs import replace

from sagactl.core.events import Event
from sagactl.engine.hosted import encryption
from sagactl.engine.hosted.step_functions import budget, wire
from sagactl.engine.hosted.step_functions.task_start import first_record
from sagactl.engine.run import check_machine, replay
from sagactl.secrets.environment.reading import read_secrets
from sagactl.secrets.masking.tokens import shown
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.definition import Definition
from sagactl.upgrades.definitions import read_definition


@lru_cache(maxsize=16)
def definition_in(packed: str) -> Definition:
    return read_definition(wire.unpack(packed))


class TaskRun:
    def __init__(self, task: wire.Task, broker: str | None) -> None:
        definition = definition_in(task["saga"])
        check_machine(definition, broker)
        self.vault = vault = Vault(read_secrets(definition.secrets))
        self.keys = encryption.keys_for(definition.sensitive_step, encryption.ON_WORKER)
        if "record" in task:
            record = wire.read_record(task["record"])
        else:
            record = first_record(definition, task["start"], vault)
        chunks = [wire.read_log(log) for log in task.get("logs", [""])]
        stored = wire.numbered(event for chunk in chunks for event in chunk.events)
        events = (vault.unseal_event(encryption.decrypted_event(e, vault)) for e in stored)
        self.run = replay(record, definition, events, vault)
        branch = self.run.state.steps[task["branch"]] if "branch" in task else None
        counts = [chunk.tasks for chunk in chunks]
        self.budget = budget.Budget(task, counts, branch, self.keys is not None)
        self.sealed: list[Event] = []

    def seal(self, events: list[Event]) -> None:
        self.sealed += map(self._encrypted if self.keys else self.vault.seal_event, events)

    def _encrypted(self, event: Event) -> Event:
        """Encrypts sensitive results: a token would name an event's number, unknown in a branch."""
        assert self.keys is not None
        exact = self.vault.without_sensitive().seal_event(event).data
        derived = self.vault.take_unlisted()
        masked = shown(self.vault.seal_event(event).data)
        if masked.get("sensitive") and "result" in masked:
            masked = masked | {"result": encryption.hidden(masked["result"])}
        return replace(event, data=encryption.encrypted(self.keys, exact, masked, derived))
