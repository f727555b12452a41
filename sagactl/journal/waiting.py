"""Long waits for the journal. A signal ends one, and the user is told what it is for."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

from sagactl.errors import ExitCode, JournalError

_hurried: WeakSet[threading.Thread] = WeakSet()
_LONGEST_HURRIED_WAIT_S = 1.0


def failure(message: str, exit_code: int = ExitCode.INTERNAL) -> JournalError:
    error = JournalError(message)
    error.exit_code = exit_code
    return error


def tell(what: str) -> None:
    with suppress(OSError):
        os.write(2, os.fsencode(f"waiting for {what}\n"))


def hurry(thread: threading.Thread) -> None:
    """Ends the long waits of a thread, which no signal can reach."""
    _hurried.add(thread)


class Waiter:
    """Once one wait has been given up, so are all: each write on the way out would wait afresh."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._given_up: JournalError | None = None

    def refuse_if_given_up(self) -> None:
        if self._given_up is not None:
            raise failure(str(self._given_up), self._given_up.exit_code)

    def refuse_if_hurried(self, waited_s: float) -> None:
        if waited_s > _LONGEST_HURRIED_WAIT_S and threading.current_thread() in _hurried:
            raise failure(f"stopped while waiting for {self._what}")

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """It handles signals itself, since the event loop's handlers cannot run meanwhile."""
        self.refuse_if_given_up()
        may_handle = threading.current_thread() is threading.main_thread()
        handlers = {
            number: signal.signal(number, self._stop)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            if may_handle and signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            yield
        except JournalError as error:
            self._given_up = error
            raise
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _stop(self, number: int, _: object) -> None:
        raise failure(f"stopped while waiting for {self._what}", 128 + number)
