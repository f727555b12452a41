"""The activities that make a workflow's attempts. Secrets are read here, and never go back.

An activity names its attempt by step and `seq`. Its worker reads the run's events, puts the secrets
back and renders the call, so no request is ever stored. It acts only once Temporal has recorded a
heartbeat, so an activity that times out with none was never made, and is offered again.
"""

import asyncio
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import cast

from cryptography.fernet import MultiFernet
from msgspec.structs import replace
from temporalio import activity
from temporalio.exceptions import ApplicationError

from sagactl.actions.command.spool import Spool
from sagactl.core.calls import Call
from sagactl.core.event_data import Result
from sagactl.core.events import Event
from sagactl.core.outcomes import EFFECTS, Outcome
from sagactl.core.rules import action as action_rules
from sagactl.core.rules.decisions import Decisions
from sagactl.core.values.model import to_json
from sagactl.engine.hosted import encryption
from sagactl.engine.hosted.attempts import HostedAttempts
from sagactl.engine.hosted.temporal import limits, wire
from sagactl.engine.hosted.temporal.execution import Execution
from sagactl.engine.hosted.temporal.log import lines_of
from sagactl.engine.observer import Observer
from sagactl.engine.run import Run, check_machine, replay
from sagactl.errors import UsageError
from sagactl.secrets.environment.kept import Needs, changed_targets, hash_targets, needs_of
from sagactl.secrets.environment.reading import read_secrets
from sagactl.secrets.masking.vault import ChangedSecretError, Vault
from sagactl.upgrades.attempts import replay_any_format
from sagactl.upgrades.calls import guarded
from sagactl.upgrades.definitions import read_definition

_MOST_RUNS_KEPT = 256
_HEARTBEAT_EVERY_S = 1.0
# Every heartbeat carries this, so that the workflow can tell whether there has been one.
_TAKEN = True
# A command's files are kept this long after its end, in case its outcome never reaches Temporal.
_KEEP_FILES_S = 60.0


class _Replica:
    """A run, rebuilt on this worker with its secrets from the events in its history."""

    def __init__(self, execution: Execution, attempts: HostedAttempts) -> None:
        self._execution, self._folder, self._broker = execution, attempts.folder, attempts.broker
        self._run: Run | None = None
        self._turn = asyncio.Lock()
        # Worked out once, as each takes a walk over all of the saga's steps.
        self.needs: Needs | None = None
        self.sensitive_step: str | None = None

    @property
    def is_guarded(self) -> bool:
        return self._execution.start.is_guarded

    async def as_far_as(self, seq: int) -> Run:
        async with self._turn:
            # The run is kept only if this succeeds, so that the call after a failure starts afresh.
            run, self._run = self._run, None
            if run and run.vault and read_secrets(run.definition.secrets) != run.vault.secrets:
                run = None  # A secret has been rotated.
            await self._execution.read_to_event(seq)
            if run is None:
                start = self._execution.start
                definition = read_definition(start.definition)
                self.needs = needs_of(definition)
                self.sensitive_step = definition.sensitive_step
                run = replay(start.record, definition, [], Vault(read_secrets(definition.secrets)))
            check_machine(run.definition, self._broker)
            for event in self._execution.events[run.state.seq :]:
                self._apply(run, event)
            self._run = run
            return run

    def _apply(self, run: Run, event: Event) -> None:
        assert run.vault is not None
        attempts = (
            run.state.steps[event.step].current if event.step and event.type in EFFECTS else None
        )
        if attempts and attempts.open_attempt and attempts.action.is_command:
            # Temporal has the outcome. The output may hold secrets, and its worker may be dead.
            Spool(self._folder, run.record.id, attempts.open_attempt.seq).remove()
        event = encryption.decrypted_event(event, run.vault)
        replay_any_format(run.state, [run.vault.unseal_event(event)])


