"""Reads the journal. A reader never writes, and never holds up a writer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Self

from msgspec.structs import replace

from sagactl.core.events import Event
from sagactl.core.notices import Answer
from sagactl.core.transitions import ACTIVE, FINISHED, RunStatus
from sagactl.core.values.model import from_stored_json
from sagactl.errors import NoSuchRunError, UsageError, needing_extra
from sagactl.journal import texts
from sagactl.journal.address import is_url
from sagactl.journal.records import (
    LAST,
    RUN_COLUMNS,
    BatchRecord,
    Message,
    PrunedRun,
    RunRecord,
    UsedKey,
    ids_starting,
    inputs_digest,
    marks,
    read_event,
    read_request,
    unreadable_event,
)
from sagactl.journal.store import FORMAT_VERSION, Store

UNFINISHED = "status NOT IN ('completed', 'compensated', 'abandoned')"
_PAUSED_BATCHES = "SELECT number FROM batches WHERE paused = 1"
GIVES_UP_KEY = (RunStatus.COMPENSATED, RunStatus.ABANDONED)


class InTheWayError(UsageError):
    """An earlier run keeps a new one from starting."""

    def __init__(self, message: str, *ways_out: str) -> None:
        super().__init__(message)
        # The commands to try instead.
        self.ways_out = list(ways_out)


class KeyConflictError(InTheWayError):
    """The key belongs to a run that had other inputs or steps."""


class KeyUsedError(UsageError):
    """The key's run has finished, and has since been pruned."""

    def __init__(self, run: RunRecord) -> None:
        super().__init__(
            f"key '{run.key}' belongs to run {run.id}, which is {run.status} and pruned"
        )
        self.run = run


class PrunedError(NoSuchRunError):
    """The run that was asked for has been pruned."""


