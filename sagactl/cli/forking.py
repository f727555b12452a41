"""Forks the other processes of a large batch, before the journal is opened.

Only the command line does so, never the Python API.
"""

import gc
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from sagactl.cli.terminal import ERR
from sagactl.engine.local.batch_processes import BatchProcesses, ChildProcess, RunSummary, Share
from sagactl.errors import ExitCode, SagactlError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# With fewer rows or slots each, another process costs more than it gains: it must be started,
# and all commits become smaller.
_LEAST_ROWS, _LEAST_SLOTS = 500, 16
# The processes take turns to commit, so more would only wait.
_MOST_BY_DEFAULT = 4

# What a new process does with its share. It returns the exit code.
Work = Callable[[BatchProcesses, "Connection", Share], int]


def how_many(asked: int | None, rows: int, concurrency: int) -> int:
    # Outside Linux, the system's libraries are not safe to use after a fork.
    if sys.platform != "linux":
        return 1
    if asked is not None:
        return min(asked, rows, concurrency)
    cores = len(os.sched_getaffinity(0))
    return min(cores, rows // _LEAST_ROWS, concurrency // _LEAST_SLOTS, _MOST_BY_DEFAULT)


def fork_children(
    processes: int, work: Work, on_summary: Callable[[RunSummary], None]
) -> BatchProcesses | None:
    """Only while no journal is open and no event loop runs: neither survives a fork."""
    from multiprocessing.connection import Pipe

    from sagactl.engine.local.shared_limits import LimitsTable

    try:
        table, children = LimitsTable(processes), list[ChildProcess]()
    except OSError:
        return None  # Fewer processes do the same work.
    gc.freeze()  # A collection would make each process copy the memory that they share.
    for column in range(1, processes):
        try:
            (ours, theirs), (stderr, their_stderr) = Pipe(), os.pipe()
            pid = os.fork()
        except OSError:
            break
        if not pid:
            # A child process learns that the first process has died when this end closes.
            for connection in (ours, *(child.connection for child in children)):
                connection.close()
            for fd in (stderr, *(child.stderr for child in children)):
                os.close(fd)
            os.dup2(their_stderr, 2)
            table.column = column
            _run_child(BatchProcesses(table), theirs, work)
        theirs.close()
        os.close(their_stderr)
        children.append(ChildProcess(pid, ours, stderr, on_summary, _show))
    return BatchProcesses(table, children)


def _run_child(batch: BatchProcesses, connection: "Connection", work: Work) -> NoReturn:
    code: int = ExitCode.INTERNAL
    try:
        share = connection.recv()
        code = work(batch, connection, share) if share and share.numbers else ExitCode.OK
    except SagactlError as error:
        ERR.show([line] for line in str(error).split("\n"))
    finally:
        os._exit(code)


def _show(lines: str) -> None:
    if ERR.isatty():
        # Through the console, which keeps the progress bar below these lines.
        ERR.show([line] for line in lines.splitlines())
    else:
        ERR.write(lines)
