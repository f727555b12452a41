import asyncio
import json
import threading
import time
from collections import Counter
from unittest.mock import Mock

import pytest

from sagactl.core.calls import Role
from sagactl.core.notices import Park
from sagactl.core.outcomes import Ending, Outcome
from sagactl.core.plan import Breaker, Limits
from sagactl.engine.local.host import RunHost, Shared
from sagactl.engine.local.limits import OriginLimiters, RunPermits
from tests.support.cli import wait_until
from tests.support.server import Server

UP, DOWN = Outcome(Ending.DONE), Outcome(Ending.UNCLEAR)
CALL = {"id": "a", "http": {"url": "${{ inputs.api }}/${{ inputs.n }}"}}
QUICKLY = {"retry": {"attempts": 5, "backoff": "1ms"}}


@pytest.fixture
def other():
    server = Server()
    yield server
    server.stop()


def alternating(count, *servers):
    return [{"n": n, "api": servers[n % len(servers)].url} for n in range(count)]


def statuses(result):
    return Counter(json.loads(line)["status"] for line in result.stdout.splitlines())


class Origin:
    """One gate, and the runs that ask at it, by name."""

    def __init__(self, limits):
        self._gates, self._limits, self._runs, self.told = OriginLimiters(300), limits, {}, []

    def ask(self, run, role=Role.FORWARD):
        new = RunPermits(self._gates, self._limits, lambda step: self.told.append(run))
        return self._runs.setdefault(run, new).admit("step", "origin", role)

    def end(self, run, outcome):
        self._runs[run].hand_back("step", outcome)


def test_a_compensation_goes_before_the_forward_calls_that_waited_longer():
    origin = Origin(Limits(concurrency=1))
    assert [origin.ask("a"), origin.ask("b"), origin.ask("c", Role.COMPENSATION)] == [1, 0, 0]
    origin.end("a", UP)
    assert origin.told == ["c"]
    assert [origin.ask("b"), origin.ask("c", Role.COMPENSATION)] == [False, True]


def test_the_failures_of_a_lone_run_never_hold_it_back():
    origin = Origin(Limits(breaker=Breaker(failures=2)))
    for _ in range(50):
        assert origin.ask("a")
        origin.end("a", DOWN)


def test_an_open_breaker_lets_one_call_through_and_closes_when_that_succeeds():
    async def story():
        origin = Origin(Limits(breaker=Breaker(2, 0.02, 0.02)))
        for run in "ab":
            assert origin.ask(run)
            origin.end(run, DOWN)
        assert not any([origin.ask(run) for run in "cde"])  # noqa: C419
        for run, outcome in (("c", DOWN), ("d", UP)):
            while origin.told[-1:] != [run]:
                await asyncio.sleep(0.005)
            assert origin.ask(run)
            assert not origin.ask("e")
            origin.end(run, outcome)
        assert origin.told == ["c", "d", "e"]
        assert origin.ask("e")
        assert origin.ask("f")

    asyncio.run(asyncio.wait_for(story(), 30))


def test_a_run_that_declines_to_park_for_a_timer_of_its_own_is_not_asked_in_a_loop():
    async def story():
        gates, limits = OriginLimiters(0), Limits(breaker=Breaker(2, 60, 60))
        for passes in (RunPermits(gates, limits, print), RunPermits(gates, limits, print)):
            passes.admit("a", "origin", Role.FORWARD)
            passes.hand_back("a", DOWN)
        run = Mock(**{"state.plan.limits": limits, "state.held": {Mock(path="a"): "origin"}})
        host = RunHost(run, Mock(), Shared(None, None, None, gates, Mock()), None)
        assert not host.admit("a", "origin", Role.FORWARD)
        assert [type(notices) for notices in await host.wait(time.time() + 60)] == [Park]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(host.wait(time.time() + 60), 0.05)

    asyncio.run(story())


def test_no_more_requests_than_the_limit_are_at_an_origin_at_once(cli, server, batch):
    present, most = set(), []

    def answer(handler):
        present.add(handler.path)
        most.append(len(present))
        time.sleep(0.02)
        present.discard(handler.path)
        return 200

    server.default = answer
    cli(
        *batch({"limits": {"concurrency": 3}, "steps": [CALL]}, alternating(24, server), 12), code=0
    )
    assert max(most) == 3


def test_an_origin_that_hangs_does_not_starve_the_other(cli, server, other, batch):
    gate = threading.Event()
    server.default = lambda handler: gate.wait(60) and 200
    rows = alternating(20, server) + alternating(20, other)
    process = cli.start(*batch({"steps": [CALL]}, rows, 4))
    wait_until(lambda: len(other.requests) == 20)
    assert len(server.requests) <= 4
    gate.set()
    assert "40 completed" in cli.finish(process, code=0).stdout


@pytest.mark.slow
def test_a_dead_origin_is_spared_and_its_runs_park_until_it_is_back(cli, server, other, batch):
    server.default = 503
    rows = alternating(200, server, other)
    command = batch({"defaults": QUICKLY, "steps": [CALL]}, rows, 8)
    result = cli(*command, "--max-wait", "600ms", "--json", code=5)
    assert statuses(result) == {"completed": 100, "waiting": 100}
    assert f"breaker open for {server.url}" in result.stderr
    # With no breaker, each of its hundred runs would have called five times.
    assert len(server.requests) < 50

    server.default, done = 200, Counter()
    wait_until(lambda: done.update(statuses(cli("resume", "--due", "--json"))) or done.total() > 99)
    assert done == {"completed": 100}


def test_with_no_breaker_every_attempt_is_made(cli, server, batch):
    server.default = 503
    saga = {"limits": {"breaker": False}, "defaults": QUICKLY, "steps": [CALL]}
    cli(*batch(saga, alternating(10, server), 4), code=3)
    assert len(server.requests) == 50
