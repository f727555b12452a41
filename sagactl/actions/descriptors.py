"""How much work fits in the file descriptors that a process may have. The rest waits."""

import asyncio
import errno
import os
import resource
import shutil

from sagactl.actions.command.launcher import original_limit
from sagactl.actions.command.supervisor import (
    FDS_PER_COMMAND,
    FDS_RESERVED,
    limit_descriptors,
    most_descriptors,
)
from sagactl.core.outcomes import Ending, Outcome

# For the journal, the event loop, imports and the files that are open for a moment.
_RESERVED = 40
# A request may need one to look up a name, or leave an idle connection behind.
_PER_CONNECTION = 3
# A command that fetches a secret needs eight while it starts, from the share that requests leave.
_PER_PIPED = 32
# A hard limit can be a billion, and there are no more ports than this.
_MOST_CONNECTIONS = 2**16
_FIRST_DELAY_S, _LONGEST_DELAY_S = 0.05, 30.0


def most_commands() -> int:
    """A command takes descriptors in the supervisor, and none in the runner."""
    return max((most_descriptors() - FDS_RESERVED) // FDS_PER_COMMAND, 1)


def most_connections(limit: int | None = None) -> int:
    return max(((limit or most_descriptors()) - _RESERVED) // _PER_CONNECTION, 1)


def most_piped() -> int:
    """How many commands that fetch secrets may run at once."""
    return max((original_limit() - _RESERVED) // _PER_PIPED, 1)


def is_shortage(error: str) -> bool:
    return os.strerror(errno.EMFILE) in error or os.strerror(errno.ENFILE) in error


def with_original_limit(argv: list[str]) -> list[str]:
    """Wraps a command to undo a raised limit. Unlike dash, bash passes on variables of any name."""
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] == original_limit():
        return argv
    script = f'ulimit -Sn {original_limit()}; exec "$@"'
    return [shutil.which("bash") or "/bin/sh", "-c", script, "sagactl", *argv]


class Connections(asyncio.Semaphore):
    """Limits the requests in flight. The soft limit is raised only once they do not fit in it."""

    def __init__(self) -> None:
        self._size = most_connections(original_limit())
        super().__init__(self._size)

    async def __aenter__(self) -> None:
        if self.locked() and self._size < (most := min(most_connections(), _MOST_CONNECTIONS)):
            limit_descriptors(most_descriptors())
            for _ in range(most - self._size):
                self.release()
            self._size = most
        await self.acquire()


class Backoff:
    """Spaces out the tries at something that sagactl itself lacks the means for."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._delay_s = _FIRST_DELAY_S

    async def wait(self) -> None:
        delay_s = self._delay_s
        await asyncio.sleep(delay_s)
        self._delay_s = min(2 * delay_s, _LONGEST_DELAY_S)

    async def put_off(self, why: str) -> Outcome:
        """The machine tries again, and does not count this against the step."""
        await self.wait()
        return Outcome(Ending.PUT_OFF, error=why)
