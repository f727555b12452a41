"""What the runs of one process share: the journal, the actions and the inbox."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from msgspec import Struct

from sagactl.actions.command.attempt import Commands
from sagactl.actions.command.spool import Spool
from sagactl.core.drive import Host, drive
from sagactl.core.machine import Conditions, Machine
from sagactl.core.notices import Compensate, Interrupt, Notice, Request, Resume
from sagactl.engine.dispatch import Actions
from sagactl.engine.local.host import RunHost, Shared
from sagactl.engine.local.limits import OriginLimiters
from sagactl.engine.local.run_environments import Environments
from sagactl.engine.local.source import JournalSource
from sagactl.engine.observer import Observer
from sagactl.engine.operations import is_due
from sagactl.engine.run import Run, open_attempts, whereabouts
from sagactl.engine.traces import inherited_trace
from sagactl.errors import JournalError, SagactlError
from sagactl.journal.group_commit import GroupCommit
from sagactl.journal.records import Message, RunRecord
from sagactl.journal.store import steady_time
from sagactl.journal.writer import Writer

_INBOX_EVERY_S = 0.1
# A reading of the inbox is reused for so long, as no process could post a message and act on it
# sooner. With many runs it is reused a little longer, since each of their commits reads the inbox.
_INBOX_FRESH_S = 0.002


class DriveOptions(Struct, frozen=True):
    """What is particular to one process's turn at a run."""

    is_sweep: bool = False
    # Called just before the last commit, so that another run's start can share it.
    on_resting: Callable[[], None] | None = None
    # Wraps the run's host, as a drill does to inject its faults.
    wrap: Callable[[Host, Run], Host] | None = None


PLAIN = DriveOptions()


