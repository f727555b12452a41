"""The runner's end of its connection to a supervisor."""

import asyncio
import errno
import marshal
import threading
import time
from typing import Any

from sagactl.actions.command import launcher, processes
from sagactl.actions.command.supervisor import Order, pack, unpack

_ANSWER_S = 30.0


class Job:
    """What a supervisor has said about one command."""

    def __init__(self, supervisor: "Supervisor") -> None:
        self.supervisor = supervisor
        # No process of the command's can have started before this clock tick.
        self.since = processes.ticks()
        self.pid: int | None = None
        # Resolved once the supervisor has no more to say about it, or has died.
        self.end: asyncio.Future[None] = supervisor.loop.create_future()
        # The last line of its status file, and what follows it.
        self.record: bytes | None = None
        self.has_left_nothing = False
        # Why it did not start: an error number, and whether its folder was at fault; or, if the
        # fault was sagactl's, that number and the cause in words.
        self.refusal: tuple[int, bool] | None = None
        self.trouble: tuple[int | None, str] | None = None
        # Its timeout counts from here, so that a wait in the supervisor's queue is left out.
        self.started_by = time.monotonic() + _ANSWER_S


class Supervisor:
    def __init__(self) -> None:
        self._process, self._socket = launcher.launch()
        self.pid = self._process.pid
        self._socket.setblocking(False)
        self.loop = asyncio.get_running_loop()
        self.loop.add_reader(self._socket, self._receive)
        self._inbox, self._outbox = bytearray(), bytearray()
        self._inherited: dict[str, str] = {}
        self._jobs: dict[str, Job] = {}
        # The process ids of the commands that are running.
        self.commands: set[int | None] = set()
        # The command that all of the supervisor's descendants must have come from, if there is one.
        self.only_job: Job | None = None
        self.takes_orders = True
        self.last_words = ""

    def start(self, order: Order, inherited: dict[str, str]) -> Job:
        job = self._jobs[order[0]] = Job(self)
        self.only_job = None
        if not self._outbox:
            # The attempts of one commit go together, which wakes the supervisor only once.
            self.loop.call_soon(self._send)
        if inherited == self._inherited:
            self._outbox += pack((None, order))
        else:
            self._outbox += pack((inherited, order))
            self._inherited = dict(inherited)
        return job

    def close(self) -> None:
        """The commands go on, and the supervisor exits after the last of them."""
        self.takes_orders, self.only_job = False, None
        if self._socket.fileno() < 0:
            return
        self.loop.remove_reader(self._socket)
        self.loop.remove_writer(self._socket)
        self._socket.close()
        self.last_words = launcher.last_words(self._process)
        while self._jobs:
            self._jobs.popitem()[1].end.set_result(None)
        threading.Thread(target=self._process.wait, daemon=True).start()

    def _send(self) -> None:
        try:
            del self._outbox[: self._socket.send(self._outbox)]
        except BlockingIOError:
            pass
        except OSError:
            self._outbox.clear()  # It has died, which `_receive` finds out.
        if self._outbox:
            self.loop.add_writer(self._socket, self._send_more)

    def _send_more(self) -> None:
        self.loop.remove_writer(self._socket)
        self._send()

    def _receive(self) -> None:
        try:
            data = self._socket.recv(2**16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._inbox += data
        for message in unpack(self._inbox):
            self._note(*marshal.loads(message))
        if not data or not (self.takes_orders or self._jobs):
            self.close()

    def _note(self, base: str, kind: str, *details: Any) -> None:
        job = self._jobs[base]
        if kind == "started":
            job.pid, is_first = details
            self.commands.add(job.pid)
            job.started_by = min(job.started_by, time.monotonic())
            self.only_job = job if is_first and len(self._jobs) == 1 else None
            return
        if kind == "ended":
            job.record, job.has_left_nothing = details
            self.commands.discard(job.pid)
        elif kind == "refused":
            job.refusal = details
        else:
            job.trouble = details
            # Daemons hold its descriptors, so further commands need another supervisor.
            self.takes_orders &= details[0] != errno.EMFILE
        del self._jobs[base]
        job.end.set_result(None)
