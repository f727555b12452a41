"""A batch in several processes, whichever of them is killed or signalled."""

import json
import os
import random
import signal
import threading
import time
from collections import Counter

import pytest

from sagactl.journal.reader import Reader
from sagactl.journal.workspace import process_of
from tests.support.cli import wait_until
from tests.support.processes import is_alive

pytestmark = pytest.mark.slow
ROWS, PROCESSES = 90, 3


class Batch:
    """Every fifth row fails and is undone. Nothing guards a script's effect against a repeat."""

    def __init__(self, cli, server):
        self.cli, self._keys, self._lock = cli, set(), threading.Lock()
        server.on("POST /", self._apply_once)

        def post(line):
            url, body = f"{server.url}/", {"line": line + " ${{ inputs.n }}"}
            return {"http": {"method": "POST", "url": url, "json": body}, "idempotent": True}

        def script(line):
            return {"shell": f'sleep 0.01; echo "{line} $INPUT_N" >> ledger'}

        steps = [
            {"id": "a", **post("do a"), "compensate": post("undo a")},
            {"id": "b", **script("do b"), "compensate": script("undo b")},
            {"id": "c", "shell": "test $(( INPUT_N % 5 )) != 0"},
        ]
        saga = cli.write(json.dumps({"inputs": {"n": {"type": "integer"}}, "steps": steps}))
        rows = cli.write("n\n" + "\n".join(map(str, range(ROWS))), "rows.csv")
        self.options = ["--processes", PROCESSES, "--json"]
        self.first = cli.start("run", saga, "--batch", rows, "--concurrency", 9, *self.options)
        self.pids = wait_until(self._all_at_work)
        effects = len(cli.lines("ledger")) + random.randrange(20)
        wait_until(lambda: len(cli.lines("ledger")) > effects)

    def _apply_once(self, handler):
        with self._lock, (self.cli.folder / "ledger").open("a") as ledger:
            if (key := handler.headers["Idempotency-Key"]) not in self._keys:
                self._keys.add(key)
                ledger.write(handler.seen.json["line"] + "\n")
        time.sleep(0.01)
        return 201

    def _all_at_work(self):
        if not self.cli.lines("ledger"):
            return None
        with Reader.open(str(self.cli.journal)) as reader:
            owners = reader.rows("SELECT DISTINCT owner FROM runs WHERE owner IS NOT NULL")
        others = {int(process_of(owner).split()[0]) for (owner,) in owners} - {self.first.pid}
        return len(others) == PROCESSES - 1 and [self.first.pid, *sorted(others)]

    def check(self, result):
        told = [json.loads(line) for line in result.stdout.splitlines()]
        assert len({run["id"] for run in told}) == len(told) == ROWS
        assert Counter(run["status"] for run in told) == {"completed": 72, "compensated": 18}
        effects = {n: [] for n in range(ROWS)}
        for line in self.cli.lines("ledger"):
            effect, _, n = line.rpartition(" ")
            effects[int(n)].append(effect)
        done, undone = ["do a", "do b"], ["undo b", "undo a"]
        assert effects == {n: done if n % 5 else done + undone for n in range(ROWS)}


@pytest.fixture(params=["sqlite", "postgres"])
def batch(request, cli, server):
    if request.param == "postgres":
        cli.journal = request.getfixturevalue("postgres").new_database()
        cli.env["SAGACTL_JOURNAL"] = cli.journal
    return Batch(cli, server)


@pytest.mark.parametrize("victims", [[1], [2], [1, 2]], ids=str)
def test_the_first_process_carries_on_for_those_that_are_killed(cli, batch, victims):
    for victim in victims:
        os.kill(batch.pids[victim], signal.SIGKILL)
    result = cli.finish(batch.first, code=3)
    assert result.stderr.count("was killed by signal 9") == len(victims)
    batch.check(result)


def test_the_others_stop_when_the_first_is_killed_and_resume_finishes(cli, batch):
    batch.first.kill()
    wait_until(lambda: not any(map(is_alive, batch.pids[1:])), timeout=5)
    cli.finish(batch.first, code=-signal.SIGKILL)
    assert len(cli.lines("ledger")) < ROWS * 2
    batch.check(cli("resume", "last", *batch.options, code=3))


@pytest.mark.parametrize(
    ("target", "number"), [(0, signal.SIGINT), (0, signal.SIGTERM), (1, signal.SIGTERM)]
)
def test_a_signal_to_one_process_stops_them_all(cli, server, target, number):
    batch = Batch(cli, server)
    os.kill(batch.pids[target], number)
    result = cli.finish(batch.first, code=128 + number)
    assert not any(map(is_alive, batch.pids))
    assert result.stderr.count("sagactl resume") == 1
    assert len(cli.lines("ledger")) < ROWS * 2
    with Reader.open(str(cli.journal)) as reader:
        assert reader.rows("SELECT paused FROM batches") == [(int(number == signal.SIGINT),)]
