"""Sends this process SIGTERM when the shell of its CI step dies.

A runner that cancels a job may signal only that shell, which passes nothing on. The shell need not
be the parent: a script or `make` may stand between. On Linux all such ancestors are watched, and
elsewhere only the parent. The watch goes no higher than a process that seems to have been detached
on purpose, as by `nohup` or `&`.

Parents are polled, since the kernel's own notice comes when the parent's *thread* ends.
"""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from sagactl.cli.ci import VARIABLES

_POLL_S = 0.05
# These commands are meant to outlive their step, and to serve later ones.
_SERVICES = ("worker", "listen", "dashboard")
# `nohup` ignores the first, and a script's `&` the second.
_SIGNS_OF_DETACHING = (signal.SIGHUP, signal.SIGINT)


class _Process(NamedTuple):
    parent: int
    group: int
    # The signals that it ignores.
    ignored: list[int]


def stop_with_the_step(arguments: list[str]) -> None:
    """Call it before any signal handler is set, as that hides what was inherited."""
    command = next((word for word in arguments if word in (*_SERVICES, "run", "resume")), None)
    is_ignoring = any(signal.getsignal(number) == signal.SIG_IGN for number in _SIGNS_OF_DETACHING)
    # `setsid`, and `&` under job control, make a new process group.
    if command in _SERVICES or is_ignoring or os.getpgrp() == os.getpid():
        return
    parent = os.getppid()
    threading.Thread(target=_watch, args=(parent, _ancestors(parent)), daemon=True).start()


def _ancestors(pid: int) -> dict[int, int]:
    """The parent of each process from this one up, as far as the step's shell."""
    parents = {}
    with suppress(OSError):
        while not _is_detached(pid, process := _process_info(pid)) and _is_in_job(process.parent):
            parents[pid], pid = process.parent, process.parent
    return parents


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as stream:
        return stream.read()


def _process_info(pid: int) -> _Process:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    mask = int(fields[30])
    ignored = [number for number in range(1, 32) if mask >> (number - 1) & 1]
    return _Process(int(fields[1]), int(fields[2]), ignored)


def _is_detached(pid: int, process: _Process) -> bool:
    # `timeout` counts too: it makes a group, and leaves no trace of an `&` or a `nohup`.
    if process.group == pid or any(number in process.ignored for number in _SIGNS_OF_DETACHING):
        return True
    # A subshell of bash that runs a function in the background ignores only SIGQUIT.
    is_subshell = _read(pid, "cmdline") == _read(process.parent, "cmdline")
    return is_subshell and signal.SIGQUIT in process.ignored


def _is_in_job(pid: int) -> bool:
    """The runner gives its variables to the step's shell, and does not have them itself."""
    names = {entry.partition(b"=")[0] for entry in _read(pid, "environ").split(b"\0")}
    return any(name.encode() in names for name in VARIABLES)


def _watch(parent: int, ancestors: dict[int, int]) -> None:
    # A signal that came to this thread would not wake the main one.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    while os.getppid() == parent and not _is_any_orphaned(ancestors):
        time.sleep(_POLL_S)
    os.kill(os.getpid(), signal.SIGTERM)


def _is_any_orphaned(parents: dict[int, int]) -> bool:
    # An error, such as having no free descriptor, proves nothing. An ancestor that has died is
    # noticed anyway, as its child has a new parent.
    with suppress(OSError):
        return any(_process_info(pid).parent != parent for pid, parent in parents.items())
    return False
