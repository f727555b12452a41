"""Runs the installed `sagactl` command in a folder and on a journal of the test's own."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
SAGACTL = str(Path(sys.executable).with_name("sagactl"))
_NOT_INHERITED = ("SAGA", "TRACEPARENT", "OTEL_", "GITHUB_", "TEMPORAL_", "AWS_")


class Result(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def statuses(self):
        return {step["id"]: step["status"] for step in self.json["steps"]}


class Cli:
    def __init__(self, folder, journal=None):
        self.folder = Path(folder)
        self.journal = journal or self.folder / "journal.db"
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_NOT_INHERITED) and not name.lower().endswith("_proxy")
        } | {"SAGACTL_JOURNAL": str(self.journal), "XDG_STATE_HOME": str(self.folder / "state")}
        self._started = []

    def __call__(self, *arguments, code=None, env=None, timeout=60, **options):
        """Runs it to its end. With `code`, asserts that it exits so."""
        process = self.start(*arguments, env=env, **options)
        return self.finish(process, code, timeout)

    def start(self, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [SAGACTL, *map(str, arguments)],
            env=self.env | (env or {}),
            encoding="utf-8",
            **{"cwd": self.folder, **pipes, **options},
        )
        self._started.append(process)
        return process

    def finish(self, process, code=None, timeout=60):
        stdout, stderr = process.communicate(timeout=timeout)
        result = Result(process.args, process.returncode, stdout or "", stderr or "")
        assert code is None or result.returncode == code, (result.returncode, result.output)
        return result

    def write(self, text, name="saga.yaml"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def run(self, text, *arguments, **options):
        """Writes a saga and runs it with `--json`."""
        return self("run", self.write(text), "--json", *arguments, **options)

    def lines(self, name):
        """The lines of a file that the steps wrote; none if they have not."""
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def stop(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.wait()


def peak_bytes(cli, *arguments):
    """Through a small parent, since Linux counts a parent's memory towards its child's peak."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=2, check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, SAGACTL, *arguments]
    return int(subprocess.check_output(command, env=cli.env, cwd=cli.folder)) * 1024


def wait_until(condition, timeout=30):
    give_up_at = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never came true"
        time.sleep(0.01)
    return value
