"""The run that a task belongs to: rebuilt from the task's logs, and sealed again for them."""

import re
from functools import lru_cache

from sagactl.core.events import Event
from sagactl.core.identity import ALPHABET, ID_LENGTH
from sagactl.core.values.model import from_stored_json, to_json
from sagactl.engine.hosted import encryption
from sagactl.engine.hosted.step_functions import budget, wire
from sagactl.engine.run import ReadySaga, check_machine, replay
from sagactl.errors import UsageError
from sagactl.journal.records import RunRecord
from sagactl.secrets.environment.reading import read_secrets
from sagactl.secrets.masking.tokens import shown
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.definition import Definition


class BadStartError(UsageError):
    """The execution's input is at fault, so no other worker would do better."""


@lru_cache(maxsize=16)
def definition_in(packed: str) -> Definition:
    return Definition.from_json(wire.unpack(packed))


class TaskRun:
    def __init__(self, task: wire.Task, broker: str | None) -> None:
        definition = definition_in(task["saga"])
        check_machine(definition, broker)
        self.vault = vault = Vault(read_secrets(definition.secrets))
        self.keys = encryption.read_keys() if definition.sensitive_step else None
        if definition.sensitive_step and not self.keys:
            raise encryption.missing_key(definition.sensitive_step, "for this worker")
        if "record" in task:
            record = wire.read_record(task["record"])
        else:
            record = _first_record(definition, task["start"], vault)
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
        """A token for a sensitive result names an event's number, which a branch cannot know."""
        assert self.keys is not None
        exact = self.vault.without_sensitive().seal_event(event).data
        derived = self.vault.take_unlisted()
        masked = shown(self.vault.seal_event(event).data)
        if masked.get("sensitive") and "result" in masked:
            masked = masked | {"result": encryption.hidden(masked["result"])}
        return event._replace(data=encryption.encrypted(self.keys, exact, masked, derived))


def _first_record(definition: Definition, start: object, vault: Vault) -> RunRecord:
    if isinstance(start, dict) and "record" in start:
        record = _given_record(definition, start["record"], vault)
    else:
        record = _new_record(definition, start, vault)
    if len(to_json(wire.encode_record(record))) > budget.MAX_RECORD_BYTES:
        limit = budget.MAX_RECORD_BYTES // 2**10
        raise BadStartError(f"the inputs are over the limit of {limit} KiB on Step Functions")
    return record


def _given_record(definition: Definition, text: str, vault: Vault) -> RunRecord:
    """Whoever may start an execution may write one, so it is checked like any other input."""
    try:
        record = wire.read_record(text)
        inputs = dict(from_stored_json(record.inputs))
        if not re.fullmatch(f"[{ALPHABET}]{{{ID_LENGTH}}} [0-9a-f]{{32}}", _ids_of(record)):
            raise ValueError
    except (TypeError, ValueError):
        raise BadStartError("`record` is not as `sagactl run` writes it") from None
    defaults = definition.inputs.resolve({}, {}, {})[0]
    given = {k: v for k, v in inputs.items() if k not in defaults or defaults[k] != v}
    _refuse(definition.inputs.resolve(vault.unseal(given), {}, {})[1], vault)
    return record


def _ids_of(record: RunRecord) -> str:
    return f"{record.id} {record.trace_id}"


def _new_record(definition: Definition, start: object, vault: Vault) -> RunRecord:
    if definition.plan.key or definition.plan.lock:
        raise BadStartError("only `sagactl run --step-functions` keeps this saga's key or lock")
    is_plain = isinstance(start, dict) and start.keys() <= {"inputs"}
    given = start.get("inputs", {}) if is_plain and isinstance(start, dict) else None
    if not isinstance(given, dict):
        raise BadStartError('give the execution an input such as {"inputs": {"NAME": "VALUE"}}')
    inputs, faults = definition.inputs.resolve(*definition.inputs.as_arguments(given), environ={})
    _refuse(faults, vault)
    try:
        # `TaskRun` has already checked this worker's secrets and broker.
        record = ReadySaga(definition, is_for_elsewhere=True).record(inputs)
        return record._replace(started_by="Step Functions")
    except UsageError as error:
        raise BadStartError(str(error)) from None


def _refuse(faults: list[tuple[str, str]], vault: Vault) -> None:
    if faults:
        raise BadStartError(vault.mask("; ".join(f"input {name}: {why}" for name, why in faults)))
