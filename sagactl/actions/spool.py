"""The files through which a command outlives its runner.

A command runs in a session of its own, under a small wrapper. The wrapper holds a lock on the
status file for as long as it lives, and writes there its process id and then the exit code. Output
goes to files too, so a background child can neither hang the step nor die of a closed pipe. Any
later process can wait for the lock and read the real result.
"""

import fcntl
import os
import subprocess
from contextlib import ExitStack, suppress
from typing import NamedTuple

from sagactl.locks import is_locked

# Its standard input is the status file, which the command does not inherit; its standard error is
# a pipe that tells the runner when it ends. `exec` keeps the shell's own `echo` out of it.
# It sets no variable, as the command may have one of that name. The trap lets it say "Killed" to
# a runner that has gone, and live to write the exit code.
_WRAPPER = """echo $$ >&0 || exit
trap : PIPE
(shift 2; exec "$@") <"$1" 2>>"$2"
echo $? >&0"""


class Status(NamedTuple):
    # None if the command was never started.
    pid: int | None
    # None if the wrapper was killed before it could say.
    exit_code: int | None


class Spool:
    """The files of one attempt."""

    def __init__(self, folder: str, run_id: str, seq: int) -> None:
        base = os.path.join(folder, f"{run_id}-{seq}")
        self.stdout, self.stderr = f"{base}.out", f"{base}.err"
        self.trace = f"{base}.trace"
        self._stdin, self._status = f"{base}.in", f"{base}.status"

    def start(
        self, argv: list[str], env: dict[str, str], cwd: str, stdin: bytes | None
    ) -> tuple[subprocess.Popen[bytes], int]:
        """The wrapper, and a descriptor that reaches its end when the wrapper does."""
        with ExitStack() as ours:

            def create(path: str) -> int:
                fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
                ours.callback(os.close, fd)
                # The lock passes to whoever inherits the descriptor.
                fcntl.flock(fd, fcntl.LOCK_EX)
                return fd

            status, stdout = create(self._status), create(self.stdout)
            create(self.stderr)
            if stdin is not None:
                with open(create(self._stdin), "wb", closefd=False) as file:
                    file.write(stdin)
            source = os.devnull if stdin is None else self._stdin
            ended, alive = os.pipe()
            ours.callback(os.close, alive)
            try:
                process = subprocess.Popen(
                    ["/bin/sh", "-c", _WRAPPER, "sagactl", source, self.stderr, *argv],
                    stdin=status,
                    stdout=stdout,
                    stderr=alive,
                    env=env,
                    cwd=cwd,
                    start_new_session=True,
                )
            except BaseException:
                os.close(ended)
                raise
        return process, ended

    def is_running(self) -> bool:
        return is_locked(self._status)

    def has_survivors(self) -> bool:
        """Whether any process that the command started still has its output open."""
        return is_locked(self.stdout)

    def status(self) -> Status:
        try:
            with open(self._status, "rb") as file:
                numbers = [int(line) for line in file.read().split(b"\n")[:-1]]
        except (FileNotFoundError, ValueError):
            numbers = []
        return Status(*[*numbers, None, None][:2])

    def remove(self) -> None:
        for path in (self.stdout, self.stderr, self.trace, self._stdin, self._status):
            with suppress(OSError):
                os.unlink(path)
