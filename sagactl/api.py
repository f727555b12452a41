"""The Python API. It makes the same requests of the same engines as the commands do."""

import asyncio
import os
import signal
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, replace

from sagactl.core.notices import Answer, Compensate, Request, Resolve, Resume, Verdict
from sagactl.core.transitions import RunStatus
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.model import from_json, to_printed_json
from sagactl.engine import choosing, operations
from sagactl.engine.observer import Observer
from sagactl.engine.opening import broker_url, engine_at, is_on_step_functions, journal_address, who
from sagactl.engine.protocol import Engine, Feature, OnSignal, Settings
from sagactl.engine.run import ReadySaga, Run, chosen
from sagactl.errors import ExitCode, SagactlError, UsageError
from sagactl.journal.reader import KeyUsedError
from sagactl.journal.records import RunRecord
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.finding import parse_statuses
from sagactl.journal.waiting import Waiter
from sagactl.reports.report import Report
from sagactl.spec.choice import Choice
from sagactl.spec.inputs.approvals import inputs_asked_by
from sagactl.spec.inputs.values import Inputs

__all__ = ["Client", "RunResult", "SagactlError", "StepResult", "open_engine", "run"]

Path = str | os.PathLike[str]
_MAX_WAIT_S = 300.0


@dataclass(frozen=True)
class StepResult:
    id: str
    status: str
    # What an action may have left in the world. None for a step of any other kind.
    effect: str | None
    attempts: int
    error: str | None


@dataclass(frozen=True)
class RunResult:
    """A run as it stood when it was read. Secrets are masked."""

    id: str
    saga: str
    status: str
    outputs: Mapping[str, Value]
    error: str | None
    steps: Sequence[StepResult]
    started_by: str | None = None
    # The ids of the run that it repeats, and of the one that repeats it.
    rerun_of: str | None = None
    rerun_as: str | None = None
    _goal: str = field(default=RunStatus.COMPLETED, repr=False, compare=False)
    _falls_short: bool = field(default=False, repr=False, compare=False)

    @property
    def exit_code(self) -> int:
        """The code that the command line would have exited with."""
        if self._falls_short:
            return ExitCode.FALLS_SHORT
        return 0 if self.status == self._goal else operations.exit_code_of(RunStatus(self.status))


def _result_of(run: Run) -> RunResult:
    report = Report(run, "")
    whole = report.as_json()
    steps = [
        StepResult(
            step["id"],
            str(step["status"]),
            str(step["effect"]) if "effect" in step else None,
            step.get("attempts", 0),
            step.get("compensation_error") or step.get("error"),
        )
        for step in whole["steps"]
    ]
    record = run.record
    return RunResult(
        record.id,
        record.saga,
        str(report.status),
        whole["outputs"],
        report.error,
        steps,
        record.started_by,
        record.rerun_of,
        record.rerun_as,
        _falls_short=run.state.falls_short,
    )


