"""A CI job that is cancelled, what may outlive a step, and Ctrl-C before anything has begun."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest
import yaml

from sagactl.cli.ci import VARIABLES
from tests.support.cli import ROOT, SAGACTL, wait_until
from tests.support.processes import HELD, is_alive

SLOW = pytest.mark.slow
RUN = "sagactl run ops/release.yaml"
RELEASED_SCRIPT = """
sagactl run ops/release.yaml --max-wait 30m || code=$?
if [ "${code:=0}" = 5 ]; then echo parked=true >> "$GITHUB_OUTPUT"; else exit "$code"; fi
"""


def documented(job):
    """The scripts of a job, less the one that refuses a re-run."""
    return [script for script in scripts_of(job, "jobs:") if "RUN_ATTEMPT" not in script]


def scripts_of(job, start):
    page = (ROOT / "docs/guide/cron-and-ci.md").read_text()
    workflow = yaml.safe_load(re.search(rf"```yaml\n({start}.*?)```", page, re.DOTALL)[1])
    return [step["run"] for step in workflow["jobs"][job]["steps"] if "run" in step]


class Job:
    """Starts scripts as GitHub's runner does."""

    def __init__(self, cli):
        self.cli, self.shells = cli, []
        path = f"{os.path.dirname(SAGACTL)}:{cli.env['PATH']}"
        self.env = cli.env | dict.fromkeys(VARIABLES, "")
        self.env |= {"CI": "true", "PATH": path, "GITHUB_OUTPUT": str(cli.folder / "output")}

    def saga(self, *before, held=HELD):
        steps = [*before, {"id": "held", "shell": held}, {"id": "next", "shell": "echo 1 > next"}]
        self.cli.write(json.dumps({"steps": steps}), "ops/release.yaml")

    def step(self, script):
        file = self.cli.write(script, f"step{len(self.shells)}.sh")
        with (self.cli.folder / "log").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            shell = subprocess.Popen(
                ["bash", "-e", file], cwd=self.cli.folder, env=self.env, process_group=0, **streams
            )
        self.shells.append(shell)
        return shell

    def held(self):
        return int(wait_until(lambda: self.cli.lines("ops/pids"))[0])

    def let_go(self):
        self.cli.write("", "ops/go")

    def artifact(self):
        assert self.step(documented("start")[-1]).wait(60) == 0, self.cli.lines("log")
        [line] = self.cli.lines("run.jsonl")
        return json.loads(line)


@pytest.fixture
def job(cli):
    job = Job(cli)
    yield job
    job.let_go()
    for shell in job.shells:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def test_the_documented_step_stops_at_the_first_signal(job, cli):
    job.saga()
    shell = job.step(documented("start")[0])
    pid = job.held()
    shell.send_signal(signal.SIGINT)
    assert shell.wait(30) == 143 and not is_alive(pid)
    assert job.artifact()["events"][-1]["type"] == "run_interrupted"
    assert not cli.lines("ops/next") and not cli.lines("output")


@SLOW
def test_the_documented_jobs_park_and_the_second_stops_at_the_first_signal(job, cli):
    job.saga({"id": "gate", "approval": {}})
    assert job.step(documented("start")[0]).wait(60) == 0
    assert cli.lines("output") == ["waiting=true"]
    assert job.artifact()["status"] == "waiting"
    job.env["SAGACTL_JOURNAL"] = str(cli.folder / "second.db")
    take, approve, _ = documented("finish")
    assert job.step(take).wait(60) == 0
    shell = job.step(approve)
    job.held()
    shell.send_signal(signal.SIGINT)
    assert shell.wait(30) == 130
    assert job.artifact()["status"] == "paused" and not cli.lines("ops/next")


@SLOW
@pytest.mark.parametrize(("command", "code"), [("true", 0), ("false", 3)])
def test_the_documented_step_ends_as_its_run_does(job, cli, command, code):
    job.saga(held=command)
    assert job.step(documented("start")[0]).wait(60) == code and not cli.lines("output")


