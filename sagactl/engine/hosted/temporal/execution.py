"""Reads a run's events out of the history of one execution of its workflow."""

import json
from typing import Any

from temporalio.api.common.v1 import Payloads, WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryRequest
from temporalio.client import Client

from sagactl.engine.hosted.temporal import wire
from sagactl.engine.hosted.temporal.log import Log


class Execution:
    start: wire.Start

    def __init__(self, client: Client, workflow_id: str, execution: str | None) -> None:
        self._client = client
        self._handle = client.get_workflow_handle(workflow_id, run_id=execution)
        self._request = GetWorkflowExecutionHistoryRequest(
            namespace=client.namespace,
            execution=WorkflowExecution(workflow_id=workflow_id, run_id=execution or ""),
            # Only with this does the last page of an open history say where to go on from.
            wait_new_event=True,
        )
        self._log = Log()
        self.events = self._log.events
        # How many entries of the history have been read.
        self.length = 0
        # Set only for a history with no recorded decisions, whose memo does not say why it waits.
        self.waiting: wire.Waiting | None = None
        self._unrecorded: list[HistoryEvent] = []
        self._replayed = 0
        # By the entry that scheduled an activity: its attempt's `seq`, or None if it copies events.
        self._scheduled: dict[int, int | None] = {}

    async def read(self, length: int | None = None) -> None:
        """Reads at least `length` entries of the history, or else all that it has now."""
        length = length or (await self._handle.describe()).history_length
        while self.length < length:
            await self._read_page()
        if self._is_recorded:
            self.waiting, self._unrecorded = None, []
        elif self._replayed < self.length:
            from sagactl.upgrades.temporal_events import replayed

            runtime = self._client.service_client.config.runtime
            saga = await replayed(self._handle.id, self._unrecorded, runtime)
            self._log.add(saga.log.events if saga else ())
            self.waiting, self._replayed = saga.waiting if saga else wire.Waiting(), self.length

    async def read_to_event(self, seq: int) -> None:
        """Reads as far as the run's event of this number, which must be in the history."""
        while len(self.events) < seq:
            if self.length and not self._is_recorded:
                await self.read()
                return
            await self._read_page()

    @property
    def _is_recorded(self) -> bool:
        return self.start.records or self._log.has_decisions

    async def _read_page(self) -> None:
        service = self._client.workflow_service
        page = await service.get_workflow_execution_history(self._request, retry=True)
        for entry in page.history.events:
            if entry.event_id > self.length:
                self._take(entry)
                self.length = entry.event_id
        self._request.next_page_token = page.next_page_token

    def _take(self, entry: HistoryEvent) -> None:
        kind = entry.WhichOneof("attributes") or ""
        about: Any = getattr(entry, kind, None)
        match kind.removesuffix("_event_attributes"):
            case "workflow_execution_started":
                self.start = wire.Start.decode(_value(about.input))
            case "activity_task_scheduled" if about.activity_type.name != wire.READ_TARGETS:
                is_attempt = about.activity_type.name == wire.ATTEMPT
                attempt = json.loads(_value(about.input))["seq"] if is_attempt else None
                self._scheduled[entry.event_id] = attempt
            case "activity_task_completed" if about.scheduled_event_id in self._scheduled:
                result = _value(about.result)
                if (attempt := self._scheduled.pop(about.scheduled_event_id)) is None:
                    self._log.take_page(wire.Page(result["text"], result["has_more"]))
                else:
                    self._log.take_outcome(attempt, result)
            case "marker_recorded" if about.marker_name == "core_local_activity":
                if not about.HasField("failure"):
                    self._log.take_piece(_value(about.details["result"]))
        if not self._is_recorded:
            self._unrecorded.append(entry)


def _value(payloads: Payloads) -> Any:
    return json.loads(payloads.payloads[0].data)
