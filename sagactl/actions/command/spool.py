"""The files through which a command outlives its runner.

The status file grows by a line at a time, and the supervisor has a lock on it while the command
runs. Any later process can wait for the lock and read the real result.

    waiting                   made before the attempt is in the journal
    withdrawn                 instead of all that follows: it will never start
    starting DIGEST...        with a short digest of each secret that it may print
    PID
    stopped                   sagactl is about to signal it, so its exit code means nothing
    unfinished 1|2            a filter still held that stream open
    ended CODE BYTES BYTES    with the sizes of both outputs, followed by those that are short

Only a file that is there proves anything: with none, the attempt is in doubt. A runner that adopts
a waiting command withdraws it, under the lock that the supervisor takes to start it. If a secret
has changed since the start, the output cannot be masked and is withheld. The files are removed once
the outcome is in the journal.
"""

import fcntl
import os
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b

from msgspec import Struct

from sagactl.actions.command import processes
from sagactl.actions.command.capture import SHORT_BYTES, pieces_of, write_all
from sagactl.actions.command.live_file import live_files
from sagactl.actions.command.supervisor import UNFINISHED, WAITING
from sagactl.actions.script.notes import MOST_BYTES
from sagactl.locks import is_locked
from sagactl.upgrades.commands import current_status

_WITHDRAWN = b"withdrawn\n"


class Printed(Struct, frozen=True):
    """What the supervisor saw of a stream."""

    size: int | None = None
    # All of it, if it is short.
    content: bytes | None = None
    is_unfinished: bool = False


class Status(Struct, frozen=True):
    pid: int | None = None
    # None unless it is known to have ended by itself.
    exit_code: int | None = None
    stdout: Printed = Printed()
    stderr: Printed = Printed()


def parse_status(data: bytes) -> Status:
    lines, _, ending = data.partition(b"ended ")
    pid = next((int(line) for line in lines.split(b"\n")[:-1] if line.isdigit()), None)
    line, is_whole, shorts = ending.partition(b"\n")
    exit_code, streams = None, []
    if is_whole and len(fields := line.split()) in (1, 3) and all(map(bytes.isdigit, fields)):
        exit_code, *sizes = map(int, fields)
        for number, size in enumerate(sizes, 1):
            content = None
            if size <= SHORT_BYTES:
                content, shorts = shorts[:size] if len(shorts) >= size else None, shorts[size:]
            streams.append(Printed(size, content, UNFINISHED % number in lines))
    return Status(pid, None if b"stopped\n" in lines else exit_code, *streams)


class Spool:
    """The files of one attempt."""

    def __init__(self, folder: str, run_id: str, seq: int) -> None:
        self.name = f"{run_id}-{seq}"
        self.base = base = f"{folder}/{self.name}"
        self.stdout, self.stderr = f"{base}.out", f"{base}.err"
        self.trace = f"{base}.trace"
        self._stdin, self._status = f"{base}.in", f"{base}.status"
        self._is_announced = False
        # Set by the runner that started the command, once that has ended.
        self.last_status = Status()

    def announce(self) -> None:
        """Leaves proof that the command has not started, which lasts until it does."""
        try:
            if not self._is_announced:
                _write(self._status, os.O_CREAT | os.O_EXCL, WAITING)
                self._is_announced = True
        except FileExistsError:
            pass
        except OSError:
            self.remove()
            raise

    def withdraw(self) -> bool:
        """Whether the command has not started. If so it never will, whoever has the order."""
        try:
            return self._end_waiting(_WITHDRAWN) in (WAITING, WAITING + _WITHDRAWN)
        except (FileNotFoundError, BlockingIOError):
            return False

    def begin(self) -> bool:
        """For a command that no supervisor starts: whether it may go, not being withdrawn."""
        try:
            return self._end_waiting(b"starting\n") == WAITING
        except FileNotFoundError:
            return True  # Nothing claims that it has not started.
        except BlockingIOError:
            return False

    def _end_waiting(self, line: bytes) -> bytes:
        """Adds `line` if the command is still waiting. Returns what the file held before."""
        with open(self._status, "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            content = file.read(64)
            if content == WAITING:
                write_all(file.fileno(), line)
            return content

    def note_stopping(self) -> None:
        try:
            _write(self._status, os.O_APPEND, b"stopped\n")
        except OSError:
            # A missing file also keeps a later runner from believing the exit code.
            with suppress(OSError):
                os.unlink(self._status)

    def is_watched(self) -> bool:
        """Whether a supervisor is still to say how it ended."""
        return is_locked(self._status)

    def has_survivors(self) -> bool:
        """Whether any process still has the descriptor that the command was started with."""
        return is_locked(self.stdout)

    def is_running(self) -> bool:
        if self.is_watched():
            return True
        is_unfinished = self.status().exit_code is None
        return is_unfinished and (self.has_survivors() or processes.any_marked(self.name))

    def digests(self, secrets: Mapping[str, str]) -> list[str]:
        texts = (
            f"{self.name} {value}".encode(errors="backslashreplace") for value in secrets.values()
        )
        return [blake2b(text, digest_size=4).hexdigest() for text in texts]

    def can_be_masked(self, secrets: Mapping[str, str]) -> bool:
        """Whether the secrets that the command was given are all among these."""
        _, *lines = self._read_status().split(b"\n", 2)
        if lines and lines[0].startswith(b"starting"):
            return set(lines[0].decode().split()[1:]) <= set(self.digests(secrets))
        return not secrets

    def notes(self) -> str | None:
        """None if bash made no file."""
        try:
            with open(self.trace, errors="replace", newline="") as file:
                return file.read(MOST_BYTES)
        except OSError as error:
            return None if isinstance(error, FileNotFoundError) else ""

    def status(self) -> Status:
        return parse_status(self._read_status())

    def _read_status(self) -> bytes:
        try:
            with open(self._status, "rb") as file:
                data = file.read()
        except FileNotFoundError:
            return b""
        return current_status(data) if data[:1].isdigit() else data

    def remove(self) -> None:
        """A command that printed little has few files, and each that is tried costs a call."""
        paths = [self.trace]
        if self.last_status.stdout.content is None or self.last_status.stderr.content is None:
            paths += [*pieces_of(self.stdout), *pieces_of(self.stderr), *live_files(self.base)]
            paths.append(self._stdin)
        paths += [self.stderr] * (self.last_status.stderr.size != 0)
        for path in (*paths, self.stdout, self._status):
            with suppress(OSError):
                os.unlink(path)


def _write(path: str, flags: int, data: bytes) -> None:
    fd = os.open(path, os.O_WRONLY | flags, 0o600)
    try:
        write_all(fd, data)
    finally:
        os.close(fd)
