"""One attempt at a script on another host, started here or adopted, and what its end means.

The script is sent only once the host's shell has answered, so a failure before that is never sent.
From then on the host's record is the only witness, and any process on any machine can read it.
"""

import asyncio
import os
import time
from contextlib import suppress
from hashlib import blake2b

from msgspec.structs import replace

from sagactl.actions.command.attempt import HELD_UP, UNSTARTED, Commands, OnOutput
from sagactl.actions.command.invocation import has_filter, variables_of
from sagactl.actions.command.launcher import original_limit
from sagactl.actions.command.live_file import is_wanted
from sagactl.actions.command.outcomes import (
    NOT_KEPT,
    STILL_OPEN,
    by_progress,
    is_failure,
    is_safe_to_show,
    judge,
    may_be_running,
    result_of,
    unasked,
)
from sagactl.actions.command.output import Follower
from sagactl.actions.command.supervisor import FILTER_LINGER_S, LINGER_S
from sagactl.actions.descriptors import Backoff, is_shortage
from sagactl.actions.results import MAX_RESULT_BYTES, TOO_LONG, not_started, start_of_unfinished
from sagactl.actions.script.notes import is_worth_tracing
from sagactl.actions.ssh import stopping
from sagactl.actions.ssh.link import Link, LinkError
from sagactl.actions.ssh.record import (
    READ_NOTES,
    SWEEP,
    TRAILER,
    Record,
    parse_record,
    prelude,
    removal,
    start_script,
    tag_of,
)
from sagactl.actions.ssh.routes import Route, name_of
from sagactl.core.calls import Call
from sagactl.core.event_data import STREAMS, Result
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.rendered import Command
from sagactl.secrets.masking.vault import Vault

# Three pipes, and more while the process starts.
_FDS_PER_SCRIPT = 8
_FIRST_LOOK_S, _LOOK_EVERY_S, _RECONNECT_EVERY_S = 0.25, 1.0, 5.0
# A host that has dropped out is tried until the timeout, but within these bounds.
_LEAST_PATIENCE_S, _MOST_PATIENCE_S = 5.0, 600.0
# A signalled runner must be gone within five seconds.
_STOP_WHEN_CANCELLED_S, _CLOSE_S = 3.8, 10.0
_TIDY_AFTER_S = 10.0


