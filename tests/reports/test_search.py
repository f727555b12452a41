"""`search` against a plain filter over the same runs."""

import json
import random
from typing import NamedTuple

import pytest
from msgspec.structs import asdict, replace

from sagactl.core.events import Event, EventType
from sagactl.core.identity import Identity, id_in_hex, spell_id
from sagactl.journal.pruning import prune
from sagactl.journal.records import RunRecord, StatusRow
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import Span, search
from sagactl.journal.search.indexes import StepCount
from sagactl.journal.writer import Append, Writer

STORED = "queued running compensating waiting paused stuck compensated abandoned".split()
ERRORS = ["HTTP 409 Sold out", "disk 100% full", "disk 1000 full", "no_room", "no room", "C:\\É"]
PIECES = ["sold OUT", "100%", "no_r", "disk", "\\é", "pay: ", "absent"]
JOINED_TRACE = "ab" * 16
DAY = 86400


class Known(NamedTuple):
    record: RunRecord
    status: str
    errors: list[str]


@pytest.fixture
def writer(tmp_path):
    with Writer(str(tmp_path / "journal.db")) as writer:
        yield writer


def add_run(writer, chance, inputs, at=0.0):
    run_id = spell_id(chance.getrandbits(60))
    trace_id = JOINED_TRACE if chance.random() < 0.1 else id_in_hex(run_id) + "f" * 17
    saga, batch = chance.choice("aaaabbc"), chance.choice([None, None, 1, 2])
    new = RunRecord(0, run_id, saga, 1, json.dumps(inputs), trace_id, at, at, batch=batch)
    record = writer.create(replace(new, key=chance.choice([None, f"Key-{at}"])))
    status, is_live = chance.choice(STORED + ["completed"] * 10), chance.random() < 0.5
    errors = chance.sample(ERRORS, chance.choice([0, 0, 1, 3]))
    events = [Event(1, at, EventType.RUN_STARTED, None, {})] + [
        Event(seq, at, EventType.ATTEMPT_FAILED, "pay", {"error": error})
        for seq, error in enumerate(errors, 2)
    ]
    writer.append([Append(record, events, StatusRow(status, None, None), release=not is_live)])
    is_interrupted = status in ("running", "compensating") and not is_live
    return Known(record, "interrupted" if is_interrupted else status, errors)


def names_of(run):
    key = Identity(run.id, run.trace_id).key("pay", "forward")
    traceparent = f"00-{run.trace_id}-{'1' * 16}-01"
    return [run.id, key, key.upper(), run.trace_id, traceparent, *filter(None, [run.key])]


def matches(known, filters):
    run, text = known.record, filters.text
    return (
        (not filters.statuses or known.status in filters.statuses)
        and filters.saga in (None, run.saga)
        and filters.batch in (None, run.batch)
        and run.created_at >= (filters.since or 0)
        and run.created_at < (filters.until or 9 * DAY)
        and all(str(json.loads(run.inputs)[name]) == value for name, value in filters.inputs)
        and (
            text is None
            or text in names_of(run)
            or any(text.lower() in f"pay: {error}".lower() for error in known.errors)
        )
    )


def test_any_mix_of_filters_finds_what_a_plain_filter_finds(writer):
    chance = random.Random(5)
    with writer.store.transaction():
        runs = [
            # Some are out of order, as imported runs are.
            add_run(writer, chance, {"n": n % 7, "who": chance.choice("xxxy")}, at + n / 1000)
            for n in range(300)
            for at in [n * 900 if chance.random() < 0.9 else chance.uniform(0, 3 * DAY)]
        ]
    answered = 0
    for _ in range(500):
        choices = {
            "statuses": frozenset(chance.sample([*STORED, "completed", "interrupted"], 3)),
            "saga": chance.choice("abcd"),
            "since": chance.uniform(0, 3.3 * DAY),
            "until": chance.uniform(0, 3.3 * DAY),
            "inputs": (("who", chance.choice("xy")), ("n", "3"))[: chance.choice([1, 2])],
            "text": chance.choice(chance.choice([PIECES, names_of(chance.choice(runs).record)])),
            "batch": chance.choice([1, 2]),
        }
        filters = Filters(**dict(chance.sample(list(choices.items()), chance.randint(0, 4))))
        limit = chance.choice([0, 10**30, 1, 30])
        wanted = [(k.record.id, k.status) for k in reversed(runs) if matches(k, filters)]
        found = [(run.id, status) for run, status in search(writer, filters, limit)]
        assert found == wanted[: limit or None], filters
        span = Span(chance.randint(0, 100), chance.randint(100, 300), is_oldest_first=True)
        inside = {known.record.id for known in runs[max(span.first - 1, 0) : span.last]}
        assert [run.id for run, _ in search(writer, filters, 0, span)] == [
            run_id for run_id, _ in reversed(wanted) if run_id in inside
        ]
        answered += bool(found)
    assert answered > 250


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "true"),
        (None, "null"),
        (2.5, "2.5"),
        ("007", "007"),
        ("[1, 2]", "[1, 2]"),
        ("[draft", "[draft"),
        ({"a": "é", "b": [1, 2]}, '{"b":[1,2], "a": "é"}'),
    ],
)
def test_an_input_is_found_by_the_text_that_would_give_it(writer, value, text):
    chance = random.Random(0)
    wanted, _ = add_run(writer, chance, {"v": value}), add_run(writer, chance, {"v": 7}, 1)
    pasted = [Filters(text=form) for form in (text, f"v={text}", f'"v": {text}')]
    for filters in (Filters(inputs=(("v", text),)), *pasted):
        assert [run.id for run, _ in search(writer, filters, 0)] == [wanted.record.id]


