"""What to type next after an error that leaves something to do."""

from sagactl.engine.errors import (
    OtherEnvironmentError,
    RefusedError,
    UnderWayError,
    UnrecordedError,
)
from sagactl.errors import SagactlError
from sagactl.journal.reader import InTheWayError
from sagactl.journal.writer import BatchBusyError, BatchUnfinishedError, LockHeldError, RunBusyError


def ways_out(error: SagactlError, option: str) -> list[str]:
    """The lines to show below the error. `option` is what a command needs to find the journal."""
    if isinstance(error, OtherEnvironmentError) and not error.is_resume:
        return [
            "next: repeat this command with those variables as they were",
            "  or: add --accept-env, if this environment reaches the same things",
        ]
    if isinstance(error, OtherEnvironmentError):
        command = f"sagactl resume {error.run.id}{option}"
        return [
            f"next: {command}  # with those variables as they were",
            f"  or: {command} --accept-env  # if this environment reaches the same things",
        ]
    return [
        f"{'  or' if number else 'next'}: sagactl {command}{option}"
        for number, command in enumerate(_commands_after(error))
    ]


def _commands_after(error: SagactlError) -> list[str]:
    match error:
        case BatchUnfinishedError():
            return [f"resume {error.batch.id}"]
        case BatchBusyError():
            return [f"history {error.batch.id}"]
        # A batch has already added a note on how to resume all of its runs.
        case UnrecordedError() if not hasattr(error, "__notes__"):
            return [f"resume {error.run.id}"]
        case RunBusyError() | UnderWayError():
            return [f"history {error.run.id} --follow"]
        case LockHeldError():
            verbs = ["history", "resume", "compensate"] if error.is_idle else ["history"]
            return [f"{verb} {error.holder.id}" for verb in verbs]
        case RefusedError():
            return error.ways_out or [f"history {error.run.id}"]
        case InTheWayError():
            return error.ways_out
    return []
