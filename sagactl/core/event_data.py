"""The data of each event, as the journal stores it. `EventType` says which event has which.

An event about a whole run may also hold `environment`, which no rule reads.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired, TypedDict

from sagactl.core.values.json_types import Fields, Value

STREAMS: tuple[Literal["stdout", "stderr"], ...] = ("stdout", "stderr")


class Result(TypedDict, total=False):
    """What an attempt was answered: a request's fields, a command's, or a published event's."""

    status: int
    headers: dict[str, str]
    text: str
    # Of the file that a request saved, or else sent.
    path: str
    size: int
    sha256: str
    pages: int
    exit_code: int | None
    stdout: str
    stderr: str
    # The line ending that was taken off `stdout`, if it was not one newline.
    ending: str
    event: str
    id: str
    sequence: int
    # Only of a reading that can tell by itself: whether its step has changed the thing.
    acted: bool | None

    # The fetched secrets that its call sent as data, each with a check of its value.
    handed: dict[str, str]
    # The fields that were cut short or withheld, and why.
    incomplete: dict[str, str]


class Nothing(TypedDict):
    pass


class Start(TypedDict):
    deadline: NotRequired[float]
    parent_span: NotRequired[str]
    trace_flags: NotRequired[str]
    trace_state: NotRequired[str]


class Resumption(TypedDict):
    by: str
    retry: bool
    note: NotRequired[str]
    deadline: NotRequired[float]


class Halt(TypedDict):
    then: str
    error: NotRequired[str]


class Epilogue(TypedDict, total=False):
    """For `finally` and `escalate` to pass on. Recorded, so that each retry says the same."""

    host: str
    journal: str
    next: str


class Finalizing(Epilogue):
    status: str
    outputs: Fields


class Parking(TypedDict):
    until: float | None


class Interruption(TypedDict):
    signal: int
    paused: bool


class Trouble(TypedDict):
    error: NotRequired[str | None]


class Stuck(TypedDict):
    retry_at: float


class Outputs(TypedDict):
    outputs: NotRequired[Fields]
    # Only of a run: why the saga's `expect` does not hold.
    error: NotRequired[str]


class Signed(TypedDict):
    by: str
    note: str


class Amendment(Signed):
    diff: str
    # The steps whose compensation was changed while it was in flight.
    replaced: NotRequired[list[str]]
    # The definition that it replaces, if a command which that one started is in flight.
    earlier: NotRequired[str]


class UndoRequest(Signed):
    force: bool


class Refusal(TypedDict):
    error: str
    request: Fields


class BlockStart(TypedDict):
    # For a loop, and for a child saga.
    items: NotRequired[Sequence[Value]]
    inputs: NotRequired[Fields]
    max_failures: NotRequired[int]
    concurrency: NotRequired[int]


class Wait(TypedDict):
    until: float
    reason: Literal["backoff", "poll", "sleep"]


class ActionName(TypedDict):
    direction: str
    # Which of the step's compensations, or which probing.
    index: NotRequired[int]
    # Which of a snapshot's readings.
    moment: NotRequired[str]


class Hold(ActionName):
    origin: str


class Check(TypedDict):
    # None if the probe could not tell.
    exists: bool | None
    # Only of a snapshot.
    moment: NotRequired[str]


class Finding(TypedDict):
    happened: bool | None
    # Only of a snapshot, whose answer is kept as how the step left its thing.
    exists: NotRequired[bool]


class Resolution(TypedDict):
    verdict: str
    by: NotRequired[str]
    note: NotRequired[str]
    result: NotRequired[Mapping[str, object]]
    sensitive: NotRequired[bool]


class Failure(TypedDict):
    error: str | None
    then: str
    tolerated: bool
    # It turns back with something to undo, and the run cannot complete until that is done.
    owes: NotRequired[bool]


class Undone(TypedDict):
    # No compensation's `when` held.
    skipped: NotRequired[bool]
    # Its snapshot reads as it did before the step.
    verified: NotRequired[bool]


class StuckStep(TypedDict):
    error: NotRequired[str]
    # Whether the steps before it stay in place.
    holds: bool
    # Its undo could overwrite someone else's change, so a person must decide.
    asks: NotRequired[bool]


class Question(TypedDict):
    prompt: str
    until: NotRequired[float]


class Reply(Signed):
    approved: bool
    answered_at: float
    inputs: NotRequired[Fields]


class AttemptStart(ActionName):
    attempt: int
    key: str
    round: NotRequired[int]
    # The `boot_id` of the process that started a command.
    site: NotRequired[str]


class AttemptEnd(TypedDict, total=False):
    """A plain success leaves out its ending and its facts: applied, ended and ours."""

    ending: str
    result: Result
    error: str
    retry_after_s: float
    is_final: bool
    # "reading" is for a snapshot's, most of which is no secret.
    sensitive: bool | Literal["reading"]
    # These two are of this attempt.
    effect: str
    activity: str
    # This is the step's, from now on.
    owner: str
