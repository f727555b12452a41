"""Looks at, and holds up, the processes that a test's steps start."""

import os
import resource
import signal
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


def parent_of(pid):
    """For the process that a step started, this is its supervisor."""
    return int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


def kill_with_supervisor(pid):
    """As a reboot would, so that nothing records how the command ended."""
    supervisor = parent_of(pid)
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not is_alive(supervisor))
    os.killpg(pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid))


def few_descriptors(soft, hard=None):
    """For `preexec_fn`."""
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard or soft))
