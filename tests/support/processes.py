"""Looks at, and holds up, the processes that a test's steps start."""

import subprocess

from tests.support.cli import wait_until

# A script that notes its process id, then waits for the test to make the file `go`.
HELD = "echo $$ >> pids; for _ in $(seq 1200); do [ -e go ] && break; sleep 0.05; done"


def is_alive(pid):
    """A zombie is dead, however long its parent takes to notice."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def held_pid(cli):
    return int(wait_until(lambda: cli.lines("pids"))[0])


def let_go(cli):
    (cli.folder / "go").touch()


def kill(process):
    process.kill()
    process.communicate()


def read_until(process, text):
    """Reads the progress up to the first line that has the text."""
    assert any(text in line for line in process.stderr), f"it never said {text!r}"
