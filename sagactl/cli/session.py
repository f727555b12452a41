"""What the commands that drive runs have in common: the signals, the display and the ending."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Container, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from inspect import Signature, signature
from typing import Any, NoReturn, TypeVar

import typer

from sagactl.cli import options
from sagactl.cli.options import Location, LogFormat, seconds
from sagactl.cli.terminal import ERR, OUT, can_ask
from sagactl.cli.views.job_summary import add_to_job_summary
from sagactl.cli.views.progress_lines import JsonLines, Progress, TextLines
from sagactl.core.notices import Request
from sagactl.core.transitions import RunStatus
from sagactl.engine import operations
from sagactl.engine.errors import RefusedError
from sagactl.engine.local.engine import LocalEngine
from sagactl.engine.opening import broker_url, engine_at, who
from sagactl.engine.protocol import Engine, Feature, OnSignal, Settings
from sagactl.engine.run import Run
from sagactl.engine.waiting import wait_for
from sagactl.errors import ExitCode, SagactlError
from sagactl.journal.records import RunRecord
from sagactl.journal.writer import RunBusyError
from sagactl.reports.report import Report, bare_json
from sagactl.reports.summary import Summary

T = TypeVar("T")


def _wants_tracing() -> bool:
    get = os.environ.get
    has_collector = get("OTEL_EXPORTER_OTLP_ENDPOINT") or get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    is_off = get("OTEL_SDK_DISABLED", "").lower() == "true" or get("OTEL_TRACES_EXPORTER") == "none"
    samples_nothing = get("OTEL_TRACES_SAMPLER", "").strip().lower() == "always_off"
    return bool(has_collector) and not is_off and not samples_nothing


class Session:
    """Its parameters are the options that `with_session` adds to a command."""

    def __init__(
        self,
        accept_env: options.AcceptEnv = False,
        max_wait: options.MaxWait = "5m",
        as_json: options.Json = False,
        quiet: options.Quiet = False,
        log_format: options.Format = LogFormat.TEXT,
        env_file: options.EnvFile = None,
        broker: options.Broker = None,
        journal: options.Journal = None,
        temporal: options.Temporal = None,
        step_functions: options.StepFunctions = None,
    ) -> None:
        self.location = Location(journal, temporal, step_functions)
        self.broker = broker_url(broker)
        self.accept_env = accept_env
        self.as_json = as_json
        self.quiet = quiet
        # Whether it is a batch, a sweep or a worker. Set this before `progress` is first used.
        self.has_many_runs = False
        # The value of `--processes`.
        self.processes: int | None = None
        self.is_on_terminal = ERR.isatty() and log_format is LogFormat.TEXT
        self._log_format = log_format
        self._max_wait_s = seconds("--max-wait", max_wait)
        self._signal: int | None = None

    @property
    def _is_live(self) -> bool:
        return self.is_on_terminal and not self.has_many_runs

    @cached_property
    def progress(self) -> Progress:
        if self._log_format is LogFormat.JSON:
            return JsonLines(self.quiet)
        if self.quiet:
            return Progress()
        if self._is_live:
            from sagactl.cli.views.progress_live import LiveView

            return LiveView()
        return TextLines()

    @property
    def can_ask(self) -> bool:
        return self._is_live and self._signal is None and can_ask()

    @cached_property
    def engine(self) -> Engine:
        place = self.location
        settings = Settings(
            self.progress, who(), self._max_wait_s, self.accept_env, place.option, self.broker
        )
        return engine_at(place.address, place.temporal, place.step_functions, settings)

    @property
    def local_engine(self) -> LocalEngine:
        """For the commands that take no `--temporal`."""
        assert isinstance(self.engine, LocalEngine)
        return self.engine

    def tell_before_start(self, notes: list[str], detach: bool) -> None:
        for note in notes:
            self.progress.warn(note)
        if self.location.env_files and (detach or Feature.OWN_ENVIRONMENT in self.engine.lacks):
            self.progress.note("a worker takes the steps, so it needs the --env-file too")

    def find(self, reference: str) -> RunRecord:
        return wait_for(operations.find(self.engine, reference))

    def inspect(self, reference: str) -> Run:
        return wait_for(operations.inspect(self.engine, reference))

    def change(self, operation: Callable[[Engine], Awaitable[T]]) -> T:
        """Runs an operation that drives no run, so a signal may end it at any point."""

        async def main() -> T:
            async with self.engine:
                return await operation(self.engine)

        with self.advice():
            return wait_for(main())

    def perform(self, operation: Callable[[Engine], Awaitable[T]]) -> T:
        """Runs an operation that drives runs. The engine decides what a signal means."""
        import uvloop

        async def main() -> T:
            # The handlers are set once the engine is open, and stay until it has closed.
            with ExitStack() as handlers:
                async with self.engine:
                    handlers.enter_context(self._passing_on_signals())
                    try:
                        return await operation(self.engine)
                    finally:
                        self._signal = self.engine.stopped_by or self._signal

        try:
            with self.advice(), self._tracing():
                return wait_for(main(), uvloop.new_event_loop)
        except asyncio.CancelledError:
            if self.signal_code is None:
                raise
            self.exit(self.signal_code)

    @contextmanager
    def _passing_on_signals(self) -> Iterator[None]:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()

        def pass_on(number: int) -> None:
            reaction = self.engine.stop(number)
            if reaction is OnSignal.CANCEL and task is not None:
                self._signal = self._signal or int(number)
                task.cancel()
            elif reaction is OnSignal.DIE:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            numbers.append(signal.SIGHUP)
        for number in numbers:
            loop.add_signal_handler(number, pass_on, number)
        try:
            yield
        finally:
            # uvloop would leave them in place, and a prompt that follows could not be interrupted.
            for number in numbers:
                loop.remove_signal_handler(number)

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        if not _wants_tracing():
            yield
            return
        from sagactl.reports import tracing

        if not tracing.is_installed():
            self.progress.note("no trace is sent: sagactl was installed without its extra 'otel'")
            yield
            return
        tracer = tracing.Tracer()
        self.progress.on_stretch = tracer.add
        try:
            yield
        finally:
            if not tracer.close():
                self.progress.note("the OpenTelemetry collector did not take the trace in time")

    def ask(self, record: RunRecord, request: Request) -> Run:
        return self.perform(lambda engine: operations.ask(engine, record, request))

    def conclude(self, run: Run, goal: RunStatus = RunStatus.COMPLETED) -> NoReturn:
        """Asks a person at the terminal what only they can say, and then reports on the run."""
        record, report = run.record, Report(run, self.location.option)
        while self.can_ask:
            from sagactl.cli import prompts

            try:
                request = prompts.ask_about(report, self._has_moved_on)
            except KeyboardInterrupt:
                ERR.say()
                self.announce(report, goal)
                self.exit(128 + signal.SIGINT)
            if request is not None:
                try:
                    run = self.ask(record, request)
                except (RefusedError, RunBusyError) as error:
                    self.progress.warn(str(error))
                    run = self.inspect(record.id)
            elif report.status is RunStatus.WAITING and self._has_moved_on(run):
                run = self.inspect(record.id)
            else:
                break
            report = Report(run, self.location.option)
        self.exit(self.announce(report, goal))

    def _has_moved_on(self, run: Run) -> bool:
        return wait_for(self.engine.has_moved_on(run))

    def announce(self, report: Report, goal: RunStatus = RunStatus.COMPLETED) -> int:
        """Says how the run ended, and returns its exit code."""
        summary = Summary(report)
        lines = summary.lines()
        add_to_job_summary(report.status, lines)
        if report.status is not goal or report.run.state.falls_short:
            self.progress.trouble(report)
        elif not self.as_json and not self.quiet:
            OUT.show(lines)
        elif not self.as_json and (doubts := summary.doubts()):
            self.progress.summary(doubts)
        if self.as_json:
            OUT.write_json(report.as_json())
        if self._signal is not None and report.run.state.signal is not None:
            return 128 + self._signal
        if report.run.state.falls_short:
            return ExitCode.FALLS_SHORT
        return 0 if report.status is goal else operations.exit_code_of(report.status)

    def announce_pruned(self, record: RunRecord) -> NoReturn:
        """All that is known of a key's run once it has been pruned is how it ended."""
        if self.as_json:
            OUT.write_json(bare_json(record.id, record.saga, record.status, pruned=True))
        self.exit(operations.exit_code_of(RunStatus(record.status)))

    def announce_queued(self, saga: str, new_id: str, status: str, command: str) -> None:
        if self.as_json:
            OUT.write_json(bare_json(new_id, saga, status))
            return
        OUT.say(new_id)
        if not self.quiet:
            ERR.say(f"{saga} {new_id} {status}; next: sagactl {command}{self.location.option}")

    def announce_detached(self, run: Run) -> NoReturn:
        report, record = Report(run, self.location.option), run.record
        if run.status in operations.AS_FAR_AS_IT_GOES:
            self.exit(self.announce(report))
        if self.as_json:
            OUT.write_json(report.as_json() | {"status": run.status})
        else:
            self.announce_queued(
                record.saga, record.id, run.status, f"history {record.id} --follow"
            )
        self.exit(0)

    def exit(self, code: int) -> NoReturn:
        raise typer.Exit(code)

    @property
    def signal_code(self) -> int | None:
        return None if self._signal is None else 128 + self._signal

    @contextmanager
    def advice(self) -> Iterator[None]:
        """Adds what to type next to the errors that leave something to do."""
        try:
            yield
        except SagactlError as error:
            from sagactl.cli.ways_out import ways_out

            for line in ways_out(error, self.location.option):
                error.add_note(line)
            if self.signal_code is not None:
                error.exit_code = self.signal_code
            raise


def with_session(
    without: Container[str] = (), **defaults: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the shared options, and a session made from them as its first argument."""
    usual = {"step_functions": False, **defaults}
    shared = [
        option.replace(default=usual.get(name, option.default))
        for name, option in signature(Session).parameters.items()
        if name not in without
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def with_options(**given: Any) -> None:
            command(Session(**{option.name: given.pop(option.name) for option in shared}), **given)

        _, *own = signature(command).parameters.values()
        vars(with_options)["__signature__"] = Signature([*own, *shared])
        with_options.__doc__ = command.__doc__
        return with_options

    return decorate
