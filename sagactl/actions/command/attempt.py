"""One attempt at a command, started here or adopted."""

import asyncio
import errno
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from sagactl.actions.command import processes, programs
from sagactl.actions.command.live_file import OnOutput as OnOutput
from sagactl.actions.command.live_file import is_wanted
from sagactl.actions.command.outcomes import (
    by_progress,
    judge,
    may_be_cut_short,
    may_be_running,
    result_of,
)
from sagactl.actions.command.output import NOT_KEPT, STILL_OPEN, Follower, read_output
from sagactl.actions.command.spool import Spool, Status, parse_status
from sagactl.actions.command.stopping import Search, Stopper
from sagactl.actions.command.supervisor import Order
from sagactl.actions.command.supervisor_link import Job, Supervisor
from sagactl.actions.descriptors import Backoff, most_commands
from sagactl.actions.results import excerpt, not_started
from sagactl.actions.script import notes as script_notes
from sagactl.core.calls import Call
from sagactl.core.event_data import STREAMS, Result
from sagactl.core.outcomes import ELSEWHERE, Ending, Outcome
from sagactl.core.rendered import Command
from sagactl.secrets.masking.vault import Vault

_LOOK_EVERY_S = 0.05
# With many commands at once, each is looked at less often.
_MOST_LOOKS_A_SECOND = 1000
# For a supervisor to report the end of a command that has been stopped.
_REPORT_S = 1.0
# Linux's limit on one variable or argument.
_MAX_VALUE_BYTES = 128 * 2**10 - 1
_USE_STDIN = "pass it through `stdin` instead"
WITHHELD = "it was withheld, as it may hold the earlier value of a secret that has changed"
HELD_UP = Outcome(Ending.PUT_OFF, error="the runner was held up before sending it")
UNSTARTED = HELD_UP._replace(error="the runner stopped before starting it")