class Activities:
    def __init__(self, attempts: HostedAttempts, observer: Observer) -> None:
        self._attempts, self._observer, self._environ = attempts, observer, attempts.environ
        self._replica_of = lru_cache(_MOST_RUNS_KEPT)(
            lambda execution: _Replica(_execution(execution), attempts)
        )
        self._ended: dict[tuple[str, int], Call] = {}
        # The lines of the executions that are being copied, a page at a time.
        self._earlier: dict[str, str] = {}

    @activity.defn(name=wire.READ_EARLIER)
    async def read_earlier(self, execution: str, position: int) -> wire.Page:
        text, end = self._earlier.pop(execution, None), position + limits.PAGE_BYTES
        if text is None:
            await (earlier := _execution(execution)).read()
            text = lines_of(earlier.events)
        if end < len(text):
            self._earlier[execution] = text
        return wire.Page(text[position:end], end < len(text))

    @activity.defn(name=wire.READ_TARGETS)
    async def read_targets(self, seq: int) -> str:
        """Hashes the variables that say where commands go, if this worker can run them."""
        with _beating(), self._or_unfit():
            await (replica := self._replica()).as_far_as(seq)
            assert replica.needs is not None
            return to_json(hash_targets(self._environ, replica.needs, os.urandom(8).hex()))

    @activity.defn(name=wire.ATTEMPT)
    async def attempt(self, text: str) -> str:
        order = wire.Order(**json.loads(text))
        with _beating(), ExitStack() as stack:
            with self._or_unfit():
                run, call, keys = await self._prepare(order, stack)
            outcome = await self._attempts.attempt(run, call)
        assert run.vault is not None
        if call.action.is_command:
            self._ended[key := (run.record.id, call.seq)] = call
            asyncio.get_running_loop().call_later(_KEEP_FILES_S, self._forget, key)
        return _for_history(outcome, call, run.vault, keys, order.most_bytes)

    def _forget(self, key: tuple[str, int]) -> None:
        if call := self._ended.pop(key, None):
            self._attempts.forget(call)

    def close(self) -> None:
        for key in list(self._ended):
            self._forget(key)

    def _replica(self) -> _Replica:
        return self._replica_of(activity.info().workflow_run_id)

    async def _prepare(
        self, order: wire.Order, stack: ExitStack
    ) -> tuple[Run, Call, MultiFernet | None]:
        run = await (replica := self._replica()).as_far_as(order.seq)
        stack.enter_context(self._attempts.environment_for(run, replica.needs, replica.is_guarded))
        keys = encryption.keys_for(replica.sensitive_step, encryption.ON_WORKER, replica.is_guarded)
        step = run.state.steps[order.step]
        assert run.vault is not None and step.current is not None
        if step.current.open_attempt is None or step.current.open_attempt.seq != order.seq:
            raise UsageError("the workflow has given this attempt up")
        decisions = Decisions(run.state, run.vault.secrets, None)
        action_rules.adopt(decisions, step)
        call = replace(decisions.calls[0], adopted=order.adopted, timeout_s=order.timeout_s)
        if replica.needs and call.action.is_command and not call.adopted:
            await self._check_targets(run, replica.needs)
        if activity.is_worker_shutdown():
            raise UsageError("the worker is stopping")
        # This heartbeat is awaited, as no attempt may be made without one on record.
        token = activity.info().task_token
        await activity.client().get_async_activity_handle(task_token=token).heartbeat(_TAKEN)
        return run, guarded(call, run.record, run.vault), keys

    async def _check_targets(self, run: Run, needs: Needs) -> None:
        handle = activity.client().get_workflow_handle(wire.workflow_id(run.record.id))
        hashed = await (await handle.describe()).memo_value("targets", "")
        if hashed and (names := changed_targets(json.loads(hashed), self._environ, needs)):
            raise UsageError(
                f"it differs in {', '.join(names)} from the worker that the run's commands began "
                f"on; start one with those variables as they were, or, if this one reaches the "
                f"same things, `sagactl resume {run.record.id} --accept-env`"
            )

    @contextmanager
    def _or_unfit(self) -> Iterator[None]:
        """Fails the activity so that another worker may try it. Only for work with no effects."""
        try:
            yield
            return
        except ChangedSecretError as error:
            why = encryption.changed_secret(error)
        except Exception as error:
            why = "; ".join(str(error).splitlines())
        run_id = (activity.info().workflow_id or "").removeprefix(wire.workflow_id(""))
        self._observer.warn(f"run {run_id} is left alone: {why}")
        raise ApplicationError(why, type=wire.UNFIT)


def _for_history(
    outcome: Outcome, call: Call, vault: Vault, keys: MultiFernet | None, most_bytes: int
) -> str:
    """The outcome as the history stores it: secrets sealed, and sensitive results encrypted."""
    text = limits.fit_for_history(outcome, vault.without_sensitive(), most_bytes)
    derived = vault.take_unlisted()
    if keys is None:
        return text
    exact = wire.read_outcome(text)
    # Masked before it is cut to size, as a cut could leave half of a sensitive value.
    masked = replace(outcome, result=vault.mask(outcome.result), error=vault.mask(outcome.error))
    masked = wire.read_outcome(limits.fit_for_history(masked, Vault({}), most_bytes))
    if exact.result is not None and masked.result is not None:
        shown = dict(masked.result)
        if call.action.sensitive:
            shown = encryption.hidden(shown)
        stored = encryption.encrypted(keys, dict(exact.result), shown, derived)
        masked = replace(masked, result=cast("Result", stored))
    return wire.encode_fields(masked)


def _execution(execution: str | None) -> Execution:
    return Execution(activity.client(), activity.info().workflow_id or "", execution)


@contextmanager
def _beating() -> Iterator[None]:
    beats = asyncio.create_task(_beat())
    try:
        yield
    finally:
        beats.cancel()


async def _beat() -> None:
    while True:
        activity.heartbeat(_TAKEN)
        await asyncio.sleep(_HEARTBEAT_EVERY_S)
