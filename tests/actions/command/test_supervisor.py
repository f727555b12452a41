"""No process outlives a failed step, and sagactl's own trouble is never the step's."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sagactl.actions.command import launcher, stopping
from sagactl.actions.command.spool import Spool
from sagactl.core.outcomes import Effect, Ending
from tests.support.attempts import execute
from tests.support.cli import wait_until
from tests.support.disks import small_disk
from tests.support.processes import (
    HELD,
    few_descriptors,
    held_pid,
    is_alive,
    kill,
    let_go,
    parent_of,
)

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
CHILD = "sh -c 'echo $$ > child; exec sleep 60'"
AWAIT_CHILD = "until [ -s child ]; do sleep 0.01; done"


@pytest.fixture(params=[sys.platform, "other"])
def any_platform(request, monkeypatch):
    monkeypatch.setattr(launcher, "PLATFORM", request.param)


def child_in(folder):
    return int((folder / "child").read_text())


def test_writing_to_the_devices_of_its_output_erases_nothing(tmp_path, any_platform):
    script = "echo a; echo b > /dev/stdout; echo c >&2; echo d > /dev/stderr"
    assert execute(tmp_path, script).result == {"exit_code": 0, "stdout": "a\nb", "stderr": "c\nd"}


def test_output_too_long_for_the_status_file_arrives_whole(tmp_path, any_platform):
    assert execute(tmp_path, "seq 9000").result["stdout"].split() == [*map(str, range(1, 9001))]


def test_a_script_with_no_first_line_runs(tmp_path):
    (tmp_path / "plain").write_text("echo $1")
    (tmp_path / "plain").chmod(0o700)
    assert execute(tmp_path, ["./plain", "hi"]).result["stdout"] == "hi"


def test_commands_get_odd_variables_functions_and_the_original_limit(cli):
    saga = """
        steps:
          - {id: env, exec: [env], env: {my.own-name: "1"}}
          - {id: call, shell: greet; ulimit -Sn}
        outputs: {env: "${{ steps.env.stdout }}", call: "${{ steps.call.stdout }}"}
    """
    odd = {"TF_VAR_my-zone": "a", "BASH_FUNC_greet%%": "() { echo hello; }"}
    outputs = cli.run(saga, env=odd, code=0, preexec_fn=few_descriptors(99, 999)).json["outputs"]
    assert {"TF_VAR_my-zone=a", "my.own-name=1"} <= set(outputs["env"].splitlines())
    assert outputs["call"] == "hello\n99"


def test_commands_run_from_any_thread(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        outcomes = pool.map(lambda n: execute(tmp_path, f"echo {n}"), range(3))
    assert [outcome.result["stdout"] for outcome in outcomes] == ["0", "1", "2"]


@on_linux
@pytest.mark.parametrize("ending", ["exit 1", "kill -9 $$"])
@pytest.mark.parametrize(
    "start",
    [f"setsid {CHILD} &", f"(setsid env -i {CHILD} >/dev/null 2>&1 19<&- &)"],
    ids=["in its own session", "with nothing to know it by"],
)
def test_what_a_failed_command_left_is_stopped(tmp_path, start, ending):
    outcome = execute(tmp_path, f"{start}\n{AWAIT_CHILD}; {ending}")
    assert not is_alive(child_in(tmp_path))
    assert outcome.ending is not Ending.UNSTOPPED


def test_the_group_of_a_killed_command_is_stopped_on_any_platform(tmp_path, any_platform):
    outcome = execute(tmp_path, f"{CHILD} & {AWAIT_CHILD}; kill -9 $$")
    assert (outcome.error, is_alive(child_in(tmp_path))) == ("exit 137", False)


def test_a_child_that_cannot_be_found_is_said_to_be_running(tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "PLATFORM", "other")
    monkeypatch.setattr(stopping, "GRACE_S", 0.0)
    outcome = execute(tmp_path, f"set -m; {CHILD} & {AWAIT_CHILD}; kill -9 $$")
    os.kill(child_in(tmp_path), signal.SIGKILL)
    assert outcome.ending is Ending.UNSTOPPED


def test_a_daemons_output_is_drained_after_its_step_has_ended(tmp_path, any_platform):
    daemon = "until [ -e go ]; do sleep 0.01; done; head -c 9000000 /dev/zero; touch drained"
    assert execute(tmp_path, f"({daemon}) &").effect is Effect.APPLIED
    (tmp_path / "go").touch()
    wait_until((tmp_path / "drained").exists)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["drained", "go"]


def test_live_output_goes_on_past_the_cap(tmp_path):
    script = "head -c 9000000 /dev/zero; echo; echo late; until [ -e go ]; do sleep 0.01; done"

    def on_output(_, lines):
        if "late" in lines:
            (tmp_path / "go").touch()

    assert execute(tmp_path, script, on_output=on_output).effect is Effect.APPLIED


@pytest.mark.slow
def test_a_dead_supervisor_leaves_a_doubt_and_no_process(tmp_path, any_platform):
    script = "echo $$ > child; sleep 0.2; kill -9 $PPID; echo said; sleep 60"
    outcome = execute(tmp_path, script)
    assert outcome.ending is Ending.LOST
    assert not is_alive(child_in(tmp_path))


def test_a_script_whose_notes_are_removed_may_have_stopped_halfway(tmp_path):
    script = "mkdir made; rm *.trace; echo; rmdir missing"
    assert execute(tmp_path, script, watched_script=script).ending is Ending.HALFWAY


def test_a_command_of_the_first_release_is_waited_for(tmp_path):
    spool = Spool(str(tmp_path), "run", 1)
    wrapper = "echo $$ >&0; until [ -e go ]; do sleep 0.01; done; echo 7 >&0"
    with open(f"{spool.base}.status", "a") as status:
        fcntl.flock(status, fcntl.LOCK_EX)
        process = subprocess.Popen(["sh", "-c", wrapper], stdin=status, cwd=tmp_path)
    assert spool.is_watched() and not spool.withdraw()
    (tmp_path / "go").touch()
    process.wait()
    status = spool.status()
    assert (spool.is_running(), status.pid, status.exit_code) == (False, process.pid, 7)


def start_payment(cli, before=""):
    step = {
        "id": "pay",
        "shell": f"{before}\necho paid >> ledger; {HELD}; echo receipt",
        "compensate": {"shell": "ps -o stat= -p $(cat pids) | grep -v Z >> ledger || true"},
    }
    saga = {"steps": [step], "outputs": {"said": "${{ steps.pay.stdout }}"}}
    process = cli.start("run", cli.write(json.dumps(saga)), "--json")
    return process, held_pid(cli)


@on_linux
@pytest.mark.slow
def test_a_silent_script_is_stopped_before_its_undo_when_runner_and_supervisor_die(cli):
    process, pid = start_payment(cli, "exec >>log 2>&1 19<&-")
    kill(process)
    os.kill(parent_of(pid), signal.SIGKILL)
    assert "still running" in cli("resolve", "last", "pay", "--not-done", "--note", "x").stderr
    cli("compensate", "last", code=0)
    assert (cli.lines("ledger"), is_alive(pid)) == (["paid"], False)


def test_output_is_withheld_once_a_secret_that_it_may_hold_has_been_rotated(cli):
    saga = {"secrets": ["TOKEN"], "steps": [{"id": "use", "shell": f"echo $TOKEN; {HELD}"}]}
    process = cli.start("run", cli.write(json.dumps(saga)), env={"TOKEN": "old-QZJXKV"})
    held_pid(cli)
    kill(process)
    let_go(cli)
    said = cli("resume", "last", code=0, env={"TOKEN": "new-token"}).output
    exported = cli("export", code=0).stdout
    assert "QZJXKV" not in said + exported
    assert "withheld" in exported


def test_a_command_whose_files_are_gone_is_in_doubt(cli):
    process, pid = start_payment(cli)
    kill(process)
    for file in cli.folder.glob("journal.db-work/attempts/*.*"):
        file.unlink()
    cli("resume", "last", code=4)
    assert (cli.lines("ledger"), is_alive(pid)) == (["paid"], False)


@pytest.mark.slow
def test_a_backup_from_the_middle_of_a_step_does_not_repeat_it(cli):
    process, _ = start_payment(cli)
    backup = {file: file.read_bytes() for file in cli.folder.glob("journal.db*") if file.is_file()}
    let_go(cli)
    cli.finish(process, code=0)
    for file, content in backup.items():
        file.write_bytes(content)
    cli("resume", "last", code=4)
    assert cli.lines("ledger") == ["paid"]


@pytest.mark.slow
def test_a_full_disk_fails_no_write_of_the_commands(cli):
    with small_disk(cli.folder / "disk") as disk:
        cli.env["SAGACTL_JOURNAL"] = str(disk.folder / "journal.db")
        process, _ = start_payment(cli)
        disk.fill()
        let_go(cli)
        assert "not recorded: pay attempt_succeeded" in cli.finish(process, code=1).stderr
        disk.free()
        assert cli("resume", "last", "--json", code=0).json["outputs"] == {"said": "receipt"}
        assert cli.lines("ledger") == ["paid"]


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "items"), [(64, 64), (1024, 1100)])
def test_work_waits_for_descriptors(cli, server, limit, items):
    server.default = lambda _: time.sleep(0.05) or 200
    once = {"retry": {"attempts": 1}}
    commands = {"foreach": [*range(items)], "concurrency": items, "shell": "sleep 0.5; echo >> ran"}
    requests = {"foreach": [*range(64)], "concurrency": 64, "http": {"url": server.url}}
    both = [{"id": "commands", **commands, **once}, {"id": "requests", **requests, **once}]
    saga = json.dumps({"steps": [{"id": "both", "parallel": both}]})
    result = cli.run(saga, code=0, preexec_fn=few_descriptors(limit))
    assert (len(cli.lines("ran")), len(server.requests)) == (items, 64)
    assert "Too many" not in result.stderr


@pytest.mark.parametrize(
    "script",
    [
        "true",
        "echo a; echo b >&2; false",
        "head -c 6000000 /dev/zero",
        "head -c 6000000 /dev/zero >&2",
    ],
)
@pytest.mark.parametrize("stdin", [None, "text"])
def test_an_attempt_that_was_announced_leaves_no_file(tmp_path, script, stdin):
    execute(tmp_path, script, stdin=stdin, watched_script=script)
    assert list(tmp_path.iterdir()) == []


def test_a_program_that_is_installed_earlier_on_the_path_is_found(tmp_path):
    env = {"PATH": f"{tmp_path}:{os.defpath}"}
    assert execute(tmp_path, ["true"], env).result["stdout"] == ""
    (tmp_path / "true").write_text("echo new")
    (tmp_path / "true").chmod(0o700)
    assert execute(tmp_path, ["true"], env).result["stdout"] == "new"


def supervisor_after(monkeypatch, change):
    monkeypatch.setattr(launcher, "_PROGRAM", f"import os\n{change}\n{launcher._PROGRAM}")


def test_commands_run_on_a_python_that_cannot_spawn_into_a_session(tmp_path, monkeypatch):
    lacking = "def spawn(*_, **__): raise NotImplementedError\nos.posix_spawn = spawn"
    supervisor_after(monkeypatch, lacking)
    script = 'cat; [ "$(ps -o sess= -p $$)" -eq $$ ]; : <&19; echo no >&2; exit 7'
    result = execute(tmp_path, script, stdin="yes").result
    assert result == {"exit_code": 7, "stdout": "yes", "stderr": "no", "ending": ""}
    (tmp_path / "plain").write_text("echo $1")
    (tmp_path / "plain").chmod(0o700)
    assert execute(tmp_path, ["./plain", "hi"]).result["stdout"] == "hi"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("os.posix_spawn = None", "its supervisor met TypeError"),
        ("import gone", "its supervisor stopped: ModuleNotFoundError: No module named 'gone'"),
    ],
)
def test_a_broken_supervisor_says_why_and_leaves_no_doubt(tmp_path, monkeypatch, change, cause):
    supervisor_after(monkeypatch, change)
    outcome = execute(tmp_path, "touch made")
    assert outcome.effect is Effect.NONE
    assert outcome.error == f"sagactl could not start it yet: {cause}"
    assert not (tmp_path / "made").exists()


def test_text_arrives_as_utf_8_where_python_would_take_only_ascii(cli):
    saga = """
        inputs: {given: {type: string}, usual: {type: string, default: café}}
        steps:
          - {id: a, shell: 'echo "$INPUT_GIVEN $INPUT_USUAL $(cat)" > été', stdin: naïve}
          - {id: b, exec: [cp, été, copy]}
        """
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    cli.run(saga, "-i", "given=Zoë", env=ascii_only, code=0)
    assert (cli.folder / "copy").read_bytes() == "Zoë café naïve\n".encode()
