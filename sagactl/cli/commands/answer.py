"""The commands that answer an approval."""

import time
from collections.abc import Callable
from typing import Annotated

import typer

from sagactl.cli.options import (
    MAX_WAIT,
    AcceptEnv,
    Broker,
    Format,
    Journal,
    Json,
    LogFormat,
    MaxWait,
    Quiet,
    RunId,
    Temporal,
)
from sagactl.engine.opening import who


def _command(approved: bool, help: str) -> Callable[..., None]:
    def answer(
        run_id: RunId,
        step: Annotated[
            str | None, typer.Argument(metavar="[STEP]", help="Needed if several are waiting.")
        ] = None,
        note: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the answer.")] = "",
        accept_env: AcceptEnv = False,
        max_wait: MaxWait = MAX_WAIT,
        as_json: Json = False,
        quiet: Quiet = False,
        log_format: Format = LogFormat.TEXT,
        broker: Broker = None,
        journal: Journal = None,
        temporal: Temporal = None,
    ) -> None:
        from sagactl.cli.session import Session
        from sagactl.core.notices import Answer, Resume
        from sagactl.core.transitions import ACTIVE, RunStatus
        from sagactl.engine.choosing import approval_meant

        session = Session(
            journal, as_json, quiet, log_format, max_wait, temporal=temporal, accept_env=accept_env
        )
        before = session.inspect(run_id)
        record, waiter = before.record, approval_meant(before, step)
        now, expiry = time.time(), waiter.wake_at
        if expiry is not None and expiry <= now:
            session.progress.warn(f"the approval of {waiter.path} expired before this answer")
            session.conclude(session.ask(record, Resume(who())))
        run = session.ask(record, Answer(waiter.path, approved, who(), now, note))
        # A run that its own process is still driving has taken the answer, which was the aim.
        is_elsewhere = run.vault is None and run.state.status in ACTIVE
        session.conclude(run, run.state.status if is_elsewhere else RunStatus.COMPLETED)

    answer.__doc__ = help
    return answer


approve = _command(
    True,
    """Say yes to an approval, and carry the run on.

    \b
    Example:
      sagactl approve last --note "backup checked"
    """,
)
reject = _command(
    False,
    """Say no to an approval, which fails its step.

    \b
    Example:
      sagactl reject last --note "not during the sale"
    """,
)
