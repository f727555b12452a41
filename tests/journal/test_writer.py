"""Ownership, and commits that several runs share."""

import asyncio
import math
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from sagactl.core.events import Event, EventType
from sagactl.core.notices import Compensate
from sagactl.errors import BusyError, JournalError
from sagactl.journal.group_commit import GroupCommit
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, StatusRow, event_row
from sagactl.journal.writer import Append, RunBusyError, Writer


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "journal.db")


@pytest.fixture
def writer(path):
    with Writer(path) as writer:
        yield writer


def new_run(writer, name="a"):
    return writer.create(RunRecord(0, name, "saga", 1, "{}", "trace", 0.0, 0.0))


def event(seq=1):
    return Event(seq, 0.0, EventType.RUN_STARTED, None, {})


def commit_at_once(writer, appends):
    """What came of each append, and how many transactions they took."""
    transactions = []

    async def main():
        commits = GroupCommit(writer, transactions.append)
        return await asyncio.gather(*map(commits.commit, appends), return_exceptions=True)

    return asyncio.run(main()), len(transactions)


def test_the_journal_is_private_synced_and_append_only(writer, tmp_path):
    writer.append([Append(new_run(writer), [event()])])
    assert writer.rows("SELECT * FROM pragma_journal_mode, pragma_synchronous") == [("wal", 2)]
    assert not any(stat.S_IMODE(file.stat().st_mode) & 0o077 for file in tmp_path.rglob("*"))
    with pytest.raises(JournalError, match="append-only"), writer.store.transaction():
        writer.store.execute("UPDATE events SET at = 1")


def test_a_run_can_be_claimed_only_once_its_owner_is_gone(writer, path):
    with Writer(path) as owner:
        run = new_run(owner)
        with pytest.raises(RunBusyError):
            writer.claim(run)
    assert writer.claim(run).epoch == run.epoch + 1


def test_appends_of_one_turn_share_a_transaction(writer, path):
    runs = [new_run(writer, str(number)) for number in range(20)]
    assert commit_at_once(writer, [Append(run, [event()]) for run in runs]) == ([math.inf] * 20, 1)
    with Reader.open(path) as reader:
        assert [reader.events(run) for run in runs] == [[event()]] * 20


def test_an_append_from_an_old_epoch_writes_nothing_and_spares_its_group(writer, path):
    lost, kept = new_run(writer, "lost"), new_run(writer, "kept")
    writer.release(lost)
    done = StatusRow("completed", None, None)
    with Writer(path) as rival:
        rival.claim(lost)
        (refusal, success), _ = commit_at_once(
            writer, [Append(run, [event()], done) for run in (lost, kept)]
        )
        writer.release(lost)
        assert writer.run(lost.number).owner == rival.owner
    assert isinstance(refusal, BusyError) and success == math.inf
    assert (writer.events(lost), writer.run(lost.number).status) == ([], "queued")
    assert (writer.events(kept), writer.run(kept.number).status) == ([event()], "completed")


def test_a_failed_commit_fails_its_whole_group_and_leaves_the_journal_usable(writer):
    sound, broken = new_run(writer, "sound"), new_run(writer, "broken")
    results, _ = commit_at_once(writer, [Append(sound, [event()]), Append(broken, [event()] * 2)])
    assert [type(result) for result in results] == [JournalError] * 2
    assert writer.events(sound) == []
    assert commit_at_once(writer, [Append(sound, [event()])]) == ([math.inf], 1)


def test_a_run_is_not_let_go_while_a_message_waits_for_it(writer):
    run, done = new_run(writer), StatusRow("completed", None, None)
    message = writer.post(run, Compensate("ada", False))
    (waiting,) = writer.append([Append(run, [event()], done, release=True)]).inbox
    assert waiting.request == Compensate("ada", False)
    assert writer.is_driven(writer.run(run.number))

    assert writer.append([Append(run, [event(2)], done, [message], release=True)]).inbox == []
    assert writer.post(run, Compensate("ada", False)) is None


def test_an_open_read_holds_up_no_write(writer, path):
    run = new_run(writer)
    with Reader.open(path) as reader:
        reader.rows("BEGIN")
        assert reader.events(run) == []
        writer.append([Append(run, [event()])])
    assert writer.events(run) == [event()]


def test_an_open_write_holds_up_no_inspection(cli, writer):
    with writer.store.transaction():
        assert cli("history", "--json", code=0).json == []


def test_the_one_file_is_whole_after_a_run_though_a_reader_is_connected(cli, tmp_path):
    Writer(str(cli.journal)).close()
    with closing(sqlite3.connect(cli.journal)) as connected:
        connected.execute("SELECT * FROM runs").fetchall()
        cli.run("steps: [{id: a, shell: 'true'}]", code=0)
        artifact = shutil.copy(cli.journal, tmp_path / "artifact.db")
    with Reader.open(str(artifact)) as reader:
        assert reader.events(reader.find("last"))[-1].type is EventType.RUN_COMPLETED


def test_a_usual_commit_holds_the_lock_for_two_statements_and_no_encoding(writer, monkeypatch):
    runs, statements = [new_run(writer, str(number)) for number in range(20)], []

    def encode(*arguments):
        assert not writer.store.in_transaction
        return event_row(*arguments)

    monkeypatch.setattr("sagactl.journal.writer.event_row", encode)
    writer.store._connection.set_trace_callback(statements.append)
    writer.append([Append(run, [event()]) for run in runs])
    verbs = [statement.split()[0] for statement in statements]
    assert verbs == ["BEGIN", "SELECT", *["INSERT"] * 20, "COMMIT"]
