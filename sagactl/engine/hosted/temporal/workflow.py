"""A run as a workflow. It does as the decisions in its history say, and holds no rules itself.

Temporal replays this code over every open history. So the activities, timers and memos that it
asks for, and their order, must stay the same for any history that a release has written.
"""

import asyncio
import json
from collections.abc import Callable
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

from sagactl.core.calls import Role
from sagactl.core.notices import Answer, Compensate, Ended, Notice, Request, Resolve, Resume
from sagactl.core.outcomes import ELSEWHERE, LOST, Ending, Outcome
from sagactl.core.transitions import ACTIVE, FINISHED
from sagactl.engine.hosted.temporal import limits, wire
from sagactl.engine.hosted.temporal.decider import Decider, Question
from sagactl.engine.hosted.temporal.log import Attempt, Decision, Log, Standing
from sagactl.engine.hosted.temporal.recording import UndecidedError, recorded
from sagactl.journal.records import read_request
from sagactl.upgrades.temporal_decisions import Unrecorded

# A worker that sends no heartbeat for this long is taken to be lost.
_HEARTBEAT = timedelta(seconds=10)
_ONCE = RetryPolicy(maximum_attempts=1)
_LOCKED_OUT = "another run holds its lock"
_TOO_FULL = "its workflow's history has come too near Temporal's limit"


