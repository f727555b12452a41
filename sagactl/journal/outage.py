"""Waits for a database server to come back."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg

from sagactl.errors import JournalError

LONGEST_OUTAGE_S = 3600.0
_TELL_AFTER_S = 1.0
_LONGEST_PAUSE_S = 1.0


class Outages:
    """Everything waits meanwhile: with no journal, nothing could start anyway."""

    def __init__(self, name: str) -> None:
        self._name = name
        # Why waiting was given up. It stands, or each write on the way out would wait afresh.
        self._given_up: JournalError | None = None

    def wait_out(self, reconnect: Callable[[], None]) -> None:
        if self._given_up is None:
            try:
                with self._stoppable():
                    return self._keep_trying(reconnect)
            except JournalError as error:
                self._given_up = error
        failure = JournalError(str(self._given_up))
        failure.exit_code = self._given_up.exit_code
        raise failure

    def _keep_trying(self, reconnect: Callable[[], None]) -> None:
        started_at, pause_s, has_told = time.monotonic(), 0.05, False
        while True:
            try:
                return reconnect()
            except psycopg.OperationalError as error:
                why = " ".join(str(error).split())
            waited_s = time.monotonic() - started_at
            if waited_s > LONGEST_OUTAGE_S:
                raise JournalError(f"gave up waiting for the journal {self._name}: {why}")
            if waited_s > _TELL_AFTER_S and not has_told:
                has_told = True
                with suppress(OSError):
                    os.write(2, f"waiting for the journal {self._name}: {why}\n".encode())
            time.sleep(pause_s)
            pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        """The event loop's own handlers cannot run while it is blocked here."""

        def stop(number: int, _: object) -> None:
            error = JournalError(f"stopped while waiting for the journal {self._name}")
            error.exit_code = 128 + number
            raise error

        is_main = threading.current_thread() is threading.main_thread()
        handlers = {
            number: signal.signal(number, stop)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            if is_main and signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
