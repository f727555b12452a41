import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.choreography.stage import HOTEL, Stage
from tests.choreography.stream import NAME, cloud_event
from tests.support.cli import Cli, wait_until
from tests.support.processes import HELD, held_pid, kill, let_go

ADA = {"guest": "ada"}


def test_a_new_listener_starts_from_the_first_event_and_ignores_extra_data(
    cli, stage, stream, hotel
):
    stream.send("Flown", "a", ADA | {"seat": "12A"})
    stream.send("Flown", None, {"guest": "bob"}, id="from-outside")
    stream.send("Unrelated", "c", {"guest": "cy"})
    listener = stage.listen(hotel)
    assert stage.settle() == {"completed": 2}
    assert {run.key: json.loads(run.inputs) for run in stage.runs()} == {
        "correlation:a": {"guest": "ada", "nights": 1},
        "correlation:from-outside@/tests": {"guest": "bob", "nights": 1},
    }
    listener.terminate()
    assert listener.wait(60) == 0
    assert listener.said().endswith("stopped; 2 completed\n")


@pytest.mark.slow
def test_an_event_is_acknowledged_only_once_it_is_journaled(cli, stage, stream, hotel):
    listener = stage.listen(hotel)
    stage.settle()
    with closing(sqlite3.connect(cli.journal, isolation_level=None)) as journal:
        refusal = "BEFORE INSERT ON runs BEGIN SELECT RAISE(ABORT, 'disk full'); END"
        journal.execute(f"CREATE TRIGGER refuse {refusal}")
        stream.send("Flown", "a", ADA)
        assert listener.wait(60) == 1
        assert sum(consumer.num_ack_pending for consumer in stream.consumers()) == 1
        journal.execute("DROP TRIGGER refuse")
    stage.listen(hotel)
    assert stage.settle() == {"completed": 1}
    assert cli.lines("log") == ["book ada"]


def test_duplicates_that_the_broker_lets_through_do_nothing_even_after_a_prune(
    cli, stage, stream, hotel
):
    stage.listen(hotel)
    starts = [("Flown", cloud_event("Flown", name, {"guest": name})) for name in ("ada", "bob")]
    cancellation = ("Cancelled", cloud_event("Cancelled", "bob"))
    stream.send_raw(*starts, *starts)
    assert stage.settle() == {"completed": 2}
    stream.send_raw(cancellation, cancellation, *starts)
    assert stage.settle() == {"completed": 1, "compensated": 1}
    cli("prune", "--older-than", "0s", code=0)
    stream.send_raw(*starts, cancellation)
    assert stage.settle() == {}
    assert sorted(cli.lines("log")) == ["book ada", "book bob", "cancel bob"]
    assert stream.dead_letters() == []

    stream.send("Cancelled", "ada")
    assert "has been pruned" in wait_until(stream.dead_letters)[0]["reason"]


def test_a_cancellation_that_comes_before_its_start_blocks_it(cli, stage, stream, hotel):
    stage.listen(hotel)
    stream.send("Cancelled", "a")
    stage.settle()
    stream.send("Flown", "a", ADA)
    stream.send("Flown", "b", {"guest": "bob"})
    assert stage.settle() == {"completed": 1}
    assert cli.lines("log") == ["book bob"]
    assert stream.dead_letters() == []


def test_a_cancellation_unwinds_a_run_under_way_which_does_not_echo_it(cli, stage, stream):
    stage.listen(cli.write(HOTEL.replace('echo "book', f'{HELD}; echo "book')))
    stream.send("Flown", "a", ADA)
    held_pid(cli)
    stream.send("Cancelled", "a")
    wait_until(lambda: stream.is_drained(2))
    let_go(cli)
    assert stage.settle() == {"compensated": 1}
    assert cli.lines("log") == ["book ada", "cancel ada"]
    assert [event["type"] for event in stream.events()] == ["Flown", "Cancelled"]


