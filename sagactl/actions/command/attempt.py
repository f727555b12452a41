"""One attempt at a command, started here or adopted from a runner that has died.

A command that fails, times out or loses its supervisor is stopped whole before its outcome is
reported. One that cannot start for lack of disk, descriptors or processes is tried again, and that
counts as no failure.
"""

import asyncio
import errno
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sagactl.actions.command import processes
from sagactl.actions.command.invocation import USE_STDIN, notes_of, order_for
from sagactl.actions.command.live_file import OnOutput as OnOutput
from sagactl.actions.command.live_file import is_wanted
from sagactl.actions.command.outcomes import (
    STILL_OPEN,
    by_progress,
    is_failure,
    is_safe_to_show,
    judge,
    may_be_cut_short,
    may_be_running,
    result_of,
)
from sagactl.actions.command.output import Follower, read_output
from sagactl.actions.command.spool import Spool, Status, parse_status
from sagactl.actions.command.stopping import Search, Stopper
from sagactl.actions.command.supervisor_link import Job, Supervisor
from sagactl.actions.descriptors import Backoff, most_commands
from sagactl.actions.results import excerpt, not_started
from sagactl.core.calls import Call
from sagactl.core.event_data import Result
from sagactl.core.outcomes import ELSEWHERE, Ending, Outcome
from sagactl.core.rendered import Command
from sagactl.secrets.masking.vault import Vault

if TYPE_CHECKING:
    from sagactl.actions.ssh.routes import Routes

