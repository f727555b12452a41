"""What the commands that drive runs have in common: the runner, the display and the ending."""

import os
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn, TypeVar

import typer
import uvloop

from sagactl.cli import prompts
from sagactl.cli.options import Location, LogFormat, seconds
from sagactl.cli.terminal import ERR, OUT, can_ask
from sagactl.cli.views.job_summary import add_to_job_summary
from sagactl.cli.views.progress import JsonLines, Progress, TextLines
from sagactl.core.notices import Request
from sagactl.core.transitions import RunStatus
from sagactl.core.values import to_printed_json
from sagactl.engine.local import operations
from sagactl.engine.local.host import UnrecordedError
from sagactl.engine.local.operations import LeftMessageError, RefusedError
from sagactl.engine.local.run_environments import OtherEnvironmentError
from sagactl.engine.local.runner import Runner
from sagactl.engine.run import Run, Runs
from sagactl.errors import SagactlError, needing_extra
from sagactl.journal.batches import BatchBusyError, BatchUnfinishedError
from sagactl.journal.records import RunRecord
from sagactl.journal.writer import LockHeldError, RunBusyError, Writer
from sagactl.reports.report import Report, bare_json, exit_code_of

if TYPE_CHECKING:
    from sagactl.cli.temporal_runs import TemporalRuns

T = TypeVar("T")


def _wants_tracing() -> bool:
    get = os.environ.get
    has_collector = get("OTEL_EXPORTER_OTLP_ENDPOINT") or get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    is_off = get("OTEL_SDK_DISABLED", "").lower() == "true" or get("OTEL_TRACES_EXPORTER") == "none"
    samples_nothing = get("OTEL_TRACES_SAMPLER", "").strip().lower() == "always_off"
    return bool(has_collector) and not is_off and not samples_nothing


