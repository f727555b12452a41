"""The engine that keeps runs as executions. The service drives them; this asks and watches."""

import asyncio
import json
import math
import time
from collections.abc import Callable, Sequence
from typing import Self, cast

from sagactl.core.events import Event
from sagactl.core.notices import Abandon, Answer, Compensate, Request, Resume
from sagactl.core.transitions import FINISHED
from sagactl.engine import operations
from sagactl.engine.errors import UnderWayError
from sagactl.engine.hosted.engine import HostedEngine, Show
from sagactl.engine.hosted.step_functions import wire
from sagactl.engine.hosted.step_functions.remote import ABANDONED, Remote
from sagactl.engine.hosted.step_functions.runs import Runs
from sagactl.engine.hosted.step_functions.service import Service, ServiceError
from sagactl.engine.hosted.step_functions.source import Executions
from sagactl.engine.protocol import NO_FILTERS, Feature, RunSource, Settings, Watcher
from sagactl.engine.run import ReadySaga, Run
from sagactl.errors import UsageError
from sagactl.journal.records import RunRecord
from sagactl.journal.search.filters import Filters
from sagactl.journal.writer import LockHeldError

_ON_A_JOURNAL = (
    "on Step Functions wait until the run has ended, and move it to one with `sagactl export ID "
    "--step-functions -o run.jsonl` and `sagactl import run.jsonl --journal PATH`"
)
_LACKS = {
    **dict.fromkeys([Feature.RESUME, Feature.COMPENSATE, Feature.RESOLVE], _ON_A_JOURNAL),
    Feature.SWEEP: "Step Functions itself carries on a run that waits",
    Feature.AMEND: _ON_A_JOURNAL,
    Feature.BATCH: "on Step Functions start each row with `sagactl run --detach`",
    Feature.LIVE_OUTPUT: "on Step Functions a running command's output is in the log of its worker",
    Feature.CASCADE: "listeners do not run on Step Functions",
    Feature.OTHER_KEY: "on Step Functions a key decides a run's id, so start it with `sagactl run`",
    Feature.OWN_ENVIRONMENT: "on Step Functions steps get the variables of their worker",
}
# An account may read 20 pages of history a second, so looks thin out while nothing happens.
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 2.0
# Each run that is searched takes two calls or more.
_MOST_SEARCHED = 100
# So many are read before AWS's rates make it slow.
_READ_UNPACED = 250
_READ_AT_ONCE = 8


