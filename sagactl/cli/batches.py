"""Starts or resumes a batch, and reports on many runs: a batch's, a sweep's or a worker's."""

import asyncio
import gc
import signal
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from sagactl.cli.forking import fork_children, how_many
from sagactl.cli.given_inputs import GivenInputs
from sagactl.cli.reading import read
from sagactl.cli.session import Session
from sagactl.cli.terminal import OUT
from sagactl.cli.views.batch import BatchView
from sagactl.cli.views.job_summary import add_to_job_summary
from sagactl.cli.views.progress_lines import TextLines
from sagactl.cli.ways_out import ways_out
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.values.model import to_printed_json
from sagactl.engine.batch import CheckedRows
from sagactl.engine.errors import OtherEnvironmentError
from sagactl.engine.local.batch_processes import BatchProcesses, RunSummary, Share
from sagactl.engine.local.engine import LocalEngine
from sagactl.engine.local.limits import OriginLimiters
from sagactl.engine.operations import most_urgent
from sagactl.engine.protocol import BatchResult, RunSource, Watcher
from sagactl.engine.run import ReadySaga, Run
from sagactl.errors import BusyError, ExitCode, SagactlError
from sagactl.journal.records import BatchRecord, RunRecord
from sagactl.reports.lines import Line, columns, next_rows, unstyled
from sagactl.reports.report import Report, stored_json
from sagactl.reports.summary import Summary
from sagactl.reports.words import counted, duration, tally

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_SEND_EVERY_S = 0.05
# Past so many runs, only those in trouble are reported, and with one line each.
_MOST_IN_FULL = 20


def tune_gc_for_many_runs() -> None:
    # All that is loaded by now stays, so the collector need not walk it again and again.
    gc.freeze()
    # Lower than at start-up: many runs go faster when their garbage is collected sooner.
    gc.set_threshold(50_000)


class BatchReporter(Watcher):
    """Reports each run as it comes to rest. A sweep is `resume --due`, or a worker's round."""

    def __init__(self, session: Session, is_sweep: bool) -> None:
        self._session = session
        self._is_sweep = is_sweep
        self.counts: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        self._doubtful = 0
        self._falls_short = False
        self._started_at = time.monotonic()

    def on_summary(self, summary: RunSummary) -> None:
        if summary.counted_as:
            self.counts[summary.counted_as] += 1
        self._falls_short |= summary.falls_short
        if summary.printed:
            OUT.write(summary.printed)

    def on_rest(self, run: Run) -> None:
        session = self._session
        report = Report(run, session.location.option)
        printed = to_printed_json(report.as_json()) + "\n" if session.as_json else ""
        self.on_summary(
            RunSummary(run.record.number, report.status, printed, run.state.falls_short)
        )
        # Waiting is what a sweep is for, and a batch's last lines count it.
        untroubled = RunStatus.COMPLETED, RunStatus.WAITING, RunStatus.INTERRUPTED
        if report.status not in untroubled or run.state.falls_short:
            if self._is_sweep and self.counts[report.status] <= _MOST_IN_FULL:
                session.progress.trouble(report)
                add_to_job_summary(report.status, Summary(report).lines())
            elif report.error is not None:
                session.progress.trouble_in_brief(report)
        elif report.status is RunStatus.COMPLETED and (doubts := Summary(report).doubts()):
            self._doubtful += 1
            if self._doubtful <= _MOST_IN_FULL:
                session.progress.summary(doubts)
            elif self._doubtful == _MOST_IN_FULL + 1:
                session.progress.warn("more runs completed with doubts; --json names them all")

    def on_skip(self, record: RunRecord, error: SagactlError) -> None:
        is_busy = isinstance(error, BusyError)
        self.on_summary(RunSummary(record.number, "busy" if is_busy else "skipped", ""))
        reason, advice = str(error), []
        if isinstance(error, OtherEnvironmentError):
            reason, advice = error.reason, ways_out(error, self._session.location.option)
        self._reasons[reason] += 1
        if self._reasons[reason] <= _MOST_IN_FULL:
            skipped = f"skipped run {record.id} of {record.saga}: {reason}"
            self._session.progress.warn("\n".join([skipped, *advice]))
        elif self._reasons[reason] == _MOST_IN_FULL + 1:
            self._session.progress.warn(f"skipped more runs: {reason}")

    def on_left_alone(self, source: RunSource, record: RunRecord) -> None:
        if self._session.as_json:
            row = stored_json(source, record, self._session.location.option, line=record.line)
            self.on_summary(RunSummary(record.number, None, to_printed_json(row) + "\n"))

    def on_queued(self, batch: BatchRecord, rows: int, repeats: int) -> None:
        self._started_at, note = time.monotonic(), self._session.progress.note
        note(f"batch {batch.id}: {counted(rows, 'row')} queued")
        if repeats:
            note(f"{counted(repeats, 'row')} had the key of an earlier run")

    def on_stop(self) -> None:
        self._session.progress.note(f"stopped; {unstyled(tally(self.counts)) or 'no runs'}")

    @asynccontextmanager
    async def showing(
        self, batch: BatchRecord | None, total: int, limiters: OriginLimiters
    ) -> AsyncIterator[None]:
        session = self._session
        is_few = self._is_sweep and total <= _MOST_IN_FULL
        if isinstance(session.progress, TextLines) and (session.is_on_terminal or not is_few):
            session.progress.be_brief()
        title = "due runs" if self._is_sweep else f"batch {batch.id}" if batch else "batch"
        view = BatchView(title, total, self.counts, limiters, session.progress)
        showing = asyncio.create_task(view.show(session.is_on_terminal and not session.quiet))
        tune_gc_for_many_runs()
        try:
            yield
        except SagactlError as error:
            if batch is not None:
                error.add_note(f"next: sagactl resume {batch.id}{session.location.option}")
            raise
        except asyncio.CancelledError:
            session.progress.warn("next: repeat this command, to start the rows that are left")
            raise
        finally:
            showing.cancel()
            await asyncio.wait([showing])

    def conclude_sweep(self) -> int:
        """Returns the exit code."""
        session, counts = self._session, self.counts
        if counts and not session.quiet and not session.as_json:
            OUT.say(f"{counted(counts.total(), 'run')} carried on: ", *tally(counts))
        del counts["waiting"]
        return session.signal_code or self._exit_code(counts)

    def _exit_code(self, counts: Counter[str]) -> int:
        return most_urgent(counts) or (ExitCode.FALLS_SHORT if self._falls_short else ExitCode.OK)

    def conclude_batch(self, saga: str, result: BatchResult) -> int:
        """Returns the exit code."""
        session, counts = self._session, result.counts
        for run_id in result.abandoned[:_MOST_IN_FULL]:
            session.progress.warn(f"a row has the key of run {run_id}, which was abandoned")
        code = self._exit_code(counts + Counter(skipped=self.counts["skipped"]))
        if session.signal_code is not None:
            counts["interrupted"] = counts.pop("running", 0) + counts.pop("compensating", 0)
        took = f" in {duration(time.monotonic() - self._started_at)}"
        name: Line = [" ", (result.batch.id, "bold")] if result.batch else []
        title: Line = [f"{saga} batch", *name, ": ", *tally(counts), took]
        lines = [title, *_advice(result, session.location.option)]
        add_to_job_summary("batch", lines)
        if code != ExitCode.OK:
            session.progress.summary(lines)
        elif not session.quiet and not session.as_json:
            OUT.show(lines)
        return session.signal_code or code


