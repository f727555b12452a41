"""The commands with which a person overrules the journal. Each records who, when and why."""

from typing import Annotated

import typer

from sagactl.cli.options import RunId, filled_in
from sagactl.cli.session import Session, with_session
from sagactl.cli.terminal import OUT
from sagactl.core.notices import Resolve, Verdict
from sagactl.engine.choosing import result_fields, step_meant
from sagactl.engine.opening import who
from sagactl.engine.operations import goal_of
from sagactl.engine.protocol import Feature
from sagactl.errors import JournalError, UsageError
from sagactl.reports.report import Report, bare_json
from sagactl.reports.summary import Summary


def _not_blank(note: str) -> str:
    if not note.strip():
        raise typer.BadParameter("say why, for whoever reads the history")
    return filled_in(note)


Why = Annotated[
    str, typer.Option("--note", metavar="TEXT", help="Why, for the record.", callback=_not_blank)
]


@with_session()
def resolve(
    session: Session,
    run_id: RunId,
    step: Annotated[str, typer.Argument(metavar="STEP", help="The step, as `history` names it.")],
    note: Why,
    done: Annotated[bool, typer.Option("--done", help="Its action did take effect.")] = False,
    not_done: Annotated[bool, typer.Option("--not-done", help="Its action did not.")] = False,
    undone: Annotated[bool, typer.Option("--undone", help="It was undone by hand.")] = False,
    undo: Annotated[
        bool,
        typer.Option("--undo", help="Under `on_failure: undo`, undo it with its item or group."),
    ] = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave it, and undo the rest of its item or group.")
    ] = False,
    result: Annotated[
        str | None,
        typer.Option(
            metavar="JSON", help="With --done: its body or output, or an object of result fields."
        ),
    ] = None,
) -> None:
    """
    \b
    Examples:
      sagactl resolve last hotel --undone --note "cancelled by phone"
      sagactl resolve last car --done --result '{"id": "C17"}' --note "found in their log"
    """
    flags = {Verdict.DONE: done, Verdict.NOT_DONE: not_done, Verdict.UNDONE: undone}
    flags |= {Verdict.UNDO: undo, Verdict.KEEP: keep}
    verdicts = [verdict for verdict, is_given in flags.items() if is_given]
    if len(verdicts) != 1 or (result is not None and not done):
        raise UsageError(
            "give one of --done, --not-done, --undone, --undo and --keep; --result goes with --done"
        )
    if result == "JSON":
        raise UsageError("--result: write what the step answered in place of JSON")
    session.engine.require(Feature.RESOLVE)
    run = session.inspect(run_id)
    target = step_meant(run, step, verdicts[0] is Verdict.UNDONE)
    fields = None if result is None else result_fields(result, target)
    request = Resolve(target.path, verdicts[0], who(), note, fields)
    session.conclude(session.ask(run.record, request), goal_of(run, request))


@with_session(without={"accept_env", "max_wait", "quiet", "log_format", "broker"})
def abandon(session: Session, run_id: RunId, note: Why) -> None:
    """No step runs, not even `finally`, and the run can never be resumed or compensated.

    \b
    Example:
      sagactl abandon last --note "the staging cluster is gone"
    """
    session.quiet = True
    record = session.find(run_id)
    session.change(lambda engine: engine.abandon(record, note))
    try:
        run = session.inspect(record.id)
    except JournalError as damage:
        unknown = f"what it left in place is not known: {damage}"
        if session.as_json:
            OUT.write_json(bare_json(record.id, record.saga, "abandoned", unknown))
        else:
            OUT.say(f"run {record.id} abandoned; {unknown}")
        return
    report = Report(run, session.location.option)
    if session.as_json:
        OUT.write_json(report.as_json())
    else:
        OUT.show(Summary(report).lines())
