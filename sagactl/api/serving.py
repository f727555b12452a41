"""A worker inside a program. It has an engine of its own, as it would in another process."""

import asyncio
import logging
import signal

from sagactl.api.threads import LONGEST_CLOSING_S, EngineThread, Place
from sagactl.core.transitions import RunStatus
from sagactl.engine.protocol import Watcher
from sagactl.engine.run import Run
from sagactl.errors import SagactlError
from sagactl.journal.records import RunRecord

_log = logging.getLogger("sagactl")


class _Log(Watcher):
    """No caller waits for these runs, so what needs a person is logged."""

    def on_rest(self, run: Run) -> None:
        if run.status in (RunStatus.STUCK, RunStatus.PAUSED):
            _log.warning("run %s is %s: %s", run.record.id, run.status, run.status_row().error)

    def on_skip(self, record: RunRecord, error: SagactlError) -> None:
        _log.warning("run %s is left as it is: %s", record.id, error)


class Worker:
    def __init__(self, place: Place, concurrency: int, drain_s: float) -> None:
        self._thread, self._drain_s, self._is_stopping = EngineThread(place), drain_s, False
        self._job = self._thread.submit(lambda engine: engine.serve(concurrency, drain_s, _Log()))

    async def until_stopped(self) -> None:
        try:
            await self._job.wait()
            if not self._is_stopping:
                self._job.result()
        except SagactlError as error:
            _log.error("runs are no longer carried on: %s", error)
            raise
        finally:
            await self.stop()

    async def stop(self) -> None:
        """Lets the runs under way end first, unless this is cancelled in turn."""
        if not self._is_stopping:
            self._is_stopping = True
            self._thread.stop(self._job, signal.SIGTERM)
        try:
            await self._job.wait(self._drain_s + LONGEST_CLOSING_S)
        except asyncio.CancelledError:
            self._thread.close()
            raise
        await self._thread.close().wait(LONGEST_CLOSING_S)
