"""A run's summary: what failed, what was undone, what is in place, and what to type next."""

from collections import Counter

from sagactl.core.calls import Role
from sagactl.core.effects import DOUBTS, may_leave_doubt
from sagactl.core.outcomes import Owner
from sagactl.core.plan import IfExists
from sagactl.core.rules.consent import awaiting_consent, is_contested
from sagactl.core.rules.repair import question_about
from sagactl.core.rules.units import turned_back_around
from sagactl.core.steps import StepState
from sagactl.core.transitions import RunStatus
from sagactl.core.values.model import to_readable_json
from sagactl.engine.tally import pattern_of
from sagactl.errors import some_of
from sagactl.reports.current import Question
from sagactl.reports.headings import HEADINGS
from sagactl.reports.lines import Line, Row, columns, next_rows
from sagactl.reports.report import Report, label_of
from sagactl.reports.words import status_span, timestamp
from sagactl.reports.wrappers import unwrapped

# How many rows may have the same label.
_MOST_DETAILED = 8
_MOST_ITEMS_NAMED = 3
_GONE = ("undone", "verified")


class Summary:
    """Each of its rows is a label, such as `failed:`, and a text."""

    def __init__(self, report: Report) -> None:
        self._report, self._run, self._state = report, report.run, report.run.state

    def lines(self, in_full: bool = False) -> list[Line]:
        """`in_full` says what is in place even of a completed run."""
        rows: list[Row] = [
            [(f"{name}:", "cyan"), value if isinstance(value, str) else to_readable_json(value)]
            for name, value in self._run.mask(self._state.outputs).items()
        ]
        return self._whole(rows + self.now_rows() + self.findings(in_full))

    def doubts(self) -> list[Line]:
        """What must be said even under `--quiet`. Most runs have no such lines."""
        if not any(map(may_leave_doubt, self._state.steps.values())):
            return []
        groups = self._report.groups
        rows = [self._effect_row(name, groups[name]) for name in DOUBTS if groups[name]]
        if self._report.rolled_back and not self._state.unwinding:
            # "Rolled back" must not stand alone where a part has left something.
            rows = [*self._troubles(), *self._effects(only_surprises=True, without=_GONE)]
        return self._whole(rows) if rows else []

    def _whole(self, rows: list[Row]) -> list[Line]:
        """The rows, between the run's title and the commands to type next."""
        report, record = self._report, self._run.record
        answers = list(report.answers().values())
        # A question that is left out has its answers left out too.
        unshown = {command for both in answers[_MOST_DETAILED:] for command in both}
        commands = [each for each in report.next_commands() if each not in unshown]
        title: Line = [f"{record.saga} ", (record.id, "bold"), " ", status_span(report.status)]
        return [title, *columns(rows + next_rows(commands), "  ")]

    def now_rows(self) -> list[Row]:
        """What is running, and what is waited for."""
        state, present = self._state, self._report.present
        if state.abandonment:
            return []
        questions = self._report.questions()
        asking = [each for each in questions if not each.is_expired]
        texts = {
            ("running:", "cyan"): [
                f"{label_of(self._run, each.step)}, {each.what}, {each.timing(present.now)}"
                for each in present.activities()
                if each.since is not None
            ],
            ("waiting:", "cyan"): [
                *(f"{each.label} asks{_until(each.step)}: {each.prompt}" for each in asking),
                *filter(None, [self._run.holdup]),
                *(_wait_of(step) for step in state.waiting if step.prompt is None),
                *(f"{step.path} for {origin} to recover" for step, origin in state.held.items()),
            ],
            ("input:", "cyan"): _inputs_wanted(asking) if asking else [],
            ("expired:", "yellow"): [
                f"{each.label} had no answer by {timestamp(each.until or present.now)}"
                for each in questions
                if each.is_expired
            ],
        }
        return self._rows(texts, has_lines=True)

    def findings(self, in_full: bool) -> list[Row]:
        """What went wrong, and what the run has left in the world."""
        rows: list[Row] = []
        if self._run.moved:
            rows.append([("moved:", "yellow"), f"{self._run.moved}; all else here is as of then"])
        if choice := self._run.record.choice:
            rows.append([("chosen:", "cyan"), choice])
        is_completed = self._report.status is RunStatus.COMPLETED
        return rows + self._troubles() + self._effects(only_surprises=is_completed and not in_full)

    def _troubles(self) -> list[Row]:
        state, run = self._state, self._run
        escalations = [top for top in state.epilogues if top.plan.id == "escalate"]
        cleanups = [top for top in state.epilogues if top.plan.id == "finally"]
        # An escalation has a label of its own, and only the latest `finally` still counts.
        left_out = {step for top in (*escalations, *cleanups[:-1]) for step in top.descendants()}
        steps = [step for step in state.in_file_order() if step not in left_out]
        request, abandonment = state.undo_request, state.abandonment
        texts = {
            ("failed:", "red"): self._failures(steps),
            ("note:", "dim"): [
                f"{step.path} may have acted, so it was not sent again; if a repeat is safe, add "
                "`idempotent: true`"
                for step in filter(_lacked_idempotent, steps)
            ][:1],
            ("decide:", "yellow"): self._decisions(),
            ("hint:", "dim"): [
                f"with `compensate: restore`, the undo of {step.plan.id} would have put back what "
                "was there"
                for step in filter(_lacked_restore, self._undecided())
            ][:1],
            ("stuck:", "bold red"): [
                f"{label_of(run, s)}: {s.compensation_error}"
                for s in steps
                if s.compensation_error and not is_contested(s)
            ],
            ("about:", "cyan"): [
                f"{name}: {line}"
                for name, text in self._report.descriptions.items()
                for line in text.strip().splitlines()
            ],
            ("escalate:", "red"): [
                f"{step.path} failed: {step.error}"
                for latest in escalations[-1:]
                for step in latest.descendants()
                if step.error
            ],
        }
        if request:
            texts["asked:", "cyan"] = [f"{request['by']} asked for it to be compensated"]
        if abandonment:
            texts["gave up:", "cyan"] = ["{by}: {note}".format(**abandonment)]
        return self._rows(texts)

    def _failures(self, steps: list[StepState]) -> list[str]:
        """The steps' errors. The one that stopped the run comes first."""
        cause = self._state.error
        errors = {
            f"{unwrapped(step.path)}: {step.error}": f"{label_of(self._run, step)}: {step.error}"
            for step in steps
            if step.error
        }
        first = [errors.pop(cause, cause)] if cause else []
        return [*first, *errors.values()]

    def _undecided(self) -> list[StepState]:
        """The steps that are undone only if a person asks for it."""
        status = self._report.status
        return [
            step
            for step in awaiting_consent(self._state)
            if status is RunStatus.PAUSED or (status is RunStatus.COMPLETED and step.error)
        ]

    def _decisions(self) -> list[str]:
        remark = "; it was not undone" if self._report.status is RunStatus.COMPLETED else ""
        return [f"{label_of(self._run, s)} {question_about(s)}{remark}" for s in self._undecided()]

    def _rows(self, texts: dict[tuple[str, str], list[str]], has_lines: bool = False) -> list[Row]:
        """A row for each of the first few texts under each label, masked."""
        rows: list[Row] = []
        for label, listed in texts.items():
            for text in map(self._run.mask, listed[:_MOST_DETAILED]):
                first, *rest = text.rstrip("\n").split("\n") if has_lines else [text]
                rows.append([label, first])
                rows += [["", f"| {line}"] for line in rest]
            if len(listed) > _MOST_DETAILED:
                rows.append([label, f"and {len(listed) - _MOST_DETAILED:,} more"])
        return rows

    def _effects(self, only_surprises: bool, without: tuple[str, ...] = ()) -> list[Row]:
        """`only_surprises` leaves out what anyone would expect of a run that has completed."""
        report, state, groups = self._report, self._state, dict(self._report.groups)
        is_clean = not any(steps for name, steps in groups.items() if name not in _GONE)
        is_clean &= not any(map(report.present.is_under_way, state.in_flight))
        verified = set(groups["verified"])
        groups["undone"] = [step for step in groups["undone"] if step not in verified]
        if report.status is RunStatus.WAITING and not state.unwinding:
            del groups["no_undo"]
        for name in groups.keys() - {*DOUBTS, "existed"} if only_surprises else ():
            groups[name] = list(filter(turned_back_around, groups[name]))
        groups = {name: steps for name, steps in groups.items() if name not in without}
        rows = [self._effect_row(name, steps) for name, steps in groups.items() if steps]
        if report.rolled_back and not state.unwinding:
            units = some_of([label_of(self._run, unit) for unit in report.rolled_back])
            rows.insert(0, [("rolled back:", "magenta"), units])
        if only_surprises:
            return rows
        if state.pivots:
            pivots = self._names(list(state.pivots))
            rows.append([("pivot:", "yellow"), f"{pivots} (the point of no return)"])
        return [*rows, [("in place:", "dim"), "nothing"]] if is_clean else rows

    def _effect_row(self, name: str, steps: list[StepState]) -> Row:
        label, style, remark = HEADINGS[name]
        return [(f"{label}:", style), self._names(steps) + (remark and f" ({remark})")]

    def _names(self, steps: list[StepState]) -> str:
        """A step that is listed for many items of a loop is named once, with their number."""
        patterns = [pattern_of(step.path) for step in steps]
        counts, names = Counter(patterns), []
        for step, pattern in zip(steps, patterns, strict=True):
            if counts[pattern] > _MOST_ITEMS_NAMED:
                names.append(f"{pattern} ({counts.pop(pattern):,} items)")
            elif pattern in counts:
                names.append(label_of(self._run, step))
        return some_of(names)


