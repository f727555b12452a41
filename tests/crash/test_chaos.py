"""Nested sagas with real processes, while the runner's own world goes wrong.

A few dozen cases with `-m slow`. For the full count:

    SAGACTL_CHAOS=1000 pytest tests/crash/test_chaos.py -m slow

SAGACTL_SEED picks other sagas and other troubles. The verdict comes from a ledger that the scripts
and the service write themselves.
"""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests.crash.participant import Participant
from tests.support.cli import wait_until
from tests.support.disks import small_disk
from tests.support.processes import few_descriptors

CASES = int(os.environ.get("SAGACTL_CHAOS", "24"))
SEED = os.environ.get("SAGACTL_SEED", "0")
SECRET_START = "QZJXKVW"
DO = 'echo "do $SAGA_STEP" >> ledger'
# Nothing guards these effects, so a script that is run twice, or runs on, shows in the ledger.
SCRIPTS = [
    f'echo "$TOKEN"; sleep 0.03; {DO}; echo "$TOKEN" >&2; sleep 0.03',
    f'{DO}; echo "made with $TOKEN"; sleep 0.2',
    f"exec >/dev/null 2>&1; sleep 0.3; {DO}",
    f"setsid sh -c 'sleep 0.3; {DO}' & wait $!",
    f"seq 30000; {DO}; echo done",
]
UNDO = {
    "shell": 'echo "$TOKEN"; echo "undo $SAGA_STEP" >> ledger; sleep 0.03',
    "idempotent": True,
}
TROUBLES = ("kill", "terminate", "kill supervisor", "remove files", "fill disk")


class Saga:
    def __init__(self, rng, url):
        self._rng, self._url = rng, url
        self.fails = rng.random() < 0.5
        self.child = {"secrets": ["TOKEN"], "steps": [self._action("x"), self._action("y")]}
        steps = [
            self._action("a"),
            {"id": "group", "parallel": [self._action("b"), {"id": "sub", "saga": "child.yaml"}]},
            self._action("each") | {"foreach": [*range(12)], "concurrency": 12},
        ]
        rng.shuffle(steps)
        if self.fails:
            steps.append({"id": "last", "shell": "exit 1"})
        self.top = {"secrets": ["TOKEN"], "steps": steps}
        self.effects = 16

    def _action(self, name):
        if self._rng.random() < 0.25:
            return {"id": name, **self._post("do"), "compensate": self._post("undo")}
        return {"id": name, "shell": self._rng.choice(SCRIPTS), "compensate": UNDO}

    def _post(self, path):
        headers = {"Authorization": "${{ secrets.TOKEN }}"}
        request = {"method": "POST", "url": f"{self._url}/{path}", "headers": headers}
        return {"http": request, "idempotent": True}

    def write(self, cli, version=0):
        """Each version has other scripts, with the same effects."""
        for name, document in (("child.yaml", self.child), ("saga.yaml", self.top)):
            path = cli.write(
                json.dumps(document).replace(">> ledger", f"{' ' * version}>> ledger"), name
            )
        return path


