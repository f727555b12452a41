"""Keeps one server for each demo folder: started on demand, gone when idle."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import home

_HOST = "127.0.0.1"
_PORT = home.FOLDER / "server.port"
# Locked for as long as the server lives, so that a stale id is never believed.
_PID = home.FOLDER / "server.pid"


def start(idle_s: str = "3600") -> None:
    with home.turn(), _PID.open("a") as pid_file:
        if not _is_held(pid_file):
            # Listening before the server is up means that there is nothing to wait for.
            with _listen() as listener, home.LOG.open("a") as log:
                program = [sys.executable, str(Path(__file__).resolve().parent)]
                server = subprocess.Popen(
                    [*program, "serve", str(listener.fileno()), str(float(idle_s))],
                    pass_fds=[listener.fileno(), pid_file.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    start_new_session=True,
                )
            _PID.write_text(str(server.pid))
        print(f"http://{_HOST}:{_PORT.read_text()}")


def stop() -> None:
    with home.turn(), _PID.open("a") as pid_file:
        if _is_held(pid_file):
            os.kill(int(_PID.read_text()), signal.SIGTERM)
            fcntl.flock(pid_file, fcntl.LOCK_EX)


def serve(listener: str, idle_s: str) -> None:
    from server import Server

    server = Server(socket.socket(fileno=int(listener)))
    server.timeout = min(float(idle_s), 10)
    with suppress(FileNotFoundError):  # The folder has been deleted.
        while True:
            server.handle_request()
            if _quiet_s() > float(idle_s):
                # Looks again, and dies, in its own turn: `start` never vouches for a dying server.
                with home.turn():
                    if _quiet_s() > float(idle_s):
                        os._exit(0)


def _quiet_s() -> float:
    return time.time() - home.LOG.stat().st_mtime


def _is_held(pid_file: TextIO) -> bool:
    """Takes the lock if it is free."""
    try:
        fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _listen() -> socket.socket:
    """Prefers the last port, which earlier runs have in their journal."""
    try:
        return socket.create_server((_HOST, int(_PORT.read_text())))
    except (OSError, ValueError):
        listener = socket.create_server((_HOST, 0))
        _PORT.write_text(str(listener.getsockname()[1]))
        return listener
