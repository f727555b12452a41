"""The repairs that change what a run is, and drive nothing: abandoning it, and amending it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from sagactl.core.events import Event, EventType
from sagactl.core.notices import Abandon
from sagactl.core.rules import amend as amend_rules
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import Number, from_stored_json, to_json
from sagactl.engine.run import Replayer, chosen, open_attempts, replay, split_at_last_rest
from sagactl.engine.tally import count_steps
from sagactl.errors import JournalError, UsageError
from sagactl.journal.records import RunRecord, StatusRow, storable
from sagactl.journal.search.indexes import StepCount
from sagactl.journal.writer import Append, RunBusyError, Writer, atomic
from sagactl.secrets.environment.reading import available_secrets, read_secrets
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.choice import Choice
from sagactl.spec.definition import Definition


@contextmanager
def _claimed(journal: Writer, record: RunRecord) -> Iterator[RunRecord]:
    """Claims an unfinished run that nobody drives, for a while. Only inside a transaction."""
    record = journal.run(record.number)
    if record.status in FINISHED:
        raise UsageError(f"run {record.id} is already {record.status}")
    if not (claimed := journal.claim_idle([record])):
        raise RunBusyError(record)
    yield claimed[0]
    journal.release(claimed[0])


@atomic
def abandon(journal: Writer, record: RunRecord, by: str, note: str) -> None:
    """It needs no secret, no folder and no sound history: any run's lock can be freed."""
    try:
        note = Vault(available_secrets(Replayer(journal).definition(record).secrets)).seal(note)
    except JournalError:
        note = Vault({}).seal(note)
    with _claimed(journal, record) as run:
        journal.workspace.refuse_if_running(run.id)
        event = Abandon(by, note).as_event(journal.last_seq(run) + 1, time.time())
        mail = [message.number for message in journal.inbox() if message.run == run.number]
        status_row = StatusRow(RunStatus.ABANDONED.value, run.error, None)
        journal.append([Append(run, [event], status_row, mail, tally=_uncounted(journal, run))])


@atomic
def pause_after_fault(journal: Writer, record: RunRecord, error: str) -> None:
    """Pauses a claimed run without a replay, which may be the very thing that fails."""
    if journal.run(record.number).status not in FINISHED:
        seq = journal.last_seq(record) + 1
        event = Event(seq, time.time(), EventType.RUN_PAUSED, None, {"error": error})
        status_row = StatusRow(RunStatus.PAUSED.value, storable(error), None)
        journal.append([Append(record, [event], status_row)])


def _uncounted(journal: Writer, record: RunRecord) -> list[StepCount]:
    """Steps are counted when their run comes to rest, which a killed one has not."""
    try:
        events = journal.events(record)
        state = Replayer(journal).to_inspect(record, events).state
    except JournalError:
        return []
    return count_steps(state, split_at_last_rest(events)[1])


@atomic
def amend(journal: Writer, record: RunRecord, file: Definition, by: str, note: str) -> list[str]:
    """Swaps in a corrected definition, and returns the lines of the difference."""
    runs = Replayer(journal)
    with _claimed(journal, record) as claimed:
        events = journal.events(claimed)
        old = runs.to_inspect(claimed, events)
        # A secret that is no longer used may still be sealed into what the steps answered.
        secrets = sorted({*file.secrets, *available_secrets(old.definition.secrets)})
        new = _with_choice_of(claimed, file).in_place_of(old.definition, secrets)
        difference = _difference(old.definition, new)
        if not difference:
            return []
        vault = Vault(read_secrets(new.secrets))
        amended = replace(claimed, inputs=to_json(_inputs_for(new, claimed, vault)))
        diff, now = "\n".join(difference), time.time()
        event = amend_rules.amend(
            old.state,
            lambda: replay(claimed, new, events).state,
            new.plan,
            by=by,
            note=note,
            diff=diff,
            now=now,
        )
        if any(action.is_command for action in open_attempts(old.state).values()):
            event.data["earlier"] = old.definition.to_json()
        number = journal.store_definition("amended", new.to_json())
        journal.redefine(claimed, replace(amended, definition=number))
        journal.append([Append(claimed, [vault.seal_event(event)])])
        return list(vault.mask(difference))


def _with_choice_of(record: RunRecord, file: Definition) -> Definition:
    try:
        return chosen(file, Choice.from_text(record.choice) if record.choice else None)[0]
    except UsageError as error:
        error.add_note(f"run {record.id} was started with {record.choice}, and keeps to that")
        raise


def _inputs_for(new: Definition, record: RunRecord, vault: Vault) -> Fields:
    """An input that the amendment adds takes its variable or its default."""
    inputs: Fields = from_stored_json(record.inputs)
    resolved, faults = new.inputs.resolve({}, {}, os.environ)
    if missing := [f"input {name}: {fault}" for name, fault in faults if name not in inputs]:
        raise UsageError("\n".join([*missing, "give each input that the amendment adds a default"]))
    return dict(vault.seal(resolved)) | inputs


def _difference(old: Definition, new: Definition) -> list[str]:
    from difflib import unified_diff

    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    float_tag = "tag:yaml.org,2002:float"
    Dumper.add_representer(Number, lambda dumper, n: dumper.represent_scalar(float_tag, str(n)))

    def lines(definition: Definition, path: str) -> list[str]:
        document = definition.documents.get(path)
        text = yaml.dump(document, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=2**20)
        return text.splitlines() if document else []

    return [
        line
        for path in {**old.documents, **new.documents}
        for line in unified_diff(lines(old, path), lines(new, path), path, "amended", lineterm="")
    ]
