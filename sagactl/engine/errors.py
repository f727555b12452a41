"""The errors that leave a person something to do about a run."""

from collections.abc import Sequence

from sagactl.core.advice import naming
from sagactl.core.events import Event
from sagactl.core.notices import Answer, Compensate, Request
from sagactl.core.outcomes import EFFECTS
from sagactl.core.rules.consent import awaiting_consent
from sagactl.core.state import RunState
from sagactl.engine.run import Run
from sagactl.errors import BusyError, JournalError, UsageError
from sagactl.journal.records import RunRecord
from sagactl.secrets.masking.tokens import shown


class RefusedError(UsageError):
    """The run cannot do as asked."""

    def __init__(
        self, run: RunRecord, request: Request, objection: str, state: RunState | None = None
    ) -> None:
        verb = "answer" if isinstance(request, Answer) else type(request).__name__.lower()
        super().__init__(f"cannot {verb} run {run.id}: {objection}")
        self.run = run
        # The commands to try instead.
        self.ways_out: list[str] = []
        if not isinstance(request, Compensate) or run.status == "abandoned":
            return
        is_at_pivot = state is None or (bool(state.possible_pivot) and not state.unwinding)
        force = " --force" if is_at_pivot else ""
        if state is not None and (undecided := awaiting_consent(state)):
            for option in ("--step", "--keep"):
                self.ways_out.append(f"compensate {run.id} {naming(option, undecided)}{force}")
        elif is_at_pivot and not (request.undo or request.keep):
            if run.status != "completed":
                self.ways_out.append(f"resume {run.id}")
            self.ways_out.append(f"compensate {run.id} --force")


class RerunStandsError(RefusedError):
    def __init__(self, run: RunRecord, request: Request, rerun: str) -> None:
        why = f"it has been rerun as {rerun}, whose work its compensations could undo"
        super().__init__(run, request, why)
        self.ways_out = [f"history {rerun}", f"compensate {run.id} --force"]


class UnderWayError(BusyError):
    """The run is live, and there is nothing to do but to watch it."""

    def __init__(self, run: RunRecord, why: str) -> None:
        super().__init__(f"run {run.id} {why}")
        self.run = run


class OtherEnvironmentError(UsageError):
    """Here the run's commands might act on something else than they did."""

    def __init__(self, run: RunRecord, differences: list[str], why: str) -> None:
        self.reason = f"commands might act on another target: {', '.join(differences)}; {why}"
        super().__init__(f"cannot carry on run {run.id} here, where its {self.reason}")
        self.run = run
        # Whether `resume` does what was asked.
        self.is_resume = True


def unrecorded_effects(events: Sequence[Event]) -> list[str]:
    return [
        f"not recorded: {event.step} {event.type}"
        + (f": {shown(event.data['error'])}" if "error" in event.data else "")
        for event in events
        if event.type in EFFECTS
    ]


class UnrecordedError(JournalError):
    """The journal failed with a run under way."""

    def __init__(self, run: Run, cause: JournalError, events: Sequence[Event]) -> None:
        last = f"run {run.record.id} stopped; nothing more started"
        super().__init__("\n".join([str(cause), *unrecorded_effects(events), last]))
        self.run, self.exit_code = run.record, cause.exit_code
