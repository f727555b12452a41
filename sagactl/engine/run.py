"""A run, rebuilt by replaying its events or about to be added to the journal."""

import os
import shlex
import time
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from msgspec import field

from sagactl.core.entity import Entity
from sagactl.core.events import RESTS, Event, EventType
from sagactl.core.identity import Identity, id_in_hex, spell_id
from sagactl.core.machine import Whereabouts
from sagactl.core.plan import Action, ExpressionError, Template
from sagactl.core.state import RunState
from sagactl.core.transitions import RunStatus
from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import from_stored_json, to_json
from sagactl.core.values.stored_text import unsealed
from sagactl.engine.people import starter
from sagactl.engine.traces import inherited_trace
from sagactl.errors import JournalError, UsageError, needing_extra
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, StatusRow, storable
from sagactl.secrets.environment.reading import available_secrets, read_secrets
from sagactl.secrets.masking.tokens import shown
from sagactl.secrets.masking.vault import ChangedSecretError, Vault
from sagactl.spec.definition import Definition
from sagactl.upgrades.attempts import replay_any_format
from sagactl.upgrades.definitions import read_definition

if TYPE_CHECKING:
    from sagactl.spec.choice import Choice

# A plan can take megabytes, and a worker may meet any number of sagas.
_MOST_DEFINITIONS = 16


class Run(Entity):
    record: RunRecord
    definition: Definition
    state: RunState
    # None if the run is only being looked at, in which case its state holds sealed text.
    vault: Vault | None
    # While it is driven: the sealed events since it was last at rest.
    stretch: list[Event] = field(default_factory=list)
    # While it is driven: the steps whose undos have ended, in that order.
    undone: list[str | None] = field(default_factory=list)
    # If it is only being looked at: all of its sealed events.
    events: list[Event] = field(default_factory=list)
    # Its events say that it is under way, but its process has died.
    is_interrupted: bool = False
    # It needs no `resume` when it is queued or due.
    goes_on_by_itself: bool = False
    # Why a service's workers are not carrying it on, which none of its events says.
    holdup: str | None = None
    # Its engine cannot resume, resolve or compensate it: it has to move to a journal first.
    repairs_need_journal: bool = False
    # Where such a run was exported to, and by whom. What has happened since is not known here.
    moved: str | None = None
    # While it is driven on a journal: where its long texts can be read again.
    journal: Reader | None = None
    # By `seq`: the actions of the open attempts that an amendment has since changed.
    started_as: dict[int, Action] = field(default_factory=dict)

    @property
    def status(self) -> RunStatus:
        return RunStatus.INTERRUPTED if self.is_interrupted else self.state.status

    def status_row(self) -> StatusRow:
        state = self.state
        error = state.trouble() if state.status is RunStatus.STUCK else state.error
        error = storable(self.mask(error)) if error else None
        return StatusRow(str(state.status), error, state.due_at, state.started_at)

    def mask(self, value: Any) -> Any:
        return shown(value) if self.vault is None else self.vault.mask(value)


class Replayer:
    """Rebuilds runs, keeping the latest definitions compiled and their secrets read."""

    def __init__(self, journal: Reader, broker: str | None = None) -> None:
        self._journal, self.broker = journal, broker
        # The one that was used last comes last.
        self._definitions: dict[int, Definition] = {}
        self._secrets: dict[int, dict[str, str]] = {}
        self._compared: set[int] = set()

    def remember(self, number: int, definition: Definition, secrets: dict[str, str]) -> None:
        self._keep(number, definition)
        self._secrets[number] = secrets

    def _keep(self, number: int, definition: Definition) -> None:
        self._definitions.pop(number, None)
        self._definitions[number] = definition
        if len(self._definitions) > _MOST_DEFINITIONS:
            del self._definitions[next(iter(self._definitions))]

    def definition(self, record: RunRecord) -> Definition:
        if (definition := self._definitions.get(record.definition)) is None:
            try:
                definition = read_definition(self._journal.definition(record.definition))
                definition.plan  # noqa: B018
            except (ValueError, LookupError, TypeError) as error:
                message = f"run {record.id} is damaged: its definition is unreadable ({error!r})"
                raise JournalError(message) from None
        self._keep(record.definition, definition)
        return definition

    def newly_noticed_drift(self, record: RunRecord) -> list[str]:
        """The files that are no longer as stored, the first time a definition is asked about."""
        if record.definition in self._compared:
            return []
        self._compared.add(record.definition)
        return self.definition(record).changed_files()

    def secrets(self, record: RunRecord) -> dict[str, str]:
        """Also checks that this machine has all else that the run needs."""
        if record.definition not in self._secrets:
            definition = self.definition(record)
            check_machine(definition, self.broker)
            self._secrets[record.definition] = read_secrets(definition.secrets)
        return self._secrets[record.definition]

    def forget_secrets(self) -> None:
        """So that a process that lives long notices one that has been rotated."""
        self._secrets.clear()

    def to_inspect(self, record: RunRecord, events: list[Event] | None = None) -> Run:
        sealed = self._journal.events(record) if events is None else events
        run = replay(record, self.definition(record), sealed)
        run.events = sealed
        return run

    def to_drive(self, record: RunRecord, is_new: bool = False) -> Run:
        vault = Vault(self.secrets(record))
        try:
            sealed = [] if is_new else self._journal.events(record)
            events = (unsealed(event, vault) for event in sealed)
            run = replay(record, self.definition(record), events, vault)
            run.stretch, run.journal = split_at_last_rest(sealed)[1], self._journal
            run.undone = undone_in(sealed) if sealed else []
            for place, event in enumerate(sealed if run.state.in_flight else ()):
                if event.type is EventType.RUN_AMENDED and "earlier" in event.data:
                    earlier = read_definition(event.data["earlier"])
                    then = replay(record, earlier, sealed[:place]).state
                    run.started_as = open_attempts(then) | run.started_as
            return run
        except ChangedSecretError as error:
            raise UsageError(
                f"the inputs, items or outputs of run {record.id} hold the value that secret "
                f"{error} had then; set it to that value to carry on"
            ) from None


