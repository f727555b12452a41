"""The questions that a run at rest has for a person at the terminal.

No process holds the run meanwhile, so it can as well be answered from elsewhere.
"""

import os
import select
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from sagactl.cli.terminal import ERR
from sagactl.core.advice import unit_in_question
from sagactl.core.notices import Answer, Compensate, Request, Resolve, Resume, Verdict
from sagactl.core.rules.consent import awaiting_consent, is_contested
from sagactl.core.rules.repair import question_about
from sagactl.core.state import RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import BUSY, RunStatus
from sagactl.engine.opening import who
from sagactl.engine.run import Run
from sagactl.errors import some_of
from sagactl.reports.report import Report, label_of
from sagactl.secrets.masking.tokens import shown
from sagactl.spec.inputs.approvals import about, inputs_asked_by
from sagactl.spec.inputs.values import Inputs

_LOOK_EVERY_S = 0.25


def ask_about(report: Report, has_moved_on: Callable[[Run], bool]) -> Request | None:
    """What the person asks of the run. None if it has no question, or they put it off."""
    run, state = report.run, report.run.state
    if report.status is RunStatus.WAITING:
        questions = report.questions()
        return _ask_for_approval(run, questions[0].step, has_moved_on) if questions else None
    if (
        report.status is not RunStatus.PAUSED
        or state.signal is not None
        or run.repairs_need_journal
    ):
        return None
    undecided = awaiting_consent(state)
    if undecided and all(map(is_contested, undecided)):
        return _ask_about_later_changes(report, undecided)
    if undecided and state.undo_request is not None:
        request = with_consent(state, Compensate(who(), state.undo_request["force"]))
        return request if request.undo or request.keep else None
    if undecided and (unit := unit_in_question(state, undecided[0])):
        choice = _ask_undo_or_keep(undecided[:1], with_retry=True, only=unit)
        if choice in ("undo", "keep"):
            return Resolve(undecided[0].path, Verdict(choice), who(), "answered at the prompt")
        return _request_for(choice, [])
    if undecided and not state.pivots:
        return _request_for(_ask_undo_or_keep(undecided, with_retry=True), undecided)
    if not (lost := [s.path for s in report.needs_consent() if s.current and s.current.was_lost]):
        return None
    doubt = "may have taken effect before the runner stopped, and is not idempotent."
    choices = ["retry", "later"] if state.pivots else ["retry", "compensate", "later"]
    return _request_for(_choose(f"{some_of(lost)} {doubt}", choices), [])


def _ask_about_later_changes(report: Report, steps: list[StepState]) -> Request | None:
    """If only a unit was being undone, the run goes on afterwards, so each is asked about alone."""
    state = report.run.state
    is_alone = not state.unwinding and state.undo_request is None
    steps = steps[:1] if is_alone else steps
    names = some_of([step.path for step in steps])
    meanings = {
        "undo": f"undo {names} anyway",
        "keep": f"leave {names} as it is now, and {'carry on' if is_alone else 'undo the rest'}",
        "again": "look again, if the later change has been taken back",
    }
    questions = (_question(step, label_of(report.run, step)) for step in steps[:5])
    ERR.show([(report.run.mask(question), "bold")] for question in questions)
    ERR.say((f"{report.diff_command()} shows what differs.", "dim"))
    ERR.show([f"  {word:5}  {meaning}"] for word, meaning in meanings.items())
    choice = _choose("", [*meanings, "later"])
    if choice not in ("undo", "keep"):
        return Resume(who()) if choice == "again" else None
    if is_alone:
        return Resolve(steps[0].path, Verdict(choice), who(), "answered at the prompt")
    paths, force = [s.path for s in steps], bool(state.undo_request and state.undo_request["force"])
    request = Compensate(who(), force)
    return replace(request, undo=paths) if choice == "undo" else replace(request, keep=paths)


def _question(step: StepState, name: str) -> str:
    return f"{'The undo of ' * is_contested(step)}{name} {question_about(step)}."