@pytest.mark.slow
def test_a_cancellation_reaches_a_parked_run_that_was_started_by_hand_under_its_id(cli, stage):
    saga = HOTEL + "      - {id: stay, sleep: 1h}\n"
    cli.run(saga, "-i", "guest=ada", "--key", "correlation:order-7", code=5)
    stage.listen("saga.yaml")
    stage.stream.send("Cancelled", "order-7")
    assert stage.settle() == {"compensated": 1}
    assert cli.lines("log") == ["book ada", "cancel ada"]


@pytest.mark.slow
def test_runs_that_want_one_lock_take_turns(cli, stage, stream):
    stage.listen(cli.write(HOTEL + "    lock: desk\n"))
    stream.send_raw(*(("Flown", cloud_event("Flown", f"trip{n}", ADA)) for n in range(5)))
    assert stage.settle() == {"completed": 5}


@pytest.mark.slow
def test_listeners_share_a_journal_in_postgresql(tmp_path, nats, postgres):
    cli = Cli(tmp_path, postgres.new_database())
    try:
        stage = Stage(cli, nats)
        saga = cli.write(HOTEL)
        for _ in range(2):
            stage.listen(saga)
        stage.stream.send("Cancelled", "trip0")
        stage.settle()
        starts = [("Flown", cloud_event("Flown", f"trip{n}", ADA)) for n in range(20)]
        stage.stream.send_raw(*starts, ("Flown", b"{oops"), *starts)
        assert stage.settle() == {"completed": 19}
        stage.stream.send("Cancelled", "trip1")
        assert stage.settle() == {"completed": 18, "compensated": 1}
        assert "Flown -> hotel" in cli("history", "--find", "trip1").stdout
    finally:
        cli.stop()
    assert len(cli.lines("log")) == 20


def test_a_cancellation_for_a_run_past_its_pivot_is_a_dead_letter(cli, stage, stream):
    stage.listen(cli.write(HOTEL + "      - {id: charge, exec: ['true'], pivot: true}\n"))
    stream.send("Flown", "a", ADA)
    stage.settle()
    stream.send("Cancelled", "a")
    assert stage.settle() == {"completed": 1}
    [letter] = stream.dead_letters()
    assert letter["reason"].startswith(f"run {stage.runs()[0].id} cannot be undone: its pivot")
    assert cli.lines("log") == ["book ada"]


def test_events_that_cannot_be_used_are_dead_letters_and_block_nothing(cli, stage, stream, hotel):
    deep = json.loads("[" * 500 + "]" * 500)
    bad = [
        (b"{oops", "it is not JSON"),
        (b"", "it is not JSON"),
        (b"\xff" * 900_000, "it is not JSON"),
        (b"[" * 100_000, "it is not JSON"),
        (cloud_event("Flown", "n", {"guest": float("nan")}), "it is not JSON"),
        (ADA, "it is not a CloudEvent"),
        (cloud_event("Flown", "d", {"guest": deep}), "nested"),
        (cloud_event("Flown", "a\nb", ADA), "it needs a correlationid"),
        (cloud_event("Flown", "l", ["ada"]), "its data is not an object"),
        (cloud_event("Flown", "m"), "input guest: it is required"),
        (cloud_event("Flown", "s", ADA | {"nights": 0}), "input nights: 0 is less than"),
        (cloud_event("Flown", "a", {"guest": "eve"}), "a has already started a run with other"),
    ]
    stream.send("Flown", "a", ADA)
    stream.send_raw(*(("Flown", body) for body, _ in bad))
    stream.send("Flown", "b", {"guest": "bob"})
    listener = stage.listen(hotel, "--quiet")
    assert stage.settle() == {"completed": 2}
    letters = stream.dead_letters()
    for letter, (_, reason) in zip(letters, bad, strict=True):
        assert reason in letter["reason"]
        assert (
            f"#{letter['sequence']} went to sagactl.dead.hotel: {letter['reason']}"
            in listener.said()
        )
    del letters[0]["reason"]
    subject = "sagactl.events.Flown"
    assert letters[0] == {"saga": "hotel", "subject": subject, "sequence": 2, "event": "{oops"}

    stream.send("Cancelled", None)
    assert stage.settle() == {"completed": 2}
    assert "it needs a correlationid" in stream.dead_letters()[-1]["reason"]


