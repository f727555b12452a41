"""The questions that a run at rest has for a person at the terminal.

No process holds the run meanwhile, so it can as well be answered from elsewhere.
"""

import os
import select
import time
from collections.abc import Callable

from sagactl.cli.options import who
from sagactl.cli.terminal import ERR
from sagactl.core.news import Answer, Compensate, Request, Resume
from sagactl.core.transitions import RunStatus
from sagactl.reports.report import Report
from sagactl.reports.words import some_of
from sagactl.runtime.run import Run

_LOOK_EVERY_S = 0.25


def ask_about(report: Report, has_moved_on: Callable[[Run], bool]) -> Request | None:
    state = report.run.state
    if report.status is RunStatus.WAITING:
        step = next((step for step in state.waiting if step.prompt is not None), None)
        if step is None:
            return None

        def is_due() -> bool:
            return state.due_at is not None and state.due_at <= time.time()

        question = f"{step.path}: {report.run.mask(step.prompt)}"
        choice = _choose(
            question, ["yes", "no", "later"], lambda: is_due() or has_moved_on(report.run)
        )
        if choice in ("yes", "no"):
            return Answer(step.path, choice == "yes", who(), time.time())
        is_ours_to_wake = choice is None and is_due() and not has_moved_on(report.run)
        return Resume(who()) if is_ours_to_wake else None

    lost = [
        s for s in report.needs_consent() if s.track and s.track.outcome and s.track.outcome.lost
    ]
    if report.status is RunStatus.PAUSED and lost:
        names = some_of([step.path for step in lost])
        question = (
            f"{names} may have taken effect before the runner stopped, and is not idempotent."
        )
        choices = ["retry", *(() if state.pivots else ["compensate"]), "later"]
        requests: dict[str | None, Request] = {
            "retry": Resume(who(), retry=True),
            "compensate": Compensate(who()),
        }
        return requests.get(_choose(question, choices, lambda: False))
    return None


def _choose(question: str, choices: list[str], is_overtaken: Callable[[], bool]) -> str | None:
    """None if events overtake the question. The last choice is for no answer at all."""
    ERR.say((question, "bold"))
    while True:
        ERR.write(f"{', '.join(choices[:-1])} or {choices[-1]}? ")
        try:
            while not select.select([0], [], [], _LOOK_EVERY_S)[0]:
                if is_overtaken():
                    ERR.say()
                    return None
            typed = os.read(0, 1024).decode(errors="replace")
        except OSError:
            typed = ""
        if not typed:
            ERR.say()
            return choices[-1]
        for choice in choices:
            if typed.strip() and choice.startswith(typed.strip().lower()):
                return choice
