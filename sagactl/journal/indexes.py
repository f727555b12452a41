"""The tables that keep searches and counts quick on a large journal.

They are written in the same transaction as the events that they follow from.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

from sagactl.core.events import Event
from sagactl.core.identity import id_in_hex
from sagactl.core.json_types import Value
from sagactl.core.tokens import shown
from sagactl.core.transitions import FINISHED
from sagactl.core.values import fingerprint_json, from_stored_json
from sagactl.journal.records import RunRecord, storable
from sagactl.journal.store import WritableStore

HOUR_S, DAY_S = 3600, 86400
_LONGEST_ERROR_CHARS = 500


class StepCount(NamedTuple):
    """One thing that happened to a step, which is named with no loop index."""

    day: int
    step: str
    # completed, failed, retried, compensated or stuck.
    measure: str
    # For `completed`, the class of its duration.
    bucket: int


def term(kind: str, text: str) -> int:
    digest = blake2b(f"{kind}={text}".encode(errors="backslashreplace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def input_term(name: str, value: Value) -> int:
    """The same for a value and for the text that gives it, however JSON is spaced or ordered."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = from_stored_json(value)
    text = value if isinstance(value, str) else fingerprint_json(value)
    return term(f"input {name}", text)


def _terms_of(run: RunRecord) -> list[tuple[int, int]]:
    terms = [input_term(name, value) for name, value in from_stored_json(run.inputs).items()]
    if not run.trace_id.startswith(id_in_hex(run.id)):
        terms.append(term("trace", run.trace_id))
    return [(number, run.number) for number in terms]


def add_run(db: WritableStore, *runs: RunRecord) -> None:
    terms = [pair for run in runs for pair in _terms_of(run)]
    db.executemany("INSERT INTO terms VALUES (?, ?) ON CONFLICT DO NOTHING", terms)
    firsts = {int(run.created_at // HOUR_S): run.number for run in reversed(runs)}
    db.executemany("INSERT INTO hours VALUES (?, ?) ON CONFLICT DO NOTHING", firsts.items())


def remove_terms(db: WritableStore, runs: Iterable[RunRecord]) -> None:
    terms = [pair for run in runs for pair in _terms_of(run)]
    db.executemany("DELETE FROM terms WHERE term = ? AND run = ?", terms)


def count_runs(db: WritableStore, moves: Iterable[tuple[RunRecord, str, str]]) -> None:
    """Each comes with its status before and after."""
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
    """What one commit adds to the errors and the counts of steps."""

    def __init__(self) -> None:
        self._errors: set[tuple[int, str]] = set()
        self._steps: dict[tuple[str, StepCount], int] = {}

    def note_events(
        self, run: RunRecord, events: Sequence[Event], tally: Sequence[StepCount]
    ) -> None:
        for event in events:
            if error := event.data.get("error"):
                self.note_error(run, f"{event.step}: {error}" if event.step else error)
        for count in () if run.is_drill else tally:
            key = run.saga, count
            self._steps[key] = self._steps.get(key, 0) + 1

    def note_error(self, run: RunRecord, text: str) -> None:
        self._errors.add((run.number, storable(shown(text))[:_LONGEST_ERROR_CHARS].lower()))

    def write(self, db: WritableStore) -> None:
        if self._errors:
            db.executemany("INSERT INTO errors VALUES (?, ?) ON CONFLICT DO NOTHING", self._errors)
        if self._steps:
            db.executemany(
                """INSERT INTO step_counts VALUES (?, ?, ?, ?, ?, ?)
                ON CONFLICT (day, saga, step, measure, bucket)
                DO UPDATE SET count = step_counts.count + excluded.count""",
                [(c.day, saga, *c[1:], n) for (saga, c), n in self._steps.items()],
            )
