"""The states of runs and steps, and the events that may move them.

A saga gives up atomicity for a weaker promise: every step takes effect, or every step that may
have is compensated. So a step has two independent parts. Its *status*, here, says where the engine
is with it; its *effect* says what the world may hold. A failed step can be in doubt, and it is the
effect alone that decides whether a compensation is owed.

These tables hold no policy. They say what a journal may contain; one that strays is damaged.
"""

from enum import StrEnum

from sagactl.core.events import EventType as E


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    COMPENSATING = "compensating"
    COMPLETED = "completed"
    COMPENSATED = "compensated"
    STUCK = "stuck"
    ABANDONED = "abandoned"
    # Never stored: how an active run is shown once its process is gone.
    INTERRUPTED = "interrupted"


ACTIVE = frozenset({RunStatus.RUNNING, RunStatus.COMPENSATING})
FINISHED = frozenset({RunStatus.COMPLETED, RunStatus.COMPENSATED, RunStatus.ABANDONED})

_R = RunStatus
_WORKING = (_R.RUNNING, _R.COMPENSATING)
_IN_TROUBLE = (_R.PAUSED, _R.STUCK)
_UNFINISHED = (_R.QUEUED, *_WORKING, _R.WAITING, *_IN_TROUBLE)


def _stay(*statuses: RunStatus) -> dict[RunStatus, tuple[RunStatus, ...]]:
    return {status: (status,) for status in statuses}


# For each event about a whole run: the status before it, and the statuses that may follow.
RUN_TRANSITIONS: dict[E, dict[RunStatus, tuple[RunStatus, ...]]] = {
    # A queued run can be parked, or paused by a fault, before it has started.
    E.RUN_STARTED: dict.fromkeys((_R.QUEUED, _R.WAITING, _R.PAUSED), (_R.RUNNING,)),
    E.RUN_RESUMED: _stay(*_WORKING) | dict.fromkeys((_R.WAITING, *_IN_TROUBLE), _WORKING),
    E.RUN_HALTED: _stay(*_WORKING),
    # The run counts as running until the attempts that are in flight have ended.
    E.COMPENSATION_REQUESTED: dict.fromkeys(
        (_R.QUEUED, _R.RUNNING, _R.WAITING, *_IN_TROUBLE, _R.COMPLETED), (_R.RUNNING,)
    ),
    # `compensate --step` reopens a run that has been unwound.
    E.RUN_COMPENSATING: dict.fromkeys((*_WORKING, _R.STUCK, _R.COMPENSATED), (_R.COMPENSATING,)),
    E.RUN_FINALIZING: _stay(*_WORKING),
    E.RUN_WAITING: dict.fromkeys((_R.QUEUED, *_WORKING), (_R.WAITING,)),
    E.RUN_INTERRUPTED: {status: (status, _R.PAUSED) for status in _WORKING},
    # A fault of sagactl's own pauses a run wherever it is.
    E.RUN_PAUSED: dict.fromkeys(_UNFINISHED, (_R.PAUSED,)),
    E.RUN_STUCK: dict.fromkeys(_WORKING, (_R.STUCK,)),
    E.RUN_ESCALATING: _stay(*_IN_TROUBLE),
    E.RUN_ESCALATED: _stay(*_IN_TROUBLE),
    E.RUN_COMPLETED: {_R.RUNNING: (_R.COMPLETED,)},
    E.RUN_COMPENSATED: {_R.COMPENSATING: (_R.COMPENSATED,)},
    E.RUN_ABANDONED: dict.fromkeys(_UNFINISHED, (_R.ABANDONED,)),
    E.RUN_AMENDED: _stay(*_UNFINISHED),
    E.REQUEST_REFUSED: _stay(*_UNFINISHED, _R.COMPLETED, _R.COMPENSATED, _R.ABANDONED),
}


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    SKIPPED = "skipped"
    FAILED = "failed"
    CANCELLED = "cancelled"
    COMPENSATING = "compensating"
    COMPENSATED = "compensated"
    STUCK = "stuck"


BUSY = frozenset({Status.RUNNING, Status.COMPENSATING})

# Failed and cancelled steps go forward again when a paused run is resumed.
_FORWARD = (Status.PENDING, Status.RUNNING, Status.FAILED, Status.CANCELLED)
_UNDOABLE = (Status.COMPLETED, Status.FAILED, Status.CANCELLED, Status.STUCK)
_STAY = {Status.RUNNING: Status.RUNNING, Status.COMPENSATING: Status.COMPENSATING}
_BEGIN = dict.fromkeys(_FORWARD, Status.RUNNING)

# For each event about a step: the status before it, and the status after.
STEP_TRANSITIONS: dict[E, dict[Status, Status]] = {
    E.STEP_SKIPPED: {Status.PENDING: Status.SKIPPED, Status.FAILED: Status.SKIPPED},
    E.STEP_STARTED: _BEGIN,
    E.APPROVAL_REQUESTED: _BEGIN,
    E.APPROVAL_ANSWERED: {Status.RUNNING: Status.RUNNING},
    E.STEP_WAITING: _BEGIN | _STAY,
    E.STEP_HELD: _BEGIN | _STAY,
    E.ATTEMPT_STARTED: _BEGIN | _STAY,
    E.ATTEMPT_SUCCEEDED: _STAY,
    E.ATTEMPT_FAILED: _STAY,
    E.ATTEMPT_IN_DOUBT: _STAY,
    E.STEP_CHECKED: _STAY,
    E.STEP_PROBED: _STAY,
    E.STEP_RESOLVED: {status: status for status in Status},
    E.STEP_DOOMED: {status: status for status in _FORWARD},
    # The further ways in, here and below, are a person's: `resolve` and `resume --amend`.
    E.STEP_COMPLETED: dict.fromkeys(_FORWARD, Status.COMPLETED),
    E.STEP_FAILED: dict.fromkeys(_FORWARD, Status.FAILED),
    E.STEP_CANCELLED: dict.fromkeys((*BUSY, Status.STUCK), Status.CANCELLED),
    # A step that closes a group may be owed without having started.
    E.STEP_COMPENSATING: dict.fromkeys(
        (*_UNDOABLE, Status.COMPENSATED, Status.PENDING, Status.SKIPPED), Status.COMPENSATING
    ),
    E.STEP_COMPENSATED: dict.fromkeys((*_UNDOABLE, Status.COMPENSATING), Status.COMPENSATED),
    E.STEP_STUCK: {Status.COMPENSATING: Status.STUCK},
}
