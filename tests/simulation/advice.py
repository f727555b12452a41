"""What a run's summary tells a person must be about the run, and must work."""

import shlex
from itertools import pairwise

from sagactl.core.notices import Compensate, Resolve, Resume, Verdict
from sagactl.core.rules.repair import objection_to
from sagactl.engine.choosing import undos_meant
from sagactl.engine.run import Run
from sagactl.journal.records import RunRecord
from sagactl.reports.report import Report
from tests.simulation.violations import require
from tests.simulation.world import DONE

_RECORD = RunRecord(1, "ID", "main", 1, inputs="{}", trace_id="", created_at=0.0, updated_at=0.0)


def report_of(state):
    return Report(Run(_RECORD, None, state, None), "")


def advised(report):
    """Each command that asks something of the run, with its request."""
    for command, _ in report.next_commands():
        _, verb, _, *rest = shlex.split(command)
        if verb == "resolve":
            result = DONE.result if "--result" in rest else None
            yield command, Resolve(rest[0], Verdict(rest[1][2:]), "ada", "why", result)
        elif verb == "compensate":
            undo, keep = (
                undos_meant(report.run, _values(rest, flag)) for flag in ("--step", "--keep")
            )
            yield command, Compensate(force="--force" in rest, undo=undo, keep=keep)
        elif verb == "resume" and "--amend" not in rest:
            yield command, Resume(retry="--retry" in rest)


def check_advice(saga, state):
    if state.status not in ("stuck", "paused", "compensated"):
        return
    report = report_of(state)
    named = [step.path for step in report.needs_consent()]
    require(report.next_commands() or state.status == "compensated", "nothing to type next")
    for command, request in advised(report):
        if isinstance(request, Resolve):
            named.append(request.step)
        require(objection_to(state, request) is None, "the advice is refused", command)
    if "escalate" in saga.root:
        is_hidden = state.error and saga.is_of_escalation(state.error)
        require(not is_hidden, "an alert hid the run's own failure", state.error)
        require(not any(map(saga.is_of_escalation, named)), "the advice is about an alert", named)


def _values(words, flag):
    return [value for name, value in pairwise(words) if name == flag]
