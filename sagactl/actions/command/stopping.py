"""Stops all that a command started, so that nothing races a retry or a compensation.

On Linux its processes are found by a variable in their environment, by an inherited descriptor, by
session and by descent. Elsewhere only its process group is signalled, and a lock on that descriptor
shows whether anything else is alive.
"""

import asyncio
import os
import signal
import time
from contextlib import suppress

from sagactl.actions.command import processes
from sagactl.actions.command.processes import Process, Table
from sagactl.actions.command.spool import Spool
from sagactl.actions.command.supervisor_link import Job

# Between TERM and KILL. A signalled runner must be gone within five seconds.
GRACE_S = 3.0
_KILL_S = 0.5
_LOOK_EVERY_S = 0.02
# A process that forks and exits during one look hides its child from that look.
LOOKS_TO_BE_SURE = 2


class Search:
    """Finds and signals the processes of one attempt, until none is left."""

    def __init__(self, spool: Spool, key: str, job: Job | None, minds_strays: bool) -> None:
        """There is no `job` for a command that was adopted."""
        self._spool, self._key, self._job = spool, key, job
        self.since = job.since if job else 0
        self._recorded_pid = None if job else spool.status().pid
        self._known: list[Process] = []
        # Whether to wait for an orphan that could as well have come from another command.
        self._minds_strays = minds_strays
        self._kill_at: float | None = None
        self._give_up_at: float | None = None
        self._empty_looks = self._looks_since_kill = 0
        # Says what may still be running, if anything.
        self.answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

    @property
    def _pid(self) -> int | None:
        return self._job.pid if self._job and self._job.pid else self._recorded_pid

    def advance(self, table: Table | None) -> None:
        targets, left = self._without_table() if table is None else self._with_table(table)
        if left is None and self._spool.has_survivors():
            left = "a process that it started"
        self._empty_looks = 0 if left else self._empty_looks + 1
        if self._empty_looks >= LOOKS_TO_BE_SURE:
            self.answer.set_result(None)
        now = time.monotonic()
        if left is None:
            return
        if self._kill_at is None:
            self._kill_at = now + GRACE_S
            _signal(targets, signal.SIGTERM)
        elif now >= self._kill_at:
            _signal(targets, signal.SIGKILL)
            self._looks_since_kill += 1
            self._give_up_at = self._give_up_at or now + _KILL_S
            if now >= self._give_up_at and self._looks_since_kill > LOOKS_TO_BE_SURE:
                self.answer.set_result(left)

    def _without_table(self) -> tuple[list[int], str | None]:
        """Only the command's own group can be signalled."""
        # An adopted id may have been reused, unless something of the command's is still alive.
        is_ours = self._job or self._kill_at or self._spool.is_running()
        if self._pid and is_ours:
            with suppress(ProcessLookupError):
                with suppress(PermissionError):
                    os.killpg(self._pid, 0)
                return [-self._pid], f"process group {self._pid}"
        return [], None

    def _with_table(self, table: Table) -> tuple[list[int], str | None]:
        """What to signal, as `kill` takes it, and what is left in words."""
        found = [*table.by_mark.get(self._spool.name, ()), *table.by_mark.get(self._key, ())]
        for known in self._known:
            if (process := table.by_pid.get(known.pid)) and process.born == known.born:
                found.append(process)
        strays: list[Process] = []
        if job := self._job:
            found += table.by_session.get(job.pid or -1, ())
            if job.supervisor.only_job is job:
                found += table.by_parent.get(job.supervisor.pid, ())
        members, sessions = self._family(table, found)
        if job and self._minds_strays and not members:
            strays = [
                process
                for process in table.unmarked_by_parent.get(job.supervisor.pid, ())
                if process.born >= self.since and process.session not in job.supervisor.commands
            ]
        self._known = members
        # Oldest first, or a script would go on to its next line when the present one is killed.
        members.sort(key=lambda process: (process.pid != self._pid, process.born))
        targets = [-p.group if p.session in sessions else p.pid for p in members]
        left = members or strays
        return list(dict.fromkeys(targets)), f"process {left[0].pid}" if left else None

    def _family(self, table: Table, found: list[Process]) -> tuple[list[Process], set[int]]:
        """Adds their descendants and all in the sessions that they lead, which it also returns."""
        members: dict[int, Process] = {}
        sessions: set[int] = set()
        while found:
            process = found.pop()
            if process.pid in members:
                continue
            members[process.pid] = process
            found += table.by_parent.get(process.pid, ())
            if process.session in (process.pid, self._pid) and process.session not in sessions:
                sessions.add(process.session)
                found += table.by_session[process.session]
        return list(members.values()), sessions


def _signal(targets: list[int], number: int) -> None:
    for target in targets:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


class Stopper:
    """Each look at the machine's processes serves all the commands that are being stopped."""

    def __init__(self) -> None:
        self._searches: list[Search] = []
        self._task: asyncio.Task[None] | None = None

    async def stop(self, search: Search) -> str | None:
        """What may still be running, if anything."""
        self._searches.append(search)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return await asyncio.shield(search.answer)

    async def finish(self) -> None:
        """Waits for the searches of attempts that were cancelled while stopping their commands."""
        if self._task is not None:
            await self._task

    async def _work(self) -> None:
        while self._searches:
            since = min(search.since for search in self._searches)
            try:
                table = Table(since) if processes.can_list() else None
                for search in self._searches:
                    search.advance(table)
            except Exception as error:
                for search in self._searches:
                    if not search.answer.done():
                        search.answer.set_result(f"a process that sagactl cannot list ({error})")
            self._searches = [search for search in self._searches if not search.answer.done()]
            if self._searches:
                await asyncio.sleep(_LOOK_EVERY_S)
