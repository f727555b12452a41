"""The commands that prove a rollback before it is needed."""

import json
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
    LogFormat,
    Quiet,
    SagaFile,
    UnusedJournal,
)
from sagactl.cli.terminal import OUT
from sagactl.errors import UsageError

if TYPE_CHECKING:
    from sagactl.spec.definition import Definition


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
    from sagactl.cli.plan_view import PlanView
    from sagactl.rehearsal.mermaid import flowchart
    from sagactl.spec.loader import load_saga

    definition, *others = (load_saga(file)[0] for file in files)
    if others:
        if input or inputs:
            raise UsageError("inputs go with one saga, not with several")
        _plan_choreography([definition, *others], format, as_json)
        return
    view = PlanView(definition, GivenInputs(definition, input, inputs).resolve(are_all=False))
    if as_json:
        OUT.write(json.dumps(view.as_json()) + "\n")
    elif format is PlanFormat.MERMAID:
        OUT.write("\n".join(flowchart(view.outline)) + "\n")
    else:
        OUT.show(view.lines(in_full))


def _plan_choreography(definitions: "list[Definition]", format: PlanFormat, as_json: bool) -> None:
    from sagactl.choreography.flow import flowchart, flows_of
    from sagactl.cli.flow_view import flow_json, flow_lines

    if not (flows := flows_of(definitions)):
        raise UsageError("these sagas neither publish nor hear events; plan them one at a time")
    if as_json:
        OUT.write(json.dumps(flow_json(flows)) + "\n")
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
    ] = 3,
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: Json = False,
    quiet: Quiet = False,
    broker: Broker = None,
    journal: Journal = None,
) -> None:
    """Run a saga under each fault, and check its rollback.

    Aim it at staging or at stand-ins: its effects are real.

    \b
    Example:
      sagactl drill sagas/trip.yaml --verify 'python3 sagas/standins state'
    """
    from sagactl.cli import drill_session
    from sagactl.cli.drill_view import DrillReport
    from sagactl.cli.given_inputs import GivenInputs
    from sagactl.cli.progress import Progress
    from sagactl.cli.session import Session
    from sagactl.core.vault import Vault
    from sagactl.rehearsal.drill import Drill, scenarios_of
    from sagactl.rehearsal.hurried import hurried
    from sagactl.rehearsal.outline import Outline
    from sagactl.runtime.run import NewRuns
    from sagactl.spec.loader import load_saga

    session = Session(journal, as_json, quiet, LogFormat.TEXT, "36500d", many_runs=True)
    session.progress = Progress()
    definition = load_saga(file)[0]
    values = GivenInputs(definition, input, inputs).resolve()
    new_runs = NewRuns(hurried(definition, sample))
    new_runs.record(values)  # For what it refuses.
    every = scenarios_of(Outline(definition.plan, values, most_items=-1), past_pivot)
    scenarios = drill_session.chosen(every, only or [])
    drill_session.confirm(definition.name, len(scenarios), past_pivot, yes)

    words = [
        "sagactl",
        "drill",
        file,
        "--verify",
        verify,
        *(w for i in input or () for w in ("-i", i)),
    ]
    words += ["--inputs", inputs] if inputs else []
    words += ["--past-pivot"] * past_pivot + ["--sample", str(sample)] * (sample != 3)
    command = Vault(new_runs.secrets).mask(shlex.join(words)) + session.location.option
    report = DrillReport(
        definition.name, scenarios, lambda s: f"{command} --only {shlex.quote(str(s))}"
    )
    stopped_at = session.perform(
        lambda runner: drill_session.run_drill(
            session,
            runner,
            Drill(runner, new_runs, values, verify, past_pivot),
            scenarios,
            report,
            reset,
        )
    )
    session.exit(drill_session.conclude(session, report, stopped_at, junit))
