"""What the API says of a run: plain values, with secrets masked, which outlive their client."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, cast

from sagactl.core import events as stored
from sagactl.core import transitions
from sagactl.core.events import EventType
from sagactl.core.plan import Kind
from sagactl.core.rules.units import cause_of
from sagactl.core.steps import StepState
from sagactl.core.values.json_types import Value
from sagactl.core.values.model import from_json
from sagactl.core.values.stored_text import Losses, StoredText, texts_in, with_fields
from sagactl.engine.operations import exit_code_of
from sagactl.engine.protocol import Engine
from sagactl.engine.run import Run
from sagactl.errors import ExitCode
from sagactl.journal.records import RunRecord
from sagactl.reports.report import Report
from sagactl.reports.words import direction_of
from sagactl.reports.wrappers import unwrapped
from sagactl.secrets.masking.tokens import shown, shown_data

RunStatus = Literal[
    "queued", "running", "waiting", "paused", "compensating", "interrupted",
    "completed", "compensated", "stuck", "abandoned",
]  # fmt: skip
StepStatus = Literal[
    "pending", "running", "waiting", "completed", "skipped", "failed", "cancelled",
    "compensating", "compensated", "stuck",
]  # fmt: skip
Effect = Literal["none", "under_way", "in_doubt", "applied"]
Verdict = Literal["done", "not-done", "undone", "undo", "keep"]

# A loop's replies can add up to more than a program has memory for.
_MOST_TEXT_CHARS = 2**24


@dataclass(frozen=True)
class StepResult:
    id: str
    status: StepStatus
    # What an action may have left in the world. None for a step of any other kind.
    effect: Effect | None = None
    attempts: int = 0
    error: str | None = None
    undo_attempts: int = 0
    # The item of the nearest loop around it, if that is a single value.
    item: Value = None
    description: str | None = None
    started_at: datetime | None = None
    updated_at: datetime | None = None
    # An action's last answer, even if it failed; an approval's answer; a child saga's outputs.
    result: Mapping[str, Any] | None = None

    @property
    def json(self) -> Any:
        """The reply's body or the command's output, parsed. A `ValueError` if it is not JSON."""
        result = self.result or {}
        return from_json(result.get("text") or result.get("stdout") or "")


@dataclass(frozen=True)
class Effects:
    """The ids of the steps under each heading of the run's summary."""

    undone: Sequence[str] = ()
    verified: Sequence[str] = ()
    in_place: Sequence[str] = ()
    owed: Sequence[str] = ()
    in_doubt: Sequence[str] = ()
    no_undo: Sequence[str] = ()
    not_undone: Sequence[str] = ()
    halfway: Sequence[str] = ()
    repeated: Sequence[str] = ()
    may_land: Sequence[str] = ()
    existed: Sequence[str] = ()
    kept: Sequence[str] = ()
    undo_skipped: Sequence[str] = ()


@dataclass(frozen=True)
class Question:
    step: str
    prompt: str
    until: datetime | None
    expired: bool


@dataclass(frozen=True)
class RolledBack:
    """A part of a run that was undone alone, and the step in it that failed."""

    id: str
    step: str
    error: str | None
    item: Value = None


@dataclass(frozen=True)
class Event:
    seq: int
    at: datetime
    type: str
    step: str | None
    data: Mapping[str, Any]


@dataclass(frozen=True)
class RunResult:
    """A run as it stood when it was read."""

    id: str
    saga: str
    status: RunStatus
    outputs: Mapping[str, Value]
    error: str | None
    steps: Sequence[StepResult]
    started_by: str | None = None
    # The ids of the run that it repeats, and of the one that repeats it.
    rerun_of: str | None = None
    rerun_as: str | None = None
    inputs: Mapping[str, Value] = field(default_factory=dict)
    key: str | None = None
    trace_id: str | None = None
    choice: str | None = None
    line: int | None = None
    created_at: datetime | None = None
    started_at: datetime | None = None
    updated_at: datetime | None = None
    failed_step: str | None = None
    effects: Effects = Effects()
    rolled_back: Sequence[RolledBack] = ()
    approvals: Sequence[Question] = ()
    holdup: str | None = None
    moved: str | None = None
    next: Sequence[str] = ()
    # What the command would have exited with, which depends on what it had asked for.
    exit_code: int = field(default=0, compare=False)

    def step(self, id: str) -> StepResult:
        for step in self.steps:
            if step.id == id:
                return step
        raise KeyError(id)


