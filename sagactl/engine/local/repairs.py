"""The repairs that change what a run is, and drive nothing: abandoning it, and amending it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import islice
from typing import Any

from sagactl.core.calls import Effect, Role
from sagactl.core.events import Event, EventType
from sagactl.core.plan import Kind, Step
from sagactl.core.state import RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import FINISHED, RunStatus, Status
from sagactl.core.values import Number, from_stored_json, to_json
from sagactl.core.vault import Vault
from sagactl.engine.run import Run, Runs, replay, split_at_last_rest
from sagactl.engine.tally import count_steps
from sagactl.errors import JournalError, UsageError
from sagactl.journal.indexes import StepCount
from sagactl.journal.records import RunRecord, StatusRow, storable
from sagactl.journal.writer import Append, RunBusyError, Writer, atomic
from sagactl.secrets.reading import available_secrets, read_secrets
from sagactl.spec.definition import Definition
from sagactl.spec.schema import ACTION_KEYS
from sagactl.spec.walking import all_steps, compensations_of

_LONGEST_DIFF_CHARS = 64 * 2**10


@contextmanager
def _claimed(journal: Writer, record: RunRecord) -> Iterator[RunRecord]:
    """An unfinished run that nobody drives. Only inside a transaction."""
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
        note = Vault(available_secrets(Runs(journal).definition(record).secrets)).seal(note)
    except JournalError:
        note = Vault({}).seal(note)
    with _claimed(journal, record) as run:
        journal.workspace.refuse_if_running(run.id)
        event = _next_event(journal, run, EventType.RUN_ABANDONED, {"by": by, "note": note})
        mail = [message.number for message in journal.inbox() if message.run == run.number]
        status_row = StatusRow(RunStatus.ABANDONED.value, run.error, None)
        journal.append([Append(run, [event], status_row, mail, tally=_uncounted(journal, run))])


@atomic
def pause_after_fault(journal: Writer, record: RunRecord, error: str) -> None:
    """Of a claimed run. It needs no replay, which may be the very thing that fails."""
    if journal.run(record.number).status not in FINISHED:
        event = _next_event(journal, record, EventType.RUN_PAUSED, {"error": error})
        status_row = StatusRow(RunStatus.PAUSED.value, storable(error), None)
        journal.append([Append(record, [event], status_row)])


def _next_event(journal: Writer, run: RunRecord, type: EventType, data: dict[str, Any]) -> Event:
    [(seq,)] = journal.rows("SELECT max(seq) FROM events WHERE run = ?", [run.number])
    return Event((seq or 0) + 1, time.time(), type, None, data)


def _uncounted(journal: Writer, record: RunRecord) -> list[StepCount]:
    """Steps are counted when their run comes to rest, which a killed one has not."""
    try:
        events = journal.events(record)
        state = Runs(journal).to_inspect(record, events).state
    except JournalError:
        return []
    return count_steps(state, split_at_last_rest(events)[1])


@atomic
def amend(journal: Writer, record: RunRecord, file: Definition, by: str, note: str) -> list[str]:
    """Swaps in a corrected definition, and returns the lines of the difference."""
    runs = Runs(journal)
    with _claimed(journal, record) as claimed:
        events = journal.events(claimed)
        old = runs.to_inspect(claimed, events)
        new = _in_place_of(file, old.definition)
        difference = _difference(old.definition, new)
        if not difference:
            return []
        vault = Vault(read_secrets(new.secrets))
        amended = claimed._replace(inputs=to_json(_inputs_for(new, claimed, vault)))
        _refuse_unless_it_fits(old, amended, new, events)

        data: dict[str, Any] = {
            "by": by,
            "note": note,
            "diff": "\n".join(difference)[:_LONGEST_DIFF_CHARS],
        }
        if replaced := _replaced_undos(old.state, replay(amended, new, events).state):
            data["replaced"] = replaced
        event = Event(old.state.seq + 1, time.time(), EventType.RUN_AMENDED, None, data)
        number = journal.store_definition("amended", new.to_json())
        journal.redefine(claimed, amended._replace(definition=number))
        journal.append([Append(claimed, [vault.seal_event(event)])])
        return list(vault.mask(difference))


def _in_place_of(file: Definition, old: Definition) -> Definition:
    """Wherever the corrected copy is kept, the run's name and folders stay what they were."""
    homes = {}
    for path in file.documents:
        beside = os.path.relpath(path, os.path.dirname(file.file))
        twin = os.path.normpath(os.path.join(os.path.dirname(old.file), beside))
        homes[path] = twin if twin in old.documents and twin not in file.documents else path
    homes[file.file] = old.file
    documents = {homes[path]: deepcopy(document) for path, document in file.documents.items()}
    documents[old.file]["name"] = old.name
    for document in documents.values():
        for _, step in all_steps(document):
            if "saga" in step:
                step["saga"] = homes[step["saga"]]
    # A secret that is no longer used may still be sealed into what the steps answered.
    secrets = sorted({*file.secrets, *available_secrets(old.secrets)})
    return Definition(old.file, documents, file.digests, secrets)


