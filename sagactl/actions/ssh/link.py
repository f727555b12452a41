"""A shell that answers questions: on another host, as another user, or both."""

import asyncio
import os
import re
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, cast

from sagactl.core.outcomes import Ending

# How long a host that has been asked something may stay silent.
_SILENCE_S = 60.0
_MOST_STDERR_BYTES = 2**13
_OWN_EXIT_CODE = 255
# The login shell prints this first. Without it, the server ran something else in its place.
_ARRIVED = "sagactl-arrived"
_WILL_NOT_PASS = re.compile(
    "Permission denied|Host key verification failed|Too many authentication|Unable to negotiate"
    "|Could not resolve hostname(?!.*Temporary)|Bad |bad configuration|Can't open user config"
)
# An sshd drops some connections when many log in at once, and a shared one may have just died.
_WAS_DROPPED = re.compile("exchange_identification|Connection (?:reset|closed)|mux_client|Broken")
# Values go only to built-in commands, which have no arguments in `ps`; a ksh's `printf` is not one.
_PRELUDE = r"""
_part() { echo; echo "$_nonce"; }
_put() { case ${KSH_VERSION-} in ?*) print -n -- "$1";; *) printf %b "$1";; esac; }
_home=$HOME _leader=$$
"""
# The session is led by sudo. A service's account often has no home that it can write to, and keeps
# its spare one even if it gets a home later, since that is where its records are.
_UNDER_SUDO = """unset XDG_STATE_HOME; cd /
{ read -r _ _ _ _ _ _leader _ </proc/$$/stat || _leader=$(ps -o pgid= -p $$); } 2>/dev/null
_spare=/var/tmp/sagactl-$(id -u)
[ -w "$HOME" ] || mkdir -m 700 "$_spare" 2>/dev/null
if [ -d "$_spare" ] && [ -O "$_spare" ] && [ ! -h "$_spare" ]; then _home=$_spare
elif [ ! -w "$HOME" ]; then echo "it has no home to use, and $_spare is not its own" >&2; exit 1
fi
"""


class LinkError(Exception):
    def __init__(self, message: str, ending: Ending | None = None) -> None:
        super().__init__(message)
        usual = Ending.REJECTED if _WILL_NOT_PASS.search(message) else Ending.UNAVAILABLE
        # What it means for an attempt that had not been sent yet.
        self.ending = ending or usual
        self.verb = "run on" if ending else "reach"

    @property
    def may_pass(self) -> bool:
        return self.ending is Ending.UNAVAILABLE

    @property
    def was_dropped(self) -> bool:
        return self.may_pass and bool(_WAS_DROPPED.search(str(self)))


class Destination(NamedTuple):
    # ssh, its options and the host; or this machine's shell, and `-c`.
    argv: tuple[str, ...]
    cwd: str
    environ: tuple[tuple[str, str], ...]
    sudo: str = ""
    new_login: bool = False

    @property
    def is_local(self) -> bool:
        return self.argv[-1] == "-c"


