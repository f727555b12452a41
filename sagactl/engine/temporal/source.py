"""Runs that have been read from Temporal, as a source of runs."""

from collections.abc import Iterator
from dataclasses import replace

from sagactl.core.events import Event, EventType
from sagactl.core.identity import CORRELATION_KEY
from sagactl.core.transitions import FINISHED
from sagactl.core.values import from_stored_json
from sagactl.engine.protocol import Found, RunSource
from sagactl.engine.run import Run
from sagactl.engine.temporal.remote import Remote
from sagactl.errors import UsageError
from sagactl.journal.indexes import input_term
from sagactl.journal.records import RunRecord
from sagactl.journal.search import Filters


class FetchedRuns(RunSource):
    def __init__(self, place: str, remotes: dict[str, Remote]) -> None:
        """`remotes` go by the reference that found each, newest first."""
        self.place = place
        self._remotes = remotes | {remote.id: remote for remote in remotes.values()}

    def find(self, reference: str) -> RunRecord:
        return self._remotes[reference].run.record

    def events(self, record: RunRecord) -> list[Event]:
        return self.inspect(record).events

    def inspect(self, record: RunRecord) -> Run:
        return self._remotes[record.id].run

    def search(self, filters: Filters, limit: int) -> Iterator[Found]:
        runs = [remote.run for remote in dict.fromkeys(self._remotes.values())]
        runs = [run for run in runs if _passes(run, filters)]
        if filters.text is not None:
            text = filters.text.strip()
            named = [run for run in runs if _is_named(run, text)]
            runs = named or [run for run in runs if _has_error(run, text.lower())]
        return ((run.record, run.status) for run in runs[: limit or None])

    def to_export(self, record: RunRecord) -> Run:
        remote = self._remotes[record.id]
        if record.status not in FINISHED:
            raise UsageError(
                f"run {record.id} is {record.status}, and would go on both on Temporal and where "
                "it is imported; only a finished run can be exported from Temporal"
            )
        return replace(remote.run, events=remote.sealed)


def _passes(run: Run, filters: Filters) -> bool:
    """The server's list has chosen by saga and age, but may be behind on the status."""
    terms = {input_term(*pair) for pair in from_stored_json(run.record.inputs).items()}
    is_in_state = not filters.statuses or run.status in filters.statuses
    return is_in_state and all(input_term(*pair) in terms for pair in filters.inputs)


def _is_named(run: Run, text: str) -> bool:
    """By its id, its key, its trace or one of its idempotency keys."""
    record, lower = run.record, text.lower()
    keys = (event.data["key"] for event in run.events if event.type is EventType.ATTEMPT_STARTED)
    is_its_key = record.key in (text, CORRELATION_KEY + text)
    return is_its_key or lower == record.id or record.trace_id in lower or lower in keys


def _has_error(run: Run, text: str) -> bool:
    errors = [f"{e.step or ''}: {e.data['error']}" for e in run.events if e.data.get("error")]
    return any(text in error.lower() for error in [*errors, run.record.error or ""])
