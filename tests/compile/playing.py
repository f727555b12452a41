"""Plays a saga on its state machine, and on the usual machine, with the same scripted outcomes."""

import asyncio
import json
import math
import random

from sagactl.core.machine import Conditions, Machine
from sagactl.core.notices import Answer, Ended, Resume
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.transitions import RunStatus
from sagactl.engine.hosted.encryption import without_ciphertext
from sagactl.engine.hosted.step_functions import wire
from sagactl.engine.hosted.step_functions.states import state_machine
from sagactl.engine.hosted.step_functions.task import perform
from sagactl.engine.run import ReadySaga, replay
from tests.compile.interpreter import Execution, StateError

OK = Outcome(Ending.DONE, {"status": 201, "good": True, "text": '{"id": 1}'})
REFUSED = Outcome(Ending.REFUSED, {"status": 404}, "refused")
UNREACHABLE = Outcome(Ending.UNAVAILABLE, error="unreachable")
IN_DOUBT = Outcome(Ending.UNCLEAR, {"status": 500}, "broke")
START = 1_800_000_000.0


class World:
    """`script` maps `PATH`, `undo PATH` or `probe PATH` to its outcomes, and a question to its
    answer. It is a dict, or a function of that name and the attempt's number."""

    def __init__(self, script):
        self._script = script
        self.now = START
        self.calls, self.keys, self.sent = [], [], []

    def _scripted(self, name, number, usual):
        if callable(self._script):
            return self._script(name, number)
        return dict(enumerate(self._script.get(name, ()))).get(number, usual)

    def outcome_of(self, call):
        prefix = {"forward": "", "compensation": "undo ", "probe": "probe "}[call.role]
        name = prefix + call.step
        self.calls.append(name)
        # A probe's key comes from an event's number, which differs between engines.
        self.keys.append((name, call.attempt, call.role != "probe" and call.key, call.in_doubt))
        return self._scripted(name, self.calls.count(name) - 1, OK)

    def answer_to(self, step, expires):
        approved = self._scripted(f"ask {step}", 0, True)
        return None if approved is None and expires else Answer(step, bool(approved), "ada", START)


class StepFunctions(World):
    def __init__(self, definition, script=None, seed=0):
        super().__init__(script or {})
        self.definition, self.record = definition, None
        self.events, self.history, self.errors = [], [], []
        self.execution = Execution(state_machine(definition), self)
        self._random = random.Random(seed)

    def play(self, given=None):
        self.error = self.cause = self.output = None
        try:
            self.output = asyncio.run(self.execution.run(given or {}))
        except StateError as failure:
            self.error, self.cause = failure.error, failure.cause
        if self.record:
            events = wire.numbered(map(without_ciphertext, self.events))
            self.state = replay(self.record, self.definition, events).state
        return self

    def sleep(self, seconds):
        self.now += seconds

    async def call(self, resource, arguments, timeout_s):
        for _ in range(self._random.randrange(3)):
            await asyncio.sleep(0)
        if "sqs" in resource:
            answer = self.answer_to(arguments["MessageBody"]["step"], timeout_s < 10**6)
            if answer is None:
                self.now += timeout_s
                raise StateError("States.Timeout")
            return json.loads(wire.answer(answer))
        reply = await perform(json.dumps(arguments), self.attempt, lambda: self.now)
        self.history.append(reply.text)
        if report := wire.read_report(*reply):
            self.events += wire.new_events(report)
            if "record" in report:
                self.record = wire.read_record(report["record"])
        if reply.error:
            self.errors.append(reply.error)
            raise StateError(reply.error, reply.text)
        return json.loads(reply.text)

    async def attempt(self, run, call):
        if call.adopted:
            return LOST
        if (outcome := self.outcome_of(call)) is LOST:
            raise StateError("States.HeartbeatTimeout")
        return outcome


def on_a_journal(definition, record, script):
    world, state = World(script), replay(record, definition, []).state
    machine, notices = Machine(state, {}, Conditions(max_wait_s=math.inf)), [Resume()]
    while True:
        for notice in notices:
            machine.receive(notice, world.now)
        calls = machine.decide(world.now)[1]
        if machine.at_rest and state.status is not RunStatus.WAITING:
            return world, state
        notices = [Ended(call.step, world.outcome_of(call)) for call in calls]
        asking = (step for step in state.waiting if step.prompt is not None)
        notices += filter(None, (world.answer_to(s.path, s.wake_at) for s in asking))
        if not notices:
            world.now = machine.wake_at()
            notices = [Resume()] if machine.at_rest else []


def start_of(definition, inputs):
    record = ReadySaga(definition).record(inputs)
    return record, json.loads(wire.start(record))
