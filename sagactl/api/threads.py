"""An engine in a thread of its own. It blocks on its journal, which must not hold up the caller."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import uvloop

from sagactl.engine.observer import Observer
from sagactl.engine.opening import broker_url, engine_at, is_on_step_functions, journal_address, who
from sagactl.engine.protocol import Engine, OnSignal, Settings
from sagactl.engine.run import whereabouts
from sagactl.errors import UsageError
from sagactl.journal.address import is_url, without_password
from sagactl.journal.waiting import hurry

T = TypeVar("T")
Path = str | os.PathLike[str]
Work = Callable[[Engine], Awaitable[T]]
MAX_WAIT_S = 300.0
# An engine that has not closed by then is stuck on a silent server, and is left to its thread.
LONGEST_CLOSING_S = 30.0
# A call that is cancelled has usually let its run go by then, so the next call finds it free.
_LETTING_GO_S = 0.25
_CLOSED = "the client has been closed"


class Place(NamedTuple):
    """Which engine a caller means."""

    journal: str
    temporal: str | None
    step_functions: bool
    max_wait_s: float

    @classmethod
    def of(cls, journal: Path | None, temporal: str | None, max_wait_s: float) -> "Place":
        given = None if journal is None else os.fspath(journal)
        if given == "" or (given and temporal):
            raise UsageError("give either a journal that is not empty, or Temporal's address")
        step_functions = given is None and not temporal and is_on_step_functions()
        if given is None:
            temporal = temporal or os.environ.get("SAGACTL_TEMPORAL") or None
        return cls(journal_address(given), temporal, step_functions, max_wait_s)

    def engine(self) -> Engine:
        if self.step_functions:
            option = " --step-functions"
        elif self.temporal:
            option = whereabouts("--temporal", self.temporal).option
        else:
            name = without_password(self.journal) if is_url(self.journal) else self.journal
            option = whereabouts("--journal", name).option
        settings = Settings(Observer(), who(), self.max_wait_s, option=option, broker=broker_url())
        return engine_at(self.journal, self.temporal, self.step_functions, settings)


class Job(Generic[T]):
    """One call's work in an engine's thread, as any other thread sees it."""

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Callable[[], Awaitable[T]]) -> None:
        self._loop, self._is_wanted = loop, True
        self.task: asyncio.Future[T] | None = None
        self.ended = Future[None]()
        self.ended.set_running_or_notify_cancel()  # Only the work's end may end it.
        loop.call_soon_threadsafe(self._start, work)

    def _start(self, work: Callable[[], Awaitable[T]]) -> None:
        if self._is_wanted:
            self.task = asyncio.ensure_future(work())
            self.task.add_done_callback(self._end)
        else:
            self.ended.set_result(None)

    def _end(self, task: "asyncio.Future[T]") -> None:
        if not task.cancelled():
            task.exception()  # Its caller may have left, and asyncio would log it as lost.
        self.ended.set_result(None)

    def cancel(self, only_if: Callable[[], bool] = lambda: True) -> None:
        def in_loop() -> None:
            if self.task is not None and not self.task.done() and only_if():
                self.task.cancel()

        self._is_wanted = False
        with suppress(RuntimeError):  # Its loop has closed.
            self._loop.call_soon_threadsafe(in_loop)

    async def wait(self, timeout_s: float | None = None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(self.ended), timeout_s)

    def result(self) -> T:
        """Blocks until it has ended."""
        self.ended.result()
        if self.task is None or self.task.cancelled():
            raise UsageError(_CLOSED)
        return self.task.result()


class EngineThread:
    _engine: Engine

    def __init__(self, place: Place, only_reads: bool = False) -> None:
        self._loop, self._stack = uvloop.new_event_loop(), AsyncExitStack()
        self._calls: set[asyncio.Task[object]] = set()
        self._closed: Job[None] | None = None
        self.opened = Job(self._loop, partial(self._open, place, only_reads))
        # A daemon, so that a server which never answers cannot keep the program from ending.
        self._thread = threading.Thread(target=self._live, name="sagactl", daemon=True)
        self._thread.start()

    def _live(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()

    async def _open(self, place: Place, only_reads: bool) -> None:
        engine = place.engine()
        self._engine = engine if only_reads else await self._stack.enter_async_context(engine)

    def refuse_if_closed(self) -> None:
        if self._closed:
            raise UsageError(_CLOSED)

    def submit(self, work: Work[T]) -> Job[T]:
        self.refuse_if_closed()
        return Job(self._loop, partial(self._do, work))

    async def _do(self, work: Work[T]) -> T:
        # No engine suspends while it opens, so that is over.
        opening, task = self.opened.task, asyncio.current_task()
        assert opening and task
        opening.result()
        self._calls.add(task)
        try:
            return await work(self._engine)
        finally:
            self._calls.discard(task)

    async def call(self, work: Work[T]) -> T:
        job = self.submit(work)
        try:
            await job.wait()
        except asyncio.CancelledError:
            job.cancel()
            await job.wait(_LETTING_GO_S)
            raise
        return job.result()

    def stop(self, job: Job[T], signal: int) -> None:
        """Ends the engine's only job as that signal would end a command."""
        hurry(self._thread)
        job.cancel(only_if=lambda: self._engine.stop(signal) is OnSignal.CANCEL)

    def close(self) -> Job[None]:
        """Cancels the calls that are under way."""
        if self._closed is None:
            hurry(self._thread)
            self._closed = Job(self._loop, self._close)
        return self._closed

    async def _close(self) -> None:
        try:
            for task in self._calls:
                task.cancel()
            await asyncio.gather(*self._calls, return_exceptions=True)
            await self._stack.aclose()
        finally:
            # Two turns, so that this job is seen to have ended.
            self._loop.call_soon(self._loop.call_soon, self._loop.stop)
