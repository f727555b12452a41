"""`sagactl compensate`."""

from typing import TYPE_CHECKING, Annotated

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
    Note,
    Quiet,
    RunId,
    Temporal,
    who,
)
from sagactl.cli.terminal import ERR, OUT
from sagactl.errors import UsageError, did_you_mean

if TYPE_CHECKING:
    from sagactl.engine.run import Run

_MOST_SHOWN_TO_CONFIRM = 8


def compensate(
    run_id: RunId,
    step: Annotated[
        list[str] | None,
        typer.Option("--step", metavar="STEP", help="Also run this undo, which needs asking for."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="STEP", help="Leave this step as it is, and undo the others."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even past a pivot, or after a later run held the lock.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would be undone.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask before undoing a completed run.")
    ] = False,
    note: Note = "",
    accept_env: AcceptEnv = False,
    max_wait: MaxWait = MAX_WAIT,
    as_json: Json = False,
    quiet: Quiet = False,
    log_format: Format = LogFormat.TEXT,
    broker: Broker = None,
    journal: Journal = None,
    temporal: Temporal = None,
) -> None:
    """Undo a run, newest step first.

    The run may be completed, interrupted, paused, waiting or live.

    \b
    Examples:
      sagactl compensate last --dry-run
      sagactl compensate last
      sagactl compensate last --step unpack
    """
    from sagactl.cli import prompts
    from sagactl.cli.session import Session
    from sagactl.core.notices import Compensate
    from sagactl.core.repair_rules import objection_to
    from sagactl.core.transitions import RunStatus

    session = Session(
        journal, as_json, quiet, log_format, max_wait, temporal=temporal, accept_env=accept_env
    )
    run = session.inspect(run_id)
    request = Compensate(who(), force, note, _paths(run, step or []), _paths(run, keep or []))
    if session.can_ask and not dry_run:
        request = prompts.complete(run.state, request)
    objection = objection_to(run.state, request)
    is_completed = run.state.status is RunStatus.COMPLETED
    if dry_run or (is_completed and session.can_ask and not (yes or objection)):
        from sagactl.cli.views.undo import UndoView

        view = UndoView(run, request)
        if dry_run:
            if as_json:
                OUT.write(view.as_json())
            else:
                OUT.show(view.lines())
            if objection:
                ERR.say((f"As it stands, this would be refused: {objection}", "yellow"))
            return
        ERR.show(view.lines(_MOST_SHOWN_TO_CONFIRM))
        if not prompts.confirm("This run has completed. Undo it?"):
            raise UsageError("nothing was undone")
    session.conclude(session.ask(run.record, request), goal=RunStatus.COMPENSATED)


def _paths(run: "Run", names: list[str]) -> list[str]:
    """The bare id of a step in a loop stands for each item whose undo needs asking for."""
    from sagactl.core.consent import undo_needs_consent, undo_was_left_out
    from sagactl.core.transitions import BUSY

    steps, paths = run.state.steps, []
    for name in names:
        named = [s for s in steps.values() if name in (s.path, s.plan.id) and s.plan.action]
        if not named:
            hint = did_you_mean(name, [path for path, s in steps.items() if s.plan.action])
            raise UsageError(f"run {run.record.id} has no action '{name}'{hint}")
        meant = [s for s in named if undo_needs_consent(s) and s.status not in BUSY]
        meant = meant or [s for s in named if undo_was_left_out(s)] or named[:1]
        paths += [s.path for s in meant]
    return list(dict.fromkeys(paths))
