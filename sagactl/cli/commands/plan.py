"""`sagactl plan`."""

from enum import StrEnum
from typing import Annotated

import typer

from sagactl.choreography import flow
from sagactl.cli.given_inputs import GivenInputs
from sagactl.cli.options import InputFile, InputPairs, Json, UnusedJournal
from sagactl.cli.terminal import ERR, OUT
from sagactl.cli.views.flow import flow_json, flow_lines
from sagactl.cli.views.plan import PlanView
from sagactl.core.values import to_printed_json
from sagactl.engine.batch import CheckedRows
from sagactl.engine.run import ReadySaga
from sagactl.errors import UsageError
from sagactl.rehearsal.mermaid import flowchart
from sagactl.reports.words import counted
from sagactl.spec.definition import Definition
from sagactl.spec.loader import load_saga


class PlanFormat(StrEnum):
    TEXT = "text"
    MERMAID = "mermaid"


def plan(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="A saga, or several that talk by events.")
    ],
    input: InputPairs = None,
    inputs: InputFile = None,
    format: Annotated[PlanFormat, typer.Option(help="Mermaid draws the graph.")] = PlanFormat.TEXT,
    in_full: Annotated[
        bool, typer.Option("--all", help="Leave nothing out of a long saga.")
    ] = False,
    as_json: Json = False,
    journal: UnusedJournal = None,
) -> None:
    """Nothing is touched, not even the journal.

    \b
    Examples:
      sagactl plan sagas/trip.yaml -i traveller=Ada
      sagactl plan sagas/choreography/*.yaml
    """
    if as_json and format is not PlanFormat.TEXT:
        raise UsageError("give either --json or --format")
    definition, *others = (load_saga(file)[0] for file in files)
    if others:
        if input or inputs:
            raise UsageError("inputs go with one saga, not with several")
        _plan_choreography([definition, *others], format, as_json)
        return
    view = PlanView(
        definition, GivenInputs(definition.inputs, input, inputs).resolve(are_all=False)
    )
    if as_json:
        OUT.write(to_printed_json(view.as_json(in_full)) + "\n")
    elif format is PlanFormat.MERMAID:
        OUT.write("\n".join(flowchart(view.outline)) + "\n")
    else:
        OUT.show(view.lines(in_full))


def _plan_choreography(definitions: list[Definition], format: PlanFormat, as_json: bool) -> None:
    if not (flows := flow.flows_of(definitions)):
        raise UsageError("these sagas neither publish nor hear events; plan them one at a time")
    if as_json:
        OUT.write(to_printed_json(flow_json(flows)) + "\n")
    elif format is PlanFormat.MERMAID:
        OUT.write("\n".join(flow.flowchart(flows)) + "\n")
    else:
        OUT.show(flow_lines(flows))


def plan_batch(
    file: str, pairs: list[str] | None, inputs: list[str] | None, batch: str, as_json: bool
) -> None:
    definition = load_saga(file)[0]
    given = GivenInputs(definition.inputs, pairs, inputs)
    view = PlanView(definition, given.resolve(are_all=False))
    # Like any plan, it needs no secrets.
    rows = CheckedRows(
        batch, ReadySaga(definition, is_for_elsewhere=True), given.values, given.texts
    )
    if as_json:
        OUT.write(to_printed_json(view.as_json(False)) + "\n")
    else:
        OUT.show(view.lines(False))
    for note in rows.notes:
        ERR.say(note)
    ERR.say(f"{batch}: {counted(rows.count, 'row')} checked, and none started")
