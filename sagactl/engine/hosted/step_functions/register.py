"""Keeps what no one execution can: the list of runs, their keys and their locks.

The service lets only one execution of a state machine have a name. So an execution of a machine
that does nothing is an entry that can be written once, with its input for a value.
"""

import json
from collections.abc import AsyncIterator
from typing import Any

from sagactl.engine.hosted.step_functions.service import Ignoring, Reply, Service

Value = dict[str, Any]

_DOES_NOTHING = json.dumps(
    {
        "Comment": "A register of sagactl's. Each execution is an entry, and its input the value.",
        "StartAt": "Noted",
        "States": {"Noted": {"Type": "Succeed"}},
    }
)


class Register:
    def __init__(
        self, service: Service, label: str, subject: str | None = None, trusts_list: bool = False
    ) -> None:
        """With `trusts_list`, an entry that `entries` has not yielded is taken to be missing."""
        self._service, self._machine = service, service.machine_name(label, subject)
        self._listed: set[str] | None = set() if trusts_list else None

    async def get(self, name: str) -> Value | None:
        if self._listed is not None and name not in self._listed:
            return None
        arn = await self._service.arn("execution", self._machine, name)
        with Ignoring("ExecutionDoesNotExist"):
            entry = await self._service.call("describe_execution", executionArn=arn)
            return dict(json.loads(entry["input"]))
        return None

    async def provide(self) -> None:
        await self._service.provide_machine(self._machine, _DOES_NOTHING)

    async def claim(self, name: str, value: Value) -> Value:
        """Writes an entry unless it exists, and returns the value of whoever came first."""
        await self._service.start(self._machine, name, json.dumps(value))
        return await self.value(name)

    async def value(self, name: str) -> Value:
        """The value of an entry that is known to exist."""
        arn = await self._service.arn("execution", self._machine, name)
        entry = await self._service.call_once_found("describe_execution", executionArn=arn)
        return dict(json.loads(entry["input"]))

    async def entries(self) -> AsyncIterator[Reply]:
        """Newest first, without their values. The very newest may be missing."""
        arn = await self._service.arn("stateMachine", self._machine)
        with Ignoring("StateMachineDoesNotExist"):
            async for entry in self._service.pages(
                "list_executions", "executions", stateMachineArn=arn, maxResults=1000
            ):
                if self._listed is not None:
                    self._listed.add(entry["name"])
                yield entry
