"""A compiled saga: a series-parallel graph of steps, held as a tree of blocks.

A plan is shared by all runs of a saga and never changes.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Protocol, TypeVar

from msgspec import Struct, field

from sagactl.core.entity import Entity
from sagactl.core.event_data import BlockStart
from sagactl.core.values.json_types import Fields
from sagactl.errors import SagactlError

T = TypeVar("T")
# What an expression can name: `inputs`, `steps` and so on.
Names = Mapping[str, object]
# Fills in its expressions, and gives a T.
Template = Callable[[Names], T]


class ExpressionError(SagactlError):
    """An expression has no value, or not one that fits where it stands."""


class MissingError(ExpressionError, KeyError):
    """A name is undefined. Unlike other errors, `default` and `is defined` can catch this one."""

    def __str__(self) -> str:
        return str(self.args[0])


class UnknownYetError(ExpressionError):
    """Raised by the names of a run that has not started. The expression becomes a placeholder."""


class Placeholder(str):
    """Text that stands, in whole or in part, for a value that is not known yet."""


def has_placeholder(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_placeholder, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Placeholder)


class Condition(Protocol):
    @property
    def source(self) -> str: ...

    def __call__(self, names: Names, /) -> bool: ...

    def is_known(self, names: Names, /) -> bool: ...

    def evidence(self, names: Names, /, *roots: str) -> Sequence[tuple[str, object]]:
        """The parts of these names that it reads, and their values."""


class Kind(StrEnum):
    ACTION = "action"
    SLEEP = "sleep"
    APPROVAL = "approval"
    ASSERT = "assert"
    SEQUENCE = "steps"
    PARALLEL = "parallel"
    LOOP = "foreach"
    SAGA = "saga"


# The blocks in which a child waits for those before it.
ORDERED = (Kind.SEQUENCE, Kind.SAGA)


class IfExists(StrEnum):
    KEEP = "keep"
    FAIL = "fail"
    REPLACE = "replace"
    # No file says this. It is for a PUT whose undo deletes: that undo then waits for a person.
    ASK = "ask"


class Moment(StrEnum):
    """When a snapshot is read."""

    BEFORE = "before"
    AFTER = "after"
    # Before each attempt at the undo, and once the undo has ended.
    NOW = "now"
    UNDONE = "undone"


class Closing(StrEnum):
    """Why a step closes its group. Its action is also its undo, and that comes after the others."""

    # It runs after a change in the group, and again after that change is undone.
    ON_CHANGE = "on_change"
    # It runs once, whether the group completes, is stepped over or is undone.
    FINALLY = "finally"


class Policy(StrEnum):
    """What follows a step's failure. Where several meet in a block, the first of these wins."""

    COMPENSATE = "compensate"
    UNDO = "undo"
    PAUSE = "pause"
    CONTINUE = "continue"


class Retry(Struct, frozen=True):
    attempts: int
    backoff_s: float = 0.5
    factor: float = 2.0
    max_backoff_s: float = 30.0

    def delay_s(self, failures: int, jitter: float) -> float:
        """The wait after so many failures; `jitter`, from 0 to 1, takes off up to a quarter."""
        # In logarithms, so that attempt 2,000 cannot overflow.
        growth = math.exp(min((failures - 1) * math.log(self.factor), 100.0))
        return min(self.backoff_s * growth, self.max_backoff_s) * (1 - jitter / 4)


class Poll(Struct, frozen=True):
    until: Condition
    every_s: float
    timeout_s: float


class Action(Struct, frozen=True):
    kind: str
    # Gives the request or the command, with every placeholder filled in.
    render: Template[object]
    timeout_s: float
    retry: Retry
    idempotent: bool
    ok: frozenset[int] = frozenset()
    refused: frozenset[int] = frozenset()
    atomic: bool = True
    sensitive: bool = False
    expect: Condition | None = None
    poll: Poll | None = None
    needs_own_result: bool = False
    # For a request: gives the scheme, host and port that it goes to.
    origin: Template[str] | None = None
    # The saga's fetched secrets, by name.
    sources: "Mapping[str, Source] | None" = None
    # For a request: how long past its timeout its answer is still listened for.
    settle_s: float = 0.0
    # Its script or command line, as written.
    program: str = ""
    # The script, if how far it gets decides what its failure leaves.
    watched_script: str = ""
    # The file says that a script which stops halfway is merely in doubt.
    is_halfway_a_doubt: bool = False
    # It asks, before its step's action, whether the thing exists.
    is_look: bool = False
    # For a snapshot: which of its readings this is.
    moment: Moment | None = None
    # Further statuses that mean "not now".
    not_now: frozenset[int] = frozenset()
    # Only the status of its reply is kept. The rest is nobody's to read, and may hold passwords.
    drops_reply: bool = False
    # For a probe: holds of a result that means "it is not there".
    absent: Condition | None = None
    # For a compensation.
    when: Condition | None = None
    # Its `when` reads the step's status or exit code, which a step in doubt can have too.
    when_reads_code: bool = False
    # It runs a process, which a later runner can adopt.
    is_command: bool = False
    # That process is on another host or is another user's, and its sender adopts it there.
    is_remote: bool = False