class Session:
    def __init__(
        self,
        journal: str | None,
        as_json: bool,
        quiet: bool,
        log_format: LogFormat,
        max_wait: str,
        many_runs: bool = False,
        temporal: str | None = None,
        accept_env: bool = False,
    ) -> None:
        self.location = Location(journal, temporal)
        self.accept_env = accept_env
        self.as_json = as_json
        self.quiet = quiet
        self.max_wait_s = seconds("--max-wait", max_wait)
        self.is_on_terminal = ERR.isatty() and log_format is LogFormat.TEXT
        self._is_live = self.is_on_terminal and not many_runs
        self.progress: Progress
        if log_format is LogFormat.JSON:
            self.progress = JsonLines(quiet)
        elif quiet:
            self.progress = Progress()
        elif self._is_live:
            from sagactl.cli.views.live import LiveView

            self.progress = LiveView()
        else:
            self.progress = TextLines()
        self._signal: int | None = None
        self._remote: TemporalRuns | None = None

    @property
    def can_ask(self) -> bool:
        return self._is_live and self._signal is None and can_ask()

    def on_temporal(self) -> "TemporalRuns | None":
        if self.location.temporal is not None and self._remote is None:
            with needing_extra("temporal"):
                from sagactl.cli.temporal_runs import TemporalRuns
            self._remote = TemporalRuns(self)
        return self._remote

    def find(self, reference: str) -> RunRecord:
        """Looks without writing, so that a mistyped path makes no journal."""
        if remote := self.on_temporal():
            return remote.inspect(reference).record
        with self.location.reader() as reader:
            return reader.find(reference)

    def inspect(self, reference: str) -> Run:
        if remote := self.on_temporal():
            return remote.inspect(reference)
        with self.location.reader() as reader:
            return Runs(reader).to_inspect(reader.find(reference))

    def perform(self, operation: Callable[[Runner], Awaitable[T]]) -> T:
        async def main(journal: Writer) -> T:
            async with Runner(journal, self.progress, self.max_wait_s, self.accept_env) as runner:
                try:
                    return await operation(runner)
                finally:
                    self._signal = runner.interrupt and runner.interrupt.signal

        with self.writer() as journal, self._tracing():
            return uvloop.run(main(journal))

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        with self.location.writer() as journal, self.advice():
            yield journal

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
        if remote := self.on_temporal():
            return remote.ask(record, request)
        return self.perform(lambda runner: operations.ask(runner, record, request))

    def conclude(self, run: Run, goal: RunStatus = RunStatus.COMPLETED) -> NoReturn:
        """Asks a person at the terminal what only they can say, and then reports on the run."""
        report = Report(run, self.location.option)
        while self.can_ask:
            try:
                request = prompts.ask_about(report, self._has_moved_on)
            except KeyboardInterrupt:
                ERR.say()
                self.announce(report, goal)
                self.exit(128 + signal.SIGINT)
            if request is None:
                if report.status is not RunStatus.WAITING or not self._has_moved_on(report.run):
                    break
                report = Report(self.inspect(run.record.id), self.location.option)
                continue
            try:
                report = Report(self.ask(run.record, request), self.location.option)
            except (RefusedError, RunBusyError) as error:
                self.progress.warn(str(error))
                report = Report(self.inspect(run.record.id), self.location.option)
        self.exit(self.announce(report, goal))

    def _has_moved_on(self, run: Run) -> bool:
        """Whether another process has taken the run further, and has let it go."""
        if remote := self.on_temporal():
            return remote.has_moved_on(run)
        with self.location.reader() as reader:
            has_events = bool(reader.events(run.record, after=run.state.seq))
            return has_events and not reader.is_driven(reader.run(run.record.number))

    def announce(self, report: Report, goal: RunStatus = RunStatus.COMPLETED) -> int:
        """Says how the run ended, and returns its exit code."""
        add_to_job_summary(report.status, report.summary())
        if report.status is not goal:
            self.progress.trouble(report)
        elif not self.as_json and not self.quiet:
            OUT.show(report.summary())
        if self.as_json:
            OUT.write(to_printed_json(report.as_json()) + "\n")
        if self._signal is not None and report.run.state.signal is not None:
            return 128 + self._signal
        return 0 if report.status is goal else report.exit_code

    def announce_pruned(self, record: RunRecord) -> NoReturn:
        """All that is known of a key's run once it has been pruned is how it ended."""
        if self.as_json:
            known = bare_json(record.id, record.saga, record.status, pruned=True)
            OUT.write(to_printed_json(known) + "\n")
        self.exit(exit_code_of(RunStatus(record.status)))

    def exit(self, code: int) -> NoReturn:
        raise typer.Exit(code)

    @property
    def signal_code(self) -> int | None:
        return None if self._signal is None else 128 + self._signal

    def environment_advice(self, error: OtherEnvironmentError) -> list[str]:
        if not error.is_resume:
            return [
                "next: repeat this command with those variables as they were",
                "  or: add --accept-env, if this environment reaches the same things",
            ]
        command = f"sagactl resume {error.run.id}{self.location.option}"
        return [
            f"next: {command}  # with those variables as they were",
            f"  or: {command} --accept-env  # if this environment reaches the same things",
        ]

    @contextmanager
    def advice(self) -> Iterator[None]:
        """Adds what to type next to the errors that leave something to do."""
        try:
            yield
        except SagactlError as error:
            commands = []
            if isinstance(error, BatchUnfinishedError):
                commands = [f"resume {error.batch.id}"]
            elif isinstance(error, BatchBusyError):
                commands = [f"history {error.batch.id}"]
            elif isinstance(error, UnrecordedError) and not hasattr(error, "__notes__"):
                commands = [f"resume {error.run.id}"]
            elif isinstance(error, RunBusyError | LeftMessageError):
                commands = [f"history {error.run.id} --follow"]
            elif isinstance(error, LockHeldError):
                verbs = ["history", *["resume", "compensate"] * error.is_idle]
                commands = [f"{verb} {error.holder.id}" for verb in verbs]
            elif isinstance(error, RefusedError):
                commands = error.ways_out or [f"history {error.run.id}"]
            elif isinstance(error, OtherEnvironmentError):
                for line in self.environment_advice(error):
                    error.add_note(line)
            for number, command in enumerate(commands):
                error.add_note(
                    f"{'  or' if number else 'next'}: sagactl {command}{self.location.option}"
                )
            if self.signal_code is not None:
                error.exit_code = self.signal_code
            raise
