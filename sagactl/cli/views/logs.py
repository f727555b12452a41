"""Shows what each attempt printed or answered."""

from collections.abc import Iterable, Iterator

from sagactl.cli.terminal import ERR, OUT
from sagactl.core.stored_text import Losses
from sagactl.core.values import to_printed_json
from sagactl.engine.protocol import RunSource
from sagactl.errors import UsageError, did_you_mean
from sagactl.journal.records import RunRecord
from sagactl.reports.attempts import AttemptLog, attempts_in, ending_of, log_of
from sagactl.reports.lines import Line

_WRITE_CHARS = 2**16


def show_logs(source: RunSource, record: RunRecord, step: str | None, as_json: bool) -> None:
    events = source.events(record)
    if step is not None:
        steps = source.inspect(record).state.steps
        named = [s for s in steps.values() if step in (s.path, s.plan.id)]
        if not named:
            ids = {state.plan.id for state in steps.values()}
            raise UsageError(f"run {record.id} has no step '{step}'{did_you_mean(step, ids)}")
        paths = {inner.path for block in named for inner in (block, *block.descendants())}
        events = [event for event in events if event.step in paths]
    attempts, losses = list(attempts_in(events)), Losses()
    logs = (log_of(attempt, losses) for attempt in attempts)
    if as_json:
        write_json_list("", logs, "\n")
    elif attempts:
        for log in logs:
            OUT.show(_lines(log))
    else:
        ERR.say("No attempt has ended yet")
    losses.report()


def write_json_list(before: str, items: Iterable[object], after: str) -> None:
    """An item at a time, as all of them together may not fit in memory."""
    text = f"{before}["
    for number, item in enumerate(items):
        text += (", " if number else "") + to_printed_json(item)
        if len(text) >= _WRITE_CHARS:
            OUT.write(text)
            text = ""
    OUT.write(f"{text}]{after}")


def _lines(attempt: AttemptLog) -> Iterator[Line]:
    yield [
        (attempt["step"], "bold"),
        f" {attempt['direction']} attempt {attempt['attempt']}: ",
        (ending_of(attempt), "red" if attempt["error"] else "green"),
        (f"  {attempt['at']}", "dim"),
    ]
    # Each line gets a mark of ours in front, so that none can start a command to a CI system.
    outputs = attempt.get("text"), attempt.get("stdout"), attempt.get("stderr")
    for text, mark in zip(outputs, "||!", strict=True):
        if text:
            for line in text.removesuffix("\n").replace("\r\n", "\n").split("\n"):
                yield [(f"  {mark} ", "dim"), line]
