"""Works out from a journal of format 1 what the tables and columns of format 2 hold.

A writer stores the results as it upgrades the journal. A reader asks for them in each query.
"""

from contextlib import suppress

from sagactl.core.values.model import from_stored_json
from sagactl.journal.records import CREATED_SECOND, read_event
from sagactl.journal.search.indexes import DAY_S, HOUR_S, INSERT_TROUBLE, measure_of, pattern_of
from sagactl.journal.store import Row, Store, Tables

STARTED_AT = """(SELECT at FROM events WHERE events.run = runs.number AND type = 'run_started'
    ORDER BY seq LIMIT 1)"""
OPEN_QUESTIONS = """SELECT run, step, seq FROM runs CROSS JOIN events e
    WHERE status IN ('running', 'compensating', 'waiting', 'paused', 'stuck')
    AND run = number AND type = 'approval_requested' AND NOT EXISTS (
        SELECT 1 FROM events later WHERE later.run = e.run AND later.seq > e.seq
        AND later.step = e.step)"""
ERROR_TEXTS = "SELECT DISTINCT text FROM errors"
_HOURS = f"""INSERT INTO hours SELECT {CREATED_SECOND} / {HOUR_S}, min(number), max(number)
    FROM runs WHERE 1 = 1 GROUP BY 1
    ON CONFLICT (hour) DO UPDATE SET last_run = excluded.last_run"""
_TROUBLED_EVENTS = """SELECT saga, run, seq, at, type, step, data FROM events CROSS JOIN runs
    WHERE number = run AND is_drill = 0 AND (
        type IN ('step_failed', 'step_stuck', 'step_compensated')
        OR type = 'attempt_started' AND data LIKE '%"attempt":2%')"""


def input_names(db: Store | Tables) -> list[Row]:
    """The runs of one definition have the same inputs, so only its last run is read."""
    sql = """SELECT inputs FROM runs
        WHERE number IN (SELECT max(number) FROM runs GROUP BY definition)"""
    names = set[str]()
    for (text,) in db.rows(sql):
        with suppress(ValueError, TypeError):  # A damaged run must not hide the others.
            names.update(from_stored_json(text))
    return list(zip(names))


def fill_format_2(db: Tables) -> None:
    db.execute(f"UPDATE runs SET started_at = {STARTED_AT}")
    db.execute(_HOURS)
    db.execute(f"INSERT INTO error_texts {ERROR_TEXTS}")
    db.execute(f"INSERT INTO questions {OPEN_QUESTIONS}")
    db.executemany("INSERT INTO input_names VALUES (?)", input_names(db))
    troubles: list[Row] = []
    for saga, run, *row in db.rows(_TROUBLED_EVENTS):
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # A damaged run.
            if measure := measure_of(event := read_event(*row)):
                step = pattern_of(str(event.step))
                troubles.append((step, measure, saga, run, int(event.at // DAY_S)))
    db.executemany(INSERT_TROUBLE, troubles)
