"""Refuses, by file and line, what a saga cannot have on Step Functions."""

from collections.abc import Iterator
from contextlib import suppress

from sagactl.compile.refusals import beyond_the_graph, refuse
from sagactl.engine.hosted.step_functions.budget import FORWARD_S, TOO_LATE
from sagactl.spec.definition import Definition
from sagactl.spec.language.templates import bare_expression
from sagactl.spec.problems import Finding, Path
from sagactl.spec.reading.durations import parse_duration_s
from sagactl.spec.saga import Saga, StepSpec
from sagactl.spec.walking import actions_of, all_steps, children_of


def refuse_for_step_functions(definition: Definition) -> None:
    refuse(definition, lambda document: _findings(document, definition))


def _findings(document: Saga, definition: Definition) -> Iterator[Finding]:
    yield from beyond_the_graph(document, "Step Functions")
    for path, step in all_steps(document):
        for at, action in actions_of(step, path):
            references = bare_expression(action["when"]).references() if "when" in action else []
            if ("step", "started_at") in references:
                why = "it could give another answer after a worker is lost"
                yield Finding((*at, "when"), f"`when` cannot read step.started_at here: {why}")
        with suppress(ValueError):  # It is a time or an expression, and is checked as it begins.
            if parse_duration_s(step.get("sleep", 0)) >= FORWARD_S:
                yield Finding((*path, "sleep"), TOO_LATE)
        if _is_concurrent(step) and not step.get("pivot"):
            for at in _pivots_in(step, path, definition):
                message = (
                    "on Step Functions a branch does not hear that another has failed, and would "
                    "go on to this pivot; move it after the steps that run at once"
                )
                yield Finding(at, message, at_key=True)


def _is_concurrent(step: StepSpec) -> bool:
    branches = len(step.get("parallel", ()))
    if "foreach" in step:
        return branches > 1 or step.get("concurrency", 1) != 1
    return min(branches, int(step.get("concurrency", branches))) > 1


def _pivots_in(block: StepSpec, path: Path, definition: Definition) -> Iterator[Path]:
    """The places of a block's pivots. A child saga's are placed at the step that names it."""
    if block.get("pivot"):
        yield (*path, "pivot")
    elif "saga" in block and _has_pivot(block["saga"], definition):
        yield (*path, "saga")
    else:
        for at, child in children_of(block, path):
            yield from _pivots_in(child, at, definition)


def _has_pivot(file: str, definition: Definition) -> bool:
    steps = children_of(definition.documents[file], (), "steps")
    return any(any(_pivots_in(step, path, definition)) for path, step in steps)
