"""`sagactl rerun`."""

from typing import Annotated

import typer

from sagactl.cli import options
from sagactl.cli.commands.run import start_one
from sagactl.cli.given_inputs import GivenInputs
from sagactl.cli.reading import engine_to_read, read
from sagactl.cli.session import Session, with_session
from sagactl.engine.rerun import Rerun
from sagactl.errors import UsageError
from sagactl.spec.choice import Choice


@with_session(without={"accept_env"})
def rerun(
    session: Session,
    run_id: options.RunId,
    input: options.InputPairs = None,
    inputs: options.InputFile = None,
    file: Annotated[
        str | None, typer.Option("--file", metavar="FILE", help="The saga, if it has moved.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A key in place of the old run's.")
    ] = None,
    first: options.From = None,
    only: options.Only = None,
    skip: options.Skip = None,
    all_steps: Annotated[
        bool, typer.Option("--all-steps", help="Also take the steps that the old run left out.")
    ] = False,
    wait_lock: options.WaitLock = "0s",
    detach: options.Detach = False,
    dry_run: options.DryRun = False,
) -> None:
    """It reads the saga's file as it is now, and takes over the key of a run that was undone.

    \b
    Examples:
      sagactl rerun last
      sagactl rerun last -i version=1.5 --skip backup
    """
    wait_lock_s = options.seconds("--wait-lock", wait_lock)
    with read(engine_to_read(session.location), [run_id]) as source:
        if batch := source.find_batch(run_id):
            error = UsageError(f"{batch.id} is a batch; rerun its runs one by one")
            listing = f"history {batch.id} --status compensated{session.location.option}"
            error.add_note(f"next: sagactl {listing}")
            raise error
        old = source.inspect(source.find(run_id))
    with session.advice():
        choice = Choice.of(first, only or (), skip or ())
        again = Rerun(session.engine, old, file, choice, all_steps)
        given = GivenInputs(again.definition.inputs, input, inputs)
        given.add(again.kept_inputs({*given.values, *given.texts}), f"run {old.record.id}")
        values = given.resolve()
        saga = session.engine.prepare(again.definition, detach or dry_run)
        new = again.record(saga, values, key)
    if dry_run:
        from sagactl.cli.commands.plan import show_plan

        show_plan(again.definition, values, again.notes, session.as_json)
        return
    session.tell_before_start(again.notes, detach)
    start_one(session, saga, new, wait_lock_s, detach)
