"""`--broker` reaches all that publishes, with no variable set."""

import pytest

from tests.choreography.stream import Stream
from tests.engine.hosted.step_functions.account import Account
from tests.engine.hosted.temporal.fleet import Fleet

SAGA = """
    steps:
      - {id: tell, publish: {event: Done}}
      - {id: look, shell: echo $SAGACTL_BROKER > seen, compensate: none}
"""


def test_it_wins_over_the_variable_and_commands_inherit_it(cli, nats):
    cli.run(SAGA, "--broker", nats.url, code=0, env={"SAGACTL_BROKER": "not a URL"})
    assert len(Stream(nats.url).events()) == 1
    assert cli.lines("seen") == [nats.url]


def test_it_reaches_a_resumed_run(cli, nats):
    run_id = cli.run(SAGA, "--detach", code=0).json["id"]
    assert "--broker" in cli("resume", run_id, code=2).stderr
    cli("resume", run_id, "--broker", nats.url, code=0)
    assert len(Stream(nats.url).events()) == 1


def test_it_reaches_a_drill(cli, nats):
    options = "--verify", "true", "--only", "none", "--yes", "--broker", nats.url
    cli("drill", cli.write(SAGA, "saga.yaml"), *options)
    assert len(Stream(nats.url).events()) == 1


@pytest.mark.slow
def test_it_reaches_a_worker_on_temporal(cli, nats, temporal):
    fleet = Fleet(cli, temporal.address)
    try:
        fleet.worker("--broker", nats.url)
        cli.run(SAGA, code=0)
    finally:
        fleet.stop()
    assert len(Stream(nats.url).events()) == 1
    assert cli.lines("seen") == [nats.url]


@pytest.mark.slow
def test_it_reaches_a_worker_on_step_functions(cli, nats, localstack):
    account = Account(cli, localstack)
    try:
        account.worker("--broker", nats.url)
        cli.run(SAGA, code=0)
    finally:
        account.stop()
    assert len(Stream(nats.url).events()) == 1
    assert cli.lines("seen") == [nats.url]
