"""A shell on another host that answers questions, and the connections that such shells share."""

import asyncio
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple, cast

from sagactl.actions.ssh import record

# Each applies unless the user's configuration has a value other than ssh's own.
_UNLESS_SET = {"connecttimeout": ("none", "10"), "serveraliveinterval": ("0", "5")}
# What a configuration may say for the sake of interactive logins is turned off, as scp does.
_ALWAYS = (
    "BatchMode=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
)
# How long a connection outlives its last use, and so a runner that was killed.
_PERSIST_S = 30
# How long a host that has been asked something may stay silent.
_SILENCE_S = 60.0
_MOST_STDERR_BYTES = 2**13
_WILL_NOT_PASS = re.compile(
    "Permission denied|Host key verification failed|Too many authentication|Unable to negotiate"
    "|Could not resolve hostname(?!.*Temporary)|Bad |bad configuration|Can't open user config"
)
# An sshd drops some connections when many log in at once, and a shared one may have just died.
_WAS_DROPPED = re.compile("exchange_identification|Connection (?:reset|closed)|mux_client|Broken")


class LinkError(Exception):
    @property
    def may_pass(self) -> bool:
        return not _WILL_NOT_PASS.search(str(self))

    @property
    def was_dropped(self) -> bool:
        return self.may_pass and bool(_WAS_DROPPED.search(str(self)))


class Destination(NamedTuple):
    # The program, its options and the host.
    argv: tuple[str, ...]
    cwd: str
    environ: tuple[tuple[str, str], ...]