def _request_for(choice: str | None, steps: list[StepState]) -> Request | None:
    paths = [step.path for step in steps]
    requests: dict[str | None, Request] = {
        "undo": Compensate(who(), undo=paths),
        "keep": Compensate(who(), keep=paths),
        "compensate": Compensate(who()),
        "retry": Resume(who(), retry=True),
    }
    return requests.get(choice)


def _ask_for_approval(
    run: Run, step: StepState, has_moved_on: Callable[[Run], bool]
) -> Request | None:
    def is_due() -> bool:
        return run.state.due_at is not None and run.state.due_at <= time.time()

    def is_outdated() -> bool:
        return is_due() or has_moved_on(run)

    choice = _choose(f"{step.path}: {run.mask(step.prompt)}", ["yes", "no", "later"], is_outdated)
    if choice == "no":
        return Answer(step.path, False, who(), time.time())
    asked = inputs_asked_by(step.plan)
    texts = ask_for(asked, asked.declared, is_outdated) if choice == "yes" else None
    if texts is not None:
        values, _ = asked.resolve({}, texts, {})
        return Answer(step.path, True, who(), time.time(), inputs=values)
    # The run fell due while the question was open, and no other process has taken it up.
    must_resume = choice != "later" and is_due() and not has_moved_on(run)
    return Resume(who()) if must_resume else None


def with_consent(state: RunState, request: Compensate) -> Compensate:
    """The request, after asking whether to undo or keep the steps whose undo needs consent."""
    chosen = {*request.undo, *request.keep}
    undecided = [
        s for s in awaiting_consent(state) if s.path not in chosen and s.status not in BUSY
    ]
    if not undecided or (state.possible_pivot and not request.force):
        return request
    paths, choice = (
        [step.path for step in undecided],
        _ask_undo_or_keep(undecided, with_retry=False),
    )
    if choice == "undo":
        return replace(request, undo=[*request.undo, *paths])
    return replace(request, keep=[*request.keep, *paths]) if choice == "keep" else request


def _ask_undo_or_keep(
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
    ERR.show([(shown(_question(step, step.path)), "bold")] for step in steps[:5])
    ERR.show([f"  {word:5}  {meaning}"] for word, meaning in meanings.items())
    return _choose("", [*meanings, "later"])


def confirm(question: str) -> bool:
    return _choose(question, ["yes", "no"]) == "yes"


def _choose(
    question: str, choices: list[str], is_outdated: Callable[[], bool] = bool
) -> str | None:
    """None if the question becomes outdated. The end of the input picks the last choice."""
    if question:
        ERR.say((question, "bold"))
    while True:
        typed = _read_line(f"{', '.join(choices[:-1])} or {choices[-1]}? ", is_outdated)
        if not typed:
            return None if typed is None else choices[-1]
        for choice in choices:
            if typed.strip() and choice.startswith(typed.strip().lower()):
                return choice


def ask_for(
    inputs: Inputs, names: Iterable[str], is_outdated: Callable[[], bool] = bool
) -> dict[str, str] | None:
    """What was typed, without the inputs left at their default. None if they are not all given."""
    texts = {}
    for name in names:
        asked = inputs.declared[name]
        ERR.say((name, "bold"), (about(asked), "dim"))
        while True:
            if not (line := _read_line("> ", is_outdated)):
                return None
            if not (text := line.strip()) and "default" in asked.schema:
                break
            faults = asked.faults(asked.parse(text)) if text else ["it is required"]
            if not faults:
                texts[name] = text
                break
            ERR.say(("; ".join(faults), "red"))
    return texts


def _read_line(prompt: str, is_outdated: Callable[[], bool]) -> str | None:
    """With its line ending. Empty at the end of the input, and None if it becomes outdated."""
    ERR.write(prompt)
    try:
        while not select.select([0], [], [], _LOOK_EVERY_S)[0]:
            if is_outdated():
                ERR.say()
                return None
        typed = os.read(0, 2**16).decode(errors="replace")
    except OSError:
        typed = ""
    if not typed:
        ERR.say()
    return typed
