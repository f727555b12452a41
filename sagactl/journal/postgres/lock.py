"""The lock at which writers take turns, and who is in the way of one that waits."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import psycopg

from sagactl.journal.postgres.link import Link
from sagactl.journal.store import APPLICATION_ID
from sagactl.journal.workspace import process_of

TAKE_LOCK = f"SELECT pg_advisory_xact_lock({APPLICATION_ID})"
# The sessions that hold the lock or wait for it.
AT_LOCK = f"""(SELECT * FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND objid = {APPLICATION_ID}
AND datname = current_database()) AS sessions"""
IS_OWNERS_SESSION = "application_name = 'sagactl ' || right(owners.id, 12)"
_HOLDER = f"""SELECT pid, usename, wait_event, virtualtransaction, state_change
FROM {AT_LOCK} WHERE granted"""
_OWNER = f"SELECT owners.id FROM owners JOIN {AT_LOCK} ON {IS_OWNERS_SESSION} WHERE pid = $1"


class Lookout:
    """Finds out who holds the lock, in a thread: a pooler may have no session for it meanwhile."""

    def __init__(self, connect: Callable[[], Link]) -> None:
        self.sees = "the server has not answered"
        # For how long one holder of the lock has been seen to do nothing.
        self.stalled_s = 0.0
        self._closed = threading.Event()
        threading.Thread(target=self._watch, args=[connect], daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _watch(self, connect: Callable[[], Link]) -> None:
        last, since = None, 0.0
        while not self._closed.is_set():
            with suppress(psycopg.Error), closing((link := connect()).connection):
                while not self._closed.is_set():
                    holders = link.rows(_HOLDER.encode())
                    if holders != last:
                        last, since = holders, time.monotonic()
                    self._describe(link, holders, time.monotonic() - since)
                    self._closed.wait(0.5)
            self._closed.wait(1)

    def _describe(self, link: Link, holders: list[tuple[object, ...]], same_s: float) -> None:
        if not holders:
            self.stalled_s = 0.0
            return
        session, role, waits_for, *_ = holders[0]
        if waits_for == "SyncRep":
            self.sees, self.stalled_s = "no synchronous standby has confirmed a commit", 0.0
            return
        who = f"session {session} of role {role}"
        with suppress(psycopg.errors.UndefinedTable):  # The holder is making the tables.
            for (owner,) in link.rows(_OWNER.encode(), [session]):
                who = f"pid {process_of(owner)} ({who})"
        self.sees, self.stalled_s = f"{who} holds its write lock", same_s