def test_listeners_on_one_journal_share_the_work_and_take_over_from_a_dead_one(cli, stage, stream):
    saga = cli.write(HOTEL.replace('echo "book', f'{HELD}; echo "book'))
    listeners = [stage.listen(saga, "--concurrency", 1) for _ in range(2)]
    guests = [f"guest{number}" for number in range(6)]
    stream.send_raw(*[("Flown", cloud_event("Flown", g, {"guest": g})) for g in guests] * 2)
    wait_until(lambda: len(cli.lines("pids")) == 2)
    assert all("run started" in listener.said() for listener in listeners)
    kill(listeners[0])
    let_go(cli)
    assert stage.settle() == {"completed": 6}
    assert sorted(cli.lines("log")) == [f"book {guest}" for guest in guests]


@pytest.mark.slow
def test_a_listener_waits_out_a_broker_that_is_down_at_first_or_later(cli, nats, stage, hotel):
    nats.stop()
    listener = stage.listen(hotel)
    for outages in (1, 2):
        wait_until(lambda: "waiting for the broker" in listener.said().rpartition("listens for")[2])
        nats.start()
        stage.stream.send("Flown", f"trip{outages}", ADA)
        assert stage.settle() == {"completed": outages}
        nats.stop()
    listener.terminate()
    assert listener.wait(60) == 0
    assert "Traceback" not in listener.said()


@pytest.mark.parametrize("by_restart", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_stream_that_the_broker_has_lost_is_made_again(cli, nats, stage, hotel, by_restart):
    stream = stage.stream
    stage.listen(hotel)
    stream.send("Flown", "a", ADA)
    stage.settle()
    if by_restart:
        nats.stop()
        shutil.rmtree(cli.folder / "nats")
        nats.start()
    else:
        stream.do(lambda jetstream: jetstream.delete_stream(NAME))
    stage.settle()
    stream.send("Cancelled", "a")
    assert stage.settle() == {"compensated": 1}


@pytest.mark.slow
def test_a_damaged_run_stays_in_its_cascade_and_its_cancellation_stops_no_listener(cli, stage):
    run = cli.run(HOTEL, "-i", "guest=ada", "--key", "correlation:a", code=0).json["id"]
    with closing(sqlite3.connect(cli.journal, isolation_level=None)) as journal:
        journal.execute("UPDATE definitions SET body = '{'")
    assert run in cli("history", "--find", "a", code=0).stdout.partition("cascade")[2]
    listener = stage.listen("saga.yaml")
    stage.stream.send("Cancelled", "a")
    wait_until(lambda: f"run {run} is damaged" in listener.said())
    stage.stream.send("Flown", "b", {"guest": "bob"})
    wait_until(lambda: cli.lines("log") == ["book ada", "book bob"])


@pytest.mark.slow
def test_a_listener_that_has_lost_a_secret_leaves_the_run_to_another(cli, stage, stream):
    saga, file = cli.write(HOTEL + "    secrets: [TOKEN]\n"), cli.write("hunter2", "token")
    listener = stage.listen(saga, env={"TOKEN_FILE": str(file)})
    stage.settle()
    file.unlink()
    stream.send("Flown", "a", ADA)
    wait_until(lambda: "skipped run" in listener.said())
    stage.listen(saga, env={"TOKEN": "hunter2"})
    assert stage.settle() == {"completed": 1}


@pytest.mark.slow
def test_listen_refuses_what_it_could_not_serve(cli, hotel):
    plain = cli.write("steps: [{id: a, exec: ['true']}]")
    assert "nothing to listen for" in cli("listen", plain, code=2).stderr
    assert "also named 'hotel'" in cli("listen", hotel, hotel, code=2).stderr
    assert "--broker" in cli("listen", hotel, code=2).stderr
    assert not cli.journal.exists()
