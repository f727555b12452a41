"""The journal's own interface means the same on both databases."""

import json
import random

import pytest

from sagactl.core.notices import Compensate
from sagactl.errors import JournalError, UsageError
from sagactl.journal import batches, pruning
from sagactl.journal.reader import KeyUsedError, Reader
from sagactl.journal.records import BatchRecord, StatusRow
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import search
from sagactl.journal.writer import Append, LockHeldError, RunBusyError, Writer
from sagactl.reports import stats
from tests.journal.stores.journals import event, on_both, record

pytestmark = on_both
DONE = StatusRow("completed", None, None)


@pytest.fixture
def writer(address):
    with Writer(address) as writer:
        yield writer


def finish(writer, run, standing=DONE):
    writer.append([Append(run, [event()], standing, release=True)])


def found(reader, **filters):
    return [run.id for run, _ in search(reader, Filters(**filters), 0)]


def test_runs_and_events_come_back_exactly(writer, address):
    run = writer.create(record("a", key="clé ? %s $1 '", created_at=1.7e9 + 1 / 3))
    events = [event(1, text="\0 \udcff ☃ \\ ' ?", big=2**80), event(2, text="x" * 2**20)]
    writer.append([Append(run, events)])
    with Reader.open(address) as reader:
        assert (reader.find("A"), reader.events(run)) == (run, events)
        assert reader.events(run, after=1) == events[1:]


def test_events_cannot_be_changed_and_a_failed_commit_leaves_nothing(writer):
    run = writer.create(record())
    with pytest.raises(JournalError):
        writer.append([Append(run, [event(), event()], DONE)])
    assert (writer.events(run), writer.run(run.number)) == ([], run)
    finish(writer, run)
    with pytest.raises(JournalError, match="append-only"), writer.store.transaction():
        writer.store.execute("UPDATE events SET at = 1")


def test_a_run_has_one_owner_and_an_old_epoch_writes_nothing(writer, address):
    lost, kept = writer.create(record("lost")), writer.create(record("kept"))
    with Writer(address) as rival:
        with pytest.raises(RunBusyError):
            rival.claim(lost)
        writer.release(lost)
        assert [run.id for run in rival.claim_idle(rival.runs("1 = 1"))] == ["lost"]
        appended = writer.append([Append(run, [event()], DONE) for run in (lost, kept)])
    assert appended.lost == {lost.number}
    assert (writer.events(lost), writer.events(kept)) == ([], [event()])
    assert writer.claim(lost).epoch == 3


def test_a_lock_is_held_until_its_run_finishes(writer):
    first = writer.create(record("a", lock="db"))
    with pytest.raises(LockHeldError):
        writer.create(record("b", lock="db"))
    finish(writer, first)
    finish(writer, writer.create(record("c", lock="db")))
    with pytest.raises(UsageError, match="--force"):
        writer.claim(first)
    assert found(writer) == ["c", "a"]


def test_a_key_stands_for_one_run_even_once_it_is_pruned(writer):
    run = writer.create(record("a", key="k"))
    assert writer.create(record("b", key="k")) == run
    with pytest.raises(UsageError, match="other inputs"):
        writer.create(record("c", key="k", inputs='{"n": 1}'))
    finish(writer, run)
    assert [len(runs) for runs in pruning.prune(writer, before=1)] == [1]
    with pytest.raises(KeyUsedError):
        writer.create(record("d", key="k"))
    assert (found(writer), writer.events(run)) == ([], [])


def test_a_message_keeps_its_run_owned_until_it_is_answered(writer):
    run = writer.create(record())
    message = writer.post(run, Compensate("ada", False))
    (waiting,) = writer.append([Append(run, [event()], DONE, release=True)]).inbox
    assert waiting.request == Compensate("ada", False)
    assert writer.is_driven(writer.run(run.number))
    assert writer.append([Append(run, [event(2)], DONE, [message], release=True)]).inbox == []
    assert writer.post(run, Compensate("ada", False)) is None


def test_what_is_due_comes_most_urgent_first(writer):
    writer.create(record("queued"), queue=True)
    writer.create(record("owned"))
    for name, due_at in (("waiting", 5), ("stuck", 5), ("paused", None), ("running", None)):
        finish(writer, writer.create(record(name)), StatusRow(name, None, due_at))
    assert [run.id for run in writer.due(4)] == ["running", "queued"]
    assert [run.id for run in writer.due(5)] == ["running", "stuck", "waiting", "queued"]


def test_a_batch_is_queued_in_order_and_leaves_out_keys_that_have_runs(writer):
    def row(n, name="row"):
        return record(f"{name}{n}", key=f"k{n}", inputs=json.dumps({"n": n}), line=n)

    finish(writer, writer.create(row(3, "pruned")))
    list(pruning.prune(writer, before=1))
    earlier = writer.create(row(700, "earlier"))
    new = BatchRecord(0, "b", "saga", "digest", 4, 0.0)
    batch, known, pruned = batches.enqueue(writer, new, lambda: map(row, range(1100)), None)
    assert (known, pruned) == ([earlier.number], {"completed": 1})
    lines = [run.line for run in writer.oldest_first("batch = ?", [batch.number])]
    assert lines == [n for n in range(1100) if n not in (3, 700)]
    assert found(writer, inputs=(("n", "1099"),), batch=batch.number) == ["row1099"]


def test_any_error_can_be_stored_and_is_searched_for_literally(writer):
    chance = random.Random(0)
    noise = "".join(chr(chance.randrange(0xDC80, 0xDD00)) for _ in range(600))
    for name, error in (("a", "100% FULL_é\\"), ("b", "1000 fullxé"), ("c", f"\0{noise}")):
        writer.append([Append(writer.create(record(name)), [event(error=error)])])
    assert found(writer, text="100% full_É\\") == ["a"]
    assert found(writer, text="full") == ["b", "a"]
    assert found(writer, text="\0") == ["c"]


def test_a_run_counts_in_the_hour_of_its_creation_to_the_last_instant(writer):
    finish(writer, writer.create(record("a", created_at=7199.9)))
    writer.create(record("b", created_at=7199.9))
    counts = stats.run_counts(writer, None, 3600)
    assert counts == [(3600, "saga", "completed", 1), (3600, "saga", "queued", 1)]


def test_an_open_write_holds_up_no_read_and_is_not_seen(writer, address):
    with writer.store.transaction(), Reader.open(address) as reader:
        writer.insert(record())
        assert (found(writer), found(reader)) == (["a"], [])
