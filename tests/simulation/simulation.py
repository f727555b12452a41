"""One run from start to end, through as many processes as its faults call for."""

from sagactl.core.drive import drive
from sagactl.core.machine import Conditions, Machine
from sagactl.core.state import Phase
from tests.simulation.advice import check_advice
from tests.simulation.checkers import Checkers
from tests.simulation.host import CrashError, Host
from tests.simulation.journal import Journal
from tests.simulation.luck import every_schedule
from tests.simulation.people import THIRD_PARTY, Operator
from tests.simulation.summary import check_summary
from tests.simulation.violations import require
from tests.simulation.wire import run_to_end
from tests.simulation.world import World

_MOST_PROCESSES = 400


class Simulation:
    def __init__(self, saga, luck, whims=()):
        self.saga, self.luck = saga, luck
        self.now = 1000.0
        self.journal = Journal(saga.plan)
        self.world = World(saga, luck, THIRD_PARTY in whims)
        self.checkers = Checkers(saga, self.world)
        self.operator = Operator(self, whims)

    def run(self):
        """Returns the last state."""
        try:
            return self._run()
        except Exception as error:
            error.add_note(f"{self.luck} on {self.saga.documents}\n{self.journal}")
            raise

    def _run(self):
        state = self.journal.replay()
        for _ in range(_MOST_PROCESSES):
            is_escalating = state.phase is Phase.ESCALATION
            # A sweep finishes an escalation and asks nothing more of the run.
            is_swept = is_escalating and self.luck.pick((True, False))
            notices = [] if is_swept else self.operator.at_rest(state)
            if not notices and not is_escalating:
                break
            if self.journal.events:
                self.world.between_processes()
            state = self._process(state, notices)
            check_advice(self.saga, state)
            self.checkers.at_rest(state)
            # The gap between processes, in which the clock may also be set back.
            self.now += self.luck.pick((1.0, 0.0, 1.0, 100.0, -30.0))
        require(not notices and not is_escalating, "the run cannot be brought to an end")
        self.world.settle()
        if state.status != "stuck":
            self.checkers.ended()
            check_summary(self.world, state, self.checkers.units)
        return state

    def _process(self, state, notices):
        machine = Machine(state, {}, Conditions())
        host = Host(self, machine)
        try:
            notices = host.sort(notices)
            while notices or machine.is_escalating:
                run_to_end(drive(machine, host, notices))
                if host.is_signalled:
                    break
                notices = host.sort(self.operator.late_mail(state))
        except CrashError:
            return self.journal.replay()
        return self.journal.check_against(state)


def explore(saga, most_faults, whims=()):
    """Runs every schedule of up to so many faults. Yields each run's last state."""
    for schedule in every_schedule(most_faults):
        yield Simulation(saga, schedule, whims).run()
