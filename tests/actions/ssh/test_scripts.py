"""Single attempts, over a real sshd."""

import asyncio
import os
import random
import signal
import socket
import subprocess

import pytest

from sagactl.actions.ssh import record, stopping
from sagactl.core.outcomes import Effect, Ending
from sagactl.core.rendered import Command, Remote
from tests.support.attempts import attempt
from tests.support.daemons import free_port
from tests.support.machine import is_alive
from tests.support.services import find_program

pytestmark = pytest.mark.slow
UTILITIES = "cat find grep mkdir rm setsid sleep tail touch".split()
HOLD = "touch began; until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def run(sshd, tmp_path):
    def run(script, env=None, stdin=None, cwd="", config=sshd.client_config, **options):
        remote = Remote("web1", config=str(config))
        command = Command(script, env or {}, options.pop("inputs", {}), cwd, stdin, remote)
        return attempt("ssh", command, tmp_path, **options)

    return run


@pytest.fixture(params=["bash", "dash", "busybox"])
def shell(request, sshd):
    if request.param == "dash":
        sshd.offer_only({name: name for name in UTILITIES} | {"sh": find_program("dash")})
    elif request.param == "busybox":
        sshd.offer_only(dict.fromkeys(["sh", *UTILITIES], find_program("busybox")))
    return request.param


async def appears(path):
    async with asyncio.timeout(30):
        while not path.exists():
            await asyncio.sleep(0.01)


def test_any_text_arrives_as_it_is(run, sshd, shell):
    chance = random.Random(7)
    pieces = [*"'\"\\$`!%\n\t *;&|(){}#é\x01\x7f\udc81\udcff", "$(touch hit)", "\\c", "\\0", "-n"]
    env = {f"V{n}": "".join(chance.choices(pieces, k=30)) for n in range(40)}
    stdin = "".join(chance.choices([*pieces, "\0", "7"], k=50_000)) + "."
    script = "".join(f'printf %s "${name}"; ' for name in env) + 'cat; echo "$SAGA_STEP" >&2'
    outcome = run(script, env, stdin)
    assert outcome.result == {
        "exit_code": 0,
        "stdout": "".join(env.values()) + stdin,
        "stderr": "step",
        "ending": "",
    }
    assert not (sshd.home / "hit").exists()
    assert sshd.records() == []


def test_secrets_are_in_no_process_list_and_no_file(run, sshd):
    secrets = {"TOKEN": os.urandom(8).hex(), "OTHER": os.urandom(8).hex()}

    async def look(task):
        await appears(sshd.home / "began")
        listed = subprocess.check_output(["ps", "-Awwo", "args"])
        [kept] = sshd.records()
        stored = b"".join(file.read_bytes() for file in kept.iterdir())
        (sshd.home / "go").touch()
        assert kept.stat().st_mode & 0o777 == 0o700
        assert secrets["TOKEN"].encode() not in listed + stored

    script = f'test -n "$TOKEN"; {HOLD}; env | grep -c ^OTHE[R]= || true; echo "$TOKEN"'
    shown = []
    outcome = run(
        script,
        stdin=secrets["TOKEN"],
        secrets=secrets,
        meanwhile=look,
        watched_script=script,
        on_output=lambda _, lines: shown.extend(lines),
    )
    assert outcome.result["stdout"] == f"0\n{secrets['TOKEN']}"
    assert shown == ["0", "***"]


def test_output_is_shown_while_it_runs(run, sshd):
    def on_output(stream, lines):
        if (stream, lines) == ("stderr", ["ready"]):
            (sshd.home / "go").touch()

    assert run(f"echo ready >&2; {HOLD}", on_output=on_output).effect is Effect.APPLIED