class Case:
    def __init__(self, cli, disk, rng):
        self.cli, self.disk, self.rng = cli, disk, rng
        self.story = []
        self.log = cli.folder / "said"
        self.rotate()

    def rotate(self):
        self.cli.env["TOKEN"] = f"{SECRET_START}-{self.rng.getrandbits(64):016x}"

    def drive(self, arguments, has_troubles):
        limit = self.rng.choice([None, 64])
        troubles = self.rng.sample(TROUBLES, self.rng.choice([1, 2])) if has_troubles else []
        with self.log.open("a") as log:
            said = log.tell()
            options = {"stdout": log, "stderr": log, "preexec_fn": limit and few_descriptors(limit)}
            process = self.cli.start(*arguments, **options)
        if troubles:
            wanted = len(self.cli.lines("ledger")) + self.rng.choice([0, 1, 2, 4, 8])

            def is_due():
                return self.log.stat().st_size > said and len(self.cli.lines("ledger")) >= wanted

            wait_until(lambda: process.poll() is not None or is_due(), timeout=120)
            time.sleep(self.rng.choice([0, self.rng.uniform(0, 0.1)]))
            troubles = troubles if process.poll() is None else []
            self.cause(troubles, process)
        code = process.wait(120)
        self.disk.free()
        self.story.append((arguments[0], *arguments[2:3], limit, troubles, code))
        return code

    def cause(self, troubles, runner):
        children = subprocess.run(["pgrep", "-P", str(runner.pid)], capture_output=True).stdout
        for trouble in troubles:
            if trouble == "kill":
                runner.kill()
            elif trouble == "terminate":
                runner.terminate()
            elif trouble == "kill supervisor":
                for pid in children.split():
                    with suppress(ProcessLookupError):
                        os.kill(int(pid), signal.SIGKILL)
            elif trouble == "remove files":
                for file in self.disk.folder.glob("journal.db-work/attempts/*.*"):
                    file.unlink(missing_ok=True)
            else:
                self.disk.fill()
                with suppress(subprocess.TimeoutExpired):
                    runner.wait(1)
                self.disk.free()

    def answer(self, run):
        """As a person would who looks at the world before saying what has happened."""
        doubtful = [
            step["id"]
            for step in run["steps"]
            if step.get("effect") == "in_doubt" and step["status"] in ("failed", "cancelled")
        ]
        if run["status"] != "paused":
            return ["resume", "last"]
        if len(doubtful) != 1 or doubtful == ["last"] or self.rng.random() < 0.3:
            return ["compensate", "last"]
        verdict = "--done" if f"do {doubtful[0]}" in self.cli.lines("ledger") else "--not-done"
        return ["resolve", "last", doubtful[0], verdict, "--note", "looked"]


def is_in_use(folder):
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink() == folder:
                return True
    return False


def check_ledger(lines, status, effects):
    done = Counter(line.removeprefix("do ") for line in lines if line.startswith("do "))
    assert set(done.values()) <= {1}, "an effect was doubled"
    last = {step: verb for verb, step in map(str.split, lines)}
    if status == "completed":
        assert list(last.values()) == ["do"] * effects
    else:
        assert set(last.values()) <= {"undo"}, "an effect was left"


@pytest.mark.slow
@pytest.mark.parametrize("number", range(CASES))
def test_no_trouble_doubles_or_leaves_an_effect_or_stores_a_secret(cli, server, number):
    rng = random.Random(f"{SEED} {number}")
    Participant(server, cli.folder / "ledger")
    saga = Saga(rng, server.url)
    with small_disk(cli.folder / "disk") as disk:
        cli.env["SAGACTL_JOURNAL"] = str(disk.folder / "journal.db")
        case, troubled = Case(cli, disk, rng), rng.choice([1, 2, 3])
        arguments = ["run", saga.write(cli)]
        try:
            for turn in range(1, 12):
                case.drive(arguments, has_troubles=turn <= troubled)
                run = cli("history", "last", "--json", code=0).json
                if run["status"] in ("completed", "compensated"):
                    break
                if rng.random() < 0.3:
                    case.rotate()
                arguments = case.answer(run)
                if arguments[0] == "resume" and rng.random() < 0.4:
                    arguments += ["--amend", saga.write(cli, version=turn)]
        finally:
            print(*case.story, case.log.read_text()[-3000:], sep="\n")
        assert run["status"] in ("completed", "compensated")
        # A process that was overlooked gets the time to do its harm.
        wait_until(lambda: not is_in_use(cli.folder))
        check_ledger(cli.lines("ledger"), run["status"], saga.effects)
        for file in (case.log, *disk.folder.rglob("*")):
            assert not file.is_file() or SECRET_START.encode() not in file.read_bytes(), file
        assert "Traceback" not in case.log.read_text()
