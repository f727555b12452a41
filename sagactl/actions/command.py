"""One attempt at a command, started here or adopted, and what its end means."""

import asyncio
import errno
import fcntl
import os
import re
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from sagactl.actions import progress
from sagactl.actions.output import Follower, read_output
from sagactl.actions.results import TOO_LONG, excerpt, not_started
from sagactl.actions.spool import Spool
from sagactl.core.calls import ELSEWHERE, LOST, Call, Effect, Outcome
from sagactl.core.requests import Command
from sagactl.core.vault import Vault
from sagactl.locks import is_locked

# Between TERM and KILL. A signalled runner must be gone within five seconds.
GRACE_S = 3.0
_LOOK_EVERY_S = 0.05
# Linux's limit on one variable or argument.
_MAX_VALUE_BYTES = 128 * 2**10 - 1
_USE_STDIN = "pass it through `stdin` instead"
HELD_UP = Outcome(Effect.NONE, error="the runner was held up before sending it", lost=True)
_STARTING = ELSEWHERE._replace(error="a runner froze while starting it, and may yet do so")

# Takes a stream's name and its new lines.
OnOutput = Callable[[str, list[str]], None]


class Commands:
    def __init__(
        self,
        folder: str,
        site: str | None,
        is_one_of_many: bool = False,
        environ: dict[str, str] | None = None,
    ) -> None:
        """`is_one_of_many` says that other machines run commands for the same runs."""
        self._folder = folder
        self._site = site
        self._untraced = ELSEWHERE if is_one_of_many else LOST
        usual = dict(os.environ) if environ is None else environ
        # Takes a run's id. Set where runs keep environments of their own.
        self.environment_of: Callable[[str], dict[str, str]] = lambda _: usual
        # Whether a cancelled attempt stops its command, or leaves it to be adopted.
        self.stop_when_cancelled = False
        # Set where a run can be taken from a process that is alive: whether none can have been.
        self.is_sure: Callable[[], bool] | None = None

    def spool(self, call: Call) -> Spool:
        return Spool(self._folder, call.run.run_id, call.seq)

    def forget_ended(self, run_id: str, open_seqs: set[int]) -> None:
        """A runner killed just after a commit leaves output behind, which may hold secrets."""
        for name in os.listdir(self._folder):
            match = re.fullmatch(rf"{run_id}-(\d+)\.status", name)
            if match and int(match[1]) not in open_seqs:
                Spool(self._folder, run_id, int(match[1])).remove()

    async def attempt(
        self, call: Call, command: Command, vault: Vault, on_output: OnOutput | None
    ) -> Outcome:
        spool = self.spool(call)
        try:
            env = self.environment_of(call.run.run_id) | _variables(call, command, vault)
            stdin = None if command.stdin is None else os.fsencode(command.stdin)
            with self._starting(spool) as may_start:
                if not may_start:
                    return HELD_UP
                argv = argv_of(command, env)
                if call.action.watched_script:
                    argv[-1] = progress.traced(argv[-1], argv[0], spool.trace)
                process, pipe = spool.start(argv, env, command.cwd, stdin)
        except ValueError as error:
            return not_started(str(error))
        except OSError as error:
            if error.errno == errno.E2BIG:
                return not_started(f"its variables and arguments are too long; {_USE_STDIN}")
            where = f" in {command.cwd}" if error.filename == command.cwd else ""
            return not_started(f"cannot start{where}: {error.strerror}")

        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(pipe, lambda: None if os.read(pipe, 4096) else ended.set())
        try:
            outcome = await self._see_through(call, spool, vault, on_output, ended, process.pid)
            process.wait()
            return outcome
        finally:
            loop.remove_reader(pipe)
            os.close(pipe)

    @contextmanager
    def _starting(self, spool: Spool) -> Iterator[bool]:
        """A process that froze in here must not seem, to an adopter, never to have started it."""
        if self.is_sure is None:
            yield True
            return
        with open(_mark_of(spool), "wb", opener=partial(os.open, mode=0o600)) as mark:
            fcntl.flock(mark, fcntl.LOCK_EX)
            try:
                yield self.is_sure()
            finally:
                with suppress(OSError):
                    os.unlink(mark.name)

    async def adopt(self, call: Call, vault: Vault, on_output: OnOutput | None) -> Outcome:
        spool = self.spool(call)
        if is_locked(_mark_of(spool)):
            return _STARTING
        if not spool.is_running() and spool.status().pid is None:
            # No trace proves that it never started only where a trace could not have vanished.
            is_proof = call.site is not None and call.site == self._site
            unstarted = Outcome(
                Effect.NONE, error="the runner stopped before starting it", lost=True
            )
            return unstarted if is_proof else self._untraced
        return await self._see_through(call, spool, vault, on_output, asyncio.Event(), None)

    async def _see_through(
        self,
        call: Call,
        spool: Spool,
        vault: Vault,
        on_output: OnOutput | None,
        ended: asyncio.Event,
        pid: int | None,
    ) -> Outcome:
        streams = {"stdout": spool.stdout, "stderr": spool.stderr} if on_output else {}
        followers = {name: Follower(path, vault) for name, path in streams.items()}

        def show(is_last_look: bool) -> None:
            for name, follower in followers.items():
                if on_output and (lines := follower.new_lines(is_last_look)):
                    on_output(name, lines)

        async def stop() -> None:
            # An adopted id may have been reused, unless something of the command's is still alive.
            if pid or spool.is_running() or spool.has_survivors():
                await _stop_group(pid or spool.status().pid)

        give_up_at = time.monotonic() + call.timeout_s
        try:
            while is_running := not ended.is_set() and (pid is not None or spool.is_running()):
                left_s = give_up_at - time.monotonic()
                if left_s <= 0:
                    break
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left_s, _LOOK_EVERY_S)):
                        await ended.wait()
                show(is_last_look=False)
            exit_code = spool.status().exit_code
            if exit_code is None or (_was_cut_short(exit_code) and exit_code not in call.action.ok):
                await stop()
        except asyncio.CancelledError:
            if self.stop_when_cancelled and spool.status().exit_code is None:
                await stop()
            raise
        show(is_last_look=True)
        outcome = _judge(call, _result(spool, exit_code, vault), is_running, vault)
        script = call.action.watched_script
        is_plain_failure = outcome.effect is Effect.NONE and not outcome.refused
        if is_plain_failure and script and progress.stopped_halfway(script, spool.trace):
            return outcome._replace(effect=Effect.IN_DOUBT, halfway=True)
        return outcome