@pytest.mark.parametrize(
    ("script", "held"),
    [
        pytest.param(RELEASED_SCRIPT, HELD, id="released"),
        pytest.param(RELEASED_SCRIPT, f"trap '' TERM; {HELD}", id="slow to stop", marks=SLOW),
        pytest.param(f"sh -c '{RUN}; true'; true", HELD, id="inner script"),
        pytest.param(f"{RUN} 2>&1 | cat", HELD, id="pipeline", marks=SLOW),
        pytest.param(f"said=$({RUN}; true)", HELD, id="substitution", marks=SLOW),
        pytest.param(f"f() {{ {RUN}; true; }}; (f; true) | cat", HELD, id="function", marks=SLOW),
    ],
)
@pytest.mark.slow
def test_the_death_of_the_shell_interrupts_the_run_and_the_artifact_is_whole(
    job, cli, script, held
):
    job.saga(held=held)
    shell = job.step(script)
    pid = job.held()
    shell.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        shell.wait(0.2)
    shell.terminate()
    shell.wait(30)
    assert job.artifact()["events"][-1]["type"] == "run_interrupted"
    wait_until(lambda: not is_alive(pid))
    assert not cli.lines("ops/next")
    cli("import", "run.jsonl", "--journal", "elsewhere.db", code=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "ci"),
    [
        (f"{RUN} &", "true"),
        (f"nohup {RUN}", "true"),
        pytest.param(f"setsid {RUN}", "true", marks=SLOW),
        pytest.param(f"set -m; {RUN} &", "true", marks=SLOW),
        pytest.param(f"cd . && {RUN} &", "true", marks=SLOW),
        pytest.param(f"({RUN}; true) &", "true", marks=SLOW),
        pytest.param(f"f() {{ {RUN}; true; }}; f &", "true", marks=SLOW),
        pytest.param(f"f() {{ {RUN}; true; }}; f | cat &", "true", marks=SLOW),
        pytest.param(f"bash -c '{RUN}; true' &", "true", marks=SLOW),
        pytest.param(f"timeout 100 {RUN} &", "true", marks=SLOW),
        pytest.param(f"nohup timeout 100 {RUN} &", "true", marks=SLOW),
        pytest.param(f"setsid sh -c '{RUN}; true'", "true", marks=SLOW),
        pytest.param(f"{RUN} --detach; sagactl worker &", "true", marks=SLOW),
        pytest.param(RUN, "false", marks=SLOW),
    ],
)
def test_what_is_meant_to_outlive_its_step_does(job, cli, script, ci):
    job.saga()
    job.env["CI"] = ci
    shell = job.step(f"{script}\nsleep 100")
    job.held()
    shell.terminate()
    shell.wait(30)
    time.sleep(0.3)  # Several looks at the shell.
    job.let_go()
    wait_until(lambda: cli.lines("ops/next"), timeout=15)


@SLOW
def test_an_export_waits_for_a_runner_that_has_yet_to_let_go(job, cli):
    job.saga()
    runner = cli.start("run", "ops/release.yaml")
    job.held()
    export = job.step(documented("start")[-1])
    wait_until(lambda: any("waiting for the process" in line for line in cli.lines("log")))
    runner.terminate()
    assert export.wait(60) == 0
    assert json.loads(cli.lines("run.jsonl")[0])["events"][-1]["type"] == "run_interrupted"


def test_the_end_of_the_thread_that_started_it_is_no_cancellation(job, cli):
    job.saga()
    started = []

    def start():
        started.append(cli.start("run", "ops/release.yaml", env={"CI": "true"}))
        job.held()

    thread = threading.Thread(target=start)
    thread.start()
    thread.join()
    time.sleep(0.3)
    job.let_go()
    cli.finish(started[0], code=0)


_CTRL_C_AT_IMPORT = """
import signal, sys
from sagactl.__main__ import main

def plainly(*_):
    signal.raise_signal(signal.SIGINT)

def in_a_class():
    type("Owner", (), dict(field=type("Field", (), dict(__set_name__=plainly))()))

def in_a_callback():
    type("Garbage", (), dict(__del__=plainly))()

sys.addaudithook(lambda event, about: event == "import" and about[0] == "{}" and {}())
main()
"""


@pytest.mark.parametrize(
    ("module", "how"),
    [("typer", "plainly"), ("typer", "in_a_callback"), ("uvloop", "in_a_class")],
)
def test_ctrl_c_during_start_up_ends_it_quietly(cli, module, how):
    saga = cli.write("steps: [{id: a, shell: echo 1 > ran}]")
    command = [sys.executable, "-c", _CTRL_C_AT_IMPORT.format(module, how), "run", saga]
    result = subprocess.run(command, env=cli.env, capture_output=True, text=True)
    assert (result.returncode, result.stderr, cli.lines("ran")) == (130, "", [])
