"""Whole runs as JSON, to move them between journals."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from sagactl.core.events import Event, EventType
from sagactl.core.identity import ALPHABET, ID_LENGTH
from sagactl.core.transitions import FINISHED
from sagactl.core.values.model import from_stored_json, to_json
from sagactl.core.values.stored_text import loaded
from sagactl.engine.export_lines import NOT_A_RUN, Line, checksum_and_size, line_of
from sagactl.engine.left_out import LEFT_OUT
from sagactl.engine.run import Replayer, Run, replay, split_at_last_rest
from sagactl.engine.tally import count_steps
from sagactl.errors import SagactlError, UsageError
from sagactl.journal import reruns
from sagactl.journal.reader import InTheWayError, KeyUsedError, Reader
from sagactl.journal.records import RunRecord, storable
from sagactl.journal.writer import Append, RunBusyError, Writer, atomic
from sagactl.secrets.masking.tokens import DERIVED
from sagactl.spec.definition import Definition
from sagactl.upgrades.definitions import read_definition

EXPORT_FORMAT = 3
_RUN_FIELDS = ("id", "saga", "trace_id", "created_at", "key", "lock", "is_drill")
# The fields that are written only if the run has them.
_NOTED_FIELDS = ("started_by", "choice", "rerun_of", "rerun_as")
_ID = re.compile(f"[{ALPHABET}]{{{ID_LENGTH}}}")


def export_run(run: Run, with_sensitive: bool) -> Iterator[str]:
    """One line, in pieces. Secrets are tokens in it, as they are in the journal."""
    record, events = run.record, run.events
    if not with_sensitive:
        if run.state.status not in FINISHED and (step := _needed_sensitive_step(run)):
            raise UsageError(
                f"run {record.id} is unfinished, and needs the sensitive result of {step}; to "
                "export that in clear, add --include-sensitive"
            )
        if run.state.status not in FINISHED and (
            step := next(filter(None, map(_read_by, events)), None)
        ):
            raise UsageError(
                f"run {record.id} is unfinished, and needs what the snapshot of {step} has read, "
                "which may hold passwords; to export that in clear, add --include-sensitive"
            )
        events = list(map(_without_sensitive, events))
    head = {
        "sagactl_export": EXPORT_FORMAT,
        **{name: getattr(record, name) for name in _RUN_FIELDS},
        **{name: text for name in _NOTED_FIELDS if (text := getattr(record, name))},
        "status": run.state.status,
        "inputs": from_stored_json(record.inputs),
        "definition": from_stored_json(run.definition.to_json()),
    }
    return line_of(head, events)


def refuse_if_moved(run: Run) -> None:
    """A run that was exported may since have been finished or undone elsewhere."""
    if run.moved:
        message = f"run {run.record.id} has moved {run.moved}; only the journal that imported it"
        raise InTheWayError(f"{message} knows what is in place", f"history {run.record.id}")


def _needed_sensitive_step(run: Run) -> str | None:
    """A sensitive step whose result an expression reads, by its id or that of a block around it."""
    read = [path for part in run.definition.expressions() for path in part.references()]
    # A step that is picked by another expression could be any.
    is_any = ("steps",) in read
    named = {path[1] for path in read if path[0] == "steps" and path[1:]}
    for step in run.state.steps.values():
        action = step.plan.action
        if action is not None and action.sensitive and step.result is not None:
            block = step
            while block.parent is not None and block.plan.id not in named:
                block = block.parent
            if block.parent is not None or is_any:
                return step.path
    return None


def _read_by(event: Event) -> str | None:
    """The step, if the event has a sensitive reading of a thing that exists."""
    is_read = event.type is EventType.ATTEMPT_SUCCEEDED and event.data.get("sensitive") == "reading"
    return event.step if is_read else None


def _without_sensitive(event: Event) -> Event:
    if not event.data.get("sensitive") or "result" not in event.data:
        return event
    result = event.data["result"]
    hidden = [name for name in ("text", "headers", "stdout", "stderr") if name in result]
    kept: dict[str, object] = {
        name: value for name, value in result.items() if isinstance(value, int)
    }
    kept |= {name: {} if name == "headers" else "" for name in hidden}
    if event.data["sensitive"] == "reading" and DERIVED in result:
        kept[DERIVED] = result[DERIVED]  # It lists what its step's own call is about to derive.
    kept["incomplete"] = dict.fromkeys(hidden, LEFT_OUT)
    return replace(event, data=event.data | {"result": kept})


@atomic
def import_runs(journal: Writer, lines: Iterable[Line], folder: str | None) -> Counter[str]:
    """Imports all the lines or none, and counts the runs added, updated and unchanged.

    The lines are gone through again if the connection to the journal is lost.
    """
    outcomes = Counter[str]()
    definitions: dict[str, Definition] = {}
    for line in lines:
        try:
            run, events = _read(line, folder, definitions)
            if found := journal.with_id(run.record.id):
                outcomes[_update(journal, found, run, events, folder)] += 1
            else:
                outcomes[_add(journal, run, events)] += 1
        except SagactlError as error:
            error.args = (f"{line.place}: {error}\nnothing was imported",)
            raise
    return outcomes


def _read(
    line: Line, folder: str | None, definitions: dict[str, Definition]
) -> tuple[Run, list[Event]]:
    try:
        whole = line.read()
        if whole["sagactl_export"] > EXPORT_FORMAT:
            raise UsageError("it was exported by a newer sagactl; upgrade this one")
        events = line.events(whole.pop("events"))
        if whole.pop("checksum") != checksum_and_size(whole, events)[0]:
            raise UsageError("this run has been edited or damaged since it was exported")
        fields = {name: whole[name] for name in _RUN_FIELDS}
        if not _ID.fullmatch(fields["id"]) or not re.fullmatch("[0-9a-f]{32}", fields["trace_id"]):
            raise ValueError("its id is not one")
        fields |= {
            name: fields[name] and storable(fields[name]) for name in ("saga", "key", "lock")
        }
        fields |= {name: storable(whole[name]) for name in _NOTED_FIELDS if name in whole}
        created_at = float(fields.pop("created_at"))
        inputs = to_json(dict(whole["inputs"]))
        record = RunRecord(
            0, definition=0, inputs=inputs, created_at=created_at, updated_at=created_at, **fields
        )
        body = to_json(whole["definition"])
        if body not in definitions:
            exported = read_definition(body)
            definitions[body] = exported if folder is None else exported.moved_to(folder)
        return replay(record, definitions[body], events), events
    except UsageError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        SagactlError,
    ) as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise UsageError(f"{NOT_A_RUN} ({cause})") from None


def _add(journal: Writer, run: Run, events: list[Event]) -> str:
    """Imports a run that the journal does not have."""
    record = replace(run.record, status=run.state.status)
    record = replace(reruns.fit_imported(journal, journal.store, record), status=run.record.status)
    try:
        if not record.key_passed_by and (other := journal.with_same_key(record)):
            raise UsageError(f"key '{record.key}' belongs to run {other.id} here")
    except KeyUsedError as used:
        if used.run.id == record.id:
            return "unchanged"
        raise
    record = journal.insert(replace(record, definition=_store(journal, run.definition)))
    if events:
        _append(journal, record, run, events, [])
    return "added"


def _update(
    journal: Writer, found: RunRecord, run: Run, events: list[Event], folder: str | None
) -> str:
    """Imports what has happened elsewhere to a run that the journal has."""
    if run.record.rerun_as:
        reruns.link(journal.store, found.id, run.record.rerun_as)
    known = journal.events(found)
    for ours, theirs in zip(known, events, strict=False):
        if _without_sensitive(loaded(ours)) != _without_sensitive(loaded(theirs)):
            raise UsageError(
                f"run {found.id} has gone another way here since event {ours.seq - 1}: both "
                "machines have driven it"
            )
    new = events[len(known) :]
    definition = _redefinition(journal, found, run, new, folder)
    if not new and definition is None:
        return "unchanged"
    if not (claimed := journal.claim_idle([found])):
        raise RunBusyError(found)
    record = claimed[0]
    if definition is not None:
        number, inputs = _store(journal, definition), run.record.inputs if new else record.inputs
        journal.redefine(record, replace(record, definition=number, inputs=inputs))
    if new:
        _append(journal, record, run, events, known)
    else:
        journal.release(record)
    return "updated"


def _store(journal: Writer, definition: Definition) -> int:
    """Never under a file's fingerprint: it has not been through this release's checks."""
    return journal.store_definition("imported", definition.to_json())


def _append(
    journal: Writer, record: RunRecord, run: Run, events: list[Event], known: list[Event]
) -> None:
    """Appends the events that follow the known ones, and lets the run go."""
    if run.state.status not in FINISHED and run.state.started:
        journal.take_lock(record, force=True)
    counted = split_at_last_rest(events)[0][len(split_at_last_rest(known)[0]) :]
    stored = [journal.store_texts(record, loaded(event)) for event in events[len(known) :]]
    tally = count_steps(run.state, counted)
    journal.append([Append(record, stored, run.status_row(), release=True, tally=tally)])


def _redefinition(
    journal: Reader, stored: RunRecord, run: Run, new: list[Event], folder: str | None
) -> Definition | None:
    """What a known run's definition becomes, if it changes. It keeps its folder unless told."""
    ours = Replayer(journal).definition(stored)
    here = os.path.dirname(ours.file)
    if any(event.type is EventType.RUN_AMENDED for event in new):
        return run.definition.moved_to(folder or here)
    return None if folder is None or folder == here else ours.moved_to(folder)