def test_a_failure_is_halfway_only_after_a_change(run, shell):
    def fail(script):
        outcome = run(script, watched_script=script)
        return outcome.effect, outcome.ending is Ending.HALFWAY

    assert fail("test -d .\nmkdir no/such") == (Effect.NONE, False)
    assert fail("touch made\nmkdir no/such\ntouch never") == (Effect.PARTIAL, True)
    # Only bash tells how far it got.
    assert fail("test -d none\ntouch a\ntouch b")[1] == (shell != "bash")


def test_a_timeout_stops_all_that_it_started(run, sshd, shell):
    script = """
        echo $$ > pids; echo so far
        sleep 100 & echo $! >> pids
        (setsid sh -c 'echo $$ >> pids; exec sleep 100' >/dev/null 2>&1 &)
        sleep 100; touch never
    """
    outcome = run(script, timeout_s=2)
    assert (outcome.effect, outcome.error) == (Effect.IN_DOUBT, "timed out after 2s")
    assert outcome.result["stdout"] == "so far"
    assert [is_alive(pid) for pid in sshd.lines("pids")] == [False] * 3
    assert not (sshd.home / "never").exists()


def test_a_host_without_proc_is_asked_through_ps(run, sshd, monkeypatch):
    monkeypatch.setattr(stopping, "_LIST", stopping._LIST.replace("/proc/self", "/none"))
    outcome = run("sleep 100 & echo $! > pid; wait", timeout_s=2)
    assert outcome.error == "timed out after 2s"
    assert not is_alive(*sshd.lines("pid"))


def test_a_failure_stops_even_what_ignores_term(run, sshd):
    outcome = run("trap '' TERM; env -i sleep 100 >/dev/null 2>&1 & echo $! > pid; exit 3")
    assert (outcome.effect, outcome.error) == (Effect.NONE, "exit 3")
    assert not is_alive(*sshd.lines("pid"))


def test_a_success_leaves_its_daemon_alone(run, sshd):
    outcome = run(f"({HOLD}; echo later; touch done) & echo started")
    assert outcome.result["stdout"] == "started"
    (sshd.home / "go").touch()
    asyncio.run(appears(sshd.home / "done"))


def test_output_is_capped_on_the_host(run, shell):
    line = "x" * 2**16
    script = 'n=0; while [ $n -lt 100 ]; do echo "$L"; n=$((n+1)); done; echo end >&2'
    outcome = run(script, {"L": line})
    assert (outcome.effect, outcome.result["stderr"]) == (Effect.APPLIED, "end")
    assert outcome.result["incomplete"] == {"stdout": "it is over the limit of 4 MiB"}


def test_cwd_is_on_the_host(run, sshd):
    (sshd.home / "a b").mkdir()
    for cwd in ("a b", "~/a b", f"{sshd.home}/a b"):
        assert run("pwd", cwd=cwd).result["stdout"] == f"{sshd.home}/a b"
    outcome = run("touch never", cwd="missing")
    assert (outcome.effect, outcome.error) == (Effect.NONE, "cannot start in missing on web1")


def test_exit_255_of_a_script_is_not_taken_for_a_lost_connection(run):
    outcome = run("exit 255")
    assert (outcome.ending, outcome.error) == (Ending.FAILED, "exit 255")


def test_what_never_connected_was_never_sent(run, sshd):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cases = {
            "refused": (True, f"Port {free_port()}"),
            "timed out": (True, f"Port {silent.getsockname()[1]}\nConnectTimeout 1"),
            "Permission denied": (False, "PubkeyAuthentication no"),
            "Host key verification failed": (False, "HostKeyAlias stranger"),
            "ad configuration": (False, "Nonsense yes"),
        }
        for words, (is_retryable, line) in cases.items():
            outcome = run("touch never", config=sshd.config_with(line))
            assert (outcome.effect, outcome.retryable) == (Effect.NONE, is_retryable), outcome
            assert words in outcome.error


def test_a_host_that_can_keep_no_record_runs_nothing(run, sshd):
    (sshd.home / ".sagactl-ssh").touch()
    outcome = run("touch never")
    assert outcome.effect is Effect.NONE and "cannot keep a record on web1" in outcome.error
    assert not (sshd.home / "never").exists()


