"""Starts, asks and follows runs on a Temporal server."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from hashlib import sha256
from typing import Any, NamedTuple

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import TemporalError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from sagactl.core.events import Event
from sagactl.core.identity import ALPHABET, ID_LENGTH, id_in_hex, spell_id
from sagactl.core.news import Request
from sagactl.core.vault import Vault, shown
from sagactl.errors import JournalError, UsageError
from sagactl.journal.records import RunRecord, inputs_digest, request_json, to_json
from sagactl.runtime.run import Run, replay
from sagactl.spec.definition import Definition
from sagactl.spec.outline import actions_of, all_steps
from sagactl.temporal import wire

_QUERY_TIMEOUT = timedelta(seconds=10)
_NO_ANSWER = (
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.FAILED_PRECONDITION,
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.RESOURCE_EXHAUSTED,
)


def task_queue() -> str:
    return os.environ.get("TEMPORAL_TASK_QUEUE") or "sagactl"


@contextmanager
def failures_of(address: str) -> Iterator[None]:
    try:
        yield
    except (TemporalError, RuntimeError) as error:
        raise JournalError(f"Temporal at {address}: {str(error)[:300]}") from None


async def connect(address: str) -> Client:
    """The namespace, TLS and API key come from Temporal's own variables and profile file."""
    config: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    config["target_host"] = address
    return await Client.connect(**config)


class Remote:
    """One run on the server, as far as it has been read."""

    def __init__(self, client: Client, run_id: str) -> None:
        self.id = run_id
        self.handle: WorkflowHandle[Any, Any] = client.get_workflow_handle(wire.workflow_id(run_id))
        self.events: list[Event] = []
        self.is_resting = self.is_locked_out = False
        self._vault = Vault({})
        self._has_start = False

    async def read(self, on_silence: Callable[[], None]) -> list[Event]:
        """The new events, fit to show. `on_silence` is told if no worker answers."""
        known = len(self.events)
        while True:
            try:
                text = await self.handle.query("page", len(self.events), rpc_timeout=_QUERY_TIMEOUT)
            except RPCError as error:
                if error.status not in _NO_ANSWER:
                    raise
                on_silence()
                await asyncio.sleep(0.5)
                continue
            page = wire.Page.decode(text)
            if not self._has_start:
                self.start, self._has_start = wire.Start.decode(page.start or ""), True
                self.run: Run = replay(
                    self.start.record, Definition.from_json(self.start.definition), []
                )
            # The history holds the echoes of sensitive results as they are.
            events = [self._vault.seal_event(e._replace(data=shown(e.data))) for e in page.events]
            self.events += events
            self.run.state.replay(events)
            self.is_resting, self.is_locked_out = page.is_resting, page.is_locked_out
            if not page.has_more and (self.events or not self.start.earlier):
                return self.events[known:]


class Listed(NamedTuple):
    id: str
    saga: str
    status: str
    created_at: float
    inputs: str


