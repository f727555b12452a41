"""Records what a release stores, for every later release to open. A recording never changes.

    python -m tests.upgrades.record PYTHON FOLDER [sqlite] [postgres] [temporal] [step_functions]

PYTHON is the interpreter of an environment that has the release, with the extras for these.
"""

import gzip
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.cli import ROOT, Cli
from tests.support.processes import kill
from tests.support.server import Server
from tests.support.services import Postgres, Temporal
from tests.upgrades.stories import (
    ANSWER,
    SECRETS,
    STORIES,
    cases_on,
    kill_during_command,
    play,
)

SECOND_RELEASE = "615a86d"
# The recordings name the saga's folder. The tests put their own in its place.
FOLDER = Path("/tmp/recorded-saga")
# The release as it is, but for the name of the machine.
_LAUNCHER = """import os, runpy, socket, sys
real = os.uname()
os.uname = lambda: os.uname_result((real[0], "host", *real[2:]))
socket.gethostname = lambda: "host"
runpy.run_path(os.path.join(os.path.dirname(sys.executable), "sagactl"), run_name="__main__")"""


class Release(Cli):
    def __init__(self, python, server):
        super().__init__(FOLDER)
        self._python = python
        self.env = SECRETS | {"PATH": "/usr/bin:/bin", "HOME": str(FOLDER), "API": server.url}
        self.env |= {"SUDO_USER": "operator", "USER": "operator"}

    def start(self, *arguments, env=None, **options):
        command = [self._python, "-c", _LAUNCHER, *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"env": self.env | (env or {}), "cwd": FOLDER, **pipes, **options}
        return subprocess.Popen(command, encoding="utf-8", **options)


