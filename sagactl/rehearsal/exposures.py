"""The faults `existing` and `late`, in which the drill sends calls itself and then undoes them.

Each looks at the world once the run has done with the step, and before the earlier steps are
undone, since their undos may sweep away what it is looking for.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from sagactl.core.calls import Call, Role
from sagactl.core.drive import Host
from sagactl.core.event_data import Result
from sagactl.core.events import Event
from sagactl.core.notices import Ended, Notice
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.plan import Action, Condition, ExpressionError, IfExists
from sagactl.core.rules.consent import undo_needs_consent
from sagactl.core.steps import Reading, Readings, Scope, StepState
from sagactl.core.transitions import BUSY, Status
from sagactl.core.values.comparing import Compared
from sagactl.core.values.names import RunNames
from sagactl.engine.run import Run
from sagactl.engine.tally import pattern_of
from sagactl.rehearsal.faults import OUT_OF_BAND, Injector, final, out_of_band
from sagactl.rehearsal.findings import Finding, difference
from sagactl.rehearsal.scenarios import MEANINGS, Fault, Scenario
from sagactl.rehearsal.world import World
from sagactl.reports.words import duration


class ExposureInjector(Injector):
    def __init__(self, scenario: Scenario, past_pivot: bool, world: World) -> None:
        super().__init__(scenario, past_pivot, world)
        self.findings: list[Finding] = []
        # What the drill did by itself may still be there.
        self.has_to_clear_up = False
        self._has_to_examine = False
        self._calls_sent = 0
        # What the step's snapshot read before the drill's own call.
        self._original: Reading | None = None

    @property
    def _step(self) -> StepState:
        return self._state.steps[self.struck or ""]

    def _is_past_limit(self, call: Call) -> bool:
        """The run is stopped after the struck step, since later steps would show nothing more."""
        if self.struck is not None and self._step.status not in BUSY:
            return self._is_forward(call)
        return super()._is_past_limit(call)

    def wrap(self, host: Host, run: Run) -> Host:
        self._has_committed = False
        return super().wrap(host, run)

    async def commit(self, events: Sequence[Event]) -> None:
        # The world is examined before the commit, which may release the run and its lock. The
        # first commit is the exception: a host sends nothing until one shows that it owns the run.
        if self._has_committed:
            await self._examine_if_due()
        await super().commit(events)
        self._has_committed = True
        await self._examine_if_due()

    async def _examine_if_due(self) -> None:
        if self._has_to_examine and _is_done_with(self._step):
            self._has_to_examine = False
            if await self._wait_for_open_calls():
                await self._examine()

    async def _examine(self) -> None:
        raise NotImplementedError

    async def _perform(self, call: Call) -> Outcome | None:
        """Makes a call, with retries, unknown to the run. None if a signal comes first."""
        for attempt in range(call.action.retry.attempts):
            if attempt:
                await asyncio.sleep(call.action.retry.delay_s(attempt, jitter=0.0))
            self._calls_sent += 1
            self._send(out_of_band(call, self._calls_sent))
            await self._wait_for_open_calls()
            outcome = self._take(call)
            if outcome is None or not outcome.retryable:
                break
            if outcome.effect is not Effect.NONE and not call.action.idempotent:
                break
        return outcome

    def _own_call(self, call: Call, role: Role, action: Action, index: int = 0) -> Call:
        """Its key is one that the run never uses, so that no service takes it for a repeat."""
        key = call.run.key(call.step, role, OUT_OF_BAND + index)
        return replace(call, role=role, action=action, key=key, timeout_s=action.timeout_s)

    async def _read(self, near: Call) -> Reading | None:
        """Asks the step's look whether its thing is there. None if that cannot be told."""
        look = self._step.plan.look
        assert look is not None
        # With a key of its own each time, so that no service answers as it did before.
        outcome = await self._perform(self._own_call(near, Role.PROBE, look, self._calls_sent))
        if outcome is None:
            return None
        result = outcome.result or {}
        if outcome.effect is not Effect.APPLIED:
            return Reading(False, result) if outcome.ending is Ending.REFUSED else None
        names = RunNames(self._state, self._secrets, self._step, result=result)
        return Reading(look.absent is None or not _holds(look.absent, names), result)

    def _own_names(self, result: Result | None = None, now: Reading | None = None) -> RunNames:
        """The run's names, with the drill's own result and readings in the place of the step's."""
        step, before = self._step, self._original
        readings = before and Readings(before, now or before, now, has_changed=now is not None)
        scope = Scope(step.scope.inputs, step.scope, loop=step.scope.loop)
        stand_in = scope.steps[step.plan.id] = replace(step, result=result, readings=readings)
        return RunNames(self._state, self._secrets, stand_in, scope)

    async def _clear_up(self, made: Call, outcome: Outcome) -> None:
        """Undoes the drill's own call, with the step's compensations."""
        result = outcome.result if outcome.effect is Effect.APPLIED else None
        names, undos = self._own_names(result), self._step.plan.compensations
        if self._step.plan.snapshot:
            if not (self._original and (now := await self._read(made))):
                return
            names = self._own_names(result, now)
            try:
                undos = undos if Compared(names).left() else ()
            except ExpressionError:
                return
        for index, undo in enumerate(undos):
            if undo.when is None or _holds(undo.when, names):
                call = replace(self._own_call(made, Role.COMPENSATION, undo, index), names=names)
                undone = await self._perform(call)
                if undone is None or undone.effect is not Effect.APPLIED:
                    return
        self.has_to_clear_up = False


