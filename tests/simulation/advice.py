"""What a run's summary tells a person must be about the run, and must work."""

import shlex
from types import SimpleNamespace

from sagactl.core.news import Compensate, Resolve, Verdict
from sagactl.core.repair_rules import objection_to
from sagactl.reports.report import Report
from sagactl.runtime.run import Run
from tests.simulation.world import DONE, require


def check_advice(saga, state):
    if state.status not in ("stuck", "paused"):
        return
    report = Report(Run(SimpleNamespace(is_drill=0, id="ID"), None, state, None), "")
    named = [step.path for step in report.needs_consent()]
    require(report.next_commands(), "nothing to type next")
    for command, _ in report.next_commands():
        _, verb, _, *rest = shlex.split(command)
        if verb == "resolve":
            result = DONE.result if "--result" in rest else None
            request = Resolve(rest[0], Verdict(rest[1][2:]), "ada", "why", result)
            named.append(request.step)
        elif verb == "compensate":
            request = Compensate(force="--force" in rest)
        else:
            continue
        require(objection_to(state, request) is None, "the advice is refused", command)
    if "escalate" in saga.root:
        is_hidden = state.error and saga.is_of_escalation(state.error)
        require(not is_hidden, "an alert hid the run's own failure", state.error)
        require(not any(map(saga.is_of_escalation, named)), "the advice is about an alert", named)
