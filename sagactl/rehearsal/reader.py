"""Reads snapshots for real outside any run, for `plan --diff` and for a drill.

The real machine plays a saga of the one step, so retries, `absent`, `expect` and `value` mean what
they do in a run. It is stopped when it comes to the step's own action, and nothing is stored.
"""

import asyncio
import math
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, Self, cast

from msgspec.structs import replace

from sagactl.actions.command.attempt import Commands
from sagactl.core.calls import Call, Role
from sagactl.core.drive import drive
from sagactl.core.events import Event
from sagactl.core.identity import Identity, spell_id
from sagactl.core.machine import Conditions, Machine
from sagactl.core.notices import Ended, Notice, Resume
from sagactl.core.outcomes import Outcome
from sagactl.core.plan import (
    Action,
    ExpressionError,
    Kind,
    Names,
    Placeholder,
    Plan,
    Step,
    UnknownYetError,
)
from sagactl.core.rendered import Command, FileRequest
from sagactl.core.state import RunState
from sagactl.core.steps import Scope
from sagactl.core.values.comparing import Compared
from sagactl.core.values.json_types import Fields
from sagactl.core.values.names import RunNames
from sagactl.engine.dispatch import Actions
from sagactl.rehearsal.outline import OutlineStep
from sagactl.secrets.environment import inheritance
from sagactl.secrets.environment.kept import needs_of
from sagactl.secrets.environment.reading import environment_for_commands
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.definition import Definition
from sagactl.spec.language.templates import bare_expression

_MOST_AT_ONCE = 8
_OF_A_RUN = {"SAGA_ID", "SAGA_FORWARD_KEY"}


class Read(NamedTuple):
    """One reading. With an `error`, it has no value."""

    value: object
    error: str
    # As the step's own action would see them.
    names: RunNames
    # It knows the secrets, and takes nothing that was read for one.
    vault: Vault
    # Of a file, if that was asked for and can be known: what its step would make of it.
    comparison: Outcome | None = None


def _unknowns_in(value: object) -> Iterator[str]:
    """The expressions in a rendered value that only a run can work out."""
    if isinstance(value, Placeholder):
        yield from re.findall("‹(.*?)›", value)
    elif isinstance(value, dict | list | tuple):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _unknowns_in(part)


def _reads_unknown(source: str, node: OutlineStep) -> bool:
    for path in bare_expression(source).references():
        try:
            if path[0] != "secrets":
                reduce(getitem, path[:2], cast(Any, node.names))
        except UnknownYetError:
            return True
        except (LookupError, TypeError):
            pass
    return False


def needs_of_a_run(node: OutlineStep, action: Action | None = None) -> str:
    """What the step's snapshot, or this action of it, needs that is not known before a run."""
    for around in node.outwards():
        if around.is_any_item and around.parent:
            return f"the items of {around.parent.path}"
    action = action or node.plan.look
    assert action is not None
    request: object = None
    # If it cannot be built at all, the reading will say why.
    with suppress(ExpressionError):
        request = action.render(node.names.with_masks())
    # What is made of a mask is unknown on paper too, but a reading has the secret.
    unknowns = [
        source
        for source in _unknowns_in(request)
        if "secrets" not in source or _reads_unknown(source, node)
    ]
    if isinstance(request, Command):
        unknowns += [f"${name}" for name in sorted(_OF_A_RUN & request.words())]
    return ", ".join(dict.fromkeys(unknowns))


class Reader:
    def __init__(self, definition: Definition, inputs: Fields, secrets: Mapping[str, str]) -> None:
        self._definition, self._inputs, self._secrets = definition, inputs, secrets
        self._environ = environment_for_commands()
        needs = needs_of(definition)
        self._hidden = inheritance.to_mask(self._environ, needs, set(secrets)) if needs else {}

    async def __aenter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory(prefix="sagactl-", ignore_cleanup_errors=True)
        commands = Commands(self._folder.name, site=None, environ=self._environ)
        commands.stop_when_cancelled = True
        self._actions = Actions(commands)
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._folder:
            await self._actions.close()

    async def read(self, nodes: Sequence[OutlineStep], compares: bool = False) -> list[Read]:
        found: dict[OutlineStep, Read] = {}
        unread = iter(nodes)

        async def work() -> None:
            for node in unread:
                found[node] = await self._read(node, compares)

        limit = self._definition.plan.limits.concurrency or _MOST_AT_ONCE
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(limit, _MOST_AT_ONCE)):
                workers.create_task(work())
        return [found[node] for node in nodes]

    async def _read(self, node: OutlineStep, compares: bool) -> Read:
        vault, state = Vault(self._secrets), self._run_of(node)
        for name, value in self._hidden.items():
            vault.hide(name, value)
        step = state.steps[node.path]
        names, host = RunNames(state, vault.secrets, step), _ReadingHost(self._actions, vault)
        with suppress(_ReadingOverError):
            await drive(Machine(state, vault.secrets, Conditions(math.inf)), host, [Resume()])
        if step.readings is None:
            return Read(None, vault.mask(step.error or "its snapshot cannot be read"), names, vault)
        read, action = Read(Compared(names).before, "", names, vault), node.plan.action
        if not (compares and action and action.kind == "file") or needs_of_a_run(node, action):
            return read

        def render(names: Names) -> FileRequest:
            return cast(FileRequest, action.render(names))._replace(compares=True)

        call = replace(host.unsent, action=replace(action, render=render))
        return read._replace(comparison=await self._actions.attempt(call, vault, None))

    def _run_of(self, node: OutlineStep) -> RunState:
        alone = replace(node.plan, when=None, if_exists=None, on_failure=None)
        plan = Plan(self._definition.name, Step("", Kind.SAGA, children=(alone,)))
        identity = Identity(spell_id(int.from_bytes(os.urandom(8))), os.urandom(16).hex())
        state = RunState(plan, identity, self._inputs)
        # It keeps the path, the inputs and the item that it has in the whole saga.
        step = state.steps.pop(alone.id)
        step.path, step.scope = node.path, Scope(node.scope.inputs, loop=node.scope.loop)
        state.steps[step.path] = step.scope.steps[alone.id] = step
        return state


class _ReadingOverError(Exception):
    """The machine has come to a call that is not a reading."""


class _ReadingHost:
    now = staticmethod(time.time)

    def __init__(self, actions: Actions, vault: Vault) -> None:
        self._actions, self._vault = actions, vault
        self._call: Call | None = None

    def admit(self, step: str, origin: str, role: Role) -> bool:
        return True

    async def commit(self, events: Sequence[Event]) -> None:
        # The vault masks what is derived from a secret only once it has seen how far the run is.
        self._vault.seal_event(replace(events[-1], data={}))

    def launch(self, call: Call) -> None:
        if not call.action.is_look:
            self.unsent = call
            raise _ReadingOverError
        self._call = call

    async def wait(self, until: float | None) -> Sequence[Notice]:
        call, self._call = self._call, None
        if call is None:
            assert until is not None
            await asyncio.sleep(until - self.now())
            return []
        outcome = await self._actions.attempt(call, self._vault, None)
        self._actions.forget(call)
        return [Ended(call.step, outcome)]