def _lacked_idempotent(step: StepState) -> bool:
    """Whether a request would have been tried again, had the file said that this is safe."""
    attempts = step.forward
    if not (step.error and attempts and attempts.outcome and attempts.action.kind == "http"):
        return False
    is_declared = attempts.action.idempotent or "idempotent" in step.plan.spec
    could_repeat = attempts.effect.is_unsure and attempts.outcome.retryable
    return could_repeat and not is_declared and step.owner is not Owner.THEIRS


def _lacked_restore(step: StepState) -> bool:
    """Whether it is a PUT over a thing that was there, which its own DELETE would remove."""
    if step.plan.if_exists is not IfExists.ASK or step.owner is not Owner.THEIRS:
        return False
    from sagactl.spec.snapshots import why_not_restorable
    from sagactl.spec.undoing import written

    return why_not_restorable(written(step.plan)) is None


def _inputs_wanted(questions: list[Question]) -> list[str]:
    from sagactl.reports.step_words import inputs_wanted_by

    approvals = dict.fromkeys(question.step.plan for question in questions)
    return [text for approval in approvals for text in inputs_wanted_by(approval)]


def _until(step: StepState) -> str:
    return "" if step.wake_at is None else f" until {timestamp(step.wake_at)}"


def _wait_of(step: StepState) -> str:
    is_undoing = step.current is not None and step.current.role is Role.COMPENSATION
    return f"{'the compensation of ' if is_undoing else ''}{step.path}{_until(step)}"