def _time(at: float | None) -> datetime | None:
    return None if at is None else datetime.fromtimestamp(at, UTC)


def _exit_code(status: str, goal: str) -> int:
    return 0 if status == goal else exit_code_of(transitions.RunStatus(status))


def pruned_result(record: RunRecord) -> RunResult:
    status, code = cast(RunStatus, str(record.status)), _exit_code(record.status, "completed")
    return RunResult(
        record.id, record.saga, status, {}, None, [], key=shown(record.key), exit_code=code
    )


def result_of(run: Run, engine: Engine, goal: str = "completed") -> RunResult:
    """`goal` is the ending that counts as success."""
    report, record, state = Report(run, engine.settings.option), run.record, run.state
    whole, failed = report.as_json(), cause_of(state.root)
    events = run.journal.events(record) if run.journal else run.events
    answers = _Answers(run, events)
    return RunResult(
        *(record.id, record.saga, cast(RunStatus, str(report.status))),
        *(whole["outputs"], report.error, list(map(answers.step, report.steps, whole["steps"]))),
        *(record.started_by, record.rerun_of, record.rerun_as),
        inputs=whole["inputs"],
        key=whole["key"],
        trace_id=record.trace_id,
        choice=record.choice,
        line=record.line,
        created_at=_time(record.created_at),
        started_at=_time(state.started_at),
        updated_at=_time(events[-1].at if events else record.created_at),
        failed_step=None if failed is state.root else unwrapped(failed.path),
        effects=Effects(**whole["effects"]),
        rolled_back=[RolledBack(**part) for part in whole["rolled_back"]],
        approvals=[
            Question(each.step.path, each.prompt, _time(each.until), each.is_expired)
            for each in (report.questions() if "approvals" in whole else ())
        ],
        holdup=whole.get("holdup"),
        moved=run.moved,
        next=whole["next"],
        exit_code=ExitCode.FALLS_SHORT if state.falls_short else _exit_code(report.status, goal),
    )


def events_of(run: Run) -> Iterator[Event]:
    answers = _Answers(run, [])
    for event in run.events:
        at = datetime.fromtimestamp(event.at, UTC)
        yield Event(event.seq, at, str(event.type), event.step, answers.data_of(event))


class _Answers:
    """Results are taken from the sealed events, as only those tell which are sensitive."""

    def __init__(self, run: Run, events: list[stored.Event]) -> None:
        self._run, self._chars = run, 0
        self._updated_at = {event.step: event.at for event in events}
        # By step and direction: the last event that has a result.
        self._latest: dict[tuple[str | None, str], stored.Event] = {}
        directions = {}
        for event in events:
            if "direction" in event.data:
                directions[event.step] = direction_of(event.data)
            elif "result" in event.data:
                is_said = event.type is EventType.STEP_RESOLVED
                self._latest[event.step, "said" if is_said else directions[event.step]] = event

    def step(self, step: StepState, said: dict[str, Any]) -> StepResult:
        effect = said.get("effect")
        return StepResult(
            step.path,
            cast(StepStatus, str(said["status"])),
            effect and cast(Effect, str(effect)),
            said.get("attempts", 0),
            said.get("compensation_error") or said.get("error"),
            said.get("undo_attempts", 0),
            said.get("item"),
            said.get("description"),
            _time(step.started_at),
            _time(self._updated_at.get(step.path)),
            self._result(step),
        )

    def _result(self, step: StepState) -> Mapping[str, Any] | None:
        if step.plan.kind is not Kind.ACTION:
            return cast("Mapping[str, Any] | None", self._run.mask(step.result))
        # A step that has a result may have it from its probe, or from a person.
        sources = ("forward",) if step.result is None else ("forward", "probe", "said")
        events = [event for source in sources if (event := self._latest.get((step.path, source)))]
        return self.data_of(max(events, key=lambda event: event.seq))["result"] if events else None

    def data_of(self, event: stored.Event) -> dict[str, Any]:
        """Past the limit, a long text is None."""
        if texts := texts_in(event, StoredText):
            if self._chars > _MOST_TEXT_CHARS:
                event = with_fields(event, dict.fromkeys(texts))
            else:
                event = Losses().loaded(event)
                self._chars += sum(len(event.data["result"][name]) for name in texts)
        return shown_data(event)
