"""What an engine offers. `local` keeps runs in a journal, and the others on a service.

An engine has only the steps that differ from one to the other. `operations.py` puts them together.
It lists what it `lacks`, with the reason, so nothing outside it asks which engine it is.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, Protocol, Self

from msgspec import Struct

from sagactl.core.events import Event
from sagactl.core.notices import Answer, Request
from sagactl.core.transitions import RunStatus
from sagactl.engine.observer import Observer
from sagactl.engine.run import ReadySaga, Run
from sagactl.engine.waiting import wait_for
from sagactl.errors import SagactlError, UsageError
from sagactl.journal.records import BatchRecord, RunRecord
from sagactl.journal.search.filters import Filters
from sagactl.spec.definition import Definition

if TYPE_CHECKING:
    from sagactl.engine.batch import CheckedRows
    from sagactl.engine.local.limits import OriginLimiters

USUAL_CONCURRENCY = 16
NO_FILTERS = Filters()
Found = tuple[RunRecord, RunStatus]


class Settings(Struct, frozen=True):
    observer: Observer
    # Whom the history names for a request.
    by: str
    # A longer wait parks the run.
    max_wait_s: float
    # Whether a run's commands take the present environment from now on.
    accept_env: bool = False
    # What a suggested command needs added to find the same runs.
    option: str = ""
    # The URL of the NATS server, for sagas that publish events.
    broker: str | None = None


class Feature(StrEnum):
    """What some engine lacks, by the name that a refusal gives it."""

    RESUME = "resume"
    COMPENSATE = "compensate"
    RESOLVE = "resolve"
    SWEEP = "--due"
    AMEND = "--amend"
    BATCH = "--batch"
    # Runs that are queued together under one id, by which they can be listed and resumed.
    STORED_BATCH = "a batch"
    SENSITIVE_EXPORT = "--include-sensitive"
    LIVE_OUTPUT = "logs --follow"
    CASCADE = "a cascade"
    OTHER_KEY = "a rerun under another key"
    # A run's commands get the environment of the process that starts it.
    OWN_ENVIRONMENT = "a run's own environment"


class OnSignal(Enum):
    """What the owner of the process is to do, once it has told the engine of a signal."""

    WAIT = auto()
    CANCEL = auto()
    DIE = auto()


class RunSource(Protocol):
    """Runs that can be read without an event loop."""

    # Where they are, in words.
    place: str

    def find(self, reference: str) -> RunRecord:
        """The run with this id or this start of an id, or the `last` one."""

    def events(self, record: RunRecord) -> list[Event]:
        """The run's events, even if its definition is damaged."""

    def inspect(self, record: RunRecord) -> Run:
        """The run, replayed without its secrets, and with all of its events."""

    def with_sensitive(self, record: RunRecord) -> list[Event]:
        """The run's events as a journal holds them: sensitive results in clear, secrets sealed."""
        return self.events(record)

    def search(self, filters: Filters, limit: int) -> Iterator[Found]:
        """Newest first. A limit of zero is none."""

    def to_export(self, record: RunRecord) -> Run:
        """Refuses a run that may still change here."""

    def hand_over(self, record: RunRecord, where: str, is_named: bool) -> str | None:
        """Called just before the run's export is written to `where`. Gives a note for the user."""
        return None

    def find_batch(self, reference: str) -> BatchRecord | None:
        return None

    def batch_of(self, record: RunRecord) -> BatchRecord | None:
        return None

    def count_by_status(self, batch: BatchRecord) -> Counter[str]:
        return Counter()

    def may_be_stopping(self, record: RunRecord) -> bool:
        return False

    def close(self) -> None:
        return


class Watcher(Protocol):
    """Is told of the runs of a batch, a sweep or a worker as they come to rest."""

    def showing(
        self, batch: BatchRecord | None, total: int, limiters: "OriginLimiters"
    ) -> AbstractAsyncContextManager[None]:
        """Shows progress while a known number of runs are driven."""
        return nullcontext()

    def on_queued(self, batch: BatchRecord, rows: int, repeats: int) -> None:
        """`repeats` of the rows had the key of an earlier run."""
        return

    def on_stop(self) -> None:
        """The worker has finished its last runs. Only one that calls `on_rest` calls this."""
        return

    def on_rest(self, run: Run) -> None: ...

    def on_skip(self, record: RunRecord, error: SagactlError) -> None: ...

    def on_left_alone(self, source: RunSource, record: RunRecord) -> None:
        """A run of a batch that was skipped, or that had nothing to do."""
        return


