"""Reads one run from its workflow's history, with no need for a worker, and signals it."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta

from msgspec.structs import replace
from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowHistoryEventFilterType,
)
from temporalio.service import RPCError, RPCStatusCode

from sagactl.core.events import Event
from sagactl.core.notices import Abandon
from sagactl.core.transitions import FINISHED
from sagactl.engine.hosted.encryption import without_ciphertext
from sagactl.engine.hosted.source import update_record
from sagactl.engine.hosted.temporal import wire
from sagactl.engine.hosted.temporal.client import is_gone
from sagactl.engine.hosted.temporal.execution import Execution
from sagactl.engine.run import replay
from sagactl.errors import JournalError
from sagactl.secrets.masking.tokens import shown
from sagactl.secrets.masking.vault import Vault
from sagactl.upgrades.attempts import replay_any_format
from sagactl.upgrades.definitions import read_definition

_RPC_TIMEOUT = timedelta(seconds=10)
_USUAL_ANSWER_S = 2.0
# Temporal lists a dead worker for minutes, but one that is free takes a task at once.
_PATIENCE_S = 5.0
_NO_ANSWER = (
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.RESOURCE_EXHAUSTED,
)
_SILENT = "Temporal does not answer"
_SCHEDULED = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED


class Remote:
    """A run on the server, as far as it has been read."""

    def __init__(self, client: Client, start: wire.Start, task_queue: str) -> None:
        self._client, self.start, self.task_queue = client, start, task_queue
        self.id = start.record.id
        self.handle: wire.Handle = client.get_workflow_handle(wire.workflow_id(self.id))
        self.run = replay(start.record, read_definition(start.definition), [])
        self.run.goes_on_by_itself = True
        self.events = self.run.events
        # The events as stored, with their ciphertext and the tokens that stand for secrets.
        self.sealed: list[Event] = []
        self.is_resting = self.is_locked_out = self.is_read_once = False
        self.holdup: str | None = None
        # Why no worker is taking the tasks that Temporal has for this run.
        self.neglect: str | None = None
        self._vault = Vault({})
        self._executions: dict[str, Execution] = {}
        self._moved_at = time.monotonic()

    async def signal(self, name: str, *arguments: object) -> bool:
        """Signals the run's workflow. False if it has closed."""
        try:
            await self.handle.signal(name, args=arguments)
        except RPCError as error:
            if is_gone(error):
                return False
            raise
        return True

    async def read(self, on_silence: Callable[[str], None] | None = None) -> list[Event]:
        """The new events, fit to show. With `on_silence`, an outage is reported and waited out."""
        known = len(self.events)
        while True:
            try:
                await self._read(await self.handle.describe(rpc_timeout=_RPC_TIMEOUT))
                return self.events[known:]
            except RPCError as error:
                if error.status not in _NO_ANSWER:
                    raise
                if on_silence is None:
                    raise JournalError(_SILENT) from None
                on_silence(_SILENT)
                await asyncio.sleep(0.5)

    async def _read(self, about: WorkflowExecutionDescription) -> None:
        if about.status is WorkflowExecutionStatus.CONTINUED_AS_NEW:
            about = await self.handle.describe(rpc_timeout=_RPC_TIMEOUT)
        execution = self._execution(about.run_id)
        if execution.length < about.history_length:
            self._moved_at = time.monotonic()
        await execution.read(about.history_length)
        if execution.start.earlier and not execution.events:
            # A reopened run: no worker has copied the earlier execution's events yet.
            await (earlier := self._execution(execution.start.earlier)).read()
            self._take(earlier.events[len(self.events) :])
        self._take(execution.events[len(self.events) :])

        waiting = execution.waiting or wire.Waiting(*await about.memo_value("waiting", ()))
        self.is_locked_out = waiting.is_locked_out or about.status is WorkflowExecutionStatus.FAILED
        self.holdup = self.neglect = None
        if about.status is WorkflowExecutionStatus.RUNNING:
            # A request or a timer that no worker has seen yet shows as a task.
            has_task = about.raw_description.HasField("pending_workflow_task")
            is_current = not has_task and execution.length == about.history_length
            self.is_resting, self.holdup = waiting.is_resting and is_current, waiting.holdup
            self.neglect = await self._neglect(about)
            return
        self.is_resting = about.status is not WorkflowExecutionStatus.CONTINUED_AS_NEW
        if self.is_resting and not self.is_locked_out and self.run.state.status not in FINISHED:
            await self._read_ending()

    def _execution(self, execution: str) -> Execution:
        if execution not in self._executions:
            self._executions[execution] = Execution(self._client, self.handle.id, execution)
        return self._executions[execution]

    async def _read_ending(self) -> None:
        """A workflow that was ended from outside has undone nothing, so its run is abandoned."""
        only_last = WorkflowHistoryEventFilterType.CLOSE_EVENT
        last = await anext(self.handle.fetch_history_events(event_filter_type=only_last))
        ending = last.workflow_execution_terminated_event_attributes
        note = ending.reason or "its workflow was ended from outside sagactl"
        at = last.event_time.ToMilliseconds() / 1000
        self._take(
            [Abandon(ending.identity or "Temporal", note).as_event(len(self.events) + 1, at)]
        )

    def _take(self, events: list[Event]) -> None:
        stored, bare = events, map(without_ciphertext, events)
        # The first release's histories hold sensitive results, and their echoes, as they are.
        events = [self._vault.seal_event(replace(e, data=shown(e.data))) for e in bare]
        self.sealed += stored if self.start.is_guarded else events
        self.events += events
        replay_any_format(self.run.state, events)
        if events:
            update_record(self.run)

    async def _neglect(self, about: WorkflowExecutionDescription) -> str | None:
        pending = about.raw_description
        task = pending.pending_workflow_task
        offered = [a.scheduled_time for a in pending.pending_activities if a.state == _SCHEDULED]
        offered += [task.scheduled_time] if pending.HasField("pending_workflow_task") else []
        if task.attempt > 2:
            return "its workflow task keeps failing"
        if not offered:
            return None
        still_s = time.monotonic() - self._moved_at
        if self.is_read_once:  # One reading can only compare our clock with the server's.
            still_s = time.time() - min(at.ToMilliseconds() for at in offered) / 1000
        if still_s < _USUAL_ANSWER_S:
            return None
        if still_s > _PATIENCE_S or not await workers_of(self._client, self.task_queue):
            return f"no worker answers on task queue {self.task_queue}: none runs, or all are busy"
        return None


async def workers_of(client: Client, task_queue: str) -> list[str]:
    """The identities of the workers that have polled the task queue in the last few minutes."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    about = await client.workflow_service.describe_task_queue(request, timeout=_RPC_TIMEOUT)
    return [poller.identity for poller in about.pollers]
