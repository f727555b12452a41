"""What passes between the command line, the workflow and the workers.

A run's own data goes as JSON text of our making, since Temporal's converter reorders keys.
"""

import json
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple, Self

from temporalio.client import WorkflowHandle

from sagactl.core.events import Event, EventType
from sagactl.journal.records import RunRecord, to_json

WORKFLOW, LOCK_WORKFLOW = "sagactl", "sagactl-lock"
ATTEMPT, READ_EARLIER = "sagactl-attempt", "sagactl-read-earlier"
# An activity's failure of this type did nothing, and another worker may do better.
UNFIT = "UnfitWorker"

Handle = WorkflowHandle[Any, Any]


def workflow_id(run_id: str) -> str:
    return f"sagactl-{run_id}"


def lock_id(name: str) -> str:
    return f"sagactl-lock-{sha256(name.encode()).hexdigest()[:32]}"


class Start(NamedTuple):
    """A workflow's input. It holds no secret, only the tokens that stand for them."""

    record: RunRecord
    definition: str
    max_wait_s: float
    wait_lock_s: float = 0.0
    parent_span: str | None = None
    # To compensate a completed run: the execution that has its events.
    earlier: str | None = None

    def encode(self) -> str:
        return to_json(self._asdict() | {"record": self.record._asdict()})

    @classmethod
    def decode(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"record": RunRecord(**fields["record"])})


async def read_start(handle: Handle) -> tuple[Start, str]:
    """A workflow's input and its task queue, which the server can give with no worker."""
    first = await anext(handle.fetch_history_events(page_size=1))
    started = first.workflow_execution_started_event_attributes
    return Start.decode(json.loads(started.input.payloads[0].data)), started.task_queue.name


@dataclass(frozen=True)
class Page:
    """A piece of a run's log, which has a line for each event, and where the run stands.

    It may end in the middle of a line, as one event can be more than Temporal lets through.
    """

    text: str
    has_more: bool
    # Nothing is being driven, and no request waits.
    is_resting: bool
    # It was turned away, because another run has its lock.
    is_locked_out: bool = False
    # Why it cannot go on for now, if no event says so.
    holdup: str | None = None


def log_line(event: Event) -> bytes:
    return f"{to_json(event)}\n".encode("ascii")


class LogReader:
    """Turns the pieces of a log back into events."""

    def __init__(self) -> None:
        self.position = 0
        self._unfinished = ""

    def events_in(self, text: str) -> list[Event]:
        self.position += len(text)
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        rows = map(json.loads, lines)
        return [Event(seq, at, EventType(type), step, data) for seq, at, type, step, data in rows]


class Order(NamedTuple):
    """Names the attempt that an activity makes. Its worker reads the rest from the workflow."""

    step: str
    seq: int
    timeout_s: float
    adopted: bool
    most_bytes: int


def encode_fields(fields: Any) -> str:
    return to_json(fields._asdict())