@pytest.mark.parametrize(
    "form",
    [
        "{id:.4}",
        "run {id} is stuck",
        "http://127.0.0.1:7242/runs/{id}",
        "Idempotency-Key: {call}",
        '"saga-forward-key": "{call}",',
        "POST /pay 504 key={call} 31ms",
        "traceparent: 00-{trace_id}-1111111111111111-01",
        "`{key}`",
        "key: {key}",
        "pay: exit 1: ERROR: no such card",
        r"pay: exit 1: \x1b[31mERROR\x1b[0m: no\nsuch ca…",
    ],
)
def test_a_run_is_found_by_what_a_log_or_a_page_shows_of_it(writer, form):
    for number in (1, 2):
        run_id = spell_id(number * 7**21)
        new = RunRecord(0, run_id, "s", 1, "{}", id_in_hex(run_id) + "f" * 17, 0, 0)
        run = writer.create(replace(new, key=f"order {number}"))
    error = {"error": "exit 1: \x1b[31mERROR\x1b[0m: no\nsuch  card"}
    writer.append([Append(run, [Event(1, 0, EventType.ATTEMPT_FAILED, "pay", error)])])
    text = form.format(call=Identity(run.id, run.trace_id).key("pay", "forward"), **asdict(run))
    assert [found.id for found, _ in search(writer, Filters(text=text), 0)] == [run.id]


def test_pruning_leaves_nothing_of_a_run_in_the_indexes(writer):
    for name, at in (("old", 0), ("new", 9)):
        run = writer.create(RunRecord(0, name, "s", 1, "{}", "", at, at))
        events = [
            Event(seq, at, EventType.STEP_FAILED, "pay", {"error": error})
            for seq, error in enumerate(["shared", name], 1)
        ]
        done, tally = StatusRow("compensated", None, None), [StepCount(0, "pay", "failed", 0)]
        writer.append([Append(run, events, done, (), True, tally)])
    assert len(list(prune(writer, 5))) == 1
    assert writer.rows("SELECT text FROM error_texts") == [("pay: new",), ("pay: shared",)]
    assert writer.rows("SELECT run FROM step_runs") == [(run.number,)]


@pytest.mark.parametrize(
    "filters",
    [
        Filters(inputs=(("plan", "basic"), ("n", "0"))),
        Filters(frozenset({"completed", "compensated"}), inputs=(("n", "0"),)),
        Filters(saga="rare", inputs=(("plan", "basic"),)),
        Filters(frozenset({"compensated"}), saga="rare"),
    ],
)
def test_a_search_reads_only_the_runs_of_its_narrowest_filter(writer, filters, monkeypatch):
    monkeypatch.setattr("sagactl.journal.search.finding._BROAD", 10)
    with writer.store.transaction():
        for n in range(2000):
            saga, inputs = "common" if n else "rare", json.dumps({"plan": "basic", "n": n})
            writer.insert(RunRecord(0, spell_id(n), saga, 1, inputs, "", 0, 0, "compensated"))
    instructions = []
    writer.store.execute("").connection.set_progress_handler(lambda: instructions.append(1), 1)
    assert [run.saga for run, _ in search(writer, filters, 20)] == ["rare"]
    assert len(instructions) < 2000
