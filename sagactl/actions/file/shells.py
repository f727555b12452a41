"""The shells that work on files. Each stays open for the next order, which saves a login."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from shlex import quote
from typing import NamedTuple

from sagactl.actions.command.launcher import original_limit
from sagactl.actions.file.functions import FUNCTIONS
from sagactl.actions.ssh.link import Link
from sagactl.actions.ssh.routes import PERSIST_S, Route

# For a shell and the one that streams to it, with what other attempts need left over.
_FDS_PER_SHELL = 16


class Reply(NamedTuple):
    is_ok: bool
    # How far it got: `changed`, `invalid CODE`, `landing`, or nothing.
    stage: str
    # What the step's log says that it was about to put there: `nothing` if it did not get
    # that far, and empty if the log has no attempt at all.
    intent: str
    # The long listing of the path, with the names of its owner and its group.
    names: str
    # The description of what was last looked at.
    seen: str
    path: str
    printed: bytes


class Shell:
    def __init__(self, route: Route, link: Link, greeting: bytes) -> None:
        self.route, self.link, self.is_busy = route, link, False
        self.user, groups, umask, summer, self.store = os.fsdecode(greeting).split("\n", 4)
        self.has_sha256 = summer != "cksum"
        self.groups, self.umask = groups.split(), int(umask, 8)

    async def run(self, path: str, commands: Iterable[str], patience_s: float) -> Reply:
        """Runs the commands until one fails. A relative path is from the home folder."""
        start = quote(path) if path[0] == "/" else '"${HOME%/}"/' + quote(path.removeprefix("~/"))
        order = f"_start {start}; {{ {' && '.join(commands)}; }} </dev/null 2>&1; _end $?"
        self.is_busy = True
        printed, facts, found = await self.link.ask(order, 3, patience_s)
        self.is_busy = False
        code, stage, intent, names, seen = os.fsdecode(facts).split("\n", 4)
        return Reply(code == "0", stage, intent, names, seen, os.fsdecode(found), printed)


class Shells:
    def __init__(self) -> None:
        self._most = max(original_limit() // _FDS_PER_SHELL, 1)
        self.room = asyncio.Semaphore(self._most)
        # The longest idle comes first.
        self._idle: dict[Shell, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def one_at(self, route: Route) -> AsyncIterator[Shell]:
        shell = await self._take(route)
        try:
            yield shell
        finally:
            if shell.is_busy:
                shell.link.close()
            else:
                self._give_back(shell)

    async def _take(self, route: Route) -> Shell:
        for shell in self._idle:
            if shell.route is route and not shell.link.has_exited:
                self._idle.pop(shell).cancel()
                return shell
        link, [greeting] = await route.open(FUNCTIONS)
        return Shell(route, link, greeting)

    def _give_back(self, shell: Shell) -> None:
        self._idle[shell] = asyncio.get_running_loop().call_later(PERSIST_S, self._drop, shell)
        if len(self._idle) > self._most:
            self._drop(next(iter(self._idle)))

    def _drop(self, shell: Shell) -> None:
        self._idle.pop(shell).cancel()
        shell.link.close()

    def close(self) -> None:
        for shell in list(self._idle):
            self._drop(shell)
