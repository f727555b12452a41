"""Starts runs and finds them, under their keys and their locks."""

import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from sagactl.core.transitions import FINISHED
from sagactl.engine.hosted.ids import WHOLE_ID, id_for, one_found, with_derived_id
from sagactl.engine.hosted.step_functions import budget, states, wire
from sagactl.engine.hosted.step_functions.register import Register
from sagactl.engine.hosted.step_functions.remote import VOID_AFTER_S, Entry, Remote
from sagactl.engine.hosted.step_functions.service import Service
from sagactl.engine.traces import inherited_trace
from sagactl.engine.transfer import refuse_if_moved
from sagactl.errors import BusyError, UsageError
from sagactl.journal.reader import InTheWayError, refuse_other_inputs
from sagactl.journal.records import RunRecord, inputs_digest
from sagactl.journal.reruns import already_rerun
from sagactl.journal.writer import LockHeldError
from sagactl.spec.definition import Definition


class _Hold(NamedTuple):
    """An entry in a lock's register. It lasts until its run has finished, with no release."""

    run_id: str
    at: float


class Runs:
    def __init__(self, service: Service, is_for_list: bool = False) -> None:
        """A list meets a run's later entries before the run, so it need not ask for any others."""
        self._service, self._register = service, Register(service, "runs", trusts_list=is_for_list)

    async def get(self, run_id: str) -> Remote | None:
        if (entry := await self._register.get(run_id)) is None:
            return None
        await (remote := await self._remote(run_id, Entry(**entry))).read()
        return remote

    async def _remote(self, run_id: str, entry: Entry) -> Remote:
        arn = await self._service.arn("execution", entry.machine, run_id)
        return Remote(self._service, self._register, entry, arn)

    async def newest(self) -> AsyncIterator[tuple[str, float]]:
        """Each run's id, and when it was added."""
        async for entry in self._register.entries():
            if WHOLE_ID.fullmatch(entry["name"]):
                yield entry["name"], entry["startDate"].timestamp()

    async def find(self, reference: str) -> Remote:
        prefix = reference.strip().lower()
        ids = [prefix] if WHOLE_ID.fullmatch(prefix) else []
        if prefix and not ids:
            async for run_id, _ in self.newest():
                if prefix == "last" or run_id.startswith(prefix):
                    ids.append(run_id)
                if len(ids) == (1 if prefix == "last" else 4):
                    break
        found = {run_id: remote for run_id in ids if (remote := await self.get(run_id))}
        return found[one_found(reference, [*found], self._service.place)]

    async def rerun_of(self, run_id: str) -> str | None:
        rerun = id_for(await self._service.activity_arn(), run_id)
        return rerun if await self._register.get(rerun) else None

    async def latest_of(self, run_id: str) -> str:
        """The run, or its latest rerun."""
        while rerun := await self.rerun_of(run_id):
            run_id = rerun
        return run_id

    async def add(self, definition: Definition, record: RunRecord) -> tuple[Remote, bool]:
        """The run, and whether it is new. A key decides the id, which only one entry can have."""
        # Checked before a key or a lock is taken for a run that its first worker would turn away.
        budget.refuse_large_inputs(record, UsageError)
        machine = await self._machine_for(definition)
        record = with_derived_id(record, await self._service.activity_arn())
        is_repeatable = record.rerun_of or record.key is not None
        if not (is_repeatable and await self._register.get(record.id)):
            given = wire.start(record, inherited_trace()[1])
            entry = Entry(time.time(), machine, given, wire.pack(definition.to_json()))
            await self._register.provide()
            await self._lock(record)
            if await self._register.claim(record.id, entry._asdict()) == entry._asdict():
                await self.start(remote := await self._remote(record.id, entry))
                return remote, True
        return await self._earlier(record), False

    async def _earlier(self, record: RunRecord) -> Remote:
        """The run that has this record's key: the first to have it, or its latest rerun."""
        run_id = record.id
        if record.rerun_of:
            raise already_rerun(record.rerun_of, run_id)
        run_id = await self.latest_of(run_id)
        earlier = await self.find(run_id)
        refuse_if_moved(run := earlier.run)
        try:
            refuse_other_inputs(record, run_id, inputs_digest(run.record), run.status)
        except InTheWayError as error:
            if run.state.abandonment:  # It may have been finished elsewhere.
                error.ways_out = [f"history {run_id}"]
            raise
        return earlier

    async def _machine_for(self, definition: Definition) -> str:
        """Provides a state machine for this version of the saga, so that none is ever changed."""
        # Compiled once before any call, so that a saga can be refused with no account at hand.
        states.to_text(states.state_machine(definition, wire.Resources()))
        service = self._service
        has_approvals = any("approval" in step for step in definition.steps())
        queue = await service.queue_url() if has_approvals else ""
        resources = wire.Resources(await service.activity_arn(), queue)
        text = states.to_text(states.state_machine(definition, resources))
        await service.provide_machine(name := service.machine_name(definition.name, text), text)
        return name

    async def start(self, remote: Remote) -> None:
        """Starts a registered run's execution. Anyone may, as its first process may have died."""
        entry = remote.entry
        if time.time() > entry.at + VOID_AFTER_S / 2:
            raise BusyError(f"run {remote.id} was not started in time; try again in three minutes")
        await self._service.start(entry.machine, remote.id, entry.given)

    async def _lock(self, record: RunRecord) -> None:
        """Takes the run's lock, by being the first to write the next of its numbered entries."""
        if record.lock is None:
            return
        register = Register(self._service, "lock", record.lock)
        await register.provide()
        newest = await anext(register.entries(), None)
        number = int(newest["name"]) if newest else 0
        last = await register.value(str(number)) if newest else None
        while True:
            # The list may lack the newest entries.
            while later := await register.get(str(number + 1)):
                number, last = number + 1, later
            hold = _Hold(**last) if last else None
            if hold and hold.run_id != record.id:
                await self._refuse_if_held(record.lock, hold)
            ours, number = _Hold(record.id, time.time())._asdict(), number + 1
            if (last := await register.claim(str(number), ours)) == ours:
                return

    async def _refuse_if_held(self, lock: str, hold: _Hold) -> None:
        holder = await self.get(hold.run_id)
        if holder is None and time.time() < hold.at + VOID_AFTER_S:
            starting = RunRecord(0, hold.run_id, "a saga", 0, "{}", "", hold.at, hold.at, lock=lock)
            raise LockHeldError(starting, "starting")
        if holder and (run := holder.as_it_stands()).status not in FINISHED:
            error = LockHeldError(run.record, run.status)
            error.is_idle = False  # Its history says what can be done here.
            raise error