_LOOK_EVERY_S = 0.05
# With many commands at once, each is looked at less often.
_MOST_LOOKS_A_SECOND = 1000
# For a supervisor to report the end of a command that has been stopped.
_REPORT_S = 1.0
HELD_UP = Outcome(Ending.PUT_OFF, error="the runner was held up before sending it")
UNSTARTED = replace(HELD_UP, error="the runner stopped before starting it")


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
        # Replaced where another process can take a run over: whether this one still owns its runs.
        self.holds_lease: Callable[[], bool] = lambda: True
        # Takes an attempt's name. Set once a script has been run on another host.
        self.forget_remote: Callable[[str], None] = lambda _: None
        self._supervisors: list[Supervisor] = []
        self._room = asyncio.Semaphore(most_commands())
        self._stopper, self._backoff = Stopper(), Backoff()
        self._waiting_count = 0
        # By run id and attempt number, from `announce` until `forget`.
        self._announced: dict[tuple[str, int], Spool] = {}

    @cached_property
    def routes(self) -> "Routes":
        """The connections to other hosts, which scripts and files share."""
        from sagactl.actions.ssh.routes import Routes

        return Routes()

    def spool(self, call: Call) -> Spool:
        key = call.run.run_id, call.seq
        return self._announced.get(key) or Spool(self._folder, *key)

    def announce(self, run_id: str, seq: int) -> None:
        """Comes before the attempt is journalled, so that a crash before its start is no doubt."""
        with suppress(OSError):
            spool = self._announced[run_id, seq] = Spool(self._folder, run_id, seq)
            spool.announce()
            self._supervisor()  # The supervisor can load while the journal commits.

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
            order = order_for(call, command, vault, spool, inherited)
        except ValueError as error:
            return not_started(str(error))
        async with self._room:
            try:
                spool.announce()
                # A process that takes the run over after this check withdraws the command.
                if not self.holds_lease():
                    return HELD_UP
                job = self._supervisor().start(order, inherited)
            except OSError as error:
                return await self._put_off(error.errno, os.strerror(error.errno or 0))
            outcome = await self._outcome(call, spool, vault, on_output, job)
        if job.refusal is not None:
            number, is_of_folder = job.refusal
            if number == errno.E2BIG:
                return not_started(f"its variables and arguments are too long; {USE_STDIN}")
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
        return await self._outcome(call, spool, vault, on_output, None) or UNSTARTED

    async def _outcome(
        self, call: Call, spool: Spool, vault: Vault, on_output: OnOutput | None, job: Job | None
    ) -> Outcome | None:
        """Waits for the command. None if it never started. An adopted command has no `job`."""
        is_maskable = job is not None or spool.can_be_masked(vault.secrets)
        show = _display(spool, vault, on_output) if on_output and is_maskable else None
        try:
            timed_out = not await self._wait(spool, job, call.timeout_s, show)
        except asyncio.CancelledError:
            must_stop = self.stop_when_cancelled and _status(spool, job).exit_code is None
            if must_stop and not spool.withdraw():
                spool.note_stopping()
                await self._stop(call, spool, job, was_cut_short=True)
            raise
        if job and job.pid is None and (job.refusal or job.trouble or spool.withdraw()):
            return None
        status, left = _status(spool, job), None
        if (code := status.exit_code) is None:
            spool.note_stopping()
            left = await self._stop(call, spool, job, was_cut_short=True)
            await self._wait(spool, job, _REPORT_S, None)
            status = replace(_status(spool, job), exit_code=None)
        elif is_failure(call.action, code):
            left = await self._stop(call, spool, job, may_be_cut_short(code))
        result = _result(spool, status, vault, is_maskable)
        if job:
            spool.last_status = status
        if show and is_safe_to_show(result):
            show(status)
        outcome = judge(call, result, timed_out, vault)
        if left is not None:
            return may_be_running(f"{outcome.error}, and {left}", outcome.result)
        if (script := call.action.watched_script) and outcome.ending is not Ending.DONE:
            return by_progress(call, outcome, notes_of(script, spool))
        return outcome

    async def _stop(
        self, call: Call, spool: Spool, job: Job | None, was_cut_short: bool
    ) -> str | None:
        """Returns what may still be running, if anything."""
        if job and job.has_left_nothing:
            return None
        return await self._stopper.stop(Search(spool, call.key, job, was_cut_short))

    async def _wait(
        self, spool: Spool, job: Job | None, timeout_s: float, look: Callable[[], None] | None
    ) -> bool:
        """Whether the supervisor reported the command's end, or died, in time."""
        began_at = time.monotonic()
        self._waiting_count += 1
        try:
            while not job.end.done() if job else spool.is_watched():
                since = max(began_at, job.started_by) if job else began_at
                left_s = timeout_s - max(time.monotonic() - since, 0)
                if left_s <= 0:
                    return False
                if look or not job:
                    every_s = max(_LOOK_EVERY_S, self._waiting_count / _MOST_LOOKS_A_SECOND)
                    left_s = min(left_s, every_s)
                await (asyncio.wait([job.end], timeout=left_s) if job else asyncio.sleep(left_s))
                if look and not (job and job.end.done()):
                    look()
            return True
        finally:
            self._waiting_count -= 1


def _status(spool: Spool, job: Job | None) -> Status:
    return parse_status(job.record) if job and job.record else spool.status()


def _display(spool: Spool, vault: Vault, on_output: OnOutput) -> Callable[..., None]:
    """A function that shows the command's new lines, or all the rest if given its last status."""
    followers: dict[str, Follower] = {}

    def show(last: Status | None = None) -> None:
        if not followers and is_wanted(on_output):
            paths = {"stdout": spool.stdout, "stderr": spool.stderr}
            followers.update(Follower.of_streams(paths, vault))
        for name, follower in followers.items():
            content = getattr(last, name).content if last else None
            follower.show(on_output, name, last is not None, content)

    return show


def _result(spool: Spool, status: Status, vault: Vault, is_maskable: bool) -> Result:
    streams = []
    for path, printed in ((spool.stdout, status.stdout), (spool.stderr, status.stderr)):
        text, fault = read_output(path, vault, printed.size, printed.content)
        streams.append((text, fault or (STILL_OPEN if printed.is_unfinished else None)))
    return result_of(status.exit_code, streams, is_maskable)
