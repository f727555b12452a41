"""Writes an export so that an incomplete one never looks complete, or replaces a complete one."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from sagactl.cli.terminal import ERR
from sagactl.errors import SagactlError


def has_content(file: str) -> bool:
    return not _is_stream(file) and os.path.isfile(file) and os.path.getsize(file) > 0


def write_export(file: str | None, lines: Iterable[Iterable[str] | None]) -> None:
    """Each line comes in pieces. A line that is None stands for a run that had to be left out."""
    try:
        if file and not _is_stream(file):
            _replace(file, lines)
        else:
            with open(file or 1, "w", closefd=bool(file)) as stream:
                stream.writelines(piece for line in lines for piece in line or ())
    except OSError as error:
        raise SagactlError(f"cannot write {file or 'the export'}: {error.strerror}") from None


def _is_stream(file: str) -> bool:
    is_descriptor = os.path.abspath(file).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return is_descriptor or (os.path.exists(file) and not os.path.isfile(file))


def _replace(file: str, lines: Iterable[Iterable[str] | None]) -> None:
    path = os.path.realpath(file)
    if os.path.exists(path):
        # A rename would also replace a file that has been made read-only.
        os.close(os.open(path, os.O_WRONLY))
    folder = os.path.dirname(path)
    fd, draft = tempfile.mkstemp(prefix=".sagactl-export-", dir=folder)
    try:
        is_whole = True
        with open(fd, "w") as stream:
            for line in lines:
                if line is None:
                    is_whole = False
                else:
                    stream.writelines(line)
            stream.flush()
            os.fsync(fd)
        if not is_whole and not os.path.getsize(draft):
            ERR.say(f"{file} was not written")
            return
        if not is_whole and has_content(file):
            path = f"{file}.partial"
            ERR.say(f"{file} is as it was; the other runs are in {path}")
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
