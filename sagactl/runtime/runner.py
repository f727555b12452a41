"""What the runs of one process share: the journal, the actions, the signals and the inbox."""

import asyncio
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from sagactl.actions.command import Commands
from sagactl.actions.dispatch import Actions
from sagactl.core.drive import drive
from sagactl.core.machine import Conditions, Machine
from sagactl.core.news import Interrupt, News
from sagactl.errors import JournalError
from sagactl.journal.group_commit import GroupCommit
from sagactl.journal.records import Message, RunRecord
from sagactl.journal.writer import Writer
from sagactl.runtime.gates import Gates
from sagactl.runtime.host import RunHost
from sagactl.runtime.observer import Observer
from sagactl.runtime.run import Run, Runs

_INBOX_EVERY_S = 0.1
# No process can post a message and have its effect seen elsewhere in less.
_INBOX_FRESH_S = 0.002


class Runner:
    def __init__(self, journal: Writer, observer: Observer, max_wait_s: float) -> None:
        self.journal = journal
        self.observer = observer
        self.runs = Runs(journal)
        self.gates = Gates(max_wait_s)
        self.interrupt: Interrupt | None = None
        self._conditions = Conditions(max_wait_s, journal.site)
        self._actions = Actions(Commands(journal.workspace.attempts, journal.site))
        self._commits = GroupCommit(journal, self._deliver)
        self._hosts: dict[int, RunHost] = {}
        self._inbox: list[Message] = []
        self._inbox_read_at = 0.0

    async def __aenter__(self) -> Self:
        loop = asyncio.get_running_loop()
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            numbers.append(signal.SIGHUP)
        for number in numbers:
            loop.add_signal_handler(number, self._on_signal, number)
        self._watcher = loop.create_task(self._watch_inbox())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watcher.cancel()
        await self._actions.close()

    async def carry(self, record: RunRecord, requests: Sequence[News]) -> Run:
        """Drives a run that this process has claimed until it is at rest, and lets it go."""
        host = None
        try:
            run = self.runs.to_drive(record, is_new=record.status == "queued")
            assert run.vault is not None
            if run.state.started:
                attempts = (step.track and step.track.open_attempt for step in run.state.in_flight)
                self._actions.commands.forget_ended(record.id, {a.seq for a in attempts if a})
            machine = Machine(run.state, run.vault.secrets, self._conditions)
            host = self._hosts[record.number] = RunHost(
                run,
                machine,
                self._commits,
                self._actions,
                self.observer,
                self._check_inbox,
                self.gates,
            )
            if self.interrupt is not None:
                host.interrupt(self.interrupt)
            self._check_inbox()
            self._deliver(self._inbox)
            self.observer.began(run)
            try:
                await drive(machine, host, host.take_news(requests))
                while host.has_mail:
                    await drive(machine, host, host.take_news())
            finally:
                await host.abandon_attempts()
                self.observer.rested(run)
            return run
        finally:
            self._hosts.pop(record.number, None)
            if host is None or not host.is_released:
                # If even this cannot be written, the end of the process lets the run go.
                with suppress(JournalError):
                    self.journal.release(record)

    def _on_signal(self, number: int) -> None:
        if self.interrupt is None:
            self.interrupt = Interrupt(int(number), pause=number == signal.SIGINT)
            self._actions.commands.stop_when_cancelled = number != signal.SIGHUP
            for host in self._hosts.values():
                host.interrupt(self.interrupt)

    async def _watch_inbox(self) -> None:
        while True:
            await asyncio.sleep(_INBOX_EVERY_S)
            self._check_inbox()

    def _check_inbox(self) -> None:
        if time.monotonic() - self._inbox_read_at > _INBOX_FRESH_S:
            # A journal that has failed is found out, and reported, by the next commit.
            with suppress(JournalError):
                self._deliver(self.journal.inbox())
                self._inbox_read_at = time.monotonic()

    def _deliver(self, inbox: list[Message]) -> None:
        self._inbox = inbox
        for message in inbox:
            if host := self._hosts.get(message.run):
                host.deliver(message)
