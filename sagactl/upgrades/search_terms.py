"""Gives the runs of formats 1 and 2 the search terms and the counts of a run of today."""

from contextlib import suppress
from functools import partial
from itertools import groupby

from sagactl.core.events import RESTS, Event
from sagactl.core.events import EventType as E
from sagactl.journal import texts
from sagactl.journal.records import RUN_COLUMNS, RunRecord, read_event
from sagactl.journal.search.indexes import MEASURES, Changes, StepCount, count_of
from sagactl.journal.store import Tables

_RUNS_AT_ONCE = 200
_DAMAGE = (ValueError, ArithmeticError, LookupError, TypeError, AttributeError)
_EVENTS = """SELECT run, seq, at, type, step, data FROM events WHERE run BETWEEN ? AND ?
    AND type NOT IN ('attempt_started', 'attempt_succeeded') ORDER BY run, seq"""


def reindex(db: Tables) -> None:
    """Replaces every term. A damaged run gets those that can be read from it."""
    db.execute("DELETE FROM terms")
    # Those formats counted every action and nothing else, and kept the counts of pruned runs.
    counted = set(db.rows("SELECT DISTINCT saga, day, step FROM step_counts"))
    sql = f"SELECT {RUN_COLUMNS} FROM runs WHERE number > ? ORDER BY number LIMIT {_RUNS_AT_ONCE}"
    after = 0
    while runs := {row[0]: RunRecord(*row) for row in db.rows(sql, [after])}:
        changes, after = Changes(), max(runs)
        for run in runs.values():
            with suppress(*_DAMAGE):
                changes.terms.note_run(run)
        for number, rows in groupby(db.rows(_EVENTS, [min(runs), after]), lambda row: row[0]):
            with suppress(*_DAMAGE):
                run, events = runs[number], [read_event(*row[1:]) for row in rows]
                for event in events:
                    changes.note_for_search(run, event, partial(texts.stored_body, db))
                tally = [c for c in _tally(events) if (run.saga, c.day, c.step) not in counted]
                changes.note_tally(run, tally)
        changes.write(db)


def _tally(events: list[Event]) -> list[StepCount]:
    """The counts up to the run's last rest. Later events are counted when it next rests."""
    counts, closed, blocks = list[StepCount](), 0, set[str | None]()
    started_at: dict[str | None, float] = {}
    for event in events:
        if event.type in RESTS:
            closed = len(counts)
        elif event.type is E.STEP_STARTED:
            blocks.add(event.step)
        elif event.type in (E.STEP_WAITING, E.APPROVAL_REQUESTED):
            started_at.setdefault(event.step, event.at)
        elif event.type in (E.STEP_COMPLETED, E.STEP_FAILED) and event.step:
            is_block = event.step in blocks
            count = count_of(event, MEASURES[event.type], is_block, started_at.get(event.step))
            counts += [count] if count else []
    return counts[:closed]