def replay(
    record: RunRecord, definition: Definition, events: Iterable[Event], vault: Vault | None = None
) -> Run:
    try:
        inputs = from_stored_json(record.inputs)
    except ValueError:
        raise JournalError(f"run {record.id} is damaged: its inputs are unreadable") from None
    if vault and definition.text_if_it_has_snapshots:
        vault.expect_readings(definition.text_if_it_has_snapshots, record.inputs)
    identity = Identity(record.id, record.trace_id, record.key)
    state = RunState(definition.plan, identity, vault.unseal(inputs) if vault else inputs)
    return Run(record, definition, replay_any_format(state, events), vault)


def open_attempts(state: RunState) -> dict[int, Action]:
    """The actions of the attempts that have not ended, by the `seq` of their starts."""
    attempts = (step.current for step in state.in_flight)
    return {a.open_attempt.seq: a.action for a in attempts if a and a.open_attempt}


def undone_in(events: Iterable[Event]) -> list[str | None]:
    return [event.step for event in events if event.type is EventType.STEP_COMPENSATED]


def split_at_last_rest(events: list[Event]) -> tuple[list[Event], list[Event]]:
    end = len(events)
    while end and events[end - 1].type not in RESTS:
        end -= 1
    return events[:end], events[end:]


def whereabouts(option: str, address: str) -> Whereabouts:
    return Whereabouts(os.uname().nodename, address, f" {option} {shlex.quote(address)}")


def require_broker(url: str | None) -> str:
    if not url:
        raise UsageError("events need a broker: give --broker URL, or set SAGACTL_BROKER")
    with needing_extra("nats"):
        import_module("sagactl.actions.nats.broker").Broker(url)  # It checks its settings.
    return url


def check_machine(definition: Definition, broker: str | None) -> None:
    """Without its folder or its broker, a sound run would fail or be left stuck."""
    if definition.publishes:
        require_broker(broker)
    for folder in definition.needed_folders():
        if not os.path.isdir(folder):
            raise UsageError(
                f"the steps of {definition.name} need {folder}, which is gone or on another machine"
            )


class ReadySaga:
    """Makes the records of a saga's runs, refusing what is wrong before they start."""

    def __init__(
        self, definition: Definition, is_for_elsewhere: bool = False, broker: str | None = None
    ) -> None:
        """With `is_for_elsewhere`, another process drives the runs, so secrets may be unset."""
        self.definition = definition
        self.secrets = (available_secrets if is_for_elsewhere else read_secrets)(definition.secrets)
        if definition.publishes and not is_for_elsewhere:
            require_broker(broker)
        self._vault = Vault(self.secrets)
        self._home = definition.home_origin
        self._trace_id, _ = inherited_trace()
        self._started_by = storable(self._vault.mask(starter()))

    def record(self, inputs: Fields, key: str | None = None, line: int | None = None) -> RunRecord:
        """A new run's row. The journal gives numbers to the run and its definition later."""
        plan, names = self.definition.plan, {"inputs": inputs}
        try:
            self._home.check_before_run(inputs, self.secrets)
            key = self._name("key", plan.key if key is None else lambda _: str(key), names)
            lock = self._name("lock", plan.lock, names)
        except ExpressionError as error:
            raise UsageError(self._vault.mask(str(error))) from None
        noise, now = os.urandom(17), time.time()
        run_id = spell_id(int.from_bytes(noise[:8]))
        trace_id = self._trace_id or id_in_hex(run_id) + noise[8:].hex()[1:]
        sealed = to_json(self._vault.seal(inputs))
        name = storable(plan.name)
        return RunRecord(
            *(0, run_id, name, 0, sealed, trace_id, now, now),
            key=key,
            lock=lock,
            line=line,
            started_by=self._started_by,
            choice=self.definition.root.get("choice"),
        )

    def _name(
        self, what: str, template: Template[str] | None, names: dict[str, Fields]
    ) -> str | None:
        if template is None:
            return None
        if not (text := template(names)).strip():
            raise ExpressionError(f"the {what} is empty")
        return storable(self._vault.seal(text))


def chosen(definition: Definition, choice: "Choice | None") -> tuple[Definition, list[str]]:
    """The saga with only the chosen steps, and what to tell whoever starts it."""
    if choice is None:
        return definition, []  # A plain run does not load the parsers.
    from sagactl.spec.leaving_out import leave_out

    definition, _, notes = leave_out(definition, choice)
    return definition, notes
