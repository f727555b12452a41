"""Starts a server for as long as a block lasts."""

import os
import random
import socket
import subprocess
from contextlib import contextmanager
from itertools import cycle

from tests.support.cli import wait_until

# Below those that the system hands out, and this worker's alone, so that one stays free until used.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = cycle(random.sample(range(10_000 + _WORKER, 30_000, 64), 300))


def free_port():
    return next(port for port in _PORTS if not is_listening(port))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def listens_at(pid):
    """The host and port of each TCP socket that the process listens on."""
    lines = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    return [tuple(line.split()[3].rsplit(":", 1)) for line in lines if f",pid={pid}," in line]


def start_server(command, port, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **quiet | options)
    wait_until(lambda: process.poll() is not None or is_listening(port), timeout=120)
    assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
    return process


def stop_server(process):
    process.terminate()
    try:
        process.wait(timeout=10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def serving(command, port, **options):
    process = start_server(command, port, **options)
    try:
        yield process
    finally:
        stop_server(process)
