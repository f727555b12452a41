"""What can be asked of one run: start it, or have it do something."""

import asyncio
import shlex
import time

from sagactl.core.consent import awaiting_consent
from sagactl.core.events import EventType
from sagactl.core.notices import Answer, Compensate, Request, Resolve, Resume
from sagactl.core.repair_rules import objection_to
from sagactl.core.state import RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.values import to_json
from sagactl.engine.local.run_environments import OtherEnvironmentError
from sagactl.engine.local.runner import PLAIN, DriveOptions, Runner
from sagactl.engine.run import Run
from sagactl.errors import BusyError, UsageError
from sagactl.journal.environments import create_stamped
from sagactl.journal.records import RunRecord, inputs_digest
from sagactl.journal.writer import LockHeldError, RunBusyError

_LOOK_EVERY_S = 0.05
# How long to wait for a live run's process to act on a request.
PATIENCE_S = 10.0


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


def naming(option: str, steps: list[StepState]) -> str:
    """The option once for each step. Many items of a loop go by their step's id."""
    names = [step.path if len(steps) <= 3 else step.plan.id for step in steps]
    return " ".join(f"{option} {shlex.quote(name)}" for name in dict.fromkeys(names))


class LeftMessageError(BusyError):
    def __init__(self, run: RunRecord) -> None:
        super().__init__(
            f"run {run.id} is still held by its process, which has the request and acts on it "
            "as soon as the calls in flight have ended"
        )
        self.run = run


async def start(runner: Runner, new: RunRecord, by: str, wait_lock_s: float) -> Run:
    """Starts a run, or carries on the one that stands for it under its key or its lock."""
    journal = runner.journal
    give_up_at = time.monotonic() + wait_lock_s
    waiting_for, stamp = None, runner.environments.stamp_for(new)
    while True:
        try:
            record = create_stamped(journal, new._replace(created_at=time.time()), stamp)
        except LockHeldError as held:
            holder = held.holder
            if _stands_for(runner, holder, new):
                runner.observer.note(f"run {holder.id} holds the lock for this same job")
                try:
                    return await ask(runner, holder, Resume(by))
                except RunBusyError:
                    continue
            if time.monotonic() >= give_up_at or runner.interrupt:
                raise
            if waiting_for != holder.id:
                waiting_for = holder.id
                runner.observer.note(f"waiting: {held}")
            await asyncio.sleep(_LOOK_EVERY_S)
            continue
        if record.id == new.id:
            return await runner.drive_claimed(record, [Resume(by)])
        runner.observer.note(f"key '{record.key}' belongs to run {record.id}")
        return await ask(runner, record, Resume(by))


def _stands_for(runner: Runner, holder: RunRecord, new: RunRecord) -> bool:
    is_idle = holder.status in ("waiting", "queued", "running", "compensating")
    return (
        is_idle
        and not holder.is_drill
        and not runner.journal.is_driven(holder)
        and (holder.saga, holder.key) == (new.saga, new.key)
        and inputs_digest(holder) == inputs_digest(new)
    )


async def ask(runner: Runner, record: RunRecord, request: Request) -> Run:
    """Claims the run and drives it, or passes the request on to the process that has it."""
    journal = runner.journal
    while True:
        record = journal.run(record.number)
        run = runner.runs.to_inspect(record)
        if is_moot(run, request):
            return run
        if record.is_drill and not (isinstance(request, Compensate) or run.state.unwinding):
            raise RefusedError(record, request, "it is a drill's, and can only be compensated")
        if objection := objection_to(run.state, request):
            raise RefusedError(record, request, objection, run.state)
        if not journal.is_driven(record):
            runner.runs.secrets(record)
            _check_environment(runner, record, request)
            if isinstance(request, Resolve):
                _refuse_to_overrule_orphan(runner, run, request)
            try:
                claimed = journal.claim(record, isinstance(request, Compensate) and request.force)
            except RunBusyError:
                continue
            if (claimed.epoch - 1, claimed.updated_at) == (record.epoch, record.updated_at):
                return await resume_claimed(runner, claimed, request)
            journal.release(claimed)  # Another process had it in between: look again.
        elif isinstance(request, Resume | Resolve) or runner.environments.accepts:
            raise RunBusyError(record)
        elif (message := journal.post(record, request)) is not None:
            if await _see_it_taken(runner, record, message, isinstance(request, Compensate)):
                return _what_came_of(runner, run, request)
            # Its process died first. The message is still there for whoever drives the run next.
            # A request to compensate is kept, as a resume would leave a completed run alone.
            if isinstance(request, Answer):
                request = Resume(request.by)