class Link(asyncio.SubprocessProtocol):
    """One process. Each answer is in parts, each of which ends with a line of `nonce`."""

    def __init__(self) -> None:
        self.nonce = os.urandom(12).hex()
        self._stdout, self._stderr = bytearray(), bytearray()
        self._parts: list[bytes] = []
        self._news = asyncio.Event()
        self._unsent = ""
        self.has_exited = self._script_has_ended = self._is_full = self._has_answered = False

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

    @classmethod
    async def shell(cls, to: Destination, options: list[str], tag: str) -> "Link":
        """Any login shell understands this command, and after it only a POSIX shell is involved."""
        sudo = f"sudo -n -H -u {to.sudo} -- " if to.sudo else ""
        link = await cls.start(to, options, f"echo {_ARRIVED}; exec {sudo}sh -s {tag}")
        link._unsent = f"_nonce={link.nonce}{_PRELUDE}{_UNDER_SUDO if sudo else ''}"
        return link

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            ending = f"\n{self.nonce}\n".encode()
            start = max(len(self._stdout) - len(ending), 0)
            self._stdout += data
            while (end := self._stdout.find(ending, start)) >= 0:
                self._parts.append(bytes(self._stdout[:end]))
                del self._stdout[: end + len(ending)]
                start, self._has_answered = 0, True
        else:
            said, end_mark = self._stderr + data, f"{self.nonce}\n".encode()
            self._script_has_ended |= end_mark in said
            self._stderr = said.replace(end_mark, b"")[-_MOST_STDERR_BYTES:]
        self._news.set()

    def pause_writing(self) -> None:
        self._is_full = True

    def resume_writing(self) -> None:
        self._is_full = False
        self._news.set()

    def process_exited(self) -> None:
        # A shared connection or a proxy may hold the pipes open, so their end is not waited for.
        asyncio.get_running_loop().call_later(0.05, self.connection_lost, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.has_exited = True
        self._news.set()

    async def ask(self, commands: str, parts: int = 1, patience_s: float = 0.0) -> list[bytes]:
        """The braces keep commands that arrive only in part from running."""
        pipe, patience_s = self._stdin, patience_s or _SILENCE_S
        if not pipe.is_closing():
            pipe.write(os.fsencode(f"{{ {self._unsent}{commands}\n_part; }}\n"))
        self._unsent = ""
        while len(self._parts) < parts:
            if self.has_exited:
                raise self._failure()
            unsent = pipe.get_write_buffer_size()
            if not await self._wait_for_news(patience_s) and pipe.get_write_buffer_size() == unsent:
                raise LinkError(f"it did not answer for {patience_s:g}s")
        answer, self._parts = self._parts, []
        return answer

    async def feed(self, command: str, chunks: Iterable[bytes]) -> None:
        """The command takes the shell's place, so that no data can ever be read as a script."""
        await self.ask(f"_part; exec {command}")
        for chunk in chunks:
            if self.has_exited or self._stdin.is_closing():
                break
            self._stdin.write(chunk)
            await asyncio.sleep(0)
            while self._is_full and not self.has_exited:
                await self._wait_for_news(_SILENCE_S)
        self._stdin.close()
        await self.output()

    async def wait(self, seconds: float) -> None:
        """Returns sooner if the script that this shell started ends, or the connection does."""
        until = time.monotonic() + seconds
        while not (self._script_has_ended or self.has_exited) and time.monotonic() < until:
            await self._wait_for_news(until - time.monotonic())
        self._script_has_ended = False

    async def output(self) -> str:
        """Waits for a process that ends by itself, and returns what it printed."""
        await self.wait(_SILENCE_S)
        if self._process.get_returncode() != 0:
            raise LinkError(self._last_words())
        return self._stdout.decode(errors="replace")

    def close(self) -> None:
        self._stdin.close()  # This alone ends a sudo, which its caller may not signal.
        with suppress(PermissionError):
            self._process.close()

    async def _wait_for_news(self, seconds: float) -> bool:
        self._news.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        return self._news.is_set()

    def _last_words(self) -> str:
        printed = self._stdout[-500:].replace(f"{_ARRIVED}\n".encode(), b"")
        lines = (self._stderr or printed).decode(errors="replace").strip().splitlines()
        said = "; ".join(line.strip().removeprefix("ssh: ") for line in lines[-2:])
        return said or f"it exited with {self._process.get_returncode()}"

    def _failure(self) -> LinkError:
        said, code = self._last_words(), self._process.get_returncode()
        if self._has_answered or code is None or code not in range(_OWN_EXIT_CODE):
            return LinkError(said)
        if f"{_ARRIVED}\n".encode() in self._stdout:
            return LinkError(said, Ending.REJECTED)  # As when sudo wants a password.
        message = (
            f"it ran a command of its own in place of a shell, as `ForceCommand` does ({said})"
        )
        return LinkError(message, Ending.UNUSABLE)
