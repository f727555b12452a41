"""Fills a journal with a year of runs, by copying a few real ones in bulk."""

import json
import random
import sqlite3
import time
from contextlib import closing

from sagactl.core.identity import spell_id
from sagactl.engine.run import Replayer
from sagactl.engine.tally import count_steps
from sagactl.journal.reader import Reader
from sagactl.journal.search.indexes import DAY_S, HOUR_S
from sagactl.journal.search.terms import value_term
from sagactl.journal.writer import Writer

YEAR_S = 365 * DAY_S
BATCH, BATCH_ROWS = "batch0000000", 600
# The saga, the `plan` input, the exit code that it leads to, and how many of 10,000 runs are so.
KINDS = [
    ("order", "basic", 0, 5600),
    ("order", "withdrawn", 3, 380),
    ("order", "legacy", 4, 5),
    ("signup", "basic", 0, 2880),
    ("signup", "withdrawn", 3, 110),
    ("signup", "legacy", 4, 5),
    ("backup", "basic", 0, 1000),
    ("deploy", "basic", 0, 15),
    ("deploy", "withdrawn", 3, 5),
]
STEPS = [
    {
        "id": "reserve",
        "shell": "true",
        "compensate": {"shell": '[ "$INPUT_PLAN" != legacy ] || { echo locked >&2; exit 1; }'},
        "compensation_retry": {"attempts": 2, "backoff": "1ms"},
    },
    {"id": "charge", "shell": '[ "$INPUT_PLAN" = basic ] || { echo declined >&2; exit 1; }'},
]

# A copy takes 2 ** (slowness / 4) times as long, which moves its durations up so many classes.
_COPY = f"""
INSERT INTO definitions SELECT * FROM real.definitions;
INSERT INTO runs (number, id, saga, definition, inputs, trace_id, created_at, updated_at, status,
        error, due_at, key, is_drill, epoch, started_at)
    SELECT c.number, c.id, saga, definition, replace(inputs, 'CUSTOMER', 'c' || c.number),
        c.digits || substr(trace_id, 16), c.at, c.at + (updated_at - created_at) * scale, status,
        error, c.at + due_at - created_at, replace(key, 'CUSTOMER', 'c' || c.number), 0, epoch, c.at
    FROM copies c CROSS JOIN real.runs r ON r.number = model;
INSERT INTO events
    SELECT c.number, seq, c.at + (e.at - created_at) * scale, type, step,
        replace(data, old_key, new_key)
    FROM copies c CROSS JOIN models m ON m.number = model CROSS JOIN real.events e ON run = model;
INSERT INTO errors SELECT number, text FROM copies CROSS JOIN real.errors ON run = model;
INSERT INTO terms
    SELECT term, number FROM copies
    UNION ALL SELECT plan, c.number FROM copies c CROSS JOIN models m ON m.number = model
    ORDER BY 1, 2;
INSERT INTO hours SELECT CAST(at AS INT) / {HOUR_S}, min(number), max(number)
    FROM copies GROUP BY 1;
INSERT INTO error_texts SELECT * FROM real.error_texts;
INSERT INTO input_names SELECT * FROM real.input_names;
INSERT INTO step_runs
    SELECT DISTINCT step, measure, saga, number, CAST(at AS INT) / {DAY_S}
    FROM copies JOIN tallies USING (model) WHERE measure != 'completed';
INSERT INTO batches (number, id, saga, digest, created_at, concurrency, paused)
    SELECT 1, '{BATCH}', 'order', '', at, 16, 0
    FROM copies WHERE number = (SELECT max(number) FROM copies) / 4;
UPDATE main.runs SET batch = 1, line = number - first + 2
    FROM (SELECT max(number) / 4 AS first FROM copies)
    WHERE number BETWEEN first AND first + {BATCH_ROWS - 1};
INSERT INTO run_counts
    SELECT CAST(created_at AS INT) / {HOUR_S}, saga, status, count(*) FROM main.runs
    WHERE status != 'stuck' GROUP BY 1, 2, 3;
INSERT INTO step_counts
    SELECT day, saga, step, measure, (bucket + slowness) * (measure = 'completed'), sum(count)
    FROM (
        SELECT CAST(at AS INT) / {DAY_S} AS day, model, slowness, count(*) AS count
        FROM copies GROUP BY 1, 2, 3
    ) JOIN tallies USING (model) GROUP BY 1, 2, 3, 4, 5;
"""


def real_runs(bench):
    """A journal with one run of each kind."""
    journal = bench.fresh(".db")
    for name, plan, code, _ in KINDS:
        saga = {"name": name, "inputs": {"customer": {}, "plan": {}}, "steps": STEPS}
        (file := bench.fresh(".yaml")).write_text(json.dumps(saga))
        key = ["--key", f"{plan}-CUSTOMER"] * (name == "order")
        inputs = ["-i", "customer=CUSTOMER", "-i", f"plan={plan}"]
        bench.sagactl("run", file, *inputs, *key, journal=journal, code=code)
    return journal


def copy_runs(real, journal, count):
    Writer(str(journal)).close()
    with closing(sqlite3.connect(journal)) as db:
        for setting in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -500000"):
            db.execute(f"PRAGMA {setting}")
        db.execute("ATTACH ? AS real", [str(real)])
        db.executescript(
            """CREATE TEMP TABLE models (number INTEGER PRIMARY KEY, created_at, old_key, plan);
            CREATE TEMP TABLE tallies (model, saga, step, measure, bucket);
            CREATE TEMP TABLE copies (
                number INTEGER PRIMARY KEY, model, id, digits, new_key, at, slowness, scale, term
            )"""
        )
        with Reader.open(str(real)) as reader:
            for record in reader.runs("1 = 1"):
                _describe(db, reader, record)
        db.executemany("INSERT INTO copies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", _copies(count))
        db.executescript(_COPY)
        db.execute("PRAGMA main.journal_mode = WAL")
    return journal


def _describe(db, reader, record):
    plan = value_term("plan", json.loads(record.inputs)["plan"])
    model = record.number, record.created_at, _start_of_keys(record.trace_id), plan
    db.execute("INSERT INTO models VALUES (?, ?, ?, ?)", model)
    counts = count_steps(Replayer(reader).to_inspect(record).state, reader.events(record))
    tallies = [(record.number, record.saga, *count[1:]) for count in counts]
    db.executemany("INSERT INTO tallies VALUES (?, ?, ?, ?, ?)", tallies)


def _copies(count):
    chance, first_at = random.Random(1), time.time() - YEAR_S - 60
    numbers = range(1, len(KINDS) + 1)
    # Even a small journal has each kind.
    models = chance.choices(numbers, [kind[3] for kind in KINDS], k=count - len(KINDS))
    for number, model in enumerate([*numbers, *models], 1):
        bits, slowness = chance.getrandbits(60), chance.getrandbits(4)
        digits, at = f"{bits:015x}", first_at + number / count * YEAR_S
        names = spell_id(bits), digits, _start_of_keys(digits)
        term = value_term("customer", f"c{number}")
        yield number, model, *names, at, slowness, 2 ** (slowness / 4), term


def _start_of_keys(digits):
    return f"{digits[:8]}-{digits[8:12]}-8{digits[12:15]}"
