"""What a worker does with one task: at most one attempt, and all the decisions around it.

A task's input is all that it depends on. So when a worker is lost, the next one is given the same
input, comes to the same attempt, and knows that this attempt may have been made.
"""

import math
import os
import time
from collections.abc import Awaitable, Callable
from hashlib import blake2b

from msgspec.structs import replace

from sagactl.actions.results import not_started
from sagactl.core.calls import Call, Role
from sagactl.core.machine import Conditions, Whereabouts
from sagactl.core.notices import Ended, Resume
from sagactl.core.outcomes import Ending, Outcome
from sagactl.core.plan import Kind
from sagactl.core.values.model import from_stored_json
from sagactl.engine.hosted.encryption import changed_secret
from sagactl.engine.hosted.step_functions import budget, task_report, wire
from sagactl.engine.hosted.step_functions.answers import answer_in
from sagactl.engine.hosted.step_functions.task_machine import TaskMachine
from sagactl.engine.hosted.step_functions.task_run import TaskRun
from sagactl.engine.hosted.step_functions.task_start import BadStartError
from sagactl.engine.run import Run
from sagactl.errors import SagactlError, UsageError
from sagactl.secrets.masking.vault import ChangedSecretError
from sagactl.upgrades.step_functions_answers import older_answer

# Raises UsageError, having done nothing, if this worker cannot make the attempt.
Attempt = Callable[[Run, Call], Awaitable[Outcome]]

_RETRIED = Outcome(Ending.UNAVAILABLE, error="it had no effect, and was tried again")


async def perform(
    text: str, attempt: Attempt, clock: Callable[[], float] = time.time, broker: str | None = None
) -> wire.Reply:
    """Does a task, and gives its reply. If this raises, an attempt may have been made."""
    task: wire.Task = from_stored_json(text)
    if task.get("redrives"):
        why = "a redrive could repeat an attempt that was under way; export the run to a journal"
        return wire.Reply(why, wire.REDRIVEN)
    try:
        work = _Work(task, clock, broker)
        call = work.next_call()
    except BadStartError as error:
        return wire.Reply(str(error)[: budget.MAX_CAUSE_CHARS], wire.NOT_STARTED)
    except ChangedSecretError as error:
        return task_report.unfit(task, changed_secret(error))
    except Exception as error:
        # Nothing has been done, and another worker may be able to.
        is_explained = isinstance(error, SagactlError)
        why = str(error) if is_explained else f"it cannot read the task ({type(error).__name__})"
        return task_report.unfit(task, why)
    if call:
        try:
            no_room = None if call.adopted else work.rebuilt.budget.why_nothing
            outcome = not_started(no_room) if no_room else await attempt(work.rebuilt.run, call)
        except UsageError as error:
            return task_report.unfit(task, str(error))
        work.end(call, outcome)
        if work.is_for_retry(call, outcome):
            return wire.Reply(work.rebuilt.vault.mask(outcome.error or "failed"), wire.NO_EFFECT)
    return task_report.reply(task, work.rebuilt, work.machine, clock())


class _Work:
    """The decisions of one task, before and after its attempt."""

    def __init__(self, task: wire.Task, clock: Callable[[], float], broker: str | None) -> None:
        self._task, self._clock = task, clock
        self.rebuilt = rebuilt = TaskRun(task, broker)
        start = task.get("start")
        span = start.get("parent_span") if isinstance(start, dict) else None
        here = Whereabouts(os.uname().nodename, "Step Functions", " --step-functions")
        conditions = Conditions(math.inf, None, span, budget.MOST_STEPS, here)
        node, branch = task.get("node"), task.get("branch")
        state, secrets, check = rebuilt.run.state, rebuilt.vault.secrets, rebuilt.budget.check_size
        self.machine = TaskMachine(state, secrets, conditions, node, branch, check)
        # Whether this task begins its step, and does not carry on one that an earlier task began.
        self._is_fresh = self.machine.step is None

    def _decide(self, now: float) -> Call | None:
        events, calls = self.machine.decide(now)
        self.rebuilt.seal(events)
        return calls[0] if calls else None

    def _halt_at_limits(self, now: float) -> None:
        self.machine.minds_deadline = True
        if why := self.rebuilt.budget.why_not_forward:
            self.machine.halt(why, now)
        step = self.machine.step
        sleeps_until = step.wake_at if step and step.plan.kind is Kind.SLEEP else None
        if budget.time_left_s(self.rebuilt.run.state, max(sleeps_until or now, now)) <= 0:
            self.machine.halt(budget.TOO_LATE, now)

    def next_call(self) -> Call | None:
        machine, last, now = self.machine, self._task.get("last", {}), self._clock()
        is_lost = last.get("lost", False)
        if "start" in self._task:
            machine.receive(Resume(), now)
        if machine.step and ("sent" in last or older_answer(last)):
            machine.receive(answer_in(last, machine.step, self.rebuilt.vault, now), now)
        if machine.step and machine.step.current and (begun := machine.step.current.open_attempt):
            now = begun.at  # The last task decided on it, and its time starts only now.
        if is_lost:
            machine.minds_deadline = False
            machine.end_wait()
        else:
            self._halt_at_limits(now)
        call = self._decide(now)
        # `Retry` keeps only the number of the attempts that it repeated, so they are recorded now.
        retried = task_report.retried(self._task) if self._is_fresh else 0
        while call and call.attempt <= min(retried, call.action.retry.attempts - 1):
            machine.receive(Ended(call.step, _RETRIED), now)
            self._decide(now)
            machine.end_wait()
            call = self._decide(now)
        if call is None:
            self._halt_at_limits(now)
            return self._decide(now)
        return replace(call, adopted=is_lost, seq=_number_of(call))

    def end(self, call: Call, outcome: Outcome) -> None:
        now = self._clock()
        outcome = self.rebuilt.budget.fitted(outcome, self.rebuilt.vault)
        self.machine.receive(Ended(call.step, outcome), now)
        self.machine.minds_deadline = True
        self._decide(now)

    def is_for_retry(self, call: Call, outcome: Outcome) -> bool:
        """Whether the state's `Retry` can repeat the attempt, which keeps nothing of this task."""
        step = self.machine.step
        assert step is not None
        attempts = step.current
        if not (self._is_fresh and attempts and step.wake_at) or self._task["last"].get("lost"):
            return False
        return (
            outcome.ending is Ending.UNAVAILABLE
            and call.action.kind in wire.RETRIED_KINDS
            and attempts.role is not Role.PROBE
            and attempts.index == 0
            and call.attempt <= wire.MOST_RETRIES
            and not (call.action.poll or outcome.retry_after_s)
        )


def _number_of(call: Call) -> int:
    """A number to name a command's files by. Its `seq` will not do, as branches repeat those."""
    name = f"{call.key} {call.attempt}"
    return int.from_bytes(blake2b(name.encode(), digest_size=6).digest())
