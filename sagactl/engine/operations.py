"""The rules for starting runs, keys, locks, requests and exit codes, the same on every engine."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing

from msgspec.structs import asdict, replace

from sagactl.core.events import EventType
from sagactl.core.notices import FREELY_TYPED, Answer, Compensate, Request, Resolve, Resume
from sagactl.core.rules.repair import objection_to
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.values.model import to_json
from sagactl.engine.errors import RefusedError
from sagactl.engine.left_out import lack_of_readings
from sagactl.engine.protocol import Engine
from sagactl.engine.run import ReadySaga, Run
from sagactl.engine.waiting import sleep
from sagactl.errors import ExitCode
from sagactl.journal.records import RunRecord, inputs_digest
from sagactl.journal.writer import LockHeldError, RunBusyError
from sagactl.secrets.environment.reading import available_secrets
from sagactl.secrets.masking.tokens import shown
from sagactl.secrets.masking.vault import Vault

LOOK_EVERY_S = 0.05
# No worker takes such a run further, so nobody should be left to wait for one.
AS_FAR_AS_IT_GOES = frozenset({*FINISHED, RunStatus.STUCK, RunStatus.PAUSED})
# Most urgent first. `skipped` and `busy` count the runs that a batch or a sweep could not drive.
_EXIT_CODES = {
    **dict.fromkeys(["stuck", "paused", "abandoned", "skipped"], ExitCode.NEEDS_PERSON),
    "interrupted": ExitCode.NEEDS_PERSON,
    "compensated": ExitCode.COMPENSATED,
    **dict.fromkeys(["busy", "queued", "running", "compensating"], ExitCode.BUSY),
    "waiting": ExitCode.WAITING,
}


def exit_code_of(status: RunStatus) -> int:
    """A lone run that is still queued was stopped before it started."""
    return ExitCode.NEEDS_PERSON if status is RunStatus.QUEUED else most_urgent(Counter([status]))


def goal_of(run: Run, request: Request) -> RunStatus:
    """The ending that counts as success. A repair serves whatever the run was last asked to do."""
    mends_undo = isinstance(request, Resolve) and run.state.undo_request is not None
    is_undo = mends_undo or isinstance(request, Compensate)
    return RunStatus.COMPENSATED if is_undo else RunStatus.COMPLETED


def most_urgent(counts: Counter[str]) -> int:
    """The exit code for so many runs in each state."""
    return next((code for status, code in _EXIT_CODES.items() if counts[status]), ExitCode.OK)


def is_due(record: RunRecord) -> bool:
    if record.status in (RunStatus.WAITING, RunStatus.STUCK, RunStatus.PAUSED):
        return record.due_at is not None and record.due_at <= time.time()
    return record.status not in FINISHED


async def find(engine: Engine, reference: str) -> RunRecord:
    with closing(await engine.read([reference])) as source:
        return source.find(reference)


async def inspect(engine: Engine, reference: str) -> Run:
    with closing(await engine.read([reference])) as source:
        return source.inspect(source.find(reference))


async def start(engine: Engine, saga: ReadySaga, new: RunRecord, wait_lock_s: float) -> Run:
    """Starts a run, or carries on the one that stands for it under its key or its lock."""
    note, resume = engine.settings.observer.note, Resume(engine.settings.by)
    give_up_at, waiting_for = time.monotonic() + wait_lock_s, None
    while True:
        try:
            record, is_new = await engine.add(saga, new, wait_lock_s)
        except LockHeldError as conflict:
            holder = conflict.holder
            if stands_for(engine, holder, new):
                note(f"run {holder.id} holds the lock for this same job")
                try:
                    return await ask(engine, holder, resume)
                except RunBusyError:
                    continue
            if time.monotonic() >= give_up_at or engine.stopped_by:
                raise
            if waiting_for != holder.id:
                waiting_for = holder.id
                note(f"waiting: {conflict}")
            await sleep(LOOK_EVERY_S)
            continue
        if is_new:
            return await engine.drive(record)
        _note_key(engine, record)
        return await ask(engine, record, resume)


async def queue(engine: Engine, saga: ReadySaga, new: RunRecord) -> Run:
    """Leaves a new run to a worker, unless there is one with its key."""
    run, is_new = await engine.queue(saga, new)
    if not is_new:
        _note_key(engine, run.record)
    return run


def _note_key(engine: Engine, earlier: RunRecord) -> None:
    engine.settings.observer.note(f"key '{shown(earlier.key)}' belongs to run {earlier.id}")


def stands_for(engine: Engine, holder: RunRecord, new: RunRecord) -> bool:
    """Whether the run that holds a lock is the same job as the new one, and idle."""
    return (
        holder.status not in AS_FAR_AS_IT_GOES
        and not (holder.is_drill or new.rerun_of)
        and not engine.is_driven(holder)
        and (holder.saga, holder.key) == (new.saga, new.key)
        and inputs_digest(holder) == inputs_digest(new)
    )


async def ask(engine: Engine, record: RunRecord, request: Request, detach: bool = False) -> Run:
    """Makes a request of a run. Returns when it is at rest, or another process has the request."""
    while True:
        run = await engine.current(record)
        record, known = run.record, run.state.seq
        if _is_moot(run, request):
            return run
        if record.is_drill and not (isinstance(request, Compensate) or run.state.unwinding):
            raise RefusedError(record, request, "it is a drill's, and can only be compensated")
        if objection := objection_to(run.state, request):
            raise RefusedError(record, request, objection, run.state)
        if objection := lack_of_readings(run.state, request):
            raise RefusedError(record, request, objection)
        if detach and isinstance(request, Answer):
            after = await engine.post(run, request)
        else:
            after = await engine.deliver(run, request)
        if after:
            _raise_if_too_late(after, known, request)
            return after


def _is_moot(run: Run, request: Request) -> bool:
    if isinstance(request, Resume):
        return run.state.status in FINISHED
    is_undone = run.state.status is RunStatus.COMPENSATED
    return isinstance(request, Compensate) and is_undone and not request.undo


def _raise_if_too_late(run: Run, known: int, request: Request) -> None:
    """A run that another process drives may have moved on before the request reached it."""
    if _is_moot(run, request):
        return
    for event in run.events[known:]:
        is_refusal = event.type is EventType.REQUEST_REFUSED
        if is_refusal and _comparable(event.data["request"]) == _comparable(asdict(request)):
            raise RefusedError(run.record, request, event.data["error"], run.state)


def sealed(run: Run, request: Request) -> Request:
    """Seals a request's free text before it is stored. Only secrets set here can be found in it."""
    typed = {k: v for k, v in asdict(request).items() if k in FREELY_TYPED}
    return replace(request, **Vault(available_secrets(run.definition.secrets)).seal(typed))


def _comparable(request: Mapping[str, object]) -> str:
    """The request without its free text, which the history stores sealed and so cannot match."""
    return to_json({k: request[k] for k in sorted(request) if k not in FREELY_TYPED})
