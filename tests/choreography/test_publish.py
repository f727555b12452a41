import asyncio
import json
import re
import signal
import socket
import sqlite3
import struct
from contextlib import closing

import pytest

from tests.support.daemons import free_port, serving
from tests.support.processes import kill, read_until
from tests.support.terminal import Terminal

ORDER = """
    name: order desk
    steps:
      - id: take
        shell: echo taken >> log; echo 7
        compensate: none
      - id: announce
        publish:
          event: order.Taken
          data:
            number: ${{ steps.take.json }}
        retry: {backoff: 20ms, max_backoff: 100ms}
"""


def test_an_event_is_a_cloud_event_with_the_runs_id_and_trace(cli, stream):
    run = cli.run(ORDER, code=0).json
    key = cli("logs", "last", "announce", "--json").json[0]["key"]
    [message] = stream.messages("events.order.Taken")
    event = json.loads(message.data)
    assert re.fullmatch(rf"00-{run['trace_id']}-[0-9a-f]{{16}}-01", event.pop("traceparent"))
    assert event == {
        "specversion": "1.0",
        "id": key,
        "source": "/sagactl/order%20desk",
        "type": "order.Taken",
        "datacontenttype": "application/json",
        "correlationid": run["id"],
        "data": {"number": 7},
    }
    assert message.headers == {"Nats-Msg-Id": key, "Content-Type": "application/cloudevents+json"}


def test_a_compensation_can_publish_and_a_failure_is_announced_last_with_no_secret(cli, stream):
    saga = """
        trigger: {failed: Failed}
        secrets: [TOKEN]
        steps:
          - id: offer
            publish: {event: Offered, correlation: other}
            compensate:
              publish: {event: Withdrawn}
          - id: pay
            shell: echo "bad token $TOKEN" >&2; exit 1
    """
    run = cli.run(saga, code=3, env={"TOKEN": "hunter2-hunter2"}).json
    events = stream.events()
    assert [(event["type"], event["correlationid"]) for event in events] == [
        ("Offered", "other"),
        ("Withdrawn", run["id"]),
        ("Failed", run["id"]),
    ]
    assert events[-1]["data"] == {"saga": "saga", "error": "pay: exit 1: bad token ***"}


@pytest.mark.slow
def test_an_event_outlasts_a_broker_that_is_down_and_a_killed_runner(cli, nats, stream):
    nats.stop()
    runner = cli.start("run", cli.write(ORDER))
    read_until(runner, "attempt 7 started")
    kill(runner)
    resumed = cli.start("resume", "last")
    read_until(resumed, "connection refused")
    nats.start()
    cli.finish(resumed, code=0)
    [event] = stream.events()
    assert {a["key"] for a in cli("logs", "last", "announce", "--json").json} == {event["id"]}
    assert cli.lines("log") == ["taken"]


def test_an_event_whose_confirmation_was_lost_is_stored_once(cli, stream):
    cli.run(ORDER, code=0)
    with closing(sqlite3.connect(cli.journal, isolation_level=None)) as journal:
        # As if the runner had been killed between the broker's answer and its own next commit.
        sent = "SELECT max(seq) FROM events WHERE type = 'attempt_started'"
        journal.execute(f"DELETE FROM events WHERE seq > ({sent})")
        journal.execute("UPDATE runs SET status = 'running'")
    assert cli("resume", "last", "--json", code=0).json["steps"][1]["attempts"] == 2
    assert len(stream.events()) == 1


def test_an_event_whose_confirmation_cannot_be_read_is_in_doubt_and_withdrawn(cli, stream):
    saga = """
        steps:
          - id: offer
            publish: {event: Offered}
            retry: {attempts: 1}
            compensate: {shell: echo withdrawn >> log}
    """

    async def work(jetstream):
        # The stream keeps quiet, and another subscriber answers in its place.
        await jetstream.add_stream(name="sagactl", subjects=["sagactl.events.>"], no_ack=True)
        await jetstream._nc.subscribe("sagactl.events.>", cb=answer)
        await jetstream._nc.flush()
        await asyncio.to_thread(cli.run, saga, code=3)

    async def answer(message):
        await message.respond(b"thanks")

    stream.do(work)
    assert (len(stream.events()), cli.lines("log")) == (1, ["withdrawn"])