def _mark_of(spool: Spool) -> str:
    return f"{spool.stdout}.starting"


def _variables(call: Call, command: Command, vault: Vault) -> dict[str, str]:
    for name, value in command.env.items():
        if fault := _unfit(value):
            raise ValueError(f"env {name} {fault}; {_USE_STDIN}")
    inputs = {}
    for name, value in {**vault.secrets, **command.inputs}.items():
        # One unfit value must not keep every command from starting, compensations above all.
        if not (fault := _unfit(value)):
            inputs[name] = value
        elif name in command.words() and name not in command.env:
            raise ValueError(f"${name} {fault}; {_USE_STDIN}")
    return {
        **inputs,
        "PWD": command.cwd,
        "SAGA_ID": call.run.run_id,
        "SAGA_STEP": call.step,
        "SAGA_DIRECTION": call.direction,
        "SAGA_ATTEMPT": str(call.attempt),
        "SAGA_IDEMPOTENCY_KEY": call.key,
        "SAGA_FORWARD_KEY": call.forward_key,
        "TRACEPARENT": call.traceparent,
        **command.env,
    }


def _unfit(value: str) -> str | None:
    if "\0" in value:
        return "holds a NUL"
    if len(value) > _MAX_VALUE_BYTES // 8 and len(os.fsencode(value)) > _MAX_VALUE_BYTES - 128:
        return "is over the limit of 128 KiB"
    return None


