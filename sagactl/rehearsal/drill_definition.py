"""A saga as a drill runs it: no long waits, short loops, no key and no alerts."""

from sagactl.core.plan import Retry
from sagactl.errors import UsageError
from sagactl.spec.definition import Definition
from sagactl.spec.inputs.approvals import example_answer
from sagactl.spec.inputs.values import Inputs
from sagactl.spec.language.templates import bare_expression
from sagactl.spec.reading.durations import parse_duration_s
from sagactl.spec.saga import RetrySpec, StepSpec

_LONGEST_BACKOFF_S = 0.25


def drill_definition(definition: Definition, sample: int) -> Definition:
    """It is stored with the drill's runs, so `compensate` finds the same steps after a kill."""
    copy = definition.copy()
    for document in copy.documents.values():
        document.pop("key", None)
        document.pop("escalate", None)
        defaults = document.setdefault("defaults", {})
        _shorten(defaults.setdefault("retry", {}))
        _shorten(defaults.setdefault("compensation_retry", {}))
    for step in copy.steps():
        _hurry(step, sample)
    for action in copy.actions():
        if "retry" in action.spec:
            _shorten(action.spec["retry"])
    return copy


def _hurry(step: StepSpec, sample: int) -> None:
    if "sleep" in step:
        step["sleep"] = 0
    asked = Inputs(step.get("approval", {}).get("inputs", {}))
    if unanswered := asked.declared.keys() - example_answer(asked):
        raise UsageError(
            f"a drill answers {step['id']} by itself, so its input '{min(unanswered)}' needs "
            "`examples: [VALUE]` or a default"
        )
    if "compensation_retry" in step:
        _shorten(step["compensation_retry"])
    # A loop keeps `sample` items: the first ones, and the last.
    items = step.get("foreach")
    if isinstance(items, list):
        step["foreach"] = items[: sample - 1] + items[sample - 1 :][-1:]
    elif items is not None:
        whole = f"({bare_expression(items).source})"
        few = f"({whole} | list)[:{sample - 1}] + ({whole} | list)[{sample - 1}:][-1:]"
        # A text or a mapping must fail as it would in a real run, so it is not made into a list.
        step["foreach"] = (
            f"${{{{ {whole} if {whole} is string or {whole} is mapping else {few} }}}}"
        )


def _shorten(retry: RetrySpec) -> None:
    longest_s = parse_duration_s(retry.get("max_backoff", Retry(1).max_backoff_s))
    retry["max_backoff"] = min(longest_s, _LONGEST_BACKOFF_S)
