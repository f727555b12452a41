"""`sagactl plan`."""

from enum import StrEnum
from typing import Annotated

import typer

from sagactl.choreography import flow
from sagactl.cli import options
from sagactl.cli.given_inputs import GivenInputs
from sagactl.cli.terminal import ERR, OUT
from sagactl.cli.views.flow import flow_json, flow_lines
from sagactl.cli.views.plan import PlanView
from sagactl.compile.lowering import lower
from sagactl.compile.mermaid import flowchart
from sagactl.core.values.json_types import Fields
from sagactl.engine.batch import CheckedRows
from sagactl.engine.run import ReadySaga, chosen
from sagactl.errors import ExitCode, UsageError
from sagactl.reports.words import counted
from sagactl.spec.choice import Choice
from sagactl.spec.definition import Definition
from sagactl.spec.loader import load_saga


class PlanFormat(StrEnum):
    TEXT = "text"
    MERMAID = "mermaid"


def plan(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="A saga, or several that talk by events.")
    ],
    input: options.InputPairs = None,
    inputs: options.InputFile = None,
    first: options.From = None,
    only: options.Only = None,
    skip: options.Skip = None,
    format: Annotated[
        PlanFormat, typer.Option(help="Print text, or a graph for Mermaid.")
    ] = PlanFormat.TEXT,
    in_full: Annotated[
        bool, typer.Option("--all", help="Leave nothing out of a long saga.")
    ] = False,
    diff: Annotated[
        bool, typer.Option("--diff", help="Read the snapshots, and show what would change.")
    ] = False,
    as_json: options.Json = False,
    env_file: options.EnvFile = None,
    journal: options.UnusedJournal = None,
) -> None:
    """Nothing is changed, not even the journal. Only --diff sends anything: the snapshots.

    \b
    Examples:
      sagactl plan sagas/trip.yaml -i traveller=Ada
      sagactl plan limits.yaml --diff
      sagactl plan sagas/choreography/*.yaml
    """
    if as_json and format is not PlanFormat.TEXT:
        raise UsageError("give either --json or --format")
    if diff and format is not PlanFormat.TEXT:
        raise UsageError("--diff prints text or JSON, and cannot be drawn with --format mermaid")
    if diff and len(files) > 1:
        raise UsageError("--diff goes with one saga, not with several")
    definition, *others = (load_saga(file)[0] for file in files)
    choice = Choice.of(first, only or (), skip or ())
    if others:
        if input or inputs:
            raise UsageError("inputs go with one saga, not with several")
        if choice:
            raise UsageError("--from, --only and --skip go with one saga, not with several")
        _plan_choreography([definition, *others], format, as_json)
        return
    definition, notes = chosen(definition, choice)
    values = GivenInputs(definition.inputs, input, inputs).resolve(require_all=diff)
    if diff:
        _show_diff(definition, values, notes, as_json)
    else:
        show_plan(definition, values, notes, as_json, format, in_full)


def _show_diff(definition: Definition, inputs: Fields, notes: list[str], as_json: bool) -> None:
    # A plain plan loads nothing that sends.
    from sagactl.cli.views.plan_diff import forecast_json, forecast_lines
    from sagactl.rehearsal.forecast import Prospect, forecast

    found = forecast(definition, inputs)
    if as_json:
        OUT.write_json(forecast_json(definition.name, found))
    else:
        OUT.show(forecast_lines(definition.name, found))
    for note in notes:
        ERR.say(note)
    if any(step.prospect is Prospect.UNREADABLE for step in found.steps):
        raise typer.Exit(ExitCode.NEEDS_PERSON)


def show_plan(
    definition: Definition,
    inputs: Fields,
    notes: list[str],
    as_json: bool,
    format: PlanFormat = PlanFormat.TEXT,
    in_full: bool = False,
) -> None:
    if as_json:
        OUT.write_json(PlanView(definition, inputs).as_json(in_full))
    elif format is PlanFormat.MERMAID:
        OUT.write("\n".join(flowchart(lower(definition.plan))) + "\n")
    else:
        OUT.show(PlanView(definition, inputs).lines(in_full))
    for note in notes:
        ERR.say(note)


def _plan_choreography(definitions: list[Definition], format: PlanFormat, as_json: bool) -> None:
    if not (flows := flow.flows_of(definitions)):
        raise UsageError("these sagas neither publish nor hear events; plan them one at a time")
    if as_json:
        OUT.write_json(flow_json(flows))
    elif format is PlanFormat.MERMAID:
        OUT.write("\n".join(flow.flowchart(flows)) + "\n")
    else:
        OUT.show(flow_lines(flows))


def plan_batch(
    file: str,
    pairs: list[str] | None,
    inputs: list[str] | None,
    batch: str,
    choice: Choice | None,
    as_json: bool,
) -> None:
    definition, notes = chosen(load_saga(file)[0], choice)
    given = GivenInputs(definition.inputs, pairs, inputs)
    values = given.resolve(require_all=False)
    # Like any plan, it needs no secrets.
    saga = ReadySaga(definition, is_for_elsewhere=True)
    rows = CheckedRows(batch, saga, given.values, given.texts)
    show_plan(definition, values, [*notes, *rows.notes], as_json)
    ERR.say(f"{batch}: {counted(rows.count, 'row')} checked, and none started")
