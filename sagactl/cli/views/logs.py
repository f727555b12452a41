"""Shows what each attempt printed or answered."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from sagactl.cli.terminal import ERR, OUT
from sagactl.core.event_data import STREAMS
from sagactl.core.events import Event
from sagactl.core.plan import Step
from sagactl.core.values.model import to_printed_json
from sagactl.core.values.stored_text import Losses
from sagactl.engine.protocol import RunSource
from sagactl.errors import UsageError, did_you_mean
from sagactl.journal.records import RunRecord
from sagactl.reports.attempts import AttemptLog, attempts_in, ending_of, log_of
from sagactl.reports.lines import Line
from sagactl.reports.words import attempt_name
from sagactl.secrets.masking.screen import as_seen
from sagactl.secrets.masking.tokens import MASK

_WRITE_CHARS = 2**16


def show_logs(source: RunSource, record: RunRecord, step: str | None, as_json: bool) -> None:
    events = source.events(record)
    if step is not None:
        events = events_of_step(source, record, step, events)
    attempts, losses = list(attempts_in(events)), Losses()
    logs = (log_of(attempt, losses) for attempt in attempts)
    if as_json:
        write_json_list("", logs, "\n")
    elif attempts:
        for log in logs:
            OUT.show(attempt_lines(log))
    else:
        ERR.say("No attempt has ended yet")
    losses.report()


def events_of_step(
    source: RunSource, record: RunRecord, step: str, events: list[Event]
) -> list[Event]:
    steps = source.inspect(record).state.steps
    named = [s for s in steps.values() if step in (s.path, s.plan.id)]
    ids = {plan.id for state in steps.values() for plan in _within(state.plan)}
    if not named and step not in ids:
        raise UsageError(f"run {record.id} has no step '{step}'{did_you_mean(step, ids)}")
    paths = {inner.path for block in named for inner in (block, *block.descendants())}
    return [event for event in events if event.step in paths]


def _within(plan: Step) -> Iterator[Step]:
    """The step and all inside it. The run's state lacks a loop's body until the loop starts."""
    if not plan.is_wrapper:
        yield plan
    for child in plan.children:
        yield from _within(child)


def write_json_list(before: str, items: Iterable[object], after: str) -> None:
    """Writes an item at a time, as all of them together may not fit in memory."""
    text = f"{before}["
    for number, item in enumerate(items):
        text += (", " if number else "") + to_printed_json(item)
        if len(text) >= _WRITE_CHARS:
            OUT.write(text)
            text = ""
    OUT.write(f"{text}]{after}")


def title_of(step: str, attempt: Mapping[str, object]) -> Line:
    return [(step, "bold"), f" {attempt_name(attempt)}: "]


def printed_line(stream: str, line: str) -> Line:
    # Each line gets a mark of ours in front, so that none can start a command to a CI system.
    return [("  ! " if stream == "stderr" else "  | ", "dim"), line]


def attempt_lines(
    attempt: AttemptLog, unseen: Callable[[str, list[str]], list[str]] = lambda _, lines: lines
) -> Iterator[Line]:
    """`unseen` picks those of a stream's lines that are still to be shown."""
    yield [
        *title_of(attempt["step"], attempt),
        (ending_of(attempt), "red" if attempt["error"] else "green"),
        (f"  {attempt['at']}", "dim"),
    ]
    for name in ("text", *STREAMS):
        text = str(attempt.get(name) or "")
        if text and not (text == MASK and attempt["moment"]):
            text = text.removesuffix("\n").replace("\r\n", "\n")
            lines = (text if name == "text" else as_seen(text)).split("\n")
            yield from (printed_line(name, line) for line in unseen(name, lines))
