"""The commands that answer an approval."""

import time
from collections.abc import Callable
from typing import Annotated

import typer

from sagactl.cli import prompts
from sagactl.cli.given_inputs import GivenInputs
from sagactl.cli.options import InputFile, InputPairs, RunId, filled_in
from sagactl.cli.session import Session, with_session
from sagactl.core.notices import Answer, Resume
from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.core.values.json_types import Fields
from sagactl.engine.choosing import approval_meant, when_asking
from sagactl.engine.opening import who
from sagactl.engine.waiting import wait_for
from sagactl.errors import UsageError
from sagactl.spec.inputs.approvals import inputs_asked_by
from sagactl.spec.inputs.values import Inputs

Step = Annotated[
    str | None, typer.Argument(metavar="[STEP]", help="Needed if several are waiting.")
]
Note = Annotated[
    str, typer.Option(metavar="TEXT", help="Kept with the answer.", callback=filled_in)
]


@with_session()
def approve(
    session: Session,
    run_id: RunId,
    step: Step = None,
    input: InputPairs = None,
    inputs: InputFile = None,
    note: Note = "",
) -> None:
    """
    \b
    Example:
      sagactl approve last -i ticket=OPS-41 --note "backup checked"
    """

    def values(asked: Inputs) -> Fields:
        given = GivenInputs(asked, input, inputs)
        for name, text in given.texts.items():
            if text == "VALUE":
                raise UsageError(f"input {name}: write its value in place of VALUE")
        if session.can_ask:
            missing = [name for name in asked.required if name not in given.texts | given.values]
            given.texts |= prompts.ask_for(asked, missing) or {}
        return given.resolve()

    _answer(session, run_id, step, note, values)


@with_session()
def reject(session: Session, run_id: RunId, step: Step = None, note: Note = "") -> None:
    """
    \b
    Example:
      sagactl reject last --note "not during the sale"
    """
    _answer(session, run_id, step, note, None)


def _answer(
    session: Session,
    run_id: str,
    step: str | None,
    note: str,
    values: Callable[[Inputs], Fields] | None,
) -> None:
    """With no `values`, the answer is no."""
    before = wait_for(when_asking(session.engine, run_id, step))
    record, waiter = before.record, approval_meant(before, step)
    if waiter.wake_at is not None and waiter.wake_at <= time.time():
        session.progress.warn(f"the approval of {waiter.path} expired before this answer")
        session.conclude(session.ask(record, Resume(who())))
    given = values(inputs_asked_by(waiter.plan)) if values else None
    answer = Answer(waiter.path, given is not None, who(), time.time(), note, given)
    run = session.ask(record, answer)
    # If another process is driving the run, delivering the answer counts as success.
    is_elsewhere = run.vault is None and run.state.status in ACTIVE
    session.conclude(run, run.state.status if is_elsewhere else RunStatus.COMPLETED)
