"""Reads one run from its execution, with no need for a worker, and notes that it has moved."""

import json
import time
from typing import NamedTuple

from msgspec.structs import asdict, replace

from sagactl.core.events import Event, EventType
from sagactl.core.machine import Conditions
from sagactl.core.notices import Abandon
from sagactl.core.transitions import ACTIVE, FINISHED, RunStatus
from sagactl.engine.hosted.encryption import without_ciphertext
from sagactl.engine.hosted.source import update_record
from sagactl.engine.hosted.step_functions import wire
from sagactl.engine.hosted.step_functions.history import History, details_of
from sagactl.engine.hosted.step_functions.register import Register, Value
from sagactl.engine.hosted.step_functions.service import Reply, Service
from sagactl.engine.hosted.step_functions.task_machine import TaskMachine
from sagactl.engine.run import Run, replay
from sagactl.secrets.masking.tokens import shown
from sagactl.upgrades.attempts import replay_any_format
from sagactl.upgrades.definitions import read_definition

# A run's entry is void if its execution has not started after this long, as the process that wrote
# it must have died. Nobody starts one that is half as old, which allows for clocks that differ.
VOID_AFTER_S = 300.0
# The error of an execution that `abandon` stops. Its cause is the request.
ABANDONED = "sagactl.Abandoned"
_OWN_ENDINGS = (wire.COMPENSATED, wire.PAUSED, wire.STUCK)


class Entry(NamedTuple):
    """A run in the register of runs, where it is written before its execution starts."""

    at: float
    # The name of the state machine, the execution's input, and the definition, packed.
    machine: str
    given: str
    saga: str


class Remote:
    """A run on the service, as far as it has been read."""

    def __init__(self, service: Service, runs: Register, entry: Entry, arn: str) -> None:
        self._runs, self.entry, self.history = runs, entry, History(service, arn)
        record = wire.read_record(json.loads(entry.given)["record"])
        self.id = record.id
        self.run = replay(record, read_definition(wire.unpack(entry.saga)), [])
        self.run.goes_on_by_itself = self.run.repairs_need_journal = True
        # As the workers recorded them, with tokens and ciphertext. `run.events` are masked.
        self.stored: list[Event] = []
        self.has_ended = False
        # Why a worker refused the execution's input.
        self.refusal: str | None = None

    async def read(self) -> list[Event]:
        """Reads on, and returns the new events."""
        known, history = len(self.stored), self.history
        if not self.has_ended:
            self._take(await history.read())
            if history.ending:
                at = history.ending["timestamp"].timestamp()
                self._end(self._abandonment(history.ending), at)
            elif not history.length and time.time() > self.entry.at + VOID_AFTER_S:
                gone = Abandon("Step Functions", "its execution never started, or has been deleted")
                self._end(gone, self.entry.at)
        is_in_trouble = self.has_ended and self.run.status not in FINISHED
        if is_in_trouble and (noted := await self._runs.get(f"{self.id}-abandoned")):
            self._end(Abandon(noted["by"], noted["note"]), noted["at"])
        may_move = self.has_ended and self.run.status is not RunStatus.COMPENSATED
        if may_move and not self.run.moved and (move := await self._runs.get(f"{self.id}-moved")):
            self._take_move(move)
        return self.run.events[known:]

    async def note_abandonment(self, request: Abandon) -> None:
        """Records the request in the register, as an ended execution's history takes no more."""
        await self._runs.claim(f"{self.id}-abandoned", {"at": time.time(), **asdict(request)})

    async def note_move(self, where: str, by: str) -> bool:
        """Records that the run has been exported. False if somebody else did so first."""
        ours = {"at": time.time(), "to": where, "by": by}
        self._take_move(first := await self._runs.claim(f"{self.id}-moved", ours))
        return first == ours

    def _take_move(self, move: Value) -> None:
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(move["at"]))
        self.run.moved = f"to {move['to']}, exported by {move['by']} at {at}"
        update_record(self.run)

    def _abandonment(self, ending: Reply) -> Abandon | None:
        """How an execution that was cut short abandons its run. None if it came to its own end."""
        error, cause = (details_of(ending).get(name) for name in ("error", "cause"))
        if ending["type"] == "ExecutionSucceeded" or error in _OWN_ENDINGS:
            return None
        if error == wire.NOT_STARTED:
            self.refusal = cause
            return Abandon("a worker", f"it was not started: {cause}")
        if error == ABANDONED:
            by, note = json.loads(cause or "")
        else:
            how = ending["type"].removeprefix("Execution").lower()
            by, note = "Step Functions", ": ".join(filter(None, [f"execution {how}", error, cause]))
        if nodes := [node for node, _ in self.history.unanswered if node]:
            note += f"; a worker had taken {', '.join(nodes)}, which may have acted"
        self._take(self._unreported_starts())
        return Abandon(by, note)

    def _unreported_starts(self) -> list[Event]:
        """Works out the starts of the attempts under way, as workers report only at the end."""
        events: list[Event] = []
        for (node, branch), (taken_at, task) in self.history.unanswered.items():
            chunks = map(wire.read_log, task.get("logs", []))
            known = _for_show(wire.numbered(e for chunk in chunks for e in chunk.events))
            state = replay(self.run.record, self.run.definition, known).state
            machine = TaskMachine(state, {}, Conditions(), node, branch or None, lambda _: None)
            machine.minds_deadline = False
            machine.end_wait()
            begun, calls = machine.decide(taken_at)
            events += begun if calls else []
        return events

    def _end(self, abandon: Abandon | None, at: float) -> None:
        self.has_ended = True
        if abandon and self.run.state.status not in FINISHED:
            self._take([abandon.as_event(0, at)])

    def _take(self, new: list[Event]) -> None:
        if not new:
            return
        stored = wire.numbered(new, len(self.stored))
        events = _for_show(stored)
        self.stored += stored
        self.run.events += events
        replay_any_format(self.run.state, events)
        update_record(self.run)

    @property
    def is_waiting(self) -> bool:
        """Whether every branch waits. No event says so, since no worker sees all the branches."""
        state, history = self.run.state, self.history
        if self.has_ended or history.is_busy or state.status not in ACTIVE:
            return False
        asking = [step.path for step in state.waiting if step.prompt is not None]
        return bool(state.waiting) and all(path in history.tokens for path in asking)

    def as_it_stands(self) -> Run:
        """The run, plus the events that no worker has recorded: its wait, or attempts under way."""
        events, waiting = self.run.events, self.run.state.waiting
        if self.is_waiting:
            until = min((s.wake_at for s in waiting if s.wake_at is not None), default=None)
            more = [Event(0, events[-1].at, EventType.RUN_WAITING, None, {"until": until})]
        elif self.has_ended or not (more := self._unreported_starts()):
            return self.run
        events = events + wire.numbered(more, len(events))
        state = replay(self.run.record, self.run.definition, events).state
        run = replace(self.run, state=state, events=events)
        update_record(run)
        return run


def _for_show(stored: list[Event]) -> list[Event]:
    return [replace(event, data=shown(event.data)) for event in map(without_ciphertext, stored)]
