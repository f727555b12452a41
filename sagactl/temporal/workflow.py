"""A run as a workflow. Temporal's history is its journal; the machine still decides."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, WorkflowAlreadyStartedError

from sagactl.core.calls import ELSEWHERE, LOST, Call, Effect, Outcome, Role
from sagactl.core.drive import drive
from sagactl.core.events import Event, EventType
from sagactl.core.machine import Conditions, Machine
from sagactl.core.news import Answer, Compensate, Ended, News, Request, Resolve, Resume
from sagactl.core.state import Phase
from sagactl.core.transitions import FINISHED
from sagactl.core.vault import token_for
from sagactl.journal.records import read_request, to_json
from sagactl.runtime.run import replay
from sagactl.spec.definition import Definition
from sagactl.temporal import wire

# A worker that has been silent for so long is taken to be lost.
_HEARTBEAT = timedelta(seconds=10)
_ONCE = RetryPolicy(maximum_attempts=1)


@workflow.defn(name=wire.LOCK_WORKFLOW, sandboxed=False)
class Lock:
    """Temporal lets one workflow run under an id, and ends this one with its parent."""

    def __init__(self) -> None:
        self._is_released = False

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: self._is_released)

    @workflow.signal
    def release(self) -> None:
        self._is_released = True


@workflow.defn(name=wire.WORKFLOW, sandboxed=False)
class Saga:
    @workflow.init
    def __init__(self, start: str) -> None:
        self._start_text = start
        self._start = wire.Start.decode(start)
        self._events: list[Event] = []
        self._is_resting = self._is_locked_out = False
        self._mail: list[Request] = [] if self._start.earlier else [Resume()]
        self._abandonment: dict[str, str] | None = None
        self._ended: list[News] = []
        self._attempts: set[asyncio.Task[None]] = set()
        self._memo: dict[str, object] = {}

    @workflow.signal
    def request(self, text: str) -> None:
        self._mail.append(read_request(text))

    @workflow.signal
    def abandon(self, text: str) -> None:
        self._abandonment = json.loads(text)

    @workflow.query
    def page(self, after: int) -> str:
        events, size = [], 0
        for event in self._events[after:]:
            events.append(event)
            if (size := size + len(to_json(event))) > wire.MAX_PAYLOAD_BYTES // 4:
                break
        has_more = after + len(events) < len(self._events)
        is_resting = self._is_resting and not (self._mail or self._abandonment)
        start = None if after else self._start_text
        return wire.Page(events, has_more, is_resting, self._is_locked_out, start).encode()

    @workflow.run
    async def run(self, start: str) -> str:
        await self._read_earlier()
        definition = Definition.from_json(self._start.definition)
        self._run = replay(self._start.record, definition, self._events)
        conditions = Conditions(self._start.max_wait_s, None, self._start.parent_span)
        tokens = {name: token_for(name) for name in definition.secrets}
        self._machine = Machine(self._run.state, tokens, conditions)
        limit = definition.plan.limits.concurrency or wire.MOST_IN_FLIGHT
        self._slots = asyncio.Semaphore(min(limit, wire.MOST_IN_FLIGHT))
        self._publish_standing()

        while self._mail:
            lock = await self._take_lock()
            if self._is_locked_out:
                self._mail = []
                break
            await self._serve()
            if lock is not None:
                await lock.signal(Lock.release)
                await lock
        self._is_resting, self._abandonment = True, None
        if self._is_locked_out and not self._events:
            # Only a failed workflow leaves its id, and so the run's key, free for another try.
            raise ApplicationError("another run holds its lock", non_retryable=True)
        return str(self._run.state.status)

    async def _read_earlier(self) -> None:
        has_more = self._start.earlier is not None
        while has_more:
            text = await workflow.execute_activity(
                wire.READ_EARLIER,
                args=[self._start.earlier, len(self._events)],
                start_to_close_timeout=timedelta(seconds=60),
            )
            page = wire.Page.decode(text)
            self._events += page.events
            has_more = page.has_more

    async def _take_lock(self) -> "workflow.ChildWorkflowHandle[Lock, None] | None":
        name, give_up_at, pause_s = (
            self._start.record.lock,
            self.now() + self._start.wait_lock_s,
            0.5,
        )
        while name is not None:
            with suppress(WorkflowAlreadyStartedError):
                memo = {"holder": self._start.record.id}
                return await workflow.start_child_workflow(
                    Lock.run, id=wire.lock_id(name), memo=memo
                )
            if self.now() >= give_up_at or _is_over(wire.FORWARD_BUDGET):
                self._is_locked_out = True
                break
            await workflow.sleep(min(pause_s := min(pause_s * 1.5, 60), give_up_at - self.now()))
        return None

    async def _serve(self) -> None:
        """Until the run has finished. At rest it waits for a request, or for its time to come."""
        state = self._run.state
        while self._mail or state.status not in FINISHED:
            due_at = None if _is_over(wire.WHOLE_BUDGET) else state.due_at
            self._is_resting = True
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: bool(self._mail or self._abandonment), timeout=self._left_s(due_at)
                )
            self._is_resting = False
            if self._abandonment is not None and state.status not in FINISHED:
                event = Event(
                    state.seq + 1, self.now(), EventType.RUN_ABANDONED, None, self._abandonment
                )
                state.apply(event)
                await self.commit([event])
            else:
                mail, self._mail = self._mail or [Resume("its timer")], []
                follow_ups = [Resume(r.by) for r in mail if isinstance(r, Answer | Resolve)]
                await drive(self._machine, self, [*mail, *follow_ups[:1]])
            self._abandonment = None

    def _left_s(self, until: float | None) -> float | None:
        return None if until is None else max(until - self.now(), 0.001)

    def _publish_standing(self) -> None:
        """So that a list of runs can be filtered without asking each."""
        memo: dict[str, object] = {"status": str(self._run.state.status)}
        if memo != self._memo:
            workflow.upsert_memo(memo)
            self._memo = memo

    # The host

    def now(self) -> float:
        return workflow.time()

    def admit(self, step: str, origin: str, role: Role) -> bool:
        """A call can wait for its turn after its start is recorded: a workflow is never lost."""
        return True

    async def commit(self, events: Sequence[Event]) -> None:
        """They become durable together with the activities that follow from them."""
        self._events += events
        self._publish_standing()

    def launch(self, call: Call) -> None:
        task = asyncio.create_task(self._attempt(call))
        self._attempts.add(task)
        task.add_done_callback(self._attempts.discard)

    async def wait(self, until: float | None) -> Sequence[News]:
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: bool(self._ended or self._urgent_mail()), timeout=self._left_s(until)
            )
        mail, news, self._ended = self._urgent_mail(), self._ended, []
        self._mail = [request for request in self._mail if request not in mail]
        return [*news, *mail]

    def _urgent_mail(self) -> list[Request]:
        """The rest waits until the run is at rest."""
        kinds = () if self._machine.is_escalating else (Answer, Compensate)
        return [request for request in self._mail if isinstance(request, kinds)]

    async def _attempt(self, call: Call) -> None:
        async with self._slots:
            goes_forward = self._run.state.phase is Phase.FORWARD and call.role is Role.FORWARD
            if _is_over(wire.FORWARD_BUDGET if goes_forward else wire.WHOLE_BUDGET):
                error = "its workflow's history has come too near Temporal's limit"
                outcome: Outcome | None = Outcome(Effect.NONE, error=error, unrendered=True)
            else:
                outcome = await self._send(call, adopted=False)
            if outcome is None and call.action.is_command:
                # If a worker on the same machine picks this up, it finds the command's real end.
                outcome = await self._send(call, adopted=True) or ELSEWHERE
        self._ended.append(Ended(call.step, outcome or LOST))

    async def _send(self, call: Call, adopted: bool) -> Outcome | None:
        """None if its worker was lost."""
        most_bytes = wire.MAX_RESULT_BYTES // (32 if _is_over(wire.FORWARD_BUDGET) else 1)
        order = wire.encode_fields(
            wire.Order(call.step, call.seq, call.timeout_s, adopted, most_bytes)
        )
        pause_s = 0.5
        while True:
            try:
                text = await workflow.execute_activity(
                    wire.ATTEMPT,
                    order,
                    start_to_close_timeout=timedelta(seconds=call.timeout_s + 120),
                    heartbeat_timeout=_HEARTBEAT,
                    retry_policy=_ONCE,
                    summary=f"{call.step} {call.role}",
                )
            except ActivityError as error:
                if not (
                    isinstance(error.cause, ApplicationError) and error.cause.type == wire.UNFIT
                ):
                    return None
                await workflow.sleep(pause_s := min(pause_s * 1.5, 3600))
            else:
                fields = json.loads(text)
                return Outcome(**fields | {"effect": Effect(fields["effect"])})


def _is_over(budget: wire.Budget) -> bool:
    info = workflow.info()
    return (
        info.get_current_history_length() > budget.events
        or info.get_current_history_size() > budget.size
    )
