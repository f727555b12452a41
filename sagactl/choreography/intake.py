"""Takes a batch of events into the journal, in one transaction.

A start event queues a run whose key is the correlation id, and that key alone removes duplicates.
A cancellation leaves a request in the run's inbox, or bars the key if there is no run yet.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from sagactl.choreography.envelope import Envelope, Message, correlation_for, open_envelope
from sagactl.core.identity import CORRELATION_KEY
from sagactl.core.notices import BY_EVENT, Compensate
from sagactl.core.rules.repair import objection_to
from sagactl.core.transitions import RunStatus
from sagactl.engine.run import ReadySaga, Replayer
from sagactl.engine.traces import trace_in
from sagactl.errors import JournalError, UsageError
from sagactl.journal.reader import KeyUsedError
from sagactl.journal.records import RunRecord, storable
from sagactl.journal.writer import Writer, atomic
from sagactl.secrets.masking.vault import Vault
from sagactl.upgrades.correlation_keys import ran_under_bare_id

# In place of a status, for a key whose cancellation came before its start.
_BARRED = "barred"


class Participant:
    def __init__(self, ready_saga: ReadySaga, journal: Writer, runs: Replayer) -> None:
        definition = ready_saga.definition
        self.ready_saga, self.runs, self.trigger = ready_saga, runs, definition.trigger
        self.name = storable(definition.name)
        self.vault = Vault(ready_saga.secrets)
        self.definition = journal.store_definition(definition.fingerprint, definition.to_json())

    def can_drive_at_once(self, run: RunRecord) -> bool:
        try:
            self.runs.secrets(run)
        except UsageError:
            return False
        return run.lock is None

    def stored_key(self, correlation: str) -> str:
        return storable(self.vault.seal(CORRELATION_KEY + correlation))


class Taken(NamedTuple):
    """What came of one event."""

    # Why it can never be used, if so.
    fault: str | None = None
    # The run that now has something to do.
    run: RunRecord | None = None


@atomic
def take_in(
    journal: Writer, participant: Participant, role: str, messages: list[Message], is_idle: bool
) -> list[Taken]:
    """`role` is `start` or `compensate`. A listener that `is_idle` has no unfinished run."""
    take, taken = _start if role == "start" else _cancel, []
    for message in messages:
        try:
            event = open_envelope(message, may_begin=role == "start")
            taken.append(Taken(run=take(journal, participant, event)))
        except UsageError as error:
            taken.append(Taken(fault=participant.vault.mask(str(error))))
    run = taken[0].run if is_idle and role == "start" and len(taken) == 1 else None
    if run and participant.can_drive_at_once(run):
        # Claimed in this commit, it needs one sync fewer before its first step.
        return [Taken(run=claimed) for claimed in journal.claim_idle([run])]
    return taken


def _start(journal: Writer, participant: Participant, event: Envelope) -> RunRecord | None:
    """The correlation id is the run's key, so however late a duplicate comes, it starts nothing."""
    used = journal.used_key(participant.stored_key(event.correlation), participant.name)
    if used and used.status == _BARRED:
        return None
    inputs = participant.ready_saga.definition.inputs
    if not isinstance(event.data, dict | None):
        raise UsageError("its data is not an object")
    named = {name: value for name, value in (event.data or {}).items() if name in inputs.declared}
    values, faults = inputs.resolve(named, {}, os.environ)
    if faults:
        raise UsageError("; ".join(f"input {name}: {fault}" for name, fault in faults))
    new = participant.ready_saga.record(values, CORRELATION_KEY + event.correlation)
    trace_id = trace_in(event.traceparent)[0] or new.trace_id
    by = BY_EVENT + participant.trigger["start"]
    new = replace(new, definition=participant.definition, trace_id=trace_id, started_by=by)
    if event.own_id and ran_under_bare_id(journal, new, participant.stored_key(event.own_id)):
        return None
    try:
        created = journal.create(new, queue=True)
    except KeyUsedError:
        return None
    except UsageError:
        why = f"correlation id {event.correlation} has already started a run with other inputs"
        raise UsageError(why) from None
    return created if created.id == new.id else None


def _cancel(journal: Writer, participant: Participant, event: Envelope) -> RunRecord | None:
    # A source may name the cascade that one of its own events began by that event's id.
    names = [event.correlation, correlation_for(event.correlation, event.source)]
    keys, saga = [participant.stored_key(name) for name in names], participant.name
    found = [run for key in keys if (run := journal.with_key(key, saga))]
    # If a run began the cascade, the correlation id is that run's id.
    if (first := journal.with_id(event.correlation)) and first.saga == saga:
        found.append(first)
    if not found:
        _bar_start(journal, saga, keys, event.correlation)
        return None
    record, request = found[0], Compensate(BY_EVENT + participant.trigger["compensate"])
    if record.status in (RunStatus.COMPENSATED, RunStatus.ABANDONED):
        return None
    # A damaged run gets the request all the same, and whoever takes it up says what is wrong.
    with suppress(JournalError):
        state = participant.runs.to_inspect(record).state
        if state.unwinding:  # For example, the run whose own failure this event announces.
            return None
        if objection := objection_to(state, request):
            raise UsageError(f"run {record.id} cannot be undone: {objection}")
    journal.leave_message(record, request)
    return record


def _bar_start(journal: Writer, saga: str, keys: list[str], correlation: str) -> None:
    """For a cancellation that finds no run: a start event that comes after it starts nothing."""
    for key in keys:
        if (used := journal.used_key(key, saga)) and used.status == RunStatus.COMPLETED:
            raise UsageError(f"run {used.id} cannot be undone: it has been pruned")
    for key in keys:
        journal.use_up_key(key, saga, _BARRED)
    if run := journal.with_key_prefix(f"{keys[0]}@", saga):
        raise UsageError(
            f"no run has the correlation id {correlation}; to cancel run {run.id}, "
            f"which another source began, give {str(run.key).removeprefix(CORRELATION_KEY)}"
        )
