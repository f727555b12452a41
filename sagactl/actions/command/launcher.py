"""Starts supervisors. It needs no event loop, so one can get ready while the runner still loads."""

import os
import resource
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache

# Tests set this to another name, to do without /proc and the adoption of orphans.
PLATFORM = sys.platform
_ROOT = os.path.abspath(os.path.join(__file__, "../../../.."))
_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from sagactl.actions.command.supervisor import main; main()"
)
Launched = tuple["subprocess.Popen[bytes]", socket.socket]
_spares: list[Launched] = []


@cache
def original_limit() -> int:
    """The limit on descriptors that commands get, whatever sagactl has raised its own to."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def prepare() -> None:
    """For a process that is about to run commands. If this fails, the first command tries again."""
    if not _spares:
        with suppress(OSError):
            _spares.append(launch())


def _close_spares_in_child() -> None:
    """A supervisor serves one runner, and ends only when its socket is closed everywhere."""
    while _spares:
        process, ours = _spares.pop()
        process.poll()  # So that `Popen` does not warn of a child that is still running.
        last_words(process)
        ours.close()


def last_words(process: "subprocess.Popen[bytes]") -> str:
    """The last line of a supervisor's stderr, which says why it died. This closes the pipe."""
    assert process.stderr is not None
    with process.stderr as errors:
        os.set_blocking(errors.fileno(), False)
        return (errors.read() or b"").decode(errors="replace").strip().rpartition("\n")[2]


os.register_at_fork(after_in_child=_close_spares_in_child)


def launch() -> Launched:
    with suppress(IndexError):
        return _spares.pop()
    # Both processes must turn text into the same bytes.
    python = [sys.executable, "-IS", "-X", f"utf8={sys.flags.utf8_mode}"]
    ours, theirs = socket.socketpair()
    with theirs:
        try:
            process = subprocess.Popen(
                [*python, "-c", _PROGRAM, _ROOT, str(original_limit()), PLATFORM],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                start_new_session=True,
            )
        except OSError:
            ours.close()
            raise
    return process, ours
