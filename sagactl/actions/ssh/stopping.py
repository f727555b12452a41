"""Stops all that a script started on another host, and finds out whether that has worked."""

import asyncio
import re
import time
from typing import NamedTuple

from sagactl.actions.command.stopping import GRACE_S, LOOKS_TO_BE_SURE
from sagactl.actions.ssh.link import Link

_KILL_S = 1.0
_LOOK_EVERY_S = 0.05
# A small Linux has no `ps`, and only /proc shows a process that has left its parent and its group.
_LIST = """echo $$; _part
if [ -r /proc/self/stat ]; then
  cat /proc/[0-9]*/stat; _part; grep -l "$_tag" /proc/[0-9]*/environ /proc/[0-9]*/cmdline
else
  ps -A -o pid= -o state= -o ppid= -o pgid=; _part
  ps -A -ww -o pid= -o args= | grep "[-]s $_tag" | while read -r _key _line; do echo "$_key"; done
fi 2>/dev/null"""
_ROW = re.compile(rb"(?m)^ *(\d+) +(?:\(.*\) )?(\S+) +(\d+) +(\d+)(?: (\d+))?")


class _Process(NamedTuple):
    pid: int
    parent: int
    group: int
    # Its group, where sessions are not shown.
    session: int


async def stop(link: Link, session: int | None, is_fresh: bool) -> str | None:
    """What may still be running, if anything.

    `is_fresh` says that the script was seen just now, so its session's id cannot have been reused.
    """
    sessions = {session} if session and is_fresh else set()
    kill_at, empty_looks = None, 0
    while empty_looks < LOOKS_TO_BE_SURE:
        own, rows, tagged = await link.ask(_LIST, 3)
        table = _table(rows)
        if int(own) not in table:
            return "a process that cannot be listed there"
        # Some servers start all their shells in one session, which must not be stopped whole.
        spared, pid = {0, 1, table[int(own)].session}, int(own)
        while pid in table:
            pid = table.pop(pid).parent  # Never stop this shell, or the sshd above it.
        others = list(table.values())
        members = _family(others, set(map(int, re.findall(rb"\d+", tagged))), sessions, spared)
        if not members:
            if stray := next((p for p in others if p.session == session), None):
                return f"process {stray.pid}"
            empty_looks += 1
            continue
        empty_looks, now = 0, time.monotonic()
        if kill_at is not None and now > kill_at + _KILL_S:
            return f"process {members[0].pid}"
        if kill_at is None or now >= kill_at:
            # The script's own group is first, or it would go on to its next line.
            members.sort(key=lambda process: process.group != session)
            targets = dict.fromkeys(-p.group if p.session in sessions else p.pid for p in members)
            name = "KILL" if kill_at else "TERM"
            await link.ask(f"kill -{name} {' '.join(map(str, targets))} 2>/dev/null")
            kill_at = kill_at or now + GRACE_S
        await asyncio.sleep(_LOOK_EVERY_S)
    return None


def _table(rows: bytes) -> dict[int, _Process]:
    return {
        int(pid): _Process(int(pid), int(parent), int(group), int(session or group))
        for pid, state, parent, group, session in _ROW.findall(rows)
        if not state.startswith((b"Z", b"X"))
    }


def _family(
    processes: list[_Process], pids: set[int], sessions: set[int], spared: set[int]
) -> list[_Process]:
    """`pids`, their descendants, and all in the sessions that they lead. Extends `sessions`."""
    members: list[_Process] = []
    sessions -= spared
    while found := [
        process
        for process in processes
        if process.pid in pids or process.parent in pids or process.session in sessions
    ]:
        if len(found) == len(members):
            break
        members = found
        pids |= {process.pid for process in found}
        leaders = {process.pid for process in processes if process.pid == process.session}
        # A session whose leader has gone is the script's if a process of the script's is in it.
        sessions |= {p.session for p in found if p.session in pids or p.session not in leaders}
        sessions -= spared
    return members
