"""A run as a workflow. Temporal's history is its journal; the machine still decides."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    FailureError,
    TimeoutType,
    WorkflowAlreadyStartedError,
)
from temporalio.exceptions import TimeoutError as ActivityTimeoutError

from sagactl.core.calls import ELSEWHERE, LOST, Call, Effect, Outcome, Role
from sagactl.core.drive import drive
from sagactl.core.events import Event, EventType
from sagactl.core.machine import Conditions, Machine
from sagactl.core.news import Answer, Compensate, Ended, News, Request, Resolve, Resume
from sagactl.core.state import Phase
from sagactl.core.transitions import ACTIVE, FINISHED
from sagactl.core.vault import token_for
from sagactl.journal.records import read_request
from sagactl.runtime.run import replay
from sagactl.spec.definition import Definition
from sagactl.temporal import limits, wire

# A worker that has been silent for so long is taken to be lost.
_HEARTBEAT = timedelta(seconds=10)
_ONCE = RetryPolicy(maximum_attempts=1)
_LOCKED_OUT = "another run holds its lock"
_TOO_FULL = "its workflow's history has come too near Temporal's limit"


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
        self._start = wire.Start.decode(start)
        self._max_wait_s = self._start.max_wait_s
        self._log = bytearray()
        self._lacks_earlier = self._start.earlier is not None
        self._is_resting = self._is_locked_out = False
        self._mail: list[Request] = [] if self._start.earlier else [Resume()]
        self._abandonment: dict[str, str] | None = None
        # By step; None is the whole run.
        self._holdups: dict[str | None, str] = {}
        if workflow.info().continued_run_id:
            # Only a run that queues for its lock starts a fresh history, and it is queuing still.
            self._holdups[None] = _LOCKED_OUT
        self._nudges = 0
        self._ended: list[News] = []
        self._attempts: set[asyncio.Task[None]] = set()
        self._memo: dict[str, object] = {}

    @workflow.signal
    def request(self, text: str, max_wait_s: float) -> None:
        self._mail.append(read_request(text))
        self._max_wait_s = max_wait_s

    @workflow.signal
    def nudge(self) -> None:
        """Offers the attempts that no worker could make to the workers again, at once."""
        self._nudges += 1

    @workflow.signal
    def abandon(self, text: str) -> None:
        self._abandonment = json.loads(text)

    @workflow.query
    def page(self, position: int) -> wire.Page:
        end = position + limits.PAGE_BYTES
        return wire.Page(
            self._log[position:end].decode(),
            end < len(self._log) or self._lacks_earlier,
            self._is_resting and not (self._mail or self._abandonment),
            self._is_locked_out,
            next(iter(self._holdups.values()), None),
        )

    @workflow.run
    async def run(self, start: str) -> str:
        await self._read_earlier()
        definition = Definition.from_json(self._start.definition)
        events = wire.LogReader().events_in(self._log.decode())
        self._state = replay(self._start.record, definition, events).state
        self._tokens = {name: token_for(name) for name in definition.secrets}
        limit = definition.plan.limits.concurrency or limits.MOST_IN_FLIGHT
        self._slots = asyncio.Semaphore(min(limit, limits.MOST_IN_FLIGHT))
        self._publish_standing()

        while self._mail:
            lock = await self._take_lock()
            if self._is_locked_out:
                self._mail = []
                break
            await self._serve()
            if lock is not None:
                # Somebody may have ended it by hand, which is no reason to fail a finished run.
                with suppress(FailureError):
                    await lock.signal(Lock.release)
                    await lock
        self._is_resting, self._abandonment = True, None
        if self._is_locked_out and not self._log:
            # Only a failed workflow leaves its id, and so the run's key, free for another try.
            raise ApplicationError(_LOCKED_OUT, non_retryable=True)
        return str(self._state.status)

    async def _read_earlier(self) -> None:
        while self._lacks_earlier:
            page = await workflow.execute_activity(
                wire.READ_EARLIER,
                args=[self._start.earlier, len(self._log)],
                result_type=wire.Page,
                start_to_close_timeout=timedelta(seconds=60),
            )
            self._log += page.text.encode()
            self._lacks_earlier = page.has_more

    async def _take_lock(self) -> "workflow.ChildWorkflowHandle[Lock, None] | None":
        record, pause_s = self._start.record, 0.3
        give_up_at = self.now() + self._start.wait_lock_s

        def is_called_off() -> bool:
            return not self._log and any(isinstance(r, Compensate) for r in self._mail)

        while record.lock is not None:
            if is_called_off():
                # It has done nothing, so it needs no lock to be undone, and must not start.
                self._mail = [r for r in self._mail if isinstance(r, Compensate)]
                break
            if (
                workflow.info().get_current_history_length() > limits.MOST_EVENTS_IN_QUEUE
                and not self._log
            ):
                left_s = give_up_at - self.now()
                workflow.continue_as_new(self._start._replace(wait_lock_s=left_s).encode())
            with suppress(WorkflowAlreadyStartedError):
                lock = await workflow.start_child_workflow(
                    Lock.run, id=wire.lock_id(record.lock), memo={"holder": record.id}
                )
                self._holdups.clear()
                return lock
            if self.now() >= give_up_at:
                self._is_locked_out = True
                break
            self._holdups[None] = _LOCKED_OUT
            pause_s = min(pause_s * 1.25, 15.0)
            await _until(is_called_off, min(pause_s, give_up_at - self.now()))
        self._holdups.clear()
        return None

    async def _serve(self) -> None:
        """Until the run has finished. At rest it waits for a request, or for its time to come."""
        state = self._state
        while self._mail or state.status not in FINISHED:
            self._is_resting = True
            await self._wait_for(lambda: bool(self._mail or self._abandonment), state.due_at)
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
                conditions = Conditions(
                    self._max_wait_s, None, self._start.parent_span, limits.MAX_STEPS_WITH_ITEMS
                )
                self._machine = Machine(state, self._tokens, conditions)
                await drive(self._machine, self, [*mail, *follow_ups[:1]])
            self._abandonment = None

    async def _wait_for(self, condition: Callable[[], bool], until: float | None) -> None:
        budget = _budget(self._state.phase is Phase.FORWARD)
        spent = workflow.info().get_current_history_length() - limits.SPARE_EVENTS_FOR_TIMERS
        if until is not None and spent > budget.events:
            until, self._holdups[None] = None, f"{_TOO_FULL} for another timer"
        await _until(condition, None if until is None else until - self.now())
        self._holdups.pop(None, None)

    def _publish_standing(self) -> None:
        """So that runs can be filtered, and seen to have moved, without asking a worker."""
        status = self._state.status
        memo: dict[str, object] = {
            "status": str(status),
            "rests_at": 0 if status in ACTIVE else self._state.seq,
        }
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
        self._log += b"".join(map(wire.log_line, events))
        self._publish_standing()

    def launch(self, call: Call) -> None:
        task = asyncio.create_task(self._attempt(call))
        self._attempts.add(task)
        task.add_done_callback(self._attempts.discard)

    async def wait(self, until: float | None) -> Sequence[News]:
        await self._wait_for(lambda: bool(self._ended or self._urgent_mail()), until)
        mail, news, self._ended = self._urgent_mail(), self._ended, []
        self._mail = [request for request in self._mail if request not in mail]
        return [*news, *mail]

    def _urgent_mail(self) -> list[Request]:
        """The rest waits until the run is at rest."""
        kinds = () if self._machine.is_escalating else (Answer, Compensate)
        return [request for request in self._mail if isinstance(request, kinds)]

    async def _attempt(self, call: Call) -> None:
        async with self._slots:
            outcome = await self._send(call, adopted=False)
            if outcome is None and call.action.is_command:
                # If a worker on the same machine picks this up, it finds the command's real end.
                outcome = await self._send(call, adopted=True) or ELSEWHERE
        self._ended.append(Ended(call.step, outcome or LOST))

    async def _send(self, call: Call, adopted: bool) -> Outcome | None:
        """Offers it until a worker can make it. None if that worker was lost."""
        state, pause_s = self._state, 0.3
        goes_forward = state.phase is Phase.FORWARD and call.role is Role.FORWARD and not adopted

        def is_unwanted() -> bool:
            return goes_forward and state.halt is not None

        def is_worth_waking(nudges: int) -> bool:
            return self._nudges != nudges or is_unwanted()

        while not _is_over(_budget(goes_forward)):
            nudges = self._nudges
            try:
                return await _execute(call, adopted)
            except ActivityError as error:
                cause = error.cause
                if _never_arrived(cause):
                    continue
                if not (isinstance(cause, ApplicationError) and cause.type == wire.UNFIT):
                    return None
            self._holdups[call.step] = f"a worker cannot do {call.step}: {cause.message}"
            pause_s = min(pause_s * 1.5, 3600.0)
            await _until(partial(is_worth_waking, nudges), pause_s)
            del self._holdups[call.step]
            if is_unwanted():
                return Outcome(Effect.NONE, error=f"never sent: {cause.message}", lost=True)
        return None if adopted else Outcome(Effect.NONE, error=_TOO_FULL, unrendered=True)


async def _execute(call: Call, adopted: bool) -> Outcome:
    is_late = _is_over(limits.FORWARD_BUDGET)
    most_bytes = limits.MAX_LATE_RESULT_BYTES if is_late else limits.MAX_RESULT_BYTES
    text = await workflow.execute_activity(
        wire.ATTEMPT,
        wire.encode_fields(wire.Order(call.step, call.seq, call.timeout_s, adopted, most_bytes)),
        start_to_close_timeout=timedelta(seconds=call.timeout_s + 120),
        heartbeat_timeout=_HEARTBEAT,
        retry_policy=_ONCE,
        summary=f"{call.step} {call.role}"[:100],
    )
    fields = json.loads(text)
    return Outcome(**fields | {"effect": Effect(fields["effect"])})


def _never_arrived(cause: BaseException | None) -> bool:
    """Temporal can lose a task on its way to a worker. No worker acts before its first beat."""
    return (
        isinstance(cause, ActivityTimeoutError)
        and cause.type is TimeoutType.HEARTBEAT
        and not cause.last_heartbeat_details
    )


async def _until(condition: Callable[[], bool], most_s: float | None) -> None:
    if not condition():
        with suppress(TimeoutError):
            await workflow.wait_condition(
                condition, timeout=None if most_s is None else max(most_s, 0.001)
            )


def _budget(goes_forward: bool) -> limits.Budget:
    return limits.FORWARD_BUDGET if goes_forward else limits.WHOLE_BUDGET


def _is_over(budget: limits.Budget) -> bool:
    info = workflow.info()
    return (
        info.get_current_history_length() > budget.events
        or info.get_current_history_size() > budget.size
    )