class Existing(ExposureInjector):
    """Does the step as someone else would have, just before the run comes to it."""

    _held: Call | None = None
    _was_undone = False

    def _is_target(self, call: Call) -> bool:
        if self.struck is not None or pattern_of(call.step) != self.scenario.step:
            return False
        first = Role.PROBE if self._state.steps[call.step].plan.looks_first else Role.FORWARD
        return call.role is first and not call.adopted

    def _strike(self, call: Call) -> None:
        self.struck, self._held = call.step, call

    def launch(self, call: Call) -> None:
        self._was_undone |= call.step == self.struck and call.role is Role.COMPENSATION
        super().launch(call)

    async def wait(self, until: float | None) -> Sequence[Notice]:
        if (call := self._held) is not None:
            self._held = None
            if await self._wait_for_open_calls():
                await self._make_beforehand(call)
            self._send(call)
        return await super().wait(until)

    async def _make_beforehand(self, call: Call) -> None:
        if call.role is Role.PROBE and not await self._may_make(call):
            return
        action = self._step.plan.action
        assert action is not None
        made = self._own_call(call, Role.FORWARD, action)
        self._made = replace(made, forward_key=made.key, names=self._own_names())
        self._before = await self._world.look()
        self.has_to_clear_up = True
        if (outcome := await self._perform(self._made)) is None:
            return
        self._outcome, self._after = outcome, await self._world.look()
        self.has_to_clear_up = self._has_to_examine = outcome.effect is not Effect.NONE
        if outcome.effect is Effect.APPLIED:
            self.real_outcome = Outcome(Ending.REJECTED)

    async def _may_make(self, look: Call) -> bool:
        """What is really there is written over only by a step that would do so, and put it back."""
        plan, reading = self._step.plan, await self._read(look)
        self._original = reading if plan.snapshot else None
        is_update = bool(plan.snapshot) and plan.if_exists in (None, IfExists.REPLACE)
        return reading is not None and (is_update or not reading.exists)

    async def _examine(self) -> None:
        now = await self._world.look()
        lost = _reversed_part(self._before, self._after, now)
        if lost and self.real_outcome and self._was_undone:
            problem = f"the undo of {self.struck} removes what was there before the run"
            self.findings.append(Finding(problem, lost, self._advice()))
        if now == self._before != self._after:
            self.has_to_clear_up = False
        else:
            await self._clear_up(self._made, self._outcome)

    def _advice(self) -> str:
        plan = self._step.plan
        if plan.snapshot:
            return "have its undo put back what its snapshot read, which is `steps.ID.before`"
        if plan.if_exists in (IfExists.KEEP, IfExists.FAIL):
            return "its probe did not find the thing, so `if_exists` cannot keep it; mend the probe"
        return (
            "add `if_exists: keep` or `fail` to the step (a command also needs a probe); "
            "for an update, use `compensate: restore` or a `snapshot`"
        )


class Late(ExposureInjector):
    """Holds the step's request back until the run has given it up and undone it."""

    def _strike(self, call: Call) -> None:
        self.struck, self.real_outcome = call.step, Outcome(Ending.REJECTED)
        self._late, self._has_to_examine = call, True
        outcome = final(Ending.UNANSWERED, f"drill: {MEANINGS[Fault.LATE]}")
        self._invented.append(Ended(call.step, outcome))

    async def _examine(self) -> None:
        before = await self._world.look()
        if readings := self._step.readings:
            self._original = readings.before
        self.has_to_clear_up = True
        if (outcome := await self._perform(self._late)) is None:
            return
        after = await self._world.look()
        if after != before:
            problem = f"{self.struck} stays in place if its request lands after the rollback"
            self.findings.append(Finding(problem, difference(before, after), self._advice()))
        if after != before or outcome.effect is not Effect.NONE:
            await self._clear_up(self._late, outcome)
        else:
            self.has_to_clear_up = False

    def _advice(self) -> str:
        action = self._late.action
        if self._step.plan.is_undone_by_key:
            return "have the service refuse a key that it has already been asked to undo"
        return (
            f"an answer is awaited for {duration(action.timeout_s + action.settle_s)}; "
            "if the service can take longer, raise `settle`"
        )


def injector_for(scenario: Scenario, past_pivot: bool, world: World) -> Injector:
    kinds: dict[Fault | None, type[Injector]] = {Fault.EXISTING: Existing, Fault.LATE: Late}
    return kinds.get(scenario.fault, Injector)(scenario, past_pivot, world)


def _is_done_with(step: StepState) -> bool:
    """Whether the run will send no more for the step. An undo that needs consent gets none."""
    if step.status in BUSY:
        return False
    return not step.owed or step.status is Status.STUCK or undo_needs_consent(step)


def _holds(condition: Condition, names: RunNames) -> bool:
    with suppress(ExpressionError):
        return condition(names)
    return False


def _reversed_part(before: str, after: str, now: str) -> tuple[str, ...]:
    """How much of the change from `before` to `after` is gone `now`, ignoring other lines."""
    old, new, present = (Counter(text.splitlines()) for text in (before, after, now))
    gone, back = (new - old) & (new - present), (old - new) & (present - new)
    return difference("\n".join(gone.elements()), "\n".join(back.elements()))
