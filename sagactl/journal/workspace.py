"""A journal's private folder on this machine: the write lock, the owners, commands' output.

Each process holds a `flock` while it lives, which tells live owners from dead ones with no timeout.
"""

import fcntl
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from sagactl.errors import BusyError
from sagactl.journal.write_lock import WriteLock
from sagactl.locks import is_locked

_BOOT_ID = "/proc/sys/kernel/random/boot_id"


def process_of(owner: str) -> str:
    """For messages: the owner's process id, and its host if the journal is shared."""
    return owner.rpartition("-")[0].replace("@", " on ")


class Workspace:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.attempts = os.path.join(folder, "attempts")
        self._owners = os.path.join(folder, "owners")

    def create(self) -> None:
        os.makedirs(os.path.dirname(self.folder), 0o700, exist_ok=True)
        for folder in (self.folder, self.attempts, self._owners):
            os.makedirs(folder, 0o700, exist_ok=True)
        self._lock = WriteLock(os.path.join(self.folder, "write.lock"))

    def exclusive(self) -> WriteLock:
        return self._lock

    def own_files(self, owner: str) -> list[str]:
        """The files by which other processes know of this one."""
        return [os.path.join(self._owners, owner), os.path.join(self.folder, "write.lock")]

    def enrol(self, host: str = "") -> str:
        """Names this process, and holds the lock that shows it to be alive. Needs `exclusive`."""
        for name in os.listdir(self._owners):
            if not self.is_alive(name):
                self.retire(name)
        owner = f"{os.getpid()}{host and '@'}{host}-{os.urandom(6).hex()}"
        self._life = os.open(os.path.join(self._owners, owner), os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(self._life, fcntl.LOCK_EX)
        return owner

    def leave(self, owner: str) -> None:
        self.retire(owner)
        os.close(self._life)
        os.close(self._lock.fd)

    def retire(self, owner: str) -> None:
        with suppress(OSError):
            os.unlink(os.path.join(self._owners, owner))

    def is_alive(self, owner: str) -> bool:
        path = os.path.join(self._owners, owner)
        return is_locked(path) or (not os.path.exists(path) and _holds_lost_file(owner))

    def refuse_if_running(self, run_id: str) -> None:
        """A command that outlives its runner may act at any moment, and is seen only here."""
        with suppress(FileNotFoundError):
            for name in os.listdir(self.attempts):
                is_of_run = name.startswith(f"{run_id}-") and name.endswith((".status", ".out"))
                if is_of_run and is_locked(os.path.join(self.attempts, name)):
                    raise BusyError(
                        f"a command of run {run_id} has outlived its runner, and is still running; "
                        f"`sagactl resume {run_id}` and `compensate` wait for it"
                    )

    def forget(self, run_ids: Iterable[str]) -> None:
        """Removes what the runs' commands left here when a runner was killed: it is not masked."""
        self.forget_those(set(run_ids).__contains__)

    def forget_those(self, is_over: Callable[[str], bool]) -> None:
        """Files are listed before `is_over` is asked, so a run that is taken up keeps new ones."""
        files = defaultdict(list)
        for name in os.listdir(self.attempts):
            files[name.partition("-")[0]].append(os.path.join(self.attempts, name))
        for run_id in filter(is_over, files.keys() - {"site"}):
            for path in files[run_id]:
                with suppress(OSError):
                    os.unlink(path)

    def site(self, create: bool = True) -> str | None:
        """A name that lasts while `attempts` does and the machine stays up. Needs `exclusive`.

        While it is the same, the files there have lost nothing that was written to them.
        """
        try:
            with open(_BOOT_ID) as file:
                prefix = f"site-{file.read().strip()}-"
            names = [name for name in os.listdir(self.attempts) if name.startswith(prefix)]
        except OSError:
            return None
        if create and not names:
            names = [prefix + os.urandom(4).hex()]
            os.close(os.open(os.path.join(self.attempts, names[0]), os.O_CREAT, 0o600))
        return names[0].removeprefix(prefix) if names else None


def _holds_lost_file(owner: str) -> bool:
    """Whether the owner lives, although its file has been removed or moved. Only Linux tells."""
    descriptors = f"/proc/{owner.partition('-')[0].partition('@')[0]}/fd"
    with suppress(OSError):
        for name in os.listdir(descriptors):
            with suppress(OSError):
                if f"/owners/{owner}" in os.readlink(os.path.join(descriptors, name)):
                    return True
    return False
