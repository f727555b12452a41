"""Carries on every run that is interrupted or due."""

import asyncio
import time
from collections.abc import Callable

from sagactl.core.news import Resume
from sagactl.errors import BusyError, SagactlError
from sagactl.journal.records import RunRecord
from sagactl.runtime.host import UnrecordedError
from sagactl.runtime.operations import carry_on
from sagactl.runtime.run import Run
from sagactl.runtime.runner import Runner


async def sweep(
    runner: Runner,
    by: str,
    concurrency: int,
    on_rest: Callable[[Run], None],
    on_skip: Callable[[RunRecord, SagactlError], None],
) -> None:
    """One run that cannot be carried on does not stop the others; a failing journal does."""
    journal = runner.journal
    due = journal.due(time.time())
    seen: set[int] = set()

    async def work() -> None:
        for record in due:
            if runner.interrupt is not None:
                return
            if record.number in seen:
                continue
            seen.add(record.number)
            try:
                runner.runs.secrets(record)
                claimed = journal.claim(record)
                # Its own process may have brought it to rest, and gone, since it was listed.
                is_as_listed = (claimed.status, claimed.due_at) == (record.status, record.due_at)
                if claimed.epoch == record.epoch + 1 and is_as_listed:
                    on_rest(await carry_on(runner, claimed, Resume(by)))
                else:
                    journal.release(claimed)  # Another process has seen to it.
            except BusyError:
                continue
            except UnrecordedError:
                raise
            except SagactlError as error:
                on_skip(record, error)

    await asyncio.gather(*(work() for _ in range(concurrency)))