class RemoteScripts:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        commands.forget_remote = self._forget
        self._routes, self._backoff = commands.routes, Backoff()
        self._room = asyncio.Semaphore(max(original_limit() // _FDS_PER_SCRIPT - 5, 1))
        # By an ended attempt's name, the host that has its record, until its outcome is committed.
        self._ended: dict[str, Route] = {}
        self._tidying: asyncio.Task[None] | None = None

    async def attempt(
        self, call: Call, command: Command, vault: Vault, on_output: OnOutput | None
    ) -> Outcome:
        spool = self._commands.spool(call)
        if call.adopted and self._commands.withdraw(call):
            return UNSTARTED
        try:
            assert command.remote is not None
            route = self._routes.to(command.remote, self._commands.environment_of(call.run.run_id))
            attempt = _Attempt(self._commands, route, call, command, vault, on_output)
        except ValueError as error:
            return unasked(str(error)) if call.adopted else not_started(str(error))
        async with self._room:
            try:
                outcome = await attempt.make()
            except OSError as error:
                if call.adopted or attempt.was_sent:
                    return may_be_running(f"sagactl failed ({error.strerror}), and it", None)
                if isinstance(error, FileNotFoundError | PermissionError):
                    return not_started(f"cannot start ssh: {error.strerror}")
                return await self._backoff.put_off(f"sagactl could not start it yet: {error}")
        if attempt.leaves_record:
            self._ended[spool.name] = route
        return outcome

    def _forget(self, name: str) -> None:
        """The next step on that host removes the record. If none comes, `_tidy_later` does."""
        if route := self._ended.pop(name, None):
            route.spent.add(name)
            if self._tidying is None or self._tidying.done():
                self._tidying = asyncio.create_task(self._tidy_later())

    async def _tidy_later(self) -> None:
        while waiting := {
            route: set(route.spent) for route in self._routes.values() if route.spent
        }:
            await asyncio.sleep(_TIDY_AFTER_S)
            overdue = {route: old for route, old in waiting.items() if route.spent & old}
            await asyncio.gather(*map(self._tidy, overdue))
            for route, old in overdue.items():
                route.spent -= old  # A host that cannot be reached is tried only once.

    async def _tidy(self, route: Route, is_last: bool = False) -> None:
        async with self._room:
            with suppress(TimeoutError, LinkError, OSError):
                hurry = is_last and self._commands.stop_when_cancelled
                async with asyncio.timeout(0.5 if hurry else _CLOSE_S if is_last else None):
                    if route.spent:
                        (await _open(route, "none", f"{SWEEP} 2>/dev/null"))[0].close()

    async def close(self) -> None:
        if self._tidying is not None:
            self._tidying.cancel()
            await asyncio.wait([self._tidying])
        await asyncio.gather(*(self._tidy(route, True) for route in self._routes.values()))


async def _open(
    route: Route, name: str, commands: str, is_starter: bool = False
) -> tuple[Link, list[bytes]]:
    """A shell that knows the attempt's record, with that folder and what `commands` printed."""
    spent = set(route.spent)
    greeting = f'{prelude(name)}{removal(spent)}; printf %s "$_dir"; _part'
    tag = tag_of(name) if is_starter else "sagactl"
    opened = await route.open(f"{greeting}; {commands}", 2, tag)
    route.spent -= spent
    return opened


class _Attempt:
    def __init__(
        self,
        commands: Commands,
        route: Route,
        call: Call,
        command: Command,
        vault: Vault,
        on_output: OnOutput | None,
    ) -> None:
        assert command.remote is not None
        self._commands, self._route, self._call, self._command = commands, route, call, command
        self._vault, self._on_output, self._host = vault, on_output, name_of(command.remote)
        self._spool, words = commands.spool(call), command.words()
        # A host is trusted only with the secrets that its script asks for.
        secrets = {name: value for name, value in vault.secrets.items() if name in words}
        self._variables = variables_of(call, command, secrets)
        if isinstance(command.program, list) and "\0" in "".join(command.program):
            raise ValueError("an argument holds a NUL")
        del self._variables["PWD"]
        given = ascii([self._spool.name, sorted((secrets | command.env).items()), command.stdin])
        self._digest = blake2b(given.encode(), digest_size=4).hexdigest()
        self._link: Link | None = None
        self._record = Record()
        self._outputs = {name: bytearray() for name in STREAMS}
        self._followers = Follower.of_streams(dict.fromkeys(STREAMS, ""), vault)
        # While the shell that started the script lives, its session's id cannot be reused.
        self._starter: Link | None = None
        self._seen_at = float("-inf")
        self._timed_out = self._is_unfinished = self.was_sent = self.leaves_record = False

    async def make(self) -> Outcome:
        self._deadline = time.monotonic() + self._call.timeout_s
        try:
            if not self._call.adopted and (unsent := await self._send()):
                return unsent
            return await self._outcome()
        except asyncio.CancelledError:
            if self._commands.stop_when_cancelled and (self.was_sent or self._call.adopted):
                with suppress(TimeoutError, LinkError, OSError):
                    async with asyncio.timeout(_STOP_WHEN_CANCELLED_S):
                        await self._reconnect()
                        await self._look()
                        if self._record.session and self._record.exit_code is None:
                            await self._stop()
            raise
        finally:
            self._disconnect()

    async def _send(self) -> Outcome | None:
        """The outcome, if the script has certainly not started."""
        try:
            async with asyncio.timeout(self._call.timeout_s):
                link, folder, fault = await self._connect()
        except (TimeoutError, LinkError) as error:
            why = str(error) or f"timed out after {self._call.timeout_s:.3g}s"
            ending = error.ending if isinstance(error, LinkError) else Ending.UNAVAILABLE
            verb = error.verb if isinstance(error, LinkError) else "reach"
            return Outcome(ending, error=f"cannot {verb} {self._host}: {why}")
        self.leaves_record = True
        if fault:
            return Outcome(Ending.REJECTED, error=f"cannot keep a record on {self._host}: {fault}")
        if not self._commands.holds_lease() or not self._spool.begin():
            # The run's new owner may need the record, to bar this start.
            self.leaves_record = False
            return HELD_UP
        command = self._command
        is_traced = self._call.action.watched_script and is_worth_tracing(str(command.program))
        trace = f"{folder}/trace" if is_traced else None
        order = start_script(command, trace, self._variables, self._digest)
        self.was_sent, self._starter = True, link
        try:
            if (await link.ask(order))[0]:
                await self._look()
                if not self._record.has_status:
                    why = f"cannot keep a record on {self._host}: is its disk full?"
                    return Outcome(Ending.UNAVAILABLE, error=why)
            await link.wait(min(_FIRST_LOOK_S, self._deadline - time.monotonic()))
        except LinkError:
            self._disconnect()
        return None

    async def _connect(self) -> tuple[Link, str, str]:
        """Returns the link, the record's folder, and the error if that could not be made."""
        self._link, (folder, fault) = await _open(self._route, self._spool.name, "_prepare", True)
        why = fault.decode(errors="replace").strip().partition("\n")[0]
        return self._link, os.fsdecode(folder), why or ("it failed" if fault else "")

    async def _reconnect(self) -> Link:
        """Whatever has not started by now is barred, as its order may still be on its way."""
        self._disconnect()
        self._link, _ = await _open(self._route, self._spool.name, "_bar")
        return self._link

    def _disconnect(self) -> None:
        if self._link is not None:
            self._link.close()
        self._link = None

    async def _outcome(self) -> Outcome:
        """Follows the script to its end, and reconnects whenever the host drops out."""
        self.leaves_record = False
        self._heard_at, lost_at, delay_s = time.monotonic(), None, 0.1
        while True:
            try:
                link = self._link or await self._reconnect()
                lost_at, delay_s = None, 0.1
                await self._follow(link)
                return await self._conclude(link)
            except (LinkError, OSError) as error:
                if isinstance(error, OSError) and not is_shortage(str(error)):
                    raise
                self._disconnect()
                now = time.monotonic()
                if lost_at is None and self._on_output:
                    self._on_output("stderr", [f"[… lost {self._host}; reconnecting …]"])
                lost_at = lost_at or now
                patience_s = min(self._deadline - self._heard_at, _MOST_PATIENCE_S)
                is_hopeless = isinstance(error, LinkError) and not error.may_pass
                waited_s = now - min(lost_at, max(self._heard_at, self._deadline))
                if waited_s > max(_LEAST_PATIENCE_S, 0 if is_hopeless else patience_s):
                    return may_be_running(f"cannot reach {self._host} ({error}), where it", None)
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, _RECONNECT_EVERY_S)

    async def _follow(self, link: Link) -> None:
        """Returns once the script has ended and its output is in, or it is lost or timed out."""
        every_s, ended_at = _FIRST_LOOK_S, None
        while True:
            await self._look()
            record, now = self._record, time.monotonic()
            if record.exit_code is not None:
                ended_at = ended_at or now
                is_whole = all(map(_has_arrived, self._outputs.values()))
                self._is_unfinished = has_filter(self._command) and not record.is_drained
                linger_s = LINGER_S if is_whole and not self._is_unfinished else FILTER_LINGER_S
                if record.is_drained or not record.is_watched or now > ended_at + linger_s:
                    return
                await asyncio.sleep(min(max(now - ended_at, 0.005), _FIRST_LOOK_S))
                continue
            has_vanished = self.was_sent and not (record.has_status or record.is_whole)
            if record.is_barred or record.was_stopped or has_vanished or not record.is_watched:
                return
            self._heard_at = now
            if now >= self._deadline:
                self._timed_out = True
                return
            self._show(is_last=False)
            await link.wait(min(every_s, self._deadline - now))
            every_s = min(1.2 * every_s, _LOOK_EVERY_S)

    async def _look(self, wants_output: bool = False) -> None:
        assert self._link is not None
        places = " ".join(str(len(output) + 1) for output in self._outputs.values())
        wanted = "1" if wants_output or is_wanted(self._on_output) else "''"
        facts, *news = await self._link.ask(f"_look {places} {wanted} 2>/dev/null", 3)
        self._record = parse_record(facts)
        if self._link is self._starter:
            self._seen_at = time.monotonic()
        for output, new in zip(self._outputs.values(), news, strict=True):
            output += new

    async def _conclude(self, link: Link) -> Outcome:
        call, record = self._call, self._record
        action, code, left = call.action, record.exit_code, None
        if record.is_barred and record.is_whole:
            error = f"the connection to {self._host} was lost before it started"
            return UNSTARTED if call.adopted else Outcome(Ending.UNAVAILABLE, error=error)
        if record.lacks_folder:
            self.leaves_record = True
            return not_started(f"cannot start in {self._command.cwd} on {self._host}")
        notes = b""
        if is_failure(action, code) and not record.has_rebooted:
            link = await self._reconnect()  # The shell that started it is among what is stopped.
            left = await self._stop()
            await self._look(wants_output=True)
            if action.watched_script:
                # Only now can nothing in the background add to them. A restart may have cut them.
                [notes] = await link.ask(f"{READ_NOTES} 2>/dev/null")
        outcome = self._judge(code)
        if left is not None:
            return may_be_running(f"{outcome.error}, and {left} on {self._host}", outcome.result)
        self.leaves_record = record.session is not None
        if record.session is None and not record.has_rebooted:
            # The name may lead to another host now.
            error = f"{self._host} has no record of it, so it may have run, or still be running"
            return Outcome(Ending.ELSEWHERE if call.adopted else Ending.UNSTOPPED, error=error)
        return by_progress(call, outcome, os.fsdecode(notes)) if action.watched_script else outcome

    async def _stop(self) -> str | None:
        assert self._link is not None
        if self._record.session and self._record.exit_code is None:
            await self._link.ask("_note stopped")
        is_fresh = time.monotonic() - self._seen_at < _LEAST_PATIENCE_S
        return await stopping.stop(self._link, self._record.session, is_fresh)

    def _judge(self, code: int | None) -> Outcome:
        result = self._result(code)
        if is_safe_to_show(result):
            self._show(is_last=True)
        if code is not None or self._timed_out:
            return judge(self._call, result, self._timed_out, self._vault)
        if self._record.has_rebooted:
            error = f"{self._host} was restarted before it ended"
        else:
            error = f"it was stopped on {self._host} before it ended"
        if self._call.adopted:
            return replace(LOST, result=result, error=error)
        # It counts against the step, since a script may restart its own host.
        return Outcome(Ending.UNCLEAR, result, error)

    def _result(self, code: int | None) -> Result:
        streams: list[tuple[str, str | None]] = []
        for output in self._outputs.values():
            data = output.replace(TRAILER, b"")
            text = data.decode(errors="surrogateescape")
            fault = STILL_OPEN if self._is_unfinished else None
            is_too_long = len(data) > MAX_RESULT_BYTES
            if is_too_long or (TRAILER not in output and (data or code is not None)):
                fault = TOO_LONG if is_too_long else NOT_KEPT
                text = f"{start_of_unfinished(text, self._vault)}\n[… the rest was not kept …]"
            streams.append((text, fault))
        return result_of(code, streams, self._is_maskable)

    @property
    def _is_maskable(self) -> bool:
        return self._record.digest == self._digest

    def _show(self, is_last: bool) -> None:
        if self._on_output and is_wanted(self._on_output) and self._is_maskable:
            for name, output in self._outputs.items():
                content = bytes(output.replace(TRAILER, b""))
                is_whole = is_last and TRAILER in output
                self._followers[name].show(self._on_output, name, is_whole, content)


def _has_arrived(output: bytearray) -> bool:
    return TRAILER in output or len(output) > MAX_RESULT_BYTES
