"""sagas/fleet.yaml against a real sshd. The check is what each host's nginx serves."""

import json

import pytest

from tests.services.fleet import NEW, OLD, Fleet
from tests.support.cli import wait_until
from tests.support.standins import SAGAS

pytestmark = pytest.mark.slow
SAGA = SAGAS / "fleet.yaml"


@pytest.fixture
def fleet(cli, tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("fleet"))
    cli.env |= fleet.env
    yield fleet
    fleet.stop()


def deploy(cli, fleet):
    names = json.dumps([host.name for host in fleet.hosts])
    return cli.start("run", SAGA, "-i", f"url={fleet.release_url}", "-i", f"hosts={names}")


def assert_only_old_on(fleet, old_hosts):
    """The others serve the new release, and these have no trace of it."""
    for host in fleet.hosts:
        is_old = host in old_hosts
        assert host.serves() == {OLD if is_old else NEW}, host.name
        assert (host.files() == host.first_files) == is_old, host.name


def test_it_completes_and_can_be_undone(cli, fleet):
    cli.finish(deploy(cli, fleet), code=0)
    assert_only_old_on(fleet, [])
    cli("compensate", "last", code=0)
    assert_only_old_on(fleet, fleet.hosts)


def test_a_bad_host_is_undone_alone(cli, fleet):
    rejecting, sick = fleet.hosts[2], fleet.hosts[11]
    rejecting.reject_new_config()
    sick.sicken_on_new_release()
    result = cli.finish(deploy(cli, fleet), code=0)
    assert_only_old_on(fleet, [rejecting, sick])
    assert "hosts[2].switch.on_change (web3)" in result.output
    assert "hosts[11].serve.on_change (web12)" in result.output


def test_three_bad_hosts_undo_the_fleet(cli, fleet):
    for index in (1, 6, 7):
        fleet.hosts[index].reject_new_config()
    result = cli.finish(deploy(cli, fleet), code=3)
    assert_only_old_on(fleet, fleet.hosts)
    assert "hosts[0].serve.on_change (web1): completed" in result.output
    assert "web20" not in result.output


def test_unreachable_hosts_delay_nobody(cli, fleet):
    silent, refusing, *others = fleet.hosts
    hang_up = fleet.cut_off(silent, is_silent=True)
    fleet.cut_off(refusing)
    runner = deploy(cli, fleet)
    wait_until(lambda: all(host.serves() == {NEW} for host in others), timeout=100)
    assert runner.poll() is None
    hang_up()
    result = cli.finish(runner, code=0)
    assert_only_old_on(fleet, [silent, refusing])
    assert "cannot reach web1" in result.output
    assert "in doubt" not in result.output


@pytest.mark.parametrize("program", ["tar", "mv"])
def test_a_killed_runner_repeats_nothing(cli, fleet, program):
    acted, go = cli.folder / "acted", cli.folder / "go"
    for host in fleet.hosts:
        for name in ("tar", "mv", "nginx"):
            host.log_calls(name)
    wait = f"for _ in $(seq 2400); do [ -e {go} ] && break; sleep 0.05; done"
    fleet.hosts[8].log_calls(program, then=f"touch {acted}; {wait}")
    runner = deploy(cli, fleet)
    wait_until(lambda: acted.exists() or runner.poll() is not None, timeout=60)
    runner.kill()
    runner.communicate()
    go.touch()
    assert acted.exists()
    cli("resume", "last", code=0)
    assert_only_old_on(fleet, [])
    for host in fleet.hosts:
        # A link that was cut short may be finished with another mv, which is no repeat.
        calls = [name for name in host.calls() if name != "mv"]
        assert calls == ["tar", "nginx", "nginx"], host.name