@pytest.mark.slow
def test_an_event_too_large_for_the_broker_fails_its_step(cli, stream):
    saga = """steps: [{id: a, publish: {event: Big, data: {text: "${{ 'x' * 2000000 }}"}}}]"""
    assert "will not take the event" in cli.run(saga, code=3).json["error"]
    assert stream.events() == []


@pytest.mark.slow
def test_the_brokers_password_is_used_and_never_shown_or_stored(cli, nats, hotel):
    port = free_port()
    server = [*nats._command[:-1], cli.folder / "guarded", "-a", "127.0.0.1", "-p", port]
    with serving([*server, "--user", "ada", "--pass", "right-sesame"], port):
        right, wrong = (f"ada:{word}-sesame@127.0.0.1:{port}" for word in ("right", "wrong"))
        said = cli.run(ORDER, "--broker", f"nats://{right}", code=0).output
        once = ORDER.replace("backoff: 20ms", "attempts: 1")
        said += cli.run(once, "--broker", wrong, code=3).output
        listener = cli.start("listen", hotel, "--broker", f"nats://{wrong}")
        said += next(line for line in listener.stderr if "waiting for the broker" in line)
        said += cli("listen", hotel, "--broker", "nats://ada:a/sesame@127.0.0.1:x", code=2).output
    assert f"waiting for the broker nats://127.0.0.1:{port}: it hung up at the log-in" in said
    assert "sesame" not in said
    assert not any(
        b"sesame" in file.read_bytes() for file in cli.folder.glob("journal.db*") if file.is_file()
    )


@pytest.mark.parametrize("last_words", [b"-ERR 'Authorization Violation'\r\n", b""])
def test_a_refused_log_in_is_named_even_if_the_refusal_is_lost_in_a_reset(cli, hotel, last_words):
    port = free_port()
    listener = cli.start("listen", hotel, "--broker", f"ada:wrong@127.0.0.1:{port}")
    read_until(listener, "connection refused")
    with socket.create_server(("127.0.0.1", port)) as server, server.accept()[0] as link:
        link.sendall(b'INFO {"auth_required": true}\r\n')
        with link.makefile("rb") as lines:
            assert b"PING\r\n" in lines
        link.sendall(last_words)
        if not last_words:
            link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert "check the credentials" in listener.stderr.readline()


@pytest.mark.slow
def test_a_server_without_jetstream_is_named_as_the_trouble_on_a_terminal(cli, nats):
    port = free_port()
    with serving([nats._command[0], "-a", "127.0.0.1", "-p", port], port):
        saga = cli.write("steps: [{id: a, publish: {event: Done}}]")
        terminal = Terminal(cli, "run", saga, "--broker", f"127.0.0.1:{port}", columns=200)
        terminal.wait_for(r"attempt \d in .*started with -js")
        terminal.process.send_signal(signal.SIGINT)
        assert "paused" in terminal.finish(130)


def test_with_no_broker_nothing_runs(cli):
    assert "--broker" in cli.run(ORDER, code=2).stderr
    assert cli.lines("log") == []


def test_a_plain_run_loads_no_nats_library_and_has_no_cascade(cli, stage):
    saga = "steps: [{id: a, exec: ['true']}]"
    result = cli.run(saga, code=0, env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = set(re.findall(r"^import time:.*\| +([\w.]+)", result.stderr, re.MULTILINE))
    assert "sagactl.engine.dispatch" in modules
    assert not {name for name in modules if re.search(r"^nats\b|broker|choreography", name)}
    assert "cascade" not in cli("history", "--find", result.json["id"]).stdout
