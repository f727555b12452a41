"""Runs a saga for real under one fault at a time, and checks that the world is as it was."""

import asyncio
import subprocess
import tempfile
import time
from collections.abc import Iterable
from difflib import unified_diff
from itertools import islice
from typing import Any, NamedTuple

from sagactl.core.calls import Effect, Role
from sagactl.core.news import Answer, Compensate, Request, Resolve, Resume, Verdict
from sagactl.core.plan import Kind
from sagactl.core.transitions import RunStatus, Status
from sagactl.errors import UsageError
from sagactl.rehearsal.faults import BY, Fault, RunnerDiedError, Saboteur, Scenario
from sagactl.rehearsal.outline import Node, Outline
from sagactl.runtime import repairs
from sagactl.runtime.run import NewRuns, Run
from sagactl.runtime.runner import Errand, Runner

_MOST_DIFF_LINES = 40


def scenarios_of(outline: Outline, past_pivot: bool) -> list[Scenario]:
    """In the order of the steps, so that the first to fail is at the step that is to blame."""
    scenarios = []
    for leaf in outline.leaves:
        plan = leaf.plan
        if plan.pivot and not past_pivot:
            if _is_certain(leaf):
                break
        elif plan.action is not None:
            faults = [Fault.REFUSED, Fault.LOST, Fault.DOUBT, Fault.CRASH]
            faults += [Fault.TWICE] * plan.action.idempotent
            faults += [Fault.UNDO_TWICE] * any(undo.idempotent for undo in plan.compensations)
            scenarios += [Scenario(leaf.path, fault) for fault in faults]
    return [*scenarios, Scenario()]


def _is_certain(node: Node | None) -> bool:
    """Whether every run that gets so far comes to it, and goes no further."""
    while node is not None:
        if node.is_conditional or node.plan.kind is Kind.PARALLEL or node.is_any_item:
            return False
        node = node.parent
    return True


class Finding(NamedTuple):
    problem: str
    difference: tuple[str, ...] = ()


class Result(NamedTuple):
    scenario: Scenario
    run: Run
    findings: list[Finding]
    # False if the step was skipped, or lies past a pivot.
    was_reached: bool
    # The world is not as it was, so the next scenario would start from a wrong one.
    left_something: bool
    seconds: float


class Drill:
    def __init__(
        self,
        runner: Runner,
        new_runs: NewRuns,
        inputs: dict[str, Any],
        verify: str,
        past_pivot: bool,
    ) -> None:
        self._runner, self._journal = runner, runner.journal
        self._new_runs, self._inputs = new_runs, inputs
        self._verify, self._past_pivot = verify, past_pivot
        self._definition = self._journal.store_definition("drill", new_runs.definition.to_json())
        runner.runs.remember(self._definition, new_runs.definition, new_runs.secrets)
        self._before = ""

    async def take_bearings(self) -> None:
        """Learns how the world looks, from a command that must be fit to tell."""
        code, self._before = await _shell(self._verify)
        if code:
            raise UsageError(f"--verify exits {code}, with nothing run yet")
        if await self._look() != self._before:
            raise UsageError("--verify prints something else each time, with nothing run between")

    async def reset(self, command: str) -> None:
        if code := (await _shell(command))[0]:
            raise UsageError(f"--reset exits {code}")
        await self.take_bearings()

    def give_up_on(self, run: Run) -> None:
        """Frees its lock for the next scenario."""
        if run.state.status is not RunStatus.COMPENSATED:
            repairs.abandon(self._journal, run.record, BY, "the drill went on without it")

    async def _look(self) -> str:
        code, output = await _shell(self._verify)
        return f"{output}(--verify exits {code})\n" if code else output

    async def rehearse(self, scenario: Scenario) -> Result:
        started_at = time.monotonic()
        saboteur = Saboteur(scenario, self._past_pivot, self._look)
        run, findings = await self._run_and_unwind(saboteur)
        if self._runner.interrupt is not None:
            return Result(scenario, run, [], False, True, 0.0)
        findings += _judge_repeats(saboteur)
        after = await self._look()
        if after != self._before:
            findings.append(Finding(_why_changed(saboteur, run), _difference(self._before, after)))
        masked = [
            Finding(run.mask(f.problem), tuple(map(run.mask, f.difference))) for f in findings
        ]
        was_reached = scenario.fault is None or saboteur.truth is not None
        seconds = time.monotonic() - started_at
        return Result(scenario, run, masked, was_reached, after != self._before, seconds)

    async def _run_and_unwind(self, saboteur: Saboteur) -> tuple[Run, list[Finding]]:
        new = self._new_runs.record(self._inputs)._replace(definition=self._definition, is_drill=1)
        record = self._journal.create(new)
        findings: list[Finding] = []
        requests: list[Request] = [Resume(BY)]
        has_resolved = False
        while True:
            try:
                run = await self._runner.carry(record, requests, Errand(wrap=saboteur.wrap))
            except RunnerDiedError:
                record, requests = self._journal.claim(record), [Resume(BY)]
                continue
            state = run.state
            if state.error and saboteur.truth is None and not (saboteur.stopped_at or findings):
                findings.append(Finding(f"the saga fails with no fault injected: {state.error}"))
            if self._runner.interrupt is not None or state.status is RunStatus.COMPENSATED:
                return run, findings
            if state.status is RunStatus.STUCK:
                findings.append(Finding(_why_stuck(saboteur, run)))
                if has_resolved or not (resolution := _resolution(saboteur, run)):
                    return run, findings
                requests, has_resolved = [resolution, Resume(BY)], True
            elif asking := [step.path for step in state.waiting if step.prompt is not None]:
                requests = [Answer(path, True, BY, time.time()) for path in asking]
            else:
                requests = [Compensate(BY, force=True)]
            record = self._journal.claim(record)


