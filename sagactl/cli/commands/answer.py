"""The commands that answer an approval."""

import time
from collections.abc import Callable
from typing import Annotated

import typer

from sagactl.cli.options import RunId
from sagactl.cli.session import Session, with_session
from sagactl.core.notices import Answer, Resume
from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.engine.choosing import approval_meant
from sagactl.engine.opening import who


def _command(approved: bool, help: str) -> Callable[..., None]:
    @with_session()
    def answer(
        session: Session,
        run_id: RunId,
        step: Annotated[
            str | None, typer.Argument(metavar="[STEP]", help="Needed if several are waiting.")
        ] = None,
        note: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the answer.")] = "",
    ) -> None:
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
    """
    \b
    Example:
      sagactl approve last --note "backup checked"
    """,
)
reject = _command(
    False,
    """
    \b
    Example:
      sagactl reject last --note "not during the sale"
    """,
)
