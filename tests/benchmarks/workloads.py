"""The sagas that are timed, and the timing of the installed command."""

import json
import math
import os
import statistics
import subprocess
import time
from itertools import count
from typing import NamedTuple

from tests.support.cli import SAGACTL

TOKEN = {"API_TOKEN": "b1946ac92492d2347c6235b4d2611184"}


class Timing(NamedTuple):
    seconds: float
    cpu_s: float


def show(work, figures):
    print(f"| {work} | {figures} |", flush=True)


def http_step(name, **http):
    base = "${{ inputs.api }}/" + name
    undo = {"method": "DELETE", "url": base + "/${{ step.key }}", **http}
    return {
        "id": name,
        "http": {"url": base, "json": {"traveller": "${{ inputs.traveller }}"}, **http},
        "compensate": {"http": undo},
    }


def shell_step(name):
    return {"id": name, "shell": "true", "compensate": {"shell": "true"}}


class Bench:
    def __init__(self, folder, scale=1, contenders=()):
        self.folder, self._scale, self.contenders = folder, scale, contenders
        self._numbers = count()

    def sized(self, number):
        return math.ceil(number * self._scale)

    def fresh(self, suffix):
        return self.folder / f"{next(self._numbers)}{suffix}"

    def saga(self, steps, api="", **more):
        inputs = {
            "traveller": {"type": "string", "default": "Ada"},
            "api": {"type": "string", "default": api},
        }
        path = self.fresh(".yaml")
        path.write_text(json.dumps({"name": "trip", "inputs": inputs, "steps": steps, **more}))
        return path

    def five_steps(self, api=None, **http):
        steps = [http_step(f"s{n}", **http) if api else shell_step(f"s{n}") for n in range(5)]
        return self.saga(steps, api or "")

    def five_guarded_steps(self, api):
        """With a bearer secret and an `expect` on each. It needs `TOKEN` in its environment."""
        headers = {"Authorization": "Bearer ${{ secrets.API_TOKEN }}"}
        steps = [http_step(f"s{n}", headers=headers) for n in range(5)]
        steps = [step | {"expect": "result.json.id == '1'"} for step in steps]
        return self.saga(steps, api, secrets=list(TOKEN))

    def rows(self, number, apis=()):
        path = self.fresh(".jsonl")
        with path.open("w") as file:
            for n in range(self.sized(number)):
                row = {"traveller": f"t{n}"} | ({"api": apis[n % len(apis)]} if apis else {})
                file.write(json.dumps(row) + "\n")
        return path

    def sagactl(self, *arguments, journal=None, code=0, env=None):
        command = [SAGACTL, *arguments, "--journal", journal or self.fresh(".db")]
        return self.timed(command, code, env)

    def with_peak_mb(self, *arguments, journal=None, code=0):
        """Through GNU time, as a child of this process would start with this one's peak."""
        peak = self.fresh(".txt")
        command = [SAGACTL, *arguments, "--journal", journal or self.fresh(".db")]
        timing = self.timed(["time", "--quiet", "-f", "%M", "-o", peak, *command], code)
        return timing.seconds, int(peak.read_text()) / 1024

    def timed(self, command, code=0, env=None):
        with (self.folder / "output").open("w") as output:
            started = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | (env or {}),
            )
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == code, (self.folder / "output").read_text()[-2000:]
        return Timing(seconds, usage.ru_utime + usage.ru_stime)

    def batch(self, saga, rows, concurrency, *more, **options):
        """Sagas a second, of the whole process: start-up and checking the rows count."""
        arguments = ["run", saga, "--batch", self.rows(rows), "--concurrency", concurrency, *more]
        return self.sized(rows) / self.sagactl(*arguments, **options).seconds

    def in_turns(self, *measures, times):
        """The results of each. They take turns, so that a slow spell falls on all alike."""
        _warm_up, *rounds = ([each() for each in measures] for _ in range(self.sized(times) + 1))
        return list(zip(*rounds, strict=True))

    def medians_ms(self, *measures, times=15):
        results = self.in_turns(*measures, times=times)
        return [1000 * statistics.median(timing.seconds for timing in each) for each in results]
