"""Calls AWS by boto3's own settings, and turns its errors into one-line messages."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from functools import cached_property
from hashlib import sha256
from threading import Thread
from typing import Any, cast

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as NoConnectionError

from sagactl.engine.hosted.step_functions.pace import BUCKETS, Pace
from sagactl.errors import JournalError, UsageError

ACTIVITY, ROLE = "SAGACTL_STEP_FUNCTIONS_ACTIVITY", "SAGACTL_STEP_FUNCTIONS_ROLE"
# The service holds a poll for up to a minute.
_CONFIG = Config(read_timeout=65, max_pool_connections=250, retries={"mode": "standard"})
_LONGEST_NAME = 80
# Leaves room in a state machine's name for a digest, and for some of the saga's name.
_LONGEST_ACTIVITY = 40
_PASSING = ("ThrottlingException", "KmsThrottlingException", "ActivityWorkerLimitExceeded")
# What has just been made may not be found at once.
_PAUSES_UNTIL_FOUND_S = (0.2, 0.5, 1, 2, 4, 8)
_PAUSES_WHILE_THROTTLED_S = (0.5, 1, 2, 4, 8, 15, 15, 15)

Reply = dict[str, Any]


class ServiceError(JournalError):
    def __init__(self, text: str, code: str = "", may_pass: bool = False) -> None:
        super().__init__(f"Step Functions: {text}")
        self.code, self.may_pass = code, may_pass


class Ignoring:
    """Like `contextlib.suppress`, for the service's errors whose code has one of these endings."""

    def __init__(self, *codes: str) -> None:
        self._codes = codes

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: object, __: object) -> bool:
        return isinstance(error, ServiceError) and error.code.endswith(self._codes)


class Service:
    """One activity in one account and region, and the state machines that use it."""

    def __init__(self) -> None:
        self.name = os.environ.get(ACTIVITY) or "sagactl"
        if not re.fullmatch(rf"[\w-]{{1,{_LONGEST_ACTIVITY}}}", self.name, re.ASCII):
            raise UsageError(f"{ACTIVITY} takes up to {_LONGEST_ACTIVITY} letters, digits, - and _")
        # The start of every ARN here, up to the kind of resource.
        self._account = ""
        self._clients: dict[str, Any] = {}
        self._paces = {action: Pace(*bucket) for action, bucket in BUCKETS.items()}

    def _client(self, service: str) -> Any:
        if service not in self._clients:
            if not self._session.region_name:
                raise UsageError("no AWS region is set: set AWS_DEFAULT_REGION, or use a profile")
            self._clients[service] = self._session.client(cast(Any, service), config=_CONFIG)
        return self._clients[service]

    @cached_property
    def _session(self) -> boto3.Session:
        return boto3.Session()

    @property
    def place(self) -> str:
        return f"Step Functions' activity {self.name} in {self._session.region_name}"

    async def call(self, action: str, **arguments: object) -> Reply:
        if pace := self._paces.get(action):
            for pause_s in _PAUSES_WHILE_THROTTLED_S:
                await pace.take_turn()
                try:
                    return await self._call("stepfunctions", action, **arguments)
                except ServiceError as error:
                    if error.code != "ThrottlingException":
                        raise
                pace.note_empty()
                await asyncio.sleep(pause_s)
        return await self._call("stepfunctions", action, **arguments)

    async def _call(self, service: str, action: str, **arguments: object) -> Reply:
        try:
            method = getattr(self._client(service), action)
            return await _in_thread(lambda: method(**arguments))
        except ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            code = error.response.get("Error", {}).get("Code", "")
            raise ServiceError(str(error), code, status >= 500 or code in _PASSING) from None
        except (BotoCoreError, ValueError) as error:
            may_pass = isinstance(error, NoConnectionError | HTTPClientError)
            raise ServiceError(str(error), may_pass=may_pass) from None

    async def call_once_found(self, action: str, **arguments: object) -> Reply:
        """Calls on a resource that is known to exist, retrying while AWS cannot find it yet."""
        for pause_s in _PAUSES_UNTIL_FOUND_S:
            with Ignoring("DoesNotExist"):
                return await self.call(action, **arguments)
            await asyncio.sleep(pause_s)
        return await self.call(action, **arguments)

    async def tell(self, action: str, token: str, **arguments: object) -> bool:
        """Sends a task's heartbeat or result. False if the task is no longer open."""
        with Ignoring("TaskTimedOut", "TaskDoesNotExist", "InvalidToken"):
            await self.call(action, taskToken=token, **arguments)
            return True
        return False

    async def pages(self, action: str, field: str, **arguments: object) -> AsyncIterator[Reply]:
        """Each item of every page."""
        while True:
            page = await self.call(action, **arguments)
            for item in page[field]:
                yield item
            if not page.get("nextToken"):
                return
            arguments["nextToken"] = page["nextToken"]

    async def arn(self, kind: str, *names: str) -> str:
        if not self._account:
            caller = await self._call("sts", "get_caller_identity")  # It needs no permission.
            partition, region = caller["Arn"].split(":")[1], self._session.region_name
            self._account = f"arn:{partition}:states:{region}:{caller['Account']}"
        return ":".join([self._account, kind, *names])

    async def activity_arn(self) -> str:
        return await self.arn("activity", self.name)

    def machine_name(self, label: str, subject: str | None = None) -> str:
        """A state machine's name: the activity's, the label, and a digest of any subject."""
        start = f"{self.name}-{re.sub(r'[^A-Za-z0-9_-]+', '-', label)}"
        ending = "" if subject is None else f"-{sha256(subject.encode()).hexdigest()[:16]}"
        return start[: _LONGEST_NAME - len(ending)] + ending

    async def make_activity(self) -> str:
        return str((await self.call("create_activity", name=self.name))["activityArn"])

    async def queue_url(self) -> str:
        """The URL of the queue that is told of approvals, which is made if it is missing."""
        name = f"{self.name}-approvals"
        with Ignoring("NonExistentQueue", "QueueDoesNotExist"):
            return str((await self._call("sqs", "get_queue_url", QueueName=name))["QueueUrl"])
        return str((await self._call("sqs", "create_queue", QueueName=name))["QueueUrl"])

    async def provide_machine(self, name: str, definition: str) -> None:
        arn = await self.arn("stateMachine", name)
        with Ignoring("StateMachineDoesNotExist"):
            found = await self.call("describe_state_machine", stateMachineArn=arn)
            if json.loads(found["definition"]) != json.loads(definition):
                raise UsageError(f"state machine {name} has been edited since sagactl made it")
            return
        if not (role := os.environ.get(ROLE)):
            raise UsageError(
                f"state machine {name} has to be made, which takes a role: set {ROLE} to the ARN "
                "of one that states.amazonaws.com may assume"
            )
        await self.make_activity()
        await self.call("create_state_machine", name=name, definition=definition, roleArn=role)

    async def start(self, machine: str, name: str, given: str) -> None:
        """Starts an execution, unless that state machine already has one of this name."""
        arn = await self.arn("stateMachine", machine)
        with Ignoring("ExecutionAlreadyExists"):
            await self.call_once_found(
                "start_execution", stateMachineArn=arn, name=name, input=given
            )


def _in_thread(call: Callable[[], Reply]) -> "asyncio.Future[Reply]":
    """Calls in a daemon thread. An executor's would hold up the exit for a minute's poll."""
    future = Future[Reply]()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

    Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(future)
