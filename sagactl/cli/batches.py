"""Runs a batch or a sweep, and reports on it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain

from sagactl.cli.options import who
from sagactl.cli.session import Session
from sagactl.cli.terminal import OUT
from sagactl.cli.views.batch import BatchView
from sagactl.cli.views.job_summary import add_to_job_summary
from sagactl.cli.views.progress import TextLines
from sagactl.core.notices import Resume
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.values import to_printed_json
from sagactl.engine.local.batch import CheckedRows
from sagactl.engine.local.operations import is_due
from sagactl.engine.local.run_environments import OtherEnvironmentError
from sagactl.engine.local.runner import Runner
from sagactl.engine.local.scheduler import Scheduler
from sagactl.engine.local.worker import Worker
from sagactl.engine.run import Run
from sagactl.errors import BusyError, ExitCode, SagactlError
from sagactl.journal import batches
from sagactl.journal.records import BatchRecord, RunRecord
from sagactl.reports.lines import Line, columns, plain
from sagactl.reports.report import Report, stored_json
from sagactl.reports.words import counted, duration, tally

USUAL_CONCURRENCY = 16
# Past so many runs, only those in trouble are told of, and then in a line each.
_MOST_IN_FULL = 20
_CODES = {
    **dict.fromkeys(["stuck", "paused", "abandoned", "skipped"], ExitCode.NEEDS_PERSON),
    "compensated": ExitCode.COMPENSATED,
    **dict.fromkeys(["busy", "queued", "running", "compensating"], ExitCode.BUSY),
    "waiting": ExitCode.WAITING,
}


def most_urgent(counts: Counter[str]) -> int:
    return next((code for status, code in _CODES.items() if counts[status]), ExitCode.OK)


def _can_resume(record: RunRecord) -> bool:
    return is_due(record) or record.status in (RunStatus.STUCK, RunStatus.PAUSED)


class BatchReporter:
    """Tells of each run as it comes to rest."""

    def __init__(self, session: Session, is_sweep: bool) -> None:
        self._session = session
        self._is_sweep = is_sweep
        self.counts: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()

    def on_rest(self, run: Run) -> None:
        session = self._session
        report = Report(run, session.location.option)
        self.counts[report.status] += 1
        if session.as_json:
            OUT.write(to_printed_json(report.as_json()) + "\n")
        # Waiting is what a sweep is for, and a batch's last lines count it.
        if report.status not in (RunStatus.COMPLETED, RunStatus.WAITING, RunStatus.INTERRUPTED):
            if self._is_sweep and self.counts[report.status] <= _MOST_IN_FULL:
                session.progress.trouble(report)
                add_to_job_summary(report.status, report.summary())
            elif report.error is not None:
                session.progress.trouble_in_brief(report)

    def on_skip(self, record: RunRecord, error: SagactlError) -> None:
        is_busy = isinstance(error, BusyError)
        self.counts["busy" if is_busy else "skipped"] += 1
        reason, advice = str(error), []
        if isinstance(error, OtherEnvironmentError):
            reason, advice = error.reason, self._session.environment_advice(error)
        self._reasons[reason] += 1
        if self._reasons[reason] <= _MOST_IN_FULL:
            skipped = f"skipped run {record.id} of {record.saga}: {reason}"
            self._session.progress.warn("\n".join([skipped, *advice]))
        elif self._reasons[reason] == _MOST_IN_FULL + 1:
            self._session.progress.warn(f"skipped more runs: {reason}")


async def _drive(
    session: Session,
    runner: Runner,
    title: str,
    records: Iterable[RunRecord],
    make_scheduler: Callable[[BatchReporter], Scheduler],
    is_sweep: bool,
) -> Counter[str]:
    reporter = BatchReporter(session, is_sweep)
    scheduler = make_scheduler(reporter)
    scheduler.add(records)
    is_few = is_sweep and scheduler.count <= _MOST_IN_FULL
    if isinstance(session.progress, TextLines) and (session.is_on_terminal or not is_few):
        session.progress.be_brief()
    view = BatchView(title, scheduler.count, reporter.counts, runner.limiters, session.progress)
    showing = asyncio.create_task(view.show(session.is_on_terminal and not session.quiet))
    try:
        await scheduler.run()
    finally:
        showing.cancel()
        await asyncio.wait([showing])
    return reporter.counts


def sweep(session: Session, concurrency: int | None) -> int:
    with session.location.reader() as reader:
        if next(reader.due(time.time()), None) is None:
            return ExitCode.OK

    async def work(runner: Runner) -> Counter[str]:
        with_mail = {message.run for message in runner.journal.inbox()}

        def make_scheduler(reporter: BatchReporter) -> Scheduler:
            return Scheduler(
                runner,
                Resume(who()),
                concurrency or USUAL_CONCURRENCY,
                lambda record: is_due(record) or record.number in with_mail,
                reporter.on_rest,
                reporter.on_skip,
                is_sweep=True,
            )

        due = runner.journal.due(time.time())
        counts = await _drive(session, runner, "due runs", due, make_scheduler, is_sweep=True)
        if counts and not session.quiet and not session.as_json:
            OUT.say(f"{counted(counts.total(), 'run')} carried on: ", *tally(counts))
        return counts

    counts = session.perform(work)
    del counts["waiting"]
    return session.signal_code or most_urgent(counts)


def serve(
    session: Session,
    concurrency: int,
    drain_s: float,
    beside: Callable[[Runner, Scheduler], Coroutine[None, None, None]] | None = None,
) -> None:
    """Sweeps until a signal. `beside` is more to do meanwhile, which may feed the same crowd."""

    async def work(runner: Runner) -> None:
        runner.drain_s = drain_s
        reporter = BatchReporter(session, is_sweep=True)
        worker = Worker(runner, Resume(who()), concurrency, reporter.on_rest, reporter.on_skip)
        session.progress.note(f"working on {runner.journal.path}, {concurrency} runs at a time")
        await worker.serve(beside)
        session.progress.note(f"stopped; {plain(tally(reporter.counts)) or 'no runs'}")

    session.perform(work)


def start_batch(
    session: Session,
    rows: CheckedRows,
    store: Callable[[Runner], int],
    concurrency: int | None,
    wait_lock_s: float,
) -> int:
    async def work(runner: Runner) -> int:
        journal = runner.journal
        new = rows.batch(concurrency or USUAL_CONCURRENCY)
        runs = partial(rows.runs, store(runner))
        stamp = runner.environments.stamp_for(next(runs()))
        batch, known, pruned = batches.enqueue(journal, new, runs, journal.owner, stamp)
        session.progress.note(f"batch {batch.id}: {counted(rows.count, 'row')} queued")
        if repeats := len(known) + pruned.total():
            session.progress.note(f"{counted(repeats, 'row')} had the key of an earlier run")
        return await _run_batch(session, runner, batch, Resume(who()), wait_lock_s, known, pruned)

    return session.perform(work)


def resume_batch(session: Session, batch: BatchRecord, concurrency: int | None, retry: bool) -> int:
    async def work(runner: Runner) -> int:
        batches.refuse_if_driven(runner.journal, batch)
        if batch.paused:
            batches.set_paused(runner.journal, batch.number, False)
        widened = batch._replace(concurrency=concurrency or batch.concurrency)
        return await _run_batch(session, runner, widened, Resume(who(), retry), 0.0, [], Counter())

    return session.perform(work)


async def _run_batch(
    session: Session,
    runner: Runner,
    batch: BatchRecord,
    request: Resume,
    wait_lock_s: float,
    known: list[int],
    pruned: Counter[str],
) -> int:
    """`known` and `pruned` are the earlier runs that some rows' keys stand for."""
    journal, started_at = runner.journal, time.monotonic()

    def print_as_it_stands(record: RunRecord) -> None:
        row = stored_json(runner.runs, record, session.location.option, line=record.line)
        OUT.write(to_printed_json(row) + "\n")

    def make_scheduler(reporter: BatchReporter) -> Scheduler:
        def on_skip(record: RunRecord, error: SagactlError) -> None:
            reporter.on_skip(record, error)
            if session.as_json:
                with suppress(SagactlError):
                    record = journal.run(record.number)  # Another process may have moved it on.
                print_as_it_stands(record)

        hooks = _can_resume, reporter.on_rest, on_skip
        return Scheduler(runner, request, batch.concurrency, *hooks, wait_lock_s)

    def to_drive() -> Iterable[RunRecord]:
        own = journal.oldest_first("batch = ?", [batch.number])
        for record in chain(own, map(journal.run, known)):
            if _can_resume(record):
                yield record
            elif session.as_json:
                print_as_it_stands(record)

    try:
        driven = await _drive(
            session, runner, f"batch {batch.id}", to_drive(), make_scheduler, False
        )
    except SagactlError as error:
        error.add_note(f"next: sagactl resume {batch.id}{session.location.option}")
        raise
    if runner.interrupt is not None and runner.interrupt.pause:
        batches.set_paused(journal, batch.number, True)

    counts = batches.count_by_status(journal, batch) + pruned
    for record in map(journal.run, known):
        counts[record.status] += 1
        if record.status == RunStatus.ABANDONED and counts[record.status] <= _MOST_IN_FULL:
            session.progress.warn(f"a row has the key of run {record.id}, which was abandoned")
    code = most_urgent(counts + Counter(skipped=driven["skipped"]))
    if runner.interrupt is not None:
        counts["interrupted"] = counts.pop("running", 0) + counts.pop("compensating", 0)
    took = f" in {duration(time.monotonic() - started_at)}"
    lines = batch_summary(batch, counts, session.location.option, took)
    add_to_job_summary("batch", lines)
    if code != ExitCode.OK:
        session.progress.summary(lines)
    elif not session.quiet and not session.as_json:
        OUT.show(lines)
    return 128 + runner.interrupt.signal if runner.interrupt else code


def batch_summary(batch: BatchRecord, counts: Counter[str], option: str, took: str) -> list[Line]:
    advice = []
    if any(count and status not in FINISHED for status, count in counts.items()):
        advice.append((f"resume {batch.id}", "carry on what has not finished"))
    advice += [
        (f"history {batch.id} --status {status}", f"list the {status} runs")
        for status in ("stuck", "paused", "waiting", "compensated")
        if counts[status]
    ]
    rows: list[Line] = [
        [("" if number else "next:", "cyan"), f"sagactl {command}{option}", f"# {why}"]
        for number, (command, why) in enumerate(advice)
    ]
    title: Line = [f"{batch.saga} batch ", (batch.id, "bold"), ": ", *tally(counts), took]
    return [title, *columns(rows, "  ")]