def test_a_dropped_connection_takes_the_real_result(run, sshd, cable, shell):
    async def drop(task):
        await appears(sshd.home / "began")
        cable.pull()
        (sshd.home / "go").touch()
        await appears(sshd.home / "done")
        cable.is_plugged = True

    script = f"echo once >> ran; echo before; {HOLD}; echo after; touch done"
    outcome = run(script, config=cable.config, meanwhile=drop)
    assert (outcome.effect, outcome.result["stdout"]) == (Effect.APPLIED, "before\nafter")
    assert sshd.lines("ran") == ["once"]


def test_what_cannot_be_stopped_may_be_running(run, sshd, cable):
    async def drop(task):
        await appears(sshd.home / "began")
        cable.pull()

    outcome = run(HOLD, config=cable.config, meanwhile=drop, timeout_s=2)
    (sshd.home / "go").touch()
    assert outcome.ending is Ending.UNSTOPPED
    assert len(sshd.records()) == 1


def test_the_users_own_sharing_and_login_settings(run, sshd, tmp_path_factory):
    socket_path = tmp_path_factory.mktemp("s") / "c"
    lines = ["ControlMaster auto", f"ControlPath {socket_path}", "ControlPersist 20"]
    config = sshd.config_with(*lines, "RequestTTY force", "RemoteCommand false")
    assert run("test ! -t 1", config=config).effect is Effect.APPLIED
    subprocess.run(["ssh", "-F", config, "-O", "exit", "web1"], check=True)


def test_int_and_quit_are_not_ignored(run, shell):
    outcome = run("setsid grep SigIgn /proc/self/status; trap 'echo caught' INT; kill -INT $$")
    _, ignored, said = outcome.result["stdout"].split()
    assert (int(ignored, 16) & 0xFFFFFFF, said) == (0, "caught")


@pytest.mark.parametrize("change", ["clock", "boot", "unnamed"])
def test_only_a_new_boot_id_proves_a_restart(run, sshd, cable, monkeypatch, change):
    """As on macOS, and on a system that does not name its boots."""
    monkeypatch.setattr(record, "_FUNCTIONS", record._FUNCTIONS.replace("/proc/sys", "/none"))
    sshd.offer_only({name: name for name in ["sh", *UTILITIES]})
    (sshd.home / "bin/sysctl").write_text('#!/bin/sh\ncat "$HOME/$2"\n')
    (sshd.home / "bin/sysctl").chmod(0o755)
    clock, boot = sshd.home / "kern.boottime", sshd.home / "kern.bootsessionuuid"
    clock.write_text("{ sec = 1 }")
    if change != "unnamed":
        boot.write_text("first")

    async def drop(task):
        await appears(sshd.home / "began")
        cable.pull()
        clock.write_text("{ sec = 2 }")
        if change == "boot":
            boot.write_text("second")
        cable.is_plugged = True

    # It is still running when the host is first looked at again.
    outcome = run(f"trap 'exit 9' TERM; {HOLD}", config=cable.config, meanwhile=drop, timeout_s=2)
    (sshd.home / "go").touch()
    assert outcome.effect is Effect.IN_DOUBT
    assert ("was restarted" if change == "boot" else "timed out") in outcome.error


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_host_that_ends_the_session_with_the_connection(run, sshd, cable, number):
    """As systemd's KillUserProcesses does."""

    async def drop(task):
        await appears(sshd.home / "began")
        cable.pull()
        os.killpg(os.getpgid(int(*sshd.lines("pid"))), number)
        cable.is_plugged = True

    outcome = run(f"echo $$ >> pid; {HOLD}", config=cable.config, meanwhile=drop)
    assert (outcome.effect, len(sshd.lines("pid"))) == (Effect.IN_DOUBT, 1)
    assert outcome.ending is not Ending.UNSTOPPED
