"""An upgrade gives the runs of earlier releases the search terms and the counts of new ones."""

from collections import Counter

import pytest

from sagactl.engine.local.source import JournalSource
from sagactl.engine.run import split_at_last_rest
from sagactl.engine.tally import count_steps
from sagactl.journal.reader import Reader
from sagactl.journal.search import counts
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import saga_names
from sagactl.journal.search.questions import questions_of, soonest_asking
from sagactl.journal.writer import Writer
from tests.journal.stores.test_set_up import alter, contents
from tests.upgrades.test_recordings import runs as runs

SLOW = pytest.mark.slow


def cases_found(source, runs, text=None, **others):
    ids = {record.id for record, _ in source.search(Filters(text=text, **others), 0)}
    return {case for case, run in runs.items() if run["id"] in ids}


@pytest.mark.parametrize(
    ("version", "form"),
    [
        (1, "sqlite"),
        pytest.param(2, "sqlite", marks=SLOW),
        pytest.param(1, "postgres", marks=SLOW),
        pytest.param(2, "postgres", marks=SLOW),
    ],
)
def test_a_reader_finds_what_it_did_and_a_writer_adds_the_rest(cli, runs, version):
    address, before = str(cli.journal), contents(str(cli.journal))
    with Reader.open(address) as reader:
        source = JournalSource(reader)
        assert cases_found(source, runs, "case=waiting") == {"waiting"}
        assert cases_found(source, runs, inputs=(("case", "stuck"),)) == {"stuck"}
        assert cases_found(source, runs, "small") == set()
        failed = cases_found(source, runs, "cars[0] (small): HTTP")
        assert "compensated" in failed
    assert "no run 'zzz'" in cli("history", "zzz", code=2).stderr
    assert contents(address) == before

    with Writer(address) as writer:
        source = JournalSource(writer)
        looped = {c for c, run in runs.items() if "small" in [s.get("item") for s in run["steps"]]}
        assert cases_found(source, runs, "SMALL") == looped != set()
        assert cases_found(source, runs, "cars[0] (small): HTTP") == failed
        assert cases_found(source, runs, "case=Waiting") == {"waiting"}
        assert cases_found(source, runs, "Asks: Go on?") == {"waiting"}
        assert "completed" in cases_found(source, runs, "room: r7")
        for hidden in ("864197523", "first+line"):
            assert cases_found(source, runs, hidden) == set()

        expected = Counter()
        for record in writer.runs("is_drill = 0"):
            run = source.inspect(record)
            tally = count_steps(run.state, split_at_last_rest(run.events)[0])
            expected.update((record.saga, *count) for count in tally)
        rows = writer.rows("SELECT saga, day, step, measure, bucket, count FROM step_counts")
        assert {row[:-1]: row[-1] for row in rows} == expected
        if version == 2:
            assert "rejected" in cases_found(source, runs, step=("gate", "failed"))


@pytest.mark.parametrize(("version", "form"), [(1, "sqlite")])
def test_a_damaged_run_does_not_hold_up_the_upgrade(cli, runs):
    damage = f"""UPDATE runs SET inputs = '[' WHERE id = '{runs["stuck"]["id"]}';
        INSERT INTO events SELECT number, 999, 0, 'step_failed', 'a', '{{' FROM runs
        WHERE id = '{runs["paused"]["id"]}'"""
    alter(str(cli.journal), damage, None)
    with Writer(str(cli.journal)) as writer:
        source = JournalSource(writer)
        assert cases_found(source, runs, "case=paused") == {"paused"}
        assert "waiting" in cases_found(source, runs, "small")


@pytest.mark.parametrize(
    ("version", "form"), [(1, "sqlite"), pytest.param(1, "postgres", marks=SLOW)]
)
def test_a_reader_of_format_1_gets_the_answers_that_the_upgrade_gives(cli, runs):
    def answers(reader):
        records, source = reader.newest(100), JournalSource(reader)
        asking = questions_of(reader, records, 0)
        assert asking
        return [
            records,
            asking,
            soonest_asking(reader, 0, 9),
            saga_names(reader),
            counts.asking_runs(reader, None),
            counts.needing_a_person(reader, 0, 99),
            sorted(counts.unfinished_runs(reader, 3600, None, 3600)),
            cases_found(source, runs, "HTTP 4"),
            cases_found(source, runs, "stuck", since=1, statuses=frozenset({"stuck", "asking"})),
        ]

    refusal = cli("history", "--csv", "--step", "gate=failed", code=2)
    assert "has no index of steps yet" in refusal.stderr
    assert refusal.stdout == ""
    with Reader.open(str(cli.journal)) as reader:
        before = answers(reader)
        with Writer(str(cli.journal)) as writer:
            assert answers(writer) == answers(reader) == before
