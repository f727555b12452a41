"""A journal, as a source of runs."""

from collections import Counter
from collections.abc import Iterator

from sagactl.core.events import Event, EventType
from sagactl.core.transitions import ACTIVE, FINISHED, RunStatus
from sagactl.engine.protocol import Found, RunSource
from sagactl.engine.run import Replayer, Run
from sagactl.errors import BusyError
from sagactl.journal.reader import Reader
from sagactl.journal.records import BatchRecord, RunRecord
from sagactl.journal.search.filters import Filters
from sagactl.journal.writer import RunBusyError


class JournalSource(Replayer, RunSource):
    def __init__(self, journal: Reader, broker: str | None = None) -> None:
        super().__init__(journal, broker)
        self.place = journal.path

    def find(self, reference: str) -> RunRecord:
        return self._journal.find(reference)

    def events(self, record: RunRecord) -> list[Event]:
        return self._journal.events(record)

    def inspect(self, record: RunRecord) -> Run:
        run = self.to_inspect(record)
        if run.state.status in ACTIVE:
            run.is_interrupted = self._journal.status(record) is RunStatus.INTERRUPTED
        return run

    def search(self, filters: Filters, limit: int) -> Iterator[Found]:
        from sagactl.journal.search.finding import search

        return search(self._journal, filters, limit)

    def to_export(self, record: RunRecord) -> Run:
        if self._journal.is_driven(record):
            raise RunBusyError(record)
        if record.status not in FINISHED:
            self._journal.workspace.refuse_if_running(record.id)
        return self.to_inspect(record)

    def find_batch(self, reference: str) -> BatchRecord | None:
        return self._journal.find_batch(reference)

    def batch_of(self, record: RunRecord) -> BatchRecord | None:
        return self._journal.batch(record.batch) if record.batch else None

    def count_by_status(self, batch: BatchRecord) -> Counter[str]:
        return self._journal.count_by_status(batch)

    def may_be_stopping(self, record: RunRecord) -> bool:
        """A runner records a signal and lets the run go, and only then stops its commands."""
        if record.owner is None and record.status in FINISHED:
            return False
        if self._journal.is_driven(record):
            return True
        try:
            self._journal.workspace.refuse_if_running(record.id)
        except BusyError:
            last = self._journal.events(record)[-1]
            return last.type in (EventType.RUN_INTERRUPTED, EventType.RUN_PAUSED)
        return False

    def close(self) -> None:
        self._journal.close()