class Server:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def start(self, start: wire.Start) -> tuple[Remote, bool]:
        """The run, and whether it is new. A key decides the id, and Temporal keeps ids unique."""
        record = start.record
        if record.key is not None:
            run_id = spell_id(
                int.from_bytes(sha256(to_json([record.saga, record.key]).encode()).digest())
            )
            trace_id = record.trace_id.replace(id_in_hex(record.id), id_in_hex(run_id))
            record = record._replace(id=run_id, trace_id=trace_id)
        try:
            await self._start(
                start._replace(record=record), WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY
            )
        except WorkflowAlreadyStartedError:
            if (await self.listed(record.id)).inputs != inputs_digest(record):
                raise UsageError(
                    f"key '{record.key}' belongs to run {record.id}, which had other inputs; use "
                    "another key, or the same inputs"
                ) from None
            return Remote(self.client, record.id), False
        return Remote(self.client, record.id), True

    async def _start(self, start: wire.Start, reuse: WorkflowIDReusePolicy, **more: Any) -> None:
        record = start.record
        memo = {
            "saga": record.saga,
            "created_at": record.created_at,
            "inputs": inputs_digest(record),
        }
        await self.client.start_workflow(
            wire.WORKFLOW,
            start.encode(),
            id=wire.workflow_id(record.id),
            task_queue=task_queue(),
            id_reuse_policy=reuse,
            memo=memo | {"status": "queued"},
            static_summary=record.saga[:100],
            **more,
        )

    async def send(self, remote: Remote, request: Request) -> None:
        """A completed run's workflow has closed, so it gets another that reads its events."""
        with suppress(_ClosedError), _closed_if_not_found():
            await remote.handle.signal("request", request_json(request))
            return
        earlier = await remote.handle.describe()
        if earlier.status is not WorkflowExecutionStatus.COMPLETED:
            raise UsageError(f"the workflow of run {remote.id} was ended from outside sagactl")
        start = remote.start._replace(earlier=earlier.run_id, wait_lock_s=0.0)
        signal = {"start_signal": "request", "start_signal_args": [request_json(request)]}
        await self._start(start, WorkflowIDReusePolicy.ALLOW_DUPLICATE, **signal)

    async def listed(self, run_id: str) -> Listed:
        return await _listed(
            await self.client.get_workflow_handle(wire.workflow_id(run_id)).describe()
        )

    async def runs(self, prefix: str = "") -> AsyncIterator[Listed]:
        """Unfinished ones first, and then by when they finished."""
        query = f"WorkflowType = '{wire.WORKFLOW}' AND ExecutionStatus != 'Failed'"
        query += f" AND WorkflowId STARTS_WITH '{wire.workflow_id(prefix)}'"
        seen = set()
        async for execution in self.client.list_workflows(query, page_size=200):
            if execution.id not in seen:
                seen.add(execution.id)
                # A list shows a running workflow's memo as it may have been a moment ago.
                is_open = execution.status is WorkflowExecutionStatus.RUNNING
                run_id = execution.id.removeprefix(wire.workflow_id(""))
                yield await (self.listed(run_id) if is_open else _listed(execution))

    async def find(self, reference: str) -> Remote:
        prefix = reference.strip().lower()
        found: list[Listed] = []
        if prefix == "last" or re.fullmatch(f"[{ALPHABET}]{{1,{ID_LENGTH - 1}}}", prefix):
            async for run in self.runs("" if prefix == "last" else prefix):
                found.append(run)
                if len(found) == 200:
                    break
        elif re.fullmatch(f"[{ALPHABET}]{{{ID_LENGTH}}}", prefix):
            with suppress(_ClosedError), _closed_if_not_found():
                found = [await self.listed(prefix)]
        if not found:
            raise UsageError(f"no run '{reference}' on this Temporal server")
        if len(found) > 1 and prefix != "last":
            raise UsageError(f"'{reference}' starts several ids; type more of it")
        return Remote(self.client, max(found, key=lambda run: run.created_at).id)

    async def last_to_lock(self, name: str) -> tuple[str | None, bool]:
        """The run, if Temporal still remembers it, and whether it holds the lock now."""
        with suppress(_ClosedError), _closed_if_not_found():
            lock = await self.client.get_workflow_handle(wire.lock_id(name)).describe()
            return await lock.memo_value("holder"), lock.status is WorkflowExecutionStatus.RUNNING
        return None, False


class _ClosedError(Exception):
    """The workflow has closed, or there never was one."""


@contextmanager
def _closed_if_not_found() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND and "amespace" not in error.message:
            raise _ClosedError from None
        raise


async def _listed(execution: WorkflowExecution) -> Listed:
    memo = await execution.memo()
    run_id = execution.id.removeprefix(wire.workflow_id(""))
    return Listed(run_id, memo["saga"], memo["status"], memo["created_at"], memo["inputs"])


def refuse_unless_it_fits(definition: Definition, record: RunRecord) -> None:
    steps = [pair for document in definition.documents.values() for pair in all_steps(document)]
    if len(steps) > wire.MAX_ACTIONS:
        raise UsageError(
            f"{len(steps):,} steps; Temporal's history has room for {wire.MAX_ACTIONS:,}"
        )
    if len(to_json([definition.to_json(), record.inputs])) > wire.MAX_PAYLOAD_BYTES:
        raise UsageError("the saga and its inputs are over the limit of 1 MiB on Temporal")
    for path, step in steps:
        judged = [step.get(key) for key in ("when", "foreach", "sleep")]
        judged += [
            action.get(key) for _, action in actions_of(step, path) for key in ("expect", "poll")
        ]
        passed = re.sub(r"\$\{\{\s*secrets\.\w+\s*\}\}", "", json.dumps(step.get("with")))
        if re.search(r"(?<![\w.])secrets[.\[]", json.dumps(judged) + passed):
            raise UsageError(
                f"step {step['id']} decides by a secret, which a workflow on Temporal never sees; "
                "use the secret in an action, and decide by its result"
            )
