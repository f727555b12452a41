"""The worker process: it polls one activity for tasks, does them and reports back."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from sagactl.core.calls import Call
from sagactl.core.outcomes import Outcome
from sagactl.engine.hosted.attempts import HostedAttempts
from sagactl.engine.hosted.encryption import read_keys
from sagactl.engine.hosted.step_functions import task, wire
from sagactl.engine.hosted.step_functions.service import Service, ServiceError
from sagactl.engine.observer import Observer
from sagactl.engine.run import Run
from sagactl.errors import UsageError
from sagactl.secrets.environment.kept import needs_of

T = TypeVar("T")

# An activity may have 1,000 polls open, from all its workers together.
_MOST_POLLS = 50
_BEATS_IN_A_TIMEOUT = 4
_LONGEST_PAUSE_S = 5.0


class Worker:
    def __init__(self, service: Service, observer: Observer, broker: str | None) -> None:
        self._service, self._observer = service, observer
        self._name = f"{os.uname().nodename}:{os.getpid()}"[-80:]
        self._attempts = HostedAttempts("step-functions-attempts", observer, broker)
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_stopping = False
        self._trouble = ""

    async def work(self, concurrency: int, drain_s: float, stop: asyncio.Event) -> None:
        """Works until `stop`. A command that outlasts the drain is left for the next worker."""
        read_keys()  # So that a bad key is refused at once.
        arn, room = await self._service.make_activity(), asyncio.Semaphore(concurrency)
        self._observer.note(f"working on {self._service.place}")
        polls = [
            asyncio.create_task(self._poll(arn, room)) for _ in range(min(concurrency, _MOST_POLLS))
        ]
        stopping = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([stopping, *polls], return_when=asyncio.FIRST_COMPLETED)
            self._is_stopping = True
            self._observer.note(
                f"stopping: the attempts under way have {drain_s:g}s to end, and polls a minute"
            )
            if under_way := self._tasks.copy():
                await asyncio.wait(under_way, timeout=drain_s)
            for each in under_way:
                each.cancel()
            # A task that is handed to a poll which nobody reads would be in doubt for nothing.
            await asyncio.gather(*polls)
            await asyncio.gather(*self._tasks, return_exceptions=True)
        finally:
            stopping.cancel()
            for each in (*polls, *self._tasks):
                each.cancel()
            await self._attempts.close()

    async def _poll(self, arn: str, room: asyncio.Semaphore) -> None:
        ask = partial(
            self._service.call, "get_activity_task", activityArn=arn, workerName=self._name
        )
        while not self._is_stopping:
            await room.acquire()
            given = None
            if not self._is_stopping:
                given = await self._retrying(ask, lambda: self._is_stopping)
            if not (given and given.get("taskToken")):
                room.release()
                continue
            serving = asyncio.create_task(self._serve(given["taskToken"], given["input"]))
            self._tasks.add(serving)
            serving.add_done_callback(self._tasks.discard)
            serving.add_done_callback(lambda _: room.release())

    async def _serve(self, token: str, text: str) -> None:
        """Does a task while sending heartbeats. With no reply, the state machine counts it lost."""
        calls: list[Call] = []
        performing = asyncio.create_task(self._perform(token, text, calls))
        try:
            while not (await asyncio.wait([performing], timeout=_beat_every_s()))[0]:
                if await self._is_taken_back(token) and not performing.done():
                    self._observer.warn("a task was taken back, or its execution has ended")
                    return
            reply = performing.result()
            send = partial(self._service.tell, "send_task_success", token, output=reply.text)
            if reply.error is not None:
                failure = {"error": reply.error, "cause": reply.text}
                send = partial(self._service.tell, "send_task_failure", token, **failure)
            # Until the service has the outcome, a command's files are all that can tell it.
            if await self._retrying(send, lambda: False) and reply.error != wire.LOST:
                for call in calls:
                    self._attempts.forget(call)
        except ServiceError as error:
            self._observer.warn(str(error))
        finally:
            performing.cancel()

    async def _perform(self, token: str, text: str, calls: list[Call]) -> wire.Reply:
        async def attempt(run: Run, call: Call) -> Outcome:
            # A task that has timed out may be in other hands by now.
            beat = partial(self._service.tell, "send_task_heartbeat", token)
            give_up_at = time.monotonic() + wire.HEARTBEAT_S
            if not await self._retrying(beat, lambda: time.monotonic() > give_up_at):
                raise UsageError("the worker could not tell the service that it had the task")
            if self._is_stopping:
                raise UsageError("the worker is stopping")
            with self._attempts.environment_for(run, needs_of(run.definition)):
                outcome = await self._attempts.attempt(run, call)
            calls.append(call)
            return outcome

        try:
            return await task.perform(text, attempt, broker=self._attempts.broker)
        except Exception as error:
            # The error's own text may hold a secret.
            why = f"sagactl failed during the task: {type(error).__name__}"
            self._observer.warn(why)
            return wire.Reply(why, wire.LOST)

    async def _is_taken_back(self, token: str) -> bool:
        """Sends a heartbeat. A task counts as still open if the service cannot be reached."""
        beat = self._service.tell("send_task_heartbeat", token)
        try:
            return not await asyncio.wait_for(beat, _beat_every_s())
        except (ServiceError, TimeoutError):
            return False

    async def _retrying(
        self, call: Callable[[], Awaitable[T]], gives_up: Callable[[], bool]
    ) -> T | None:
        """Repeats a call through throttling and outages. None if it gives up."""
        pause_s = 0.1
        while True:
            try:
                result, self._trouble = await call(), ""
                return result
            except ServiceError as error:
                if not error.may_pass:
                    raise
                if not self._trouble:
                    self._trouble = str(error)
                    self._observer.warn(f"{error}; trying again")
            if gives_up():
                return None
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)


def _beat_every_s() -> float:
    return wire.HEARTBEAT_S / _BEATS_IN_A_TIMEOUT
