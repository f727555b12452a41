"""The commands with which a person overrules the journal. Each records who, when and why."""

from typing import TYPE_CHECKING, Annotated, Any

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
    who,
)
from sagactl.core.values import from_json, to_printed_json
from sagactl.errors import JournalError, UsageError, did_you_mean

if TYPE_CHECKING:
    from sagactl.core.steps import StepState
    from sagactl.engine.run import Run


def _not_blank(note: str) -> str:
    if not note.strip():
        raise typer.BadParameter("say why, for whoever reads the history")
    return note


Why = Annotated[
    str, typer.Option("--note", metavar="TEXT", help="Why, for the record.", callback=_not_blank)
]


def resolve(
    run_id: RunId,
    step: Annotated[str, typer.Argument(metavar="STEP", help="The step, as `history` names it.")],
    note: Why,
    done: Annotated[bool, typer.Option("--done", help="Its action did take effect.")] = False,
    not_done: Annotated[bool, typer.Option("--not-done", help="Its action did not.")] = False,
    undone: Annotated[bool, typer.Option("--undone", help="It was undone by hand.")] = False,
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="With --done: what it answered or printed.")
    ] = None,
    accept_env: AcceptEnv = False,
    max_wait: MaxWait = MAX_WAIT,
    as_json: Json = False,
    quiet: Quiet = False,
    log_format: Format = LogFormat.TEXT,
    broker: Broker = None,
    journal: Journal = None,
    temporal: Temporal = None,
) -> None:
    """Say what really happened to a step, and carry the run on.

    \b
    Examples:
      sagactl resolve last hotel --undone --note "cancelled by phone"
      sagactl resolve last car --done --result '{"id": "C17"}' --note "found in their log"
    """
    from sagactl.cli.session import Session
    from sagactl.core.notices import Resolve, Verdict

    flags = {Verdict.DONE: done, Verdict.NOT_DONE: not_done, Verdict.UNDONE: undone}
    verdicts = [verdict for verdict, is_given in flags.items() if is_given]
    if len(verdicts) != 1 or (result is not None and not done):
        raise UsageError("give one of --done, --not-done and --undone; --result goes with --done")
    session = Session(
        journal, as_json, quiet, log_format, max_wait, temporal=temporal, accept_env=accept_env
    )
    run = session.inspect(run_id)
    target = _step_meant(run, step, verdicts[0] is Verdict.UNDONE)
    fields = None if result is None else _result_fields(result, target)
    request = Resolve(target.path, verdicts[0], who(), note, fields)
    session.conclude(session.ask(run.record, request))


def _step_meant(run: "Run", name: str, is_undone: bool) -> "StepState":
    """Inside a loop, the bare id will do if only one item's step is in trouble."""
    steps = run.state.steps
    if name in steps and steps[name].plan.action is not None:
        return steps[name]
    named = [step for step in steps.values() if step.plan.id == name and step.forward]
    if is_undone:
        troubled = [step for step in named if step.status in ("stuck", "compensating")]
    else:
        troubled = [step for step in named if step.possible_effect == "in_doubt"]
    troubled = troubled or [s for s in named if s.error or s.compensation_error] or named
    if len(troubled) == 1:
        return troubled[0]
    if troubled:
        raise UsageError(f"say which one: {', '.join(step.path for step in troubled[:20])}")
    hint = did_you_mean(name, [path for path, step in steps.items() if step.plan.action])
    raise UsageError(f"run {run.record.id} has no action '{name}'{hint}")


def _result_fields(text: str, step: "StepState") -> dict[str, Any]:
    """The JSON is the body or the output, unless it names the result's own fields."""
    try:
        value = from_json(text)
    except ValueError as error:
        raise UsageError(f"--result is not JSON: {error}") from None
    is_command = step.plan.action is not None and step.plan.action.is_command
    body = "stdout" if is_command else "text"
    fields: dict[str, Any] = (
        {"exit_code": 0, "stderr": ""} if is_command else {"status": 200, "headers": {}}
    )
    if (
        isinstance(value, dict)
        and {body, "json"} & value.keys()
        and value.keys() <= {*fields, body, "json"}
    ):
        fields |= {
            name: value[name] for name in fields if type(value.get(name)) is type(fields[name])
        }
        if "headers" in fields:
            fields["headers"] = {k.lower(): str(v) for k, v in fields["headers"].items()}
        value = value.get(body, value.get("json"))
    return fields | {body: value if isinstance(value, str) else to_printed_json(value)}


def abandon(
    run_id: RunId,
    note: Why,
    as_json: Json = False,
    journal: Journal = None,
    temporal: Temporal = None,
) -> None:
    """Give up on a run, and free its lock. Nothing is undone.

    \b
    Example:
      sagactl abandon last --note "the staging cluster is gone"
    """
    from sagactl.cli.session import Session
    from sagactl.cli.terminal import OUT
    from sagactl.engine.local import repairs
    from sagactl.reports.report import Report, bare_json

    session = Session(journal, as_json, True, LogFormat.TEXT, MAX_WAIT, temporal=temporal)
    if remote := session.on_temporal():
        run = remote.abandon(run_id, who(), note)
    else:
        record = session.find(run_id)
        with session.writer() as writer:
            repairs.abandon(writer, record, who(), note)
            writer.workspace.forget([record.id])
        try:
            run = session.inspect(record.id)
        except JournalError as damage:
            unknown = f"what it left in place is not known: {damage}"
            if as_json:
                known = bare_json(record.id, record.saga, "abandoned", unknown)
                OUT.write(to_printed_json(known) + "\n")
            else:
                OUT.say(f"run {record.id} abandoned; {unknown}")
            return
    report = Report(run, session.location.option)
    if as_json:
        OUT.write(to_printed_json(report.as_json()) + "\n")
    else:
        OUT.show(report.summary())