def _as_json(what: str, value: object) -> str:
    """Values go through JSON, so that a run sees the same now as when it is read back."""
    try:
        text = to_printed_json(value)
        from_json(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{what} cannot be written as JSON: {error}") from None
    return text


def _resolved(declared: Inputs, inputs: Mapping[str, object] | None) -> Fields:
    given: Fields = {k: from_json(_as_json(f"input {k}", v)) for k, v in (inputs or {}).items()}
    values, faults = declared.resolve(given, {}, os.environ)
    if faults:
        raise UsageError("\n".join(f"input {name}: {fault}" for name, fault in faults))
    return values


class Client:
    """The runs of one journal or one Temporal server. A run is named as on the command line."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._by = engine, engine.settings.by

    async def start(
        self,
        path: Path,
        inputs: Mapping[str, object] | None = None,
        *,
        key: str | None = None,
        from_step: str | None = None,
        only: Sequence[str] = (),
        skip: Sequence[str] = (),
        wait_lock_s: float = 0.0,
        detach: bool = False,
    ) -> RunResult:
        """Starts a run, and returns it once it is at rest, or with `detach` once it is queued."""
        engine, choice = self._engine, Choice.of(from_step, only, skip)
        definition, _ = chosen(engine.load(os.fspath(path)), choice)
        values = _resolved(definition.inputs, inputs)
        saga = engine.prepare(definition, detach)
        return await self._start(saga, saga.record(values, key), wait_lock_s, detach)

    async def rerun(
        self,
        run: str,
        inputs: Mapping[str, object] | None = None,
        *,
        path: Path | None = None,
        key: str | None = None,
        from_step: str | None = None,
        only: Sequence[str] = (),
        skip: Sequence[str] = (),
        all_steps: bool = False,
        wait_lock_s: float = 0.0,
        detach: bool = False,
    ) -> RunResult:
        """Starts a new run with a finished one's inputs, except for those given here."""
        from sagactl.engine.rerun import Rerun

        engine, choice = self._engine, Choice.of(from_step, only, skip)
        file = None if path is None else os.fspath(path)
        again = Rerun(engine, await operations.inspect(engine, run), file, choice, all_steps)
        given = dict(inputs or {})
        values = _resolved(again.definition.inputs, again.kept_inputs(given) | given)
        saga = engine.prepare(again.definition, detach)
        return await self._start(saga, again.record(saga, values, key), wait_lock_s, detach)

    async def _start(
        self, saga: ReadySaga, new: RunRecord, wait_lock_s: float, detach: bool
    ) -> RunResult:
        engine = self._engine
        try:
            if detach:
                return _result_of(await operations.queue(engine, saga, new))
            return _result_of(await operations.start(engine, saga, new, wait_lock_s))
        except KeyUsedError as used:
            return RunResult(used.run.id, used.run.saga, used.run.status, {}, None, [])

    async def get(self, run: str) -> RunResult:
        return _result_of(await operations.inspect(self._engine, run))

    async def wait(self, run: str) -> RunResult:
        """Waits until the run is at rest, whichever process drives it."""
        record = await operations.find(self._engine, run)
        return _result_of(await self._engine.follow(record, lambda _: None))

    async def history(
        self, *, status: Iterable[str] = (), saga: str | None = None, limit: int = 20
    ) -> list[RunResult]:
        """Newest first. A limit of zero means no limit."""
        filters = Filters(parse_statuses([status] if isinstance(status, str) else status), saga)
        with closing(await self._engine.read((), filters, limit)) as source:
            return [_result_of(source.inspect(found)) for found, _ in source.search(filters, limit)]

    async def resume(self, run: str, *, retry: bool = False) -> RunResult:
        self._engine.require(Feature.RESUME)
        return await self._ask(await operations.inspect(self._engine, run), Resume(self._by, retry))

    async def compensate(
        self,
        run: str,
        *,
        force: bool = False,
        note: str = "",
        undo: Sequence[str] = (),
        keep: Sequence[str] = (),
    ) -> RunResult:
        found = await operations.inspect(self._engine, run)
        paths = choosing.undos_meant(found, undo), choosing.undos_meant(found, keep)
        return await self._ask(found, Compensate(self._by, force, note, *paths))

    async def answer(
        self,
        run: str,
        approved: bool,
        *,
        step: str | None = None,
        inputs: Mapping[str, object] | None = None,
        note: str = "",
    ) -> RunResult:
        """Approves or rejects. Once the approval has expired, it only carries the run on."""
        found = await choosing.when_asking(self._engine, run, step)
        waiter, now = choosing.approval_meant(found, step), time.time()
        if waiter.wake_at is not None and waiter.wake_at <= now:
            return await self._ask(found, Resume(self._by))
        values = _resolved(inputs_asked_by(waiter.plan), inputs) if approved else None
        return await self._ask(found, Answer(waiter.path, approved, self._by, now, note, values))

    async def resolve(
        self, run: str, step: str, verdict: str, *, note: str, result: object = None
    ) -> RunResult:
        """`verdict` is `done`, `not-done`, `undone`, `undo` or `keep`."""
        if verdict not in list(Verdict) or (result is not None and verdict != "done"):
            raise UsageError(
                "the verdict is done, not-done, undone, undo or keep; a result goes with done"
            )
        found = await operations.inspect(self._engine, run)
        target = choosing.step_meant(found, step, verdict == "undone")
        text = None if result is None else _as_json("the result", result)
        fields = None if text is None else choosing.result_fields(text, target)
        request = Resolve(target.path, Verdict(verdict), self._by, _why(note), fields)
        return await self._ask(found, request)

    async def abandon(self, run: str, *, note: str) -> RunResult:
        record = await operations.find(self._engine, run)
        await self._engine.abandon(record, _why(note))
        return await self.get(record.id)

    async def _ask(self, run: Run, request: Request) -> RunResult:
        goal = operations.goal_of(run, request)
        result = _result_of(await operations.ask(self._engine, run.record, request))
        return replace(result, _goal=goal)


def _why(note: str) -> str:
    if not note.strip():
        raise UsageError("the note is empty; say why, for whoever reads the history")
    return note


def _engine_for(journal: Path | None, temporal: str | None, max_wait_s: float) -> Engine:
    given = None if journal is None else os.fspath(journal)
    if given == "" or (given and temporal):
        raise UsageError("give either a journal that is not empty, or Temporal's address")
    step_functions = given is None and not temporal and is_on_step_functions()
    if given is None:
        temporal = temporal or os.environ.get("SAGACTL_TEMPORAL") or None
    Waiter.handles_signals = False
    settings = Settings(Observer(), who(), max_wait_s, broker=broker_url())
    return engine_at(journal_address(given), temporal, step_functions, settings)


@asynccontextmanager
async def open_engine(
    journal: Path | None = None, *, temporal: str | None = None, max_wait_s: float = _MAX_WAIT_S
) -> AsyncIterator[Client]:
    """With neither a journal nor a server, it finds one as the commands do."""
    async with _engine_for(journal, temporal, max_wait_s) as engine:
        yield Client(engine)


def run(
    path: Path,
    inputs: Mapping[str, object] | None = None,
    *,
    key: str | None = None,
    from_step: str | None = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    journal: Path | None = None,
    temporal: str | None = None,
    max_wait_s: float = _MAX_WAIT_S,
    wait_lock_s: float = 0.0,
) -> RunResult:
    """Starts a run, and returns it once it is at rest. A run that fails raises nothing."""
    engine, interrupted = _engine_for(journal, temporal, max_wait_s), Future[None]()

    async def main() -> RunResult:
        async with engine:
            start = Client(engine).start(
                path,
                inputs,
                key=key,
                from_step=from_step,
                only=only,
                skip=skip,
                wait_lock_s=wait_lock_s,
            )
            task, loop = asyncio.create_task(start), asyncio.get_running_loop()

            def stop() -> None:
                if engine.stop(signal.SIGINT) is OnSignal.CANCEL:
                    task.cancel()

            def stop_soon(_: object) -> None:
                with suppress(RuntimeError):  # The run has ended, and its loop has closed.
                    loop.call_soon_threadsafe(stop)

            interrupted.add_done_callback(stop_soon)
            return await task

    # In a thread of its own, the loop touches no signal handler and meets no other loop.
    with ThreadPoolExecutor(1, "sagactl") as thread:
        result = thread.submit(asyncio.run, main())
        try:
            return result.result()
        except BaseException:
            # Such as Ctrl-C, which then pauses the run as it would under the command.
            interrupted.set_result(None)
            raise
