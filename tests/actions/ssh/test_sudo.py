"""Under a real sudo, on another host and on this machine."""

import json
import os
import signal
import subprocess
import textwrap

import pytest

from tests.support.cli import wait_until
from tests.support.machine import IDS, is_alive

pytestmark = pytest.mark.slow
HOLD = "until [ -e /run/srv/go ]; do sleep 0.02; done"
# One ignores the hangup and has no variable to be known by, and one leaves the session.
FAMILY = """
    cd /run/srv; echo $$ > started
    (env -i sleep 100 >/dev/null 2>&1 & echo $! >> started)
    setsid -f sh -c 'echo $$ >> started; exec sleep 100' >/dev/null 2>&1
    until [ "$(wc -l < started)" = 3 ]; do sleep 0.02; done; mv started pids
"""


class Place:
    """Runs sagas whose steps are all in one group, under sudo."""

    def __init__(self, cli, machine, is_local):
        self._cli, self._machine, self._is_local = cli, machine, is_local
        self._options = {}

    def start(self, *steps, sudo=True, user="deploy", **top):
        group = {"id": "all", "sudo": sudo, "steps": steps}
        saga = {"name": "sudo", "steps": [group], **top}
        path = self._machine.folder / "srv/saga.yaml"
        if self._is_local:
            self._options = {"executable": self._machine.sagactl_of(user)}
        else:
            group["host"] = f"{user}@web1"
            saga["defaults"] = {"ssh": {"config": str(self._machine.client_config)}}
        path.write_text(json.dumps(saga))
        return self._cli.start("run", path.name, "--json", cwd=path.parent, **self._options)

    def run(self, *steps, code, **options):
        return self._cli.finish(self.start(*steps, **options), code)

    def __call__(self, *arguments, code):
        return self._cli(*arguments, code=code, **self._options)


@pytest.fixture(params=["ssh", "local"])
def place(request, cli, machine):
    yield Place(cli, machine, request.param == "local")
    (machine.folder / "srv/go").touch()


def script(text, **keys):
    return {"id": "work", "shell": textwrap.dedent(text), "compensate": "none", **keys}


def test_every_action_of_a_step_is_the_users(place, machine):
    def note(word):
        return f'echo "{word} $(id -un)" >> /run/srv/seen'

    (seen := machine.folder / "srv/seen").touch()
    seen.chmod(0o666)
    place.run(
        {
            "id": "made",
            "shell": f"{note('shell')}; touch /run/srv/made",
            "snapshot": {"shell": f"{note('snapshot')}; ls /run/srv/made", "refused": [2]},
            "compensate": {"exec": ["sh", "-c", f"{note('undo')}; rm /run/srv/made"]},
            "on_change": {"shell": note("on_change")},
        },
        {"id": "file", "file": {"path": "/run/srv/new/file", "content": "a"}},
        {"id": "owner", "shell": "stat -c 'file %U' /run/srv/new/file >> /run/srv/seen"},
        {"id": "root", "sudo": True, "shell": note("true")},
        {"id": "out", "sudo": False, "shell": note("false")},
        {"id": "fails", "exec": ["false"], "probe": {"shell": "false"}},
        sudo="app",
        code=3,
    )
    words = ["shell", "snapshot", "undo", "on_change", "file"]
    assert set(machine.lines("seen")) == {"true root", "false deploy", *(f"{w} app" for w in words)}
    assert sorted(os.listdir(machine.folder / "srv")) == ["saga.yaml", "seen"]
    private = (machine.folder / f"var/tmp/sagactl-{IDS['app']}").stat()
    assert (private.st_mode & 0o777, private.st_uid, machine.records()) == (0o700, IDS["app"], [])


def test_values_arrive_as_data_and_a_killed_runners_script_is_adopted(place, cli, machine):
    cli.env["TOKEN"] = token = os.urandom(8).hex()
    odd = f'it\'s "$(touch /run/srv/hit)" \\n é {os.urandom(8).hex()}'
    text = f'printf "%s\\n" "$TOKEN" "$ODD" "$(cat)" >> /run/srv/got; {HOLD}; id -un'
    step = script(text, env={"ODD": odd}, stdin=f"in {odd}")
    runner = place.start(step, secrets=["TOKEN"], outputs={"who": "${{ steps.work.stdout }}"})
    wait_until(lambda: machine.lines("got"))
    listed = subprocess.check_output(["ps", "-Awwo", "args"], errors="replace")
    assert "sudo -n" in listed and token not in listed and odd[-16:] not in listed
    runner.kill()
    cli.finish(runner)
    (machine.folder / "srv/go").touch()
    assert place("resume", "last", "--json", code=0).json["outputs"] == {"who": "root"}
    assert machine.lines("got") == [token, odd, f"in {odd}"]
    assert not (machine.folder / "srv/hit").exists() and machine.records() == []


@pytest.mark.parametrize(
    ("end", "sudo"), [("timeout", True), ("interrupt", "app"), ("failure", True)]
)
def test_all_that_a_script_started_is_stopped(place, cli, machine, end, sudo):
    last = "exit 3" if end == "failure" else "sleep 100"
    step = script(FAMILY + last, timeout="3s" if end == "timeout" else "1m")
    runner = place.start(step, sudo=sudo)
    pids = wait_until(lambda: machine.lines("pids"))
    if end == "interrupt":
        runner.send_signal(signal.SIGINT)
    said = cli.finish(runner).output
    left = [int(pid) for pid in pids if is_alive(pid)]
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    assert left == [] and "may still be running" not in said


def test_a_sudo_that_wants_a_password_has_no_effect(place, machine):
    undo = {"shell": "touch /run/srv/undone", "sudo": False}
    for step in (
        script("touch /run/srv/made", compensate=undo, retry={"attempts": 3}),
        {"id": "work", "file": {"path": "/run/srv/made", "content": "a"}},
    ):
        assert "sudo: a password is required" in place.run(step, user="guest", code=3).stdout
    assert os.listdir(machine.folder / "srv") == ["saga.yaml"]


def test_a_home_that_appears_does_not_hide_the_old_content(cli, machine):
    (old := machine.folder / "srv/file").write_text("old")
    os.chown(old, IDS["app"], IDS["app"])
    place = Place(cli, machine, is_local=False)
    change = {"id": "file", "file": {"path": "/run/srv/file", "content": "new"}}
    place.run(change, script("install -d -o app /run/home/app", sudo=True), sudo="app", code=0)
    place("compensate", "last", code=0)
    assert old.read_text() == "old"


def test_another_users_folder_is_not_taken_for_a_home(cli, machine):
    (taken := machine.folder / f"var/tmp/sagactl-{IDS['app']}").mkdir()
    taken.chmod(0o777)
    said = Place(cli, machine, False).run(script("touch /run/srv/made"), sudo="app", code=3).stdout
    assert f"/var/tmp/{taken.name} is not its own" in said and os.listdir(taken) == []