def argv_of(command: Command, env: dict[str, str]) -> list[str]:
    if isinstance(command.program, str):
        return [*_shell(), "-c", command.program]
    for number, argument in enumerate(command.program):
        if fault := _unfit(argument):
            raise ValueError(f"argument {number} {fault}; {_USE_STDIN}")
    program = command.program[0]
    folders = os.pathsep.join(os.path.join(command.cwd, f) for f in os.get_exec_path(env))
    path = os.path.join(command.cwd, program) if os.sep in program else program
    if os.path.isdir(command.cwd) and shutil.which(path, path=folders) is None:
        fault = "is not executable" if os.path.isfile(path) and path != program else "was not found"
        raise ValueError(f"cannot start: {program} {fault}")
    return command.program


@cache
def _shell() -> list[str]:
    bash = shutil.which("bash") or shutil.which("bash", path=os.defpath)
    return [bash, "-euo", "pipefail"] if bash else ["/bin/sh", "-eu"]


async def _stop_group(pid: int | None) -> None:
    """Returns once all that the command started is gone, so that nothing races a compensation."""
    if pid is None:
        return
    for signal_number, patience_s in ((signal.SIGTERM, GRACE_S), (signal.SIGKILL, 0.5)):
        give_up_at = time.monotonic() + patience_s
        # The wrapper's group goes first, or it would report the signal as the command's own exit.
        for group in (pid, *_live_groups(pid) - {pid}):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal_number)
        while time.monotonic() < give_up_at:
            await asyncio.sleep(0.02)
            # A dead wrapper that is ours counts as a member until it is reaped.
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
            if not _live_groups(pid):
                return


def _live_groups(session: int) -> set[int]:
    """`timeout` and job control make groups of their own, which only Linux's /proc can list."""
    groups = set()
    if os.path.exists("/proc/self/stat"):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, ValueError):
                if os.getsid(int(pid)) == session:
                    with open(f"/proc/{pid}/stat", "rb") as file:
                        state, _, group, *_ = file.read().rpartition(b")")[2].split()
                    # A container may have nothing that reaps orphans.
                    if state != b"Z":
                        groups.add(int(group))
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(session, 0)
            groups.add(session)
    return groups


def _was_cut_short(exit_code: int) -> bool:
    """`timeout` exits 124, a shell 128 plus the signal, and ssh 255 when the link drops."""
    return exit_code == 124 or exit_code >= 128


def _result(spool: Spool, exit_code: int | None, vault: Vault) -> dict[str, Any]:
    result: dict[str, Any] = {"exit_code": exit_code}
    for name, path in (("stdout", spool.stdout), ("stderr", spool.stderr)):
        text, is_whole = read_output(path, vault)
        ending = "\r\n" if text.endswith("\r\n") else "\n" if text.endswith("\n") else ""
        result[name] = text.removesuffix(ending)
        if name == "stdout" and ending != ("\n" if result[name] else ""):
            result["ending"] = ending  # For `stdin` to put back, where it is not the usual one.
        if not is_whole:
            result.setdefault("incomplete", {})[name] = TOO_LONG
    return result


def _judge(call: Call, result: dict[str, Any], timed_out: bool, vault: Vault) -> Outcome:
    action, code = call.action, result["exit_code"]
    if code is None and call.adopted and not timed_out:
        return LOST._replace(result=result)
    if code is None:
        limit_s = action.timeout_s if call.adopted else call.timeout_s
        error = f"timed out after {limit_s:.3g}s" if timed_out else "it was killed"
        return Outcome(Effect.IN_DOUBT, result, error, retryable=True)
    if code in action.ok or (code == 0 and code not in action.refused):
        return Outcome(Effect.APPLIED, result)
    error = f"exit {code}"
    said = result["stderr"].strip()
    if not action.sensitive:
        said = said or result["stdout"].strip()
    elif Vault({"stdout": result["stdout"].strip()}).mask(said) != said:
        said = ""  # It repeats what the command printed, which is the sensitive part.
    error += excerpt(vault.mask(said).rpartition("\n")[2], vault)
    if code in action.refused:
        return Outcome(Effect.NONE, result, error, refused=True)
    is_clean = action.atomic and not _was_cut_short(code)
    return Outcome(Effect.NONE if is_clean else Effect.IN_DOUBT, result, error, retryable=True)