class StepFunctionsEngine(HostedEngine):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, _LACKS)
        self._service = Service()
        self._runs = Runs(self._service)
        # The runs that this process has asked something of. Each is read on from where it was.
        self._remotes: dict[str, Remote] = {}
        # For someone at a prompt.
        self._looked_at = -math.inf

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._remotes.clear()

    async def read(
        self, references: Sequence[str] = (), filters: Filters = NO_FILTERS, limit: int = 0
    ) -> RunSource:
        turns, runs = asyncio.Semaphore(_READ_AT_ONCE), Runs(self._service, not references)

        async def fetch(reference: str) -> Remote:
            async with turns:
                remote = await runs.find(reference)
                if (run := remote.run).status in FINISHED:
                    run.record = run.record._replace(rerun_as=await runs.rerun_of(remote.id))
                return remote

        references = references or await self._candidates(runs, filters, limit)
        if len(references) > _READ_UNPACED:
            self._observer.warn(
                f"reading {len(references):,} runs, 8 a second, to keep to AWS's rates"
            )
        remotes = await asyncio.gather(*map(fetch, references))
        return Executions(self._service.place, dict(zip(references, remotes, strict=True)))

    async def _candidates(self, runs: Runs, filters: Filters, limit: int) -> list[str]:
        """Newest first. The register can tell only a run's age."""
        is_exact = not limit or filters._replace(since=None, until=None) == NO_FILTERS
        most, ids = limit if is_exact else max(limit, _MOST_SEARCHED), list[str]()
        async for run_id, at in runs.newest():
            if not filters.step and at < (filters.since or 0):
                break
            if filters.until is None or at < filters.until:
                ids.append(run_id)
            if most and len(ids) == most:
                if not is_exact:
                    self._observer.warn(
                        f"only the newest {most} runs are searched; --limit 0 searches all"
                    )
                break
        return ids

    async def follow(self, record: RunRecord, show: Callable[[list[Event]], None]) -> Run:
        remote = await self._runs.find(record.id)
        show(remote.run.events.copy())
        return await self._until_rest(remote, show)

    async def has_moved_on(self, run: Run) -> bool:
        if time.monotonic() > self._looked_at + _LONGEST_PAUSE_S:
            self._looked_at = time.monotonic()
            await self.current(run.record)
        if (remote := self._remotes.get(run.record.id)) is None:
            return False
        is_resting = remote.has_ended or remote.is_waiting
        return is_resting and remote.as_it_stands().events != run.events

    async def add(
        self, saga: ReadySaga, new: RunRecord, wait_lock_s: float
    ) -> tuple[RunRecord, bool]:
        try:
            remote, is_new = await self._runs.add(saga.definition, new)
        except LockHeldError:
            # The caller would ask again at once, and an account may list only twice a second.
            await asyncio.sleep(min(wait_lock_s, _LONGEST_PAUSE_S))
            raise
        self._remotes[remote.id] = remote
        return remote.run.record, is_new

    async def drive(self, new: RunRecord) -> Run:
        remote = self._remotes[new.id]
        run = await self._show_until_rest(remote)
        if remote.refusal:
            raise UsageError(remote.refusal)
        return run

    async def queue(self, saga: ReadySaga, new: RunRecord) -> tuple[Run, bool]:
        record, is_new = await self.add(saga, new, 0.0)
        return self._remotes.pop(record.id).as_it_stands(), is_new

    async def current(self, record: RunRecord) -> Run:
        if remote := self._remotes.get(record.id):
            await remote.read()
        else:
            remote = self._remotes[record.id] = await self._runs.find(record.id)
        return remote.run

    async def deliver(self, run: Run, request: Request) -> Run | None:
        """Only `run` asks to resume, for a run that has its key or its lock."""
        remote = self._remotes[run.record.id]
        if self.settings.accept_env:
            self.require(Feature.OWN_ENVIRONMENT)
        if isinstance(request, Answer):
            if not await self._answer(remote, cast(Answer, operations.sealed(run, request))):
                self._explain(remote)
                await asyncio.sleep(_LONGEST_PAUSE_S / 2)
                return None
        elif not isinstance(request, Resume):
            is_undoing = isinstance(request, Compensate)
            raise self._refusal(Feature.COMPENSATE if is_undoing else Feature.RESOLVE)
        elif not (remote.has_ended or remote.history.length):
            await self._runs.start(remote)
        return await self._show_until_rest(remote)

    async def _answer(self, remote: Remote, answer: Answer) -> bool:
        """False if the question has not been put yet, or has just been closed."""
        if len((output := wire.answer(answer)).encode()) > wire.MOST_ANSWER_BYTES:
            raise UsageError(wire.LONG_ANSWER)
        if (token := remote.history.tokens.pop(answer.step, None)) is None:
            return False
        return await self._service.tell("send_task_success", token, output=output)

    async def abandon(self, record: RunRecord, note: str) -> None:
        run, remote = await self.current(record), self._remotes[record.id]
        if run.status in FINISHED:
            raise UsageError(f"run {record.id} is already {run.status}")
        history = remote.history
        request = cast(Abandon, operations.sealed(run, Abandon(self.settings.by, note)))
        if remote.has_ended:
            await remote.note_abandonment(request)
        elif remote.is_waiting or history.unfit or history.is_neglected:
            cause = json.dumps(request)
            await self._service.call(
                "stop_execution", executionArn=history.arn, error=ABANDONED, cause=cause
            )
            while not remote.has_ended:
                await asyncio.sleep(_SHORTEST_PAUSE_S)
                await remote.read()
        await remote.read()
        if run.state.abandonment is None:
            raise UnderWayError(record, "is under way; wait until it is at rest")

    async def serve(self, concurrency: int, drain_s: float, watcher: Watcher) -> None:
        from sagactl.engine.hosted.step_functions.worker import Worker

        self._stop_working = asyncio.Event()
        await Worker(self._service, self._observer).work(concurrency, drain_s, self._stop_working)

    async def _show_until_rest(self, remote: Remote) -> Run:
        with self._showing(remote.run) as show:
            return await self._until_rest(remote, show)

    async def _until_rest(self, remote: Remote, show: Show) -> Run:
        pause_s, was_waiting = _SHORTEST_PAUSE_S, False
        while True:
            before = remote.history.length
            try:
                if events := await remote.read():
                    show(events)
            except ServiceError as error:
                if not error.may_pass:
                    error.add_note(f"next: sagactl history {remote.id}{self.settings.option}")
                    raise
                self._say_why(remote.id, str(error))
            if remote.has_ended:
                return remote.run
            if remote.history.length != before:
                pause_s, was_waiting = _SHORTEST_PAUSE_S, False
            # Seen twice, since between two states no branch has a task.
            if was_waiting and self._is_parked(remote):
                return remote.as_it_stands()
            was_waiting = remote.is_waiting
            self._explain(remote)
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 1.2, _LONGEST_PAUSE_S)

    def _is_parked(self, remote: Remote) -> bool:
        now, waiting = time.time(), remote.run.state.waiting
        # An approval that is still open is left to a person, however soon it expires.
        return remote.is_waiting and all(
            step.wake_at is None
            or step.wake_at - now > (0 if step.prompt is not None else self.settings.max_wait_s)
            for step in waiting
        )

    def _explain(self, remote: Remote) -> None:
        if remote.history.unfit:
            self._say_why(remote.id, remote.history.unfit)
        elif remote.history.is_neglected:
            why = f"no worker has taken its task on activity {self._service.name}"
            self._say_why(remote.id, f"{why}\nnext: sagactl worker{self.settings.option}")