class Reader:
    def __init__(self, store: Store, address: str) -> None:
        self.store = store
        self._address, self._is_closed = address, False
        self.path = store.name
        self.workspace = store.workspace
        self.rows = store.rows

    @classmethod
    def open(cls, address: str) -> "Reader":
        store: Store
        if is_url(address):
            with needing_extra("postgres"):
                from sagactl.journal.postgres.store import Postgres
            store = Postgres(address)
        else:
            from sagactl.journal.sqlite import Sqlite

            store = Sqlite(address)
        if 0 < store.version < FORMAT_VERSION:
            from sagactl.upgrades.journal_views import OlderJournal

            store = OlderJournal(store)
        return Reader(store, address)

    def close(self) -> None:
        self._is_closed = True
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def runs(self, where: str, parameters: Sequence[object] = ()) -> list[RunRecord]:
        """Like `rows` and every other method that takes SQL, it is only for this package."""
        rows = self.rows(f"SELECT {RUN_COLUMNS} FROM runs WHERE {where}", parameters)
        return [RunRecord(*row) for row in rows]

    def run(self, number: int) -> RunRecord:
        for record in self.runs("number = ?", [number]):
            return record
        raise UsageError("the run has been removed from the journal")

    def numbered(self, numbers: Sequence[int]) -> list[RunRecord]:
        """The runs with these numbers that still exist, in no particular order."""
        return self.runs(f"number IN ({marks(numbers)})", numbers)

    def newest(self, count: int) -> list[RunRecord]:
        return self.runs("1 = 1 ORDER BY number DESC LIMIT ?", [count])

    def with_id(self, run_id: str) -> RunRecord | None:
        return self._first("id = ?", [run_id])

    def with_key(self, key: str, saga: str) -> RunRecord | None:
        """The run that holds the key now, and has not passed it to a rerun."""
        runs = self.runs("key = ? AND saga = ?", [key, saga])
        return next((run for run in runs if not run.key_passed_by), None)

    def all_with_key(self, key: str) -> list[RunRecord]:
        """The runs of any saga that have or had the key."""
        return self.runs("key = ?", [key])

    def with_key_prefix(self, prefix: str, saga: str) -> RunRecord | None:
        """Any one run whose key starts so and goes on."""
        end = prefix[:-1] + chr(ord(prefix[-1]) + 1)
        return self._first("key > ? AND key < ? AND saga = ?", [prefix, end, saga])

    def used_key(self, key: str, saga: str) -> UsedKey | None:
        sql = "SELECT id, inputs, status FROM used_keys WHERE key = ? AND saga = ?"
        return next((UsedKey(*row) for row in self.rows(sql, [key, saga])), None)

    def pruned(self, where: str, parameters: Sequence[object]) -> list[PrunedRun]:
        """A pruned run is known only if it had a key. A key that was only barred has no id."""
        sql = f"SELECT id, saga, key, status FROM used_keys WHERE {where} AND id != '' LIMIT 10"
        return [PrunedRun(*row) for row in self.rows(sql, parameters)]

    def batches(self, where: str, parameters: Sequence[object] = ()) -> list[BatchRecord]:
        sql = f"SELECT {', '.join(BatchRecord.__struct_fields__)} FROM batches WHERE {where}"
        return [BatchRecord(*row) for row in self.rows(sql, parameters)]

    def batch(self, number: int) -> BatchRecord:
        return self.batches("number = ?", [number])[0]

    def find_batch(self, reference: str) -> BatchRecord | None:
        """The batch with this id or this start of one, if no run's id starts so too."""
        where, bounds = ids_starting(reference)
        found = self.batches(f"{where} LIMIT 2", bounds)
        if found and len(found) + len(self.runs(f"{where} LIMIT 2", bounds)) > 1:
            raise UsageError(f"'{reference}' starts several ids; type more of it")
        return found[0] if found else None

    def count_by_status(self, batch: BatchRecord) -> Counter[str]:
        sql = "SELECT status, count(*) FROM runs WHERE batch = ? GROUP BY status"
        return Counter(dict(self.rows(sql, [batch.number])))

    def numbers_of_batch(self, batch: int) -> tuple[int, int]:
        """Its first and last run. They were added in one transaction, so no other lies between."""
        ends = (f"(SELECT {end}(number) FROM runs WHERE batch = ?)" for end in ("min", "max"))
        return self.number_range(f"SELECT {', '.join(ends)}", [batch, batch])

    def number_range(self, sql: str, parameters: Sequence[object]) -> tuple[int, int]:
        """The two numbers that the query gives, or a range that holds none."""
        rows = self.rows(sql, parameters)
        return rows[0] if rows and rows[0][0] else (LAST, 0)

    def of_batch(self, batch: int) -> Iterator[RunRecord]:
        return self.oldest_first("batch = ?", [batch])

    def _first(self, where: str, parameters: Sequence[object]) -> RunRecord | None:
        return next(iter(self.runs(f"{where} LIMIT 1", parameters)), None)

    def find(self, reference: str) -> RunRecord:
        """The run with this id or this start of an id, or the `last` one."""
        if reference.strip().lower() == "last":
            found = self.newest(1)
        else:
            where, bounds = ids_starting(reference)
            found = self.runs(f"{where} LIMIT 4", bounds)
            if not found and len(pruned := self.pruned(where, bounds)) == 1:
                raise PrunedError(pruned[0].story)
        if len(found) > 1:
            some = ", ".join(record.id for record in found)
            raise UsageError(f"'{reference}' starts several ids ({some}); type more of it")
        if not found:
            raise NoSuchRunError(f"no run '{reference}' in {self.path}; see `sagactl history`")
        return found[0]

    def with_same_key(self, run: RunRecord) -> RunRecord | None:
        """The run that the new one's key stands for. Other inputs under a key are refused."""
        if run.key is None:
            return None
        if found := self.with_key(run.key, run.saga):
            refuse_other_inputs(run, found.id, inputs_digest(found), found.status)
        elif used := self.used_key(run.key, run.saga):
            refuse_other_inputs(run, used.id, used.inputs_digest)
            raise KeyUsedError(replace(run, id=used.id, status=used.status))
        return found

    def events(self, run: RunRecord, after: int = 0) -> list[Event]:
        sql = "SELECT seq, at, type, step, data FROM events WHERE run = ? AND seq > ? ORDER BY seq"
        try:
            events = [read_event(*row) for row in self.rows(sql, [run.number, after])]
            return [self.attached(run, e) if "result" in e.data else e for e in events]
        except (ValueError, TypeError, AttributeError) as error:
            raise unreadable_event(run, error) from None

    def attached(self, run: RunRecord, stored: Event) -> Event:
        """The event with a `StoredText` for each long text, which outlives this reader."""
        return texts.attached(run, stored, self._text_body)

    def _text_body(self, run: int, seq: int, field: str) -> object:
        with Reader.open(self._address) if self._is_closed else nullcontext(self) as reader:
            return texts.stored_body(reader.store, run, seq, field)

    def last_seq(self, run: RunRecord) -> int:
        """The number of the run's last event, or 0. It works on a damaged run too."""
        [(seq,)] = self.rows("SELECT coalesce(max(seq), 0) FROM events WHERE run = ?", [run.number])
        return int(seq)

    def definition(self, number: int) -> str:
        rows = self.rows("SELECT body FROM definitions WHERE number = ?", [number])
        return str(rows[0][0]) if rows else ""

    def definitions_like(self, fingerprint: str) -> list[tuple[int, str]]:
        """Several share a fingerprint if only a child saga was edited. Newest first."""
        sql = "SELECT number, body FROM definitions WHERE fingerprint = ? ORDER BY number DESC"
        return self.rows(sql, [fingerprint])

    def newest_definition(self) -> tuple[int, str] | None:
        """Its number and fingerprint, which change whenever a definition is added."""
        # The table also holds queued runs' environments, whose fingerprints have a space.
        sql = """SELECT number, fingerprint FROM definitions WHERE fingerprint NOT LIKE ?
            ORDER BY number DESC LIMIT 1"""
        return next(iter(self.rows(sql, ["% %"])), None)

    def definitions_with_secrets(self) -> list[str]:
        # A definition ends with the list of its secrets' names.
        sql = "SELECT body FROM definitions WHERE body LIKE ?"
        return [body for (body,) in self.rows(sql, ['%"]}'])]

    def has_message(self, run: RunRecord) -> bool:
        return bool(self.rows("SELECT 1 FROM inbox WHERE run = ?", [run.number]))

    def inbox(self) -> list[Message]:
        rows = self.rows("SELECT number, run, request FROM inbox ORDER BY number")
        return [Message(number, run, read_request(text)) for number, run, text in rows]

    def answers_for(self, run: RunRecord) -> list[Answer]:
        """Those that no process has acted on yet."""
        requests = (message.request for message in self.inbox() if message.run == run.number)
        return [request for request in requests if isinstance(request, Answer)]

    def is_alive(self, owner: str | None) -> bool:
        return owner is not None and self.store.is_alive(owner)

    def is_driven(self, run: RunRecord) -> bool:
        return self.is_alive(run.owner)

    def status(self, run: RunRecord) -> RunStatus:
        if run.status in ACTIVE and not self.is_driven(run):
            # Its process may have finished it, and gone, since the row was read.
            run = self.run(run.number)
            if run.status in ACTIVE and not self.is_driven(run):
                return RunStatus.INTERRUPTED
        return RunStatus(run.status)

    def last_to_lock(self, name: str) -> RunRecord | None:
        return self._first("number = (SELECT run FROM locks WHERE name = ?)", [name])

    def holds_lock(self, run: RunRecord) -> bool:
        """Whether the last run to take a lock has it. A finished one does while it is claimed."""
        return run.status not in FINISHED or self.is_driven(run)

    def oldest_first(self, where: str, parameters: Sequence[object]) -> Iterator[RunRecord]:
        after = 0
        clause = f"({where}) AND number > ? ORDER BY number LIMIT 512"
        while page := self.runs(clause, [*parameters, after]):
            yield from page
            after = page[-1].number

    def due(self, now: float) -> Iterator[RunRecord]:
        """The runs that a sweep should carry on, and that nobody is driving, most urgent first."""
        is_alive = cache(self.is_alive)
        with_message = {message.run for message in self.inbox()}
        yield from (run for run in map(self.run, with_message) if not is_alive(run.owner))
        for where, parameters in (
            ("status = 'compensating'", []),
            ("status = 'running'", []),
            ("status = 'stuck' AND due_at <= ?", [now]),
            ("status = 'paused' AND due_at <= ?", [now]),
            ("status = 'waiting' AND due_at <= ?", [now]),
            (f"status = 'queued' AND coalesce(batch, 0) NOT IN ({_PAUSED_BATCHES})", []),
        ):
            for run in self.oldest_first(f"{where} AND is_drill = 0", parameters):
                if run.number not in with_message and not is_alive(run.owner):
                    yield run


def refuse_other_inputs(
    new: RunRecord, earlier_id: str, earlier_digest: str, status: str = ""
) -> None:
    # Digests that 0.2.0 stored tell 20.0 from 20.
    if earlier_digest not in (inputs_digest(new), inputs_digest(new, from_stored_json)):
        rerun = f"rerun {earlier_id} -i NAME=VALUE"
        raise KeyConflictError(
            f"{f'line {new.line}: ' if new.line else ''}key '{new.key}' belongs to run "
            f"{earlier_id}, which had other inputs or steps; use another key, or the same ones",
            *([rerun] if status in GIVES_UP_KEY else [f"history {earlier_id}"] if status else []),
        )
