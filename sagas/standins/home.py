"""The folder where the stand-ins keep their world, their log and their troubles."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FOLDER = Path(os.environ.get("SAGACTL_DEMO_DIR") or "~/.cache/sagactl-demo").expanduser()
if not FOLDER.is_absolute():
    # Steps run in the saga's folder, so a relative path would mean two different places.
    sys.exit("SAGACTL_DEMO_DIR must be an absolute path")

WORLD = FOLDER / "world"
LOG = FOLDER / "log"
_TROUBLES = WORLD / "troubles"


def log(*words: object) -> None:
    with LOG.open("a", encoding="utf-8") as file:
        file.write(" ".join(map(str, words)) + "\n")


@contextmanager
def turn() -> Iterator[None]:
    """Makes processes take turns at creating the world, and at starting or ending the server."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "turn.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def has_trouble(name: str) -> bool:
    return _TROUBLES.exists() and name in _TROUBLES.read_text().split()


def cause_trouble(name: str) -> None:
    with _TROUBLES.open("a") as file:
        file.write(f"{name}\n")


def end_troubles() -> None:
    _TROUBLES.write_text("")
