"""File locks, which tell the living from the dead with no timeouts or process ids."""

import fcntl
import os


def is_locked(path: str) -> bool:
    """Whether any process holds an exclusive lock on the file."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False
