"""The file lock on which the writers of one machine take turns."""

import fcntl
import os
import time
from contextlib import suppress

from sagactl.errors import JournalError
from sagactl.journal.waiting import Waiter, tell

# A large import or batch can rightly hold the lock for minutes. A stopped process cannot.
LONGEST_WAIT_S = 600.0
LONGEST_WAIT_FOR_STOPPED_S = 30.0
_TELL_AFTER_S = 1.0
_USUAL_WAIT_S = 0.1


class WriteLock:
    def __init__(self, path: str) -> None:
        self._path = path
        self.fd = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        self._waiter = Waiter(path)

    def __enter__(self) -> None:
        if self._try():
            return
        self._waiter.refuse_if_given_up()
        started_at = time.monotonic()
        # A blocking call could be neither timed nor interrupted.
        while time.monotonic() - started_at < _USUAL_WAIT_S:
            time.sleep(0.0002)
            if self._try():
                return
        with self._waiter.waiting():
            self._keep_trying(started_at)

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self.fd, fcntl.LOCK_UN)

    def _try(self) -> bool:
        try:
            fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _keep_trying(self, started_at: float) -> None:
        look_at, has_told = started_at + _TELL_AFTER_S, False
        while not self._try():
            time.sleep(0.002)
            if (now := time.monotonic()) < look_at:
                continue
            self._waiter.refuse_if_hurried(now - started_at)
            look_at, (holder, is_stopped) = now + _TELL_AFTER_S, self._holder()
            if now - started_at > (LONGEST_WAIT_FOR_STOPPED_S if is_stopped else LONGEST_WAIT_S):
                raise JournalError(f"gave up waiting for {holder}, which holds {self._path}")
            if not has_told and (is_stopped or now - started_at > 10 * _TELL_AFTER_S):
                has_told = True
                tell(f"{holder}, which holds {self._path}")

    def _holder(self) -> tuple[str, bool]:
        """Who has the lock, and whether that process is stopped. Only Linux tells."""
        inode = os.fstat(self.fd).st_ino
        with suppress(OSError), open("/proc/locks") as locks:
            for fields in map(str.split, locks):
                if fields[1] == "FLOCK" and fields[5].endswith(f":{inode}"):
                    with open(f"/proc/{fields[4]}/stat", "rb") as stat:
                        is_stopped = stat.read().rpartition(b")")[2].split()[0] in b"Tt"
                    return f"{'stopped ' if is_stopped else ''}process {fields[4]}", is_stopped
        return "another process", False
