"""The journal's file: missing, foreign, contended or out of room."""

import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from sagactl.errors import JournalError
from sagactl.journal.reader import Reader
from sagactl.journal.writer import Writer
from tests.support.processes import HELD, held_pid, let_go

# Forking after the imports is cheaper than thirty starts, and makes for a much closer race.
STAMPEDE = """
import os, sys
import sagactl.cli.session, sagactl.journal.migrations, sagactl.spec.loader
from sagactl.__main__ import main

gate, opener = os.pipe()
for _ in range(30):
    if os.fork() == 0:
        os.close(opener)
        os.read(gate, 1)
        try:
            main()
        except SystemExit as exit:
            os._exit(exit.code)
os.close(opener)
sys.exit(any([os.wait()[1] for _ in range(30)]))
"""


@pytest.mark.slow
def test_thirty_processes_can_start_at_once_on_a_journal_that_does_not_exist(cli):
    saga, journal = cli.write("steps: [{id: a, exec: ['true']}]"), cli.folder / "new/journal.db"
    command = [sys.executable, "-c", STAMPEDE, "run", saga, "--quiet", "--journal", journal]
    result = subprocess.run(command, env=cli.env, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    with Reader.open(str(journal)) as reader:
        assert len(reader.runs("status = 'completed'")) == 30


def execute(path, sql):
    with closing(sqlite3.connect(path)) as db:
        db.execute(sql)


def newer(path):
    Writer(str(path)).close()
    execute(path, "PRAGMA user_version = 999")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (newer, "newer sagactl"),
        (lambda path: path.write_text("steps: []\n" * 99), "not a sagactl journal"),
        (lambda path: path.write_text("\n"), "not a sagactl journal"),
        (lambda path: execute(path, "CREATE TABLE runs (x)"), "not a sagactl journal"),
    ],
    ids=["newer", "text", "one byte", "another database"],
)
def test_a_file_that_this_release_cannot_use_is_refused_untouched(tmp_path, make, message):
    path = tmp_path / "journal.db"
    make(path)
    before = path.read_bytes()
    for open_it in (Reader.open, Writer):
        with pytest.raises(JournalError, match=message):
            open_it(str(path))
    assert path.read_bytes() == before


def test_a_refused_journal_ends_the_command_before_any_step(cli):
    newer(cli.journal)
    assert "upgrade" in cli.run("steps: [{id: a, shell: touch ran}]", code=1).stderr
    assert not (cli.folder / "ran").exists()


def test_looking_for_runs_creates_no_journal(cli):
    cli("history", code=0)
    cli("resume", "--due", code=0)
    cli("compensate", "last", code=2)
    assert list(cli.folder.iterdir()) == []


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_stops_the_run_at_the_first_unrecorded_outcome_and_it_resumes_later(cli):
    saga = f"""
        steps:
          - id: held
            shell: {HELD}
          - id: next
            shell: echo next >> effects
    """
    process = cli.start("run", cli.write(saga))
    held_pid(cli)
    # From here on the runner can make no file longer.
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, 1))
    let_go(cli)
    stderr = cli.finish(process, code=1).stderr
    assert "not recorded: held attempt_succeeded" in stderr
    assert "sagactl resume" in stderr and "Traceback" not in stderr
    assert cli.lines("effects") == []

    cli("resume", "last", code=0)
    assert (len(cli.lines("pids")), cli.lines("effects")) == (1, ["next"])
