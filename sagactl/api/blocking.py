"""`sagactl.run`, for programs that have no event loop."""

import os
import signal
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import contextmanager

from sagactl.api.results import RunResult
from sagactl.api.starting import Starting
from sagactl.api.threads import LONGEST_CLOSING_S, MAX_WAIT_S, EngineThread, Path, Place
from sagactl.spec.choice import Choice


class _Engines:
    """Calls that overlap share an engine, and so its connections and its commits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[object, EngineThread] = {}
        self._users = Counter[object]()

    @contextmanager
    def at(self, place: Place) -> Iterator[EngineThread]:
        # Ctrl-C reaches only the main thread, and must pause no other's run. An engine keeps the
        # environment that it was opened in.
        is_main = threading.current_thread() is threading.main_thread()
        name = place, is_main, tuple(os.environb.items())
        with self._lock:
            if name not in self._open:
                self._open[name] = EngineThread(place)
            engine = self._open[name]
            self._users[name] += 1
        try:
            yield engine
        finally:
            with self._lock:
                self._users[name] -= 1
                if is_last := not self._users[name]:
                    del self._open[name], self._users[name]
            if is_last:
                wait([engine.close().ended], LONGEST_CLOSING_S)


_engines = _Engines()
# A child has none of its parent's threads.
os.register_at_fork(after_in_child=lambda: _Engines.__init__(_engines))


def run(
    path: Path,
    inputs: Mapping[str, object] | None = None,
    *,
    key: str | None = None,
    from_step: str | None = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    journal: Path | None = None,
    temporal: str | None = None,
    max_wait_s: float = MAX_WAIT_S,
    wait_lock_s: float = 0.0,
) -> RunResult:
    """Starts a run, and returns it once it is at rest. A run that fails raises nothing."""
    starting = Starting(inputs, key, Choice.of(from_step, only, skip), wait_lock_s, detach=False)
    with _engines.at(Place.of(journal, temporal, max_wait_s)) as thread:
        job = thread.submit(lambda engine: starting.new(engine, path))
        try:
            job.ended.result()
        except BaseException:
            # Such as Ctrl-C, which then pauses the run as it would under the command.
            thread.stop(job, signal.SIGINT)
            job.ended.result()
            raise
    return job.result()
