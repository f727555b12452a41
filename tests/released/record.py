"""Records what a release stores, for every later release to open. A recording never changes.

    python -m tests.released.record PYTHON FOLDER

PYTHON is the interpreter of an environment that has the release, with its `postgres` extra.
"""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

from tests.support.cli import Cli, wait_until
from tests.support.processes import kill
from tests.support.server import Server
from tests.support.services import Postgres

# The journals name the saga's folder. The tests put their own in its place.
FOLDER = Path("/tmp/recorded-saga")
KEY = '-----BEGIN KEY-----\nfirst+line/of "the" key\n\tsecond line\'s é\\\n-----END KEY-----'
# The release as it is, but for the name of the machine.
_LAUNCHER = """import os, runpy, sys
real = os.uname()
os.uname = lambda: os.uname_result((real[0], "host", *real[2:]))
runpy.run_path(os.path.join(os.path.dirname(sys.executable), "sagactl"), run_name="__main__")"""


class Release(Cli):
    def __init__(self, python, journal):
        super().__init__(FOLDER, journal)
        self._python = python

    def start(self, *arguments, env=None):
        command = [self._python, "-c", _LAUNCHER, *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.env, cwd=FOLDER, encoding="utf-8", **pipes)


def make_runs(cli, server):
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

    server.default = (200, {"id": "r7"})
    server.on("POST /retried/rooms", 504, server.default)
    server.on("POST /conflict/cars", 503, 409)
    server.on("DELETE /stuck/rooms/r7", 500)
    for case in ("compensated", "stuck", "killed_in_undo"):
        server.on(f"POST /{case}/cars", 422)
    for case in ("paused", "sensitive"):
        server.on(f"GET /{case}/gate", 403)
    codes = {"completed": 0, "retried": 0, "compensated": 3, "halfway": 3, "conflict": 3}
    for case, code in (codes | {"stuck": 4, "paused": 4, "sensitive": 4, "waiting": 5}).items():
        cli(*run(case), code=code)

    kill_during("killed_in_post", "POST /killed_in_post/cars")
    kill_during("killed_with_no_id", "POST /killed_with_no_id/rooms")
    kill_during("killed_in_undo", "DELETE /killed_in_undo/rooms")

    hold = cli.write("", "killed_in_command.hold")
    runner = cli.start(*run("killed_in_command"))
    wait_until(lambda: cli.lines("killed_in_command.file"))
    kill(runner)
    hold.unlink()
    [status] = FOLDER.rglob("*.status")
    wait_until(lambda: len(status.read_text().split()) == 2)

    cli(*run("queued"), "--detach")
    cli.write("case\nrow1\nrow2\n", "rows.csv")
    cli("run", "saga.yaml", "--batch", "rows.csv", "--detach")


def record(python, journal, target):
    """Makes the runs, and saves the release's account of them and what its commands left."""
    shutil.copy(Path(__file__).with_name("recorded.yaml"), FOLDER / "saga.yaml")
    cli, server = Release(python, journal), Server()
    cli.env |= {"API": server.url, "KEY": KEY, "SUDO_USER": "operator"}
    make_runs(cli, server)
    server.stop()
    runs = reversed(cli("history", "--json", code=0).json)
    histories = [cli("history", run["id"], "--json", code=0).json for run in runs]
    target.mkdir(parents=True)
    (target / "history.jsonl").write_text("".join(f"{json.dumps(h)}\n" for h in histories))
    [status] = FOLDER.rglob("*.status")
    left = {file.name: file.read_text() for file in status.parent.glob(f"{status.stem}.*")}
    (target / "attempts.json").write_text(json.dumps(left) + "\n")
    return cli


def record_sqlite(python, target):
    cli = record(python, FOLDER / "journal.db", target)
    with closing(sqlite3.connect(cli.journal)) as db:
        lines = list(db.iterdump())
        for name in ("application_id", "user_version"):
            lines.append(f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};")
    (target / "journal.sql").write_text("\n".join(lines) + "\n", encoding="utf-8")
    export = cli("export", "--include-sensitive", code=0).stdout
    (target / "export.jsonl").write_text(export, encoding="utf-8")


def record_postgres(python, target):
    postgres = Postgres()
    try:
        cli = record(python, postgres.new_database(), target)
        command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", cli.journal]
        dump = subprocess.check_output(command, encoding="utf-8")
    finally:
        postgres.stop()
    # Without comments and psql's own commands, any client can load it.
    dump = re.sub(r"(?m)^(--.*|\\(un)?restrict .*)?\n", "", dump)
    (target / "journal.sql").write_text(dump, encoding="utf-8")


if __name__ == "__main__":
    for name, record_it in (("sqlite", record_sqlite), ("postgres", record_postgres)):
        FOLDER.mkdir()
        try:
            record_it(sys.argv[1], Path(sys.argv[2], name))
        finally:
            shutil.rmtree(FOLDER)
