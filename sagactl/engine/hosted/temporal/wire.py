"""What passes between the command line, the workflow and the workers.

A run's own data goes as JSON text of our making, since Temporal's converter reorders keys.
"""

import json
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import asdict
from temporalio.client import WorkflowHandle

from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.values.model import to_json
from sagactl.journal.records import RunRecord
from sagactl.upgrades.attempts import outcome_of

WORKFLOW, LOCK_WORKFLOW = "sagactl", "sagactl-lock"
ATTEMPT, DECIDE, READ_EARLIER = "sagactl-attempt", "sagactl-decide", "sagactl-read-earlier"
READ_TARGETS = "sagactl-read-targets"
# The type of an activity's failure that did nothing, so that another worker may try it.
UNFIT = "UnfitWorker"

Handle = WorkflowHandle[object, object]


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
    # To carry on a run whose workflow has closed: the execution that has its events.
    earlier: str | None = None
    # Whether its history holds its decisions from the start. The first release's do not.
    records: bool = True
    # Whether it must have a key for sensitive results, and ask for the credentials that its
    # commands get. A run of the first release cannot be amended, and carries on without.
    is_guarded: bool = True
    # The server's address, as whoever started the run gave it.
    address: str = ""

    def encode(self) -> str:
        return to_json(self._asdict() | {"record": asdict(self.record)})

    @classmethod
    def decode(cls, text: str) -> Self:
        fields, first = json.loads(text), {"records": False, "is_guarded": False}
        return cls(**first | fields | {"record": RunRecord(**fields["record"])})


async def read_start(handle: Handle) -> tuple[Start, str]:
    """A workflow's input and its task queue, which the server can give with no worker."""
    first = await anext(handle.fetch_history_events(page_size=1))
    started = first.workflow_execution_started_event_attributes
    return Start.decode(json.loads(started.input.payloads[0].data)), started.task_queue.name


@dataclass(frozen=True)
class Page:
    """A piece of an earlier execution's events, which are written one to a line.

    It may end in the middle of a line, as one event can be more than Temporal lets through.
    """

    text: str
    has_more: bool


class Waiting(NamedTuple):
    """Why a workflow waits. No event of its run says so, and it is kept in the memo."""

    # Nothing is being driven, and no request waits.
    is_resting: bool = False
    # It was turned away, because another run has its lock.
    is_locked_out: bool = False
    # Why it cannot go on for now.
    holdup: str | None = None


class Order(Struct, frozen=True):
    """Names the attempt that an activity makes. Its worker reads the rest from the history."""

    step: str
    seq: int
    timeout_s: float
    adopted: bool
    most_bytes: int


def encode_fields(fields: "Outcome | Order") -> str:
    return to_json(asdict(fields))


def read_outcome(text: str) -> Outcome:
    fields = json.loads(text)
    if "ending" not in fields:
        return outcome_of(Effect(fields["effect"]), fields)
    return Outcome(Ending(fields["ending"]), *map(fields.get, Outcome.__struct_fields__[1:]))
