"""The stand-ins' world as a whole: create it, show it, reset it."""

import shutil
import tempfile
from pathlib import Path

import certificates
import database
import home
import server

_PARTS = (server, database, certificates)
# What release.yaml publishes. It needs no stand-in, so it lies beside the world.
_SITE = home.FOLDER / "site"


def create() -> None:
    with home.turn():
        if not home.WORLD.exists():
            # Built aside, so that nobody sees half a world.
            draft = Path(tempfile.mkdtemp(dir=home.FOLDER))
            for part in _PARTS:
                part.seed(draft)
            draft.rename(home.WORLD)


def show() -> None:
    for part in _PARTS:
        print(*part.state(), sep="\n")
    for path in sorted(_SITE.glob("*")):
        print(f"site/{path.name}" + (f" -> {path.readlink()}" if path.is_symlink() else ""))


def reset() -> None:
    shutil.rmtree(home.WORLD)
    shutil.rmtree(_SITE, ignore_errors=True)
    create()
