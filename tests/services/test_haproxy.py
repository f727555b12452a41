"""`sagas/haproxy.yaml`, over sshd and sudo, on two real HAProxies with a namespace each."""

import json
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from tests.support.cli import wait_until
from tests.support.daemons import free_port, listens_at, stop_server
from tests.support.machine import IDS, Machine
from tests.support.server import Server
from tests.support.services import find_program
from tests.support.standins import SAGAS

pytestmark = pytest.mark.slow
SAGA = SAGAS / "haproxy.yaml"
# Notes the point, and waits there if the test has asked for that.
GATE = """
    echo "$1" >> /run/srv/points
    while [ "$(cat /run/srv/hold 2>/dev/null)" = "$(wc -l < /run/srv/points)" ]; do sleep 0.02; done
"""
# It returns once the old worker has gone. A master that is still starting misses the signal.
SYSTEMCTL = """
    [ "$* $(id -u)" = "reload haproxy 0" ] || exit 1
    gate reloading
    master=$(cat /run/haproxy.pid); worker=$(pgrep -n -P "$master") turns=0
    while [ -e "/proc/$worker" ]; do
      [ $((turns % 100)) != 0 ] || kill -USR2 "$master"
      turns=$((turns + 1)); sleep 0.02
    done
    gate reloaded
"""


class Balancer(Machine):
    def __init__(self, folder, address, port, server):
        haproxy = find_program("haproxy", "/usr/sbin")
        self.address, self._http_port = address, port
        self.config = folder / "etc/haproxy/haproxy.cfg"
        self.config.parent.mkdir(parents=True)
        self.config.write_text(
            f"listen shop\n mode http\n bind {address}:{port}\n server old {server}\n"
        )
        self.config.chmod(0o640)
        super().__init__(folder)
        self.install("gate", GATE)
        self.install("systemctl", SYSTEMCTL)
        self.install("haproxy", f'gate validating; exec {haproxy} "$@"')
        command = [haproxy, "-W", "-q", "-f", "/etc/haproxy/haproxy.cfg", "-p", "/run/haproxy.pid"]
        self._haproxy = subprocess.Popen([*self.inside(), *command], stdin=subprocess.DEVNULL)

    def workers(self):
        found = subprocess.run(["pgrep", "-P", str(self._haproxy.pid)], capture_output=True)
        return found.stdout.decode().split()

    def wait_for_haproxy(self):
        found = wait_until(lambda: [at for pid in self.workers() for at in listens_at(pid)])
        assert found == [(self.address, str(self._http_port))]

    def serves(self):
        with closing(HTTPConnection(self.address, self._http_port, timeout=30)) as connection:
            connection.request("GET", "/")
            return json.load(connection.getresponse())["version"]

    def state(self):
        files = {
            path.name: (path.read_bytes(), path.stat().st_mode, path.stat().st_uid)
            for path in self.config.parent.iterdir()
        }
        return files, self.serves()

    def hold_at(self, number):
        (self.folder / "srv/hold").write_text(str(number))

    def stop(self):
        self.hold_at(0)
        stop_server(self._haproxy)
        super().stop()


class Site:
    def __init__(self, cli, folders, stack):
        self._cli, self._port, self.old, self.new = cli, free_port(), Server(), Server()
        for version, server in {"old": self.old, "new": self.new}.items():
            stack.callback(server.stop)
            server.default = 200, {"version": version}
        self.hosts, self._config = [], cli.folder / "ssh_config"
        for address in ("127.0.0.2", "127.0.0.3"):
            old = self.old.url.removeprefix("http://")
            self.hosts.append(Balancer(folders.mktemp("lb"), address, self._port, old))
            stack.callback(self.hosts[-1].stop)
            self.hosts[-1].wait_for_haproxy()
        blocks = [f"Host {host.address}\n{host.client_config.read_text()}" for host in self.hosts]
        self._config.write_text("\n".join(blocks))

    def start(self, server=None):
        inputs = {
            "hosts": json.dumps([host.address for host in self.hosts]),
            "servers": json.dumps([server or self.new.url.removeprefix("http://")]),
            "port": self._port,
            "ssh_config": self._config,
        }
        return self._cli.start("run", SAGA, "--json", *(f"-i{k}={v}" for k, v in inputs.items()))

    def state(self):
        return [host.state() for host in self.hosts]

    def points(self):
        return [host.lines("points") for host in self.hosts]


@pytest.fixture
def site(cli, tmp_path_factory):
    with ExitStack() as stack:
        yield Site(cli, tmp_path_factory, stack)


def test_it_is_short_and_has_no_undo():
    text = SAGA.read_text()
    assert len(text.splitlines()) < 20 and "compensate" not in text


def test_a_rollout_reloads_once_and_can_be_taken_back(cli, site):
    before = site.state()
    first = cli.finish(site.start(), code=0).json["id"]
    for files, version in site.state():
        assert (files["haproxy.cfg"][1:], version) == ((0o100640, IDS["root"]), "new")
    cli.finish(site.start(), code=0)
    assert site.points() == [["validating", "reloading", "reloaded"]] * 2
    cli("compensate", first, code=0)
    assert site.state() == before


def test_a_bad_config_never_lands(cli, site):
    before = site.state()
    said = cli.finish(site.start("127.0.0.1:1 nonsense"), code=3).stdout
    assert "nonsense" in said or "Fatal errors" in said
    assert (site.state(), site.points()) == (before, [["validating"], []])


@pytest.mark.parametrize("bad", [0, 1])
def test_a_bad_host_stops_the_rollout(cli, site, bad):
    before = site.state()
    site.new.on("GET /health", *[200] * bad, 404)
    cli.finish(site.start(), code=3)
    assert site.state() == before
    assert [each.count("reloaded") for each in site.points()] == [2, 2 * bad]


# The second host is bad. Its points are: validating; before and after its reload; and the same for
# the reload after its undo. The first host's last two are the end of the rollback.
@pytest.mark.parametrize(
    ("host", "point", "then"),
    [
        (1, 1, "compensate"),
        (1, 1, "resume"),
        (1, 2, "compensate"),
        (1, 3, "resume"),
        (1, 4, "resume"),
        (0, 5, "resume"),
    ],
)
def test_a_killed_rollout_is_put_back(cli, site, host, point, then):
    before, held = site.state(), site.hosts[host]
    site.new.on("GET /health", 200, 404)
    held.hold_at(point)
    runner = site.start()
    wait_until(lambda: len(held.lines("points")) == point or runner.poll() is not None)
    runner.kill()
    cli.finish(runner, code=-9)
    held.hold_at(0)
    result = cli(then, "last", "--json")
    assert result.json["status"] == "compensated", result.output
    assert site.state() == before
