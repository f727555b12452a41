"""Batches in the journal. A batch is a name for runs that were queued together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import astuple, replace

from sagactl.journal.environments import Stamp, stamp_queued
from sagactl.journal.reader import UNFINISHED, KeyUsedError, Reader
from sagactl.journal.records import (
    LAST,
    BatchRecord,
    RunRecord,
    insert_sql,
    marks,
    storable,
)
from sagactl.journal.search import indexes
from sagactl.journal.writer import INSERT_RUN, BatchBusyError, BatchUnfinishedError, Writer, atomic

_RUNS_PER_INSERT = 500


def newest_batches(
    reader: Reader, saga: str | None, before: int | None, most: int
) -> list[BatchRecord]:
    where, values = ("", []) if saga is None else ("saga = ? AND", [storable(saga)])
    order = "number < ? ORDER BY number DESC LIMIT ?"
    return reader.batches(f"{where} {order}", [*values, before or LAST, most])


def queued_in_paused_batch(reader: Reader) -> RunRecord | None:
    for batch in reader.batches("paused = 1"):
        numbers = reader.numbers_of_batch(batch.number)
        for run in reader.runs("status = 'queued' AND number BETWEEN ? AND ? LIMIT 1", numbers):
            return run
    return None


def refuse_if_driven(reader: Reader, batch: BatchRecord) -> None:
    sql = "SELECT DISTINCT owner FROM runs WHERE batch = ? AND owner IS NOT NULL"
    if any(reader.is_alive(owner) for (owner,) in reader.rows(sql, [batch.number])):
        raise BatchBusyError(batch)


@atomic
def enqueue(
    writer: Writer,
    batch: BatchRecord,
    runs: Callable[[], Iterable[RunRecord]],
    owner: str | None,
    stamp: Stamp | None = None,
) -> tuple[BatchRecord, list[int], Counter[str]]:
    """Queues all the runs or none. With no `stamp`, each takes the environment of its starter.

    Also returns the earlier runs that some rows' keys stand for, and counts those now pruned.
    """
    for earlier in writer.batches("digest = ?", [batch.digest]):
        if writer.runs(f"batch = ? AND {UNFINISHED} LIMIT 1", [earlier.number]):
            refuse_if_driven(writer, earlier)
            raise BatchUnfinishedError(earlier)
    sql = insert_sql("batches", BatchRecord.__struct_fields__[1:])
    batch = replace(batch, number=writer.store.insert(sql, astuple(batch)[1:]))
    stamp_queued(writer, batch.id, stamp)
    known, pruned = [], Counter[str]()
    remaining = iter(runs())
    # Many at a time, since every statement is a round trip on a server, and others wait meanwhile.
    while chunk := list(islice(remaining, _RUNS_PER_INSERT)):
        taken, new = _taken_keys(writer, chunk), []
        for run in chunk:
            try:
                if run.key in taken and (existing := writer.with_same_key(run)):
                    known.append(existing.number)
                else:
                    new.append(replace(run, batch=batch.number, owner=owner, epoch=1))
            except KeyUsedError as used:
                pruned[used.run.status] += 1
        _insert(writer, new)
    return batch, known, pruned


def _taken_keys(reader: Reader, runs: list[RunRecord]) -> set[str]:
    """Those of their keys that some run of any saga has, or had."""
    keys = [run.key for run in runs if run.key is not None]
    return {
        key
        for table in (("runs", "used_keys") if keys else ())
        for (key,) in reader.rows(f"SELECT key FROM {table} WHERE key IN ({marks(keys)})", keys)
    }


def _insert(writer: Writer, runs: list[RunRecord]) -> None:
    [(last,)] = writer.rows("SELECT coalesce(max(number), 0) FROM runs")
    writer.store.executemany(INSERT_RUN, [astuple(run)[1:] for run in runs])
    sql = "SELECT id, number FROM runs WHERE number > ?"
    numbers: dict[str, int] = dict(writer.rows(sql, [last]))
    indexes.add_run(writer.store, *(replace(run, number=numbers[run.id]) for run in runs))


def in_order(reader: Reader, numbers: Sequence[int]) -> Iterator[RunRecord]:
    for chunk in _chunks(numbers):
        found = {run.number: run for run in reader.numbered(chunk)}
        yield from (found[number] for number in chunk if number in found)


@atomic
def take_over(writer: Writer, numbers: Sequence[int], owner: str) -> None:
    """Takes those of the runs that `owner` has queued and hands on, and so will never start."""
    for chunk in _chunks(numbers):
        sql = f"UPDATE runs SET owner = ? WHERE number IN ({marks(chunk)}) AND owner = ?"
        writer.store.execute(sql, [writer.owner, *chunk, owner])


def _chunks(numbers: Sequence[int]) -> Iterator[Sequence[int]]:
    return (numbers[at : at + _RUNS_PER_INSERT] for at in range(0, len(numbers), _RUNS_PER_INSERT))


@atomic
def set_paused(writer: Writer, batch: int, is_paused: bool) -> None:
    writer.store.execute("UPDATE batches SET paused = ? WHERE number = ?", (int(is_paused), batch))
