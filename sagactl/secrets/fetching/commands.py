"""Runs a command that prints a secret. The supervisor would write that output to a file."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress
from typing import cast
from weakref import WeakValueDictionary

from sagactl.actions.command.invocation import argv_and_env, has_filter
from sagactl.actions.command.outcomes import STILL_OPEN
from sagactl.actions.descriptors import Backoff, is_shortage, most_piped, with_original_limit
from sagactl.actions.results import MAX_RESULT_BYTES, TOO_LONG
from sagactl.core.event_data import Result
from sagactl.core.rendered import Command

# A daemon that the command started may hold its pipes open for good.
_DRAIN_S = 1.0
# Limits how many run at once, for each event loop that has some under way.
_rooms: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.streams = {1: bytearray(), 2: bytearray()}
        self.is_too_long = False
        self.ended, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self.streams[fd]) + len(data) > MAX_RESULT_BYTES:
            self.is_too_long = True
            self.ended.set()
        else:
            self.streams[fd] += data

    def process_exited(self) -> None:
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run_piped(command: Command, timeout_s: float) -> Result:
    """Its result. Raises ValueError, with the reason, if there is none."""
    loop = asyncio.get_running_loop()
    if (room := _rooms.get(loop)) is None:
        room = _rooms[loop] = asyncio.Semaphore(most_piped())
    async with room:
        return await _run(command, timeout_s)


async def _run(command: Command, timeout_s: float) -> Result:
    (argv, env), cwd, stdin = argv_and_env(command), command.cwd, command.stdin
    backoff = Backoff()
    while True:
        try:
            process, output = await asyncio.get_running_loop().subprocess_exec(
                _Output,
                *with_original_limit(argv),
                stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
            break
        except OSError as error:
            if not is_shortage(str(error)):
                where = "" if os.path.isdir(cwd) else f" in {cwd}"
                raise ValueError(f"cannot start{where}: {error.strerror}") from None
        await backoff.wait()
    try:
        if stdin is not None:
            pipe = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
            pipe.write(os.fsencode(stdin))
            pipe.close()
        await asyncio.wait_for(output.ended.wait(), timeout_s)
        if not output.is_too_long:
            with suppress(TimeoutError):
                await asyncio.wait_for(output.closed.wait(), _DRAIN_S)
            if has_filter(command) and not output.closed.is_set():
                raise ValueError(f"its output cannot be used: {STILL_OPEN}")
    except TimeoutError:
        raise ValueError(f"timed out after {timeout_s:.3g}s") from None
    finally:
        if process.get_returncode() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.get_pid(), signal.SIGKILL)
        process.close()
    if output.is_too_long:
        raise ValueError(f"its output cannot be used: {TOO_LONG}")
    stdout, stderr = (data.decode(errors="surrogateescape") for data in output.streams.values())
    return {"exit_code": process.get_returncode(), "stdout": stdout, "stderr": stderr}