class _ChildReporter(BatchReporter):
    """Leaves the counting and the standard output to the first process."""

    def __init__(self, session: Session, connection: "Connection") -> None:
        super().__init__(session, is_sweep=False)
        self._connection = connection
        self._unsent: list[RunSummary] = []

    def on_summary(self, summary: RunSummary) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_later(_SEND_EVERY_S, self.send)
        self._unsent.append(summary)

    def send(self) -> None:
        with suppress(OSError):
            self._connection.send(self._unsent)
        self._unsent = []


def _work_as_child(
    session: Session, processes: BatchProcesses, connection: "Connection", share: Share
) -> int:
    engine, reporter = session.local_engine, _ChildReporter(session, connection)
    engine.batch_processes = processes
    if isinstance(session.progress, TextLines):
        session.progress.be_brief()

    def leave() -> None:
        """The first process has died or failed. Commands go on, for `resume` to adopt."""
        asyncio.get_running_loop().remove_reader(connection.fileno())
        engine.stop(signal.SIGHUP)

    async def work(_: object) -> None:
        asyncio.get_running_loop().add_reader(connection.fileno(), leave)
        tune_gc_for_many_runs()
        await engine.run_share(share, reporter)

    try:
        session.perform(work)
    finally:
        reporter.send()
    return session.signal_code or ExitCode.OK


def _reporter_for(session: Session, rows: int, concurrency: int) -> BatchReporter:
    """Also starts the other processes that the batch is to use."""
    reporter = BatchReporter(session, is_sweep=False)
    processes = how_many(session.processes, rows, concurrency)
    if processes > 1 and isinstance(engine := session.engine, LocalEngine):
        engine.batch_processes = fork_children(
            processes, partial(_work_as_child, session), reporter.on_summary
        )
    return reporter


def _advice(result: BatchResult, option: str) -> list[Line]:
    batch, counts, advice = result.batch, result.counts, []
    if batch and any(count and status not in FINISHED for status, count in counts.items()):
        advice.append((f"resume {batch.id}", "carry on what has not finished"))
    history = f"history {batch.id}" if batch else "history"
    advice += [
        (f"{history} --status {status}", f"list the {status} runs")
        for status in ("stuck", "paused", "waiting", "compensated")
        if counts[status]
    ]
    return columns(next_rows([(f"sagactl {words}{option}", why) for words, why in advice]), "  ")


def start_batch(
    session: Session,
    file: str,
    saga: ReadySaga,
    given: GivenInputs,
    at_once: int,
    wait_lock_s: float,
    detach: bool,
) -> NoReturn:
    name, rows = saga.definition.name, CheckedRows(file, saga, given.values, given.texts)
    for note in rows.notes:
        session.progress.warn(note)
    if not detach:
        reporter = _reporter_for(session, rows.count, at_once)
        result = session.perform(lambda e: e.run_batch(rows, at_once, wait_lock_s, reporter))
        session.exit(reporter.conclude_batch(name, result))
    for queued in session.change(lambda engine: engine.queue_batch(rows, at_once)):
        session.announce_queued(name, queued, "queued", f"history {queued}")
    session.exit(0)


def resume_batch(session: Session, batch: BatchRecord, retry: bool) -> NoReturn:
    with read(session.engine, []) as source:
        counts = source.count_by_status(batch)
    left = sum(count for status, count in counts.items() if status not in FINISHED)
    reporter = _reporter_for(session, left, batch.concurrency)
    result = session.perform(lambda engine: engine.resume_batch(batch, retry, reporter))
    session.exit(reporter.conclude_batch(batch.saga, result))
