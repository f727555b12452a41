"""The simulated host: one process's life, on a virtual clock."""

from sagactl.core.notices import Admitted, Ended, Interrupt, Park
from tests.simulation.violations import require

_LATENCIES_S = (0.01, 0.01, 0.02, 1.0, 20.0)
_MOST_WAITS = 5000


class CrashError(Exception):
    """The process is gone, and with it all that was not committed."""


class Host:
    def __init__(self, simulation, machine):
        self._simulation, self._machine = simulation, machine
        self._luck = simulation.luck
        # For each step in flight, when its outcome comes and what it is.
        self._replies = {}
        self._held = []
        self._waits = 0
        self._mail = []
        self.is_signalled = False

    def now(self):
        return self._simulation.now

    def sort(self, notices):
        """What the machine may hear now. Requests are kept back while it escalates."""
        signals = [item for item in notices if isinstance(item, Interrupt)]
        self.is_signalled |= bool(signals)
        self._mail += [item for item in notices if not isinstance(item, Interrupt)]
        if self._machine.is_escalating:
            return signals
        requests, self._mail = self._mail, []
        return [*requests, *signals]

    def admit(self, step, origin, role):
        if step not in self._held and self._luck.pick((False,) * 5 + (True,)):
            self._held.append(step)
        return step not in self._held

    async def commit(self, events):
        simulation = self._simulation
        fault = self._luck.fault(("crash before commit", "crash after commit"))
        if fault != "crash before commit":
            for event in simulation.journal.append(events):
                simulation.world.committed(event)
                simulation.checkers.committed(event)
        if fault:
            raise CrashError

    def launch(self, call):
        simulation = self._simulation
        simulation.checkers.launched(call, self._replies)
        due_at = simulation.now + self._luck.pick(_LATENCIES_S)
        self._replies[call.step] = due_at, simulation.world.attempt(call)

    async def wait(self, until):
        simulation = self._simulation
        self._waits += 1
        require(self._waits < _MOST_WAITS, "the run never comes to rest")
        if self._held and (not self._replies or self._luck.pick((True, False))):
            if not self._replies and self._luck.pick((False, False, True)):
                return [Park(simulation.now + 1)]
            return [Admitted(self._held.pop(0))]
        if not self._replies and not self._held:
            simulation.checkers.idle()
        times = [due_at for due_at, _ in self._replies.values()]
        times += [] if until is None else [until]
        require(times, "the run waits for nothing")
        requests = self.sort(simulation.operator.while_live(self._machine.state))
        if requests and self._luck.pick((True, False)):
            return requests
        simulation.now = max(simulation.now, min(times))
        due = [step for step, (due_at, _) in self._replies.items() if due_at <= simulation.now]
        return [*(Ended(step, self._replies.pop(step)[1]) for step in due), *requests]
