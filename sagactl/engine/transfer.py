"""Whole runs as JSON, to move them between journals."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import IO

from sagactl.core.events import Event, EventType, stored_event
from sagactl.core.identity import ALPHABET, ID_LENGTH
from sagactl.core.transitions import FINISHED
from sagactl.core.values import from_stored_json, to_json
from sagactl.engine.run import Replayer, Run, replay, split_at_last_rest
from sagactl.engine.tally import count_steps
from sagactl.errors import SagactlError, UsageError
from sagactl.journal import reruns
from sagactl.journal.reader import KeyUsedError, Reader
from sagactl.journal.records import RunRecord, storable
from sagactl.journal.writer import Append, RunBusyError, Writer, atomic
from sagactl.spec.definition import Definition, digest_of

EXPORT_FORMAT = 2
MAX_LINE_BYTES = 2**30
_PIECE_BYTES = 2**20
_LINE_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"sagactl_export"')
_NOT_A_RUN = "this is not a whole run as `sagactl export` writes it"
_RUN_FIELDS = ("id", "saga", "trace_id", "created_at", "key", "lock", "is_drill")
# Those that a run may lack.
_NOTED_FIELDS = ("started_by", "choice", "rerun_of", "rerun_as")
_ID = re.compile(f"[{ALPHABET}]{{{ID_LENGTH}}}")


def export_run(run: Run, with_sensitive: bool) -> str:
    """One line. Secrets are tokens in it, as they are in the journal."""
    record, events = run.record, run.events
    if not with_sensitive:
        if run.state.status not in FINISHED and (step := _needed_sensitive_step(run)):
            raise UsageError(
                f"run {record.id} is unfinished, and needs the sensitive result of {step}; to "
                "export that in clear, add --include-sensitive"
            )
        events = list(map(_without_sensitive, events))
    whole = {
        "sagactl_export": EXPORT_FORMAT,
        **{name: getattr(record, name) for name in _RUN_FIELDS},
        **{name: text for name in _NOTED_FIELDS if (text := getattr(record, name))},
        "status": run.state.status,
        "inputs": from_stored_json(record.inputs),
        "definition": from_stored_json(run.definition.to_json()),
        "events": [event._asdict() for event in events],
    }
    line = to_json(whole | {"checksum": _checksum(whole)})
    if len(line.encode()) >= MAX_LINE_BYTES:
        raise UsageError(f"run {record.id} is over the limit of 1 GiB for an exported run")
    return line


def _checksum(whole: Mapping[str, object]) -> str:
    """An edited history can still replay, and then skip a compensation or break a report."""
    return digest_of(to_json(whole).encode())


def _needed_sensitive_step(run: Run) -> str | None:
    """One that has a result, and that an expression names, itself or through a block around it."""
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


def _without_sensitive(event: Event) -> Event:
    if not event.data.get("sensitive") or "result" not in event.data:
        return event
    result = event.data["result"]
    hidden = [name for name in ("text", "headers", "stdout", "stderr") if name in result]
    kept: dict[str, object] = {
        name: value for name, value in result.items() if isinstance(value, int)
    }
    kept |= {name: {} if name == "headers" else "" for name in hidden}
    kept["incomplete"] = dict.fromkeys(hidden, "it is sensitive, and was left out of an export")
    return event._replace(data=event.data | {"result": kept})


def copy_export(name: str, source: IO[bytes], copy: IO[bytes]) -> None:
    """Stops at the first line that cannot be a run, since the source may have no end."""
    number, size = 1, 0
    while piece := source.readline(_PIECE_BYTES):
        is_blank = piece.isspace() and len(piece) < _PIECE_BYTES
        if not size and not is_blank and not _LINE_START.match(piece):
            raise UsageError(f"{name}:{number}: {_NOT_A_RUN}\nnothing was imported")
        size += len(piece)
        if size > MAX_LINE_BYTES:
            raise UsageError(
                f"{name}:{number}: the line is over the limit of 1 GiB\nnothing was imported"
            )
        copy.write(piece)
        if piece.endswith(b"\n"):
            number, size = number + 1, 0
    copy.flush()


@atomic
def import_runs(
    journal: Writer, lines: Iterable[tuple[str, bytes]], folder: str | None
) -> Counter[str]:
    """All of them or none. Each line comes with its place. Counts what came of them.

    The lines are gone through again if the connection to the journal is lost.
    """
    outcomes = Counter[str]()
    definitions: dict[str, Definition] = {}
    for place, line in lines:
        try:
            run, events = _read(line, folder, definitions)
            outcomes[_take_in(journal, run, events, folder)] += 1
        except SagactlError as error:
            error.args = (f"{place}: {error}\nnothing was imported",)
            raise
    return outcomes


def _read(
    line: bytes, folder: str | None, definitions: dict[str, Definition]
) -> tuple[Run, list[Event]]:
    try:
        whole = from_stored_json(line.decode("utf-8-sig"))
        if whole["sagactl_export"] > EXPORT_FORMAT:
            raise UsageError("it was exported by a newer sagactl; upgrade this one")
        if whole.pop("checksum") != _checksum(whole):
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
            exported = Definition.from_json(body)
            definitions[body] = exported if folder is None else exported.moved_to(folder)
        events = [stored_event(**fields) for fields in whole["events"]]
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
        raise UsageError(f"{_NOT_A_RUN} ({cause})") from None


def _take_in(journal: Writer, run: Run, events: list[Event], folder: str | None) -> str:
    record, known = run.record, []
    found = journal.with_id(record.id)
    definition: Definition | None = run.definition
    if found:
        if record.rerun_as:
            reruns.link(journal.store, record.id, record.rerun_as)
        known = journal.events(found)
        for ours, theirs in zip(known, events, strict=False):
            if _without_sensitive(ours) != _without_sensitive(theirs):
                raise UsageError(
                    f"run {record.id} has gone another way here since event {ours.seq - 1}: both "
                    "machines have driven it"
                )
        definition = _redefinition(journal, found, run, events[len(known) :], folder)
        if len(events) <= len(known) and definition is None:
            return "unchanged"
        if not (claimed := journal.claim_idle([found])):
            raise RunBusyError(found)
        record = claimed[0]
    else:
        fitted = reruns.fit_imported(
            journal, journal.store, record._replace(status=run.state.status)
        )
        record = fitted._replace(status=record.status)
        try:
            if not record.key_passed_by and (other := journal.with_same_key(record)):
                raise UsageError(f"key '{record.key}' belongs to run {other.id} here")
        except KeyUsedError as used:
            if used.run.id == record.id:
                return "unchanged"
            raise
    new = events[len(known) :]
    if definition is not None:
        # Never under a file's fingerprint: it has not been through this release's checks.
        number = journal.store_definition("imported", definition.to_json())
        if found:
            inputs = run.record.inputs if new else record.inputs
            journal.redefine(record, record._replace(definition=number, inputs=inputs))
        else:
            record = journal.insert(record._replace(definition=number))
    if new:
        if run.state.status not in FINISHED and run.state.started:
            journal.take_lock(record, force=True)
        counted = split_at_last_rest(events)[0][len(split_at_last_rest(known)[0]) :]
        journal.append(
            [Append(record, new, run.status_row(), (), True, count_steps(run.state, counted))]
        )
    elif found:
        journal.release(record)
    return "updated" if found else "added"


def _redefinition(
    journal: Reader, stored: RunRecord, run: Run, new: list[Event], folder: str | None
) -> Definition | None:
    """What a known run's definition becomes, if it changes. It keeps its folder unless told."""
    ours = Replayer(journal).definition(stored)
    here = os.path.dirname(ours.file)
    if any(event.type is EventType.RUN_AMENDED for event in new):
        return run.definition.moved_to(folder or here)
    return None if folder is None or folder == here else ours.moved_to(folder)
