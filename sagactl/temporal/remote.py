"""Reads one run from its workflow."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta

from temporalio.api.enums.v1 import EventType as HistoryEventType
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowHistoryEventFilterType,
    WorkflowQueryRejectedError,
)
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from sagactl.core.events import Event, EventType
from sagactl.core.transitions import FINISHED
from sagactl.core.vault import Vault, shown
from sagactl.reports.report import TEMPORAL_EPOCH
from sagactl.runtime.run import replay
from sagactl.spec.definition import Definition
from sagactl.temporal import wire

_QUERY_TIMEOUT = timedelta(seconds=10)
_USUAL_ANSWER_S = 2.0
# Temporal lists a dead worker for minutes, so one that is listed is waited for only so long.
_PATIENCE_S = 25.0
_NO_ANSWER = (
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.FAILED_PRECONDITION,
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.RESOURCE_EXHAUSTED,
)

# Told why there is no answer. If it returns, the question is put again.
OnSilence = Callable[[str], None]


class Remote:
    """A run on the server, as far as it has been read."""

    def __init__(self, client: Client, start: wire.Start, task_queue: str) -> None:
        self._client, self.start, self.task_queue = client, start, task_queue
        self.id = start.record.id
        self.handle: wire.Handle = client.get_workflow_handle(wire.workflow_id(self.id))
        record = start.record._replace(epoch=TEMPORAL_EPOCH)
        self.run = replay(record, Definition.from_json(start.definition), [])
        self.events: list[Event] = []
        self.is_resting = self.is_locked_out = False
        self.holdup: str | None = None
        self._log, self._vault = wire.LogReader(), Vault({})

    async def read(self, on_silence: OnSilence) -> list[Event]:
        """The new events, fit to show."""
        known = len(self.events)
        try:
            while (page := await self._page(on_silence, is_sound=True)).has_more:
                await asyncio.sleep(0 if page.text else 0.1)
        except WorkflowQueryRejectedError as rejection:
            if rejection.status is WorkflowExecutionStatus.CONTINUED_AS_NEW:
                return await self.read(on_silence)
            self.is_locked_out = rejection.status is WorkflowExecutionStatus.FAILED
            if not self.is_locked_out:
                await self._read_remains(on_silence)
            self.is_resting, self.holdup = True, None
        else:
            self.is_resting, self.is_locked_out = page.is_resting, page.is_locked_out
            self.holdup = page.holdup
        return self.events[known:]

    async def _read_remains(self, on_silence: OnSilence) -> None:
        """A workflow that was ended from outside has undone nothing, so its run is abandoned."""
        async for entry in self.handle.fetch_history_events(page_size=10):
            if entry.event_type == HistoryEventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                while (page := await self._page(on_silence, is_sound=False)).has_more and page.text:
                    pass
                break
        if self.run.state.status not in FINISHED:
            only_last = WorkflowHistoryEventFilterType.CLOSE_EVENT
            last = await anext(self.handle.fetch_history_events(event_filter_type=only_last))
            ending = last.workflow_execution_terminated_event_attributes
            note = ending.reason or "its workflow was ended from outside sagactl"
            data = {"by": ending.identity or "Temporal", "note": note}
            at = last.event_time.ToMilliseconds() / 1000
            self._take([Event(len(self.events) + 1, at, EventType.RUN_ABANDONED, None, data)])

    def _take(self, events: list[Event]) -> None:
        # The history holds the echoes of sensitive results as they are.
        events = [self._vault.seal_event(e._replace(data=shown(e.data))) for e in events]
        self.events += events
        self.run.state.replay(events)

    async def _page(self, on_silence: OnSilence, is_sound: bool) -> wire.Page:
        """With `is_sound`, the server rejects the query if the workflow has been cut short."""
        give_up_at = time.monotonic() + _PATIENCE_S
        no_worker = f"no worker answers on task queue {self.task_queue}"
        while True:
            asking = asyncio.create_task(
                self.handle.query(
                    "page",
                    self._log.position,
                    result_type=wire.Page,
                    reject_condition=QueryRejectCondition.NOT_COMPLETED_CLEANLY
                    if is_sound
                    else None,
                    rpc_timeout=_QUERY_TIMEOUT,
                )
            )
            try:
                await asyncio.wait([asking], timeout=_USUAL_ANSWER_S)
                if not asking.done() and not await self._has_workers() and not asking.done():
                    on_silence(no_worker)
                page: wire.Page = await asking
            except RPCError as error:
                if error.status not in _NO_ANSWER:
                    raise
                if error.status is RPCStatusCode.UNAVAILABLE:
                    on_silence("Temporal does not answer")
                elif time.monotonic() > give_up_at:
                    is_failing = "failed state" in error.message
                    on_silence("its workflow task keeps failing" if is_failing else no_worker)
                await asyncio.sleep(0.5)
            else:
                self._take(self._log.events_in(page.text))
                return page
            finally:
                asking.cancel()

    async def _has_workers(self) -> bool:
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        service = self._client.workflow_service
        return bool((await service.describe_task_queue(request, timeout=_QUERY_TIMEOUT)).pollers)
