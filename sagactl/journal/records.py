"""The journal's rows, and how events and messages are written in them."""

import json
import math
from collections.abc import Callable, Sequence, Sized
from decimal import Decimal
from hashlib import sha256
from typing import get_args

from msgspec import Struct
from msgspec.json import Encoder
from msgspec.structs import asdict

from sagactl.core.events import Event, stored_event
from sagactl.core.notices import Request
from sagactl.core.transitions import ACTIVE
from sagactl.core.values.model import fingerprint_json, from_stored_json, to_json
from sagactl.errors import JournalError
from sagactl.secrets.masking.tokens import shown

_REQUESTS = {kind.__name__: kind for kind in get_args(Request)}
_encode = Encoder(decimal_format="number").encode
# A cast drops the fraction in SQLite, and rounds it in PostgreSQL.
CREATED_SECOND = """(CAST(created_at AS BIGINT)
    - CAST(CAST(created_at AS BIGINT) > created_at AS INT))"""
# Greater than any row's number.
LAST = 2**62


class RunRecord(Struct, frozen=True, order=True):
    """A row of `runs`. Its status, error and due time repeat what the run's events say."""

    # Orders the runs, and stands for this one in other tables.
    number: int
    id: str
    saga: str
    definition: int
    # JSON, sealed.
    inputs: str
    trace_id: str
    created_at: float
    updated_at: float
    status: str = "queued"
    error: str | None = None
    due_at: float | None = None
    key: str | None = None
    lock: str | None = None
    # Its batch, and its line in the batch's file.
    batch: int | None = None
    line: int | None = None
    # A rehearsal: it is not counted, and no sweep carries it on.
    is_drill: int = 0
    # The process that drives it. Each claim raises the epoch, which every append must match.
    owner: str | None = None
    epoch: int = 0
    started_by: str | None = None
    # The options that left some of its steps out.
    choice: str | None = None
    # The ids of the run that it repeats, and of the one that repeats it.
    rerun_of: str | None = None
    rerun_as: str | None = None
    # Its own id, once a rerun has taken over its key. It is part of the unique index of keys.
    key_passed_by: str = ""
    # When it left the queue.
    started_at: float | None = None

    def took_s(self, status: str, now: float) -> float | None:
        """How long it ran, or has so far. Only the caller's status shows an interruption."""
        if self.started_at is None:
            return None
        return (now if status in (*ACTIVE, "waiting") else self.updated_at) - self.started_at


RUN_COLUMNS = ", ".join(f"runs.{name}" for name in RunRecord.__struct_fields__)


class BatchRecord(Struct, frozen=True):
    number: int
    id: str
    saga: str
    # Of the saga's name and every row, to know the same batch again.
    digest: str
    concurrency: int
    created_at: float
    # A person stopped it, so no sweep starts its queued runs.
    paused: int = 0


class StatusRow(Struct, frozen=True):
    """The columns of a run that follow from its events."""

    status: str
    error: str | None
    due_at: float | None
    # None leaves it as it is.
    started_at: float | None = None


class UsedKey(Struct, frozen=True):
    """A row of `used_keys`: what is left of a pruned run that had a key."""

    id: str
    inputs_digest: str
    status: str


class PrunedRun(Struct, frozen=True):
    id: str
    saga: str
    key: str
    status: str

    @property
    def story(self) -> str:
        return (
            f"run {self.id} of {self.saga}, with key '{shown(self.key)}', is {self.status} and has "
            "been pruned; its key stays used, and only an export of it can still be read"
        )


class Message(Struct, frozen=True):
    number: int
    run: int
    request: Request


def unreadable_event(run: RunRecord, why: object) -> JournalError:
    return JournalError(f"run {run.id} is damaged: an event is unreadable ({why})")


def _whole_if_it_can(text: str) -> int | Decimal:
    number = Decimal(text)
    is_whole = number.adjusted() < 100 and number == number.to_integral_value()
    return int(number) if is_whole else number


_by_value = json.JSONDecoder(parse_float=_whole_if_it_can).decode


def inputs_digest(run: RunRecord, read: Callable[[str], object] = _by_value) -> str:
    """It covers the choice of steps too: a run that takes other steps is not the same job."""
    text = fingerprint_json(read(run.inputs)) + (run.choice or "")
    return sha256(text.encode()).hexdigest()[:32]


def marks(values: Sized) -> str:
    """An SQL placeholder for each value."""
    return ", ".join("?" * len(values))


def insert_sql(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)})"


def event_row(run: int, event: Event) -> tuple[object, ...]:
    try:
        data = _encode(event.data).decode()
    except (TypeError, UnicodeError):
        data = to_json(event.data)  # A number's own digits, or bytes that were not UTF-8.
    return run, event.seq, event.at, str(event.type), event.step, data


def read_event(seq: int, at: float, type: str, step: str | None, data: str) -> Event:
    return stored_event(seq, at, type, step, from_stored_json(data))


def request_json(request: Request) -> str:
    return to_json({"type": type(request).__name__, **asdict(request)})


def read_request(text: str) -> Request:
    fields = {k: tuple(v) if isinstance(v, list) else v for k, v in from_stored_json(text).items()}
    request: Request = _REQUESTS[fields.pop("type")](**fields)
    return request


def ids_starting(reference: str) -> tuple[str, list[str]]:
    """A condition and its parameters. An empty reference matches nothing."""
    prefix = storable(reference.strip().lower())
    return "id >= ? AND id < ?", [prefix, prefix and f"{prefix}zzz~"]


def storable(text: str) -> str:
    """For a column that is searched, not replayed: databases refuse NULs and broken Unicode."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def urgency(until: float | None, now: float) -> tuple[bool, float]:
    """Sorts open approvals: the nearest deadline first, and those that have expired last."""
    return until is not None and until <= now, until or math.inf
