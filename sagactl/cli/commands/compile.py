"""`sagactl compile`, which prints a saga in another engine's language."""

from enum import StrEnum
from typing import Annotated

import typer

from sagactl.cli.options import SagaFile, UnusedJournal
from sagactl.cli.terminal import ERR, OUT
from sagactl.spec.definition import Definition
from sagactl.spec.loader import load_saga


class Target(StrEnum):
    STEP_FUNCTIONS = "step-functions"
    BPMN = "bpmn"


def compile(
    file: SagaFile,
    to: Annotated[
        Target, typer.Option(help="A state machine for AWS, or a process for Camunda 8.")
    ],
    journal: UnusedJournal = None,
) -> None:
    """What the target cannot express is refused, by file and line.

    \b
    Example:
      sagactl compile sagas/trip.yaml --to step-functions > trip.asl.json
      sagactl compile sagas/tenant.yaml --to bpmn > tenant.bpmn
    """
    definition, warnings = load_saga(file)
    text = _process(definition) if to is Target.BPMN else _state_machine(definition)
    ERR.show([(str(warning), "yellow")] for warning in warnings)
    OUT.write(text.rstrip("\n") + "\n")


def _process(definition: Definition) -> str:
    from sagactl.compile.bpmn.process import document

    return document(definition)


def _state_machine(definition: Definition) -> str:
    from sagactl.engine.hosted.step_functions.states import state_machine, to_text

    text = to_text(state_machine(definition), is_for_people=True)
    if kept := [f"`{key}`" for key in ("key", "lock") if key in definition.root]:
        only = "start it with `sagactl run --step-functions`; it refuses any other start"
        ERR.say((f"note: for its {' and '.join(kept)} to hold, {only}", "yellow"))
    return text
