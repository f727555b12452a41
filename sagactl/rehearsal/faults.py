"""Injects one fault into a real run, by standing between it and its host."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sagactl.core.calls import Call, Role
from sagactl.core.drive import Host
from sagactl.core.events import Event
from sagactl.core.notices import Answer, Compensate, Ended, Interrupt, Notice
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.plan import Action
from sagactl.core.state import Phase, RunState
from sagactl.engine.run import Run
from sagactl.engine.tally import pattern_of
from sagactl.rehearsal.scenarios import MEANINGS, Fault, Scenario
from sagactl.rehearsal.world import World
from sagactl.spec.inputs.approvals import example_answer, inputs_asked_by

BY = "drill"
# Added to the `seq` of a call that the drill sends by itself, to give it files of its own.
OUT_OF_BAND = 10**9


class RunnerDiedError(Exception):
    """The injected crash: all that was not committed is forgotten."""


class Repeat(NamedTuple):
    """What came of delivering a call for the second time."""

    call: Call
    error: str | None
    # The world after the first delivery, and after the second.
    before: str
    after: str


def approvals(state: RunState, now: float) -> list[Answer]:
    return [
        Answer(step.path, True, BY, now, inputs=example_answer(inputs_asked_by(step.plan)))
        for step in state.waiting
        if step.prompt is not None
    ]


class Injector:
    """One scenario's fault. It outlasts the run's hosts, as the run may need several."""

    def __init__(self, scenario: Scenario, past_pivot: bool, world: World) -> None:
        self.scenario = scenario
        self._past_pivot, self._world = past_pivot, world
        # The step that the fault has struck, and what really came of it.
        self.struck: str | None = None
        self.real_outcome: Outcome | None = None
        self.repeats: list[Repeat] = []
        # The first step that the drill kept from being sent, such as a pivot.
        self.stopped_at: str | None = None
        # The steps whose action was really sent, in order.
        self.sent: dict[str, None] = {}
        # The sensitive results that the run may never have been told, and so cannot mask.
        self.sensitive: list[tuple[Action, Outcome]] = []

    def wrap(self, host: Host, run: Run) -> Host:
        assert run.vault is not None
        self._host, self._state, self._secrets = host, run.state, run.vault.secrets
        self.now, self.admit = host.now, host.admit
        # Notices that the drill has made up, and the run is still to get.
        self._invented: list[Notice] = []
        # The steps that have a call under way.
        self._open: set[str] = set()
        # The call whose outcome is to be tampered with.
        self._watched: Call | None = None
        self._notices: list[Notice] = []
        return self

    async def commit(self, events: Sequence[Event]) -> None:
        await self._host.commit(events)

    def launch(self, call: Call) -> None:
        if self._is_past_limit(call):
            self.stopped_at = self.stopped_at or call.step
            refusal = final(Ending.UNBUILT, "the drill stops short of this step")
            self._invented += [Ended(call.step, refusal), Compensate(BY, force=True)]
        elif self._is_target(call):
            self._strike(call)
        else:
            self._send(call)

    def _strike(self, call: Call) -> None:
        fault = self.scenario.fault
        if fault in (Fault.REFUSED, Fault.DOUBT):
            self.struck, self.real_outcome = call.step, Outcome(Ending.REJECTED)
            ending = Ending.UNBUILT if fault is Fault.REFUSED else Ending.UNCLEAR
            self._invented.append(Ended(call.step, final(ending, f"drill: {MEANINGS[fault]}")))
        else:
            self.struck, self._watched = call.step, call
            self._send(call)

    def _is_past_limit(self, call: Call) -> bool:
        state = self._state
        is_past = state.steps[call.step].plan.pivot or bool(state.pivots)
        return is_past and not self._past_pivot and self._is_forward(call)

    def _is_forward(self, call: Call) -> bool:
        return call.role is Role.FORWARD and not call.adopted and self._state.phase is Phase.FORWARD

    def _is_target(self, call: Call) -> bool:
        is_undo = self.scenario.fault is Fault.UNDO_TWICE
        return (
            call.role is (Role.COMPENSATION if is_undo else Role.FORWARD)
            and not call.adopted
            and pattern_of(call.step) == self.scenario.step
            and self.struck in (None, call.step)
            and (call.action.idempotent if is_undo else self.real_outcome is None)
        )

    def _send(self, call: Call) -> None:
        self._open.add(call.step)
        if call.role is Role.FORWARD and self._state.phase is Phase.FORWARD:
            self.sent[call.step] = None
        self._host.launch(call)

    async def wait(self, until: float | None) -> Sequence[Notice]:
        if self._invented:
            invented, self._invented = self._invented, []
            return invented
        # Approvals are answered at once, as a slow step beside one could outlast its timeout.
        now = self.now()
        if (until is None or until > now) and (answers := approvals(self._state, now)):
            return answers
        if not self._notices:
            await self._collect_notices(until)
        call = self._watched
        if call is not None and (outcome := self._take(call)) is not None:
            self._watched = None
            # If the attempt failed by itself, the fault is kept for one that takes effect.
            if outcome.effect is Effect.APPLIED:
                outcome = await self._tamper(call, outcome)
            self._notices.insert(0, Ended(call.step, outcome))
        notices, self._notices = self._notices, []
        return notices

    async def _collect_notices(self, until: float | None) -> None:
        notices = await self._host.wait(until)
        self._open -= {item.step for item in notices if isinstance(item, Ended)}
        self._notices += notices

    def _take(self, call: Call) -> Outcome | None:
        """Removes the call's outcome, if it has come, from the notices that the run will get."""
        for item in self._notices:
            if isinstance(item, Ended) and item.step == call.step:
                self._notices.remove(item)
                if call.action.sensitive:
                    self.sensitive.append((call.action, item.outcome))
                return item.outcome
        return None

    async def _tamper(self, call: Call, outcome: Outcome) -> Outcome:
        """What the run is told of a call that has taken effect."""
        fault, self.real_outcome = self.scenario.fault, outcome
        if fault is Fault.CRASH:
            raise RunnerDiedError
        if fault is not Fault.LOST:
            return await self._deliver_again(call, outcome)
        if not self._world.was_seen_to_change:
            await self._world.look()
        return final(Ending.UNCLEAR, f"drill: {MEANINGS[fault]}")

    async def _deliver_again(self, call: Call, first: Outcome) -> Outcome:
        """The run hears nothing meanwhile, so any change in the world is this call's doing."""
        if not await self._wait_for_open_calls():
            return first
        before = await self._world.look()
        self._send(replace(out_of_band(call), in_doubt=True))
        await self._wait_for_open_calls()
        if (second := self._take(call)) is None:
            return first
        error = None if second.effect is Effect.APPLIED else second.error or "failed"
        fault = None if self._is_settled_by_snapshot(call, second) else error
        self.repeats.append(Repeat(call, fault, before, await self._world.look()))
        return first if error else second

    def _is_settled_by_snapshot(self, call: Call, repeat: Outcome) -> bool:
        """A second DELETE finds nothing, and a second `restore` is turned down by its condition."""
        plan, status = self._state.steps[call.step].plan, (repeat.result or {}).get("status")
        if plan.snapshot is None or plan.look is None:
            return False
        if call.action.kind == "file":  # Its undo goes by a reading, as `restore` does.
            return call.role is Role.COMPENSATION and repeat.effect is Effect.NONE
        return status in call.action.not_now or status in plan.look.refused

    async def _wait_for_open_calls(self) -> bool:
        """False if a signal comes first."""
        while not any(isinstance(item, Interrupt) for item in self._notices):
            if not self._open:
                return True
            await self._collect_notices(None)
        return False


def out_of_band(call: Call, turn: int = 1) -> Call:
    """A file's attempt keeps its `seq`, as a higher one would bar the run's own next attempts."""
    return call if call.action.kind == "file" else replace(call, seq=call.seq + turn * OUT_OF_BAND)


def final(ending: Ending, error: str) -> Outcome:
    """An outcome that the run does not retry."""
    return Outcome(ending, error=error, is_final=True)
