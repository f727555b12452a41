"""`sagactl drill`."""

import shlex
from typing import Annotated

import typer

from sagactl.cli.drill_session import DrillSession, chosen
from sagactl.cli.given_inputs import GivenInputs
from sagactl.cli.options import Broker, EnvFile, InputFile, InputPairs, Journal, Json, SagaFile
from sagactl.cli.views.drill import DrillReport
from sagactl.engine.run import ReadySaga
from sagactl.rehearsal.drill import Drill
from sagactl.rehearsal.drill_definition import drill_definition
from sagactl.rehearsal.outline import Outline
from sagactl.rehearsal.scenarios import left_out, scenarios_of
from sagactl.rehearsal.snapshot_view import SnapshotView
from sagactl.rehearsal.undos import Undos
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.loader import load_saga

_USUAL_SAMPLE = 3


def drill(
    file: SagaFile,
    verify: Annotated[
        str | None,
        typer.Option(
            metavar="CMD", help="A command that prints the state which each rollback must restore."
        ),
    ] = None,
    input: InputPairs = None,
    inputs: InputFile = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="STEP[:FAULT]", help="Only these scenarios.")
    ] = None,
    reset: Annotated[
        str | None,
        typer.Option(
            metavar="CMD", help="A command that cleans up after a failure, so the drill goes on."
        ),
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
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask first. Required with no terminal.")
    ] = False,
    as_json: Json = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print only when the drill does not pass.")
    ] = False,
    broker: Broker = None,
    env_file: EnvFile = None,
    journal: Journal = None,
) -> None:
    """Aim it at staging or at stand-ins: its effects are real.

    \b
    Examples:
      sagactl drill limits.yaml  # Every step has a snapshot.
      sagactl drill sagas/trip.yaml --verify 'python3 sagas/standins state'
    """
    session = DrillSession(journal, broker, as_json, quiet)
    definition = load_saga(file)[0]
    values = GivenInputs(definition.inputs, input, inputs).resolve()
    ready_saga = ReadySaga(drill_definition(definition, sample), broker=session.broker)
    ready_saga.record(values)  # For what it refuses.
    outline = Outline(definition.plan, values, most_items=-1)
    undos = Undos(definition)
    every = scenarios_of(outline, undos, past_pivot=True)
    scenarios = chosen(scenarios_of(outline, undos, past_pivot), every, only or [])
    drilled = {scenario.step for scenario in scenarios_of(outline, undos, past_pivot)}
    view = SnapshotView(ready_saga, values, drilled, is_alone=verify is None)
    session.confirm(definition.name, len(scenarios), past_pivot, yes)

    options = [("--verify", verify), ("--reset", reset), *(("-i", pair) for pair in input or ())]
    options += [*(("--inputs", name) for name in inputs or ()), ("--broker", broker)]
    options += [("--sample", str(sample))] * (sample != _USUAL_SAMPLE)
    words = ["sagactl", "drill", file, *(w for o in options if o[1] is not None for w in o)]
    flags = {"--past-pivot": past_pivot, "--strict": strict, "--yes": yes}
    words += [flag for flag, is_given in flags.items() if is_given]
    command = shlex.join(Vault(ready_saga.secrets).mask(words)) + session.location.option
    report = DrillReport(
        definition.name,
        scenarios,
        {} if only else left_out(outline, scenarios),
        lambda s: f"{command} --only {shlex.quote(str(s))}",
        strict,
    )
    session.exit(
        session.conduct(
            lambda runner: Drill(runner, ready_saga, values, verify, view, past_pivot),
            report,
            reset,
            junit,
        )
    )
