"""What passes between a state machine, the workers and whoever follows an execution.

A run's own data goes as text of our making, since JSONata rounds numbers. Its events travel with
the execution as a *log*: compressed chunks, each followed by a space. A branch has a log of its
own, which is added to the one around it when all the branches have ended.
"""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import NamedTuple, NotRequired, TypedDict

from msgspec.structs import asdict, astuple, replace

from sagactl.core.events import Event, stored_event
from sagactl.core.notices import Answer
from sagactl.core.values.model import from_stored_json, to_json
from sagactl.journal.records import RunRecord, request_json

HEARTBEAT_S = 10
# A state's `Retry` repeats only these kinds of action, this often at most. Other repeats go through
# a Wait state.
RETRIED_KINDS, MOST_RETRIES = ("http", "publish"), 20
# An answer goes into the next task's input, beside the run's events, so a longer one is cut.
MOST_ANSWER_BYTES = 8 * 2**10
MOST_SENT_CHARS = MOST_ANSWER_BYTES + len('{"output":}') + 1
LONG_ANSWER = "the answer is over the limit of 8 KiB on Step Functions"

# How an execution fails. One that succeeds has completed.
COMPENSATED, PAUSED, STUCK = "sagactl.Compensated", "sagactl.Paused", "sagactl.Stuck"
# The execution's input was refused, and nothing was done.
NOT_STARTED = "sagactl.NotStarted"

# How a task fails. The cause of each is a `Report`.
STEP_FAILED, STEP_IN_DOUBT = "sagactl.StepFailed", "sagactl.StepInDoubt"
UNDO_FAILED = "sagactl.UndoFailed"
# The run has left the chain that the task is in.
STOPPED = "sagactl.Stopped"
# The step needs another task: after a sleep, for a poll, or to try again.
AGAIN = "sagactl.Again"
NEEDS_ANSWER = "sagactl.NeedsAnswer"
# The next two have plain text for a cause. Here an attempt had no effect, and `Retry` repeats it.
NO_EFFECT = "sagactl.NoEffect"
# The worker cannot say what it did, which counts the same as its silence.
LOST = "sagactl.Lost"
# The execution was redriven. No state catches this, so it fails again.
REDRIVEN = "sagactl.Redriven"


class Resources(NamedTuple):
    """What a state machine names. The defaults are for CloudFormation or Terraform to fill in."""

    activity_arn: str = "${SagactlActivityArn}"
    # Gets a `Question` for each approval.
    queue_url: str = "${SagactlQueueUrl}"


class Turn(TypedDict, total=False):
    """What one state passes to the next."""

    # The chain that goes on (forward, compensation, finally, escalate), or the run's last status.
    next: str
    # The nodes of the blocks around the step that is next.
    within: list[str]
    # The paths of the branches or items that are next. A branch that is not has an empty one.
    wave: list[str]
    # How long to wait, or how long an approval is open.
    seconds: int
    # The approval that is open, and its prompt.
    step: str
    prompt: str
    # What has gone wrong, for people.
    error: str
    # A completed run's outputs, masked, as JSON.
    outputs: str
    # Why the last worker could not do the task, and how many in a row could not.
    unfit: str
    times_unfit: int
    # An earlier task for this step was taken, and never answered.
    lost: bool
    # How many attempts `Retry` had repeated by then.
    retried: int
    # What came back for an approval's token, and when: JSON that has its `output` or `failure`.
    sent: str
    sent_at_ms: int


class Task(TypedDict):
    """An activity's input."""

    # The definition, packed.
    saga: str
    # Only in the first task: the execution's input. The others have `record`.
    start: NotRequired[object]
    record: NotRequired[str]
    # The node of the graph that it is for. With none, it only finds out what is next.
    node: NotRequired[str]
    # The log of the run, and of each branch that the task is in.
    logs: NotRequired[list[str]]
    # The path of its branch.
    branch: NotRequired[str]
    last: NotRequired[Turn]
    retried: NotRequired[int]
    redrives: NotRequired[int]


class Report(TypedDict):
    """An activity's output, or the cause of its failure."""

    turn: Turn
    # The log becomes its first `keep` characters and then `tail`, whose last events are `new`.
    keep: int
    tail: str
    new: int
    # Only from the first task.
    record: NotRequired[str]


class Reply(NamedTuple):
    """For SendTaskSuccess or, if it has an error, SendTaskFailure with the text as its cause."""

    text: str
    error: str | None = None


class Question(TypedDict):
    """An approval's message. The history has it too, as the task's `MessageBody`."""

    execution: str
    step: str
    prompt: str
    token: str


def pack(text: str) -> str:
    return b64encode(zlib.compress(text.encode())).decode()


def unpack(packed: str) -> str:
    return zlib.decompress(b64decode(packed)).decode()


class Chunk(NamedTuple):
    # How many tasks made these events, from which the length of the history is estimated.
    tasks: int
    # The events, sealed. Their numbers mean nothing, as each branch counts for itself.
    events: list[Event]

    def encode(self) -> str:
        return pack(to_json([self.tasks, [astuple(event)[1:] for event in self.events]])) + " "


def read_log(log: str) -> Chunk:
    tasks, events = 0, list[Event]()
    for packed in log.split():
        count, rows = from_stored_json(unpack(packed))
        tasks += count
        events += [stored_event(0, *row) for row in rows]
    return Chunk(tasks, events)


def numbered(events: Iterable[Event], after: int = 0) -> list[Event]:
    return [replace(event, seq=seq) for seq, event in enumerate(events, after + 1)]


def read_report(text: str, error: str | None = None) -> Report | None:
    """The report in an activity's output or in its failure's cause. None for other failures."""
    reported = (STEP_FAILED, STEP_IN_DOUBT, UNDO_FAILED, STOPPED, AGAIN, NEEDS_ANSWER)
    report: Report | None = json.loads(text) if error is None or error in reported else None
    return report


def new_events(report: Report) -> list[Event]:
    """The events that a task added. In the order of the history, these are the run's events."""
    return read_log(report["tail"]).events[-report["new"] :] if report["new"] else []


def encode_record(record: RunRecord) -> str:
    return to_json(asdict(record))


def read_record(text: str) -> RunRecord:
    return RunRecord(**json.loads(text))


def start(record: RunRecord, parent_span: str | None = None) -> str:
    """An execution's input, from `sagactl run`. Anyone else gives `{"inputs": {...}}`."""
    return json.dumps({"record": encode_record(record), "parent_span": parent_span})


def answer(sealed: Answer) -> str:
    """The output for the token of a `Question`."""
    return json.dumps({"answer": request_json(sealed)})
