"""The tables that keep searches and counts quick on a large journal.

They are written in the same transaction as the events that they follow from, so neither a search
nor a count replays a run.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.transitions import FINISHED
from sagactl.journal import texts
from sagactl.journal.records import RunRecord
from sagactl.journal.search.terms import FAILED_ATTEMPTS, WITH_VALUES, Terms, searchable, texts_of
from sagactl.journal.store import Tables, WritableStore

HOUR_S, DAY_S = 3600, 86400
# Durations fall into classes that each end a quarter of a doubling later, from a millisecond up.
CLASSES_PER_DOUBLING = 4
MEASURES = {
    E.STEP_COMPLETED: "completed",
    E.STEP_FAILED: "failed",
    E.STEP_STUCK: "stuck",
    E.ATTEMPT_STARTED: "retried",
    E.STEP_COMPENSATED: "compensated",
}
# The measures whose runs can be listed. Successes are too many to be worth a row each.
TROUBLES = [measure for measure in MEASURES.values() if measure != "completed"]
# The measure of a block that completes. Its own failures are set against this count.
PASSED = "passed"
_WITH_TEXTS = frozenset({"error", "prompt", "note"})
INSERT_TROUBLE = "INSERT INTO step_runs VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
_ENDS_QUESTION = {E.APPROVAL_ANSWERED, E.STEP_FAILED, E.STEP_CANCELLED, E.STEP_RESOLVED}
_INDEXED = {*WITH_VALUES, *_ENDS_QUESTION, E.APPROVAL_REQUESTED, E.RUN_ABANDONED}
# The names of runs' inputs and outputs, and of their approvals' inputs.
INPUT_NAMES = "SELECT name FROM input_names"


class StepCount(NamedTuple):
    """One thing that happened to a step, which is named with no loop index."""

    day: int
    step: str
    # completed, failed, retried, compensated, stuck or passed.
    measure: str
    # For `completed`, the class of its duration.
    bucket: int


def measure_of(event: Event) -> str | None:
    """A step counts as retried once, at its second attempt."""
    measure, data = MEASURES.get(event.type), event.data
    if measure == "retried" and (
        data["attempt"] != 2 or data["direction"] != "forward" or "round" in data
    ):
        return None
    return measure


def count_of(
    event: Event, measure: str, is_block: bool, started_at: float | None
) -> StepCount | None:
    """A block fails only by an error of its own: what happens to its steps is counted for them."""
    at, bucket = event.at, 0
    if measure == "completed":
        if is_block:
            measure = PASSED
        elif started_at:
            bucket = bucket_of(at - started_at)
    elif is_block and not (measure == "failed" and event.data.get("error")):
        return None
    return StepCount(int(at // DAY_S), pattern_of(event.step or ""), measure, bucket)


def bucket_of(seconds: float) -> int:
    return math.ceil(math.log2(max(seconds * 1000, 1)) * CLASSES_PER_DOUBLING)


@lru_cache(maxsize=256)
def pattern_of(path: str) -> str:
    """The same for every item of a loop, and for every pass of `finally` or `escalate`."""
    return re.sub(r"#\d+", "", re.sub(r"\[\d+\]", "[*]", path))


def _add_terms(db: Tables, terms: Terms) -> None:
    if terms.rows:
        db.executemany("INSERT INTO terms VALUES (?, ?) ON CONFLICT DO NOTHING", terms.rows)
    if names := terms.names:
        db.executemany("INSERT INTO input_names VALUES (?) ON CONFLICT DO NOTHING", zip(names))


def add_run(db: WritableStore, *runs: RunRecord) -> None:
    terms = Terms()
    for run in runs:
        terms.note_run(run)
    _add_terms(db, terms)
    lasts = {int(run.created_at // HOUR_S): run.number for run in runs}
    firsts = {int(run.created_at // HOUR_S): run.number for run in reversed(runs)}
    db.executemany(
        """INSERT INTO hours VALUES (?, ?, ?) ON CONFLICT (hour)
        DO UPDATE SET last_run = excluded.last_run WHERE hours.last_run < excluded.last_run""",
        [(hour, first, lasts[hour]) for hour, first in firsts.items()],
    )


def remove_terms(
    db: WritableStore, runs: Iterable[RunRecord], events: Iterable[tuple[int, Event]] = ()
) -> None:
    """Works the terms out again, since an index of them by run would slow every write.

    Each event comes with the number of its run.
    """
    terms = Terms()
    for run in runs:
        terms.note_run(run)
    for number, event in events:
        terms.note_event(number, event)
    db.executemany("DELETE FROM terms WHERE term = ? AND run = ?", terms.rows)


def count_runs(db: WritableStore, moves: Iterable[tuple[RunRecord, str, str]]) -> None:
    """Moves runs between the counts. Each comes with its status before and after."""
    counts: dict[tuple[int, str, str], int] = {}
    for run, before, after in moves:
        for status, change in ((before, -1), (after, 1)):
            if status in FINISHED and not run.is_drill:
                key = (int(run.created_at // HOUR_S), run.saga, status)
                counts[key] = counts.get(key, 0) + change
    if counts:
        db.executemany(
            """INSERT INTO run_counts VALUES (?, ?, ?, ?) ON CONFLICT (hour, saga, status)
            DO UPDATE SET count = run_counts.count + excluded.count""",
            [(*key, change) for key, change in counts.items()],
        )


class Changes:
    """What one commit changes in the terms, the errors, the open questions and the counts."""

    def __init__(self) -> None:
        self.terms = Terms()
        self._errors: set[tuple[int, str]] = set()
        self._steps: defaultdict[tuple[str, StepCount], int] = defaultdict(int)
        self._troubles: set[tuple[str, str, str, int, int]] = set()
        # By run and step: the `seq` of the event that asks, or None once the question is closed.
        self._questions: dict[tuple[int, str | None], int | None] = {}

    def note_events(self, run: RunRecord, events: Sequence[Event], fetch: texts.Fetch) -> None:
        for event in events:
            if event.type not in _INDEXED and _WITH_TEXTS.isdisjoint(event.data):
                continue  # As for most events.
            self.note_for_search(run, event, fetch)
            if event.type is E.APPROVAL_REQUESTED:
                self._questions[run.number, event.step] = event.seq
            elif event.type in _ENDS_QUESTION:
                self._questions[run.number, event.step] = None
            elif event.type is E.RUN_ABANDONED:
                self._questions[run.number, None] = None

    def note_for_search(self, run: RunRecord, event: Event, fetch: texts.Fetch) -> None:
        if event.type in WITH_VALUES:
            self.terms.note_event(run.number, event)
        if not _WITH_TEXTS.isdisjoint(event.data):
            whole = texts.attached(run, event, fetch) if event.type in FAILED_ATTEMPTS else event
            self._errors.update((run.number, text) for text in texts_of(whole))

    def note_tally(self, run: RunRecord, tally: Sequence[StepCount]) -> None:
        if run.is_drill:
            return
        for count in tally:
            self._steps[run.saga, count] += 1
            if count.measure in TROUBLES:
                self._troubles.add((count.step, count.measure, run.saga, run.number, count.day))

    def note_error(self, run: RunRecord, text: str) -> None:
        self._errors.add((run.number, searchable(text)))

    def write(self, db: Tables) -> None:
        if self.terms.rows:
            _add_terms(db, self.terms)
        if self._errors:
            db.executemany("INSERT INTO errors VALUES (?, ?) ON CONFLICT DO NOTHING", self._errors)
            distinct = zip({text for _, text in self._errors})
            db.executemany("INSERT INTO error_texts VALUES (?) ON CONFLICT DO NOTHING", distinct)
        if self._troubles:
            db.executemany(INSERT_TROUBLE, self._troubles)
        if self._questions:
            self._write_questions(db)
        if self._steps:
            db.executemany(
                """INSERT INTO step_counts VALUES (?, ?, ?, ?, ?, ?)
                ON CONFLICT (day, saga, step, measure, bucket)
                DO UPDATE SET count = step_counts.count + excluded.count""",
                [(c.day, saga, *c[1:], n) for (saga, c), n in self._steps.items()],
            )

    def _write_questions(self, db: Tables) -> None:
        of_steps = [(run, step) for run, step in self._questions if step is not None]
        db.executemany("DELETE FROM questions WHERE run = ? AND step = ?", of_steps)
        asked = [(*key, seq) for key, seq in self._questions.items() if seq]
        db.executemany("INSERT INTO questions VALUES (?, ?, ?)", asked)
        abandoned = [(run,) for run, step in self._questions if step is None]
        db.executemany("DELETE FROM questions WHERE run = ?", abandoned)
