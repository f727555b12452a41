"""Waits for a database server to come back, or to answer."""

import time
from collections.abc import Callable
from contextlib import closing

import psycopg

from sagactl.errors import ExitCode, JournalError
from sagactl.journal.postgres.link import Answered
from sagactl.journal.postgres.lock import Lookout
from sagactl.journal.waiting import Waiter, failure, tell

LONGEST_OUTAGE_S = 3600.0
_TELL_AFTER_S = 1.0
_LONGEST_PAUSE_S = 1.0
# Writers that take turns wait a little all the time.
_USUAL_ANSWER_S, _TELL_OF_ANSWER_AFTER_S = 0.5, 3.0


class Outages:
    """Everything waits meanwhile: with no journal, nothing could start anyway."""

    def __init__(self, name: str) -> None:
        self._what = f"the journal {name}"
        self._waiter = Waiter(self._what)

    def wait_out(self, reconnect: Callable[[], None]) -> None:
        started_at, pause_s, has_told = time.monotonic(), 0.05, False
        with self._waiter.waiting():
            while True:
                try:
                    return reconnect()
                except psycopg.OperationalError as error:
                    why = " ".join(str(error).split())
                self._waiter.refuse_if_hurried(waited_s := time.monotonic() - started_at)
                if waited_s > LONGEST_OUTAGE_S:
                    raise self._giving_up(why)
                if waited_s > _TELL_AFTER_S and not has_told:
                    has_told = True
                    tell(f"{self._what}: {why}")
                time.sleep(pause_s)
                pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)

    def wait_for_answer(
        self, has_answered: Answered, look: Callable[[], Lookout], longest_stall_s: float
    ) -> None:
        """For a statement that another writer, or a standby, can hold up."""
        if has_answered(_USUAL_ANSWER_S):
            return
        started_at, told = time.monotonic(), None
        with closing(look()) as lookout, self._waiter.waiting():
            while not has_answered(0.25):
                waited_s, why = time.monotonic() - started_at, lookout.sees
                self._waiter.refuse_if_hurried(waited_s)
                if lookout.stalled_s > longest_stall_s:
                    why += "; continue or end it, then try again"
                    raise self._giving_up(why, ExitCode.BUSY)
                if waited_s > LONGEST_OUTAGE_S:
                    raise self._giving_up(why)
                if waited_s > _TELL_OF_ANSWER_AFTER_S and why != told:
                    told = why
                    tell(f"{self._what}: {why}")

    def _giving_up(self, why: str, exit_code: int = ExitCode.INTERNAL) -> JournalError:
        return failure(f"gave up waiting for {self._what}: {why}", exit_code)