def check_out(commit, part, folder):
    archive = subprocess.check_output(["git", "archive", commit, part], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.gz", "xb") as file:
        file.write(gzip.compress(text.encode(), mtime=0))


def load(path):
    """The first recordings are not compressed."""
    data = path.read_bytes() if path.exists() else gzip.decompress(Path(f"{path}.gz").read_bytes())
    return data.decode()


def make_runs(cli, server):
    """Those of `recorded.yaml`, which only a journal can have."""

    def run(case):
        return "run", "saga.yaml", "-i", f"case={case}"

    def kill_during(case, route):
        has_arrived, is_killed = threading.Event(), threading.Event()

        def hold(_):
            has_arrived.set()
            is_killed.wait()

        def answer(seen):
            is_held = f"{seen.method} {seen.path}".startswith(route)
            return hold if is_held else Server.next_answer(server, seen)

        server.next_answer = answer
        runner = cli.start(*run(case))
        assert has_arrived.wait(60)
        kill(runner)
        is_killed.set()

    shutil.copy(Path(__file__).with_name("recorded.yaml"), FOLDER / "saga.yaml")
    server.on("POST /retried/rooms", 503, server.default)
    server.on("POST /conflict/cars", 503, 409)
    server.on("DELETE /stuck/rooms/r7", 500)
    for case in ("compensated", "stuck", "killed_in_undo"):
        server.on(f"POST /{case}/cars", 422)
    for case in ("paused", "sensitive"):
        server.on(f"GET /{case}/gate", 403)
    codes = {"completed": 0, "retried": 0, "compensated": 3, "conflict": 3, "halfway": 4}
    for case, code in (codes | {"stuck": 4, "paused": 4, "sensitive": 4, "waiting": 5}).items():
        cli(*run(case), code=code)

    kill_during("killed_in_post", "POST /killed_in_post/cars")
    kill_during("killed_with_no_id", "POST /killed_with_no_id/rooms")
    kill_during("killed_in_undo", "DELETE /killed_in_undo/rooms")

    case = "killed_in_command"
    kill_during_command(cli, run(case), f"{case}.file", f"{case}.hold")

    cli(*run("queued"), "--detach")
    cli.write("case\nrow1\nrow2\n", "rows.csv")
    cli("run", "saga.yaml", "--batch", "rows.csv", "--detach")


def play_all(cli, server, engine):
    """Gives the release's account of each run, by case."""

    def played(case):
        report = cli("history", play(cli, server, case), "--json", code=0, timeout=300).json
        assert report["status"] == STORIES[case]["ends"], (case, report["status"], report["error"])
        return case, report

    with ThreadPoolExecutor(1 if engine == "journal" else 3) as pool:
        return dict(pool.map(played, cases_on(engine)))


def record_journal(cli, server, journal, target):
    """Makes the runs, and saves the release's account of them and what its commands left."""
    cli.env["SAGACTL_JOURNAL"] = str(journal)
    play_all(cli, server, "journal")
    make_runs(cli, server)
    runs = reversed(cli("history", "--json", "--limit", "0", code=0).json)
    histories = [cli("history", run["id"], "--json", code=0).json for run in runs]
    save(target / "history.jsonl", "".join(f"{json.dumps(h)}\n" for h in histories))
    left = [file for s in FOLDER.rglob("*.status") for file in s.parent.glob(f"{s.stem}.*")]
    save(target / "attempts.json", json.dumps({file.name: file.read_text() for file in left}))


def record_sqlite(cli, server, target, stack):
    record_journal(cli, server, cli.journal, target)
    with closing(sqlite3.connect(cli.journal)) as db:
        lines = list(db.iterdump())
        for name in ("application_id", "user_version"):
            lines.append(f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};")
    save(target / "journal.sql", "\n".join(lines) + "\n")
    save(target / "export.jsonl", cli("export", "--include-sensitive", code=0).stdout)


def record_postgres(cli, server, target, stack):
    stack.callback((postgres := Postgres()).stop)
    record_journal(cli, server, journal := postgres.new_database(), target)
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", journal]
    dump = subprocess.check_output(command, encoding="utf-8")
    # Without comments and psql's own commands, any client can load it.
    save(target / "journal.sql", re.sub(r"(?m)^(--.*|\\(un)?restrict .*)?\n", "", dump))


def record_temporal(cli, server, target, stack):
    """Each run has its executions, oldest first, and what the server says of each."""
    from google.protobuf.json_format import MessageToDict

    from tests.engine.hosted.temporal.fleet import Fleet

    async def executions(client, run_id):
        found, execution = [], None
        while not found or execution:
            handle = client.get_workflow_handle(f"sagactl-{run_id}", run_id=execution)
            history = await handle.fetch_history()
            about = MessageToDict((await handle.describe()).raw_description)
            found.insert(0, {"history": history.to_json_dict(), "about": about})
            [start] = history.events[0].workflow_execution_started_event_attributes.input.payloads
            execution = json.loads(json.loads(start.data))["earlier"]
        return found

    stack.callback((temporal := Temporal()).stop)
    stack.callback((fleet := Fleet(cli, temporal.address)).stop)
    fleet.worker()
    for case, report in play_all(cli, server, "temporal").items():
        found = fleet.ask(lambda client, run_id=report["id"]: executions(client, run_id))
        run = {"id": f"sagactl-{report['id']}", "report": report, "executions": found}
        save(target / f"{case}.json", json.dumps(run))


def record_step_functions(cli, server, target, stack):
    """A run that waits for an approval is then rejected, for the tasks that undo it."""
    from tests.engine.hosted.step_functions.account import Account
    from tests.support.localstack import LocalStack

    def history(run_id):
        pages = client.get_paginator("get_execution_history")
        return pages.paginate(executionArn=account.execution_of(run_id)).build_full_result()

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    stack.callback((localstack := LocalStack(folder)).stop)
    stack.callback((account := Account(cli, localstack)).stop)
    client = account.client
    account.worker("--concurrency", "4")
    reports = play_all(cli, server, "step_functions")
    register = [
        client.describe_execution(executionArn=each["executionArn"])
        for each in account.executions()
        if f"{account.name}-runs:" in each["executionArn"]
    ]
    for case, report in reports.items():
        run_id = report["id"]
        entries = {each["name"]: each["input"] for each in register if run_id in each["name"]}
        run = {"report": report, "register": entries, "history": history(run_id)["events"]}
        if report.get("approvals"):
            cli("reject", run_id, code=3)
            run["rejected"] = history(run_id)["events"][len(run["history"]) :]
        save(target / f"{case}.json", json.dumps(run, default=lambda time: time.timestamp()))


def main(python, folder, *names):
    for name in names:
        with ExitStack() as stack:
            FOLDER.mkdir()
            stack.callback(shutil.rmtree, FOLDER)
            stack.callback((server := Server()).stop)
            server.default = ANSWER
            globals()[f"record_{name}"](Release(python, server), server, Path(folder, name), stack)


if __name__ == "__main__":
    main(*sys.argv[1:])
