"""The commands that prove a rollback before it is needed."""

import shlex
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from sagactl.cli.options import (
    Broker,
    InputFile,
    InputPairs,
    Journal,
    Json,
    SagaFile,
    UnusedJournal,
)
from sagactl.cli.terminal import OUT
from sagactl.core.values import to_printed_json
from sagactl.errors import UsageError

if TYPE_CHECKING:
    from sagactl.spec.definition import Definition

_USUAL_SAMPLE = 3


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
    """Show what a run would send, and what each failure would undo.

    Nothing is touched, not even the journal.

    \b
    Examples:
      sagactl plan sagas/trip.yaml -i traveller=Ada
      sagactl plan sagas/choreography/*.yaml
    """
    from sagactl.cli.given_inputs import GivenInputs
    from sagactl.cli.views.plan import PlanView
    from sagactl.rehearsal.mermaid import flowchart
    from sagactl.spec.loader import load_saga

    if as_json and format is not PlanFormat.TEXT:
        raise UsageError("give either --json or --format")
    definition, *others = (load_saga(file)[0] for file in files)
    if others:
        if input or inputs:
            raise UsageError("inputs go with one saga, not with several")
        _plan_choreography([definition, *others], format, as_json)
        return
    view = PlanView(definition, GivenInputs(definition, input, inputs).resolve(are_all=False))
    if as_json:
        OUT.write(to_printed_json(view.as_json(in_full)) + "\n")
    elif format is PlanFormat.MERMAID:
        OUT.write("\n".join(flowchart(view.outline)) + "\n")
    else:
        OUT.show(view.lines(in_full))


def _plan_choreography(definitions: "list[Definition]", format: PlanFormat, as_json: bool) -> None:
    from sagactl.choreography.flow import flowchart, flows_of
    from sagactl.cli.views.flow import flow_json, flow_lines

    if not (flows := flows_of(definitions)):
        raise UsageError("these sagas neither publish nor hear events; plan them one at a time")
    if as_json:
        OUT.write(to_printed_json(flow_json(flows)) + "\n")
    elif format is PlanFormat.MERMAID:
        OUT.write("\n".join(flowchart(flows)) + "\n")
    else:
        OUT.show(flow_lines(flows))


def drill(
    file: SagaFile,
    verify: Annotated[
        str,
        typer.Option(metavar="CMD", help="Prints the state of the world, which must not change."),
    ],
    input: InputPairs = None,
    inputs: InputFile = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="STEP[:FAULT]", help="Only these scenarios.")
    ] = None,
    reset: Annotated[
        str | None, typer.Option(metavar="CMD", help="Puts the world back, so the drill goes on.")
    ] = None,
    past_pivot: Annotated[
        bool, typer.Option("--past-pivot", help="Run pivots too, and what follows them.")
    ] = False,
    sample: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many items of each loop to run.")
    ] = _USUAL_SAMPLE,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail if `existing` or `late` exposes a step.")
    ] = False,
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: Json = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print only when the drill does not pass.")
    ] = False,
    broker: Broker = None,
    journal: Journal = None,
) -> None:
    """Run a saga under each fault, and check its rollback.

    Aim it at staging or at stand-ins: its effects are real.

    \b
    Example:
      sagactl drill sagas/trip.yaml --verify 'python3 sagas/standins state'
    """
    from sagactl.cli.drill_session import DrillSession, chosen
    from sagactl.cli.given_inputs import GivenInputs
    from sagactl.cli.views.drill import DrillReport
    from sagactl.core.vault import Vault
    from sagactl.engine.run import NewRuns
    from sagactl.rehearsal.drill import Drill
    from sagactl.rehearsal.drill_definition import drill_definition
    from sagactl.rehearsal.outline import Outline
    from sagactl.rehearsal.scenarios import left_out, scenarios_of
    from sagactl.rehearsal.undos import Undos
    from sagactl.spec.loader import load_saga

    session = DrillSession(journal, as_json, quiet)
    definition = load_saga(file)[0]
    values = GivenInputs(definition, input, inputs).resolve()
    new_runs = NewRuns(drill_definition(definition, sample))
    new_runs.record(values)  # For what it refuses.
    outline = Outline(definition.plan, values, most_items=-1)
    undos = Undos(definition)
    every = scenarios_of(outline, undos, past_pivot=True)
    scenarios = chosen(scenarios_of(outline, undos, past_pivot), every, only or [])
    session.confirm(definition.name, len(scenarios), past_pivot, yes)

    options = [("--verify", verify), ("--reset", reset), *(("-i", pair) for pair in input or ())]
    options += [*(("--inputs", name) for name in inputs or ()), ("--broker", broker)]
    options += [("--sample", str(sample))] * (sample != _USUAL_SAMPLE)
    words = ["sagactl", "drill", file, *(w for o in options if o[1] is not None for w in o)]
    flags = {"--past-pivot": past_pivot, "--strict": strict, "--yes": yes}
    words += [flag for flag, is_given in flags.items() if is_given]
    command = shlex.join(Vault(new_runs.secrets).mask(words)) + session.location.option
    report = DrillReport(
        definition.name,
        scenarios,
        {} if only else left_out(outline, scenarios),
        lambda s: f"{command} --only {shlex.quote(str(s))}",
        strict,
    )
    session.exit(
        session.hold(
            lambda runner: Drill(runner, new_runs, values, verify, past_pivot), report, reset, junit
        )
    )
