"""Serves and searches, in memory, the runs that have been fetched from a service."""

import math
import time
from collections.abc import Iterator

from msgspec.structs import asdict, replace

from sagactl.core.events import Event
from sagactl.core.transitions import FINISHED
from sagactl.engine.hosted import encryption
from sagactl.engine.protocol import Found, RunSource
from sagactl.engine.run import Run
from sagactl.engine.tally import count_steps
from sagactl.errors import UsageError
from sagactl.journal.records import RunRecord
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import ASKING, OVERDUE, is_overdue
from sagactl.journal.search.indexes import DAY_S
from sagactl.journal.search.meanings import Pasted, fits
from sagactl.journal.search.terms import Terms, has_input, searchable, texts_of
from sagactl.secrets.environment.reading import HISTORY_KEY
from sagactl.secrets.masking.vault import Vault


class FetchedRuns(RunSource):
    def __init__(self, place: str, runs: dict[str, tuple[Run, list[Event]]]) -> None:
        """`runs` maps each reference to its run and its sealed events, newest first."""
        self.place = place
        self._sealed = dict(runs.values())
        self._runs = {reference: run for reference, (run, _) in runs.items()}
        self._runs |= {run.record.id: run for run in self._sealed}

    def find(self, reference: str) -> RunRecord:
        return self._runs[reference].record

    def events(self, record: RunRecord) -> list[Event]:
        return self.inspect(record).events

    def inspect(self, record: RunRecord) -> Run:
        return self._runs[record.id]

    def with_sensitive(self, record: RunRecord) -> list[Event]:
        run, vault = self._runs[record.id], Vault({})
        step = run.definition.sensitive_step
        if step and not encryption.read_keys():
            raise UsageError(
                f"the readings of run {record.id} are stored encrypted: set {HISTORY_KEY} or "
                f"{HISTORY_KEY}_FILE {encryption.HERE}"
            )
        return [encryption.decrypted_event(event, vault) for event in self._sealed[run]]

    def search(self, filters: Filters, limit: int) -> Iterator[Found]:
        runs = [run for run in self._sealed if _passes(run, filters)]
        if filters.text is not None:
            runs = _with_text(runs, Pasted.of(filters.text))
        return ((run.record, run.status) for run in runs[: limit or None])

    def to_export(self, record: RunRecord) -> Run:
        run = self._runs[record.id]
        if record.status not in FINISHED:
            raise UsageError(
                f"run {record.id} is {record.status}, and would go on both here and where it is "
                f"imported; only a finished run can be exported from {self.place}"
            )
        return replace(run, events=list(map(encryption.for_export, self._sealed[run])))


def update_record(run: Run) -> None:
    """Brings a run's record up to date with its events, as a journal does when it stores them."""
    run.record = replace(run.record, **asdict(run.status_row()), updated_at=run.events[-1].at)
    if run.moved:  # For the list of runs, which shows only records.
        run.record = replace(run.record, error=f"moved {run.moved}")


def is_too_old(created_at: float, filters: Filters) -> bool:
    """With a step's filter, `since` dates the step's trouble, which an older run can have."""
    return not filters.step and created_at < (filters.since or 0)


def is_too_new(created_at: float, filters: Filters) -> bool:
    return filters.until is not None and created_at >= filters.until


def _passes(run: Run, filters: Filters) -> bool:
    """Applies the filters, apart from text and age. The service's list has chosen by age."""
    states = {str(run.status)}
    if run.status not in FINISHED and any(step.prompt is not None for step in run.state.waiting):
        states.add(ASKING)
    if is_overdue(run.record, time.time()):
        states.add(OVERDUE)
    return (
        bool(not filters.statuses or states & filters.statuses)
        and filters.saga in (None, run.record.saga)
        and all(has_input(run.record, *pair) for pair in filters.inputs)
        and (filters.step is None or _has_trouble(run, filters))
    )


def _has_trouble(run: Run, filters: Filters) -> bool:
    """Whether the filter's step had that kind of trouble within the filter's days."""
    first, until = (filters.since or 0) // DAY_S, filters.until or math.inf
    return any(
        (count.step, count.measure) == filters.step and first <= count.day < until / DAY_S
        for count in count_steps(run.state, run.events)
    )


def _with_text(runs: list[Run], pasted: Pasted) -> list[Run]:
    """The runs that a journal's search would find for this text."""
    names = set[str]()
    terms = {run: _terms(run, names) for run in runs}
    choices = pasted.term_choices(names)
    found = {
        run
        for run, own in terms.items()
        if _is_named(run.record, pasted) or any(all(own & s for s in sets) for sets in choices)
    }
    whole, keys = pasted.wholes[-1].lower(), pasted.run_keys(is_whole=True)
    if not any(run.record.id == whole or run.record.key in keys for run in found):
        errors = {run: _errors(run) for run in runs}
        for pieces, item_terms in pasted.error_patterns:
            if failed := [run for run in runs if any(fits(text, pieces) for text in errors[run])]:
                found.update(run for run in failed if not item_terms or item_terms & terms[run])
                break
    return [run for run in runs if run in found]


def _is_named(record: RunRecord, pasted: Pasted) -> bool:
    return (
        record.id.startswith(tuple(pasted.ids))
        or record.key in pasted.run_keys()
        or record.trace_id in pasted.traces
    )


def _terms(run: Run, names: set[str]) -> set[int]:
    """The run's search terms. The names of its values are added to `names`."""
    terms = Terms()
    terms.note_run(run.record)
    for event in run.events:
        terms.note_event(0, event)
    names |= terms.names
    return {number for number, _ in terms.rows}


def _errors(run: Run) -> set[str]:
    return {searchable(run.record.error or "")}.union(*map(texts_of, run.events))