def _inputs_for(new: Definition, record: RunRecord, vault: Vault) -> dict[str, Any]:
    """An input that the amendment adds takes its variable or its default."""
    inputs: dict[str, Any] = from_stored_json(record.inputs)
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


def _refuse_unless_it_fits(
    old: Run, record: RunRecord, new: Definition, events: list[Event]
) -> None:
    state, plan = old.state, new.plan
    faults = list(_misfits(state.root, plan.root))
    try:
        if not faults:
            faults = list(_loose_ends(state, replay(record, new, events).state))
    except JournalError:
        faults = ["it lacks a `finally` or `escalate` step, or an action, that the run has started"]
    if faults:
        raise UsageError("\n".join(f"cannot amend run {record.id}: {fault}" for fault in faults))


def _replaced_undos(old: RunState, new: RunState) -> list[str]:
    return [
        step.path
        for step in old.in_flight
        if (attempts := step.current) is not None
        and attempts.role is Role.COMPENSATION
        and _calls_of(step.plan)[attempts.index]
        != _calls_of(new.steps[step.path].plan)[attempts.index]
    ]


def _calls_of(step: Step) -> list[dict[str, Any]]:
    """Its compensations, less what has no bearing on what they do."""
    keys = (*ACTION_KEYS, "env", "cwd", "stdin")
    return [{key: undo.get(key) for key in keys} for _, undo in compensations_of(step.spec)]


def _moves_doubtful_undo(step: StepState, new: Step) -> bool:
    """A compensation's key goes by its place. One that is only corrected keeps both."""
    attempts = step.current
    if attempts is None or attempts.role is not Role.COMPENSATION or not step.owed:
        return False
    if not (attempts.open_attempt or attempts.in_doubt):
        return False
    before, after = _calls_of(step.plan), _calls_of(new)
    if after[attempts.index : attempts.index + 1] == [before[attempts.index]]:
        return False
    return len(before) != len(after) or before[attempts.index] in after[attempts.index :]


def _loose_ends(old: RunState, new: RunState) -> Iterator[str]:
    """What the run would lose track of, with the same history under the new definition."""
    if new.ending is RunStatus.COMPENSATED and new.root.owed:
        yield "it has been unwound, so a compensation added to it would never run"
    if new.ending is RunStatus.COMPLETED and len(new.root.children) > len(old.root.children):
        yield "its steps have completed, so a step added to them would never run"
    for step in old.in_flight:
        before, after = step.current, new.steps[step.path].current
        # Only a command can adopt what an earlier process left running.
        if not before or not after or after.action.is_command:
            continue
        if before.action.kind not in ("http", after.action.kind):
            yield f"the command of {step.path} may still be running, so it stays a command"


def _misfits(step: StepState, new: Step) -> Iterator[str]:
    """What the amendment would change of the past, for a step that has started."""
    plan, path = step.plan, step.path
    if new.kind is not plan.kind:
        yield f"{path} has started as one kind of step ({plan.kind}), and cannot become another"
        return
    may_be_in_place = step.possible_effect is not Effect.NONE
    undone = step.current.index if step.current and step.current.role is Role.COMPENSATION else 0
    if may_be_in_place and plan.compensations and not new.compensations:
        yield f"{path} may be in place, so it keeps a compensation; or use `resolve --undone`"
    elif step.owed and compensations_of(plan.spec)[:undone] != compensations_of(new.spec)[:undone]:
        # The journal knows them by number, so any other that took such a place would be left out.
        yield f"the compensations of {path} that have run must stay as they are, and stay first"
    elif _moves_doubtful_undo(step, new):
        yield (
            f"a compensation of {path} may have acted under its key, so it keeps its place in the "
            "list; either correct it there, or add others after it"
        )
    if plan.kind is Kind.SAGA and _folder_of(plan) != _folder_of(new):
        yield f"{path} has started in {_folder_of(plan)}, so its saga cannot move to another folder"
    if plan.pivot and not new.pivot and (may_be_in_place or step.status is Status.COMPLETED):
        yield f"{path} may have taken effect, so it stays a pivot; or use `compensate --force`"
    started = [child for child in step.children if child.status is not Status.PENDING]
    if plan.kind is Kind.LOOP:
        faults = (fault for item in started for fault in _misfits(item, new.children[0]))
        yield from islice(faults, 3)
        return
    places = {child.id: place for place, child in enumerate(new.children)}
    for place, child in enumerate(step.children):
        if child.status is Status.PENDING:
            continue
        if child.plan.id not in places:
            yield f"{child.path} has started, so it cannot be renamed or removed"
        elif places[child.plan.id] != place and plan.kind is not Kind.PARALLEL:
            yield f"{child.path} has started, so it cannot move, and nothing can go before it"
        else:
            yield from _misfits(child, new.children[places[child.plan.id]])
    if step.status is Status.COMPLETED and len(new.children) > len(plan.children):
        yield f"{path} has completed, so a step added to it would never run"


def _folder_of(saga: Step) -> str:
    return os.path.dirname(str(saga.spec.get("saga", "")))
