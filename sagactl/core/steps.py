"""The state of one step in one run."""

from collections.abc import Collection, Iterator, Mapping
from enum import Enum

from msgspec import Struct, field
from msgspec.structs import replace

from sagactl.core.calls import Role
from sagactl.core.entity import Entity
from sagactl.core.event_data import AttemptStart, Reply, Result
from sagactl.core.events import EventOf
from sagactl.core.outcomes import Activity, Again, Effect, Ending, Outcome, Owner
from sagactl.core.plan import Action, Moment, Policy, Step
from sagactl.core.transitions import Status
from sagactl.core.values.json_types import Fields

# A request that has had no answer for so long is no longer expected to take effect.
LANDING_WINDOW_S = 600.0


class Kept(Enum):
    """Why a step's undo is not run, although something is or may be there."""

    EXISTED = "existed"
    TOLD = "told"
    CONDITION = "condition"


class Scope(Entity):
    """Where step ids are looked up: a saga, one item of a loop, or one pass of `finally`."""

    inputs: Fields
    outer: "Scope | None" = None
    # Put around an id to make the step's path, which is unique in the run.
    prefix: str = ""
    suffix: str = ""
    # `item` and `index`, inside a loop.
    loop: Fields | None = None
    steps: dict[str, "StepState"] = field(default_factory=dict)


class Attempts(Entity):
    """The attempts at one action: the forward one, the probe, or one of the compensations."""

    role: Role
    action: Action
    index: int = 0
    round: int = 0
    count: int = 0
    # Counted against the retry budget; a resume of a paused or stuck run clears it.
    failures: int = 0
    # How many in a row have ended in a trouble of sagactl's own.
    losses: int = 0
    # The latest effect other than none, and the gravest activity since the last success.
    effect: Effect = Effect.NONE
    activity: Activity = Activity.ENDED
    # An amendment has put another action in the place of the one that is in flight.
    is_replaced: bool = False
    # It was sent again while it may have acted.
    was_repeated: bool = False
    # When a request was last left with no answer from its service.
    unanswered_at: float = 0.0
    # A person said to repeat it although it is not idempotent. Good for one attempt.
    may_repeat: bool = False
    first_at: float | None = None
    open_attempt: EventOf[AttemptStart] | None = None
    outcome: Outcome | None = None

    @property
    def goes_forward(self) -> bool:
        return self.role is Role.FORWARD or self.action.is_look

    @property
    def goes_back(self) -> bool:
        return self.role is Role.COMPENSATION or self.action.moment in (Moment.NOW, Moment.UNDONE)

    @property
    def is_unbuilt(self) -> bool:
        return self.outcome is not None and self.outcome.ending is Ending.UNBUILT

    @property
    def was_lost(self) -> bool:
        """Whether the latest one ended in a trouble of sagactl's own, such as a crash."""
        return self.outcome is not None and self.outcome.again is Again.FOR_FREE

    def may_land_after(self, time: float) -> bool:
        is_open = self.activity is Activity.MAY_LAND
        return is_open and time - self.unanswered_at < LANDING_WINDOW_S

    def start_afresh(self) -> None:
        self.failures, self.losses, self.first_at = 0, 0, None


class Reading(Struct, frozen=True):
    exists: bool
    result: Mapping[str, object]


class Readings(Entity):
    """What a step's snapshot has found."""

    before: Reading
    # The latest of all, and the one that shows what the step did.
    now: Reading
    after: Reading | None = None
    has_changed: bool = False
    # The events that took in `before`, started the latest reading, and ended the undo.
    before_seq: int = 0
    asked_seq: int = 0
    undone_seq: int = 0
    # Its compensations have succeeded, and only the reading that confirms them is left.
    is_undo_over: bool = False
    is_verified: bool = False
    # The undo waits for a person; or a person has said to go ahead with it.
    is_contested: bool = False
    is_overruled: bool = False
    # The steps that have read the same thing, this one included, if its reading names it.
    sharers: "Collection[StepState]" = ()