@workflow.defn(name=wire.LOCK_WORKFLOW, sandboxed=False)
class Lock:
    """Holds a lock. Only one workflow can have its id, and it ends with its parent, the run."""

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
        self.log = Log()
        self._decider = Decider(self._start, self.log.events)
        self._unrecorded = None if self._start.records else Unrecorded(self._start, self.log)
        self._slots: asyncio.Semaphore | None = None
        self._is_resting = self._is_locked_out = False
        self._mail: list[Request] = [] if self._start.earlier else [Resume()]
        self._abandonment: dict[str, str] | None = None
        # Why the run cannot go on, by step. The key None is for the whole run.
        self._holdups: dict[str | None, str] = {}
        if workflow.info().continued_run_id:
            # Only a run that queues for its lock starts a fresh history, and it is queuing still.
            self._holdups[None] = _LOCKED_OUT
        self._nudges = 0
        # Hashes of the variables that say where commands go, which each worker's must match.
        self._targets: str = workflow.memo_value("targets", "")
        self._ended: list[Notice] = []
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
    def accept_env(self) -> None:
        """Forgets where commands go, so that the next command's worker records its own values."""
        self._targets = ""
        self._nudges += 1

    @workflow.signal
    def abandon(self, text: str) -> None:
        self._abandonment = json.loads(text)

    @property
    def waiting(self) -> wire.Waiting:
        is_resting = self._is_resting and not (self._mail or self._abandonment)
        holdup = next(iter(self._holdups.values()), None)
        return wire.Waiting(is_resting, self._is_locked_out, holdup)

    @property
    def _standing(self) -> Standing:
        return self.log.standing

    @workflow.run
    async def run(self, start: str) -> str:
        await self._read_earlier()
        if self._start.earlier or self._unrecorded:
            await self._decide([])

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
        if self._is_locked_out and not self.log.events:
            # Only a failed workflow leaves its id, and so the run's key, free for another try.
            raise ApplicationError(_LOCKED_OUT, non_retryable=True)
        if self._is_locked_out and self._unrecorded is None:
            self._publish()
        return self._standing.status

    async def _read_earlier(self) -> None:
        position, has_more = 0, self._start.earlier is not None
        while has_more:
            page = await workflow.execute_activity(
                wire.READ_EARLIER,
                args=[self._start.earlier, position],
                result_type=wire.Page,
                start_to_close_timeout=timedelta(seconds=60),
            )
            self.log.take_page(page)
            position, has_more = position + len(page.text), page.has_more

    async def _take_lock(self) -> "workflow.ChildWorkflowHandle[Lock, None] | None":
        record, pause_s = self._start.record, 0.3
        give_up_at = self.now() + self._start.wait_lock_s

        def is_called_off() -> bool:
            return not self.log.events and any(isinstance(r, Compensate) for r in self._mail)

        while record.lock is not None:
            if is_called_off():
                # It has done nothing, so it needs no lock to be undone, and must not start.
                self._mail = [r for r in self._mail if isinstance(r, Compensate)]
                break
            if (
                workflow.info().get_current_history_length() > limits.MOST_EVENTS_IN_QUEUE
                and not self.log.events
            ):
                left_s = give_up_at - self.now()
                afresh = self._start._replace(wait_lock_s=left_s, records=True)
                workflow.continue_as_new(afresh.encode(), memo=workflow.memo())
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
            await self._until(is_called_off, min(pause_s, give_up_at - self.now()))
        self._holdups.clear()
        return None

    async def _serve(self) -> None:
        """Drives the run at each request, and whenever it is due, until it has finished."""
        while self._mail or self._standing.status not in FINISHED:
            self._is_resting = True
            due_at = self._standing.due_at
            await self._wait_for(lambda: bool(self._mail or self._abandonment), due_at)
            self._is_resting = False
            if self._abandonment is not None and self._standing.status not in FINISHED:
                await self._decide([], abandonment=self._abandonment)
            else:
                mail, self._mail = self._mail or [Resume("its timer")], []
                follow_ups = [Resume(r.by) for r in mail if isinstance(r, Answer | Resolve)]
                await self._drive([*mail, *follow_ups[:1]])
            self._abandonment = None

    async def _drive(self, notices: list[Notice]) -> None:
        """Makes decisions and starts their attempts until the run is at rest."""
        max_wait_s = self._max_wait_s
        decision = await self._decide(notices, max_wait_s, sets_going=True)
        while not self._standing.at_rest:
            for attempt in decision.attempts:
                task = asyncio.create_task(self._attempt(attempt))
                self._attempts.add(task)
                task.add_done_callback(self._attempts.discard)
            await self._wait_for(self._has_notices, self._standing.wake_at)
            decision = await self._decide(self._take_notices(), max_wait_s)

    async def _decide(
        self,
        notices: list[Notice],
        max_wait_s: float | None = None,
        sets_going: bool = False,
        abandonment: dict[str, str] | None = None,
    ) -> Decision:
        """Records one decision. Its events become durable together with its activities."""
        question = Question(notices, self.now(), max_wait_s, sets_going, abandonment)
        decision = self._unrecorded.decide(question) if self._unrecorded else None
        pause_s = 0.3
        while decision is None:
            self._unrecorded, signals = None, self._signals()
            try:
                decision = await recorded(self.log, partial(self._decider.decide, question))
            except UndecidedError as error:
                self._holdups[None] = f"a worker cannot decide what follows: {error}"
                pause_s = min(pause_s * 1.5, 3600.0)
                await self._until(partial(self._has_signals_since, signals), pause_s)
                self._holdups.pop(None, None)
                more = [] if max_wait_s is None else self._take_notices()
                question = question._replace(notices=[*question.notices, *more], now=self.now())
        self._publish()
        return decision

    def _signals(self) -> tuple[int, int]:
        return self._nudges, len(self._mail)

    def _has_signals_since(self, signals: tuple[int, int]) -> bool:
        return self._signals() != signals

    def _has_notices(self) -> bool:
        return bool(self._ended or self._urgent_mail())

    def _take_notices(self) -> list[Notice]:
        mail, notices, self._ended = self._urgent_mail(), self._ended, []
        self._mail = [request for request in self._mail if request not in mail]
        return [*notices, *mail]

    def _urgent_mail(self) -> list[Request]:
        """The requests that a run takes while it is under way. Others wait until it rests."""
        kinds = () if self._standing.is_escalating else (Answer, Compensate)
        return [request for request in self._mail if isinstance(request, kinds)]

    def now(self) -> float:
        return workflow.time()

    async def _wait_for(self, condition: Callable[[], bool], until: float | None) -> None:
        length = workflow.info().get_current_history_length()
        if until is not None and length > self._standing.most_events_for_timers:
            until, self._holdups[None] = None, f"{_TOO_FULL} for another timer"
        await self._until(condition, None if until is None else until - self.now())
        self._holdups.pop(None, None)

    async def _until(self, condition: Callable[[], bool], most_s: float | None) -> None:
        if not condition():
            if self._unrecorded is None:
                self._publish()
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    condition, timeout=None if most_s is None else max(most_s, 0.001)
                )

    def _publish(self) -> None:
        """Updates the memo, by which runs are filtered and followed without asking a worker."""
        status = self._standing.status
        memo: dict[str, object] = {
            "status": status,
            "rests_at": 0 if status in ACTIVE else len(self.log.events),
        }
        if self._unrecorded is None:
            memo |= {"waiting": list(self.waiting), "targets": self._targets}
        if memo != self._memo:
            workflow.upsert_memo({k: v for k, v in memo.items() if v != self._memo.get(k)})
            self._memo = memo

    async def _attempt(self, attempt: Attempt) -> None:
        self._slots = self._slots or asyncio.Semaphore(self._standing.most_in_flight)
        async with self._slots:
            outcome = await self._send(attempt, adopted=False)
            if outcome is None and attempt.is_command:
                # If a worker on the same machine picks this up, it finds the command's real end.
                outcome = await self._send(attempt, adopted=True) or ELSEWHERE
        self._ended.append(Ended(attempt.step, outcome or LOST))

    async def _send(self, attempt: Attempt, adopted: bool) -> Outcome | None:
        """Offers an attempt until a worker can make it. None if that worker was lost."""
        standing, step, pause_s = self._standing, attempt.step, 0.3
        goes_forward = standing.goes_forward and attempt.role == Role.FORWARD and not adopted

        def is_unwanted() -> bool:
            return goes_forward and self._standing.is_halted

        def is_worth_waking(nudges: int) -> bool:
            return self._nudges != nudges or is_unwanted()

        while not _is_over(*(standing.forward_budget if goes_forward else standing.whole_budget)):
            nudges, is_sent = self._nudges, False
            try:
                if attempt.is_command and not (adopted or self._targets or self._unrecorded):
                    await self._learn_targets(attempt)
                is_sent = True
                return await self._execute(attempt, adopted)
            except ActivityError as error:
                cause = error.cause
                if not isinstance(cause, ApplicationError):
                    if _never_arrived(cause) or not is_sent:
                        continue
                    return None
                if is_sent and cause.type != wire.UNFIT:
                    return None
            self._holdups[step] = f"a worker cannot do {step}: {cause.message}"
            pause_s = min(pause_s * 1.5, 3600.0)
            await self._until(partial(is_worth_waking, nudges), pause_s)
            del self._holdups[step]
            if is_unwanted():
                return Outcome(Ending.PUT_OFF, error=f"never sent: {cause.message}")
            if self._unrecorded is None:
                self._publish()
        return None if adopted else Outcome(Ending.UNBUILT, error=_TOO_FULL)

    async def _learn_targets(self, attempt: Attempt) -> None:
        """Records where commands go before the first one, as a lost worker reports nothing."""
        targets = await workflow.execute_activity(
            wire.READ_TARGETS,
            attempt.seq,
            start_to_close_timeout=timedelta(seconds=120),
            heartbeat_timeout=_HEARTBEAT,
            retry_policy=_ONCE,
        )
        self._targets = self._targets or targets
        self._publish()

    async def _execute(self, attempt: Attempt, adopted: bool) -> Outcome:
        is_late = _is_over(*self._standing.forward_budget)
        most_bytes = limits.MAX_LATE_RESULT_BYTES if is_late else limits.MAX_RESULT_BYTES
        order = wire.Order(attempt.step, attempt.seq, attempt.timeout_s, adopted, most_bytes)
        text = await workflow.execute_activity(
            wire.ATTEMPT,
            wire.encode_fields(order),
            start_to_close_timeout=timedelta(seconds=attempt.timeout_s + attempt.more_s + 120),
            heartbeat_timeout=_HEARTBEAT,
            retry_policy=_ONCE,
            summary=f"{attempt.step} {attempt.role}"[:100],
        )
        return self.log.take_outcome(attempt.seq, text)


def _never_arrived(cause: BaseException | None) -> bool:
    """Whether the task was lost on its way to a worker, which acts only after a heartbeat."""
    return (
        isinstance(cause, ActivityTimeoutError)
        and cause.type is TimeoutType.HEARTBEAT
        and not cause.last_heartbeat_details
    )


def _is_over(events: int, size: int) -> bool:
    info = workflow.info()
    return info.get_current_history_length() > events or info.get_current_history_size() > size
