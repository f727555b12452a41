"""Runs a saga for real under one fault at a time, and checks that the world is as it was."""

import time
from typing import NamedTuple

from msgspec.structs import replace

from sagactl.core.events import Event, EventType
from sagactl.core.notices import Compensate, Request, Resolve, Resume, Verdict
from sagactl.core.outcomes import Effect
from sagactl.core.plan import IfExists
from sagactl.core.rules.consent import awaiting_consent, is_contested
from sagactl.core.state import RunState
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.values.json_types import Fields
from sagactl.engine.local import repairs
from sagactl.engine.local.runner import DriveOptions, Runner
from sagactl.engine.run import ReadySaga, Run
from sagactl.engine.tally import pattern_of
from sagactl.rehearsal.exposures import ExposureInjector, injector_for
from sagactl.rehearsal.faults import BY, Injector, RunnerDiedError, approvals
from sagactl.rehearsal.findings import Finding, difference, faulty_repeats, why_changed, why_held_up
from sagactl.rehearsal.scenarios import EXPOSURES, Scenario
from sagactl.rehearsal.snapshot_view import SnapshotView
from sagactl.rehearsal.world import World
from sagactl.secrets.masking.vault import Vault


class Result(NamedTuple):
    scenario: Scenario
    run: Run
    findings: list[Finding]
    # False if the step was skipped, or lies past a pivot.
    was_reached: bool
    # The world is not as it was, so the next scenario would start from a wrong one.
    left_something: bool
    seconds: float

    @property
    def is_exposure(self) -> bool:
        """Whether what it found fails only a strict drill."""
        return bool(self.findings) and self.was_reached and self.scenario.fault in EXPOSURES


class Drill:
    def __init__(
        self,
        runner: Runner,
        ready_saga: ReadySaga,
        inputs: Fields,
        verify: str | None,
        view: SnapshotView,
        past_pivot: bool,
    ) -> None:
        self._runner, self._journal = runner, runner.journal
        self._saga, self._inputs, self._past_pivot = ready_saga, inputs, past_pivot
        self._definition = self._journal.store_definition("drill", ready_saga.definition.to_json())
        runner.runs.remember(self._definition, ready_saga.definition, ready_saga.secrets)
        self.world = World(verify, view, Vault(ready_saga.secrets), lambda: self.is_interrupted)
        # The steps that have run in some scenario which left nothing behind.
        self._cleared: set[str] = set()
        # The newest run, which is the one to look at if the drill is cut short.
        self.run: Run | None = None
        # The step that the drill did by itself, and was kept from undoing by a signal.
        self.not_cleared_up: str | None = None

    @property
    def is_interrupted(self) -> bool:
        return self._runner.interrupt is not None

    def give_up_on(self, run: Run) -> None:
        """Frees the run's lock for the next scenario."""
        if run.state.status not in FINISHED:
            repairs.abandon(self._journal, run.record, BY, "the drill went on without it")
        self.run = None

    async def rehearse(self, scenario: Scenario) -> Result | None:
        """None if a signal cuts it short."""
        started_at, world = time.monotonic(), self.world
        injector = injector_for(scenario, self._past_pivot, world)
        run, problems = await self._run_and_unwind(injector)
        after = await world.look()
        exposure = injector if isinstance(injector, ExposureInjector) else None
        if self.is_interrupted:
            self.not_cleared_up = exposure.struck if exposure and exposure.has_to_clear_up else None
            return None
        findings = [*map(Finding, dict.fromkeys(problems)), *faulty_repeats(injector)]
        findings += exposure.findings if exposure else ()
        if left_something := after != world.before:
            if exposure and exposure.struck:
                problem = f"the drill did {exposure.struck} by itself, and could not clear up"
            else:
                problem = why_changed(injector, run.state, self._cleared)
            findings.append(Finding(problem, difference(world.before, after)))
        else:
            self._cleared.update(map(pattern_of, injector.sent))
        was_reached = scenario.fault is None or injector.real_outcome is not None
        masked, seconds = _masked(findings, injector, run), time.monotonic() - started_at
        return Result(scenario, run, masked, was_reached, left_something, seconds)

    async def _run_and_unwind(self, injector: Injector) -> tuple[Run, list[str]]:
        new = replace(self._saga.record(self._inputs), definition=self._definition, is_drill=1)
        record = self._journal.create(new)
        problems: list[str] = []
        requests: list[Request] = [Resume(BY)]
        has_resolved = False
        unwindings: list[Compensate] = []
        while True:
            try:
                run = await self._runner.drive_claimed(
                    record, requests, DriveOptions(wrap=injector.wrap)
                )
            except RunnerDiedError:
                record, requests = self._journal.claim(record), [Resume(BY)]
                continue
            self.run, state = run, run.state
            is_undisturbed = injector.real_outcome is None and not injector.stopped_at
            if state.error and is_undisturbed and not problems:
                problems.append(f"the saga fails with no fault injected: {state.error}")
            if self.is_interrupted or state.status in (RunStatus.COMPENSATED, RunStatus.ABANDONED):
                return run, problems
            problems += why_held_up(injector, state)
            if state.status is RunStatus.STUCK and state.unwinding:
                if has_resolved or not (resolution := _resolution(injector, state)):
                    return run, problems
                requests, has_resolved = [resolution, Resume(BY)], True
            elif state.status is RunStatus.WAITING:
                requests = [*approvals(state, time.time()), Resume(BY)]
            elif (unwinding := _unwinding(injector, state)) in unwindings:
                return run, problems or [f"the run stays {state.status}: {state.trouble()}"]
            else:
                requests = [unwinding]
                unwindings.append(unwinding)
            record = self._journal.claim(record)


def _unwinding(injector: Injector, state: RunState) -> Compensate:
    """Where the run asks whether a thing is its own to undo, the drill says what it knows."""
    undo, keep = list[str](), list[str]()
    for step in awaiting_consent(state):
        if step.plan.if_exists is IfExists.ASK or is_contested(step):
            is_own = False  # The drill has no better way to look than the run had.
        elif step.path == injector.struck and injector.real_outcome is not None:
            is_own = injector.real_outcome.effect is Effect.APPLIED
        else:
            is_own = step.effect is Effect.PARTIAL
        (undo if is_own else keep).append(step.path)
    return Compensate(BY, force=True, undo=undo, keep=keep)


def _resolution(injector: Injector, state: RunState) -> Resolve | None:
    """The drill knows what the step in doubt really did, and so can clear up after itself."""
    step, real = state.steps.get(injector.struck or ""), injector.real_outcome
    if step is None or real is None or not step.effect.is_unsure:
        return None
    verdict = Verdict.DONE if real.effect is Effect.APPLIED else Verdict.NOT_DONE
    return Resolve(step.path, verdict, BY, "the drill hid this from the run", real.result)


def _masked(findings: list[Finding], injector: Injector, run: Run) -> list[Finding]:
    assert run.vault is not None
    # A vault learns a sensitive result from the event that holds it.
    for seq, (action, outcome) in enumerate(injector.sensitive, run.state.seq + 1):
        if outcome.result and outcome.effect is Effect.APPLIED:
            data = {"result": outcome.result, "sensitive": "reading" if action.moment else True}
            run.vault.seal_event(Event(seq, 0.0, EventType.ATTEMPT_SUCCEEDED, None, data))
    return [
        Finding(run.mask(f.problem), tuple(map(run.mask, f.difference)), f.advice) for f in findings
    ]