class BatchResult(Struct, frozen=True):
    # None if the engine does not store batches.
    batch: BatchRecord | None
    counts: Counter[str]
    # The earlier runs that some rows' keys stand for, and that were abandoned.
    abandoned: Sequence[str] = ()


class Engine(Protocol):
    """Reading works at any time. All else is done inside `async with`, which can be repeated."""

    settings: Settings
    # For each feature that it lacks, what to do instead.
    lacks: Mapping[Feature, str]

    def require(self, feature: Feature) -> None:
        if feature in self.lacks:
            raise self._refusal(feature)

    def _refusal(self, feature: Feature) -> UsageError:
        return UsageError(f"{feature} needs a journal; {self.lacks[feature]}")

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    def stop(self, signal: int) -> OnSignal:
        """Reacts as to this signal. An engine sets no handler of its own."""

    @property
    def stopped_by(self) -> int | None:
        """The signal that has interrupted the runs."""

    # Reading

    async def read(
        self, references: Sequence[str] = (), filters: Filters = NO_FILTERS, limit: int = 0
    ) -> RunSource:
        """A source with the runs referred to, or else the newest that match. Close it after use."""

    def read_now(self, references: Sequence[str], filters: Filters, limit: int) -> RunSource:
        """The same, for a caller that has no event loop."""
        return wait_for(self.read(references, filters, limit))

    async def id_with_key(self, saga: str, key: str) -> str | None:
        """The run that has the key now."""

    async def follow(self, record: RunRecord, show: Callable[[list[Event]], None]) -> Run:
        """Shows all of the run's events, until it is at rest."""

    async def has_moved_on(self, run: Run) -> bool:
        """Whether something else has taken the run further, and has let it go."""

    # Starting

    def load(self, file: str) -> Definition: ...

    def prepare(self, definition: Definition, detach: bool) -> ReadySaga:
        """Refuses a saga that lacks something which its runs need in this process."""

    async def add(
        self, saga: ReadySaga, new: RunRecord, wait_lock_s: float
    ) -> tuple[RunRecord, bool]:
        """The new run and True, or the one that has its key and False.

        It raises `LockHeldError`, unless the run itself can wait for its lock.
        """

    async def drive(self, new: RunRecord) -> Run:
        """Drives a run that was just added until it is at rest."""

    async def queue(self, saga: ReadySaga, new: RunRecord) -> tuple[Run, bool]:
        """Like `add`, but leaves the run to a worker."""

    # Requests

    async def current(self, record: RunRecord) -> Run: ...

    def is_driven(self, record: RunRecord) -> bool: ...

    async def deliver(self, run: Run, request: Request) -> Run | None:
        """The run once the request is dealt with. None if it has changed since it was read."""

    async def post(self, run: Run, answer: Answer) -> Run | None:
        """Like `deliver`, but it returns once the answer is stored, and leaves it to a worker."""

    async def abandon(self, record: RunRecord, note: str) -> None: ...

    async def amend(self, record: RunRecord, corrected: Definition, note: str) -> list[str]:
        """Returns the lines of the difference."""
        raise self._refusal(Feature.AMEND)

    # Many runs

    async def run_batch(
        self, rows: "CheckedRows", concurrency: int, wait_lock_s: float, watcher: Watcher
    ) -> BatchResult:
        raise self._refusal(Feature.BATCH)

    async def queue_batch(self, rows: "CheckedRows", concurrency: int) -> list[str]:
        """The id of the batch, or those of its runs if the engine does not store batches."""
        raise self._refusal(Feature.BATCH)

    async def resume_batch(self, batch: BatchRecord, retry: bool, watcher: Watcher) -> BatchResult:
        raise self._refusal(Feature.STORED_BATCH)

    def has_due_runs(self) -> bool:
        raise self._refusal(Feature.SWEEP)

    async def sweep(self, concurrency: int, watcher: Watcher) -> None:
        """Carries on every run that is interrupted or due."""
        raise self._refusal(Feature.SWEEP)

    async def serve(self, concurrency: int, drain_s: float, watcher: Watcher) -> None:
        """Works until it is stopped, and then gives what is under way `drain_s` to end."""
