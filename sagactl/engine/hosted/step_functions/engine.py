"""The engine that commands call for Step Functions. It starts, answers and watches executions."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Sequence
from typing import cast

from msgspec.structs import astuple, replace

from sagactl.core.notices import Abandon, Answer, Compensate, Request, Resume
from sagactl.core.transitions import FINISHED
from sagactl.engine import operations
from sagactl.engine.hosted.engine import HostedEngine, Show, fetch_all
from sagactl.engine.hosted.ids import id_for
from sagactl.engine.hosted.source import is_too_new, is_too_old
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
    Feature.OWN_ENVIRONMENT: "on Step Functions steps get the variables of their worker",
}
# Each run that is searched takes two calls or more, so only this many of the latest are.
_MOST_SEARCHED = 100
# This many runs can be read before AWS's rate limits slow the reading down.
_READ_UNPACED = 250
_READ_AT_ONCE = 8


class StepFunctionsEngine(HostedEngine[Remote]):
    # An account may read only 20 pages of history a second.
    _shortest_pause_s, _longest_pause_s = 0.2, 2.0

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "Step Functions", _LACKS)
        self._service = Service()
        self._runs = Runs(self._service)
        # When `has_moved_on` last read the history. A prompt calls it more often than AWS allows.
        self._looked_at = -math.inf

    async def read(
        self, references: Sequence[str] = (), filters: Filters = NO_FILTERS, limit: int = 0
    ) -> RunSource:
        runs = Runs(self._service, is_for_list=not references)

        async def fetch(reference: str) -> Remote:
            remote = await runs.find(reference)
            if (run := remote.run).status in FINISHED:
                run.record = replace(run.record, rerun_as=await runs.rerun_of(remote.id))
            return remote

        references = references or await self._candidates(runs, filters, limit)
        if len(references) > _READ_UNPACED:
            self._observer.warn(
                f"reading {len(references):,} runs, 8 a second, to keep to AWS's rates"
            )
        remotes = await fetch_all(fetch, references, _READ_AT_ONCE)
        return Executions(self._service.place, dict(zip(references, remotes, strict=True)))

    async def _candidates(self, runs: Runs, filters: Filters, limit: int) -> list[str]:
        """Newest first: the runs that may pass the filters. The register knows only their age."""
        is_exact = not limit or replace(filters, since=None, until=None, before=None) == NO_FILTERS
        most, ids = limit if is_exact else max(limit, _MOST_SEARCHED), list[str]()
        before = filters.before
        async for run_id, at in runs.newest():
            if is_too_old(at, filters):
                break
            if before is not None:
                before = None if run_id == before.id else before
            elif not is_too_new(at, filters):
                ids.append(run_id)
            if most and len(ids) == most:
                if not is_exact:
                    self._warn_of_partial_search(most)
                break
        return ids

    async def id_with_key(self, saga: str, key: str) -> str | None:
        first = id_for(await self._service.activity_arn(), saga, key)
        return await self._runs.latest_of(first) if await self._runs.get(first) else None

    async def follow(self, record: RunRecord, show: Show) -> Run:
        remote = await self._runs.find(record.id)
        show(remote.run.events.copy())
        await self._until_rest(remote, show)
        return remote.as_it_stands()

    async def has_moved_on(self, run: Run) -> bool:
        if time.monotonic() > self._looked_at + self._longest_pause_s:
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
            await asyncio.sleep(min(wait_lock_s, self._longest_pause_s))
            raise
        self._remotes[remote.id] = remote
        return remote.run.record, is_new

    async def drive(self, new: RunRecord) -> Run:
        remote = self._remotes[new.id]
        await self._show_until_rest(remote)
        if remote.refusal:
            raise UsageError(remote.refusal)
        return remote.as_it_stands()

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
        """Takes an answer, or the resume that `run` sends to the holder of its key or its lock."""
        remote = self._remotes[run.record.id]
        if self.settings.accept_env:
            self.require(Feature.OWN_ENVIRONMENT)
        if isinstance(request, Answer):
            if not await self.post(run, request):
                return None
        elif not isinstance(request, Resume):
            is_undoing = isinstance(request, Compensate)
            raise self._refusal(Feature.COMPENSATE if is_undoing else Feature.RESOLVE)
        elif not (remote.has_ended or remote.history.length):
            await self._runs.start(remote)
        await self._show_until_rest(remote)
        return remote.as_it_stands()

    async def post(self, run: Run, answer: Answer) -> Run | None:
        remote = self._remotes[run.record.id]
        if await self._answer(remote, cast(Answer, operations.sealed(run, answer))):
            return run
        self._explain(remote)
        await asyncio.sleep(self._longest_pause_s / 2)
        return None

    async def _answer(self, remote: Remote, answer: Answer) -> bool:
        """Sends an answer. False if its question has not been put yet, or has just closed."""
        if len((output := wire.answer(answer)).encode()) > wire.MOST_ANSWER_BYTES:
            raise UsageError(wire.LONG_ANSWER)
        if (token := remote.history.tokens.pop(answer.step, None)) is None:
            return False
        return await self._service.tell("send_task_success", token, output=output)

    async def _abandon_if_idle(self, remote: Remote, note: str) -> None:
        history = remote.history
        request = cast(Abandon, operations.sealed(remote.run, Abandon(self.settings.by, note)))
        if remote.has_ended:
            await remote.note_abandonment(request)
        elif remote.is_waiting or history.unfit or history.is_neglected:
            cause = json.dumps(astuple(request))
            await self._service.call(
                "stop_execution", executionArn=history.arn, error=ABANDONED, cause=cause
            )
            while not remote.has_ended:
                await asyncio.sleep(self._shortest_pause_s)
                await remote.read()
        await remote.read()

    async def serve(self, concurrency: int, drain_s: float, watcher: Watcher) -> None:
        from sagactl.engine.hosted.step_functions.worker import Worker

        self._stop_working = asyncio.Event()
        worker = Worker(self._service, self._observer, self.settings.broker)
        await worker.work(concurrency, drain_s, self._stop_working)

    async def _watch(self, remote: Remote, show: Show) -> AsyncIterator[bool]:
        was_waiting = False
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
            has_moved = remote.history.length != before
            # A run also seems to wait between two states, so it must be seen waiting twice.
            if remote.has_ended or (was_waiting and not has_moved and self._is_parked(remote)):
                return
            was_waiting = remote.is_waiting
            self._explain(remote)
            yield has_moved

    def _is_parked(self, remote: Remote) -> bool:
        """Whether the run waits for a person, or for longer than this command will wait."""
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
