"""What passes between the command line, the workflow and the workers, and Temporal's limits on it.

Everything goes as JSON text of our own making, since Temporal's converter reorders keys.
"""

import json
from hashlib import sha256
from typing import Any, NamedTuple, Self

from sagactl.core.events import Event, EventType
from sagactl.journal.records import RunRecord, to_json

WORKFLOW, LOCK_WORKFLOW = "sagactl", "sagactl-lock"
ATTEMPT, READ_EARLIER = "sagactl-attempt", "sagactl-read-earlier"
# An activity's failure of this type did nothing, and another worker may do better.
UNFIT = "UnfitWorker"

# Temporal ends a workflow at 51,200 events or 50 MB, and refuses a payload of 2 MB.
MAX_PAYLOAD_BYTES = 2**20
MAX_RESULT_BYTES = 256 * 2**10
MAX_ACTIONS = 2500
MOST_IN_FLIGHT = 64


class Budget(NamedTuple):
    events: int
    size: int


# Going forward stops early enough to leave room for undoing all that was done.
FORWARD_BUDGET = Budget(18_000, 12 * 10**6)
WHOLE_BUDGET = Budget(48_000, 45 * 10**6)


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


class Page(NamedTuple):
    """A workflow's answer to "what has happened since event N?"."""

    events: list[Event]
    has_more: bool
    # Nothing is being driven, and no request waits.
    is_resting: bool
    # It was turned away, because another run has its lock.
    is_locked_out: bool
    # Only for a reader that starts from the beginning.
    start: str | None

    def encode(self) -> str:
        return to_json(self)

    @classmethod
    def decode(cls, text: str) -> Self:
        rows, *rest = json.loads(text)
        events = [Event(seq, at, EventType(type), step, data) for seq, at, type, step, data in rows]
        return cls(events, *rest)


class Order(NamedTuple):
    """Names the attempt that an activity makes. Its worker reads the rest from the workflow."""

    step: str
    seq: int
    timeout_s: float
    adopted: bool
    most_bytes: int


def encode_fields(fields: Any) -> str:
    return to_json(fields._asdict())