def _check_environment(runner: Runner, record: RunRecord, request: Request) -> None:
    try:
        runner.environments.check(record)
    except OtherEnvironmentError as error:
        error.is_resume = isinstance(request, Resume) and not request.retry
        raise


def _refuse_to_overrule_orphan(runner: Runner, run: Run, request: Resolve) -> None:
    """A command that outlived its runner knows better than a person what it has done."""
    orphan = runner.orphan_of(run, request.step)
    if orphan and ((is_running := orphan.is_running()) or orphan.status().exit_code == 0):
        notices = "is still running" if is_running else "has since succeeded"
        error = RefusedError(run.record, request, f"the command of {request.step} {notices}")
        error.ways_out = [f"resume {run.record.id}"]
        raise error


async def resume_claimed(
    runner: Runner, claimed: RunRecord, request: Request, options: DriveOptions = PLAIN
) -> Run:
    """Drives a run that an earlier process began."""
    for file in runner.runs.newly_noticed_drift(claimed):
        stored = f"run {claimed.id} uses its stored copy until `resume --amend` replaces it"
        runner.observer.note(f"{file} has changed or gone; {stored}")
    if options.is_sweep and not is_due(claimed):
        # It was taken up for its mail, which is no reason to set a paused run going.
        return await runner.drive_claimed(claimed, [], options)
    sets_going = isinstance(request, Resume | Compensate)
    return await runner.drive_claimed(
        claimed, [request] if sets_going else [request, Resume(request.by)], options
    )


def is_due(record: RunRecord) -> bool:
    if record.status in (RunStatus.WAITING, RunStatus.STUCK, RunStatus.PAUSED):
        return record.due_at is not None and record.due_at <= time.time()
    return record.status not in FINISHED


def is_moot(run: Run, request: Request) -> bool:
    if isinstance(request, Resume):
        return run.state.status in FINISHED
    is_undone = run.state.status is RunStatus.COMPENSATED
    return isinstance(request, Compensate) and is_undone and not request.undo


async def _see_it_taken(runner: Runner, record: RunRecord, message: int, until_rest: bool) -> bool:
    """Whether the run's process took the message, as opposed to dying."""
    journal = runner.journal
    runner.observer.note(f"run {record.id} is live; its process has been told")
    give_up_at = time.monotonic() + PATIENCE_S
    while True:
        record = journal.run(record.number)
        is_taken = all(waiting.number != message for waiting in journal.inbox())
        if not journal.is_driven(record):
            return is_taken and journal.status(record) is not RunStatus.INTERRUPTED
        if is_taken and not until_rest:
            return True
        if time.monotonic() >= give_up_at or runner.interrupt:
            raise LeftMessageError(record)
        await asyncio.sleep(_LOOK_EVERY_S)


def _what_came_of(runner: Runner, before: Run, request: Request) -> Run:
    """The run after its process has dealt with the request, which may have come too late."""
    record = runner.journal.run(before.record.number)
    events = runner.journal.events(record)
    run = runner.runs.to_inspect(record, events)
    for event in () if is_moot(run, request) else events[before.state.seq :]:
        is_refusal = event.type is EventType.REQUEST_REFUSED
        if is_refusal and to_json(event.data["request"]) == to_json(request._asdict()):
            raise RefusedError(record, request, event.data["error"], run.state)
    return run