class Runner:
    def __init__(
        self,
        journal: Writer,
        observer: Observer,
        max_wait_s: float,
        accept_env: bool = False,
        broker: str | None = None,
    ) -> None:
        self.journal = journal
        self.observer = observer
        self.runs = JournalSource(journal, broker)
        self.limiters = OriginLimiters(max_wait_s)
        self.interrupt: Interrupt | None = None
        # Set by a worker: for so long after a signal, the runs under way may go on.
        self.drain_s: float | None = None
        self.is_stopping = False
        here = whereabouts("--journal", journal.path)
        span = inherited_trace()[1]
        self._conditions = Conditions(max_wait_s, journal.site, span, whereabouts=here)
        self.environments = Environments(journal, self.runs, observer, accept_env)
        folder, environ = journal.workspace.attempts, self.environments.present
        self._actions = Actions(Commands(folder, journal.site, journal.store.is_shared, environ))
        self._actions.commands.environment_of = self.environments.of
        self._actions.commands.broker = broker
        if journal.store.is_shared:
            self._actions.commands.holds_lease = lambda: (
                steady_time() < journal.store.lease_valid_until
            )
        commits = GroupCommit(journal, self._on_inbox_read)
        self._shared = Shared(commits, self._actions, observer, self.limiters, self._check_inbox)
        self._hosts: dict[int, RunHost] = {}
        self._unreleased: list[RunRecord] = []
        self._inbox: list[Message] = []
        self._inbox_read_at = 0.0

    async def __aenter__(self) -> Self:
        self._watcher = asyncio.create_task(self._watch_inbox())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watcher.cancel()
        await self._actions.close()

    async def resume_claimed(
        self, claimed: RunRecord, request: Request, options: DriveOptions = PLAIN
    ) -> Run:
        """Drives a run that an earlier process began."""
        for file in self.runs.newly_noticed_drift(claimed):
            stored = f"run {claimed.id} uses its stored copy until `resume --amend` replaces it"
            self.observer.note(f"{file} has changed or gone; {stored}")
        if options.is_sweep and not is_due(claimed):
            # It was taken up for its mail, which is no reason to set a paused run going.
            is_answered = claimed.status == "waiting" and self.journal.answers_for(claimed)
            return await self.drive_claimed(claimed, [request] if is_answered else [], options)
        sets_going = isinstance(request, Resume | Compensate)
        return await self.drive_claimed(
            claimed, [request] if sets_going else [request, Resume(request.by)], options
        )

    async def drive_claimed(
        self, record: RunRecord, requests: Sequence[Notice], options: DriveOptions = PLAIN
    ) -> Run:
        """Drives a run that this process has claimed until it is at rest, and lets it go."""
        host = None
        try:
            # A queued run that has been claimed since it was made may have been amended.
            run = self.runs.to_drive(record, is_new=record.status == "queued" and record.epoch == 1)
            assert run.vault is not None
            stamp = self.environments.enter(run, options.is_sweep)
            orphans = set(open_attempts(run.state))
            if run.state.started:
                self._actions.commands.forget_ended(record.id, orphans)
            machine = Machine(run.state, run.vault.secrets, self._conditions)
            host = RunHost(run, machine, self._shared, options.on_resting)
            host.unrecorded_stamp = stamp
            self._hosts[record.number] = host
            if self.interrupt is not None:
                host.interrupt(self.interrupt)
            self._check_inbox()
            self._deliver(self._inbox if requests else self.journal.inbox())
            self.observer.began(run)
            try:
                driven = options.wrap(host, run) if options.wrap else host
                if machine.is_escalating:
                    # An earlier process left the escalation unfinished, which made the run due.
                    host.has_more_to_do = not options.is_sweep
                    await drive(machine, driven, host.take_notices())
                    requests = requests if host.has_more_to_do and not self.interrupt else ()
                    host.has_more_to_do = False
                while requests or host.has_mail:
                    await drive(machine, driven, host.take_notices(requests))
                    requests = ()
                # Nothing adopts an attempt that a person resolved, and its output may hold secrets.
                for seq in orphans and orphans - open_attempts(run.state).keys():
                    Spool(self.journal.workspace.attempts, record.id, seq).remove()
            finally:
                await host.abandon_attempts()
                self.observer.rested(run)
            return run
        except Exception as error:
            if isinstance(error, SagactlError) or options.wrap:
                raise
            raise self._paused_by(error, record) from error
        finally:
            self._hosts.pop(record.number, None)
            self.environments.leave(record.id)
            if host is None or not host.is_released:
                self._unreleased.append(record)
                self._release()

    def _release(self) -> None:
        """If this cannot be written, it is tried again until the process ends, which does too."""
        with suppress(JournalError):
            self.journal.release(*self._unreleased)
            self._unreleased.clear()

    def _paused_by(self, error: Exception, record: RunRecord) -> SagactlError:
        """Pauses a run after a bug, or each process would take it up again and fail."""
        from traceback import extract_tb

        from sagactl.engine.local.repairs import pause_after_fault

        # The error's own text could hold a secret.
        place = extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {os.path.basename(place.filename)}:{place.lineno}"
        pause_after_fault(self.journal, record, f"sagactl itself failed: {cause}")
        failure = SagactlError(f"sagactl itself failed ({cause}), and has paused run {record.id}")
        failure.add_note(f"next: sagactl history {record.id}")
        return failure

    def orphan_of(self, run: Run, path: str) -> Spool | None:
        """The files of the step's open attempt, whose command may have outlived its runner."""
        step = run.state.steps.get(path)
        attempt = step.current.open_attempt if step and step.current else None
        folder = self.journal.workspace.attempts
        return Spool(folder, run.record.id, attempt.seq) if attempt else None

    def stop(self, number: int) -> None:
        """Stops as the signal of this number asks. A worker first lets its runs drain."""
        was_stopping, self.is_stopping = self.is_stopping, True
        if self.drain_s is not None and not was_stopping:
            self.observer.note(f"stopping: the runs under way have {self.drain_s:g}s to end")
            asyncio.get_running_loop().call_later(self.drain_s, self.stop, number)
        elif self.interrupt is None:
            # Ctrl-C pauses a run, but a worker's runs are left for the next worker.
            pause = number == signal.SIGINT and self.drain_s is None
            self.interrupt = Interrupt(int(number), pause)
            self._actions.commands.stop_when_cancelled = number != signal.SIGHUP
            for host in self._hosts.values():
                host.interrupt(self.interrupt)

    async def _watch_inbox(self) -> None:
        while True:
            await asyncio.sleep(_INBOX_EVERY_S)
            self._check_inbox()
            if self._unreleased:
                self._release()

    def _check_inbox(self) -> None:
        if time.monotonic() - self._inbox_read_at > _INBOX_FRESH_S * min(len(self._hosts), 10):
            # A journal that has failed is found out, and reported, by the next commit.
            with suppress(JournalError):
                self._on_inbox_read(self.journal.inbox())

    def _on_inbox_read(self, inbox: list[Message]) -> None:
        self._inbox, self._inbox_read_at = inbox, time.monotonic()
        self._deliver(inbox)

    def _deliver(self, inbox: list[Message]) -> None:
        for message in inbox:
            if host := self._hosts.get(message.run):
                host.deliver(message)