class Commands:
    def __init__(
        self,
        folder: str,
        site: str | None,
        is_one_of_many: bool = False,
        environ: dict[str, str] | None = None,
    ) -> None:
        """`is_one_of_many` says that other machines run commands for the same runs."""
        self._folder = os.path.abspath(folder)
        self._site = site
        self._is_one_of_many = is_one_of_many
        # On a hosted engine, other workers make attempts for a run in between this one's.
        self.takes_turns = is_one_of_many and site is None
        usual = dict(os.environ) if environ is None else environ
        # Takes a run's id. Set where runs keep environments of their own.
        self.environment_of: Callable[[str], dict[str, str]] = lambda _: usual
        # The URL of the NATS server, for the sender of `publish`.
        self.broker: str | None = None
        # Whether a cancelled attempt stops its command, or leaves it to be adopted.
        self.stop_when_cancelled = False
        # Set where a run can be taken from a process that is alive: whether none can have been.
        self.holds_lease: Callable[[], bool] | None = None
        # Takes an attempt's name. Set once a script has been run on another host.
        self.forget_remote: Callable[[str], None] = lambda _: None
        self._supervisors: list[Supervisor] = []
        self._room = asyncio.Semaphore(most_commands())
        self._stopper, self._backoff = Stopper(), Backoff()
        self._watched = 0
        # Of the attempts that were announced here, until they are forgotten.
        self._announced: dict[tuple[str, int], Spool] = {}

    def spool(self, call: Call) -> Spool:
        key = call.run.run_id, call.seq
        return self._announced.get(key) or Spool(self._folder, *key)

    def announce(self, run_id: str, seq: int) -> None:
        """Before an attempt is recorded, so that a crash before its start leaves no doubt."""
        with suppress(OSError):
            spool = self._announced[run_id, seq] = Spool(self._folder, run_id, seq)
            spool.announce()
            self._supervisor()  # It gets ready during the commit.

    def forget(self, call: Call) -> None:
        """Removes an attempt's traces, once its outcome is in the journal."""
        spool = self.spool(call)
        self._announced.pop((call.run.run_id, call.seq), None)
        spool.remove()
        self.forget_remote(spool.name)

    def forget_ended(self, run_id: str, open_seqs: set[int]) -> None:
        """A runner killed just after a commit leaves output behind, which may hold secrets."""
        with suppress(FileNotFoundError):
            for name in os.listdir(self._folder):
                match = re.match(rf"{run_id}-(\d+)\.", name)
                if match and int(match[1]) not in open_seqs:
                    Spool(self._folder, run_id, int(match[1])).remove()

    async def close(self) -> None:
        await self._stopper.finish()
        while self._supervisors:
            self._supervisors.pop().close()

    async def attempt(
        self, call: Call, command: Command, vault: Vault, on_output: OnOutput | None
    ) -> Outcome:
        spool, inherited = self.spool(call), self.environment_of(call.run.run_id)
        try:
            order = _order(call, command, vault, spool, inherited)
        except ValueError as error:
            return not_started(str(error))
        async with self._room:
            try:
                spool.announce()
                # A process that takes the run over after this check withdraws the command.
                if self.holds_lease and not self.holds_lease():
                    return HELD_UP
                since, job = processes.ticks(), self._supervisor().start(order, inherited)
            except OSError as error:
                return await self._put_off(error.errno, os.strerror(error.errno or 0))
            outcome = await self._see_through(call, spool, vault, on_output, job, since)
        if job.refusal is not None:
            number, is_of_folder = job.refusal
            if number == errno.E2BIG:
                return not_started(f"its variables and arguments are too long; {_USE_STDIN}")
            where = f" in {command.cwd}" if is_of_folder else ""
            return not_started(f"cannot start{where}: {os.strerror(number)}")
        if outcome is None:
            said = excerpt(job.supervisor.last_words, vault)
            return await self._put_off(*job.trouble or (None, f"its supervisor stopped{said}"))
        self._backoff.reset()
        return outcome

    def _supervisor(self) -> Supervisor:
        if not (self._supervisors and self._supervisors[-1].takes_orders):
            self._supervisors.append(Supervisor())
        return self._supervisors[-1]

    async def _put_off(self, number: int | None, why: str) -> Outcome:
        """sagactl's own trouble is no failure of the step's, which is tried again."""
        if number == errno.ENOENT:
            with suppress(OSError):
                os.mkdir(self._folder, 0o700)
        return await self._backoff.put_off(f"sagactl could not start it yet: {why}")

    def withdraw(self, call: Call) -> bool:
        """Whether an adopted attempt has certainly not started, and now never will."""
        # After a reboot the file may lack its last lines, so only the same site's is believed.
        return self.spool(call).withdraw() and self._is_same_site(call)

    def _is_same_site(self, call: Call) -> bool:
        return call.boot_id is not None and call.boot_id == self._site

    async def adopt(self, call: Call, vault: Vault, on_output: OnOutput | None) -> Outcome:
        spool = self.spool(call)
        if self.withdraw(call):
            return UNSTARTED
        if not (spool.is_watched() or spool.status().pid or spool.has_survivors()):
            if self._is_one_of_many and not self._is_same_site(call):
                return ELSEWHERE
            if not processes.can_list() and not spool.withdraw():
                return may_be_running("it has left no trace, and", None)
        return await self._see_through(call, spool, vault, on_output, None, 0) or UNSTARTED

    async def _see_through(
        self,
        call: Call,
        spool: Spool,
        vault: Vault,
        on_output: OnOutput | None,
        job: Job | None,
        since: int,
    ) -> Outcome | None:
        """None if it turns out not to have started. An adopted command has no `job`."""
        is_maskable = job is not None or spool.can_be_masked(vault.secrets)
        is_followed = on_output and is_maskable
        streams = {"stdout": spool.stdout, "stderr": spool.stderr} if is_followed else {}
        followers: dict[str, Follower] = {}

        def show(last: Status | None = None) -> None:
            if not followers and is_wanted(on_output):
                followers.update(Follower.of_streams(streams, vault))
            for name, follower in followers.items():
                content = getattr(last, name).content if last else None
                if on_output:
                    follower.show(on_output, name, last is not None, content)

        def read_status() -> Status:
            return parse_status(job.record) if job and job.record else spool.status()

        async def stop(has_ended: bool) -> str | None:
            if job and job.has_left_nothing:
                return None
            search = Search(spool, call.key, job, since)
            search.minds_strays = not has_ended
            return await self._stopper.stop(search)

        try:
            timed_out = not await self._wait(spool, job, call.timeout_s, show if streams else None)
        except asyncio.CancelledError:
            must_stop = self.stop_when_cancelled and read_status().exit_code is None
            if must_stop and not spool.withdraw():
                spool.note_stopping()
                await stop(has_ended=False)
            raise
        if job and job.pid is None and (job.refusal or job.trouble or spool.withdraw()):
            return None
        status, left = read_status(), None
        code, action = status.exit_code, call.action
        if code is None:
            spool.note_stopping()
            left = await stop(has_ended=False)
            await self._wait(spool, job, _REPORT_S, None)
            status = read_status()._replace(exit_code=None)
        elif code != 0 and code not in action.ok and code not in action.refused:
            left = await stop(has_ended=not may_be_cut_short(code))
        result, spool.last_status = _result(spool, status, vault, is_maskable), status
        # Output that was cut off by a full disk may end in half a secret.
        if NOT_KEPT not in result.get("incomplete", {}).values():
            show(status)
        outcome = judge(call, result, timed_out, vault)
        if left is not None:
            return may_be_running(f"{outcome.error}, and {left}", outcome.result)
        is_read = action.watched_script and outcome.ending is not Ending.DONE
        return by_progress(call, outcome, spool.notes()) if is_read else outcome

    async def _wait(
        self, spool: Spool, job: Job | None, timeout_s: float, look: Callable[[], None] | None
    ) -> bool:
        """Whether the supervisor had its last word, or died, in time."""
        began_at = time.monotonic()
        self._watched += 1
        try:
            while not job.is_done if job else spool.is_watched():
                since = max(began_at, job.started_by) if job else began_at
                left_s = timeout_s - max(time.monotonic() - since, 0)
                if left_s <= 0:
                    return False
                if look or not job:
                    every_s = max(_LOOK_EVERY_S, self._watched / _MOST_LOOKS_A_SECOND)
                    left_s = min(left_s, every_s)
                await (job.wait(left_s) if job else asyncio.sleep(left_s))
                if look and not (job and job.is_done):
                    look()
            return True
        finally:
            self._watched -= 1


