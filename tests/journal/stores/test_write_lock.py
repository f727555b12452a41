"""Waiting behind a writer that is frozen in a transaction."""

import os
import signal
import subprocess
import sys

import pytest

from sagactl.journal.writer import Append, Writer
from tests.journal.stores.journals import event, record, runs_in

SAGA = "steps: [{id: a, shell: echo a >> effects}]"
FREEZE = """
import os, signal
from sagactl.journal.writer import Writer
with Writer(os.environ["SAGACTL_JOURNAL"]) as writer, writer.store.transaction():
    os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.fixture
def frozen(cli):
    """Its lease is so long that nobody ends its session."""
    process = subprocess.Popen(
        [sys.executable, "-c", FREEZE], env=cli.env | {"SAGACTL_LEASE": "3600"}
    )
    os.waitpid(process.pid, os.WUNTRACED)
    yield process
    process.kill()
    process.wait()


def start_waiting(cli, frozen):
    process = cli.start("run", cli.write(SAGA))
    assert any(f"pid {frozen.pid} on " in line and "write lock" in line for line in process.stderr)
    return process


@pytest.mark.slow
def test_a_writer_names_the_holder_and_goes_on_when_that_does(cli, frozen):
    process = start_waiting(cli, frozen)
    frozen.send_signal(signal.SIGCONT)
    cli.finish(process, code=0)
    assert cli.lines("effects") == ["a"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_wait(cli, address, frozen, number):
    process = start_waiting(cli, frozen)
    process.send_signal(number)
    assert "stopped while waiting" in cli.finish(process, code=128 + number).stderr
    assert runs_in(address) == []


@pytest.mark.slow
def test_a_writer_gives_up_on_a_holder_that_does_nothing(cli, frozen):
    said = cli.run(SAGA, env={"SAGACTL_LEASE": "0.5"}, code=6).stderr
    assert "gave up waiting" in said and f"pid {frozen.pid} on " in said
    assert cli.lines("effects") == []


@pytest.mark.parametrize(
    "lease", ["30s", *(pytest.param(text, marks=pytest.mark.slow) for text in ("0", "nan", "1e9"))]
)
def test_a_lease_that_is_no_number_of_seconds_gets_a_message(cli, lease):
    said = cli("history", env={"SAGACTL_LEASE": lease}, code=2).stderr
    assert "SAGACTL_LEASE must be a number of seconds" in said and "Traceback" not in said


def test_the_append_of_an_event_takes_few_round_trips(proxy):
    replies = []

    def count(data):
        replies.extend(data.split(b"Z\0\0\0\5")[1:])  # Each ends with "ready for a query".
        return data

    with Writer(proxy.url) as writer:
        run = writer.create(record())
        proxy.edit_reply = count
        writer.append([Append(run, [event()])])
        assert len(replies) == 4
