"""What a worker does with one task: at most one attempt, and all the decisions around it.

A task's input is all that it depends on. So when a worker is lost, the next one is given the same
input, comes to the same attempt, and knows that this attempt may have been made.
"""

import math
import os
import time
from collections.abc import Awaitable, Callable
from hashlib import blake2b

from sagactl.actions.results import not_started
from sagactl.core.calls import Call, Role
from sagactl.core.machine import Conditions, Whereabouts
from sagactl.core.notices import Ended, Resume
from sagactl.core.outcomes import Ending, Outcome
from sagactl.core.plan import Kind
from sagactl.core.values.model import from_stored_json
from sagactl.engine.hosted.step_functions import budget, task_report, wire
from sagactl.engine.hosted.step_functions.answers import answer_in
from sagactl.engine.hosted.step_functions.relay import Relay
from sagactl.engine.hosted.step_functions.task_run import BadStartError, TaskRun
from sagactl.engine.run import Run
from sagactl.errors import SagactlError, UsageError
from sagactl.secrets.masking.vault import ChangedSecretError

# Raises UsageError, having done nothing, if this worker cannot make the attempt.
Attempt = Callable[[Run, Call], Awaitable[Outcome]]

_RETRIED = Outcome(Ending.UNAVAILABLE, error="it had no effect, and was tried again")


async def perform(
    text: str, attempt: Attempt, clock: Callable[[], float] = time.time, broker: str | None = None
) -> wire.Reply:
    """If it raises, an attempt may have been made."""
    task: wire.Task = from_stored_json(text)
    if task.get("redrives"):
        why = "a redrive could repeat an attempt that was under way; export the run to a journal"
        return wire.Reply(why, wire.REDRIVEN)
    try:
        leg = _Leg(task, clock, broker)
        call = leg.next_call()
    except BadStartError as error:
        return wire.Reply(str(error)[: budget.MAX_CAUSE_CHARS], wire.NOT_STARTED)
    except ChangedSecretError as error:
        why = f"the run holds the value that secret {error} had before; set it to that value"
        return task_report.unfit(task, why)
    except Exception as error:
        # Nothing has been done, and another worker may be able to.
        is_explained = isinstance(error, SagactlError)
        why = str(error) if is_explained else f"it cannot read the task ({type(error).__name__})"
        return task_report.unfit(task, why)
    if call:
        try:
            no_room = None if call.adopted else leg.at.budget.why_nothing
            outcome = not_started(no_room) if no_room else await attempt(leg.at.run, call)
        except UsageError as error:
            return task_report.unfit(task, str(error))
        leg.end(call, outcome)
        if leg.is_for_retry(call, outcome):
            return wire.Reply(leg.at.vault.mask(outcome.error or "failed"), wire.NO_EFFECT)
    return task_report.reply(task, leg.at, leg.relay, clock())


class _Leg:
    def __init__(self, task: wire.Task, clock: Callable[[], float], broker: str | None) -> None:
        self._task, self._clock = task, clock
        self.at = at = TaskRun(task, broker)
        start = task.get("start")
        span = start.get("parent_span") if isinstance(start, dict) else None
        here = Whereabouts(os.uname().nodename, "Step Functions", " --step-functions")
        conditions = Conditions(math.inf, None, span, budget.MOST_STEPS, here)
        node, branch = task.get("node"), task.get("branch")
        self.relay = Relay(
            at.run.state, at.vault.secrets, conditions, node, branch, at.budget.check_size
        )
        self._is_fresh = self.relay.step is None

    def _decide(self, now: float) -> Call | None:
        events, calls = self.relay.decide(now)
        self.at.seal(events)
        return calls[0] if calls else None

    def _mind_limits(self, now: float) -> None:
        self.relay.minds_deadline = True
        if why := self.at.budget.why_not_forward:
            self.relay.halt(why, now)
        step = self.relay.step
        sleeps_until = step.wake_at if step and step.plan.kind is Kind.SLEEP else None
        if budget.time_left_s(self.at.run.state, max(sleeps_until or now, now)) <= 0:
            self.relay.halt(budget.TOO_LATE, now)

    def next_call(self) -> Call | None:
        relay, last, now = self.relay, self._task.get("last", {}), self._clock()
        is_lost = last.get("lost", False)
        if "start" in self._task:
            relay.receive(Resume(), now)
        if relay.step and ("sent" in last or "answer" in last):
            relay.receive(answer_in(last, relay.step, self.at.vault, now), now)
        if relay.step and relay.step.current and (begun := relay.step.current.open_attempt):
            now = begun.at  # The last task decided on it, and its time starts only now.
        if is_lost:
            relay.minds_deadline = False
            relay.end_wait()
        else:
            self._mind_limits(now)
        call = self._decide(now)
        # `Retry` keeps nothing of the attempts that it repeated but their number.
        retried = task_report.retried(self._task) if self._is_fresh else 0
        while call and call.attempt <= min(retried, call.action.retry.attempts - 1):
            relay.receive(Ended(call.step, _RETRIED), now)
            self._decide(now)
            relay.end_wait()
            call = self._decide(now)
        if call is None:
            self._mind_limits(now)
            return self._decide(now)
        return call._replace(adopted=is_lost, seq=_number_of(call))

    def end(self, call: Call, outcome: Outcome) -> None:
        now = self._clock()
        self.relay.receive(Ended(call.step, self.at.budget.fitted(outcome, self.at.vault)), now)
        self.relay.minds_deadline = True
        self._decide(now)

    def is_for_retry(self, call: Call, outcome: Outcome) -> bool:
        """Whether the step is to be tried again, and nothing of this task need be remembered."""
        step = self.relay.step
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
    """It names a command's files, and branches that run at once count their events alike."""
    name = f"{call.key} {call.attempt}"
    return int.from_bytes(blake2b(name.encode(), digest_size=6).digest())