class Snapshot(Struct, frozen=True):
    """A probe that keeps its answers. Its step's `look` and `probe` are its first two readings."""

    readings: Mapping[Moment, Action]
    # Picks what is compared out of `result`.
    value: Template[object]
    # For `restore`: gives what the step sends, by which its change is told from the others.
    sent: Template[object] | None = None
    # The saga says what to compare, so a command's last line break does not count.
    is_picked: bool = False


class Source(Struct, frozen=True):
    """Where a fetched secret comes from."""

    action: Action
    # Picks the secret out of `result`.
    value: Template[object]
    # Gives how long an answer lasts, from `result`. None is for good.
    ttl_s: Template[float] | None
    # The other fetched secrets that its command reads as variables.
    variables: tuple[str, ...]


class Step(Entity):
    id: str
    kind: Kind
    when: Condition | None = None
    # None leaves the choice to the blocks around the step.
    on_failure: Policy | None = None
    continue_when_stuck: bool = False
    pivot: bool = False
    # As it was written, for an amendment to be compared with.
    spec: Mapping[str, object] = field(default_factory=dict)

    # An action.
    action: Action | None = None
    compensations: tuple[Action, ...] = ()
    probe: Action | None = None
    look: Action | None = None
    snapshot: Snapshot | None = None
    # It only reads, or its author says that it leaves nothing to undo.
    is_harmless: bool = False
    # Its undo finds what it made by `step.key` alone.
    is_undone_by_key: bool = False
    # That is the only reason why it may be sent again.
    is_repeated_by_key: bool = False
    # Its undo can reach nothing that the run did not make, or its author does not mind.
    owns_what_it_undoes: bool = False
    if_exists: IfExists | None = None
    # It asks to create a thing, and its undo deletes whatever has that name.
    deletes_by_name: bool = False
    closes: Closing | None = None

    # A block. A loop has one child, its body.
    children: tuple["Step", ...] = ()
    concurrency: int = 1
    # For a loop: how many of so many items may fail. Worked out each time that it is started.
    max_failures: Callable[[Names, int], int | None] | None = None
    # The same for how many may run at once, where the file does not give a number.
    width: Callable[[Names, int], int | None] | None = None
    # A group that no file has: it holds one step and that step's `on_change`.
    is_wrapper: bool = False

    # Each is worked out once, as the step starts, and frozen in the journal.
    start_values: Template[BlockStart] | None = None
    # Gives `seconds` or `until`.
    sleep: Template[Mapping[str, float]] | None = None
    prompt: Template[str] | None = None
    timeout_s: float | None = None
    # The inputs that a yes must come with.
    required_inputs: tuple[str, ...] = ()

    # An assertion.
    condition: Condition | None = None

    # A saga, be it the root or a child.
    outputs: Template[Fields] | None = None
    cleanup: tuple["Step", ...] = ()

    @property
    def looks_first(self) -> bool:
        return self.snapshot is not None or self.if_exists not in (None, IfExists.REPLACE)


class Breaker(Struct, frozen=True):
    failures: int = 10
    # It doubles, up to the longest, each time the call that is let through fails.
    cooldown_s: float = 0.5
    longest_cooldown_s: float = 30.0


class Limits(Struct, frozen=True):
    """For each HTTP origin."""

    concurrency: int | None = None
    breaker: Breaker | None = Breaker()


class Plan(Struct, frozen=True):
    name: str
    root: Step
    deadline_s: float | None = None
    key: Template[str] | None = None
    lock: Template[str] | None = None
    limits: Limits = Limits()
    escalation: tuple[Step, ...] = ()
    expect: Condition | None = None
