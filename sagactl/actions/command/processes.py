"""Lists the machine's processes, with the attempts that each came from. It needs Linux's /proc."""

import os
import re
import time
from collections import defaultdict

from msgspec import Struct

from sagactl.actions.command import launcher
from sagactl.actions.command.supervisor import WITNESS_FD
from sagactl.upgrades.commands import KEY_IN_ENVIRONMENT

# Names a command's attempt. If sagactl itself runs as a step, the outer attempts come first.
MARKER = "SAGA_ATTEMPT_IDS"
_MARKED = rb"\0%b=([^\0]*)" % MARKER.encode()
_WITNESS = r".*/(\w+-\d+)\.out(?: \(deleted\))?"
_GONE_OR_PRIVATE = (FileNotFoundError, ProcessLookupError, PermissionError)


class Process(Struct, frozen=True):
    pid: int
    parent: int
    group: int
    session: int
    # In clock ticks since the machine started. With the id, it names a process for good.
    born: int


def can_list() -> bool:
    return launcher.PLATFORM == "linux" and os.path.exists("/proc/self/stat")


def ticks() -> int:
    """The `born` of a process that starts now."""
    if launcher.PLATFORM != "linux":
        return 0
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))


def marker_for(name: str) -> str:
    return f"{os.environ.get(MARKER, '')} {name}".lstrip()


def any_marked(name: str) -> bool:
    return can_list() and name in Table().by_mark


class Table:
    """The living processes but this one, born no earlier than `since`."""

    def __init__(self, since: int = 0) -> None:
        self.by_pid: dict[int, Process] = {}
        self.by_parent: dict[int, list[Process]] = defaultdict(list)
        self.by_session: dict[int, list[Process]] = defaultdict(list)
        self.by_mark: dict[str, list[Process]] = defaultdict(list)
        self.unmarked_by_parent: dict[int, list[Process]] = defaultdict(list)
        for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}:
            fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            # A zombie is dead, unless it is only the first of several threads.
            if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
                continue
            process = Process(pid, int(fields[1]), int(fields[2]), int(fields[3]), int(fields[19]))
            if process.born >= since:
                self.by_pid[pid] = process
                self.by_parent[process.parent].append(process)
                self.by_session[process.session].append(process)
                for mark in (marks := _marks(pid)):
                    self.by_mark[mark].append(process)
                if not marks:
                    self.unmarked_by_parent[process.parent].append(process)


def _marks(pid: int) -> list[str]:
    environment = b"\0" + _read(f"/proc/{pid}/environ")
    if found := re.search(_MARKED, environment) or KEY_IN_ENVIRONMENT.search(environment):
        return found[1].decode(errors="replace").split()
    try:
        witness = re.fullmatch(_WITNESS, os.readlink(f"/proc/{pid}/fd/{WITNESS_FD}"))
    except _GONE_OR_PRIVATE:
        return []
    return [witness[1]] if witness else []


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except _GONE_OR_PRIVATE:
        return b""
