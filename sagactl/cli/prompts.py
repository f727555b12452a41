"""The questions that a run at rest has for a person at the terminal.

No process holds the run meanwhile, so it can as well be answered from elsewhere.
"""

import os
import select
import time
from collections.abc import Callable, Iterable

from sagactl.cli.terminal import ERR
from sagactl.core.advice import unit_in_question
from sagactl.core.notices import Answer, Compensate, Request, Resolve, Resume, Verdict
from sagactl.core.outcomes import Again
from sagactl.core.rules.consent import awaiting_consent
from sagactl.core.rules.repair import question_about
from sagactl.core.state import RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import BUSY, RunStatus
from sagactl.engine.opening import who
from sagactl.engine.run import Run
from sagactl.errors import some_of
from sagactl.reports.report import Report
from sagactl.spec.inputs.approvals import about, inputs_asked_by
from sagactl.spec.inputs.values import Inputs

_LOOK_EVERY_S = 0.25


def ask_about(report: Report, has_moved_on: Callable[[Run], bool]) -> Request | None:
    state = report.run.state
    if report.status is RunStatus.WAITING:
        if not (questions := report.questions()):
            return None
        step = questions[0].step

        def is_due() -> bool:
            return state.due_at is not None and state.due_at <= time.time()

        def is_overtaken() -> bool:
            return is_due() or has_moved_on(report.run)

        question = f"{step.path}: {report.run.mask(step.prompt)}"
        choice = _choose(question, ["yes", "no", "later"], is_overtaken)
        if choice == "no":
            return Answer(step.path, False, who(), time.time())
        asked = inputs_asked_by(step.plan)
        texts = ask_for(asked, asked.declared, is_overtaken) if choice == "yes" else None
        if texts is not None:
            values, _ = asked.resolve({}, texts, {})
            return Answer(step.path, True, who(), time.time(), inputs=values)
        is_ours_to_wake = choice != "later" and is_due() and not has_moved_on(report.run)
        return Resume(who()) if is_ours_to_wake else None

    if (
        report.status is not RunStatus.PAUSED
        or state.signal is not None
        or report.run.repairs_need_journal
    ):
        return None
    can_undo = not state.pivots
    if (undecided := awaiting_consent(state)) and state.undo_request is not None:
        request = complete(state, Compensate(who(), state.undo_request["force"]))
        return request if request.undo or request.keep else None
    outcomes = {step: step.current and step.current.outcome for step in report.needs_consent()}
    lost = [
        step for step, outcome in outcomes.items() if outcome and outcome.again is Again.FOR_FREE
    ]
    if undecided and (unit := unit_in_question(state, undecided[0])):
        choice = _ask_whose(undecided[:1], with_retry=True, only=unit)
        if choice in ("undo", "keep"):
            return Resolve(undecided[0].path, Verdict(choice), who(), "answered at the prompt")
        return Resume(who(), retry=True) if choice == "retry" else None
    if undecided and can_undo:
        paths = [step.path for step in undecided]
        choices: dict[str, Request] = {
            "undo": Compensate(who(), undo=paths),
            "keep": Compensate(who(), keep=paths),
            "retry": Resume(who(), retry=True),
        }
        return choices.get(_ask_whose(undecided, with_retry=True) or "")
    if not lost:
        return None
    names = some_of([step.path for step in lost])
    question = f"{names} may have taken effect before the runner stopped, and is not idempotent."
    choice = _choose(question, ["retry", *(["compensate"] if can_undo else []), "later"])
    if choice == "retry":
        return Resume(who(), retry=True)
    return Compensate(who()) if choice == "compensate" else None


def complete(state: RunState, request: Compensate) -> Compensate:
    """The request, with the person's word on each step whose undo needs it."""
    chosen = {*request.undo, *request.keep}
    undecided = [step for step in awaiting_consent(state) if step.path not in chosen]
    undecided = [step for step in undecided if step.status not in BUSY]
    if not undecided or (state.possible_pivot and not request.force):
        return request
    paths, choice = [step.path for step in undecided], _ask_whose(undecided, with_retry=False)
    if choice == "undo":
        return request._replace(undo=[*request.undo, *paths])
    return request._replace(keep=[*request.keep, *paths]) if choice == "keep" else request


def _ask_whose(
    steps: list[StepState], with_retry: bool, only: StepState | None = None
) -> str | None:
    names = some_of([step.path for step in steps])
    failed = names if all(step.error for step in steps) else "what failed"
    part, rest = (f" only {only.path}", f" of {only.path}") if only else ("", "")
    meanings = {
        "undo": f"roll back{part}, and run the undo of {names} too",
        "keep": f"roll back the other steps{rest}, and leave {names} as it is",
        **({"retry": f"run {failed} again"} if with_retry else {}),
    }
    about = [f"{step.path} {question_about(step)}." for step in steps[:5]]
    lines = [*about, *(f"  {word:5}  {meaning}" for word, meaning in meanings.items())]
    ERR.show([[(line, "bold" if line in about else "")] for line in lines])
    return _choose("", [*meanings, "later"])


def confirm(question: str) -> bool:
    return _choose(question, ["yes", "no"]) == "yes"


def _choose(
    question: str, choices: list[str], is_overtaken: Callable[[], bool] = bool
) -> str | None:
    """None if events overtake the question. The last choice is for no answer at all."""
    if question:
        ERR.say((question, "bold"))
    while True:
        typed = _read_line(f"{', '.join(choices[:-1])} or {choices[-1]}? ", is_overtaken)
        if not typed:
            return None if typed is None else choices[-1]
        for choice in choices:
            if typed.strip() and choice.startswith(typed.strip().lower()):
                return choice


def ask_for(
    inputs: Inputs, names: Iterable[str], is_overtaken: Callable[[], bool] = bool
) -> dict[str, str] | None:
    """What was typed, without the inputs left at their default. None if the person leaves off."""
    texts = {}
    for name in names:
        asked = inputs.declared[name]
        ERR.say((name, "bold"), (about(asked), "dim"))
        while True:
            if not (line := _read_line("> ", is_overtaken)):
                return None
            if not (text := line.strip()) and "default" in asked.schema:
                break
            faults = asked.faults(asked.parse(text)) if text else ["it is required"]
            if not faults:
                texts[name] = text
                break
            ERR.say(("; ".join(faults), "red"))
    return texts


def _read_line(prompt: str, is_overtaken: Callable[[], bool]) -> str | None:
    """With its line ending. Empty at the end of the input, and None if events overtake it."""
    ERR.write(prompt)
    try:
        while not select.select([0], [], [], _LOOK_EVERY_S)[0]:
            if is_overtaken():
                ERR.say()
                return None
        typed = os.read(0, 2**16).decode(errors="replace")
    except OSError:
        typed = ""
    if not typed:
        ERR.say()
    return typed
