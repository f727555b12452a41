"""Opens shells at each destination, over a connection that they share."""

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b

from sagactl.actions.descriptors import Backoff
from sagactl.actions.ssh.link import Destination, Link, LinkError
from sagactl.core.rendered import Remote

# What a configuration may say for the sake of interactive logins is turned off, as scp does.
_ALWAYS = (
    "BatchMode=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
)
_OURS = "sagactl"
# `ssh -G` cannot show that a user has asked for a default. After the user's own lines, these can.
_UNLESS_SET = f"""
Host *
ConnectTimeout 10
ServerAliveInterval 5
ControlMaster auto
ControlPath {_OURS}
"""
_USUAL_CONFIG = b"Include ~/.ssh/config\nInclude /etc/ssh/ssh_config\n"
# How long a connection outlives its last use, and so a runner that was killed.
PERSIST_S = 30
# How long it is kept for undos once a step has asked for a new login, which may no longer work.
_HOLD_S = 900
_TRIES_IF_DROPPED = 5


def name_of(remote: Remote) -> str:
    """For a message."""
    return (remote.host or "this machine") + (remote.sudo and f" as {remote.sudo}")


class Route:
    def __init__(self, to: Destination, folder: str, routes: "Routes") -> None:
        self._to, self._folder, self._routes = to, folder, routes
        self._options: list[str] = []
        self._socket: str | None = None
        self._used_at = float("-inf")
        self._opening: asyncio.Event | None = None
        self._held: Link | None = None
        # The records of scripts there whose outcomes are in the journal.
        self.spent: set[str] = set()

    async def open(
        self, commands: str, parts: int = 1, tag: str = "sagactl"
    ) -> tuple[Link, list[bytes]]:
        """A new shell, and its answer to the first commands. Those must be safe to repeat."""
        backoff, tries = Backoff(), 1
        for to, route in list(self._routes.items()) if self._to.new_login else ():
            if to.argv == self._to.argv and not to.new_login:
                await route.hold()
        while True:
            try:
                return await self._open_in_turn(commands, parts, tag)
            except LinkError as error:
                if not error.was_dropped or (tries := tries + 1) > _TRIES_IF_DROPPED:
                    raise
            await backoff.wait()

    async def _open_in_turn(self, commands: str, parts: int, tag: str) -> tuple[Link, list[bytes]]:
        if self._opening is not None:
            await self._opening.wait()  # So that steps which start together share a connection.
        is_idle = self._opening is None and time.monotonic() - self._used_at > PERSIST_S
        opening = asyncio.Event() if is_idle else None
        self._opening = self._opening or opening
        try:
            if (opening or not self._options) and not self._to.is_local:
                await self._read_configuration()
            link = await Link.shell(self._to, self._options, tag)
            try:
                # The first part is whatever the login shell's own files print.
                _, *answer = await link.ask(f"_part; {commands}", parts + 1)
            except BaseException:
                link.close()
                raise
            self._used_at = time.monotonic()
            return link, answer
        finally:
            if opening:
                self._opening = None
                opening.set()

    async def hold(self) -> None:
        """Keeps the shared connection open, if there is one."""
        is_shared = self._socket and os.path.exists(self._socket)
        if is_shared and (self._held is None or self._held.has_exited):
            with suppress(LinkError, OSError):
                self._held, _ = await self.open(":")
                asyncio.get_running_loop().call_later(_HOLD_S, self._held.close)

    async def _read_configuration(self) -> None:
        text = await self._effective_configuration()
        given = dict(line.partition(" ")[::2] for line in text.splitlines())
        options = [
            *_ALWAYS,
            *(f"{k}={given[k]}" for k in ("connecttimeout", "serveraliveinterval")),
        ]
        path, self._socket = given.get("controlpath"), None
        if self._to.new_login:
            options += ["ControlPath=none"]
        elif path == _OURS and given["controlmaster"] != "false":
            identity = repr((text, self._to.cwd, dict(self._to.environ).get("SSH_AUTH_SOCK")))
            self._socket = f"{self._folder}/{blake2b(identity.encode(), digest_size=8).hexdigest()}"
            options += ["ControlMaster=auto", f"ControlPersist={PERSIST_S}"]
            options += [f"ControlPath={self._socket}"]
        elif given.get("controlpersist") == "no":
            options += ["ControlMaster=no"]  # Or other sessions would end with this one.
        self._options = [f"-o{option}" for option in options]

    async def _effective_configuration(self) -> str:
        argv, own = list(self._to.argv), _USUAL_CONFIG
        if argv[1] == "-F":
            with open(argv[2], "rb") as file:
                own, argv[1:3] = file.read(), []
        with tempfile.NamedTemporaryFile(dir=self._folder, buffering=0) as copy:
            copy.write(own + _UNLESS_SET.encode())
            try:
                return await self._run(self._to._replace(argv=tuple(argv)), "-G", "-F", copy.name)
            except LinkError:
                await self._run(self._to, "-G")  # Its error names the user's own file.
                raise

    async def _run(self, to: Destination, *options: str) -> str:
        link = await Link.start(to, list(options))
        try:
            return await link.output()
        finally:
            link.close()

    async def disconnect(self) -> None:
        if self._held:
            self._held.close()
        if self._socket and os.path.exists(self._socket):
            with suppress(LinkError, OSError):
                # If the connection ends as it is asked to, as when several users' routes share it,
                # ssh would log in anew and wait for input. The proxy keeps it from that.
                await self._run(self._to, "-oProxyCommand=false", "-O", "exit", "-S", self._socket)


class Routes(dict[Destination, Route]):
    def __init__(self) -> None:
        # A socket's path is limited to about 100 bytes, which one under TMPDIR may exceed.
        self._folder = tempfile.mkdtemp(prefix="sagactl-ssh-", dir="/tmp")
        self._ssh: dict[str | None, str | None] = {}

    def __missing__(self, to: Destination) -> Route:
        return self.setdefault(to, Route(to, self._folder, self))

    def to(self, remote: Remote, environ: Mapping[str, str]) -> Route:
        """Raises `ValueError` if ssh cannot be started."""
        argv, cwd = ["/bin/sh", "-c"], "/"
        if remote.host:
            if not self._ssh.get(path := environ.get("PATH")):
                self._ssh[path] = shutil.which("ssh", path=path or os.defpath)
            if (program := self._ssh[path]) is None:
                raise ValueError("cannot start: ssh was not found")
            if remote.config and not os.path.exists(remote.config):
                raise ValueError(f"cannot start: there is no file {remote.config}")
            given = {"-F": remote.config, "-l": remote.user, "-p": remote.port}
            options = [word for pair in given.items() if pair[1] for word in pair]
            argv = [os.path.abspath(program), *options, "--", remote.host]
            cwd = os.path.dirname(remote.config) or cwd
        # uvloop refuses subclasses of `str`, which rendered values may be.
        words, cwd = tuple(map(str.__str__, argv)), str.__str__(cwd)
        return self[Destination(words, cwd, tuple(environ.items()), remote.sudo, remote.new_login)]

    async def close(self) -> None:
        routes = list(self.values())
        # A few at a time, since each takes a process.
        for start in range(0, len(routes), 32):
            await asyncio.gather(*(route.disconnect() for route in routes[start : start + 32]))
        shutil.rmtree(self._folder, ignore_errors=True)
