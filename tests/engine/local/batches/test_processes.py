"""What holds across the processes of one batch."""

import json
import threading
import time
from collections import Counter
from itertools import pairwise

import pytest

from sagactl.cli.forking import how_many

THREE = "--processes", 3


class Gauge:
    """An answer that takes a moment, and notes the most calls that were ever in flight."""

    def __init__(self, status=200, pause_s=0.05):
        self.status, self._pause_s, self._lock = status, pause_s, threading.Lock()
        self._now, self.most = Counter(), Counter()

    def __call__(self, handler):
        with self._lock:
            self._now.update(["all", handler.path])
            self.most |= self._now
        time.sleep(self._pause_s)
        with self._lock:
            self._now.subtract(["all", handler.path])
        return self.status


def calling(server, **more):
    url = server.url + "/?${{ inputs.n }}"
    return {"steps": [{"id": "a", "http": {"method": "GET", "url": url}}], **more}


def numbered(count):
    return [{"n": str(n)} for n in range(count)]


def test_only_a_large_batch_takes_more_processes_unasked(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    assert how_many(None, 10_000, 64) == 2
    assert how_many(None, 100, 64) <= 1
    assert how_many(None, 10_000, 4) <= 1
    assert how_many(8, 10_000, 3) == 3


@pytest.mark.slow
@pytest.mark.parametrize(("limits", "most"), [({}, 7), ({"concurrency": 5}, 5)])
def test_the_concurrency_and_a_bulkhead_are_filled_but_not_passed(cli, server, batch, limits, most):
    server.on("GET /", gauge := Gauge(pause_s=0.1))
    result = cli(*batch(calling(server, limits=limits), numbered(90), 7), *THREE, code=0)
    assert gauge.most["all"] == most
    assert "90 completed" in result.stdout


@pytest.mark.slow
def test_a_bulkhead_of_one_is_passed_around(cli, server, batch):
    server.on("GET /", gauge := Gauge(pause_s=0.002))
    cli(*batch(calling(server, limits={"concurrency": 1}), numbered(90), 9), *THREE, code=0)
    assert gauge.most["all"] == 1


@pytest.mark.slow
def test_one_breaker_tests_the_origin_for_all(cli, server, batch):
    times = []

    def answer(_):
        times.append(time.monotonic())
        return 503 if len(times) < 18 else 200

    server.on("GET /", answer)
    saga = calling(server, limits={"breaker": {"failures": 6, "cooldown": "100ms"}})
    saga["steps"][0]["retry"] = {"attempts": 30}
    cli(*batch(saga, numbered(60), 9), *THREE, code=0)
    # Six calls open it, and eight more may be in flight by then. The rest are tests.
    assert min(later - earlier for earlier, later in pairwise(times[14:18])) > 0.09


@pytest.mark.slow
def test_rows_that_want_one_lock_take_turns(cli, server, batch):
    server.on("GET /", gauge := Gauge(pause_s=0.01))
    rows = [{"n": str(n % 12)} for n in range(60)]
    cli(*batch(calling(server, lock="${{ inputs.n }}"), rows, 12), *THREE, code=0)
    del gauge.most["all"]
    assert set(gauge.most.values()) == {1}
    assert len(server.requests) == 60


@pytest.mark.slow
def test_a_secret_is_fetched_once(cli, server, batch):
    saga = calling(server, secrets={"TOKEN": {"shell": "echo >> fetches; echo open-sesame"}})
    saga["steps"][0]["http"]["headers"] = {"Authorization": "Bearer ${{ secrets.TOKEN }}"}
    cli(*batch(saga, numbered(30), 6), *THREE, code=0)
    assert len(cli.lines("fetches")) == 1


@pytest.mark.slow
def test_a_secret_from_a_pipe_reaches_every_process(cli, server, batch):
    saga = calling(server, secrets=["TOKEN"])
    saga["steps"][0]["http"]["headers"] = {"X-Token": "${{ secrets.TOKEN }}"}
    arguments = batch(saga, numbered(30), 6)
    process = cli.start(*arguments, *THREE, env={"TOKEN_FILE": "/dev/stdin"}, stdin=-1)
    process.communicate("open-sesame")
    assert process.returncode == 0
    assert [seen.headers["X-Token"] for seen in server.requests] == ["open-sesame"] * 30


@pytest.mark.slow
def test_the_log_has_whole_lines_of_every_process(cli, server, batch):
    server.on("GET /", 404)
    arguments = batch(calling(server), numbered(60), 9)
    result = cli(*arguments, *THREE, "--log-format", "json", code=3)
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert len({line["saga_id"] for line in lines if line["type"] == "summary"}) == 60
