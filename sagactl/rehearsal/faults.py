"""Injects one fault into a real run, by standing between it and its host."""

from collections.abc import Awaitable, Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from sagactl.core.calls import Call, Effect, Outcome, Role
from sagactl.core.drive import Host
from sagactl.core.news import Compensate, Ended, News
from sagactl.core.state import Phase
from sagactl.runtime.run import Run
from sagactl.runtime.tally import pattern_of

BY = "drill"


class Fault(StrEnum):
    REFUSED = "refused"
    LOST = "lost"
    DOUBT = "doubt"
    CRASH = "crash"
    TWICE = "twice"
    UNDO_TWICE = "undo-twice"


MEANINGS = {
    Fault.REFUSED: "it is refused before it acts",
    Fault.LOST: "it acts, but its reply is lost",
    Fault.DOUBT: "it never acts, but is in doubt",
    Fault.CRASH: "the runner dies after it, and resumes",
    Fault.TWICE: "it is delivered twice",
    Fault.UNDO_TWICE: "its compensation is delivered twice",
}


class Scenario(NamedTuple):
    """With no step, the saga runs with no fault and is then undone."""

    step: str = ""
    fault: Fault | None = None

    def __str__(self) -> str:
        return f"{self.step}:{self.fault}" if self.fault else "none"


class RunnerDiedError(Exception):
    """The injected crash: all that was not committed is forgotten."""


class Repeat(NamedTuple):
    """What came of delivering a call for the second time."""

    call: Call
    error: str | None
    # The world after the first delivery and after the second, if nothing else was going on.
    worlds: tuple[str, str] | None


class Saboteur:
    """One scenario's fault. It outlasts the run's hosts, as the run may need several."""

    def __init__(
        self, scenario: Scenario, past_pivot: bool, look: Callable[[], Awaitable[str]]
    ) -> None:
        self.scenario = scenario
        self._past_pivot = past_pivot
        self._look = look
        # The step that the fault has struck, and what really came of it.
        self.struck: str | None = None
        self.truth: Outcome | None = None
        self.repeats: list[Repeat] = []
        self.stopped_at: str | None = None

    def wrap(self, host: Host, run: Run) -> Host:
        self._host, self._run = host, run
        self.now, self.admit, self.commit = host.now, host.admit, host.commit
        self._invented: list[News] = []
        self._watched: dict[str, Call] = {}
        self._first: dict[str, tuple[Outcome, str | None]] = {}
        return self

    def _is_target(self, call: Call) -> bool:
        fault = self.scenario.fault
        role = Role.COMPENSATION if fault is Fault.UNDO_TWICE else Role.FORWARD
        if call.role is not role or call.adopted or pattern_of(call.step) != self.scenario.step:
            return False
        if fault is Fault.UNDO_TWICE:
            return call.action.idempotent and self.struck in (None, call.step)
        return self.struck in (None, call.step) and self.truth is None

    def launch(self, call: Call) -> None:
        state, fault = self._run.state, self.scenario.fault
        goes_forward = (
            call.role is Role.FORWARD and state.phase is Phase.FORWARD and not call.adopted
        )
        if (
            goes_forward
            and not self._past_pivot
            and (state.steps[call.step].plan.pivot or state.pivots)
        ):
            self.stopped_at = self.stopped_at or call.step
            refusal = Outcome(
                Effect.NONE, error="the drill stops short of the pivot", unrendered=True
            )
            self._invented += [Ended(call.step, refusal), Compensate(BY, force=True)]
        elif not self._is_target(call):
            self._host.launch(call)
        elif fault in (Fault.REFUSED, Fault.DOUBT):
            self.struck, self.truth = call.step, Outcome(Effect.NONE)
            effect = Effect.NONE if fault is Fault.REFUSED else Effect.IN_DOUBT
            # `unrendered` is what makes even a poll take it as final.
            outcome = Outcome(effect, error=f"drill: {MEANINGS[fault]}", unrendered=True)
            self._invented.append(Ended(call.step, outcome))
        else:
            self.struck, self._watched[call.step] = call.step, call
            self._host.launch(call)

    async def wait(self, until: float | None) -> Sequence[News]:
        if self._invented:
            invented, self._invented = self._invented, []
            return invented
        news: list[News] = []
        for item in await self._host.wait(until):
            if isinstance(item, Ended) and (call := self._watched.pop(item.step, None)):
                outcome = await self._tamper(call, item.outcome)
                news += [] if outcome is None else [Ended(item.step, outcome)]
            else:
                news.append(item)
        return news

    async def _tamper(self, call: Call, outcome: Outcome) -> Outcome | None:
        """What the run is told. None while the second delivery is on its way."""
        fault = self.scenario.fault
        if call.step in self._first:
            first, before = self._first.pop(call.step)
            worlds = None if before is None else (before, await self._look())
            has_failed = outcome.effect is not Effect.APPLIED
            self.repeats.append(Repeat(call, outcome.error if has_failed else None, worlds))
            return first if has_failed else outcome
        if outcome.effect is not Effect.APPLIED:
            return outcome  # A failure of its own: the fault waits for an attempt that acts.
        self.truth = outcome
        if fault is Fault.CRASH:
            raise RunnerDiedError
        if fault is Fault.LOST:
            return Outcome(Effect.IN_DOUBT, error=f"drill: {MEANINGS[fault]}", unrendered=True)
        is_alone = len(self._run.state.in_flight) == 1
        self._first[call.step] = outcome, await self._look() if is_alone else None
        self._watched[call.step] = call
        # The same key, but files of its own: the first delivery may have left a daemon on its.
        self._host.launch(call._replace(seq=-call.seq, in_doubt=True))
        return None
