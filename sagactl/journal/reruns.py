"""Links a run to its rerun, and passes a key from one run to another.

A run has at most one rerun, and a key one holder. Both change only inside the transaction that adds
the new run, so of two that race, one is refused.
"""

from msgspec.structs import replace

from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.journal.reader import GIVES_UP_KEY, InTheWayError, Reader
from sagactl.journal.records import RunRecord
from sagactl.journal.store import WritableStore


def already_rerun(old_id: str, new_id: str) -> InTheWayError:
    message = f"run {old_id} has already been rerun, as {new_id}"
    return InTheWayError(message, f"history {new_id}", f"rerun {new_id}")


def refuse_unless_rerunnable(old: RunRecord, status: str) -> None:
    if old.rerun_as:
        raise already_rerun(old.id, old.rerun_as)
    if status not in FINISHED:
        is_live = status in (RunStatus.RUNNING, RunStatus.COMPENSATING, RunStatus.QUEUED)
        if is_live:
            ways = [f"history {old.id} --follow"]
        else:
            ways = [f"{verb} {old.id}" for verb in ("history", "resume", "compensate")]
            ways.append(f"abandon {old.id} --note WHY")
        raise InTheWayError(f"run {old.id} is {status}; only a finished run can be rerun", *ways)


def standing_rerun(reader: Reader, old: RunRecord) -> str | None:
    """The id of a run that repeats this one, directly or not, and may have effects in place."""
    run_id, seen = old.rerun_as, set()
    while run_id and (rerun := reader.with_id(run_id)) and run_id not in seen:
        if rerun.status != RunStatus.COMPENSATED:
            break
        seen.add(run_id)
        run_id = rerun.rerun_as
    return run_id


def gives_up_key(holder: RunRecord, new: RunRecord) -> bool:
    """A completed run keeps its key, unless it took only some steps and its rerun takes others."""
    is_other_part = holder.id == new.rerun_of and holder.choice not in (None, new.choice)
    return holder.status in GIVES_UP_KEY or (holder.status in FINISHED and is_other_part)


def key_is_kept(new: RunRecord, holder_id: str, status: str) -> InTheWayError:
    return InTheWayError(
        f"key '{new.key}' belongs to run {holder_id}, which is {status}; a rerun takes over only "
        "the key of a run that was compensated or abandoned",
        f"history {holder_id}",
        f"rerun {new.rerun_of} --key NEW",
    )


def make_way(reader: Reader, db: WritableStore, new: RunRecord) -> None:
    """Links a rerun that is about to be added to its old run, and frees its key."""
    if old := reader.with_id(str(new.rerun_of)):
        is_undoing = old.status in FINISHED and reader.is_driven(old)
        refuse_unless_rerunnable(old, RunStatus.COMPENSATING if is_undoing else reader.status(old))
    _take_key(reader, db, new)
    link(db, str(new.rerun_of), new.id)


def _take_key(reader: Reader, db: WritableStore, new: RunRecord) -> None:
    if new.key is None:
        return
    if holder := reader.with_key(new.key, new.saga):
        if not gives_up_key(holder, new):
            raise key_is_kept(new, holder.id, reader.status(holder))
        db.execute("UPDATE runs SET key_passed_by = id WHERE number = ?", [holder.number])
    elif used := reader.used_key(new.key, new.saga):
        if not (used.id and used.status in GIVES_UP_KEY):
            raise key_is_kept(new, used.id, f"{used.status} and pruned")
        db.execute("DELETE FROM used_keys WHERE key = ? AND saga = ?", (new.key, new.saga))


def link(db: WritableStore, old_id: str, new_id: str) -> None:
    db.execute("UPDATE runs SET rerun_as = ? WHERE id = ? AND rerun_as IS NULL", (new_id, old_id))


def fit_imported(reader: Reader, db: WritableStore, run: RunRecord) -> RunRecord:
    """Links an imported run to its reruns and settles who holds its key, in any order of import.

    The record must have the status that the run will have once its events are added.
    """
    if reruns := reader.runs("rerun_of = ?", [run.id]):
        run = replace(run, rerun_as=run.rerun_as or reruns[0].id)
    holder = None if run.key is None else reader.with_key(run.key, run.saga)
    is_older = holder and (holder.rerun_of == run.id or holder.created_at > run.created_at)
    if holder and is_older and holder.rerun_of and gives_up_key(run, holder):
        run = replace(run, key_passed_by=run.id)
    elif run.rerun_of:
        used = None if run.key is None else reader.used_key(run.key, run.saga)
        if not (used and used.id == run.id):
            _take_key(reader, db, run)
    if run.rerun_of:
        link(db, run.rerun_of, run.id)
    return run
