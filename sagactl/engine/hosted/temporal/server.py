"""Starts and finds runs on a Temporal server, and sends them requests."""

import asyncio
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from sagactl.core.identity import ALPHABET
from sagactl.core.notices import Request
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.engine.hosted import encryption
from sagactl.engine.hosted.ids import WHOLE_ID, id_for, one_found, with_derived_id
from sagactl.engine.hosted.temporal import wire
from sagactl.engine.hosted.temporal.client import is_gone, task_queue
from sagactl.engine.hosted.temporal.remote import Remote, workers_of
from sagactl.engine.operations import sealed
from sagactl.errors import UsageError
from sagactl.journal.reader import refuse_other_inputs
from sagactl.journal.records import inputs_digest, request_json
from sagactl.journal.reruns import already_rerun
from sagactl.spec.definition import Definition

_RUNNING, _COMPLETED = WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED
# A key is still found when this many runs that had it have passed out of Temporal's retention.
_MOST_FORGOTTEN = 3


class Listed(NamedTuple):
    """What the server knows of a run without asking a worker."""

    id: str
    saga: str
    status: str
    created_at: float
    inputs: str
    # The number of its last event, or 0 while it is under way.
    rests_at: int


class Server:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def remote(self, run_id: str) -> Remote:
        handle = self._client.get_workflow_handle(wire.workflow_id(run_id))
        return Remote(self._client, *await wire.read_start(handle))

    async def refuse_without_key(self, definition: Definition) -> None:
        """Refuses a sensitive saga unless a worker has a history key, or this process has one.

        Only workers need the key, but one that is set here shows that a later worker can have it.
        """
        if (step := definition.sensitive_step) and not encryption.read_keys():
            workers = await workers_of(self._client, task_queue())
            if not any(worker.endswith(encryption.HAS_KEY) for worker in workers):
                raise encryption.missing_key(step, f"for the workers of task queue {task_queue()}")

    async def start(self, start: wire.Start) -> tuple[Remote, bool]:
        """The run, and whether it is new. A key decides the id, and Temporal keeps ids unique."""
        record, earlier = with_derived_id(start.record, self._client.namespace), None
        # Looked for first, since Temporal would let a terminated workflow start all over again.
        if record.rerun_of:
            earlier = await self.listed(record.id)
        elif record.key is not None:
            earlier = await self._holder_of_key(record.id)
        start = start._replace(record=record)
        while earlier is None:
            try:
                await self._start(
                    start, task_queue(), WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY, {}
                )
                return Remote(self._client, start, task_queue()), True
            except WorkflowAlreadyStartedError:
                earlier = await self.listed(record.id)
        if record.rerun_of:
            raise already_rerun(record.rerun_of, earlier.id)
        refuse_other_inputs(record, earlier.id, earlier.inputs, earlier.status)
        return await self.remote(earlier.id), False

    def _id_of_rerun(self, run_id: str) -> str:
        return id_for(self._client.namespace, run_id)

    async def rerun_of(self, run_id: str) -> Listed | None:
        return await self.listed(self._id_of_rerun(run_id))

    async def standing_rerun(self, run_id: str) -> Listed | None:
        """A run that repeats this one, directly or not, and may have effects in place."""
        while (rerun := await self.rerun_of(run_id)) and rerun.status == RunStatus.COMPENSATED:
            run_id = rerun.id
        return rerun

    async def with_key(self, saga: str, key: str) -> Listed | None:
        return await self._holder_of_key(id_for(self._client.namespace, saga, key))

    async def _holder_of_key(self, first_id: str) -> Listed | None:
        """The latest rerun of a key's first run, or that run. Temporal may have forgotten it."""
        holder, ids = None, [first_id]
        while True:
            while len(ids) <= _MOST_FORGOTTEN:
                ids.append(self._id_of_rerun(ids[-1]))
            found = list(filter(None, await asyncio.gather(*map(self.listed, ids))))
            holder = found[-1] if found else holder
            if holder is None or holder.id != ids[-1]:
                return holder
            ids = [self._id_of_rerun(holder.id)]

    async def _start(
        self,
        start: wire.Start,
        queue: str,
        reuse: WorkflowIDReusePolicy,
        memo: dict[str, object],
        **more: Any,
    ) -> None:
        record = start.record
        await self._client.start_workflow(
            wire.WORKFLOW,
            start.encode(),
            id=wire.workflow_id(record.id),
            task_queue=queue,
            id_reuse_policy=reuse,
            memo={
                "saga": record.saga,
                "status": "queued",
                "created_at": record.created_at,
                "inputs": inputs_digest(record),
                "rests_at": 0,
                **memo,
            },
            static_summary=record.saga[:100],
            **more,
        )

    async def send(
        self, remote: Remote, request: Request, max_wait_s: float, accept_env: bool
    ) -> None:
        """Sends a request. If the workflow has closed, a new execution reads its events first."""
        request = sealed(remote.run, request)
        request = encryption.encrypted_request(remote.run, request, remote.start.is_guarded)
        arguments = [request_json(request), max_wait_s]
        if await remote.signal("request", *arguments):
            return
        earlier = await remote.handle.describe()
        if earlier.status not in (_RUNNING, _COMPLETED):
            raise UsageError(f"the workflow of run {remote.id} was ended from outside sagactl")
        start = remote.start._replace(earlier=earlier.run_id, wait_lock_s=0.0, records=True)
        signal = {"start_signal": "request", "start_signal_args": arguments}
        targets = "" if accept_env else await earlier.memo_value("targets", "")
        memo = {"status": await earlier.memo_value("status"), "targets": targets}
        reuse = WorkflowIDReusePolicy.ALLOW_DUPLICATE
        await self._start(start, remote.task_queue, reuse, memo, **signal)

    async def listed(self, run_id: str) -> Listed | None:
        """None for an unknown run, or a failed workflow: its lock turned it away before it ran."""
        execution = await self._describe(wire.workflow_id(run_id))
        if execution is None or execution.status is WorkflowExecutionStatus.FAILED:
            return None
        return await _listed(execution)

    async def newest(
        self, most: int, is_wanted: Callable[[Listed], bool] = bool, prefix: str = ""
    ) -> list[Listed]:
        """This task queue's runs, newest first. A limit of zero is none."""
        queue = task_queue().replace("\\", "\\\\").replace("'", "\\'")
        query = f"WorkflowType = '{wire.WORKFLOW}' AND TaskQueue = '{queue}'"
        query += f" AND WorkflowId STARTS_WITH '{wire.workflow_id(prefix)}'"
        query += " AND ExecutionStatus != 'Failed' AND ExecutionStatus != 'ContinuedAsNew'"
        found: list[Listed] = []
        seen = set()
        # Temporal lists open workflows first, and then the rest by when they closed.
        async for execution in self._client.list_workflows(query, page_size=200):
            if most and len(found) >= most and (closed := execution.close_time):
                found = sorted(found, key=lambda run: -run.created_at)[:most]
                if closed.timestamp() < found[-1].created_at:
                    break
            if execution.id not in seen and is_wanted(run := await _listed(execution)):
                found.append(run)
            seen.add(execution.id)
        return sorted(found, key=lambda run: -run.created_at)[: most or None]

    async def find(self, reference: str) -> str:
        prefix = reference.strip().lower()
        found: list[Listed] = []
        if prefix == "last":
            found = await self.newest(1)
        elif WHOLE_ID.fullmatch(prefix):
            found = [run] if (run := await self.listed(prefix)) else []
        elif re.fullmatch(f"[{ALPHABET}]+", prefix):
            found = await self.newest(4, prefix=prefix)
        return one_found(reference, [run.id for run in found], self.place)

    @property
    def place(self) -> str:
        return f"Temporal's namespace {self._client.namespace}, task queue {task_queue()}"

    async def last_to_lock(self, name: str) -> tuple[str | None, bool]:
        """The last run to hold a lock, if Temporal remembers it, and whether it holds it still."""
        lock = await self._describe(wire.lock_id(name))
        return (await lock.memo_value("holder"), lock.status is _RUNNING) if lock else (None, False)

    async def _describe(self, workflow_id: str) -> WorkflowExecution | None:
        try:
            return await self._client.get_workflow_handle(workflow_id).describe()
        except RPCError as error:
            if is_gone(error):
                return None
            raise


async def _listed(execution: WorkflowExecution) -> Listed:
    memo = await execution.memo()
    run_id = execution.id.removeprefix(wire.workflow_id(""))
    run = Listed(run_id, *(memo[name] for name in Listed._fields[1:]))
    if execution.status in (_RUNNING, _COMPLETED) or run.status in FINISHED:
        return run
    return run._replace(status=RunStatus.ABANDONED, rests_at=0)
