"""Learns the secrets that other processes sent for a run, since any reply may echo one.

It renders their calls again, which also teaches the vault what they derived.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import itemgetter
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from sagactl.core.calls import Call, Role
from sagactl.core.outcomes import Effect
from sagactl.core.plan import Action, ExpressionError, Moment
from sagactl.core.steps import Attempts, StepState
from sagactl.core.values.names import RunNames
from sagactl.secrets.fetching.rendering import (
    CallSecrets,
    Fetch,
    FetchError,
    NeededError,
    request_of,
    source_request,
)
from sagactl.secrets.masking.marks import Fetched
from sagactl.secrets.masking.tokens import MASK
from sagactl.secrets.masking.vault import Vault

Obtain = Callable[[str, CallSecrets], Awaitable[tuple[str, Fetch]]]


class _EarlierCalls:
    """Gives each call of one run once, and again if it has had more attempts since."""

    def __init__(self, takes_turns: bool) -> None:
        self._takes_turns, self._is_done = takes_turns, False
        self._counts: dict[tuple[str, int], int] = {}

    def before(self, call: Call) -> Iterator[tuple[Call, Attempts | None]]:
        if self._is_done or not isinstance(call.names, RunNames):
            return
        for step, names in call.names.of_tried_steps():
            own = step.current if step.path == call.step and not call.adopted else None
            for action, attempts in _tried(step):
                count = attempts.count - (attempts is own) if attempts else 1
                if count > self._counts.get(key := (step.path, id(action)), 0):
                    yield replace(call, action=action, names=names), attempts
                    self._counts[key] = count
        self._is_done = not self._takes_turns


def _tried(step: StepState) -> Iterator[tuple[Action, Attempts | None]]:
    """The state keeps the attempts at two of a step's actions. The others may have been tried."""
    plan, forward, current = step.plan, step.forward, step.current
    assert current is not None
    others = [plan.look]
    if forward and forward is not current:
        yield forward.action, forward
    yield current.action, current
    if forward and (
        forward.count > 1 or forward.unanswered_at or step.probed or step.undo_attempts
    ):
        others.append(plan.probe)
    if step.undo_attempts:
        others += plan.compensations[: current.index if current.role is Role.COMPENSATION else None]
    yield from ((action, None) for action in others if action and action is not current.action)


def _call_after(call: Call) -> Iterator[Call]:
    """The step's own call, for the reading before it, which may hold what that is about to send.

    A secret that was masked only in the later readings would show, and would pass for a change.
    """
    is_first = call.action.moment is Moment.BEFORE
    if is_first and isinstance(call.names, RunNames) and (action := call.names.step.plan.action):
        yield replace(call, action=action)


class Derivations:
    """Recalls derived texts for sagas that fetch nothing.

    A result lists what its call derived, so only the calls without one are rendered again.
    """

    def __init__(self, takes_turns: bool) -> None:
        self._takes_turns = takes_turns
        self._runs: WeakKeyDictionary[Vault, _EarlierCalls] = WeakKeyDictionary()

    def catch_up(self, call: Call, vault: Vault) -> None:
        if (calls := self._runs.get(vault)) is None:
            calls = self._runs[vault] = _EarlierCalls(self._takes_turns)
        for earlier, attempts in calls.before(call):
            if attempts and attempts.open_attempt and not self._takes_turns:
                continue  # This process is about to make it or adopt it, and renders it then.
            if not (attempts and attempts.outcome and attempts.outcome.result):
                with suppress(ExpressionError):
                    earlier.action.render(earlier.names)
        for coming in _call_after(call):
            with suppress(ExpressionError):
                coming.action.render(coming.names)


class _EarlierSecrets(CallSecrets):
    """An earlier call is rendered and not sent, so a mask can stand in for a missing secret."""

    def __init__(self, call: Call, vault: Vault) -> None:
        super().__init__(call, vault)
        self.left_out: set[str] = set()

    def __getitem__(self, name: str) -> str:
        return MASK if name in self.left_out else super().__getitem__(name)


class Recall:
    """Recalls the fetched secrets of one run."""

    def __init__(self, obtain: Obtain, fetched: Fetched, takes_turns: bool) -> None:
        self._obtain, self._fetched = obtain, fetched
        self._lock, self._calls = asyncio.Lock(), _EarlierCalls(takes_turns)
        self._unfetchable: set[str] = set()
        self._checked: set[tuple[str, str]] = set()
        # A secret that an earlier call handed over, with a value that this process cannot learn.
        self._unmaskable: str | None = None

    async def catch_up(self, user: CallSecrets) -> str | None:
        """Returns the name of a secret whose earlier value it cannot learn."""
        call, vault = user.call, user.vault
        async with self._lock:
            for earlier, attempts in self._calls.before(call):
                result = attempts.outcome.result if attempts and attempts.outcome else None
                handed = (result or {}).get("handed", {})
                is_unknown = bool(attempts and result is None and _may_have_acted(attempts, call))
                secrets = _EarlierSecrets(earlier, vault)
                await self._render(request_of, secrets, bool(handed) or is_unknown)
                self.note_unmaskable(handed.items(), user)
            for coming in _call_after(call):
                await self._render(request_of, _EarlierSecrets(coming, vault), True)
            # These include what was handed over by actions whose results the state no longer has.
            for name, check in sorted(vault.handed - self._checked):
                if name in user.sources and not self._fetched.has(name, check):
                    await self._render(itemgetter(name), _EarlierSecrets(call, vault), True)
                self.note_unmaskable([(name, check)], user)
                self._checked.add((name, check))
        return self._unmaskable

    def note_unmaskable(self, handed: Iterable[tuple[str, str]], secrets: CallSecrets) -> None:
        for name, check in handed:
            source = secrets.sources.get(name)
            if not (self._fetched.has(name, check) or (source and source.ttl_s)):
                self._unmaskable = name

    async def _render(
        self,
        render: Callable[[CallSecrets], object],
        earlier: _EarlierSecrets,
        may_have_handed: bool,
    ) -> None:
        while True:
            try:
                with suppress(ExpressionError):
                    render(earlier)
                return
            except NeededError as needed:
                name = needed.args[0]
            if name in earlier.left_out:
                return
            source, handed = earlier.sources[name], dict(earlier.vault.handed)
            # A login is not repeated for the sake of a token that only went in a header.
            is_wanted = may_have_handed or source.action.idempotent or name in handed
            if is_wanted and name not in self._unfetchable:
                with suppress(ExpressionError, ValueError, FetchError):
                    earlier.obtained[name] = await self._obtain(name, earlier)
                    continue
                self._unfetchable.add(name)
            earlier.left_out.add(name)
            # The login was itself a call, which sent secrets of its own.
            login = _EarlierSecrets(earlier.call, earlier.vault)
            await self._render(partial(source_request, source), login, False)


def _may_have_acted(attempts: Attempts, call: Call) -> bool:
    """An attempt that is open while one is adopted was cut short with its runner."""
    return attempts.effect is not Effect.NONE or (call.adopted and bool(attempts.open_attempt))
