"""Plays one saga on a journal and on LocalStack, with both engines whole and scripted participants.

A story is a function of a call and of how many like it came before. It gives the call's outcome,
and whether the process that made the call dies before it can tell.
"""

import asyncio
import signal
from collections import defaultdict
from contextlib import suppress

from sagactl.actions.results import not_started
from sagactl.core.effects import effects_of
from sagactl.core.notices import Answer
from sagactl.core.outcomes import LOST
from sagactl.core.transitions import RunStatus
from sagactl.engine import operations
from sagactl.engine.dispatch import Actions
from sagactl.engine.hosted.step_functions import engine, wire
from sagactl.engine.observer import Observer
from sagactl.engine.opening import engine_at
from sagactl.engine.protocol import Settings
from sagactl.engine.run import ReadySaga
from sagactl.spec.inputs.approvals import example_answer, inputs_asked_by
from tests.engine.hosted.step_functions.account import settings_for

SETTINGS = Settings(Observer(), "ada", max_wait_s=600)
AT_ONCE = 6


class Participants:
    """What one run has been answered."""

    def __init__(self, story, is_journal):
        self._story, self._is_journal = story, is_journal
        self.calls, self.faults, self._unheard = [], [], {}

    async def attempt(self, call):
        if call.adopted:
            return self._unheard.pop(call.step)
        name = call.role, call.step
        try:
            outcome, request, dies = await self._story(call, sum(c[0] == name for c in self.calls))
        except Exception as error:
            # Raised here, it would leave the run to wait for ever.
            self.faults.append(error)
            return not_started("the story is at fault")
        # A probe's key comes from an event's number, which differs between engines.
        self.calls.append((name, call.attempt, call.role != "probe" and call.key, request))
        if not dies:
            return outcome
        # The next process learns how a command on its machine ended, and nothing of a request.
        adopted = outcome if call.action.is_command else LOST
        if self._is_journal:
            return adopted
        self._unheard[call.step] = adopted
        raise asyncio.CancelledError  # The task gets no reply and no more heartbeats.


class SideBySide:
    def __init__(self, localstack, monkeypatch, folder):
        self._folder, self._participants = folder, {}
        for name, value in (settings_for(localstack) | {"XDG_STATE_HOME": str(folder)}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(wire, "HEARTBEAT_S", 5)
        # LocalStack sends the whole history at each look.
        monkeypatch.setattr(engine.StepFunctionsEngine, "_shortest_pause_s", 0.7)
        monkeypatch.setattr(
            Actions,
            "attempt",
            lambda _, call, *__: self._participants[call.run.run_id].attempt(call),
        )

    def calls_on_a_journal(self, definition, inputs, story):
        record = ReadySaga(definition).record(inputs)
        return asyncio.run(self._play(definition, record, story, is_journal=True))[1]

    def compare(self, plays):
        """Each play is a label, a definition, its inputs and a story."""
        asyncio.run(self._compare_all(plays))

    async def _compare_all(self, plays):
        turns, worker = asyncio.Semaphore(AT_ONCE), engine_at("", None, True, SETTINGS)
        working = asyncio.create_task(worker.serve(16, 0, None))

        async def compare(label, definition, inputs, story):
            async with turns:
                record = ReadySaga(definition).record(inputs)
                here = await self._play(definition, record, story, is_journal=True)
                there = await self._play(definition, record, story, is_journal=False)
                return label, here, there

        try:
            results = await asyncio.gather(*(compare(*play) for play in plays))
        finally:
            worker.stop(signal.SIGTERM)
            with suppress(asyncio.CancelledError):
                await working
        for label, here, there in results:
            assert_alike(label, here, there)

    async def _play(self, definition, record, story, is_journal):
        self._participants[record.id] = participants = Participants(story, is_journal)
        journal = str(self._folder / f"{record.id}.db")
        async with engine_at(journal, None, not is_journal, SETTINGS) as place:
            run = await operations.start(place, place.prepare(definition, True), record, 0)
            while run.status is RunStatus.WAITING:
                step = next(step for step in run.state.waiting if step.prompt is not None)
                given = example_answer(inputs_asked_by(step.plan))
                answer = Answer(step.path, True, "ada", record.created_at, "", given)
                run = await operations.ask(place, run.record, answer)
        for fault in participants.faults:
            raise fault
        return run.state, participants.calls


def assert_alike(label, here, there):
    (state, calls), (other_state, other_calls) = here, there
    label = f"{label}\njournal: {[c[:2] for c in calls]}\nthere: {[c[:2] for c in other_calls]}"
    assert other_state.status == state.status, label
    lines, other_lines = by_branch(state, calls), by_branch(other_state, other_calls)
    if any(step.error and step.plan.action and branch_of(step) for step in state.steps.values()):
        # How far the branches beside a failed one get is a matter of time on either engine.
        assert in_sequence(other_lines) == in_sequence(lines), label
        assert other_state.status != "compensated" or not other_state.root.owed, label
    else:
        assert other_lines == lines, label
        assert effects(other_state) == effects(state), label


def effects(state):
    return {name: sorted(step.path for step in steps) for name, steps in effects_of(state).items()}


def branch_of(step):
    around = (s for s in step.outwards() if s.parent and s.parent.plan.concurrency > 1)
    return next((each.path for each in around if len(each.parent.children) > 1), "")


def by_branch(state, calls):
    """The calls in order, with each stretch of those that run side by side sorted by branch."""
    lines = [defaultdict(list)]
    for call in calls:
        if branch := branch_of(state.steps[call[0][1]]):
            lines[-1][branch].append(call)
        else:
            lines += [call, defaultdict(list)]
    return lines


def in_sequence(lines):
    return [line for line in lines if isinstance(line, tuple)]
