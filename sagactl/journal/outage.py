"""Waits for a database server to come back, or to answer."""

import os
import time
from collections.abc import Callable
from contextlib import closing, suppress

import psycopg

from sagactl.errors import ExitCode, JournalError
from sagactl.journal.postgres_link import Answered
from sagactl.journal.postgres_lock import Lookout
from sagactl.journal.write_lock import stoppable

LONGEST_OUTAGE_S = 3600.0
_TELL_AFTER_S = 1.0
_LONGEST_PAUSE_S = 1.0
# Writers that take turns wait a little all the time.
_USUAL_ANSWER_S, _TELL_OF_ANSWER_AFTER_S = 0.5, 3.0


class Outages:
    """Everything waits meanwhile: with no journal, nothing could start anyway."""

    def __init__(self, name: str) -> None:
        self._name = name
        # Why waiting was given up. It stands, or each write on the way out would wait afresh.
        self._given_up: JournalError | None = None

    def wait_out(self, reconnect: Callable[[], None]) -> None:
        self._wait(lambda: self._keep_trying(reconnect))

    def wait_for_answer(
        self, has_answered: Answered, look: Callable[[], Lookout], longest_stall_s: float
    ) -> None:
        """For a statement that another writer, or a standby, can hold up."""
        if not has_answered(_USUAL_ANSWER_S):
            with closing(look()) as lookout:
                self._wait(lambda: self._keep_waiting(has_answered, lookout, longest_stall_s))

    def _wait(self, wait: Callable[[], None]) -> None:
        if self._given_up is None:
            try:
                with stoppable(f"stopped while waiting for the journal {self._name}"):
                    return wait()
            except JournalError as error:
                self._given_up = error
        failure = JournalError(str(self._given_up))
        failure.exit_code = self._given_up.exit_code
        raise failure

    def _keep_waiting(
        self, has_answered: Answered, lookout: Lookout, longest_stall_s: float
    ) -> None:
        started_at, told = time.monotonic(), None
        while not has_answered(0.25):
            waited_s, why = time.monotonic() - started_at, lookout.sees
            if lookout.stalled_s > longest_stall_s:
                raise self._giving_up(f"{why}; continue or end it, then try again", ExitCode.BUSY)
            if waited_s > LONGEST_OUTAGE_S:
                raise self._giving_up(why)
            if waited_s > _TELL_OF_ANSWER_AFTER_S and why != told:
                self._tell(told := why)

    def _giving_up(self, why: str, exit_code: int = ExitCode.INTERNAL) -> JournalError:
        error = JournalError(f"gave up waiting for the journal {self._name}: {why}")
        error.exit_code = exit_code
        return error

    def _tell(self, why: str) -> None:
        with suppress(OSError):
            os.write(2, f"waiting for the journal {self._name}: {why}\n".encode())

    def _keep_trying(self, reconnect: Callable[[], None]) -> None:
        started_at, pause_s, has_told = time.monotonic(), 0.05, False
        while True:
            try:
                return reconnect()
            except psycopg.OperationalError as error:
                why = " ".join(str(error).split())
            waited_s = time.monotonic() - started_at
            if waited_s > LONGEST_OUTAGE_S:
                raise self._giving_up(why)
            if waited_s > _TELL_AFTER_S and not has_told:
                has_told = True
                self._tell(why)
            time.sleep(pause_s)
            pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)
