"""Reads one execution's history: the run's events in it, and what it is waiting for."""

import json
import time
from typing import Any

from sagactl.core.events import Event
from sagactl.engine.hosted.step_functions import wire
from sagactl.engine.hosted.step_functions.service import Reply, Service, ServiceError

_ENDINGS = ("ExecutionSucceeded", "ExecutionFailed", "ExecutionAborted", "ExecutionTimedOut")
_LARGEST_PAGE = 1000
_USUAL_ANSWER_S = 5.0


class History:
    def __init__(self, service: Service, arn: str) -> None:
        self._service, self.arn = service, arn
        self.length = 0
        # The last entry of the history, once the execution has ended.
        self.ending: Reply | None = None
        # The task tokens of the open approvals, by their paths.
        self.tokens: dict[str, str] = {}
        # Why the last worker could not do its task.
        self.unfit: str | None = None
        # By node and branch: the tasks that a worker has taken, with no outcome yet, and when.
        self.unanswered: dict[tuple[str, str], tuple[float, wire.Task]] = {}
        # The latest entry of each branch, by its id.
        self._tips: dict[int, Reply] = {}

    @property
    def is_busy(self) -> bool:
        """Whether any branch has a task, and is not waiting for a time or for an answer."""
        return any(tip["type"].startswith("Activity") for tip in self._tips.values())

    @property
    def is_neglected(self) -> bool:
        """Whether every open task has been on offer for long, with no worker taking it."""
        tasks = [tip for tip in self._tips.values() if tip["type"].startswith("Activity")]
        long_ago = time.time() - _USUAL_ANSWER_S
        return bool(tasks) and all(
            tip["type"] == "ActivityScheduled" and tip["timestamp"].timestamp() < long_ago
            for tip in tasks
        )

    async def read(self) -> list[Event]:
        """The events that are new, not yet numbered."""
        try:
            entries = [] if self.ending else await self._new_entries()
        except ServiceError as error:
            if error.code != "ExecutionDoesNotExist" or self.length:
                raise
            return []
        # A redrive adds entries after the end, but is refused by its first task.
        return [event for entry in entries if not self.ending for event in self._take(entry)]

    async def _new_entries(self) -> list[Reply]:
        """Reads backwards to the last known entry, as a history can be read only from its ends."""
        request = {"executionArn": self.arn, "reverseOrder": True}
        size = _LARGEST_PAGE
        if self.length:
            last = await self._service.call(
                "get_execution_history", **request, maxResults=1, includeExecutionData=False
            )
            if (behind := last["events"][0]["id"] - self.length) <= 0:
                return []
            size = min(behind + 10, size)
        entries = []
        async for entry in self._service.pages(
            "get_execution_history", "events", **request, maxResults=size
        ):
            if entry["id"] <= self.length:
                break
            entries.append(entry)
        return entries[::-1]

    def _take(self, entry: Reply) -> list[Event]:
        kind, details = entry["type"], details_of(entry)
        self.length = entry["id"]
        before = self._tips.pop(entry.get("previousEventId", 0), None)
        self._tips[entry["id"]] = entry
        if kind == "ActivityStarted" and before:
            task: wire.Task = json.loads(details_of(before).get("input", "{}"))
            entry["place"] = task.get("node", ""), task.get("branch", "")
            self.unanswered[entry["place"]] = entry["timestamp"].timestamp(), task
        elif kind == "TaskScheduled":
            body = json.loads(details["parameters"])["MessageBody"]
            question: wire.Question = json.loads(body) if isinstance(body, str) else body
            self.tokens[question["step"]] = question["token"]
        elif kind in _ENDINGS:
            self.ending = entry
        elif kind in ("ActivitySucceeded", "ActivityFailed"):
            text = details.get("output") or details.get("cause", "")
            error = details.get("error", wire.LOST) if kind == "ActivityFailed" else None
            report = wire.read_report(text, error)
            self.unfit = report["turn"].get("unfit") if report else None
            # A task stays unanswered if it was lost, even when a worker that cannot do it has
            # replied since.
            if before and error != wire.LOST and not (report and report["turn"].get("lost")):
                self.unanswered.pop(before.get("place", ("", "")), None)
            return wire.new_events(report) if report else []
        return []


def details_of(entry: Reply) -> dict[str, Any]:
    return next((value for name, value in entry.items() if name.endswith("EventDetails")), {})
