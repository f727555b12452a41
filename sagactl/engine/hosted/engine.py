"""The base of the Temporal and Step Functions engines: following, showing and abandoning runs."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, Self, TypeVar, cast
from weakref import WeakKeyDictionary

from sagactl.core.calls import Call
from sagactl.core.events import Event, EventType
from sagactl.core.outcomes import EFFECTS
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.engine.errors import UnderWayError
from sagactl.engine.protocol import Engine, Feature, OnSignal, Settings
from sagactl.engine.run import ReadySaga, Run
from sagactl.errors import UsageError
from sagactl.journal.records import RunRecord
from sagactl.secrets.masking.screen import as_seen
from sagactl.secrets.masking.tokens import shown
from sagactl.spec.definition import Definition

Show = Callable[[list[Event]], None]
UNDER_WAY = "is under way; wait until it is at rest"


class _Remote(Protocol):
    run: Run


T = TypeVar("T")
# An engine's reader of one run on its service.
R = TypeVar("R", bound=_Remote)


class _CallName(NamedTuple):
    """The two fields of a `Call` that a display uses to label its output."""

    step: str
    key: str


class HostedEngine(Engine, Generic[R]):
    # The pause between two reads of a run grows from one to the other while nothing happens.
    _shortest_pause_s: float
    _longest_pause_s: float

    def __init__(self, settings: Settings, service: str, lacks: Mapping[Feature, str]) -> None:
        self.settings, self._observer = settings, settings.observer
        on = f"on {service}"
        self.lacks = {
            Feature.LIVE_OUTPUT: f"{on} a running command's output is in the log of its worker",
            Feature.CASCADE: f"listeners do not run {on}",
            Feature.OTHER_KEY: f"{on} a key decides a run's id, so start it with `sagactl run`",
            **lacks,
        }
        self._of_task: WeakKeyDictionary[object, dict[str, R]] = WeakKeyDictionary()
        self._said: set[str] = set()
        # Set if this process is a worker.
        self._stop_working: asyncio.Event | None = None

    @property
    def _remotes(self) -> dict[str, R]:
        """By id: the runs that this task has asked something of, as far as each has been read."""
        return self._of_task.setdefault(asyncio.current_task(), {})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._of_task.clear()

    def stop(self, signal: int) -> OnSignal:
        if self._stop_working is None:
            return OnSignal.CANCEL
        if self._stop_working.is_set():
            return OnSignal.DIE
        self._stop_working.set()
        return OnSignal.WAIT

    @property
    def stopped_by(self) -> None:
        """Always None: a signal stops this process from following a run, but not the run."""

    def is_driven(self, record: RunRecord) -> bool:
        """Workers carry on every run that is not waiting."""
        return record.status != RunStatus.WAITING

    def load(self, file: str) -> Definition:
        from sagactl.spec.loader import load_saga

        return load_saga(file)[0]

    def prepare(self, definition: Definition, detach: bool) -> ReadySaga:
        return ReadySaga(definition, is_for_elsewhere=True)

    async def abandon(self, record: RunRecord, note: str) -> None:
        state = (await self.current(record)).state
        if state.status in FINISHED:
            raise UsageError(f"run {record.id} is already {state.status}")
        await self._abandon_if_idle(self._remotes[record.id], note)
        if state.abandonment is None:
            raise UnderWayError(record, UNDER_WAY)

    @abstractmethod
    async def _abandon_if_idle(self, remote: R, note: str) -> None:
        """Ends the run unless a worker is carrying it on, and reads what came of that."""

    @abstractmethod
    def _watch(self, remote: R, show: Show) -> AsyncIterator[bool]:
        """Reads the run again and again until it is at rest, yielding whether it has moved."""

    async def _until_rest(self, remote: R, show: Show) -> None:
        pause_s = self._shortest_pause_s
        async for has_moved in self._watch(remote, show):
            pause_s = self._shortest_pause_s if has_moved else pause_s
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 1.2, self._longest_pause_s)

    def _warn_of_partial_search(self, most: int) -> None:
        self._observer.warn(f"only the newest {most} runs are searched; --limit 0 searches all")

    def _say_why(self, run_id: str, why: str) -> None:
        if why not in self._said:
            self._said.add(why)
            self._observer.warn(f"run {run_id} waits: {why}")

    async def _show_until_rest(self, remote: R) -> None:
        """Displays the run's progress. Cancelling this leaves the run going on the service."""
        run, is_on_show = remote.run, False

        def show(events: list[Event]) -> None:
            nonlocal is_on_show
            if not is_on_show:
                is_on_show = True
                self._observer.began(run)
            self._show(run, events)

        try:
            try:
                await self._until_rest(remote, show)
            finally:
                if is_on_show:
                    self._observer.rested(run)
        except asyncio.CancelledError:
            target = run.record.id + self.settings.option
            lines = [f"run {run.record.id} goes on without this command"]
            lines.append(f"next: sagactl history {target} --follow")
            if Feature.COMPENSATE not in self.lacks:
                lines.append(f"  or: sagactl compensate {target}")
            self._observer.warn("\n".join(lines))
            raise

    def _show(self, run: Run, events: list[Event]) -> None:
        """Shows new events. A command's output is read from its result, so it shows at its end."""
        observer, shown_to = self._observer, 0
        for number, event in enumerate(events):
            has_output = event.type in EFFECTS and not event.data.get("sensitive")
            result = event.data.get("result", {}) if has_output else {}
            for stream in ("stdout", "stderr") if observer.wants_output else ():
                if result.get(stream):
                    observer.committed(run, events[shown_to:number])
                    shown_to = number
                    call = cast(Call, _CallName(event.step or "", _key_of(run, event)))
                    lines = as_seen(shown(result[stream])).split("\n")
                    observer.printed(run, call, stream, lines)
        observer.committed(run, events[shown_to:])


async def fetch_all(fetch: Callable[[str], Awaitable[T]], ids: Sequence[str], most: int) -> list[T]:
    """Fetches up to `most` runs at once."""
    turns = asyncio.Semaphore(most)

    async def in_turn(run_id: str) -> T:
        async with turns:
            return await fetch(run_id)

    return await asyncio.gather(*map(in_turn, ids))


def _key_of(run: Run, outcome: Event) -> str:
    """The idempotency key of the attempt that this event ends."""
    for number in reversed(range(outcome.seq)):
        event = run.events[number]
        if event.type is EventType.ATTEMPT_STARTED and event.step == outcome.step:
            return str(event.data["key"])
    return ""
