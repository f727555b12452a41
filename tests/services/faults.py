"""Trouble between sagactl and a real server, or in a real program."""

import shutil
import signal
import threading
import time
from functools import partial

from tests.services.servers import send
from tests.support.cli import wait_until
from tests.support.server import Server, drop

# Tests that delay a call give it a timeout of one second.
DELAY_S = 1.5
_READS = ("/v3/kv/range", "/v3/auth/authenticate")


class Gateway:
    """A reverse proxy for each server.

    A fault is a function of the handler and of `forward`, which passes the request on and gives
    the reply. It returns an answer, as for `Server`.
    """

    def __init__(self, ports):
        self._faults, self._under_way, self._proxies = {}, [], {}
        self.replies = []
        for name, port in ports.items():
            self._proxies[name] = Server()
            self._proxies[name].default = partial(self._answer, port)
        self.urls = {name: proxy.url for name, proxy in self._proxies.items()}

    def disturb(self, step, *faults, direction="forward"):
        """Each fault meets one of the step's next requests, leaving out those that only read."""
        self._faults[step, direction] = list(faults)

    def wait_out(self):
        """Until every fault has been met, and every request has reached its server."""
        assert not any(self._faults.values()), "a fault was never met"
        wait_until(lambda: not self._under_way)

    def _answer(self, port, handler):
        seen = handler.seen

        def forward():
            reply = send(port, seen.method, seen.path, seen.body, seen.headers.items())
            self.replies.append(f"{seen.method} {seen.path} {reply[0]}")
            return reply

        faults = self._faults.get((seen.headers["Saga-Step"], seen.headers["Saga-Direction"]))
        if not faults or seen.method == "GET" or seen.path in _READS:
            return forward()
        self._under_way.append(handler)
        try:
            return faults.pop(0)(handler, forward)
        finally:
            self._under_way.remove(handler)

    def stop(self):
        for proxy in self._proxies.values():
            proxy.stop()


def lost_request(handler, forward):
    drop(handler)


def lost_reply(handler, forward):
    forward()
    drop(handler)


def late_request(handler, forward):
    time.sleep(DELAY_S)
    return forward()


def late_reply(handler, forward):
    reply = forward()
    time.sleep(DELAY_S)
    return reply


def acts_but_504(handler, forward):
    forward()
    return 504


def late_after_504(handler, forward):
    handler.reply(504, headers={"Connection": "close"})
    time.sleep(DELAY_S)
    forward()


class HeldReply:
    """A fault: the server acts, and its reply is kept back until `release`, and then lost."""

    def __init__(self):
        self.has_acted, self._is_released = False, threading.Event()

    def __call__(self, handler, forward):
        forward()
        self.has_acted = True
        self._is_released.wait(120)
        drop(handler)

    def release(self):
        self._is_released.set()


def wrap_program(cli, program, step, script, when="true"):
    """The first time that the step calls the program, this script runs, with it as `$real`.

    `when` is a shell condition, which leaves out other calls, such as those of a snapshot.
    """
    wrapper = cli.write(
        f"""\
        #!/bin/sh
        real='{shutil.which(program)}' here='{cli.folder}'
        if [ "$SAGA_STEP" = {step} ] && {when} && mkdir "$here/met" 2> /dev/null
        then {script}; fi
        exec "$real" "$@"
        """,
        f"bin/{program}",
    )
    wrapper.chmod(0o755)
    cli.env["PATH"] = f"{wrapper.parent}:{cli.env['PATH']}"


class HeldProgram:
    """The program acts, and ends on `release`: as it would have, or killed."""

    def __init__(self, cli, program, step, is_killed=False, when="true"):
        self._folder = cli.folder
        wait = 'for _ in $(seq 2400); do [ -e "$here/go" ] && break; sleep 0.05; done'
        end = "kill -9 $$" if is_killed else "exit"
        script = f'"$real" "$@"; touch "$here/acted"; {wait}; {end}'
        wrap_program(cli, program, step, script, when)

    @property
    def has_acted(self):
        return (self._folder / "acted").exists()

    def release(self):
        (self._folder / "go").touch()


def kill_when_held(runner, held, number=signal.SIGKILL):
    wait_until(lambda: held.has_acted or runner.poll() is not None, timeout=60)
    assert held.has_acted, runner.communicate()
    runner.send_signal(number)
    runner.communicate()
    held.release()


def impatient(cli, saga, step):
    """A copy of the runbook, in which the step times out before a delayed reply comes."""
    text = saga.read_text(encoding="utf-8")
    return cli.write(text.replace(f"- id: {step}\n", f"- id: {step}\n    timeout: 1s\n"))
