"""The ways to start what `run` was given: here, for a worker, or on Temporal."""

import os
from typing import TYPE_CHECKING, NoReturn

from sagactl.cli.options import who
from sagactl.cli.session import Session
from sagactl.cli.terminal import ERR, OUT
from sagactl.core.transitions import FINISHED, RunStatus
from sagactl.core.values import to_printed_json
from sagactl.engine.local import operations
from sagactl.engine.local.runner import Runner
from sagactl.engine.run import NewRuns, Run, Runs
from sagactl.journal.reader import KeyUsedError
from sagactl.journal.records import RunRecord
from sagactl.journal.writer import Writer
from sagactl.reports.report import Report, bare_json
from sagactl.secrets.environment import needs_of, targets_in

if TYPE_CHECKING:
    from sagactl.engine.local.batch import CheckedRows


class Starter:
    def __init__(
        self, session: Session, new_runs: NewRuns, known_as: int | None, wait_lock_s: float
    ) -> None:
        """`known_as` is the definition's number, if the journal has it."""
        self._session, self._new_runs = session, new_runs
        self._known_as, self._wait_lock_s = known_as, wait_lock_s

    def _stored(self, journal: Writer) -> int:
        definition = self._new_runs.definition
        return self._known_as or journal.store_definition(
            definition.fingerprint, definition.to_json()
        )

    def _remembered(self, runner: Runner) -> int:
        number = self._stored(runner.journal)
        runner.runs.remember(number, self._new_runs.definition, self._new_runs.secrets)
        return number

    def one(self, record: RunRecord, detach: bool) -> NoReturn:
        session = self._session

        async def start(runner: Runner) -> Run:
            new = record._replace(definition=self._remembered(runner))
            return await operations.start(runner, new, who(), self._wait_lock_s)

        try:
            if remote := session.on_temporal():
                started = remote.start(self._new_runs.definition, record, self._wait_lock_s, detach)
                if isinstance(started, str):
                    self._announce_queued(started, "queued", f"history {started} --follow")
                session.conclude(started)
            if detach:
                self._detach(record)
            session.conclude(session.perform(start))
        except KeyUsedError as used:
            session.progress.note(str(used))
            session.announce_pruned(used.run)

    def _detach(self, record: RunRecord) -> NoReturn:
        session = self._session
        self._note_what_stays_here()
        with session.writer() as journal:
            queued = journal.create(record._replace(definition=self._stored(journal)), queue=True)
            if queued.id != record.id:
                session.progress.note(f"key '{queued.key}' belongs to run {queued.id}")
            run, status = Runs(journal).to_inspect(queued), journal.status(queued)
        report = Report(run, session.location.option)
        # No worker takes these up, so nobody should be left to wait for one.
        if status in (*FINISHED, RunStatus.STUCK, RunStatus.PAUSED):
            session.exit(session.announce(report))
        if session.as_json:
            OUT.write(to_printed_json(report.as_json() | {"status": status}) + "\n")
            session.exit(0)
        self._announce_queued(queued.id, status, f"history {queued.id} --follow")

    def many(self, rows: "CheckedRows", concurrency: int | None, detach: bool) -> NoReturn:
        from sagactl.cli.batches import USUAL_CONCURRENCY, start_batch
        from sagactl.journal.batches import enqueue

        session = self._session
        if not detach:
            session.exit(
                start_batch(session, rows, self._remembered, concurrency, self._wait_lock_s)
            )
        self._note_what_stays_here()
        with session.writer() as journal:
            new, number = rows.batch(concurrency or USUAL_CONCURRENCY), self._stored(journal)
            batch = enqueue(journal, new, lambda: rows.runs(number), owner=None)[0]
        self._announce_queued(batch.id, "queued", f"history {batch.id}")

    def _note_what_stays_here(self) -> None:
        """Whoever types `PGPORT=5433 sagactl run --detach` may expect the run to have it."""
        needs = needs_of(self._new_runs.definition)
        if needs and (names := targets_in(os.environ, needs)):
            self._session.progress.note(
                f"commands get the worker's environment, without this one's {', '.join(names)}"
            )

    def _announce_queued(self, new_id: str, status: str, command: str) -> NoReturn:
        session, saga = self._session, self._new_runs.definition.name
        if session.as_json:
            OUT.write(to_printed_json(bare_json(new_id, saga, status)) + "\n")
        else:
            OUT.say(new_id)
        if not session.quiet and not session.as_json:
            ERR.say(f"{saga} {new_id} {status}; next: sagactl {command}{session.location.option}")
        session.exit(0)
