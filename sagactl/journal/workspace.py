"""The private folder beside a journal: the write lock, the owners, the commands' output."""

import fcntl
import os
from collections.abc import Iterable
from contextlib import suppress

from sagactl.locks import is_locked

_BOOT_ID = "/proc/sys/kernel/random/boot_id"


class Workspace:
    def __init__(self, journal_path: str) -> None:
        self.folder = f"{journal_path}-work"
        self.attempts = os.path.join(self.folder, "attempts")
        self._owners = os.path.join(self.folder, "owners")

    def create(self) -> None:
        os.makedirs(os.path.dirname(self.folder), 0o700, exist_ok=True)
        for folder in (self.folder, self.attempts, self._owners):
            os.makedirs(folder, 0o700, exist_ok=True)

    def open_write_lock(self) -> int:
        return os.open(os.path.join(self.folder, "write.lock"), os.O_CREAT | os.O_RDWR, 0o600)

    def enrol(self) -> tuple[str, int]:
        """A name for this process, and the lock that shows it to be alive. Needs the write lock."""
        for name in os.listdir(self._owners):
            if not self.is_alive(name):
                self.retire(name)
        owner = f"{os.getpid()}-{os.urandom(6).hex()}"
        fd = os.open(os.path.join(self._owners, owner), os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(fd, fcntl.LOCK_EX)
        return owner, fd

    def retire(self, owner: str) -> None:
        with suppress(OSError):
            os.unlink(os.path.join(self._owners, owner))

    def is_alive(self, owner: str | None) -> bool:
        return owner is not None and is_locked(os.path.join(self._owners, owner))

    def forget(self, run_ids: Iterable[str]) -> None:
        """Removes what the runs' commands left here when a runner was killed: it is not masked."""
        gone = set(run_ids)
        for name in os.listdir(self.attempts):
            if name.partition("-")[0] in gone:
                with suppress(OSError):
                    os.unlink(os.path.join(self.attempts, name))

    def site(self) -> str | None:
        """A name that lasts while `attempts` does and the machine stays up. Needs the write lock.

        While it is the same, a command that left no file there was never started.
        """
        try:
            with open(_BOOT_ID) as file:
                prefix = f"site-{file.read().strip()}-"
        except OSError:
            return None
        names = [name for name in os.listdir(self.attempts) if name.startswith(prefix)]
        if not names:
            names = [prefix + os.urandom(4).hex()]
            os.close(os.open(os.path.join(self.attempts, names[0]), os.O_CREAT, 0o600))
        return names[0].removeprefix(prefix)
