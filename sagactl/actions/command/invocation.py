"""Finds the file that a command runs."""

import os
from functools import cache, lru_cache


def find(program: str, cwd: str, path: str) -> str | None:
    """It looks every time, as any step may install a program."""
    for place in _places(program, cwd, path):
        if os.access(place, os.X_OK) and os.path.isfile(place):
            return place
    return None


@cache
def shell() -> list[str]:
    bash = find("bash", "", os.pathsep.join([*os.get_exec_path(), os.defpath]))
    return [bash, "-euo", "pipefail"] if bash else ["/bin/sh", "-eu"]


@lru_cache
def _places(program: str, cwd: str, path: str) -> list[str]:
    folders = [""] if os.sep in program else path.split(os.pathsep)
    return [os.path.join(cwd, folder, program) for folder in folders]