def _order(
    call: Call, command: Command, vault: Vault, spool: Spool, inherited: dict[str, str]
) -> Order:
    # Only plain text can be sent, and a value may be of a class derived from it.
    own = variables_of(call, command, vault.secrets)
    own = dict(zip(own, map(str.__str__, own.values()), strict=True))
    env = own if "PATH" in own else inherited
    if command.path:
        own |= (env := path_of(command, env))
    own[processes.MARKER] = processes.marker_for(spool.name)
    path, argv = _program(command, env)
    spool.is_traced = False
    if isinstance(script := command.program, str):
        is_watched = bool(call.action.watched_script) and path.endswith("bash")
        spool.is_traced = is_watched and script_notes.is_worth_tracing(script)
        own |= script_notes.variables(str.__str__(script), spool.trace if spool.is_traced else None)
    argv = list(map(str.__str__, argv))
    path, cwd = str.__str__(path), os.path.abspath(command.cwd)
    digests, stdin = spool.digests(vault.secrets), command.stdin
    data = None if stdin is None else os.fsencode(stdin)
    return spool.base, path, argv, own, str.__str__(cwd), digests, data, has_filter(command)


def has_filter(command: Command) -> bool:
    """Whether its output may pass through a process that the shell does not wait for."""
    parts = [command.program] if isinstance(command.program, str) else command.program
    return any(">(" in part for part in parts)


def variables_of(call: Call, command: Command, secrets: Mapping[str, str]) -> dict[str, str]:
    for name, value in command.env.items():
        if fault := _unfit(value):
            raise ValueError(f"env {name} {fault}; {_USE_STDIN}")
    inputs = {}
    for name, value in {**secrets, **command.inputs}.items():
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
        **({"TRACESTATE": call.run.trace_state} if call.run.trace_state else {}),
        **command.env,
    }


def path_of(command: Command, env: Mapping[str, str]) -> dict[str, str]:
    """`PATH` with the saga's own folders first, if it has any."""
    if not command.path:
        return {}
    if any(os.pathsep in folder for folder in command.path):
        raise ValueError("cannot start: PATH cannot hold a folder with a colon in its name")
    return {"PATH": os.pathsep.join([*command.path, env.get("PATH", os.defpath)])}


def _unfit(value: str) -> str | None:
    if "\0" in value:
        return "holds a NUL"
    if len(value) > _MAX_VALUE_BYTES // 8 and len(os.fsencode(value)) > _MAX_VALUE_BYTES - 128:
        return "is over the limit of 128 KiB"
    return None


def argv_and_env(command: Command) -> tuple[list[str], dict[str, str]]:
    script = script_notes.variables(command.program) if isinstance(command.program, str) else {}
    return _program(command, command.env)[1], command.env | script


def _program(command: Command, env: dict[str, str]) -> tuple[str, list[str]]:
    """The file to run, and its arguments."""
    if isinstance(command.program, str):
        return programs.shell()[0], [*programs.shell(), "-c", script_notes.STARTER]
    for number, argument in enumerate(command.program):
        if fault := _unfit(argument):
            raise ValueError(f"argument {number} {fault}; {_USE_STDIN}")
    program = command.program[0]
    path = os.path.join(command.cwd, program) if os.sep in program else program
    found = programs.find(program, command.cwd, env.get("PATH", os.defpath))
    if found is None and os.path.isdir(command.cwd):
        fault = "is not executable" if os.path.isfile(path) and path != program else "was not found"
        raise ValueError(f"cannot start: {program} {fault}")
    return os.path.abspath(found or path), list(command.program)


def _result(spool: Spool, status: Status, vault: Vault, is_maskable: bool) -> Result:
    streams = []
    for name, path in zip(STREAMS, (spool.stdout, spool.stderr), strict=True):
        size, content, is_unfinished = getattr(status, name)
        text, fault = read_output(path, vault, size, content)
        fault = fault or (STILL_OPEN if is_unfinished else None)
        streams.append((text, fault) if is_maskable or not text else ("", WITHHELD))
    return result_of(status.exit_code, streams)