class StepState(Entity):
    plan: Step
    path: str
    scope: Scope
    parent: "StepState | None"

    status: Status = Status.PENDING
    effect: Effect = Effect.NONE
    owner: Owner = Owner.UNKNOWN
    # How many compensations are owed: by this step, or by the steps inside it.
    owed: int = 0
    # An action's result, an approval's answer or a child saga's outputs.
    result: Mapping[str, object] | None = None
    error: str | None = None
    compensation_error: str | None = None
    # It failed, and the run went on without it.
    tolerated: bool = False
    # It is failed, cancelled or stuck, and a resume has given it another go.
    reopened: bool = False
    started_at: float | None = None
    wake_at: float | None = None
    # For `max_failures`: it has failed, and has not completed since. It is given up unless it only
    # waits for a person.
    has_failed: bool = False
    is_given_up: bool = False

    # For a unit, a step that is undone by itself: see `rules/units.py`.
    is_doomed: bool = False
    turned_back_at: float | None = None
    owes_undo: bool = False

    # For an action: the attempts under way, those that went forward, and the latest that went back.
    current: Attempts | None = None
    forward: Attempts | None = None
    undo: Attempts | None = None
    readings: Readings | None = None
    # Attempts at all of its compensations together.
    undo_attempts: int = 0
    probed: bool = False
    kept: Kept | None = None

    # A sleep or an approval.
    until: float | None = None
    prompt: str | None = None
    answer: Reply | None = None

    # A block, once started. The counters spare every rescan of its children.
    children: "list[StepState] | tuple[()]" = ()
    # The last of those, which close it.
    closers: "tuple[StepState, ...]" = ()
    concurrency: int = 1
    inner: Scope | None = None
    busy_children: int = 0
    finished_children: int = 0
    failed_children: int = 0
    given_up_children: int = 0
    max_failures: int | None = None
    # What the failures of its children call for.
    policies: frozenset[Policy] = frozenset()
    # A stuck child keeps the steps before it in place.
    is_blocked: bool = False
    # How many children have been looked at. A shortcut only: zero is always right.
    cursor: int = 0

    @property
    def activity(self) -> Activity:
        return self.forward.activity if self.forward else Activity.ENDED

    @property
    def has_failed_by_itself(self) -> bool:
        outcome = self.forward.outcome if self.forward else None
        return outcome is not None and outcome.ending is Ending.FAILED

    @property
    def possible_effect(self) -> Effect:
        """A forward attempt that has not ended may be taking effect."""
        is_open = self.forward is not None and self.forward.open_attempt is not None
        return Effect.IN_DOUBT if is_open and self.effect is Effect.NONE else self.effect

    @property
    def lacks_result_for_undo(self) -> bool:
        return (
            self.result is None
            and self.current is not None
            and self.current.action.needs_own_result
        )

    def count_failure(self, has_failed: bool, is_given_up: bool) -> None:
        assert self.parent is not None
        self.parent.failed_children += has_failed - self.has_failed
        self.parent.given_up_children += is_given_up - self.is_given_up
        self.has_failed, self.is_given_up = has_failed, is_given_up

    def swap_result(self, old: object, new: Result) -> None:
        """Replaces a result with an equal one whose long texts stay in the journal."""
        if self.result is old:
            self.result = new
        for attempts in (self.forward, self.current):
            if attempts and attempts.outcome and attempts.outcome.result is old:
                attempts.outcome = replace(attempts.outcome, result=new)

    def start_unwinding(self) -> None:
        """The undos in it that gave up under a narrower rollback get another go."""
        self.cursor, self.is_blocked, self.is_doomed = 0, False, False
        for child in self.children:
            is_stuck = child.status is Status.STUCK
            if is_stuck and not child.reopened and child.current is not None:
                child.current.start_afresh()
            child.reopened = is_stuck

    def outwards(self) -> "Iterator[StepState]":
        """This step, and then each block around it."""
        step: StepState | None = self
        while step is not None:
            yield step
            step = step.parent

    def descendants(self) -> "list[StepState]":
        """Every step inside this one, in the order of the file."""
        found = []
        stack = list(reversed(self.children))
        while stack:
            step = stack.pop()
            found.append(step)
            stack.extend(reversed(step.children))
        return found
