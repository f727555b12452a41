"""Removes finished runs. Their keys stay used, and the counts keep them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from sagactl.core.events import Event
from sagactl.journal.environments import unstamp_queued
from sagactl.journal.reader import UNFINISHED, Reader
from sagactl.journal.records import RunRecord, inputs_digest, marks, read_event
from sagactl.journal.search import indexes
from sagactl.journal.search.terms import WITH_VALUES
from sagactl.journal.writer import Writer, atomic

# Small enough that no running saga waits noticeably for its next commit.
_RUNS_PER_COMMIT = 500
_IS_OLD = f"NOT ({UNFINISHED}) AND updated_at < ? AND number NOT IN (SELECT run FROM inbox)"


def prunable(reader: Reader, before: float) -> Iterator[RunRecord]:
    return (run for run in reader.oldest_first(_IS_OLD, [before]) if not reader.is_driven(run))


def prune(writer: Writer, before: float) -> Iterator[list[RunRecord]]:
    """Yields the runs of each commit."""
    candidates = prunable(writer, before)
    while numbers := [run.number for run in islice(candidates, _RUNS_PER_COMMIT)]:
        yield _remove(writer, numbers, before)


def _events_with_values(reader: Reader, runs: list[RunRecord]) -> Iterator[tuple[int, Event]]:
    sql = f"""SELECT run, seq, at, type, step, data FROM events
        WHERE run IN ({marks(runs)}) AND type IN ({marks(WITH_VALUES)})"""
    values = [*(run.number for run in runs), *map(str, WITH_VALUES)]
    for number, *row in reader.rows(sql, values) if runs else ():
        with suppress(ValueError, TypeError, AttributeError):  # A damaged run can be pruned too.
            yield number, read_event(*row)


@atomic
def _remove(writer: Writer, numbers: list[int], before: float) -> list[RunRecord]:
    db = writer.store
    # Read again under the lock: one may have been claimed for a compensation since.
    still = writer.runs(f"number IN ({marks(numbers)}) AND {_IS_OLD}", [*numbers, before])
    runs = [run for run in still if not writer.is_driven(run)]
    db.executemany(
        "INSERT INTO used_keys VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        [
            (r.key, r.saga, r.id, inputs_digest(r), r.status)
            for r in runs
            if r.key and not r.key_passed_by
        ],
    )
    indexes.remove_terms(db, runs, _events_with_values(writer, runs))
    locks = [(run.lock, run.number) for run in runs if run.lock]
    db.executemany("DELETE FROM locks WHERE name = ? AND run = ?", locks)
    errors = db.rows(f"SELECT DISTINCT text FROM errors WHERE run IN ({marks(numbers)})", numbers)
    for table in ("events", "texts", "errors", "step_runs", "questions", "runs"):
        column = "number" if table == "runs" else "run"
        db.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(r.number,) for r in runs])
    db.executemany(
        """DELETE FROM error_texts WHERE text = ?
        AND NOT EXISTS (SELECT 1 FROM errors WHERE errors.text = error_texts.text)""",
        errors,
    )
    sql = """SELECT id FROM batches WHERE number = ?
        AND NOT EXISTS (SELECT 1 FROM runs WHERE batch = ?)"""
    touched = {run.batch for run in runs} - {None}
    emptied = [row[0] for batch in touched for row in writer.rows(sql, [batch, batch])]
    db.executemany("DELETE FROM batches WHERE id = ?", [(batch,) for batch in emptied])
    unstamp_queued(writer, [*emptied, *(run.id for run in runs if run.batch is None)])
    return runs