class Link(asyncio.SubprocessProtocol):
    """One `ssh` process. Each answer is in parts, each of which ends with a line of `nonce`."""

    def __init__(self) -> None:
        self.nonce = os.urandom(12).hex()
        self._stdout, self._stderr = bytearray(), bytearray()
        self._parts: list[bytes] = []
        self._news = asyncio.Event()
        self._has_exited = self._script_has_ended = False

    @classmethod
    async def start(cls, to: Destination, options: list[str], *command: str) -> "Link":
        """In a session of its own, it has no terminal to prompt at or take Ctrl-C from."""
        program, *rest = to.argv
        _, link = await asyncio.get_running_loop().subprocess_exec(
            cls,
            *[program, *options, *rest, *command],
            stdin=subprocess.PIPE,
            env=dict(to.environ),
            cwd=to.cwd,
            start_new_session=True,
        )
        return link

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            ending = f"\n{self.nonce}\n".encode()
            start = max(len(self._stdout) - len(ending), 0)
            self._stdout += data
            while (end := self._stdout.find(ending, start)) >= 0:
                self._parts.append(bytes(self._stdout[:end]))
                del self._stdout[: end + len(ending)]
                start = 0
        else:
            said, end_mark = self._stderr + data, f"{self.nonce}\n".encode()
            self._script_has_ended |= end_mark in said
            self._stderr = said.replace(end_mark, b"")[-_MOST_STDERR_BYTES:]
        self._news.set()

    def process_exited(self) -> None:
        # A shared connection or a proxy may hold the pipes open, so their end is not waited for.
        asyncio.get_running_loop().call_later(0.05, self.connection_lost, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._has_exited = True
        self._news.set()

    async def ask(self, commands: str, parts: int = 1) -> list[bytes]:
        """The braces keep commands that arrive only in part from running."""
        pipe = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        if not pipe.is_closing():
            pipe.write(os.fsencode(f"{{ {commands}\n_part; }}\n"))
        while len(self._parts) < parts:
            if self._has_exited:
                raise self._failure()
            unsent = pipe.get_write_buffer_size()
            if not await self._wait_for_news(_SILENCE_S) and pipe.get_write_buffer_size() == unsent:
                raise LinkError(f"it did not answer for {_SILENCE_S:g}s")
        answer, self._parts = self._parts, []
        return answer

    async def wait(self, seconds: float) -> None:
        """Returns sooner if the script that this shell started ends, or the connection does."""
        until = time.monotonic() + seconds
        while not (self._script_has_ended or self._has_exited) and time.monotonic() < until:
            await self._wait_for_news(until - time.monotonic())
        self._script_has_ended = False

    async def output(self) -> str:
        """Waits for an `ssh` that ends by itself, and returns what it printed."""
        await self.wait(_SILENCE_S)
        if self._process.get_returncode() != 0:
            raise self._failure()
        return self._stdout.decode(errors="replace")

    def close(self) -> None:
        self._process.close()

    async def _wait_for_news(self, seconds: float) -> bool:
        self._news.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        return self._news.is_set()

    def _failure(self) -> LinkError:
        lines = (self._stderr or self._stdout[-500:]).decode(errors="replace").strip().splitlines()
        said = "; ".join(line.strip().removeprefix("ssh: ") for line in lines[-2:])
        return LinkError(said or f"ssh exited with {self._process.get_returncode()}")


class Route:
    """Opens shells at one destination, over a connection that they share."""

    def __init__(self, to: Destination, sockets: str) -> None:
        self._to, self._sockets = to, sockets
        self._options: list[str] = []
        self._socket: str | None = None
        self._used_at = float("-inf")
        self._opening: asyncio.Event | None = None
        # The records there whose outcomes are in the journal.
        self.spent: set[str] = set()

    @property
    def is_idle(self) -> bool:
        return self._opening is None and time.monotonic() - self._used_at > _PERSIST_S

    async def open(
        self, name: str, commands: str, is_starter: bool = False
    ) -> tuple[Link, list[bytes]]:
        """A shell that knows the attempt's record, with that folder and what `commands` printed."""
        if self._opening is not None:
            await self._opening.wait()  # So that steps which start together share a connection.
        opening = asyncio.Event() if self.is_idle else None
        self._opening = self._opening or opening
        try:
            if opening or not self._options:
                await self._read_configuration()
            return await self._open(name, commands, is_starter)
        finally:
            if opening:
                self._opening = None
                opening.set()

    async def _open(self, name: str, commands: str, is_starter: bool) -> tuple[Link, list[bytes]]:
        # Any login shell understands this, and after it only a POSIX shell is involved.
        shell = f"exec sh -s {record.tag_of(name) if is_starter else 'sagactl'}"
        link, spent = await Link.start(self._to, self._options, shell), set(self.spent)
        try:
            # The first part is whatever the login shell's own files print.
            greeting = f'{record.removal(spent)}; _part; printf %s "$_dir"; _part'
            prelude = record.prelude(name, link.nonce)
            _, *answer = await link.ask(f"{prelude}{greeting}; {commands}", 3)
        except BaseException:
            link.close()
            raise
        self.spent -= spent
        self._used_at = time.monotonic()
        return link, answer

    async def _read_configuration(self) -> None:
        text = await self._run("-G")
        given = dict(line.partition(" ")[::2] for line in text.splitlines())
        options = [*_ALWAYS]
        options += [f"{k}={ours}" for k, (own, ours) in _UNLESS_SET.items() if given.get(k) == own]
        self._socket = None
        if "controlpath" not in given:
            identity = repr((text, self._to.cwd, dict(self._to.environ).get("SSH_AUTH_SOCK")))
            self._socket = (
                f"{self._sockets}/{blake2b(identity.encode(), digest_size=8).hexdigest()}"
            )
            options += ["ControlMaster=auto", f"ControlPersist={_PERSIST_S}"]
            options += [f"ControlPath={self._socket}"]
        elif given.get("controlpersist") == "no":
            options += ["ControlMaster=no"]  # Or other sessions would end with this one.
        self._options = [f"-o{option}" for option in options]

    async def _run(self, *options: str) -> str:
        link = await Link.start(self._to, list(options))
        try:
            return await link.output()
        finally:
            link.close()

    async def tidy(self) -> None:
        """Removes the spent records that no later step has removed."""
        if self.spent:
            with suppress(LinkError, OSError):
                (await self.open("none", f"{record.SWEEP} 2>/dev/null"))[0].close()

    async def disconnect(self) -> None:
        if self._socket and os.path.exists(self._socket):
            with suppress(LinkError, OSError):
                await self._run("-O", "exit", "-S", self._socket)


class Routes(dict[Destination, Route]):
    def __init__(self) -> None:
        # A socket's path is limited to about 100 bytes, which one under TMPDIR may exceed.
        self._sockets = tempfile.mkdtemp(prefix="sagactl-ssh-", dir="/tmp")

    def __missing__(self, to: Destination) -> Route:
        return self.setdefault(to, Route(to, self._sockets))

    def remove_sockets(self) -> None:
        shutil.rmtree(self._sockets, ignore_errors=True)
