"""The asyncio host of one run: it commits the run's events, makes its attempts, and waits."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from sagactl.actions.command.attempt import HELD_UP
from sagactl.actions.command.live_file import LiveFile
from sagactl.core.calls import Call
from sagactl.core.events import RESTS, Event, EventType
from sagactl.core.machine import Machine
from sagactl.core.notices import Admitted, Ended, Interrupt, Notice, Park
from sagactl.core.values.stored_text import StoredText, Unsealing, texts_in
from sagactl.engine.dispatch import Actions
from sagactl.engine.errors import UnrecordedError, unrecorded_effects
from sagactl.engine.local.limits import OriginLimiters, RunPermits
from sagactl.engine.observer import Observer
from sagactl.engine.run import Run, split_at_last_rest
from sagactl.engine.tally import count_steps
from sagactl.errors import BusyError, JournalError
from sagactl.journal.environments import Stamp
from sagactl.journal.group_commit import GroupCommit
from sagactl.journal.records import Message
from sagactl.journal.store import steady_time
from sagactl.journal.texts import TextRow, set_apart
from sagactl.journal.writer import Append
from sagactl.secrets.masking.vault import ChangedSecretError
from sagactl.upgrades.calls import guarded

# A sleep counts no time that the machine spends suspended, so the clock is read this often.
_LONGEST_SLEEP_S = 30.0
# A run keeps this much of its long texts in memory, so that most runs never read one again.
_CHARS_AT_HAND = 2**18
# Looking a member up in its enum is slow.
_COMPENSATED = EventType.STEP_COMPENSATED


class Shared(Struct, frozen=True):
    """What the hosts of one process have in common."""

    commits: GroupCommit
    actions: Actions
    observer: Observer
    limiters: OriginLimiters
    check_inbox: Callable[[], None]


class RunHost:
    def __init__(
        self, run: Run, machine: Machine, shared: Shared, on_resting: Callable[[], None] | None
    ) -> None:
        assert run.vault is not None
        self._run, self._vault, self._machine = run, run.vault, machine
        self._commits, self._actions = shared.commits, shared.actions
        self._observer, self._check_inbox = shared.observer, shared.check_inbox
        self._on_resting = on_resting
        self._loop = asyncio.get_running_loop()
        self._notices: list[Notice] = []
        self._interrupt: Interrupt | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._attempts: dict[str, asyncio.Task[None]] = {}
        self._ended: list[Call] = []
        self._unrecorded: list[Call] = []
        self._mail: list[Message] = []
        self._answered: list[int] = []
        self._last_message = self._chars_met = 0
        self._was_told_to_park = False
        self._lease_valid_until = 0.0
        self._permits = RunPermits(shared.limiters, run.state.plan.limits, self._admitted)
        self.admit = self._permits.admit
        self.is_released = False
        # Set while requests wait for an escalation to end.
        self.has_more_to_do = False
        # The stamp of the environment that the run's commands have, until an event records it.
        self.unrecorded_stamp: Stamp | None = None

    now = staticmethod(time.time)

    async def commit(self, events: Sequence[Event]) -> None:
        run, at_rest = self._run, self._machine.at_rest
        sealed = list(map(self._vault.seal_event, events))
        if self.unrecorded_stamp is not None:
            self._add_stamp(sealed)
        lets_go = at_rest and not self.has_more_to_do
        stored, texts, changes_row = self._to_store(sealed)
        run.stretch += stored
        status_row = closed = tally = None
        if at_rest or changes_row:
            status_row = run.status_row()
            if not RESTS.isdisjoint([event.type for event in sealed]):
                closed, run.stretch = split_at_last_rest(run.stretch)
                tally = count_steps(run.state, closed)
        if lets_go and self._on_resting and not self._mail:
            self._on_resting()
        try:
            self._lease_valid_until = await self._commits.commit(
                Append(run.record, stored, status_row, self._answered, lets_go, tally or (), texts)
            )
        except JournalError as cause:
            raise UnrecordedError(run, cause, sealed) from cause
        except BusyError as taken:
            # Only this process knows how its attempts ended, and whoever resolves the run needs to.
            raise BusyError("\n".join([str(taken), *unrecorded_effects(sealed)])) from None
        if texts:
            for event, as_sealed, as_stored in zip(events, sealed, stored, strict=True):
                if as_stored is not as_sealed:
                    self._let_go_of_texts(event, as_sealed, as_stored)
        self._answered = []
        self.is_released = lets_go and not self._mail
        while self._unrecorded:
            self._actions.forget(self._unrecorded.pop())
        self._observer.committed(run, sealed)
        if closed:
            self._observer.stretch_ended(run, closed)

    def _to_store(self, sealed: list[Event]) -> tuple[list[Event], list[TextRow], bool]:
        """The events as stored, their long texts, and whether they bear on the run's own row.

        Every event of every run passes here, so all that is done for each is done in one loop.
        """
        run, changes_row = self._run, False
        stored: list[Event] = []
        texts: list[TextRow] = []
        for event in sealed:
            data = event.data
            if event.step is None or "error" in data:
                changes_row = True
            if "result" in data:
                event, rows = set_apart(run.record, event)
                texts += rows
            if event.type is _COMPENSATED:
                run.undone.append(event.step)
            elif "site" in data and event.type is EventType.ATTEMPT_STARTED:
                self._actions.commands.announce(run.record.id, event.seq)
            stored.append(event)
        return stored, texts, changes_row

    def _let_go_of_texts(self, event: Event, sealed: Event, stored: Event) -> None:
        """Replaces committed long texts in the run's state with a way to read them again."""
        run, result = self._run, event.data["result"]
        assert run.journal is not None and event.step is not None
        texts = texts_in(run.journal.attached(run.record, stored), StoredText)
        self._chars_met += sum(len(result[field]) for field in texts)
        if self._chars_met <= _CHARS_AT_HAND:
            return
        light = result.copy()
        for field, text in texts.items():
            with suppress(ChangedSecretError):
                unsealing = Unsealing.of(text, self._vault)
                # A fetched secret is withheld for good, so a text that had one may not come back.
                if unsealing.now(sealed.data["result"][field]) == result[field]:
                    light[field] = unsealing.later(text)
        run.state.steps[event.step].swap_result(result, light)

    def _add_stamp(self, events: list[Event]) -> None:
        """Adds it to the event that sets the run going, to be durable before a command starts."""
        for place, event in enumerate(events):
            if event.step is None:
                data = event.data | {"environment": self.unrecorded_stamp}
                events[place], self.unrecorded_stamp = replace(event, data=data), None
                return

    def launch(self, call: Call) -> None:
        if call.adopted:
            # An adopted attempt is judged and masked by the saga as it was before any amendment.
            call = replace(call, action=self._run.started_as.get(call.seq, call.action))
        # A command started after a signal would be killed at once, and be in doubt for nothing.
        if self._interrupt is None or call.adopted:
            self._attempts[call.step] = self._loop.create_task(self._attempt(call))

    async def wait(self, until: float | None) -> Sequence[Notice]:
        self._permits.drop_unwanted(self._run.state.held)
        if not self._attempts and (park_at := self._permits.park_at()) is not None:
            # A run that has declined to park, for a timer of its own, would decline again.
            has_declined = self._was_told_to_park and park_at <= time.time()
            until = until if has_declined else min(until or park_at, park_at)
        if not (
            self._notices or self._interrupt or (self._mail and not self._machine.is_escalating)
        ):
            self._waiter = self._loop.create_future()
            timer = None
            if until is not None:
                delay_s = min(until - time.time(), _LONGEST_SLEEP_S)
                timer = self._loop.call_later(delay_s, self._wake)
            await self._waiter
            if timer is not None:
                timer.cancel()
        due_at = None if self._attempts else self._permits.parked_until()
        self._was_told_to_park = due_at is not None
        if due_at is not None:
            self._notices.append(Park(due_at))
        # So that a request to compensate is seen before the next call, not after it.
        self._check_inbox()
        return self.take_notices()

    def take_notices(self, requests: Sequence[Notice] = ()) -> list[Notice]:
        """An interruption comes last, so that nothing after it sets the run going again."""
        notices, self._notices = self._notices, []
        if self._mail and not self._machine.is_escalating:
            notices += [self._vault.unseal_request(message.request) for message in self._mail]
            self._answered += [message.number for message in self._mail]
            self._mail = []
        notices += requests
        self._unrecorded += self._ended
        self._ended = []
        return [*notices, self._interrupt] if self._interrupt else notices

    @property
    def has_mail(self) -> bool:
        return bool(self._mail) and self._interrupt is None

    def deliver(self, message: Message) -> None:
        if message.number > self._last_message and not self.is_released:
            self._last_message = message.number
            self._mail.append(message)
            self._wake()

    def interrupt(self, interrupt: Interrupt) -> None:
        self._interrupt = interrupt
        self._wake()

    async def abandon_attempts(self) -> None:
        """Cancels the attempts. They stay open in the journal, for whoever resumes the run."""
        if attempts := list(self._attempts.values()):
            for attempt in attempts:
                attempt.cancel()
            await asyncio.wait(attempts)
        self._permits.close()

    def _admitted(self, step: str) -> None:
        self._notices.append(Admitted(step))
        self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def _attempt(self, call: Call) -> None:
        on_output = None
        if call.action.is_command and not call.action.sensitive:
            observer, base = self._observer, self._actions.commands.spool(call).base
            also = partial(observer.printed, self._run, call) if observer.wants_output else None
            on_output = LiveFile(base, self._loop, also)
        if call.adopted or steady_time() < self._lease_valid_until:
            try:
                checked = guarded(call, self._run.record, self._vault)
                outcome = await self._actions.attempt(checked, self._vault, on_output)
            finally:
                if on_output:
                    on_output.close(call.adopted)
        else:
            # The lease may have run out. The next commit finds out whether the run is still ours.
            outcome = HELD_UP
        del self._attempts[call.step]
        self._permits.hand_back(call.step, outcome)
        self._notices.append(Ended(call.step, outcome))
        self._ended.append(call)
        self._wake()
