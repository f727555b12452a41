"""`sagactl compensate`."""

from typing import Annotated

import typer

from sagactl.cli import prompts
from sagactl.cli.options import Note, RunId
from sagactl.cli.session import Session, with_session
from sagactl.cli.terminal import ERR, OUT
from sagactl.cli.views.undo import UndoView
from sagactl.core.notices import Compensate
from sagactl.core.rules.repair import objection_to
from sagactl.core.transitions import RunStatus
from sagactl.engine.choosing import undos_meant
from sagactl.engine.left_out import lack_of_readings
from sagactl.engine.opening import who
from sagactl.engine.protocol import Feature
from sagactl.errors import UsageError

_MOST_SHOWN_TO_CONFIRM = 8


@with_session()
def compensate(
    session: Session,
    run_id: RunId,
    step: Annotated[
        list[str] | None,
        typer.Option(
            "--step", metavar="STEP", help="Also run this step's undo, which does not run unasked."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="STEP", help="Leave this step as it is, and undo the others."),
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Undo even past a pivot, a rerun or a later use of the lock."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would be undone.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask before undoing a completed run.")
    ] = False,
    note: Note = "",
) -> None:
    """The run may be completed, interrupted, paused, waiting or live. A live run is undone by its
    own process. If that takes over 10 seconds on a journal, this command exits with 6 and the
    request stands.

    \b
    Examples:
      sagactl compensate last --dry-run
      sagactl compensate last
      sagactl compensate last --step unpack
    """
    if not dry_run:
        session.engine.require(Feature.COMPENSATE)
    run = session.inspect(run_id)
    paths = undos_meant(run, step or []), undos_meant(run, keep or [])
    request = Compensate(who(), force, note, *paths)
    if session.can_ask and not dry_run:
        request = prompts.with_consent(run.state, request)
    objection = objection_to(run.state, request) or lack_of_readings(run.state, request)
    if dry_run:
        view = UndoView(run, request)
        if session.as_json:
            OUT.write_json(view.as_json())
        else:
            OUT.show(view.lines())
        if objection:
            ERR.say((f"As it stands, this would be refused: {objection}", "yellow"))
        return
    if run.state.status is RunStatus.COMPLETED and session.can_ask and not (yes or objection):
        ERR.show(UndoView(run, request).lines(_MOST_SHOWN_TO_CONFIRM))
        if not prompts.confirm("This run has completed. Undo it?"):
            raise UsageError("nothing was undone")
    session.conclude(session.ask(run.record, request), goal=RunStatus.COMPENSATED)
