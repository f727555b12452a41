"""Starts a run from a program's values, or joins the one that has its key."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from sagactl.api.results import RunResult, pruned_result, result_of
from sagactl.api.threads import Path
from sagactl.core.transitions import RunStatus
from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import from_json, to_printed_json
from sagactl.engine import operations
from sagactl.engine.protocol import Engine
from sagactl.engine.run import ReadySaga, Run, chosen
from sagactl.engine.waiting import sleep
from sagactl.errors import InputError
from sagactl.journal.reader import KeyUsedError
from sagactl.journal.records import RunRecord
from sagactl.journal.writer import RunBusyError
from sagactl.spec.choice import Choice
from sagactl.spec.inputs.values import Inputs


def as_json(what: str, value: object) -> str:
    """Values go through JSON, so that a run sees the same now as when it is read back."""
    try:
        text = to_printed_json(value)
        from_json(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} cannot be written as JSON: {error}") from None
    return text


def resolved(declared: Inputs, inputs: Mapping[str, object] | None) -> Fields:
    given: Fields = {k: from_json(as_json(f"input {k}", v)) for k, v in (inputs or {}).items()}
    values, faults = declared.resolve(given, {}, os.environ)
    if faults:
        raise InputError("\n".join(f"input {name}: {fault}" for name, fault in faults))
    return values


class Starting(NamedTuple):
    inputs: Mapping[str, object] | None
    key: str | None
    choice: Choice | None
    wait_lock_s: float
    detach: bool

    async def new(self, engine: Engine, path: Path) -> RunResult:
        definition, _ = chosen(engine.load(os.fspath(path)), self.choice)
        values = resolved(definition.inputs, self.inputs)
        saga = engine.prepare(definition, self.detach)
        return await self._start(engine, saga, saga.record(values, self.key))

    async def again(self, engine: Engine, run: Run, path: Path | None, whole: bool) -> RunResult:
        from sagactl.engine.rerun import Rerun

        rerun = Rerun(engine, run, None if path is None else os.fspath(path), self.choice, whole)
        given = dict(self.inputs or {})
        values = resolved(rerun.definition.inputs, rerun.kept_inputs(given) | given)
        saga = engine.prepare(rerun.definition, self.detach)
        return await self._start(engine, saga, rerun.record(saga, values, self.key))

    async def _start(self, engine: Engine, saga: ReadySaga, new: RunRecord) -> RunResult:
        try:
            if self.detach:
                return result_of(await operations.queue(engine, saga, new), engine)
            run = await self._start_or_join(engine, saga, new)
        except KeyUsedError as used:
            return pruned_result(used.run)
        result = result_of(run, engine)
        run.state.dismantle()
        return result

    async def _start_or_join(self, engine: Engine, saga: ReadySaga, new: RunRecord) -> Run:
        """If whoever drives the key's run lets it go halfway, this call carries it on."""
        while True:
            try:
                return await operations.start(engine, saga, new, self.wait_lock_s)
            except RunBusyError as busy:
                if engine.stopped_by:
                    raise
                holder = busy.run
            # To follow a queued run would be to wait for a worker, of which there may be none.
            while holder.status == RunStatus.QUEUED and engine.is_driven(holder):
                await sleep(operations.LOOK_EVERY_S)
                holder = (await engine.current(holder)).record
            if holder.status != RunStatus.QUEUED:
                run = await engine.follow(holder, lambda _: None)
                if run.status is not RunStatus.INTERRUPTED:
                    return run