def _resolution(saboteur: Saboteur, run: Run) -> Resolve | None:
    """The drill knows what the step in doubt really did, and so can clear up after itself."""
    step, truth = run.state.steps.get(saboteur.struck or ""), saboteur.truth
    if step is None or truth is None or step.effect is not Effect.IN_DOUBT:
        return None
    verdict = Verdict.DONE if truth.effect is Effect.APPLIED else Verdict.NOT_DONE
    return Resolve(step.path, verdict, BY, "the drill hid this from the run", truth.result)


def _why_stuck(saboteur: Saboteur, run: Run) -> str:
    for step in run.state.steps.values():
        if step.status is not Status.STUCK or step.track is None:
            continue
        outcome, error = step.track.outcome, step.compensation_error
        if outcome and outcome.unrendered and step.result is None:
            return f"the undo of {step.path} needs a result that was lost: {error}"
        if step.path == saboteur.struck and saboteur.scenario.fault is Fault.DOUBT:
            return f"the undo of {step.path} fails when the step never happened: {error}"
        return f"the undo of {step.path} fails: {error}"
    failed = [step for top in run.state.epilogues for step in top.descendants() if step.error]
    return f"the run is stuck: {'; '.join(f'{step.path}: {step.error}' for step in failed)}"


def _judge_repeats(saboteur: Saboteur) -> Iterable[Finding]:
    for call, error, worlds in saboteur.repeats:
        if error is None and (worlds is None or worlds[0] == worlds[1]):
            continue
        how = "acts again when repeated" if error is None else f"fails when repeated: {error}"
        if call.role is Role.COMPENSATION:
            problem = f"the undo of {call.step} {how}"
        elif call.action.kind == "http":
            problem = f"the service behind {call.step} ignores the Idempotency-Key: it {how}"
        else:
            problem = f"{call.step} claims to be idempotent, but {how}"
        yield Finding(problem, _difference(*worlds) if worlds else ())


def _why_changed(saboteur: Saboteur, run: Run) -> str:
    step, fault = run.state.steps.get(saboteur.struck or ""), saboteur.scenario.fault
    if run.state.status is not RunStatus.COMPENSATED or step is None or fault is Fault.REFUSED:
        return "the world is not as it was"
    assert step.forward is not None
    if fault is Fault.DOUBT:
        return f"the undo of {step.path} changes something when the step never happened"
    if fault is Fault.LOST:
        blame = (
            f"the undo of {step.path}"
            if step.plan.compensations
            else f"{step.path} has no undo, and"
        )
        return f"{blame} leaves something behind"
    if fault is Fault.CRASH and step.forward.attempts > 1:
        return f"something is left behind; was {step.path} done twice, despite its key?"
    return "something is left behind, by this step or a later one"


def _difference(before: str, after: str) -> tuple[str, ...]:
    lines = unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
    changes = (line for line in islice(lines, 2, None) if not line.startswith("@@"))
    shown = tuple(islice(changes, _MOST_DIFF_LINES))
    return shown + ("…",) * (next(changes, None) is not None)


async def _shell(command: str) -> tuple[int, str]:
    """Into a file, so that a daemon which the command starts cannot keep it from ending."""

    def run() -> tuple[int, str]:
        with tempfile.TemporaryFile() as output:
            code = subprocess.call(command, shell=True, stdin=subprocess.DEVNULL, stdout=output)
            output.seek(0)
            return code, output.read().decode(errors="surrogateescape")

    return await asyncio.to_thread(run)
