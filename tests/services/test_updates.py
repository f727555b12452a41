"""Runbooks that change what exists in RabbitMQ, Redis, PostgreSQL and git. The server is the check.

Exit code 3 says that the run was rolled back, and so that it waited for nobody.
"""

import signal

import pytest

from tests.services import faults
from tests.services.advice import follow_advice
from tests.services.updates import UPDATES, Policies, PostgresSettings

pytestmark = pytest.mark.slow
each_runbook = pytest.mark.parametrize("kind", UPDATES, ids=lambda kind: kind.NAME)
each_step = pytest.mark.parametrize(
    ("kind", "step"),
    [pytest.param(kind, s, id=f"{kind.NAME}-{s}") for kind in UPDATES for s in kind.STEPS],
)
each_signal = pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "int"]
)
only_rabbitmq = pytest.mark.parametrize("kind", [Policies], ids=["rabbitmq"])
only_existing = pytest.mark.parametrize("existed", [True], ids=["existing"])


@pytest.fixture(params=[True, False], ids=["existing", "new"])
def existed(request):
    return request.param


@pytest.fixture
def update(request, cli, kind, name, existed):
    update = kind(cli, kind.SERVER and request.getfixturevalue(kind.SERVER), name, existed)
    yield update
    update.close()


@pytest.fixture
def before(update):
    return update.state()


@each_runbook
def test_a_failure_at_the_end_puts_everything_back(cli, update, before):
    update.reject()
    result = cli.finish(update.start(), code=3)
    assert update.state() == before
    changed = {step for step in update.STEPS if update.wanted[step] != before[step]}
    assert changed <= set(result.json["effects"]["verified"])


@each_step
@pytest.mark.parametrize("fault", ["refuse", "fail_after"])
def test_a_failure_at_any_step_puts_everything_back(cli, update, before, step, fault):
    getattr(update, fault)(step)
    update.reject()  # A request may be retried, and succeed.
    cli.finish(update.start(), code=3)
    assert update.has_met_its_fault()
    assert update.state() == before


@each_step
@pytest.mark.parametrize("direction", ["forward", "compensation"])
def test_a_lost_reply_loses_no_value(cli, update, before, step, direction):
    is_sent = direction == "forward" or update.wanted[step] != before[step]
    if is_sent:
        update.lose_reply(step, direction)
    update.reject()
    cli.finish(update.start(), code=3)
    assert update.has_met_its_fault() or not is_sent
    assert update.state() == before


@each_step
@each_signal
def test_a_run_stopped_at_any_step_is_undone(cli, update, before, step, number):
    held = update.hold(step)
    faults.kill_when_held(update.start(), held, number)
    cli("compensate", "last", code=0)
    assert update.state() == before


@each_step
@each_signal
def test_a_run_stopped_at_any_step_is_resumed(cli, update, before, step, number):
    held = update.hold(step)
    faults.kill_when_held(update.start(), held, number)
    result = cli("resume", "last")
    # Ctrl-C stops a command, which may then have done only a part, and so has failed.
    if result.returncode != 3 or number == signal.SIGKILL or isinstance(update, Policies):
        assert (result.returncode, update.state()) == (0, before | update.wanted), result.output
        cli("compensate", "last", code=0)
    assert update.state() == before


@each_runbook
def test_a_change_by_hand_to_something_else_survives_unasked(cli, update, before):
    cli.finish(update.start(), code=0)
    update.change("other")
    theirs = update.state()["other"]
    assert theirs != before["other"]
    cli("compensate", "last", code=0)
    assert update.state() == before | {"other": theirs}


@each_runbook
@pytest.mark.parametrize("answer", ["--keep", "--step"])
def test_a_change_by_hand_to_the_same_thing_is_a_question(cli, update, before, answer):
    step = update.STEPS[0]
    cli.finish(update.start(), code=0)
    update.change(step)
    theirs = {step: update.state()[step]}
    result = cli("compensate", "last", "--json")
    assert (result.json["status"], update.state()) == ("paused", before | theirs), result.output

    result = follow_advice(cli, result, f"{answer} {step}")
    assert result.json["status"] == "compensated", result.output
    assert update.state() == (before | theirs if answer == "--keep" else before)


@only_rabbitmq
@only_existing
def test_a_priority_that_the_put_reset_comes_back_beside_a_field_added_by_hand(cli, update, before):
    cli.finish(update.start(), code=0)
    policy = update.state()["limit"]
    assert (before["limit"]["priority"], policy["priority"]) == (7, 0)
    update.put("orders", policy | {"definition": policy["definition"] | {"message-ttl": 60}})
    cli("compensate", "last", code=0)
    before["limit"]["definition"]["message-ttl"] = 60
    assert update.state() == before


@only_rabbitmq
@only_existing
def test_a_priority_that_was_set_by_hand_since_is_left(cli, update, before):
    cli.finish(update.start(), code=0)
    update.put("orders", update.state()["limit"] | {"priority": 3})
    cli("compensate", "last", code=0)
    before["limit"]["priority"] = 3
    assert update.state() == before


@only_rabbitmq
@only_existing
@pytest.mark.parametrize("answer", ["--keep", "--step"])
def test_a_deleted_policy_that_was_made_anew_is_a_question(cli, update, before, answer):
    cli.finish(update.start(), code=0)
    update.change("retire")
    theirs = update.state()
    result = cli("compensate", "last", "--json")
    assert (result.json["status"], update.state()) == ("paused", theirs), result.output

    follow_advice(cli, result, f"{answer} retire")
    assert update.state() == before | ({"retire": theirs["retire"]} if answer == "--keep" else {})


@only_rabbitmq
def test_a_change_by_hand_after_a_crash_is_a_question(cli, update, before):
    """Only `restore` can tell, since it knows what its step sent."""
    step = update.STEPS[0]
    held = update.hold(step)
    faults.kill_when_held(update.start(), held)
    update.change(step)
    theirs = update.state()
    result = cli("compensate", "last", "--json")
    assert (result.json["status"], update.state()) == ("paused", theirs), result.output
    follow_advice(cli, result, f"--step {step}")
    assert update.state() == before


@only_rabbitmq
@only_existing
@each_signal
def test_a_field_added_by_hand_after_a_crash_survives(cli, update, before, number):
    held = update.hold("limit")
    faults.kill_when_held(update.start(), held, number)
    policy = update.state()["limit"]
    update.put("orders", policy | {"definition": policy["definition"] | {"message-ttl": 60}})
    cli("compensate", "last", code=0)
    before["limit"]["definition"]["message-ttl"] = 60
    assert update.state() == before


@pytest.mark.parametrize("kind", [PostgresSettings], ids=["postgres"])
@pytest.mark.parametrize("direction", ["forward", "compensation"])
def test_a_setting_is_loaded_again_though_a_reload_fails(cli, update, before, direction):
    """After the undo's ALTER SYSTEM, the snapshot reads as before, but the server is not."""
    update.skip_reload("memory", direction)
    update.reject()
    cli.finish(update.start(), code=3)
    assert update.has_met_its_fault()
    assert update.state() == before
